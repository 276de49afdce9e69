"""The identity correspondence, for a target that already has the template's vertex order."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array, compute_norms
from ..geometry.displacement_transfer import compute_prolongation_matrix
from ..geometry.mesh import Mesh
from ..geometry.similarity import Similarity, compute_centroid_and_radius, fit_similarity
from ..geometry.topology import compute_edge_keys
from .metrics import compute_stretch
from .parameters import IDENTITY
from .result import Fit, RegistrationMethod, WarpResult
from .template import Template


def try_identity_correspondence(template: Template, target: Mesh) -> WarpResult | None:
    """Return the target's own vertices as the result.

    Return None if the target is not in correspondence with the template, or if its pins or the controls override that.
    """
    source = template.mesh
    rest = source.with_vertices(template.surface.normalisation.inverse()(template.surface.source_vertices))
    is_source = np.array_equal(target.vertices, source.vertices, equal_nan=True)
    if is_source and np.array_equal(target.faces, source.faces):
        vertices = rest.vertices
        pose = Similarity()
    elif template.controls.is_empty and (points := _find_corresponding_vertices(template, target)) is not None:
        vertices = points
        pose = _fit_pose(rest, source.with_vertices(vertices))
    else:
        return None
    if not _are_pins_satisfied(template, target, vertices, pose):
        return None
    fit = Fit(notes=("kept its own vertices", *["mirrored"] * pose.is_reflection), method=RegistrationMethod.IDENTITY)
    mesh = replace(source.with_vertices(vertices), vertex_data={"guessed": np.zeros(len(vertices), bool)})
    return WarpResult.from_exact_vertices(mesh, fit, pose)


def _find_corresponding_vertices(template: Template, target: Mesh) -> Array | None:
    """Return (V, 3) points of a `target` that has the template's topology, before or after its refinement."""
    if has_same_topology(template, target):
        return target.vertices
    source = template.mesh
    vertex_count = len(target.vertices)
    if not len(target.faces) or vertex_count >= len(source.vertices):
        return None
    # Refinement appends vertices, and preserves the surface.
    coarse = Mesh(source.vertices[:vertex_count], target.faces)
    if not np.isclose(coarse.face_areas.sum(), source.face_areas.sum(), IDENTITY.refined_area_tolerance, 0):
        return None
    if not np.isfinite(source.vertices).all() or not _is_midpoint(source.vertices[vertex_count], coarse):
        return None
    if not has_same_topology(Template(coarse), target):
        return None
    prolongation = compute_prolongation_matrix(coarse, source.vertices)
    offsets = source.vertices - prolongation @ coarse.vertices
    if compute_norms(offsets).mean() > IDENTITY.max_refined_distance * source.diagonal:
        return None
    return prolongation @ target.vertices + _transform_vectors(_fit_pose(coarse, target), offsets)


def _is_midpoint(point: Array, mesh: Mesh) -> bool:
    """Return whether the (3,) `point` is halfway between two vertices of `mesh`, as the first one of a refinement is.

    The leading vertices of an unrelated mesh with a similar vertex order can pass every approximate test.
    """
    distances = KDTree(mesh.vertices).query(2 * point - mesh.vertices)[0]
    return bool(distances.min() <= IDENTITY.max_midpoint_distance * mesh.diagonal)


def _are_pins_satisfied(template: Template, target: Mesh, vertices: Array, pose: Similarity) -> bool:
    """Return whether the template's pins lie on the target's when the template has these (V, 3) `vertices`."""
    landmarks = template.landmarks
    if not landmarks or target.pins is None:
        return True
    surface = template.surface
    working_to_target = surface.normalisation.inverse().compose(pose)
    # A pin may lie off the surface.
    offsets = landmarks.points - landmarks.interpolation_matrix @ surface.mesh.vertices
    points = landmarks.interpolation_matrix @ surface.restrict_to_active(vertices)
    points = points + _transform_vectors(working_to_target, offsets)
    distances = compute_norms(points - target.pins[landmarks.pin_indices])
    return not (distances > IDENTITY.max_pin_distance * working_to_target.scale).any()


def _transform_vectors(transform: Similarity, vectors: Array) -> Array:
    return transform.scale * vectors @ transform.rotation.T


def _fit_pose(source: Mesh, target: Mesh) -> Similarity:
    """Return the Procrustes fit, with a reflection only if that is clearly better."""
    poses = [
        fit_similarity(source.vertices, target.vertices, source.vertex_areas, allow_reflection=allow_reflection)
        for allow_reflection in (False, True)
    ]
    residuals = [compute_norms(pose(source.vertices) - target.vertices).mean() for pose in poses]
    return poses[1] if residuals[1] < IDENTITY.reflection_residual_ratio * residuals[0] else poses[0]


def has_same_topology(template: Template, target: Mesh) -> bool:
    """Return whether `target` has the template's edges, and its vertex order is a plausible correspondence."""
    source = template.mesh
    if target.vertices.shape != source.vertices.shape or not all(
        np.isfinite(mesh.vertices).all() for mesh in (source, target)
    ):
        return False
    source_keys, target_keys = (
        compute_edge_keys(mesh.faces, np.roll(mesh.faces, 1, axis=1), len(source.vertices)) for mesh in (source, target)
    )
    if len(target.faces) and np.isin(source_keys, target_keys).mean() < IDENTITY.min_shared_edge_fraction:
        return False
    if not np.ptp(target.vertices, axis=0).any():
        return False

    # Triangle soups and grids have equal faces whatever their shape, so the geometry must agree too.
    welded = template.surface.welded
    vertices = target.vertices[welded.welded_to_source]
    areas = welded.mesh.vertex_areas
    radius = compute_centroid_and_radius(vertices, areas)[1]
    is_kept = welded.source_to_welded >= 0
    seam_distances = compute_norms(vertices[welded.source_to_welded[is_kept]] - target.vertices[is_kept])
    if np.quantile(seam_distances, 0.9) > IDENTITY.max_seam_distance * radius:
        return False
    aligned = fit_similarity(welded.mesh.vertices, vertices, areas, allow_reflection=True)(welded.mesh.vertices)
    residual = np.average(compute_norms(aligned - vertices), weights=areas) / radius
    stretch = compute_stretch(welded.mesh, vertices, welded.edges.vertices)
    is_aligned = stretch < IDENTITY.max_aligned_stretch and residual < IDENTITY.max_residual
    return bool(stretch < IDENTITY.max_stretch or is_aligned)
