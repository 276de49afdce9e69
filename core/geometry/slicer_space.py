"""Conversion between 3D Slicer's coordinate systems, LPS and RAS, for meshes that declare theirs."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from .mesh import Mesh
from .similarity import Similarity

_HALF_TURN = Similarity(np.diag([-1.0, -1.0, 1.0]))


def convert_to_space(mesh: Mesh, space: str | None) -> Mesh:
    """Return `mesh` and its pins in `space`. It is unchanged unless both `space` and its own are known and differ."""
    if not _needs_conversion(mesh, space):
        return mesh
    pins = None if mesh.pins is None else _HALF_TURN(mesh.pins)
    return replace(mesh, vertices=_HALF_TURN(mesh.vertices), pins=pins, frame=replace(mesh.frame, space=space))


def restore_target_points(points: Array, target: Mesh, space: str | None) -> Array:
    """Return (N, 3) `points`, which lie on `convert_to_space(target, space)`, in the frame of `target`."""
    return _HALF_TURN(points) if _needs_conversion(target, space) else points


def restore_target_frame(mesh: Mesh, pose: Similarity, target: Mesh, space: str | None) -> tuple[Mesh, Similarity]:
    """Return a result's `mesh` and `pose`, which lie on `convert_to_space(target, space)`, in the frame of `target`."""
    if _needs_conversion(target, space):
        mesh = convert_to_space(replace(mesh, frame=replace(mesh.frame, space=space)), target.frame.space)
        pose = pose.compose(_HALF_TURN)
    return replace(mesh, frame=target.frame), pose


def _needs_conversion(mesh: Mesh, space: str | None) -> bool:
    return None not in (space, mesh.frame.space) and space != mesh.frame.space
