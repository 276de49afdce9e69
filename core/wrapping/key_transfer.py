"""Transfer of shape keys between meshes of unrelated topology."""

from dataclasses import dataclass, replace

import numpy as np

from ..arguments import validate_arguments
from ..arrays import Array, compute_norms, dot
from ..errors import InputError
from ..geometry.closest import build_kdtree, compute_closest_barycentrics
from ..geometry.laplacian import factorise_screened_poisson
from ..geometry.mesh import Mesh
from ..geometry.surface_points import SurfacePoints, sample_surface
from ..progress import ProgressCallback, Status, ignore_progress, make_subprogress
from ..registration.result import Fit, RegistrationMethod
from ..settings import WarpSettings
from .eyelids import find_blink_keys
from .key_adaptation import is_sealing_key, seal_openings
from .parameters import KEYS
from .parts import TemplateParts
from .pipeline import wrap_mesh
from .slits import close_eyelids

# The keys are compared in this many principal components.
_DESCRIPTOR_SIZE = 16


@dataclass(frozen=True, eq=False)
class KeyTransferResult:
    """The (K, V, 3) `key_offsets` of a target's vertices, and the `fit` of the source to the target."""

    key_offsets: Array
    fit: Fit


@validate_arguments()
def transfer_shape_keys(
    source: Mesh,
    key_offsets: Array,
    target: Mesh,
    settings: WarpSettings = WarpSettings(),
    progress: ProgressCallback = ignore_progress,
) -> KeyTransferResult:
    """Return the (K, V, 3) `key_offsets` of `source` for the vertices of `target`, in any pose and units."""
    if not len(target.faces):
        raise InputError(f"{target.name}: has no faces")
    if not len(key_offsets):
        raise InputError(f"{source.name}: has no shape keys")
    wrap_progress = make_subprogress(progress, 0, 0.8)
    result = wrap_mesh(source, target, key_offsets, settings=settings, progress=wrap_progress, keeps_contact=False)
    if result.fit.method == RegistrationMethod.IDENTITY and len(source.vertices) == len(target.vertices):
        return KeyTransferResult(result.key_offsets, result.fit)
    progress(Status(0.8, f"Transferring to {target.name}"))
    wrapped = replace(result.mesh, colours=None)
    wrapped = wrapped.reverse_winding() if result.pose.is_reflection else wrapped
    source_parts = TemplateParts.from_mesh(wrapped)
    target_parts = TemplateParts.from_mesh(target)
    offsets = result.key_offsets[:, source_parts.welded.welded_to_source].transpose(1, 0, 2)
    offsets = offsets.reshape(len(offsets), -1)
    interpolation = _match_vertices(source_parts, offsets, target_parts).build_interpolation_matrix(source_parts.mesh)
    masses = np.full(interpolation.shape[0], KEYS.denoising_weight)
    smoother = factorise_screened_poisson(target_parts.surface_weights, masses, 1)
    smoothed_offsets = smoother.solve(KEYS.denoising_weight * (interpolation @ offsets))
    target_offsets = _restore_rigid_motion(target_parts, smoothed_offsets.reshape(len(masses), -1, 3))
    blink_keys = find_blink_keys(source_parts, result.key_offsets)
    for index in range(len(key_offsets)):
        progress(Status(0.9 + 0.1 * index / len(key_offsets)))
        # The target's lids lie only near the source's, so a blink would leave a slit.
        if is_sealing_key(source_parts, offsets[:, 3 * index : 3 * index + 3]):
            target_offsets[:, index] = seal_openings(target_parts, target_offsets[:, index])
        for eyeball in (source_parts.rigid_parts[part_index] for part_index in blink_keys.get(index, ())):
            target_offsets[:, index] += close_eyelids(target_parts, target_offsets[:, index], source_parts, eyeball)
    return KeyTransferResult(target_offsets[target_parts.nearest_welded_indices].transpose(1, 0, 2), result.fit)


def _match_vertices(source: TemplateParts, offsets: Array, target: TemplateParts) -> SurfacePoints:
    """Return a point on `source`, whose vertices have (v, 3 K) `offsets`, for each welded vertex of `target`.

    Skin is matched to skin, rigid parts to rigid parts, and sheets to sheets. Among the nearest candidates, a vertex
    takes the one that moves like its neighbours, so that the upper lip does not follow the lower.
    """
    mesh = source.mesh
    points = target.mesh.vertices
    normals = target.mesh.vertex_normals
    edge_length = np.median(source.edge_lengths[source.is_visible])
    # Samples in proportion to the vertex density, and more on large faces.
    samples = sample_surface(mesh, 3 * len(mesh.faces), 1 / np.maximum(mesh.face_areas, 1e-30) + 1 / edge_length**2)
    sample_categories = _classify_vertices(source)[mesh.faces[samples.face_indices, 0]]
    categories = _classify_vertices(target)
    categories = np.where(np.isin(categories, sample_categories), categories, 0)
    sample_normals = edge_length * mesh.face_normals[samples.face_indices]
    tree = build_kdtree(np.c_[samples.interpolate_positions(mesh), sample_normals, mesh.diagonal * sample_categories])
    queries = np.c_[points, edge_length * normals, mesh.diagonal * categories]
    neighbours = tree.query(queries, range(1, min(KEYS.candidate_count, tree.n) + 1), eps=0.5)[1]

    descriptors = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -_DESCRIPTOR_SIZE:]
    candidate_descriptors = samples.interpolate_values(mesh.faces, descriptors).astype(np.float32)[neighbours]
    distances = compute_norms(tree.data[neighbours] - queries[:, None])
    rows = np.arange(len(points))
    smoother = factorise_screened_poisson(target.surface_weights, np.full(len(points), KEYS.consistency_weight), 1)
    choices = np.zeros(len(points), int)
    for _ in range(KEYS.consistency_iteration_count):
        expected = smoother.solve(KEYS.consistency_weight * candidate_descriptors[rows, choices].astype(float))
        differences = candidate_descriptors - expected[:, None].astype(np.float32)
        choices = (distances**2 + dot(differences, differences)).argmin(axis=1)
    face_indices = samples.face_indices[neighbours[rows, choices]]
    return SurfacePoints(face_indices, compute_closest_barycentrics(points, *mesh.vertices[mesh.faces[face_indices].T]))


def _classify_vertices(parts: TemplateParts) -> Array:
    """Return (v,) 0 for skin, 1 for rigid parts and 2 for sheets."""
    return np.where(parts.is_skin, 0, np.where(parts.is_rigid, 1, 2))


def _restore_rigid_motion(parts: TemplateParts, offsets: Array) -> Array:
    """Return the (v, K, 3) `offsets`, with an affine motion of each eyeball, which removes the sampling noise."""
    for indices in (part.vertex_indices for part in parts.rigid_parts if part.is_eyeball):
        basis = np.c_[parts.mesh.vertices[indices], np.ones(len(indices))]
        coefficients = np.linalg.lstsq(basis, offsets[indices].reshape(len(indices), -1))[0]
        offsets[indices] = (basis @ coefficients).reshape(len(indices), -1, 3)
    return offsets
