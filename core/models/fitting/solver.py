"""Maximum a posteriori fitting of pose and shape to a scan, by robust Gauss-Newton steps under the model's prior.

The noise level is estimated from the residual. So a shape of the model is recovered exactly, and an unseen shape does
not drive the coefficients to improbable values. Scans are in the working frame of the `ShapeSpace`.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.spatial.transform import Rotation

from ...arrays import Array, dot, normalise_vectors
from ...geometry.closest import SurfaceIndex, build_kdtree
from ...geometry.colour import to_linear
from ...geometry.mesh import Mesh
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.sampled_surface import SampledSurface
from ...geometry.similarity import Similarity
from ...geometry.surface_points import SurfacePoints
from .parameters import FITTING
from .shape_space import ShapeSpace

# A step holds a rotation vector, a translation and a log scale, followed by the shape parameters.
POSE_SIZE = 7
_LOG_SCALE_INDEX = 6


@dataclass(frozen=True, eq=False)
class Estimate:
    """A shape and its pose.

    Attributes:
        pose: from the shape to the scan.
        parameters: as `ShapeSpace` defines them.
        rms_residual: the robust RMS distance before the last step.
        precision_factor: the upper Cholesky factor of the posterior precision of the pose and the parameters.
        step_norm: the Mahalanobis length of the last step.
        field_std: the residual field's standard deviation, or 0 without one.
        fixed_scale: the scale that the pose must have, if it is known.
    """

    pose: Similarity
    parameters: Array
    rms_residual: float = np.inf
    precision_factor: Array | None = None
    step_norm: float = np.inf
    field_std: float = 0.0
    fixed_scale: float | None = None


@dataclass(frozen=True, eq=False)
class _PlaneConstraints:
    """N points on the shape, each with a scan point in the shape's frame, a plane normal and a weight."""

    sources: SurfacePoints
    targets: OrientedPointCloud
    normals: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class _NearestNeighbours:
    """Nearest neighbours between the shape's A samples and B scan points, in the shape's frame.

    Attributes:
        is_observed: (A,) whether the scan has surface at each sample.
    """

    source_normals: Array
    targets: OrientedPointCloud
    forward_distances: Array
    forward_indices: Array
    backward_distances: Array
    backward_indices: Array
    is_observed: Array


def fit_coarse(
    space: ShapeSpace, scan: SampledSurface, estimate: Estimate, normal_scales: tuple[float, ...]
) -> Estimate:
    """Run one iteration of bidirectional ICP for each of `normal_scales`."""
    for normal_scale in normal_scales:
        shape = space.evaluate_shape(estimate.parameters)
        nearest = _find_nearest_neighbours(space, shape, scan, estimate.pose, normal_scale)
        observed = np.flatnonzero(nearest.is_observed)
        source_indices = np.concatenate([observed, nearest.backward_indices])
        target_indices = np.concatenate([nearest.forward_indices[observed], np.arange(len(nearest.backward_indices))])
        distances = np.concatenate([nearest.forward_distances[observed], nearest.backward_distances])
        weights = np.concatenate([np.full(len(observed), space.sample_spacing**2), nearest.targets.areas]) / 2
        weights /= 1 + (distances / (2 * np.median(distances) + FITTING.min_residual)) ** 2
        targets = nearest.targets.select(target_indices)
        normals = normalise_vectors(nearest.source_normals[source_indices] + targets.normals)
        constraints = _PlaneConstraints(space.samples.select_points(source_indices), targets, normals, weights)
        estimate = _take_step(space, scan, estimate, shape, constraints, FITTING.coarse_effective_sample_size)
    return estimate


def fit_fine(space: ShapeSpace, scan: SampledSurface, estimate: Estimate, max_iteration_count: int) -> Estimate:
    """Run ICP on the exact closest points from the scan to the shape."""
    cloud = _subsample_scan(space, scan)
    shape = space.evaluate_shape(estimate.parameters)
    index = SurfaceIndex(shape)
    displacements = np.zeros_like(cloud.points)
    sample_size = FITTING.field_effective_sample_size if estimate.field_std else FITTING.fine_effective_sample_size
    for _ in range(max_iteration_count):
        targets = cloud.transform(estimate.pose.inverse())
        # One index serves all iterations: each query is offset by the displacement of its last closest point.
        sources, distances = index.find_closest_points(targets.points - displacements, 4)
        normals = _compute_face_normals(shape, sources)
        weights: Array = targets.areas * np.clip(2 * dot(normals, targets.normals), 0, 1)
        weights *= compute_cauchy_weights(distances)
        previous = estimate
        estimate = _take_step(
            space, scan, estimate, shape, _PlaneConstraints(sources, targets, normals, weights), sample_size
        )
        max_change = np.abs(estimate.parameters - previous.parameters)[: space.mode_count].max(initial=0)
        has_converged = max_change < FITTING.coefficient_tolerance and not estimate.field_std
        if has_converged or estimate.step_norm < FITTING.step_tolerance:
            break
        shape = space.evaluate_shape(estimate.parameters)
        displacements = sources.interpolate_positions(shape) - sources.interpolate_positions(index.mesh)
    return estimate


