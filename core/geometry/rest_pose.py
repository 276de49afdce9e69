"""Returning a rigged mesh that was read in a pose to the rest pose, which its actions fit, and back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from .closest import SurfaceIndex
from .mesh import Mesh
from .similarity import solve_orthogonal_procrustes


class RestPoseSequence(Sequence[Mesh]):
    """A lazy view of `meshes` that applies `restore_rest_pose` to the one at `rest_index`."""

    def __init__(self, meshes: Sequence[Mesh], rest_index: int) -> None:
        self._meshes = meshes
        self._rest_index = rest_index

    def __len__(self) -> int:
        return len(self._meshes)

    def __getitem__(self, index: Any) -> Any:
        mesh = self._meshes[index]
        return restore_rest_pose(mesh) if index == self._rest_index else mesh


def restore_rest_pose(mesh: Mesh) -> Mesh:
    """Return `mesh` in the rest pose of its `skeleton`. Its pins move with the surface.

    A mesh whose vertices were edited after it was read is returned unchanged.
    """
    skeleton = mesh.skeleton
    if not skeleton or skeleton.posed_vertices is None:
        return mesh
    if not np.allclose(mesh.vertices, skeleton.posed_vertices, rtol=0, atol=1e-5 * mesh.diagonal):
        return mesh
    pins = mesh.pins
    if pins is not None and (is_present := np.isfinite(pins).all(axis=1)).any():
        pins = np.array(pins)
        interpolation = SurfaceIndex(mesh).find_closest_points(pins[is_present])[0].build_interpolation_matrix(mesh)
        pins[is_present] += interpolation @ (skeleton.rest_vertices - mesh.vertices)
    return replace(
        mesh,
        vertices=skeleton.rest_vertices,
        pins=pins,
        skeleton=replace(skeleton, posed_vertices=None),
        source=mesh.source and replace(mesh.source, is_at_rest=True),
    )


def transfer_pose(rest_mesh: Mesh, posed_vertices: Array, points: Array) -> Array:
    """Return (N, 3) `points` near `rest_mesh`, each displaced with its closest face to (V, 3) `posed_vertices`."""
    surface_points = SurfaceIndex(rest_mesh).find_closest_points(points)[0]
    faces = rest_mesh.faces[surface_points.face_indices]
    rest_corners = rest_mesh.vertices[faces]
    rest_corners = rest_corners - rest_corners.mean(axis=1, keepdims=True)
    rotations = solve_orthogonal_procrustes(posed_vertices[faces].mT @ rest_corners)
    offsets = points - surface_points.interpolate_positions(rest_mesh)
    posed_points = surface_points.interpolate_values(rest_mesh.faces, posed_vertices) + np.matvec(rotations, offsets)
    # Where the points begin with the mesh's own vertices, those that coincide at rest may still part in the pose.
    leading_points = points[: len(posed_vertices)]
    if len(points) >= len(posed_vertices) and np.allclose(
        leading_points, rest_mesh.vertices, 0, 1e-5 * rest_mesh.diagonal
    ):
        posed_points[: len(posed_vertices)] = posed_vertices
    return posed_points
