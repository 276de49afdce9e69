"""The registration pipeline. This module alone decides which stages run, and in what order.

1. Initialisation: sample the target, and estimate its similarity transform to the template's working frame. If parts
   are then still far apart, match the surfaces globally, which gives the template a new rest shape.
2. Non-rigid ICP: fit a smooth Gaussian-process deformation field, coarse to fine. If that leaves parts apart, match
   globally after all, and fit again.
3. Refinement: make the match of a symmetric pair symmetric, project the vertices onto the target, and repair
   fold-overs.
4. Result: compute the metrics, restore the rest shape of small components, and return to the target's frame.
5. Marks: slide the vertices along the surface, so that small colour regions such as eyes coincide.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice

import numpy as np

from ..arguments import validate_arguments
from ..arrays import Array, project_to_tangent_plane
from ..geometry.backdrop import remove_backdrop
from ..geometry.clean import clean_mesh
from ..geometry.closest import build_kdtree
from ..geometry.mesh import Mesh
from ..geometry.sampled_surface import SampledSurface, sample_mesh
from ..geometry.similarity import Similarity
from ..geometry.slicer_space import convert_to_space, restore_target_frame
from ..progress import ProgressCallback, Status, ignore_progress
from ..settings import WarpSettings
from .alignment.selection import estimate_initial_alignment
from .constraints import Controls, validate_pin_counts, validate_target_pins
from .guide import Guide
from .identity import has_same_topology, try_identity_correspondence
from .images.registration import are_distinct_images, register_images
from .initialisation.locality import is_reflection_doubtful, needs_global_match
from .marks.alignment import align_to_template_marks
from .metrics import compute_fit_metrics, compute_vertex_distances
from .nonrigid.parameters import SCHEDULE
from .nonrigid.schedule import REFERENCE_STATISTICS
from .nonrigid.solver import SolverState, compute_trial_cost, fit_deformation_field
from .parameters import PYRAMID
from .problem import RegistrationProblem
from .refinement.components import rigidify_small_components
from .refinement.foldovers import remove_foldovers
from .refinement.planar_fit import fit_planar_facets, has_large_facets
from .refinement.projection import project_to_surface
from .refinement.tips import move_to_tips
from .rest_shape import apply_global_match, match_globally
from .result import Fit, WarpResult
from .routes import Route, find_consensus
from .target import PreparedTarget
from .template import Template
from .verdict import add_verdict, keep_evidence, restore_alternative_pin


@validate_arguments()
def warp(
    template: Mesh,
    target: Mesh,
    settings: WarpSettings = WarpSettings(),
    controls: Controls = Controls(),
    progress: ProgressCallback = ignore_progress,
) -> WarpResult:
    """Register `template` non-rigidly to a mesh or a point cloud, in any pose and units. Pins pair by row.

    A target with the template's vertex order keeps its own vertices, unless its pins or `controls` require otherwise.
    A floor or backdrop is removed from both meshes.
    """
    return register_target(prepare_template(template, settings, controls), target, progress)


def prepare_template(mesh: Mesh, settings: WarpSettings, controls: Controls) -> Template:
    """Return the template for a user's `mesh`, without its floor or backdrop."""
    return Template(remove_backdrop(mesh), settings, controls.restrict_to_subject(mesh))


def register_target(template: Template, target: Mesh, progress: ProgressCallback = ignore_progress) -> WarpResult:
    """As `warp`, for a prepared `template` that serves many targets. It selects the `RegistrationMethod`."""
    validate_target_pins(template.mesh, target)
    space = template.mesh.frame.space
    result = _dispatch_registration(template, convert_to_space(target, space), progress)
    mesh, pose = restore_target_frame(result.mesh, result.pose, target, space)
    return replace(result, mesh=mesh, pose=pose, fit=restore_alternative_pin(result.fit, target, space))


def _dispatch_registration(template: Template, target: Mesh, progress: ProgressCallback) -> WarpResult:
    if are_distinct_images(template.mesh, target):
        return register_images(template, target, progress)
    if len(target.vertices) != len(template.mesh.vertices):
        target = remove_backdrop(target)
    if result := try_identity_correspondence(template, target):
        return result

    progress(Status(0, f"Aligning {target.name}"))
    problem = initialise_registration(template, target, progress=progress)
    state = _run_nonrigid_icp(problem, progress, 0.2, 0.6)
    if not problem.global_match and needs_global_match(problem.template, problem.target, state):
        problem = match_globally(problem, _make_cancellation_check(progress, 0.6, target))
        state = _run_nonrigid_icp(problem, progress, 0.6, 0.8)
    result = finish_registration(problem, problem.deform_vertices(state), progress)
    if template.aligns_marks:
        result = align_to_template_marks(template, target, result, progress)
    if problem.global_match:
        return result
    values = float(state.statistics.mean_residual), float(state.statistics.curvature_snr)
    return replace(result, fit=replace(result.fit, residual_statistics=values))


