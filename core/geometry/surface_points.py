"""Points on a mesh in barycentric coordinates, which follow its deformation."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..arrays import Array
from .mesh import Mesh


@dataclass(frozen=True, eq=False)
class SurfacePoints:
    """N points, given by (N,) `face_indices` and (N, 3) barycentric `weights`."""

    face_indices: Array
    weights: Array

    def select_points(self, indices: Array | slice) -> "SurfacePoints":
        """Return the points at `indices`."""
        return SurfacePoints(self.face_indices[indices], self.weights[indices])

    def interpolate_values(self, faces: Array, values: Array) -> Array:
        """Return (N, D) interpolations of the (V, D) `values`, whose rows the (F, 3) `faces` index."""
        return np.einsum("nc,ncd->nd", self.weights, values.take(faces.take(self.face_indices, axis=0), axis=0))

    def interpolate_positions(self, mesh: Mesh) -> Array:
        """Return the (N, 3) positions on `mesh`."""
        return self.interpolate_values(mesh.faces, mesh.vertices)

    def interpolate_colours(self, mesh: Mesh) -> Array | None:
        """Return the (N, 3) colours on `mesh`, or None if it has none."""
        return None if mesh.colours is None else self.interpolate_values(mesh.face_colour_indices, mesh.colours)

    def build_interpolation_matrix(self, mesh: Mesh) -> sparse.csr_array:
        """Return the (N, V) matrix that interpolates per-vertex values of `mesh`."""
        point_count = len(self.face_indices)
        column_indices = mesh.faces[self.face_indices].ravel()
        row_starts = np.arange(0, 3 * point_count + 1, 3)
        return sparse.csr_array((self.weights.ravel(), column_indices, row_starts), (point_count, len(mesh.vertices)))


def sample_surface(mesh: Mesh, sample_count: int, density: Array | None = None) -> SurfacePoints:
    """Return `sample_count` deterministic samples, stratified by face area times the optional (F,) `density`."""
    cumulative_weights = np.cumsum(mesh.face_areas if density is None else mesh.face_areas * density)
    steps = np.arange(sample_count) + 0.5
    face_indices = np.searchsorted(cumulative_weights, steps * (cumulative_weights[-1] / sample_count))
    face_indices = np.minimum(face_indices, len(cumulative_weights) - 1)
    # The R2 low-discrepancy sequence: multiples of the plastic number's inverse powers, reflected into the triangle.
    square_points = np.outer(steps, [0.7548776662466927, 0.5698402909980532]) % 1
    u, v = np.where(square_points.sum(axis=1, keepdims=True) > 1, 1 - square_points, square_points).T
    return SurfacePoints(face_indices, np.stack([1 - u - v, u, v], axis=1))
