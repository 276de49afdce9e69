"""Which bone carries each joint, judged by the motion. A hoof that IK places follows its leg, not its parent."""

import numpy as np

from ..arrays import Array, compute_norms

# Another bone replaces the parent if the joint moves less than this fraction as far relative to it.
_MAX_MOTION_RATIO = 0.3
# The motion that is negligible, as a fraction of the skeleton's size.
_MIN_MOTION = 2e-3


def find_joint_anchors(parents: Array, endpoints: Array, skin_matrices: Array) -> Array:
    """Return (B,) for each bone, the bone relative to which its head is fixed, or else its parent. There is no cycle.

    `parents` (B,) are -1 for a root, `endpoints` (B, 2, 3) are at rest, and the (T, B, 4, 4) `skin_matrices` map the
    rest pose to T others.
    """
    heads = np.column_stack([endpoints[:, 0], np.ones(len(parents))])
    size = np.ptp(endpoints.reshape(-1, 3), axis=0).max()
    anchors = parents.copy()
    for index, head in enumerate(heads):
        # The last column, which the parent -1 indexes, is the armature.
        positions = np.concatenate([skin_matrices @ head, np.tile(head, (len(skin_matrices), 1, 1))], axis=1)
        motions = compute_norms(positions - positions[:, index, None]).mean(axis=0)
        parent_motion = motions[parents[index]]
        distances = compute_norms(endpoints - head[:3]).min(axis=1)
        candidates = np.flatnonzero(motions[:-1] < _MAX_MOTION_RATIO * parent_motion)
        for candidate in candidates[np.argsort(distances[candidates])] if parent_motion > _MIN_MOTION * size else ():
            if not _is_carried_by(anchors, candidate, index):
                anchors[index] = candidate
                break
    return anchors


def _is_carried_by(anchors: Array, index: int, ancestor: int) -> bool:
    while index not in (-1, ancestor):
        index = anchors[index]
    return index == ancestor
