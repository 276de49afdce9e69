"""Slides a registered mesh along its own surface, until the borders that it carries lie on the target's.

Each Gauss-Newton step is a tangential displacement that minimises the borders' offsets, a screened membrane energy,
and the motion of vertices across creases.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ...arrays import Array, compute_norms, compute_outer_products, dot, normalise_vectors, segment_sum
from ...geometry.clean import CleanedMesh
from ...geometry.closest import SurfaceIndex, build_kdtree
from ...geometry.laplacian import compute_cotangent_weights, factorise_screened_poisson, factorise_symmetric
from ...geometry.mesh import Mesh
from ..features import build_orthonormal_frames
from .borders import BorderPoints, Borders, compute_border_offsets
from .parameters import BORDERS, SLIDING


def slide_vertices(
    rest: CleanedMesh,
    start: Array,
    is_free: Array,
    moving: Borders,
    fixed: Borders,
    check_cancelled: Callable[[], None],
) -> Array:
    """Return the (v, 3) vertices `start` of `rest`, slid so that `moving` lies where `fixed` does at `start`.

    Only the vertices in the (v,) mask `is_free` move.
    """
    registered = Mesh(start, rest.mesh.faces)
    surface, normal_lengths = _smooth_surface(registered)
    target = fixed.evaluate_on(surface.vertices, surface.vertex_normals)
    endpoints = np.vstack([target.points, moving.point_matrix @ surface.vertices])
    distances = build_kdtree(endpoints).query(start, eps=0.5)[0]
    is_free = is_free & (normal_lengths > SLIDING.min_normal_length) & (distances < SLIDING.max_distance)
    crease_quadrics = _compute_crease_quadrics(rest, registered)
    decay_weights = (
        surface.vertex_areas * np.minimum(distances / SLIDING.decay_length, 1) ** 4 / SLIDING.decay_length**2
    )
    decay_quadrics = (decay_weights + 1e-9)[:, None, None] * np.eye(3)
    point_counts = np.bincount(moving.mark_indices)[moving.mark_indices]
    border_weights = SLIDING.border_weight * np.maximum(BORDERS.min_point_count / point_counts, 1)
    jacobian = _expand_to_3d(moving.point_matrix)
    index = SurfaceIndex(surface)
    mesh = surface
    normals = surface.vertex_normals.copy()
    result = start.copy()
    for step_index in range(SLIDING.max_step_count):
        check_cancelled()
        source = moving.evaluate_on(mesh.vertices, normals)
        offsets, weights = compute_border_offsets(source, target)
        weights *= moving.point_matrix @ is_free
        residuals = dot(offsets, source.directions)
        is_misaligned = (np.abs(residuals) > SLIDING.tolerance) & (weights > 0.3)
        if not is_misaligned.any():
            break
        if step_index < SLIDING.max_step_count // 2:
            crease_quadrics *= _compute_crease_factors(mesh.vertices, source, residuals, is_misaligned)[:, None, None]
        offsets *= _compute_step_fractions(residuals, weights, source.radii, moving.mark_indices)[:, None]
        stiffness = _build_stiffness_matrix(surface, mesh, crease_quadrics + decay_quadrics)
        border_quadrics = compute_outer_products(source.directions) + SLIDING.along_border_fraction * np.eye(3)
        data_matrix = jacobian.T @ _build_block_diagonal((border_weights * weights)[:, None, None] * border_quadrics)
        restoring_forces = SLIDING.elasticity * (stiffness @ (mesh.vertices - surface.vertices).ravel())
        forces = data_matrix @ offsets.ravel() - restoring_forces
        steps = _solve_in_tangent_planes(stiffness + data_matrix @ jacobian, forces, normals, is_free)

        is_moving = compute_norms(steps) > SLIDING.min_step
        vertices = mesh.vertices + steps * is_moving[:, None]
        points = index.find_closest_points(vertices[is_moving], 4)[0]
        vertices[is_moving] = points.interpolate_positions(surface)
        normals[is_moving] = normalise_vectors(points.interpolate_values(surface.faces, surface.vertex_normals))
        result[is_moving] = points.interpolate_positions(registered)
        mesh = Mesh(vertices, mesh.faces)
        if np.quantile(compute_norms(moving.point_matrix @ steps), 0.98) < SLIDING.tolerance:
            break
    return result


def _compute_edge_weights(mesh: Mesh) -> sparse.csr_array:
    return compute_cotangent_weights(mesh, np.zeros(len(mesh.vertices), int), 0)


def _smooth_surface(mesh: Mesh) -> tuple[Mesh, Array]:
    """Return `mesh` without its wrinkles, and the (v,) lengths of its smoothed normals."""
    masses = mesh.vertex_areas + 1e-7
    system = factorise_screened_poisson(_compute_edge_weights(mesh), masses, SLIDING.smoothing_width)
    smoothed = system.solve(np.c_[mesh.vertices, mesh.vertex_normals] * masses[:, None])
    return Mesh(smoothed[:, :3], mesh.faces), compute_norms(smoothed[:, 3:])


def _compute_crease_quadrics(rest: CleanedMesh, registered: Mesh) -> Array:
    """Return (v, 3, 3) quadrics that penalise the motion of each vertex off the creases of `registered`."""
    half_edges = rest.edges.find_half_edge_pairs()
    first_faces, second_faces = half_edges.T // 3
    rest_sharpness, sharpness = (
        np.interp(compute_norms(normals[first_faces] - normals[second_faces]), SLIDING.crease_range, (0, 1))
        for normals in (rest.mesh.face_normals, registered.face_normals)
    )
    edges = rest.edges.vertices[rest.edges.face_edge_indices.ravel()[half_edges[:, 0]]]
    vectors = registered.vertices[edges[:, 0]] - registered.vertices[edges[:, 1]]
    shared_factors = np.maximum(rest_sharpness, SLIDING.unshared_crease_fraction)
    weights = SLIDING.crease_weight * sharpness * shared_factors * compute_norms(vectors) / 2
    quadrics = weights[:, None, None] * (np.eye(3) - compute_outer_products(normalise_vectors(vectors)))
    rows = np.repeat(quadrics.reshape(-1, 9), 2, axis=0)
    return segment_sum(edges.ravel(), rows, len(registered.vertices)).reshape(-1, 3, 3)


def _compute_crease_factors(vertices: Array, borders: BorderPoints, residuals: Array, border_mask: Array) -> Array:
    """Return (v,) factors that are 0 where the borders in `border_mask` must pass, and rise to 1 away from there."""
    half_residuals = residuals[border_mask] / 2
    midpoints = borders.points[border_mask] + borders.directions[border_mask] * half_residuals[:, None]
    distances, nearest = build_kdtree(midpoints).query(vertices)
    return np.interp(distances - np.abs(half_residuals[nearest]), SLIDING.release_range, (0, 1)) ** 2


def _compute_step_fractions(residuals: Array, weights: Array, radii: Array, mark_indices: Array) -> Array:
    """Return (B,) factors, below 1 for each mark whose `residuals` are longer than one linear step can follow."""
    longest = np.zeros(mark_indices.max() + 1)
    np.maximum.at(longest, mark_indices, np.abs(residuals) * np.minimum(weights, 1))
    limits = np.minimum(SLIDING.max_step, SLIDING.max_relative_step * radii)
    return limits / np.maximum(longest[mark_indices], limits)


def _build_stiffness_matrix(start: Mesh, mesh: Mesh, quadrics: Array) -> sparse.csr_array:
    """Return the (3v, 3v) Hessian of `quadrics` and the membrane energy of `mesh`, which has slid from `start`."""
    compression = np.clip(start.vertex_areas / (mesh.vertex_areas + 1e-12), 1, SLIDING.max_stiffening)
    stiffening = sparse.diags_array(np.sqrt(compression))
    weights = stiffening @ _compute_edge_weights(mesh) @ stiffening
    return _expand_to_3d(sparse.diags_array(weights.sum(axis=1)) - weights) + _build_block_diagonal(quadrics)


def _solve_in_tangent_planes(hessian: sparse.csr_array, forces: Array, normals: Array, is_free: Array) -> Array:
    """Return the (v, 3) steps that solve the (3v, 3v) system, orthogonal to `normals` and zero unless `is_free`."""
    is_free = is_free & normals.any(axis=1)
    basis = _build_block_diagonal(build_orthonormal_frames(normals)[:, :2])[np.repeat(is_free, 2)]
    return (basis.T @ factorise_symmetric(basis @ hessian @ basis.T).solve(basis @ forces)).reshape(-1, 3)


def _expand_to_3d(matrix: sparse.sparray) -> sparse.csr_array:
    """Return the matrix that applies `matrix` to each coordinate of flattened (n, 3) vectors."""
    return sparse.kron(matrix, sparse.eye_array(3), "csr")


def _build_block_diagonal(blocks: Array) -> sparse.csr_array:
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()
