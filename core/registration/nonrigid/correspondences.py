"""Bidirectional nearest-neighbour correspondences with robust weights."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ...arrays import Array
from ...geometry.closest import build_kdtree
from .parameters import DATA_TERMS


@dataclass(frozen=True, eq=False)
class Correspondences:
    """Each of A source points with its nearest target point, then each of B target points with its nearest source.

    Attributes:
        source_indices, target_indices: (A + B,).
        robust_weights: (A + B,) from 0 to 1: a Cauchy weight times a reciprocity weight.
    """

    source_indices: Array
    target_indices: Array
    robust_weights: Array


def find_correspondences(sources: Array, target_tree: KDTree, reciprocity_tolerance: float) -> Correspondences:
    """Match (A, D) `sources` both ways. A pair loses weight if its other end has a much nearer match."""
    forward_distances, forward_indices = target_tree.query(sources, eps=2)
    backward_distances, backward_indices = build_kdtree(sources).query(target_tree.data, eps=2)
    distances = np.concatenate([forward_distances, backward_distances])
    reverse_distances = np.concatenate([backward_distances[forward_indices], forward_distances[backward_indices]])
    reciprocity = np.exp(-((np.maximum(distances - reverse_distances, 0) / reciprocity_tolerance) ** 2))
    scale = max(DATA_TERMS.cauchy_scale * np.median(distances), DATA_TERMS.min_cauchy_scale * reciprocity_tolerance)
    return Correspondences(
        np.concatenate([np.arange(len(sources)), backward_indices]),
        np.concatenate([forward_indices, np.arange(len(backward_indices))]),
        reciprocity / (1 + (distances / scale) ** 2),
    )
