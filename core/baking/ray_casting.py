"""What a scan shows along the normals of a mesh that is registered to it.

The closest point misses a layer above the mesh, such as hair, widens a raised strap, and closes a recess, such as an
eye. Each texel's ray is tested only against the scan's faces whose closest points on the mesh are near its own face, so
it does not hit what another part of the mesh represents.
"""

import numpy as np

from ..arrays import Array, compute_norms, concatenate_ranges, dot, iterate_batches, normalise_vectors
from ..geometry.closest import SurfaceIndex, build_kdtree
from ..geometry.mesh import Mesh
from ..geometry.surface_points import SurfacePoints, sample_surface
from .projection import compute_barycentric_matrices
from .tangents import compute_corner_normals

# Lengths in diagonals: the reach of a ray, and the distance within which the mesh lies on the scan.
_MAX_HEIGHT = 0.03
_CONTACT_HEIGHT = 0.0004
_MAX_MATCHED_HEIGHT = 0.002
# The faces of a denser scan are too many to pair. It has a single surface as a rule.
_MAX_SCAN_FACE_COUNT = 100_000
_MAX_CANDIDATE_COUNT = 128
# A face is divided into at most this many cells a side. A candidate's bounds are approximate, and need a margin.
_MAX_GRID_SIZE = 24
_BOUNDS_MARGIN = 0.02
_MAX_SAMPLE_COUNT = 16_000
_NEIGHBOUR_COUNT = 20
_MIN_COSINE = 0.2
_BARYCENTRIC_TOLERANCE = 1e-3
_RAYS_PER_BATCH = 10_000


def cast_normal_rays(mesh: Mesh, points: SurfacePoints, scan: Mesh, closest: SurfacePoints) -> SurfacePoints:
    """Return the outermost point of `scan` on the normal at each of the `points` of `mesh`, or else the `closest`."""
    centre = mesh.vertices.mean(axis=0)
    is_inside_out = dot(mesh.vertices[mesh.faces[:, 0]] - centre, mesh.area_vectors).sum() < -1e-6 * mesh.diagonal**3
    if is_inside_out or len(scan.faces) > _MAX_SCAN_FACE_COUNT:
        return closest
    corner_normals = compute_corner_normals(mesh, welds_seams=True)[mesh.polygons.triangles].astype(np.float32)
    scan = Mesh((scan.vertices - centre) / mesh.diagonal, scan.faces)
    mesh = Mesh((mesh.vertices - centre) / mesh.diagonal, mesh.faces)
    corners = mesh.vertices[mesh.faces].astype(np.float32)
    matrices = _compute_face_matrices(scan)
    sample_faces, projections, is_matched = _project_scan(mesh, scan)
    mesh_faces, scan_faces, bounds = _find_candidate_pairs(mesh, corner_normals, matrices, sample_faces, projections)
    # A face on which the mesh lies elsewhere, such as the wall above a step, is not a layer.
    max_heights = np.where(is_matched, _MAX_MATCHED_HEIGHT, _MAX_HEIGHT)
    cells, starts, counts, scan_faces = _bin_candidates(points, mesh_faces, scan_faces, bounds, len(mesh.faces))
    result = SurfacePoints(closest.face_indices.copy(), closest.weights.copy())
    active_indices = np.flatnonzero((counts[cells] > 0) & (counts[cells] <= _MAX_CANDIDATE_COUNT))
    for batch in iterate_batches(len(active_indices), _RAYS_PER_BATCH):
        indices = active_indices[batch]
        faces = points.face_indices[indices]
        origins = np.einsum("nc,ncd->nd", points.weights[indices], corners[faces])
        directions = normalise_vectors(np.einsum("nc,ncd->nd", points.weights[indices], corner_normals[faces]))
        rows = np.repeat(np.arange(len(indices)), counts[cells[indices]])
        hit_faces = scan_faces[concatenate_ranges(starts[cells[indices]], counts[cells[indices]])]
        weights, heights = _intersect_planes(
            origins.take(rows, 0), directions.take(rows, 0), matrices.take(hit_faces, 0)
        )
        hits = np.flatnonzero(
            (weights.min(axis=0) > -_BARYCENTRIC_TOLERANCE) & (np.abs(heights) < max_heights[hit_faces])
        )
        # A closest point that is itself on the ray is replaced only by a higher one.
        offsets = closest.select_points(indices).interpolate_positions(scan) - origins
        closest_heights = dot(offsets, directions)
        is_on_ray = compute_norms(offsets) < 1.05 * np.abs(closest_heights) + _CONTACT_HEIGHT / 4
        best_heights = np.where(is_on_ray, closest_heights - _CONTACT_HEIGHT, -np.inf).astype(np.float32)
        np.maximum.at(best_heights, rows[hits], heights[hits])
        hits = hits[heights[hits] == best_heights[rows[hits]]]
        result.face_indices[indices[rows[hits]]] = hit_faces[hits]
        result.weights[indices[rows[hits]]] = weights[:, hits].T
    return result


def _compute_face_matrices(scan: Mesh) -> Array:
    """Return (F, 12): each face's first corner, the gradients of two barycentric coordinates, and its unit normal."""
    return np.hstack([compute_barycentric_matrices(scan), scan.face_normals]).astype(np.float32)