def register_via_examples(
    template: Template, direct: Route, others: Sequence[Route], progress: ProgressCallback = ignore_progress
) -> WarpResult | None:
    """Register the example of `direct` again, from the consensus of that route and of those through `others`.

    Return None if `direct` is the best route, and no other agrees with it.
    """
    target = direct.mesh
    check_cancelled = _make_cancellation_check(progress, 0, target)
    problem = initialise_registration(template, target, direct.pose.inverse().compose(template.surface.normalisation))
    match = find_consensus(problem, direct, others, check_cancelled)
    if not match:
        return None
    problem = apply_global_match(problem, match, is_mirrored=direct.pose.is_reflection)
    state = _run_nonrigid_icp(problem, progress, 0.5, 0.7)
    return finish_registration(problem, problem.deform_vertices(state), progress)


def register_via_guide(
    template: Template,
    guide: Guide,
    target: Mesh,
    pose: Similarity,
    previous_vertices: Array,
    blend_weight: float,
    progress: ProgressCallback = ignore_progress,
) -> WarpResult:
    """Register `guide` to `target`, and blend with the previous result, since their errors partly cancel.

    `pose` maps the template's frame to the target's, and (V, 3) `previous_vertices` are in the template's frame.
    """
    progress(Status(0, f"Matching {target.name}"))
    normalisation = template.surface.normalisation
    problem = initialise_registration(template, target, pose.inverse().compose(normalisation))
    guided = _deform_guide(guide, guide.template.select_visible_variant(problem.target.samples), problem.target)
    if guide.template.learned_prior:
        guided = guided + _compute_guide_correction(template, guide)
    vertices = (1 - blend_weight) * normalisation(previous_vertices) + blend_weight * guided
    vertices = problem.template.surface.restrict_to_active(vertices)
    vertices = problem.template.refinement_operators.smooth_tangential_displacement(vertices)
    return finish_registration(problem, vertices, progress)


def estimate_uncovered_fraction(template: Template, target: Mesh) -> float:
    """Return the fraction of `target` that the template does not approach in a quick, coarse registration."""
    if are_distinct_images(template.mesh, target) or has_same_topology(template, target):
        return 0
    problem = initialise_registration(template, target)
    variant = problem.deformed_template
    *_, state = islice(fit_deformation_field(variant, problem.target), SCHEDULE.trial_stage_count)
    points = variant.deformation_model.level_interpolators[-1].deform_points(state.displacements)
    cloud = problem.target.downsampled_cloud
    distances = build_kdtree(points).query(cloud.points, eps=0.2)[0]
    max_distance = 1.5 * template.surface.samples.cloud.estimate_spacing(PYRAMID.point_count_range[0])
    return float(np.average(distances > max_distance, weights=cloud.areas))


