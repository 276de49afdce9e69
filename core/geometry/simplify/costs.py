"""The cost of an edge collapse, and the optimal position of the merged vertex.

The error is Garland and Heckbert's quadric, over position and colour. As in Lindstrom and Turk's memoryless method, it
is measured from the current surface, and the enclosed volume is preserved. A vertex's quadric is therefore zero at the
vertex, and only its matrix is stored.

Arrays have the coordinate axis first: points are (D, V), with D = 3 or 6, faces (3, F) and edges (2, E).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...arrays import Array, iterate_batches
from ..topology import find_edges

# Elements per batch, so that temporary arrays fit in the CPU cache.
BATCH_SIZE = 8192
_EPSILON = 1e-150
_BOUNDARY_WEIGHT = 4


def dot_columns(a: Array, b: Array) -> Array:
    """Return the dot products of the columns of two (D, N) arrays."""
    return np.einsum("dn,dn->n", a, b)


def cross_columns(a: Array, b: Array) -> Array:
    """Return the cross products of the columns of two (D, N) arrays, using their first three rows."""
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def compute_edge_vectors(points: Array, faces: Array) -> tuple[Array, Array]:
    """Return the two (D, F) edge vectors from the first corner of each triangle."""
    a, b, c = (points.take(vertex_indices, axis=1) for vertex_indices in faces)
    return b - a, c - a


@dataclass(frozen=True, eq=False)
class Quadrics:
    """The error quadric of each vertex.

    Attributes:
        points: (D, V) the vertices.
        matrices: (D (D + 1) / 2, V) lower triangles, packed by rows.
        normals: (3, V) sums of `face_normals` around each vertex.
        areas: (V,) sums of their lengths.
        face_normals: (3, F) face normals scaled by twice the face areas.
    """

    points: Array
    matrices: Array
    normals: Array
    areas: Array
    face_normals: Array

    def compute_collapse_costs(self, edges: Array) -> Array:
        """Return the (E,) minimum error of collapsing each edge."""
        costs = np.empty(edges.shape[1])
        for batch in iterate_batches(len(costs), BATCH_SIZE):
            edge_vectors, rhs, cholesky_rows = self._factorise_systems(*edges[:, batch])
            whitened_rhs = _substitute_forward(cholesky_rows, rhs)
            costs[batch] = dot_columns(edge_vectors, rhs) - dot_columns(whitened_rhs, whitened_rhs)
        return costs

    def compute_collapse_positions(self, edges: Array, removed_area_vectors: Array) -> Array:
        """Return the (D, E) volume-preserving positions of minimum error.

        `removed_area_vectors` (3, E) is the sum of `face_normals` over the faces that each collapse removes.
        """
        positions = np.empty((len(self.points), edges.shape[1]))
        for batch in iterate_batches(edges.shape[1], BATCH_SIZE):
            a, b = edges[:, batch]
            edge_vectors, rhs, cholesky_rows = self._factorise_systems(a, b)
            b_normals = self.normals.take(b, axis=1)
            volume_gradients = np.zeros_like(edge_vectors)
            volume_gradients[:3] = self.normals.take(a, axis=1) + b_normals - removed_area_vectors[:, batch]
            whitened_rhs = _substitute_forward(cholesky_rows, rhs)
            whitened_gradients = _substitute_forward(cholesky_rows, volume_gradients)
            # Where the normals around an edge cancel, at a tip or with mixed winding, they enclose no volume.
            has_volume = dot_columns(volume_gradients, volume_gradients) > (0.5 * (self.areas[a] + self.areas[b])) ** 2
            volume_errors = dot_columns(b_normals, edge_vectors[:3]) - dot_columns(whitened_gradients, whitened_rhs)
            multipliers = has_volume * volume_errors / (dot_columns(whitened_gradients, whitened_gradients) + _EPSILON)
            offsets = _substitute_backward(cholesky_rows, whitened_rhs + multipliers * whitened_gradients)
            positions[:, batch] = self.points.take(a, axis=1) + offsets
        return positions

    def _factorise_systems(self, a: Array, b: Array) -> tuple[Array, Array, list[Array]]:
        """Set up `(Q_a + Q_b) x = Q_b e` for each merged vertex's offset x from `a`, with e the edge from `a` to `b`.

        Return the (D, E) edge vectors e, the (D, E) right-hand sides, and the rows of the Cholesky factors.
        """
        edge_vectors = self.points.take(b, axis=1) - self.points.take(a, axis=1)
        dimension = len(edge_vectors)
        b_matrices = self.matrices.take(b, axis=1)
        matrices = self.matrices.take(a, axis=1) + b_matrices
        rhs = _multiply_packed(b_matrices, edge_vectors)
        cholesky_rows = [matrices[_get_packed_index(i, 0) : _get_packed_index(i, i) + 1] for i in range(dimension)]
        for i, row in enumerate(cholesky_rows):
            for j in range(i + 1):
                for k in range(j):
                    row[j] -= row[k] * cholesky_rows[j][k]
                if j < i:
                    row[j] = row[j] / cholesky_rows[j][j]
                else:
                    pivot = np.maximum(row[j], _EPSILON)
                    row[j] = np.sqrt(pivot)
        return edge_vectors, rhs, cholesky_rows


class AccumulatedQuadrics:
    """Quadrics of the distance from the original surface, for half-edge collapses, which move no vertex.

    A half-edge (a, b) merges vertex a into b. Each quadric is stored relative to its own vertex, for precision.
    """

    def __init__(self, points: Array, faces: Array, evenness: float) -> None:
        edges = find_edges(faces.T)
        self.points = points
        self._matrices = compute_quadrics(points, faces, edges.vertices[edges.face_counts != 2].T, evenness).matrices
        self._gradients = np.zeros_like(points)
        self._errors = np.zeros(points.shape[1])

    def compute_costs(self, half_edges: Array) -> Array:
        """Return the (N,) errors of the (2, N) `half_edges`."""
        batches = iterate_batches(half_edges.shape[1], BATCH_SIZE)
        return np.concatenate([self._evaluate(*half_edges[:, batch])[0] for batch in batches])

    def merge_vertices(self, half_edges: Array) -> None:
        """Collapse the (2, N) `half_edges`, none of which starts where another ends."""
        a, b = half_edges
        errors, gradients = self._evaluate(a, b)
        np.add.at(self._errors, b, errors)
        np.add.at(self._gradients.T, b, gradients.T)
        np.add.at(self._matrices.T, b, self._matrices.T[a])

    def _evaluate(self, a: Array, b: Array) -> tuple[Array, Array]:
        """Return the values and half the gradients of the quadrics of vertices `a`, at vertices `b`."""
        edge_vectors = self.points.take(b, axis=1) - self.points.take(a, axis=1)
        start_gradients = self._gradients.take(a, axis=1)
        gradients = start_gradients + _multiply_packed(self._matrices.take(a, axis=1), edge_vectors)
        return self._errors[a] + dot_columns(edge_vectors, start_gradients + gradients), gradients


def _get_packed_index(row: int, column: int) -> int:
    return max(row, column) * (max(row, column) + 1) // 2 + min(row, column)


def _multiply_packed(matrices: Array, vectors: Array) -> Array:
    """Return the (D, N) products of packed symmetric `matrices` and (D, N) `vectors`."""
    axes = range(len(vectors))
    return np.array([sum(matrices[_get_packed_index(i, j)] * vectors[j] for j in axes) for i in axes])


def compute_quadrics(points: Array, faces: Array, boundary_edges: Array, evenness: float) -> Quadrics:
    """Return the quadrics of a mesh with (2, B) `boundary_edges`.

    `evenness` is the cost of tangential motion relative to that of normal motion.
    """
    dimension, vertex_count = points.shape
    rows, columns = np.tril_indices(dimension)
    # For each face: the packed matrix, the normal and its length.
    face_terms = np.empty((faces.shape[1], len(rows) + 4))
    face_normals = np.empty((3, faces.shape[1]))
    for batch in iterate_batches(len(face_terms), BATCH_SIZE):
        first_edges, second_edges = compute_edge_vectors(points, faces[:, batch])
        normals = cross_columns(first_edges, second_edges)
        face_normals[:, batch] = normals
        areas = np.sqrt(dot_columns(normals, normals))
        if dimension == 3:
            matrices = normals[rows] * (normals / (areas + _EPSILON))[columns]
        else:
            u = _normalise_columns(first_edges)
            v = _normalise_columns(second_edges - u * dot_columns(u, second_edges))
            matrices = areas * _compute_subspace_quadrics(u, v)
        matrices[rows == columns] += evenness * areas
        face_terms[batch] = np.vstack([matrices, normals, areas]).T
    sums = _sum_at_vertices(faces, face_terms, vertex_count)
    if boundary_edges.size:
        edge_vectors = points.take(boundary_edges[1], axis=1) - points.take(boundary_edges[0], axis=1)
        weights = _BOUNDARY_WEIGHT * dot_columns(edge_vectors[:3], edge_vectors[:3])
        matrices = weights * _compute_subspace_quadrics(_normalise_columns(edge_vectors))
        sums[:-4] += _sum_at_vertices(boundary_edges, matrices.T, vertex_count)
    return Quadrics(points, sums[:-4], sums[-4:-1], sums[-1], face_normals)


def _normalise_columns(vectors: Array) -> Array:
    return vectors / (np.sqrt(dot_columns(vectors, vectors)) + _EPSILON)


def _compute_subspace_quadrics(*basis_vectors: Array) -> Array:
    """Return the packed matrices of the squared distance from the span of the orthonormal (D, N) `basis_vectors`."""
    rows, columns = np.tril_indices(len(basis_vectors[0]))
    return (rows == columns)[:, None] - sum(vector[rows] * vector[columns] for vector in basis_vectors)


def _sum_at_vertices(simplices: Array, terms: Array, vertex_count: int) -> Array:
    """Return (T, V) sums, at each vertex, of the (N, T) `terms` of the (k, N) `simplices` that contain it."""
    entries = np.ones(simplices.size), simplices.T.ravel(), np.arange(0, simplices.size + 1, len(simplices))
    incidence = sparse.csc_array(entries, (vertex_count, len(terms)))
    return np.ascontiguousarray((incidence @ terms).T)


def _substitute_forward(cholesky_rows: list[Array], rhs: Array) -> Array:
    """Solve `L x = rhs` for each column."""
    solution = rhs.copy()
    for i, row in enumerate(cholesky_rows):
        for k in range(i):
            solution[i] -= row[k] * solution[k]
        solution[i] /= row[i]
    return solution


def _substitute_backward(cholesky_rows: list[Array], rhs: Array) -> Array:
    """Solve `L.T x = rhs` for each column."""
    solution = rhs.copy()
    for i in reversed(range(len(cholesky_rows))):
        solution[i] /= cholesky_rows[i][i]
        solution[:i] -= cholesky_rows[i][:i] * solution[i]
    return solution