def add_residual_field(space: ShapeSpace, estimate: Estimate) -> Estimate:
    """Return the same shape with a zero residual field, whose standard deviation follows from the residual."""
    parameters = np.pad(estimate.parameters, (0, len(space.field_precision)))
    return replace(estimate, parameters=parameters, field_std=FITTING.field_std_ratio * estimate.rms_residual)


def find_unobserved_vertices(space: ShapeSpace, scan: SampledSurface, estimate: Estimate) -> Array:
    """Return (v,) whether the scan lacks each vertex, independently of the overall distance between the surfaces."""
    shape = space.evaluate_shape(estimate.parameters)
    return ~_find_nearest_neighbours(space, shape, scan, estimate.pose, 0.05).is_observed[space.nearest_samples]


def compute_cauchy_weights(distances: Array) -> Array:
    """Return (N, ...) robust weights that fall for distances far above the median along the first axis."""
    return 1 / (1 + (distances / (4 * np.median(distances, axis=0) + FITTING.min_residual)) ** 2)


def compute_pose_jacobian(points: Array, directions: Array) -> Array:
    """Return (N, POSE_SIZE) derivatives of N `points` along (N, 3) `directions`, by the pose."""
    return np.column_stack([np.cross(points, directions), directions, dot(points, directions)])


def _find_nearest_neighbours(
    space: ShapeSpace, shape: Mesh, scan: SampledSurface, pose: Similarity, normal_scale: float
) -> _NearestNeighbours:
    points = space.samples.interpolate_positions(shape)
    normals = _compute_face_normals(shape, space.samples)
    targets = _subsample_scan(space, scan).transform(pose.inverse())
    source_embedding = np.hstack([points, normal_scale * normals])
    target_embedding = targets.embed_with_normals(normal_scale)
    forward_distances, forward_indices = build_kdtree(target_embedding).query(source_embedding, eps=1)
    backward_distances, backward_indices = build_kdtree(source_embedding).query(target_embedding, eps=1)
    spacing = space.sample_spacing
    is_reciprocal = forward_distances < backward_distances[forward_indices] + 2 * spacing
    is_beyond = scan.boundary.transform(pose.inverse()).is_beyond(points, targets.points[forward_indices], spacing)
    is_observed = is_reciprocal & ~is_beyond
    return _NearestNeighbours(
        normals, targets, forward_distances, forward_indices, backward_distances, backward_indices, is_observed
    )


