"""View files: a view with its appearance settings, as JSON or in xdraw's `.view` format."""

import json
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..formats.text import read_typed_text, write_text
from ..formats.xdraw.view import XDRAW_VIEW_SUFFIX, XdrawView, compute_view_angles, read_xdraw_view, write_xdraw_view
from .settings import PictureSettings, format_hex_colour, parse_hex_colour
from .view import View

VIEW_SUFFIXES = (".json", XDRAW_VIEW_SUFFIX)
_FORMAT_NAME = "morphwright view"
_FORMAT_VERSION = 1
# The JSON keys and types of the stored `PictureSettings` fields.
APPEARANCE_FIELDS = {
    "background": str,
    "ground": bool,
    "colour": bool,
    "outlines": bool,
    "outline_colour": str,
    "box": bool,
}


def read_view(path: Path) -> tuple[View, PictureSettings]:
    """Return the view, in model coordinates, and default settings with the stored `APPEARANCE_FIELDS`."""
    if path.suffix.lower() == XDRAW_VIEW_SUFFIX:
        return _convert_from_xdraw(read_xdraw_view(path))
    text = read_typed_text(path)
    try:
        return _parse_json_view(text)
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: is corrupt, or is not a view file of version {_FORMAT_VERSION} ({cause})") from error


def validate_view_suffix(path: Path) -> None:
    if path.suffix.lower() not in VIEW_SUFFIXES:
        raise InputError(f"{path}: expected the suffix {' or '.join(VIEW_SUFFIXES)} for a view file")


def write_view(path: Path, view: View, settings: PictureSettings) -> None:
    """Write `view` and the `APPEARANCE_FIELDS` of `settings`, in the format that the suffix of `path` selects."""
    validate_view_suffix(path)
    if path.suffix.lower() == XDRAW_VIEW_SUFFIX:
        write_xdraw_view(path, _convert_to_xdraw(view, settings))
    else:
        write_text(path, _format_json_view(view, settings))


def _parse_json_view(text: str) -> tuple[View, PictureSettings]:
    document = json.loads(text)
    if document["format"] != _FORMAT_NAME or document["version"] > _FORMAT_VERSION:
        raise ValueError("unsupported format or version")
    view = View(
        rotation=np.array(document["rotation"], float).reshape(3, 3),
        target=np.array(document["target"], float).reshape(3),
        radius=float(document["radius"]),
        distance=document["distance"] and float(document["distance"]),
    )
    lengths = np.array([view.radius, view.distance or 1])
    if not (np.isfinite([*view.target, *lengths]).all() and (lengths > 0).all()):
        raise ValueError("expected a finite target, and a finite, positive radius and distance")
    if not np.isfinite(view.rotation).all() or not np.allclose(view.rotation @ view.rotation.T, np.eye(3), atol=1e-3):
        raise ValueError("rotation is not orthonormal")
    appearance = {key: document[key] for key in APPEARANCE_FIELDS if key in document}
    for key, value in appearance.items():
        if not isinstance(value, APPEARANCE_FIELDS[key]):
            raise TypeError(f"expected a {APPEARANCE_FIELDS[key].__name__} as {key}, got {value!r}")
    return view, PictureSettings(**appearance)


def _format_json_view(view: View, settings: PictureSettings) -> str:
    document = {
        "format": _FORMAT_NAME,
        "version": _FORMAT_VERSION,
        "rotation": view.rotation.tolist(),
        "target": view.target.tolist(),
        "radius": view.radius,
        "distance": view.distance,
        **{key: getattr(settings, key) for key in APPEARANCE_FIELDS},
    }
    return json.dumps(document, indent=1) + "\n"


def _convert_from_xdraw(xdraw_view: XdrawView) -> tuple[View, PictureSettings]:
    settings = PictureSettings(
        background=format_hex_colour(xdraw_view.background),
        ground=False,
        colour=xdraw_view.show_colour,
        outlines=xdraw_view.show_outline,
        outline_colour=format_hex_colour(xdraw_view.outline_colour),
        box=xdraw_view.bounds_only,
    )
    return View(xdraw_view.rotation, np.zeros(3), 2.0**-xdraw_view.zoom), settings


def _convert_to_xdraw(view: View, settings: PictureSettings) -> XdrawView:
    """Return an xdraw view that is wide enough to contain `view`, as it is orthographic and centred on the origin."""
    zoom = -float(np.log2(view.radius + np.abs(view.rotation[:2] @ view.target).max()))
    background = parse_hex_colour(settings.background)
    outline_colour = parse_hex_colour(settings.outline_colour)
    angles = compute_view_angles(view.rotation)
    return XdrawView(settings.outlines, settings.box, background, outline_colour, zoom, angles, settings.colour)
