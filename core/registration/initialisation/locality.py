"""Decides whether a pair is within reach of non-rigid ICP, which finds only nearby correspondences."""

import numpy as np

from ...arrays import Array
from ...geometry.boundary import BoundarySamples
from ...geometry.closest import build_kdtree
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.similarity import Similarity
from ..alignment.parameters import SELECTION
from ..nonrigid.solver import SolverState
from ..target import PreparedTarget
from ..template import Template
from .parameters import LOCALITY


def needs_global_match(template: Template, target: PreparedTarget, state: SolverState | None = None) -> bool:
    """Return whether parts of the two surfaces are far apart: when rigidly aligned, or in the non-rigid `state`.

    Masked points and points beyond the other surface's boundary are left out, as is whatever a cut target lacks.
    """
    if len(template.surface.mesh.vertices) < LOCALITY.min_vertex_count:
        return False
    spacing = template.pyramid[0].spacing
    source = template.pyramid[0].cloud
    source_boundary = template.surface.samples.boundary
    # A sheet has no limbs to articulate, and its geodesic distances depend on where it was cut.
    if max(map(_compute_mean_normal_length, (source, target.samples.cloud))) > LOCALITY.max_mean_normal_length:
        return False
    cloud = target.pyramid[0].cloud
    weights = template.controls.compute_data_weights(template.surface, source.points)
    if state:
        source, source_boundary = template.deformation_model.deform_samples(0, state.displacements)

    def exceeds_limit(distances: Array, nonrigid_limit: float) -> bool:
        limit = nonrigid_limit if state else LOCALITY.max_rigid_distance
        return bool(np.quantile(distances, LOCALITY.distance_quantile) > limit * spacing)

    backward_distances, nearest = _compute_distances(cloud, source, source_boundary, spacing)
    # Transport would stretch a head over the shoulders that only the target has.
    extra_fraction = np.average(backward_distances == 0, weights=cloud.areas)
    if state and extra_fraction > LOCALITY.max_extra_fraction and not template.global_matcher.has_limbs:
        return False
    if state and state.statistics.mean_residual > LOCALITY.max_mean_residual:
        return True
    if exceeds_limit(backward_distances * weights[nearest], LOCALITY.max_backward_distance):
        return True
    # Ears and horns are too small for that quantile.
    largest_distance = np.quantile(backward_distances * weights[nearest], LOCALITY.tip_quantile)
    if state and largest_distance > LOCALITY.max_tip_distance * spacing and template.global_matcher.has_limbs:
        return True
    if target.boundary.lengths.sum() - source_boundary.lengths.sum() > SELECTION.min_partial_boundary_length:
        return False
    forward_distances = _compute_distances(source, cloud, target.boundary, spacing)[0]
    return exceeds_limit(forward_distances * weights, LOCALITY.max_forward_distance)


def is_reflection_doubtful(template: Template, target_to_working: Similarity) -> bool:
    """Return whether the alignment may mirror the target only because it has the other leg forward."""
    is_large = len(template.surface.mesh.vertices) >= LOCALITY.min_vertex_count
    return target_to_working.is_reflection and is_large and template.global_matcher.has_limbs


def _compute_mean_normal_length(cloud: OrientedPointCloud) -> float:
    return float(np.linalg.norm(cloud.areas @ cloud.normals) / cloud.areas.sum())


def _compute_distances(
    queries: OrientedPointCloud, cloud: OrientedPointCloud, boundary: BoundarySamples, spacing: float
) -> tuple[Array, Array]:
    """Return (N,) distances from `queries` to `cloud`, which are 0 beyond its `boundary`, and the nearest indices."""
    tree = build_kdtree(cloud.embed_with_normals(LOCALITY.normal_scale))
    distances, nearest = tree.query(queries.embed_with_normals(LOCALITY.normal_scale), eps=0.2)
    return distances * ~boundary.is_beyond(queries.points, cloud.points[nearest], spacing), nearest
