"""Pairs the marks of two surfaces by position, shape and colour."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from ...arrays import Array
from .detection import Mark, stack_field
from .merging import find_covered_marks, merge_covered_marks
from .parameters import MATCHING
from .twins import compute_rival_costs, match_twins


def match_marks(references: Sequence[Mark], marks: Sequence[Mark], colour_weight: float) -> Array:
    """Return (M, 2) indices into `references` and `marks` of the pairs that are alike and have no rival.

    A higher `colour_weight` pairs marks that lie further apart.
    """
    if not references or not marks:
        return np.zeros((0, 2), int)
    costs = _compute_costs(references, marks, colour_weight**0.5)
    is_paired = (costs < MATCHING.max_cost) & (MATCHING.min_rival_ratio * costs < compute_rival_costs(costs))
    # Between unrelated patterns a few marks pair by chance.
    paired_fraction = max(
        np.average(is_paired.any(axis=axis), weights=np.square(stack_field(group, "ellipse")).sum(axis=(1, 2)))
        for axis, group in ((1, references), (0, marks))
    )
    confidence = min(paired_fraction / MATCHING.min_paired_fraction, 1)
    pairs = np.argwhere(is_paired & (costs < MATCHING.max_cost * confidence**2))
    return np.vstack([pairs, match_twins(references, marks, pairs, colour_weight**0.5)])


def pair_marks(references: Sequence[Mark], marks: Sequence[Mark], colour_weight: float) -> list[tuple[Mark, Mark]]:
    """Return the pairs of `match_marks`, after merging what is one mark on one surface and several on the other."""
    marks = merge_covered_marks(references, marks)
    references = merge_covered_marks(marks, references)
    return [(references[first], marks[second]) for first, second in match_marks(references, marks, colour_weight)]


def find_common_marks(family: Sequence[Sequence[Mark]], colour_weight: float) -> tuple[Mark, ...]:
    """Return the marks that several members of `family` share, each as the first of those members has it."""
    references: list[Mark] = []
    counts = np.zeros(0)
    for marks in family:
        pairs = match_marks(references, marks, colour_weight)
        # Overlapping references would pull the same vertices different ways.
        is_same = find_covered_marks(references, marks) | find_covered_marks(marks, references).T
        is_same[pairs[:, 0], pairs[:, 1]] = True
        counts += is_same.any(axis=1)
        new_marks = [marks[index] for index in np.flatnonzero(~is_same.any(axis=0)).tolist()]
        # The rarest are forgotten, so that time stays linear in the size of the family.
        kept = np.sort(np.argsort(-counts, kind="stable")[: MATCHING.max_reference_count])
        references = [references[index] for index in kept.tolist()] + new_marks
        counts = np.r_[counts[kept], np.ones(len(new_marks))]
    min_count = max(2, MATCHING.min_family_fraction * len(family))
    return tuple(references[index] for index in np.flatnonzero(counts >= min_count))


def _compute_costs(references: Sequence[Mark], marks: Sequence[Mark], distance_factor: float) -> Array:
    def compute_differences(field_name: str) -> Array:
        first, second = (stack_field(group, field_name).reshape(len(group), -1) for group in (references, marks))
        return cdist(first, second)

    sizes = np.add.outer(*([np.linalg.norm(mark.ellipse) for mark in group] for group in (references, marks)))
    distances = compute_differences("centre")
    contrasts = np.minimum.outer(stack_field(references, "contrast"), stack_field(marks, "contrast"))
    distance_scales = MATCHING.distance_scale * np.minimum(contrasts / MATCHING.full_contrast, 1) + sizes / 2
    costs = (distances / (distance_factor * distance_scales)) ** 2
    costs += (compute_differences("normal") / MATCHING.normal_scale) ** 2
    costs += (compute_differences("ellipse") / sizes / MATCHING.shape_scale) ** 2
    colour_costs = (compute_differences("colour") / MATCHING.colour_scale) ** 2
    return costs + np.minimum(colour_costs, MATCHING.max_colour_cost + (2 * distances / sizes) ** 2)
