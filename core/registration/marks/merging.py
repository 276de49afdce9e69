"""Joins the marks that one mark of another surface covers, such as two windows that are one long window there."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from ...arrays import Array, compute_norms, compute_outer_products
from .detection import Mark, compute_ellipse, stack_field
from .parameters import MERGING


def find_covered_marks(covers: Sequence[Mark], marks: Sequence[Mark]) -> Array:
    """Return (len(covers), len(marks)) whether a mark has the colour and the side of a cover, and its centre in it."""
    if not covers or not marks:
        return np.zeros((len(covers), len(marks)), bool)
    inverses = np.linalg.inv(stack_field(covers, "ellipse") + MERGING.ellipse_margin * np.eye(3))
    offsets = stack_field(marks, "centre") - stack_field(covers, "centre")[:, None]
    is_covered = compute_norms(offsets @ inverses) < MERGING.max_ellipse_distance
    is_covered &= cdist(stack_field(covers, "colour"), stack_field(marks, "colour")) < MERGING.max_colour_difference
    return is_covered & (stack_field(covers, "normal") @ stack_field(marks, "normal").T > 0)


def merge_covered_marks(covers: Sequence[Mark], marks: Sequence[Mark]) -> list[Mark]:
    """Return `marks`, with each group that one of `covers` covers replaced by its union."""
    is_free = np.ones(len(marks), bool)
    unions = []
    for is_covered in find_covered_marks(covers, marks):
        if len(indices := np.flatnonzero(is_covered & is_free)) > 1:
            unions.append(_unite_marks([marks[index] for index in indices.tolist()]))
            is_free[indices] = False
    return [marks[index] for index in np.flatnonzero(is_free).tolist()] + unions


def _unite_marks(marks: Sequence[Mark]) -> Mark:
    ellipses = stack_field(marks, "ellipse")
    weights = np.square(ellipses).sum(axis=(1, 2)) + 1e-12
    weights /= weights.sum()
    centre, normal, colour = (weights @ stack_field(marks, name) for name in ("centre", "normal", "colour"))
    covariances = ellipses @ ellipses + compute_outer_products(stack_field(marks, "centre") - centre)
    ellipse = compute_ellipse(np.tensordot(weights, covariances, 1))
    points, directions, colours = (
        np.vstack([getattr(mark, name) for mark in marks])
        for name in ("border_points", "border_directions", "border_colours")
    )
    # Two borders that face each other across a narrow gap lie inside the union.
    owners = np.repeat(np.arange(len(marks)), [len(mark.border_points) for mark in marks])
    is_facing = (directions @ directions.T < -0.5) & (owners[:, None] != owners)
    is_facing &= cdist(points + MERGING.max_gap / 2 * directions, points) < MERGING.max_gap / 2
    is_outer = ~is_facing.any(axis=1) | is_facing.any(axis=1).all()
    contrast = float(weights @ stack_field(marks, "contrast"))
    return Mark(centre, normal, colour, contrast, ellipse, points[is_outer], directions[is_outer], colours[is_outer])
