"""Generalised barycentric coordinates in a regular polygon. The panel imports this module, so it needs no numpy."""

import cmath
import math

# The fraction of the radius by which a point is kept inside the boundary, where the formula is singular.
_BOUNDARY_MARGIN = 1e-7


def compute_polygon_corners(corner_count: int) -> list[complex]:
    """Return the corners x + iy of a regular polygon in the unit circle, clockwise, with a horizontal bottom edge."""
    first_angle = math.pi / 2 + (0 if corner_count % 2 else math.pi / corner_count)
    return [cmath.rect(1, first_angle - math.tau * index / corner_count) for index in range(corner_count)]


def compute_corner_weights(point: complex, corner_count: int) -> list[float]:
    """Return the mean value coordinates of the polygon's closest point to `point`, for `corner_count` >= 2.

    They are non-negative and sum to 1, and the weighted sum of the corners is that closest point.
    """
    corners = compute_polygon_corners(corner_count)
    if corner_count == 2:
        fraction = _project_onto_segment(point, corners[0], corners[1])
        return [1 - fraction, fraction]
    point = _clamp_to_polygon(point, corners) * (1 - _BOUNDARY_MARGIN)
    spokes = [corner - point for corner in corners]
    tangents = [abs(math.tan(cmath.phase(spokes[index - 1] / spoke) / 2)) for index, spoke in enumerate(spokes)]
    weights = [
        (tangents[index] + tangents[(index + 1) % corner_count]) / abs(spoke) for index, spoke in enumerate(spokes)
    ]
    return [weight / sum(weights) for weight in weights]


def _project_onto_segment(point: complex, start: complex, end: complex) -> float:
    """Return the parameter, from 0 at `start` to 1 at `end`, of the segment's closest point to `point`."""
    return min(max(((point - start) / (end - start)).real, 0), 1)


def _clamp_to_polygon(point: complex, corners: list[complex]) -> complex:
    """Return the closest point to `point` in the convex polygon with the clockwise `corners`."""
    edges = [(corners[index - 1], corner) for index, corner in enumerate(corners)]
    if all(((point - start) / (end - start)).imag <= 0 for start, end in edges):
        return point
    candidates = (start + (end - start) * _project_onto_segment(point, start, end) for start, end in edges)
    return min(candidates, key=lambda candidate: abs(candidate - point))
