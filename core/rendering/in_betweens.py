"""In-between shapes: the few samples of a curved path between which straight shape keys follow it."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array, compute_norms

# The distance by which straight keys may depart from the path, as a fraction of the diagonal: about a pixel.
_TOLERANCE = 0.002
# A power of two.
_MAX_SEGMENT_COUNT = 32


def sample_in_betweens(compute_vertices: Callable[[float], Array]) -> dict[float, Array]:
    """Return (V, 3) shapes by ascending fraction, strictly between 0 and 1, by bisecting the path `compute_vertices`.

    A straight path has none.
    """
    shapes = {fraction: compute_vertices(fraction) for fraction in (0.0, 1.0)}
    tolerance = _TOLERANCE * max(compute_norms(np.ptp(shape, axis=0)) for shape in shapes.values())
    segments = [(0.0, 1.0)]
    while segments:
        start, end = segments.pop()
        middle = (start + end) / 2
        shape = compute_vertices(middle)
        if (compute_norms(shape - (shapes[start] + shapes[end]) / 2) > tolerance).any():
            shapes[middle] = shape
            if (middle - start) * _MAX_SEGMENT_COUNT > 1:
                segments += [(start, middle), (middle, end)]
    return {fraction: shapes[fraction] for fraction in sorted(shapes)[1:-1]}


def compute_key_weights(knots: Array, progress: Array) -> Array:
    """Return the (K, F) weights of a linear blend of shapes at (K,) ascending `knots`, at (F,) `progress`."""
    return np.array([np.interp(progress, knots, values) for values in np.eye(len(knots))])