def _subsample_scan(space: ShapeSpace, scan: SampledSurface) -> OrientedPointCloud:
    """Return about as many scan points as the shape has samples. Striding keeps them on the surface."""
    stride = max(1, len(scan.cloud.points) // len(space.samples.face_indices))
    cloud = scan.cloud.select(slice(None, None, stride))
    return replace(cloud, areas=stride * cloud.areas)


def _compute_face_normals(mesh: Mesh, points: SurfacePoints) -> Array:
    return Mesh(mesh.vertices, mesh.faces[points.face_indices]).face_normals


def _take_step(
    space: ShapeSpace,
    scan: SampledSurface,
    estimate: Estimate,
    shape: Mesh,
    constraints: _PlaneConstraints,
    effective_sample_size: int,
) -> Estimate:
    """Take one Gauss-Newton step. The shape moves and the scan is fixed, so shrinking cannot lower the residual."""
    points = constraints.sources.interpolate_positions(shape)
    normals = constraints.normals
    plane_distances = dot(normals, constraints.targets.points - points)
    sample_density = max(effective_sample_size, 2 * space.mode_count) / space.rest.face_areas.sum()
    weights = (constraints.weights + 1e-12) * sample_density
    rms_residual = max(float(np.sqrt(np.average(plane_distances**2, weights=weights))), FITTING.min_residual)
    priors = [FITTING.pose_damping * np.eye(POSE_SIZE), np.eye(space.mode_count)]
    if estimate.field_std:
        priors.append(space.field_precision / estimate.field_std**2)
    whitening = np.sqrt(weights) / rms_residual
    precision = linalg.block_diag(*priors)
    design = _compute_jacobian(space, estimate, shape, constraints.sources, normals) * whitening[:, None]
    rhs = design.T @ (whitening * plane_distances) - precision[:, POSE_SIZE:] @ estimate.parameters
    precision += design.T @ design
    if space.colour_modes is not None and constraints.targets.colours.size:
        block = slice(POSE_SIZE, POSE_SIZE + space.mode_count)
        design, residuals = _compute_colour_term(space, estimate.parameters[: space.mode_count], constraints, weights)
        precision[block, block] += design.T @ design
        rhs[block] += design.T @ residuals
    if space.template.landmarks and scan.pins is not None:
        design, residuals = _compute_landmark_term(
            space, estimate, shape, scan.pins[space.template.landmarks.pin_indices]
        )
        precision += design.T @ design
        rhs += design.T @ residuals
    if estimate.fixed_scale:
        penalty = 1e6 * precision[_LOG_SCALE_INDEX, _LOG_SCALE_INDEX]
        precision[_LOG_SCALE_INDEX, _LOG_SCALE_INDEX] += penalty
        rhs[_LOG_SCALE_INDEX] += penalty * np.log(estimate.fixed_scale / estimate.pose.scale)
    factor = linalg.cholesky(precision)
    step = linalg.cho_solve((factor, False), rhs)
    motion = Similarity(Rotation.from_rotvec(step[:3]).as_matrix(), float(np.exp(step[_LOG_SCALE_INDEX])), step[3:6])
    return replace(
        estimate,
        pose=motion.compose(estimate.pose),
        parameters=estimate.parameters + step[POSE_SIZE:],
        rms_residual=rms_residual,
        precision_factor=factor,
        step_norm=float(np.linalg.norm(factor @ step)),
    )


def _compute_jacobian(
    space: ShapeSpace, estimate: Estimate, shape: Mesh, sources: SurfacePoints, directions: Array
) -> Array:
    """Return the derivatives of N `sources` on `shape` along (N, 3) `directions`, by the pose and the parameters."""
    pose_jacobian = compute_pose_jacobian(sources.interpolate_positions(shape), directions)
    jacobians = [pose_jacobian, space.compute_mode_jacobian(sources, directions)]
    if estimate.field_std:
        jacobians.append(space.compute_field_jacobian(sources, directions))
    return np.hstack(jacobians)


def _compute_landmark_term(space: ShapeSpace, estimate: Estimate, shape: Mesh, targets: Array) -> tuple[Array, Array]:
    """Return the whitened Jacobian and (3 L,) residuals for the scan's (L, 3) landmarks. NaN rows give zeros."""
    offsets = estimate.pose.inverse()(targets) - space.landmark_points.interpolate_positions(shape)
    # With the residual field the result must pass through the landmarks, as it does through the surface.
    std = min(estimate.rms_residual, FITTING.landmark_std) if estimate.field_std else FITTING.landmark_std
    whitening = np.isfinite(offsets).all(axis=1).repeat(3) / std
    sources = space.landmark_points.select_points(np.arange(len(targets)).repeat(3))
    jacobian = _compute_jacobian(space, estimate, shape, sources, np.tile(np.eye(3), (len(targets), 1)))
    return jacobian * whitening[:, None], np.nan_to_num(offsets).ravel() * whitening


def _compute_colour_term(
    space: ShapeSpace, coefficients: Array, constraints: _PlaneConstraints, weights: Array
) -> tuple[Array, Array]:
    """Return the whitened (3 N, K) Jacobian of the colours by the coefficients, and their (3 N,) residuals."""
    assert space.colour_modes is not None
    sources = constraints.sources
    jacobian = sources.interpolate_values(space.rest.face_colour_indices, space.colour_modes)
    jacobian = jacobian.reshape(-1, len(coefficients))
    residuals = (to_linear(constraints.targets.colours) - sources.interpolate_colours(space.rest)).ravel()
    residuals = residuals - jacobian @ coefficients
    weights = np.repeat(weights / 3, 3)
    whitening = np.sqrt(weights) / max(np.sqrt(np.average(residuals**2, weights=weights)), FITTING.min_colour_residual)
    return jacobian * whitening[:, None], residuals * whitening
