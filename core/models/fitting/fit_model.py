"""Fits a model to a mesh or a point cloud, and completes the regions that it lacks.

The model fit takes the place of non-rigid ICP, between the registration pipeline's alignment and its refinement.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array
from ...geometry.backdrop import remove_backdrop
from ...geometry.mesh import Mesh
from ...geometry.sampled_surface import SampledSurface
from ...geometry.similarity import Similarity, fit_similarity
from ...geometry.slicer_space import convert_to_space, restore_target_frame
from ...progress import ProgressCallback, Status, ignore_progress
from ...registration.constraints import validate_target_pins
from ...registration.metrics import compute_fit_metrics, compute_vertex_distances
from ...registration.pipeline import finish_registration, initialise_registration, register_target
from ...registration.problem import RegistrationProblem
from ...registration.result import Fit, RegistrationMethod, WarpResult
from ...registration.target import PreparedTarget
from ...registration.verdict import add_global_evidence, restore_alternative_pin
from .parameters import FITTING
from .shape_space import ShapeSpace
from .solver import Estimate, add_residual_field, find_unobserved_vertices, fit_coarse, fit_fine
from .uncertainty import compute_normal_std


@dataclass(frozen=True, eq=False)
class MatchResult:
    """A model of V vertices and K modes, fitted to a target.

    Attributes:
        mesh: the model's vertices in the target's frame: the instance, or if `is_warped` its non-rigid refinement.
        coefficients: (K,) in standard deviations.
        pose: from the model's frame to the target's, for `model.instance(coefficients)`.
        fit: the metrics of `mesh`.
        model_distance: the distance of the instance alone, as a fraction of the diagonal.
        guessed: (V,) true for unobserved vertices, where the target has no surface.
        uncertainty: (V,) the standard deviation of the surface along its normal, in the target's units.
    """

    mesh: Mesh
    coefficients: Array
    pose: Similarity
    fit: Fit
    model_distance: float
    guessed: Array
    uncertainty: Array
    is_warped: bool

    @property
    def matrix(self) -> Array:
        """`pose` as a 4 x 4 matrix."""
        return self.pose.matrix

    @property
    def is_out_of_distribution(self) -> bool:
        """Whether the target seems to be of another class than the examples, or to be misaligned."""
        return self.model_distance > FITTING.max_model_distance

    def __str__(self) -> str:
        warp_note = f"warped from {self.model_distance:.2%} off; " * self.is_warped
        warning = "; UNLIKE THE MODEL" * self.is_out_of_distribution
        return f"sliders within {np.abs(self.coefficients).max(initial=0):.1f}; {warp_note}{self.fit}{warning}"


def fit_model(
    space: ShapeSpace,
    target: Mesh,
    warp: bool | None = None,
    align: bool = True,
    progress: ProgressCallback = ignore_progress,
) -> MatchResult:
    """See `MorphableModel.match`."""
    template = space.template
    surface = template.surface
    validate_target_pins(template.mesh, target)
    progress(Status(0, f"Aligning {target.name}"))
    subject = remove_backdrop(convert_to_space(target, space.model.mean.frame.space))
    problem = initialise_registration(template, subject, None if align else surface.normalisation, progress)
    scan = problem.aligned_samples
    target_to_working = problem.target_to_working

    progress(Status(0.3, f"Matching {target.name}"))
    estimate = _fit_coarse_to_fine(space, scan, _make_initial_estimate(space, problem))
    if space.model.includes_scale:
        estimate = _fit_with_fixed_scale(space, scan, estimate, target_to_working.scale / surface.normalisation.scale)
    coefficients = estimate.parameters
    pose = surface.normalisation.compose(estimate.pose).compose(target_to_working.inverse())
    instance = space.model.instance(coefficients)

    prepared_target = PreparedTarget.from_samples(template, scan)
    vertices = estimate.pose(space.evaluate_shape(coefficients).vertices)
    distances, unobserved = compute_vertex_distances(template, prepared_target, vertices)
    # Either test alone misleads: a poor fit is far from a complete scan, and a sparse scan observes little.
    unobserved &= find_unobserved_vertices(space, scan, estimate)
    fit = compute_fit_metrics(template, prepared_target, vertices, distances, unobserved)
    model_distance = fit.distance
    # The residual field is too smooth to move a limb that the modes leave in another pose.
    is_in_other_pose = bool(problem.rest_variant and fit.faults)

    if warp is None:
        warp = fit.guessed > FITTING.min_partial_fraction and estimate.rms_residual > FITTING.residual_tolerance
    if warp:
        progress(Status(0.5, f"Warping to {target.name}"))
        estimate = fit_fine(space, scan, add_residual_field(space, estimate), FITTING.max_field_iteration_count)
        result = None if is_in_other_pose else _finish_estimate(space, problem, estimate, progress)
        if result is None or (align and result.fit.faults):
            registered = register_target(template, subject, progress)
            if result is None or len(registered.fit.faults) < len(result.fit.faults):
                result = registered
        vertices = result.mesh.vertices
        unobserved = result.guessed
        fit = result.fit
    else:
        vertices = pose(instance.vertices)
        unobserved = unobserved[surface.source_to_nearest_active]
    if fit.method is RegistrationMethod.SURFACE:
        # The limits for dissimilar shapes would pass an instance that lacks the target's pose.
        fit = replace(add_global_evidence(problem, fit), method=fit.method)

    normal_std = compute_normal_std(space, estimate, ~surface.restrict_to_active(unobserved))
    uncertainty = (normal_std[surface.source_to_nearest_active] / target_to_working.scale).astype(np.float32)
    vertex_data = {"guessed": unobserved, "uncertainty": uncertainty}
    mesh = replace(instance.with_vertices(vertices), name=target.name, vertex_data=vertex_data)
    mesh, pose = restore_target_frame(mesh, pose, target, space.model.mean.frame.space)
    fit = restore_alternative_pin(fit, target, space.model.mean.frame.space)
    return MatchResult(mesh, coefficients, pose, fit, model_distance, unobserved, uncertainty, warp)


def _finish_estimate(
    space: ShapeSpace, problem: RegistrationProblem, estimate: Estimate, progress: ProgressCallback
) -> WarpResult:
    """Project the shape of `estimate` onto the target."""
    vertices = estimate.pose(space.evaluate_shape(estimate.parameters).vertices)
    if problem.template is not space.template:
        vertices = problem.template.surface.restrict_to_active(space.template.surface.extend_to_source(vertices))
    return finish_registration(problem, vertices, progress)


def _make_initial_estimate(space: ShapeSpace, problem: RegistrationProblem) -> Estimate:
    """Return the mean, or the projection of the global match onto the model if there is one."""
    if not problem.rest_variant:
        return Estimate(Similarity(), np.zeros(space.mode_count))
    surface = space.template.surface
    matched = replace(problem.rest_variant.mesh, colours=None)
    coefficients = space.model.coefficients(matched, align=True)
    vertices = surface.restrict_to_active(surface.normalisation(matched.vertices))
    return Estimate(
        fit_similarity(space.evaluate_shape(coefficients).vertices, vertices, space.rest.vertex_areas), coefficients
    )


def _fit_coarse_to_fine(
    space: ShapeSpace,
    scan: SampledSurface,
    estimate: Estimate,
    normal_scales: tuple[float, ...] = FITTING.coarse_normal_scales,
) -> Estimate:
    return fit_fine(space, scan, fit_coarse(space, scan, estimate, normal_scales), FITTING.max_fine_iteration_count)


def _fit_with_fixed_scale(space: ShapeSpace, scan: SampledSurface, free: Estimate, unit_scale: float) -> Estimate:
    """For modes that include scale: refit in the model's units, or a power of ten of them, and prefer that to `free`.

    `unit_scale` is the pose's scale if the scan has the model's units.
    """
    scale = unit_scale * 10.0 ** round(np.log10(free.pose.scale / unit_scale))
    fixed = _fit_coarse_to_fine(space, scan, replace(free, fixed_scale=scale), FITTING.coarse_normal_scales[-2:])
    max_residual = FITTING.fixed_scale_residual_ratio * free.rms_residual + FITTING.residual_tolerance
    max_energy = free.parameters @ free.parameters + FITTING.fixed_scale_energy_increase
    return fixed if fixed.rms_residual < max_residual and fixed.parameters @ fixed.parameters < max_energy else free
