"""Articulated figures of unrelated topology, whose joints are known."""

from functools import cache

import numpy as np

from morphwright.core.geometry.isosurface import mesh_implicit_surface

# Each bone is a capsule: its two joints and its radius. The feet and the nose show the front.
BONES = [
    ("pelvis", "chest", 0.2),
    ("pelvis", "tail", 0.06),
    ("chest", "head", 0.08),
    ("head", "head", 0.19),
    ("head", "nose", 0.06),
    *[
        (start.format(side), end.format(side), radius)
        for side in ("left", "right")
        for start, end, radius in [
            ("chest", "{} elbow", 0.07),
            ("{} elbow", "{} hand", 0.06),
            ("pelvis", "{} knee", 0.1),
            ("{} knee", "{} heel", 0.08),
            ("{} heel", "{} toe", 0.07),
        ]
    ],
]
EXTREMITIES = ["nose", "left hand", "right hand", "left toe", "right toe"]
T_POSE = {
    "pelvis": (0, 0, 0),
    "chest": (0, 0.55, 0),
    "head": (0, 1.0, 0),
    "nose": (0, 1.0, 0.24),
    **{
        f"{side} {joint}": (sign * x, y, z)
        for side, sign in (("left", 1), ("right", -1))
        for joint, (x, y, z) in {
            "elbow": (0.55, 0.6, 0),
            "hand": (0.95, 0.6, 0),
            "knee": (0.25, -0.6, 0),
            "heel": (0.3, -1.15, 0),
            "toe": (0.3, -1.15, 0.25),
        }.items()
    },
}
POSES = {
    "t-pose": T_POSE,
    "raised arms": T_POSE
    | {
        "left elbow": (0.45, 0.85, 0),
        "left hand": (0.45, 1.25, 0),
        "right elbow": (-0.45, 0.85, 0),
        "right hand": (-0.45, 1.25, 0),
    },
    "kick": T_POSE
    | {
        "left knee": (0.25, -0.05, 0.6),
        "left heel": (0.3, -0.1, 1.15),
        "left toe": (0.3, 0.15, 1.17),
        "right elbow": (-0.45, 0.25, 0),
        "right hand": (-0.5, -0.1, 0.2),
    },
}


@cache
def create_figure(pose, cell_size=0.04, has_tail=False):
    joints = {name: np.array(position, float) for name, position in POSES[pose].items()}
    joints["tail"] = np.array([0, 0, -0.9 * has_tail])

    def compute_signed_distances(points):
        distances = []
        for start, end, radius in BONES:
            axis = joints[end] - joints[start]
            offsets = points - joints[start]
            fractions = np.clip(offsets @ axis / (axis @ axis + 1e-12), 0, 1)
            distances.append(np.linalg.norm(offsets - fractions[:, None] * axis, axis=1) - radius)
        return np.min(distances, axis=0)

    positions = np.array(list(joints.values()))
    bounds = positions.min(axis=0) - 0.33, positions.max(axis=0) + 0.33
    return mesh_implicit_surface(compute_signed_distances, *bounds, cell_size)


def compute_extremity_errors(vertices, pose):
    """Return the distance of each extremity of the T-pose figure, at `vertices`, from its joint in `pose`."""
    rest = create_figure("t-pose").vertices
    errors = []
    for name in EXTREMITIES:
        is_near = np.linalg.norm(rest - T_POSE[name], axis=1) < 0.1
        errors.append(np.linalg.norm(vertices[is_near].mean(axis=0) - POSES[pose][name]))
    return np.array(errors)
