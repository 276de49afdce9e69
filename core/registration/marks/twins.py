"""Pairs twins, such as two eyes, with the twins of another surface, whatever their colour.

Twins are two small marks that are alike and about mirror images. Their common offset is evidence that one mark lacks.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from ...arrays import Array, compute_norms, dot
from .detection import Mark, stack_field
from .parameters import MATCHING, TWINS


def match_twins(references: Sequence[Mark], marks: Sequence[Mark], known_pairs: Array, distance_factor: float) -> Array:
    """Return (M, 2) indices into `references` and `marks` of the twins that are in none of the (P, 2) `known_pairs`."""
    groups = (references, marks)
    twins = [_find_twins(group, indices) for group, indices in zip(groups, known_pairs.T, strict=True)]
    if not all(map(len, twins)):
        return np.zeros((0, 2), int)
    centres, normals = (
        [stack_field(group, name)[indices] for group, indices in zip(groups, twins, strict=True)]
        for name in ("centre", "normal")
    )
    first_spans, second_spans = (values[:, 1] - values[:, 0] for values in centres)
    lengths = np.add.outer(compute_norms(first_spans), compute_norms(second_spans)) / 2
    is_swapped = first_spans @ second_spans.T < 0
    span_differences = np.where(is_swapped, cdist(first_spans, -second_spans), cdist(first_spans, second_spans))
    costs = (span_differences / lengths / TWINS.span_scale) ** 2
    costs += (cdist(*(values.mean(axis=1) for values in centres)) / (distance_factor * TWINS.distance_scale)) ** 2
    costs += (cdist(*(values.mean(axis=1) for values in normals)) / TWINS.normal_scale) ** 2
    rows, columns = np.nonzero(
        (costs < MATCHING.max_cost) & (TWINS.min_rival_ratio * costs < compute_rival_costs(costs))
    )
    partners = np.where(is_swapped[rows, columns, None], twins[1][columns, ::-1], twins[1][columns])
    return np.c_[twins[0][rows].ravel(), partners.ravel()]


def compute_rival_costs(costs: Array) -> Array:
    """Return, for each of the (A, B) `costs`, the lower of the second lowest costs of its row and its column."""
    # The padding stands for a missing rival.
    padded = np.pad(costs, (0, 1), constant_values=np.inf)
    row_rivals = np.partition(padded[:-1], 1, axis=1)[:, 1]
    column_rivals = np.partition(padded[:, :-1], 1, axis=0)[1]
    return np.minimum.outer(row_rivals, column_rivals)


def _find_twins(marks: Sequence[Mark], paired_indices: Array) -> Array:
    """Return (T, 2) indices of the twins in `marks`, except at `paired_indices` or next to a more contrasting mark."""
    centres, normals, colours, contrasts = (
        stack_field(marks, name) for name in ("centre", "normal", "colour", "contrast")
    )
    sizes = np.linalg.norm(stack_field(marks, "ellipse"), axis=(1, 2))
    distances = cdist(centres, centres)
    size_sums = np.add.outer(sizes, sizes)
    is_paired = np.isin(np.arange(len(marks)), paired_indices)
    is_superseded = (distances < size_sums) & (is_paired | (contrasts > contrasts[:, None]))
    is_eligible = (sizes < TWINS.max_size) & (contrasts > TWINS.min_contrast) & ~is_superseded.any(axis=1)
    is_twin = (
        np.outer(is_eligible, is_eligible) & (distances > size_sums) & (distances < TWINS.max_span_ratio * size_sums)
    )
    differences = cdist(colours, colours) / TWINS.colour_scale
    differences += np.abs(sizes - sizes[:, None]) / (TWINS.size_scale * size_sums / 2)
    costs = np.where(is_twin & (differences < 1), differences + TWINS.noise_cost, np.inf)
    # A mark with several twins is part of a pattern.
    first, second = np.nonzero(np.triu(TWINS.min_rival_ratio * costs < compute_rival_costs(costs)))
    directions = (centres[second] - centres[first]) / distances[first, second, None]
    mirrored_normals = normals[first] - 2 * dot(normals[first], directions)[:, None] * directions
    return np.c_[first, second][compute_norms(mirrored_normals - normals[second]) < TWINS.max_normal_difference]
