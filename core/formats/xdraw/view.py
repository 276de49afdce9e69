"""`.view`: the orientation and display options of a surface."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ...arrays import Array
from ..errors import ParseError, wrap_read_errors
from ..mesh.records import parse_numbers, to_indices
from ..text import write_text
from .tokens import read_after_magic

XDRAW_VIEW_SUFFIX = ".view"
_MAX_ZOOM = 60


@dataclass(frozen=True)
class XdrawView:
    """An orthographic view along -Z of the square from -1 to 1, after the surface is rotated and scaled.

    Attributes:
        background, outline_colour: sRGB in [0, 1].
        zoom: the base-2 logarithm of the scale.
        angles: degrees about Y, X and Z, in order of application. The rotation about Z is clockwise.
    """

    show_outline: bool = False
    bounds_only: bool = False
    background: tuple[float, ...] = (1, 1, 1)
    outline_colour: tuple[float, ...] = (0, 0, 0)
    zoom: float = 0
    angles: tuple[float, ...] = (0, 0, 0)
    show_colour: bool = True

    @property
    def rotation(self) -> Array:
        """(3, 3), whose rows point right, up and towards the viewer."""
        return Rotation.from_euler("yxz", np.multiply(self.angles, [1, 1, -1]), degrees=True).as_matrix()


def compute_view_angles(rotation: Array) -> tuple[float, ...]:
    """Return the `XdrawView.angles` for a (3, 3) `rotation`."""
    with warnings.catch_warnings(action="ignore"):  # At gimbal lock, any of the solutions is valid.
        angles = Rotation.from_matrix(rotation).as_euler("yxz", degrees=True)
    return tuple((angles * [1, 1, -1]).tolist())


def read_xdraw_view(path: Path) -> XdrawView:
    with wrap_read_errors(path):
        values = parse_numbers(read_after_magic(path, "VIEWFF1", "a .view file"))
        if len(values) not in (14, 15):
            raise ParseError(f"expected 14 or 15 numbers, got {len(values)}")
        if not np.isfinite(values).all():
            raise ParseError("has a non-finite number")
        zoom, *angles = values[10:14].tolist()
        if abs(zoom) >= _MAX_ZOOM:
            raise ParseError(f"expected a zoom between -{_MAX_ZOOM} and {_MAX_ZOOM}, got {zoom:g}")
        colours = to_indices(values[4:10], "a colour component", 256).reshape(2, 3) / 255
        background, outline_colour = colours.tolist()
        flags = values.astype(bool).tolist()
        return XdrawView(
            show_outline=flags[0],
            bounds_only=flags[3],
            background=tuple(background),
            outline_colour=tuple(outline_colour),
            zoom=zoom,
            angles=tuple(angles),
            show_colour=all(flags[14:]),
        )


def write_xdraw_view(path: Path, view: XdrawView) -> None:
    colour_lines = [
        " ".join(str(round(255 * component)) for component in colour)
        for colour in (view.background, view.outline_colour)
    ]
    lines = [
        "VIEWFF1",
        f"{view.show_outline:d} 0",
        f"0 {view.bounds_only:d}",
        *colour_lines,
        f"{view.zoom:.9g}",
        " ".join(f"{angle:.9g}" for angle in view.angles),
        f"{view.show_colour:d}",
    ]
    write_text(path, "\n".join([*lines, ""]))
