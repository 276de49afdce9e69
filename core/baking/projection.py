"""The map from the texels of a registered mesh to the closest points on its scan.

A lattice of texels is projected with a spatial index. Each finer lattice starts at the faces of the coarser one, and
walks across the scan's edges.
"""

from functools import reduce

import numpy as np

from ..arrays import Array, compute_norms, cross, dot, iterate_batches
from ..geometry.clean import find_first_equal_rows
from ..geometry.closest import SurfaceIndex, compute_closest_barycentrics
from ..geometry.mesh import Mesh
from ..geometry.surface_points import SurfacePoints
from ..geometry.texels import TexelMap
from ..geometry.topology import find_edges
from ..progress import ProgressCallback, Status, ignore_progress

_TEXELS_PER_BATCH = 30_000
# The spacing of the coarsest lattice in texels, a power of 2.
_COARSE_STRIDE = 8
_MAX_WALK_STEPS = 16
# Candidates are compared from this far above the texel, in diagonals, so that a decal wins over the face beneath it.
_VIEWPOINT_HEIGHT = 0.002
# A walk is rejected if the distance to the scan grows faster than this along the surface.
_MAX_DISTANCE_SLOPE = 0.5
_BARYCENTRIC_TOLERANCE = 1e-4


def project_texels(
    mesh: Mesh, texels: TexelMap, scan: Mesh, progress: ProgressCallback = ignore_progress
) -> SurfacePoints:
    """Return the point of `scan` for each of the `texels` of `mesh`, which lies on it."""
    if np.array_equal(mesh.faces, scan.faces) and np.allclose(mesh.vertices, scan.vertices, 0, 1e-5 * scan.diagonal):
        return texels.points
    projector = _Projector(mesh, texels, scan)
    nearest_indices = texels.nearest_point_indices
    is_scheduled = np.zeros(len(texels.points.face_indices), bool)
    stride = _COARSE_STRIDE
    while stride:
        lattice = nearest_indices[::stride, ::stride]
        rows, columns = np.nonzero(~is_scheduled[lattice] & texels.mask[::stride, ::stride])
        if stride == _COARSE_STRIDE:
            projector.query_index(np.unique(lattice))
            is_scheduled[lattice] = True
        else:
            coarse_lattice = lattice[::2, ::2]
            for batch in iterate_batches(len(rows), _TEXELS_PER_BATCH):
                progress(Status(projector.solved_fraction, f"Baking {scan.name}"))
                next_rows = np.minimum((rows[batch] + 1) // 2, coarse_lattice.shape[0] - 1)
                next_columns = np.minimum((columns[batch] + 1) // 2, coarse_lattice.shape[1] - 1)
                first_parents = coarse_lattice[rows[batch] // 2, columns[batch] // 2]
                indices = lattice[rows[batch], columns[batch]]
                projector.refine_texels(indices, first_parents, coarse_lattice[next_rows, next_columns], stride)
            is_scheduled[lattice[rows, columns]] = True
        stride //= 2
    return SurfacePoints(projector.face_indices, projector.weights)


class _Projector:
    """The state of `project_texels`, in single precision. Lengths are in diagonals of the mesh."""

    def __init__(self, mesh: Mesh, texels: TexelMap, scan: Mesh) -> None:
        centre = mesh.vertices.mean(axis=0)
        scan = Mesh((scan.vertices - centre) / mesh.diagonal, scan.faces)
        mesh = Mesh((mesh.vertices - centre) / mesh.diagonal, mesh.faces)
        points = texels.points
        self._index = SurfaceIndex(scan)
        self._corners = scan.vertices[scan.faces].astype(np.float32)
        self._matrices = compute_barycentric_matrices(scan)
        self._neighbours = _find_face_neighbours(scan)
        self._texel_faces = points.face_indices
        self._positions = points.interpolate_values(mesh.faces, mesh.vertices.astype(np.float32))
        self._offsets = (_VIEWPOINT_HEIGHT * mesh.face_normals).astype(np.float32)
        texel_counts = np.maximum(np.bincount(points.face_indices, minlength=len(mesh.faces)), 1)
        self._texel_sizes = np.sqrt(mesh.face_areas / texel_counts).astype(np.float32)
        self.face_indices = np.zeros(len(self._positions), np.int32)
        self.weights = np.zeros((len(self._positions), 3), np.float32)
        self._distances = np.full(len(self._positions), np.inf, np.float32)
        self._solved_count = 0

    @property
    def solved_fraction(self) -> float:
        return min(self._solved_count / len(self._positions), 1)

    def query_index(self, indices: Array) -> None:
        """Project the texels at `indices` with the spatial index."""
        viewpoints = self._positions[indices] + self._offsets[self._texel_faces[indices]]
        if len(indices):
            faces = self._index.find_closest_points(viewpoints, 4)[0].face_indices
            self._walk_from(indices, faces, requires_convergence=False)

    def refine_texels(self, indices: Array, first_parents: Array, second_parents: Array, stride: int) -> None:
        """Project the texels at `indices` from two solved neighbours each, which are about `stride` texels away."""
        first_faces = self.face_indices[first_parents]
        second_faces = self.face_indices[second_parents]
        self._walk_from(indices, first_faces)
        differs = second_faces != self.face_indices[indices]
        self._walk_from(indices[differs], second_faces[differs])
        parent_distances = np.minimum(self._distances[first_parents], self._distances[second_parents])
        tolerances = _MAX_DISTANCE_SLOPE * stride * self._texel_sizes[self._texel_faces[indices]]
        # In a chart that is narrower than the coarser lattice, both neighbours may be unsolved.
        is_rejected = np.isinf(parent_distances) | (self._distances[indices] > parent_distances + tolerances)
        self.query_index(indices[is_rejected])
        self._solved_count += len(indices)

    def _walk_from(self, indices: Array, faces: Array, *, requires_convergence: bool = True) -> None:
        """Walk from `faces` toward the texels at `indices`, and keep each result that is closer than the last."""
        positions = self._positions.take(indices, axis=0)
        faces = faces.copy()
        weights = self._compute_weights(positions, faces)
        active = outside = np.flatnonzero(_is_outside(weights))
        previous_faces = np.full(len(active), -1)
        for _ in range(_MAX_WALK_STEPS):
            if not len(active):
                break
            current_faces = faces[active]
            next_faces = self._neighbours[current_faces, weights[active].argmin(axis=1)]
            is_moving = (next_faces >= 0) & (next_faces != previous_faces)
            active = active[is_moving]
            faces[active] = next_faces[is_moving]
            weights[active] = new_weights = self._compute_weights(positions[active], faces[active])
            is_outside = _is_outside(new_weights)
            previous_faces = current_faces[is_moving][is_outside]
            active = active[is_outside]
        corners = self._corners.take(faces, axis=0)
        outside = outside[_is_outside(weights[outside])]
        weights[outside] = compute_closest_barycentrics(positions[outside], *corners[outside].transpose(1, 0, 2))
        viewpoints = positions + self._offsets.take(self._texel_faces[indices], axis=0)
        distances = compute_norms(np.einsum("nc,ncd->nd", weights, corners) - viewpoints)
        if requires_convergence:
            distances[active] = np.inf
        is_closer = distances < self._distances[indices]
        if not is_closer.all():
            indices, faces, weights, distances = (values[is_closer] for values in (indices, faces, weights, distances))
        self.face_indices[indices] = faces
        self.weights[indices] = weights
        self._distances[indices] = distances

    def _compute_weights(self, positions: Array, faces: Array) -> Array:
        matrices = self._matrices.take(faces, axis=0)
        x, y, z = (positions - matrices[:, :3]).T
        u = x * matrices[:, 3] + y * matrices[:, 4] + z * matrices[:, 5]
        v = x * matrices[:, 6] + y * matrices[:, 7] + z * matrices[:, 8]
        return np.stack([1 - u - v, u, v], axis=1)


def _is_outside(weights: Array) -> Array:
    smallest: Array = reduce(np.minimum, weights.T)
    return smallest < -_BARYCENTRIC_TOLERANCE


def compute_barycentric_matrices(mesh: Mesh) -> Array:
    """Return (F, 9): each face's first corner, and the gradients of its second and third barycentric coordinates."""
    a, b, c = mesh.vertices[mesh.faces.T]
    normals = cross(b - a, c - a)
    normals /= np.maximum(dot(normals, normals), 1e-24)[:, None]
    return np.hstack([a, cross(c - a, normals), cross(normals, b - a)]).astype(np.float32)


def _find_face_neighbours(mesh: Mesh) -> Array:
    """Return (F, 3) the face across the edge opposite each corner, also across seams, or -1."""
    first, second = find_edges(find_first_equal_rows(mesh.vertices)[mesh.faces]).find_half_edge_pairs().T
    neighbours = np.full(mesh.faces.size, -1, np.int32)
    neighbours[first] = second // 3
    neighbours[second] = first // 3
    return np.roll(neighbours.reshape(-1, 3), -1, axis=1)