def _intersect_planes(origins: Array, directions: Array, matrices: Array) -> tuple[Array, Array]:
    """Return the (3, N) barycentric coordinates and the (N,) heights of N rays' hits. A grazing ray's is infinite."""
    offsets = origins - matrices[:, :3]
    cosines = dot(directions, matrices[:, 9:])
    is_grazing = np.abs(cosines) < _MIN_COSINE
    heights = -dot(offsets, matrices[:, 9:]) / np.where(is_grazing, np.copysign(_MIN_COSINE, cosines), cosines)
    offsets += heights[:, None] * directions
    u = dot(offsets, matrices[:, 3:6])
    v = dot(offsets, matrices[:, 6:9])
    return np.stack([1 - u - v, u, v]), np.where(is_grazing, np.inf, heights)


def _project_scan(mesh: Mesh, scan: Mesh) -> tuple[Array, Array, Array]:
    """Return the faces of samples of `scan`, their closest points on `mesh`, and which faces mostly touch it."""
    samples = sample_surface(scan, min(len(mesh.faces) + _NEIGHBOUR_COUNT, _MAX_SAMPLE_COUNT))
    sample_faces = np.r_[np.arange(len(scan.faces)), samples.face_indices]
    positions = np.r_[scan.vertices[scan.faces].mean(axis=1), samples.interpolate_positions(scan)]
    projections, distances = SurfaceIndex(mesh).find_closest_points(positions, 4)
    is_matched = np.bincount(sample_faces, np.sign(_CONTACT_HEIGHT - distances)) >= 0
    return sample_faces, projections.interpolate_positions(mesh), is_matched


def _find_candidate_pairs(
    mesh: Mesh, corner_normals: Array, matrices: Array, sample_faces: Array, projections: Array
) -> tuple[Array, Array, Array]:
    """Return N faces of `mesh`, a face of the scan that the rays of each may hit, and (2, N, 2) bounds of those rays.

    The bounds are the least and the greatest of their second and third barycentric coordinates.
    A face that only meets the surface on which it lies has none. `corner_normals` is (F, 3, 3).
    """
    corners = mesh.vertices[mesh.faces]
    centres = corners.mean(axis=1)
    near_faces = build_kdtree(centres).query(projections, range(1, min(_NEIGHBOUR_COUNT, len(centres)) + 1))[1]
    near_samples = build_kdtree(projections).query(centres, _NEIGHBOUR_COUNT)[1]
    keys = near_faces * len(matrices) + sample_faces[:, None]
    reverse_keys = np.arange(len(centres))[:, None] * len(matrices) + sample_faces[near_samples]
    mesh_faces, scan_faces = np.divmod(np.unique(np.r_[keys.ravel(), reverse_keys.ravel()]), len(matrices))
    pair_matrices = matrices[scan_faces]
    corners = corners.astype(np.float32)
    hits = [_intersect_planes(corners[mesh_faces, k], corner_normals[mesh_faces, k], pair_matrices) for k in range(3)]
    weights, heights = map(np.array, zip(*hits, strict=True))
    distances = np.abs(heights)
    is_candidate = (weights.max(axis=0).min(axis=0) > -_BOUNDS_MARGIN) & (distances.min(axis=0) < _MAX_HEIGHT)
    is_apart = is_candidate & (np.where(np.isinf(distances), 0, distances).max(axis=0) > _CONTACT_HEIGHT)
    is_candidate &= (np.bincount(mesh_faces, is_apart) > 0)[mesh_faces]
    # Each matrix maps the barycentric coordinates in the mesh's face to those in the scan's.
    transforms = weights[..., is_candidate].transpose(2, 0, 1).astype(float)
    is_regular = np.abs(np.linalg.det(transforms)) > 1e-12
    scan_corners = np.linalg.inv(np.where(is_regular[:, None, None], transforms, np.eye(3)))[..., 1:]
    bounds = np.stack([scan_corners.min(axis=1) - _BOUNDS_MARGIN, scan_corners.max(axis=1) + _BOUNDS_MARGIN])
    return mesh_faces[is_candidate], scan_faces[is_candidate], bounds


def _bin_candidates(
    points: SurfacePoints, mesh_faces: Array, scan_faces: Array, bounds: Array, face_count: int
) -> tuple[Array, Array, Array, Array]:
    """Sort the result of `_find_candidate_pairs` into a grid on each face of the mesh.

    Return the cell of each of `points`, the start and the count of each cell's candidates, and those faces of the scan.
    """
    item_counts = np.minimum(*(np.bincount(faces, minlength=face_count) for faces in (mesh_faces, points.face_indices)))
    grid_sizes = np.clip(np.sqrt(item_counts).astype(int), 1, _MAX_GRID_SIZE)
    first_cells = np.cumsum(grid_sizes**2) - grid_sizes**2

    def quantise_coordinates(coordinates: Array, faces: Array) -> Array:
        sizes = grid_sizes[faces, None]
        return np.clip(coordinates * sizes, 0, sizes - 1).astype(np.int32)

    def get_cells(faces: Array, coordinates: Array) -> Array:
        return first_cells[faces] + coordinates[:, 0] * grid_sizes[faces] + coordinates[:, 1]

    lower, upper = (quantise_coordinates(bound, mesh_faces) for bound in bounds)
    extents = upper - lower + 1
    cell_counts = extents.prod(axis=1)
    pairs = np.repeat(np.arange(len(lower)), cell_counts)
    steps = np.divmod(concatenate_ranges(np.zeros_like(cell_counts), cell_counts), extents[pairs, 1])
    pair_cells = get_cells(mesh_faces[pairs], lower[pairs] + np.column_stack(steps))
    counts = np.bincount(pair_cells, minlength=(grid_sizes**2).sum())
    point_cells = get_cells(points.face_indices, quantise_coordinates(points.weights[:, 1:], points.face_indices))
    return point_cells, np.cumsum(counts) - counts, counts, scan_faces[pairs[np.argsort(pair_cells, kind="stable")]]
