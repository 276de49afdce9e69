"""Point and curve pins as linear constraints on a template's skin."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ..arrays import Array, compute_norms
from ..errors import InputError
from ..geometry.closest import SurfaceIndex
from ..landmarks.outlines import Polyline
from .parts import TemplateParts

_CURVE_SAMPLE_COUNT = 48


@dataclass(frozen=True, eq=False)
class CurvePin:
    """A polyline on the template, (M, 3), and its counterpart on the scan, (N, 3), in either direction.

    A closed curve repeats its first point, and may start anywhere.
    """

    template_points: Array
    scan_points: Array
    name: str = "curve"

    def __post_init__(self) -> None:
        for field_name in ("template_points", "scan_points"):
            points = np.array(getattr(self, field_name), float)
            if points.shape[1:] != (3,) or not 0 < Polyline(points).length < np.inf:
                raise InputError(f"{self.name}: {field_name} must be at least two distinct, finite 3D points")
            object.__setattr__(self, field_name, points)
        if _is_closed(self.template_points) != _is_closed(self.scan_points):
            raise InputError(f"{self.name}: is closed on one mesh and open on the other")


@dataclass(frozen=True, eq=False)
class PinConstraints:
    """L points, interpolated from the v welded vertices by the (L, v) `matrix`, and their (L, 3) `positions`."""

    matrix: sparse.csr_array
    positions: Array
    strength: float

    @classmethod
    def from_pins(
        cls,
        parts: TemplateParts,
        pins: tuple[Array | None, Array | None],
        curves: Sequence[CurvePin],
        registered_vertices: Array,
        strength: float,
    ) -> Self:
        """Combine the template's and the scan's `pins` with `curves`, which are paired by arc length.

        The (v, 3) `registered_vertices`, which lie near the scan, decide the direction and the start of each curve.
        """
        matrices = [sparse.csr_array((0, len(registered_vertices)))]
        positions = [np.zeros((0, 3))]
        template_pins, scan_pins = pins
        if template_pins is not None and scan_pins is not None:
            is_present = np.isfinite(template_pins + scan_pins).all(axis=1)
            matrices.append(_build_interpolation_matrix(parts, template_pins[is_present]))
            positions.append(scan_pins[is_present])
        for curve in curves:
            matrices.append(_build_interpolation_matrix(parts, _resample_curve(curve.template_points)))
            positions.append(_order_samples(curve.scan_points, matrices[-1] @ registered_vertices))
        return cls(sparse.vstack(matrices, format="csr"), np.concatenate(positions), strength)


def _build_interpolation_matrix(parts: TemplateParts, points: Array) -> sparse.csr_array:
    return SurfaceIndex(parts.skin).find_closest_points(points)[0].build_interpolation_matrix(parts.skin)


def _is_closed(points: Array) -> bool:
    return bool(compute_norms(points[0] - points[-1]) < 1e-3 * Polyline(points).length)


def _resample_curve(points: Array) -> Array:
    polyline = Polyline(points)
    arc_lengths = np.linspace(0, polyline.length, _CURVE_SAMPLE_COUNT, endpoint=not _is_closed(points))
    return polyline.interpolate_points(arc_lengths)


def _order_samples(points: Array, estimates: Array) -> Array:
    """Return the samples of the curve through `points`, in the order that is closest to the (N, 3) `estimates`."""
    samples = _resample_curve(points)
    shifts = range(len(samples) if _is_closed(points) else 1)
    orders = np.array([np.roll(samples[::step], shift, axis=0) for step in (1, -1) for shift in shifts])
    return orders[((orders - estimates) ** 2).sum(axis=(1, 2)).argmin()]
