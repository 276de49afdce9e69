"""Divides a posed shape into near-rigid segments, by greedy region merging of the Mumford-Shah energy of its rotations.

The energy charges for the length of a border, so a joint is a limb's cross-section rather than a bulge of the trunk.
"""

import numpy as np

from ..arrays import Array
from ..geometry.mesh import Mesh
from .moments import RegionMoments
from .parameters import SEGMENTATION
from .rest_shape import RestShape, build_membership_matrix


def segment_shape(rest: RestShape, vertices: Array) -> Array:
    """Return (N,) segment labels from 0, for a shape with (V, 3) `vertices`. With a rig, each is a union of bones."""
    posed = rest.weld_shape(vertices)
    if rest.bone_labels is None:
        return _merge_regions(rest, posed, rest.patch_labels, SEGMENTATION.min_joint_cost)
    return _merge_regions(rest, posed, rest.bone_labels, SEGMENTATION.min_rig_joint_cost)


def _merge_regions(rest: RestShape, posed: Mesh, labels: Array, min_joint_cost: float) -> Array:
    """Return the (N,) `labels` after merging adjacent regions, cheapest first, while they cost under the minimum."""
    memberships = build_membership_matrix(labels)
    moments = RegionMoments.from_shape(rest, posed, memberships)
    weights = moments.areas * np.exp(-((moments.log_stretches / SEGMENTATION.stretch_scale) ** 2)) + 1e-15
    # The distance between two rows is about the angle between their rotations.
    rows = moments.rotations.reshape(-1, 9) / np.sqrt(2)
    # A cotangent weight times its edge's length is the length of the dual edge.
    borders = (memberships @ rest.build_edge_matrix(rest.graph.weights * rest.edge_lengths) @ memberships.T).toarray()
    np.fill_diagonal(borders, 0)

    def compute_costs(index: int) -> Array:
        squared_angles = ((rows - rows[index]) ** 2).sum(axis=1)
        energies = squared_angles * weights * weights[index] / (weights + weights[index])
        return np.where(borders[index] > 0, energies / (borders[index] + SEGMENTATION.border_offset), np.inf)

    segments = np.arange(len(rows))
    costs = np.stack([compute_costs(index) for index in range(len(rows))])
    while costs.min() < min_joint_cost:
        pair = list(divmod(int(costs.argmin()), len(rows)))
        kept, removed = pair
        segments[segments == removed] = kept
        rows[kept] = np.average(rows[pair], axis=0, weights=weights[pair])
        weights[kept] += weights[removed]
        borders[kept] += borders[removed]
        borders[kept, pair] = 0
        borders[removed] = 0
        borders[:, pair] = borders[pair].T
        costs[pair] = [compute_costs(index) for index in pair]
        costs[:, pair] = costs[pair].T
    return np.unique(segments, return_inverse=True)[1][labels]