def initialise_registration(
    template: Template,
    target: Mesh,
    target_to_working: Similarity | None = None,
    progress: ProgressCallback = ignore_progress,
) -> RegistrationProblem:
    """Sample and align `target`, and match it globally if needed. A given `target_to_working` skips both searches."""
    validate_pin_counts(template.mesh, target)
    cleaned = clean_mesh(target)
    samples = sample_mesh(cleaned, max(template.surface.sample_count, 3 * len(template.surface.mesh.vertices) // 2))
    if target_to_working:
        return RegistrationProblem.from_alignment(
            template, cleaned, samples.transform(target_to_working), target_to_working
        )

    def compute_cost(aligned: SampledSurface) -> float:
        prepared = PreparedTarget.from_samples(template, aligned)
        return np.inf if needs_global_match(template, prepared) else compute_trial_cost(template, prepared)

    problem = RegistrationProblem.from_alignment(
        template, cleaned, *estimate_initial_alignment(template, samples, compute_cost)
    )
    is_doubtful = is_reflection_doubtful(problem.template, problem.target_to_working)
    if is_doubtful or needs_global_match(problem.template, problem.target):
        return match_globally(problem, _make_cancellation_check(progress, 0.1, target))
    return problem


def _make_cancellation_check(progress: ProgressCallback, fraction: float, target: Mesh) -> Callable[[], None]:
    return partial(progress, Status(fraction, f"Matching the parts of {target.name}"))


def _run_nonrigid_icp(
    problem: RegistrationProblem, progress: ProgressCallback, start: float, end: float
) -> SolverState:
    # After a global match the parts are aligned, and their residuals say nothing about the two shapes.
    statistics = REFERENCE_STATISTICS if problem.global_match else None
    states = fit_deformation_field(problem.deformed_template, problem.target, statistics)
    for stage_number, state in enumerate(states, 1):
        fraction = start + (end - start) * stage_number / SCHEDULE.stage_count
        progress(problem.make_status(fraction, "Matching", problem.deform_vertices(state)))
    return state


def finish_registration(problem: RegistrationProblem, vertices: Array, progress: ProgressCallback) -> WarpResult:
    """Refine (v, 3) active `vertices` that lie near the target, and build the result."""
    symmetry = problem.template.symmetry
    cloud = problem.target.samples.cloud
    is_free = symmetry and (symmetry.is_required or problem.target.samples.pins is None)
    plane = symmetry.find_target_plane(vertices, cloud) if symmetry and is_free else None
    if not symmetry or not plane:
        return _build_result(problem, _refine_surface(problem, vertices, progress))
    vertices = _refine_surface(problem, symmetry.symmetrise_vertices(vertices, plane, cloud), progress)
    return _build_result(problem, symmetry.remove_tangential_asymmetry(vertices, plane, cloud))


def _refine_surface(problem: RegistrationProblem, vertices: Array, progress: ProgressCallback) -> Array:
    template = problem.template
    tip_smoother = template.refinement_operators.smoothers[0]
    for pass_number, smoother in enumerate(template.refinement_operators.smoothers, 1):
        if match := problem.global_match:
            tip_points = problem.target_to_working(match.tip_points)
            weights = template.controls.compute_data_weights(template.surface, template.surface.mesh.vertices)
            vertices = move_to_tips(tip_smoother, vertices, tip_points, match.tip_vertices, weights)
        vertices = project_to_surface(template, problem.target, smoother, vertices)
        progress(problem.make_status(0.7 + 0.12 * pass_number, "Fitting", vertices))
    is_faceted = has_large_facets(template, problem.target)
    unfolded = None if is_faceted else remove_foldovers(template, vertices, problem.rest_vertices)
    return fit_planar_facets(template, problem.target, vertices) if unfolded is None else unfolded


def measure_registration(template: Template, target: Mesh, vertices: Array, pose: Similarity, fit: Fit) -> WarpResult:
    """Return the result for (V, 3) `vertices` on `target`, which were edited after they had `fit` and `pose`."""
    target_to_working = pose.inverse().compose(template.surface.normalisation)
    problem = initialise_registration(template, target, target_to_working)
    return _build_result(problem, problem.template.surface.restrict_to_active(target_to_working(vertices)), fit)


def _build_result(problem: RegistrationProblem, vertices: Array, earlier_fit: Fit | None = None) -> WarpResult:
    template = problem.template
    surface = template.surface
    distances, unobserved = compute_vertex_distances(template, problem.target, vertices)
    fit = compute_fit_metrics(template, problem.target, vertices, distances, unobserved)
    if earlier_fit:
        fit = keep_evidence(fit, earlier_fit)
    fit, is_doubtful = add_verdict(problem, fit, vertices, distances)
    active_indices = surface.active.source_to_welded
    doubtful = None if is_doubtful is None else is_doubtful[active_indices] & (active_indices >= 0)
    unobserved = unobserved[active_indices] | (active_indices < 0)
    distances = np.where(active_indices < 0, 0, distances[active_indices]).astype(np.float32)
    vertices = rigidify_small_components(surface.welded, surface.extend_to_source(vertices), unobserved)
    working_to_target = problem.target_to_working.inverse()
    mesh = replace(template.mesh.with_vertices(working_to_target(vertices)), vertex_data={"guessed": unobserved})
    return WarpResult(mesh, fit, distances, unobserved, surface.normalisation.compose(working_to_target), doubtful)


def _deform_guide(guide: Guide, variant: Template, target: PreparedTarget) -> Array:
    """Return the (V, 3) source vertices of a `variant` of the guide after non-rigid ICP to `target`."""
    *_, state = fit_deformation_field(variant, target, guide.statistics)
    return variant.surface.extend_to_source(variant.deformation_model.deform_vertices(state.displacements))


# Each worker computes this once a round. In the parent process it would leave all workers idle.
@lru_cache(maxsize=1)
def _compute_guide_correction(template: Template, guide: Guide) -> Array:
    """Return (V, 3) offsets that cancel the guide's bias, measured by registering it to the template itself."""
    surface = template.surface
    vertices = _deform_guide(guide, guide.template, PreparedTarget.from_samples(template, surface.samples))
    errors = surface.mesh.vertices - surface.restrict_to_active(vertices)
    # The normal component is only detail that the field cannot represent.
    errors = project_to_tangent_plane(errors, surface.mesh.vertex_normals)
    return template.refinement_operators.smooth_vertex_values(errors)[surface.active.source_to_welded]
