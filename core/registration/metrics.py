"""Quality metrics of a finished registration."""

import numpy as np

from ..arrays import Array, compute_norms, dot
from ..geometry.boundary import sample_boundary
from ..geometry.mesh import Mesh
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.surface_points import sample_surface
from .parameters import METRICS
from .refinement.foldovers import find_folded_edges
from .result import Fit, RegistrationMethod
from .target import PreparedTarget
from .template import Template


def compute_vertex_distances(template: Template, target: PreparedTarget, vertices: Array) -> tuple[Array, Array]:
    """Return the (v,) distances of `vertices` to the target as fractions of the diagonal, and which are unobserved."""
    distances, closest_points = _compute_splat_distances(vertices, target.samples.cloud)
    distances /= template.surface.mesh.diagonal
    is_beyond = target.boundary.is_beyond(vertices, closest_points, target.spacing / 2)
    threshold = METRICS.max_overlap_distance
    return distances, (distances > threshold) | ((distances > threshold / 5) & is_beyond)


def compute_fit_metrics(
    template: Template, target: PreparedTarget, vertices: Array, distances: Array, unobserved: Array
) -> Fit:
    """Measure the active mesh at (v, 3) `vertices`, given the results of `compute_vertex_distances`."""
    rest = template.surface.mesh
    deformed = Mesh(vertices, rest.faces)
    samples = sample_surface(rest, max(METRICS.min_template_sample_count, len(vertices)))
    source_cloud = OrientedPointCloud.from_samples(deformed, samples)
    target_cloud = target.samples.cloud.subsample(METRICS.target_sample_count)
    backward_distances, closest_points = _compute_splat_distances(target_cloud.points, source_cloud)
    backward_distances /= rest.diagonal
    # What a target has beyond the template's boundary, such as shoulders below a head, is not missed.
    boundary = sample_boundary(deformed, template.surface.edges, target.spacing / 2)
    is_beyond = boundary.is_beyond(target_cloud.points, closest_points, target.spacing)
    areas = target_cloud.areas * np.where(is_beyond, 1e-9, 1)
    if np.average(is_beyond, weights=target_cloud.areas) > METRICS.min_extra_fraction:
        # Some far points of that part are nearest to the template's interior, and would dominate the mean.
        backward_distances = np.minimum(backward_distances, 2 * METRICS.max_overlap_distance)
    weights = rest.vertex_areas / rest.vertex_areas.sum()
    forward_distance = (weights * ~unobserved) @ distances / max(weights @ ~unobserved, 1e-9)
    is_folded = find_folded_edges(template, vertices)
    return Fit(
        distance=float(forward_distance + np.average(backward_distances, weights=areas)) / 2,
        coverage=float(np.average(backward_distances < METRICS.max_overlap_distance, weights=areas)),
        folds=float(is_folded.sum() / max(len(is_folded), 1)),
        stretch=compute_stretch(rest, vertices, template.surface.edges.vertices),
        guessed=float(weights @ unobserved),
        notes=target.samples.notes,
        crumpled=_compute_normal_deviation_fraction(deformed, target, unobserved),
        method=RegistrationMethod.SURFACE,
    )


def compute_stretch(rest: Mesh, vertices: Array, edges: Array) -> float:
    """Return the area-weighted RMS of the log length ratios of (E, 2) `edges`, after removing the scale."""
    rest_lengths, lengths = (
        compute_norms(points[edges[:, 0]] - points[edges[:, 1]]) for points in (rest.vertices, vertices)
    )
    weights = rest_lengths**2 / (rest_lengths @ rest_lengths)
    epsilon = 1e-3 * rest_lengths.mean()
    lengths = lengths * (rest_lengths.mean() / max(lengths.mean(), 1e-300))
    log_ratios = np.log((lengths + epsilon) / (rest_lengths + epsilon))
    squares = np.minimum((log_ratios - weights @ log_ratios) ** 2, np.log(METRICS.max_length_ratio) ** 2)
    return float(np.sqrt(weights @ squares))


def _compute_splat_distances(points: Array, cloud: OrientedPointCloud) -> tuple[Array, Array]:
    """Return (N,) distances to the samples of `cloud`, taken as small discs, and the (N, 3) nearest samples."""
    nearest = cloud.tree.query(points, eps=0.5)[1]
    offsets = points - cloud.points[nearest]
    plane_distances = dot(offsets, cloud.normals[nearest])
    squared_distances = dot(offsets, offsets) - plane_distances**2
    tangential_distances = np.sqrt(np.maximum(squared_distances, 0))
    excess = np.maximum(tangential_distances - 1.5 * np.sqrt(cloud.areas[nearest]), 0)
    return np.hypot(plane_distances, excess), cloud.points[nearest]


def _compute_normal_deviation_fraction(deformed: Mesh, target: PreparedTarget, unobserved: Array) -> float:
    """Return `Fit.crumpled`. Shallow wrinkles barely affect the distance, but are obvious in shading."""
    cloud = target.samples.cloud
    samples = sample_surface(deformed, METRICS.normal_sample_count)
    samples = samples.select_points(~unobserved[deformed.faces[samples.face_indices]].all(axis=1))
    points = samples.interpolate_positions(deformed)
    target_normals = cloud.normals[cloud.tree.query(points, 5, eps=2)[1]].mean(axis=1)
    # Near a boundary, the nearest samples need not be the corresponding ones.
    is_interior = np.isinf(target.boundary.tree.query(points, distance_upper_bound=2 * target.spacing)[0])
    is_smooth = (compute_norms(target_normals) > METRICS.min_smooth_normal_length) & is_interior
    cosines = dot(deformed.face_normals[samples.face_indices], target_normals)[is_smooth]
    return float((cosines < METRICS.min_normal_cosine).sum() / max(is_smooth.sum(), 100))
