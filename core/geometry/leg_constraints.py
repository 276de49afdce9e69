"""Linear corrections of fitted leg joints, so that the base's actions bend each leg and roll each foot alike.

Arrays are for B bones and K changes of shape: (B, 2, 3) `endpoints`, and their (K, B, 2, 3) `offsets`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.spatial import KDTree

from ..arrays import Array, normalise_vectors
from .clean import weld_vertices
from .mesh import Mesh
from .retargeting import FOOT_HEIGHT, BoneRoles, find_sole_vertices, label_coincident_rows
from .topology import label_components

# A knee within this fraction of the leg's length from the line between hip and ankle defines no bend plane.
_MIN_BEND = 1e-3
_OUTLINE_DIRECTION_COUNT = 32


@dataclass(frozen=True, eq=False)
class IkChain:
    """The (N,) bone `indices` of an IK chain without a pole target, from its root to its effector.

    `locks` (N, 3) marks the axes about which IK may not rotate each bone. The second is along the bone.
    """

    indices: Array
    locks: Array


def anchor_foot_joints(
    mesh: Mesh, vertex_offsets: Array, endpoints: Array, offsets: Array, roles: BoneRoles, up: Array, scales: Array
) -> Array:
    """Return `offsets` in which the joints of a foot keep their position relative to the centre of its footprint.

    Its unit is the limb scale, which changes by (K,) `scales`, as does the distance by which an action lifts the foot.
    This applies to the feet that an action translates. `vertex_offsets` (K, V, 3) are those of `mesh`.
    """
    is_low = _find_low_endpoints(mesh, endpoints, up) & ~roles.is_trunk[:, None]
    is_control = is_low[:, 0] & roles.keeps_direction
    if not is_control.any():
        return offsets
    is_sole = find_sole_vertices(mesh.vertices @ up)
    labels = _label_feet(mesh, is_sole, np.concatenate([mesh.vertices, endpoints.reshape(-1, 3)]), up)
    vertex_labels = labels[: len(is_sole)]
    joint_labels = np.where(is_low, labels[len(is_sole) :].reshape(-1, 2), -1)
    offsets = offsets.copy()
    for label in np.setdiff1d(joint_labels[is_control, 0], [-1]):
        indices = np.flatnonzero(vertex_labels == label)
        # The offsets of the origin, if the foot were scaled by the limb scale.
        translations = vertex_offsets[:, indices] - np.multiply.outer(scales, mesh.vertices[indices])
        translation = translations[:, _find_outline(mesh.vertices[indices], up)].mean(axis=1)
        lifts = (translations[:, is_sole[indices]].mean(axis=1) - translation) @ up
        translation += np.outer(lifts, up)
        is_member = joint_labels == label
        offsets[:, is_member] = translation[:, None] + np.multiply.outer(scales, endpoints[is_member])
    return offsets


def _label_feet(mesh: Mesh, is_sole: Array, points: Array, up: Array) -> Array:
    """Return the label of the connected sole within `FOOT_HEIGHT` of each of (N, 3) `points`, or else -1."""
    representatives, _, edges = weld_vertices(mesh.vertices, mesh.faces)
    sole_edges = edges.vertices[is_sole[edges.vertices].all(axis=1)]
    labels = label_components(sole_edges, len(is_sole))[representatives][is_sole]
    max_distance = FOOT_HEIGHT * np.ptp(mesh.vertices @ up)
    indices = KDTree(mesh.vertices[is_sole]).query(points, distance_upper_bound=max_distance)[1]
    return np.r_[labels, -1][indices]


def _find_outline(points: Array, up: Array) -> Array:
    """Return the index of the outermost of (N, 3) `points` in each of several directions perpendicular to `up`."""
    angles = np.linspace(0, 2 * np.pi, _OUTLINE_DIRECTION_COUNT, endpoint=False)
    directions = null_space(up[None]) @ [np.cos(angles), np.sin(angles)]
    return np.argmax(points @ directions, axis=0)


def constrain_leg_bends(mesh: Mesh, endpoints: Array, offsets: Array, chains: Sequence[IkChain], up: Array) -> Array:
    """Return `offsets` in which each of `chains` that ends in a foot keeps its bend plane, direction and angle.

    Without a pole target, only the rest pose tells the solver how to bend. A knee still slides along its leg.
    """
    offsets = offsets.copy()
    is_low = _find_low_endpoints(mesh, endpoints, up)
    labels = label_coincident_rows(endpoints.reshape(-1, 3)).reshape(-1, 2)
    for chain in chains:
        is_twist_only = chain.locks[:, 0] & chain.locks[:, 2]
        indices = chain.indices[~is_twist_only]
        if len(indices) < 2 or not is_low[indices[-1], 1] or is_low[indices[0], 0]:
            continue
        hip = endpoints[indices[0], 0]
        chord = endpoints[indices[-1], 1] - hip
        for index, locks in zip(indices[1:], chain.locks[~is_twist_only][1:], strict=True):
            hip_offsets = offsets[:, indices[0], 0]
            knee_offsets = offsets[:, index, 0] - hip_offsets
            chord_offsets = offsets[:, indices[-1], 1] - hip_offsets
            knee = endpoints[index, 0] - hip
            knee_offsets = _constrain_knee(knee, chord, knee_offsets, chord_offsets, is_hinge=locks.sum() == 2)
            offsets[:, labels == labels[index, 0]] = (hip_offsets + knee_offsets)[:, None]
        for index in chain.indices[is_twist_only][::-1]:
            # The bone's direction is the axis of a hinge.
            axis = normalise_vectors(endpoints[index, 1] - endpoints[index, 0])
            stretches = (offsets[:, index, 1] - offsets[:, index, 0]) @ axis
            head_offsets = offsets[:, index, 1] - np.outer(stretches, axis)
            offsets[:, labels == labels[index, 0]] = head_offsets[:, None]
    return offsets


def _constrain_knee(knee: Array, chord: Array, knee_offsets: Array, chord_offsets: Array, *, is_hinge: bool) -> Array:
    """Return corrected (K, 3) `knee_offsets`. Vectors start at the hip, from which `chord` (3,) leads to the ankle.

    A knee that `is_hinge` leaves the bend plane as far as the ankle does, so that its axis is not tilted.
    """
    length = np.linalg.norm(chord)
    axis = chord / length
    fraction = knee @ axis / length
    bend = knee - fraction * chord
    if np.linalg.norm(bend) < _MIN_BEND * length:
        return knee_offsets
    offsets = fraction * chord_offsets + np.outer(chord_offsets @ axis / length, bend)
    offsets += np.outer((knee_offsets - offsets) @ axis, axis)
    if is_hinge:
        normal = normalise_vectors(np.cross(axis, bend))
        offsets += np.outer((chord_offsets - offsets) @ normal, normal)
    return offsets


def _find_low_endpoints(mesh: Mesh, endpoints: Array, up: Array) -> Array:
    """Return a (B, 2) mask of the `endpoints` within `FOOT_HEIGHT` of the lowest vertex of `mesh`."""
    heights = mesh.vertices @ up
    return endpoints @ up < heights.min() + FOOT_HEIGHT * np.ptp(heights)
