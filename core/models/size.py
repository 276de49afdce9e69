"""The role of size in a model: examples in different units, and examples that differ only in size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, dot
from ..geometry.similarity import compute_centroid_and_radius
from .example import Example
from .model import MorphableModel
from .parameters import SIZE

_NOTE_PREFIX = "units converted"


def estimate_unit_scales(examples: Sequence[Example], base: int, vertex_areas: Array) -> Array:
    """Return (N,) how many of each example's units make one unit of example `base`.

    The examples are clustered at the large gaps between their sizes. A cluster is in other units if the ratio of two
    common units brings it to the size of the base's cluster.
    """
    radii = [
        compute_centroid_and_radius(example.vertices, vertex_areas)[1] * example.pose.scale for example in examples
    ]
    log_sizes = np.log(radii)
    sorted_sizes = np.sort(log_sizes)
    cluster_starts = sorted_sizes[1:][np.diff(sorted_sizes) > np.log(SIZE.min_unit_gap)]
    labels = np.searchsorted(cluster_starts, log_sizes, side="right")
    reference_sizes = log_sizes[labels == labels[base]]
    scales = np.ones(len(examples))
    for label in set(labels.tolist()) - {labels[base]}:
        scales[labels == label] = _find_unit_ratio(log_sizes[labels == label], reference_sizes)
    return scales


def _find_unit_ratio(log_sizes: Array, reference_log_sizes: Array) -> float:
    """Return the ratio of units that best explains the difference of two clusters, or 1 if none does."""
    difference = np.median(log_sizes) - np.median(reference_log_sizes)
    ratios = np.array(SIZE.unit_ratios)
    errors = np.abs(np.log(ratios) - abs(difference))
    # Imperial units are rarer, and lie close enough to metric ones to be confused with them.
    best = int((errors + SIZE.imperial_penalty * (np.log10(ratios).round(6) % 1 > 0)).argmin())
    spread = max(np.ptp(log_sizes), np.ptp(reference_log_sizes))
    tolerance = np.log(SIZE.large_ratio_tolerance if ratios[best] >= SIZE.large_ratio else SIZE.small_ratio_tolerance)
    return float(ratios[best] ** np.sign(difference)) if errors[best] <= tolerance + spread / 2 else 1.0


def record_unit_scale(example: Example, unit_scale: float) -> Example:
    """Return `example` with a note on `unit_scale` in place of any earlier one. A scale of 1 has no note."""
    notes = tuple(note for note in example.fit.notes if not note.startswith(_NOTE_PREFIX))
    if unit_scale != 1:
        notes += (f"{_NOTE_PREFIX} to the base's (multiplied by {1 / unit_scale:.4g})",)
    return replace(example, fit=replace(example.fit, notes=notes))


def differs_only_in_size(model: MorphableModel) -> bool:
    """Return whether a `model` that excludes scale has one shape, within the registration error, in several sizes."""
    mean = model.mean
    examples = [example for example in model.examples if example.included]
    weights = mean.vertex_areas / mean.vertex_areas.sum()
    shape_std = np.sqrt(np.einsum("kvi,kvi,v->", model.modes, model.modes, weights))
    radius = compute_centroid_and_radius(mean.vertices, weights)[1]
    size_std = radius * np.log([example.pose.scale for example in examples]).std(ddof=1)
    if size_std < max(SIZE.min_size_to_shape_ratio * shape_std, SIZE.rounding_error * mean.diagonal):
        return False
    # Registration errors are mostly tangential, so the normal component is the more sensitive test.
    registration_error = min(max(example.fit.distance for example in examples), SIZE.max_registration_error)
    normal_std = np.sqrt((dot(model.modes, mean.vertex_normals) ** 2).sum(axis=0) @ weights)
    normal_tolerance = SIZE.normal_error_ratio * registration_error + SIZE.rounding_error
    tolerance = SIZE.max_tangential_error if registration_error else SIZE.rounding_error
    return bool(normal_std <= normal_tolerance * mean.diagonal and shape_std <= tolerance * mean.diagonal)
