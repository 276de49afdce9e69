"""Detection of examples that do not belong to the family."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array, compute_norms
from .example import Example
from .parameters import OUTLIERS


def find_outliers(examples: Sequence[Example], vertex_areas: Array) -> Array:
    """Return (N,) whether each aligned example is both far from the median shape and an unusually poor fit.

    An extreme shape that fits well is the most informative example, and is kept.
    """
    distances = np.array([example.fit.distance for example in examples])
    if len(examples) < OUTLIERS.min_example_count or not distances.any():
        return np.zeros(len(examples), bool)
    quantiles = (np.arange(OUTLIERS.sample_count) + 0.5) / OUTLIERS.sample_count
    vertex_indices = np.searchsorted(np.cumsum(vertex_areas), quantiles * vertex_areas.sum())
    shapes = np.stack([example.vertices[vertex_indices] for example in examples])
    shape_distances = compute_norms(shapes - np.median(shapes, axis=0)).mean(axis=1)
    stretches = np.array([example.fit.stretch for example in examples])
    is_registered = distances > 0
    is_unusual = shape_distances > OUTLIERS.shape_distance_ratio * np.median(shape_distances)
    is_stretched = stretches > OUTLIERS.stretch_ratio * np.median(stretches[is_registered])
    is_distant = distances > OUTLIERS.surface_distance_ratio * np.median(distances[is_registered])
    is_poor_fit = np.array([bool(example.fit.faults) for example in examples])
    return is_unusual & is_poor_fit & (is_stretched | is_distant)
