"""Fitting a skeleton to other shapes of its mesh, so that its actions play on them."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms

MIN_SCALE = 0.05
"""The lower limit of the scale of a bone, and of the limb scale."""
FOOT_HEIGHT = 0.1
"""The fraction of the height below which a joint belongs to a foot."""
# The soles are the vertices within this fraction of the height from the lowest.
_SOLE_HEIGHT = 0.02
# Endpoints coincide within this fraction of the skeleton's size.
_COINCIDENCE_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class BoneRoles:
    """How each of B bones adapts to another shape. By default its head and its tail both follow the surface.

    Attributes:
        takes_limb_scale: (B,) true if its unit of length is the limb scale, and not the ratio of its own length.
        keeps_direction: (B,) true if only its head follows, so that root motion and foot paths stay level.
        is_trunk: (B,) true if it is an ancestor of most of the skeleton.
    """

    takes_limb_scale: Array
    keeps_direction: Array
    is_trunk: Array


def classify_bones(
    parents: Array,
    endpoints: Array,
    *,
    is_connected: Array,
    is_translated: Array,
    is_effector: Array,
    is_tracking: Array,
    shares_scale: Array,
) -> BoneRoles:
    """Return the roles of B bones, with (B,) `parents` that precede their children, and (B, 2, 3) `endpoints`.

    The (B,) masks mark the bones that are connected to their parent, that an action translates, that end an IK
    chain, that point at a target, and whose scale a constraint copies or sets. The ancestors of most of the skeleton
    are assumed to carry root motion, as later actions may translate them.
    """
    lengths = compute_norms(endpoints[:, 1] - endpoints[:, 0])
    subtree_lengths = lengths.copy()
    for index in np.flatnonzero(parents >= 0)[::-1]:
        subtree_lengths[parents[index]] += subtree_lengths[index]
    is_trunk = subtree_lengths - lengths > lengths.sum() / 2
    is_leaf = ~np.isin(np.arange(len(parents)), parents[is_connected])
    is_translating = ~is_connected & (is_translated | (is_trunk & is_leaf))
    keeps_direction = is_translating & (is_trunk | is_leaf) & ~is_tracking
    # A constraint may copy the transform of a bone to a coincident one, so they must adapt alike.
    labels = label_coincident_rows(endpoints.reshape(-1, 6))
    masks = np.array([np.isin(labels, labels[mask]) for mask in (is_translating | shares_scale, keeps_direction)])
    # IK moves the tail of an effector to its target.
    takes_limb_scale, keeps_direction = masks & ~np.isin(labels, labels[is_effector])
    return BoneRoles(takes_limb_scale, keeps_direction, is_trunk)


def label_coincident_rows(coordinates: Array) -> Array:
    """Return (N,) labels that are equal where the rows of (N, D) `coordinates` are, up to rounding error."""
    cell_size = _COINCIDENCE_TOLERANCE * np.ptp(coordinates)
    return np.unique(np.round(coordinates / cell_size), axis=0, return_inverse=True)[1]


def find_sole_vertices(heights: Array) -> Array:
    """Return a (V,) mask of the vertices, of (V,) `heights`, on which a body stands."""
    return heights <= heights.min() + _SOLE_HEIGHT * np.ptp(heights)


def compute_limb_scale_offsets(
    vertices: Array, joints: Array, vertex_offsets: Array, joint_offsets: Array, up: Array
) -> Array:
    """Return (K,) changes of the limb scale from 1, for (K, V, 3) `vertex_offsets` and (K, N, 3) `joint_offsets`.

    The limb scale is the least-squares ratio of the heights above the soles, along the unit vector `up`, of the joints
    that are below the middle of the body: hips, knees and ankles. Without such joints, it is that of the vertices.
    """
    heights = vertices @ up
    is_sole = find_sole_vertices(heights)
    sole_height = heights[is_sole].mean()
    sole_offsets = (vertex_offsets[:, is_sole] @ up).mean(axis=1, keepdims=True)
    joint_heights = (joints @ up - sole_height) / (np.ptp(heights) or 1)
    is_leg = (joint_heights > FOOT_HEIGHT) & (joint_heights < 0.55)
    points, offsets = (joints[is_leg], joint_offsets[:, is_leg]) if is_leg.any() else (vertices, vertex_offsets)
    point_heights = points @ up - sole_height
    return (offsets @ up - sole_offsets) @ point_heights / (point_heights @ point_heights or np.inf)
