"""Coarse-to-fine non-rigid ICP: correspondence search alternates with Gauss-Newton steps of the deformation field."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array, compute_norms
from ..features import COLOUR_COLUMNS, CURVATURE_COLUMNS, NORMAL_COLUMNS
from ..target import PreparedTarget
from ..template import Template
from .colour_transfer import transfer_colours
from .data_terms import SurfaceTerm, compute_boundary_term, compute_landmark_term
from .linear_system import WeightedTerm, factorise_hessian, solve_step
from .overlap import Overlap, find_overlap, is_partial
from .parameters import OVERLAP, SCHEDULE
from .schedule import REFERENCE_STATISTICS, ResidualStatistics, plan_stage


@dataclass(frozen=True, eq=False)
class SolverState:
    """The deformation of a template's n nodes.

    Attributes:
        displacements: (n, 3).
        articulation: (n, 3) their as-rigid-as-possible component, which is the prior's mean.
        is_partial: whether the target lacks part of the template.
    """

    displacements: Array
    articulation: Array
    statistics: ResidualStatistics = REFERENCE_STATISTICS
    is_partial: bool = False

    @classmethod
    def create_undeformed(cls, template: Template, target: PreparedTarget) -> "SolverState":
        zeros = np.zeros_like(template.deformation_model.field.nodes)
        level = target.pyramid[0]
        lacks_part = is_partial(template.pyramid[0].cloud, level.cloud, target.boundary, level.spacing)
        return cls(zeros, zeros, is_partial=lacks_part)

    @property
    def is_articulated(self) -> bool:
        return bool(compute_norms(self.articulation).max() >= SCHEDULE.min_articulation)


def fit_deformation_field(
    template: Template, target: PreparedTarget, statistics: ResidualStatistics | None = None
) -> Iterator[SolverState]:
    """Yield the state after each stage, with the `statistics` that set the weights: by default the first stage's."""
    state = SolverState.create_undeformed(template, target)
    for index in range(SCHEDULE.stage_count):
        assumed = statistics if statistics and index and not state.is_articulated else REFERENCE_STATISTICS
        for _ in range(1 + SCHEDULE.max_repeat_count):
            previous_articulation = state.articulation
            state = _run_stage(template, target, state, index, assumed)
            tolerance = SCHEDULE.articulated_repeat_tolerance if state.is_articulated else SCHEDULE.repeat_tolerance
            if compute_norms(state.articulation - previous_articulation).max() < tolerance:
                break
        statistics = statistics or state.statistics
        yield replace(state, statistics=statistics)


def compute_trial_cost(template: Template, target: PreparedTarget) -> float:
    """Return the mean residual over the curvature's signal-to-noise ratio, after the trial stages.

    A smooth deformation also closes the gaps of a wrong alignment, but does not put ridges on ridges.
    """
    state = SolverState.create_undeformed(template, target)
    for index in range(SCHEDULE.trial_stage_count):
        state = _run_stage(template, target, state, index, REFERENCE_STATISTICS)
    return (state.statistics.mean_residual + 1e-3) / (state.statistics.curvature_snr + 1e-3)


def _run_stage(
    template: Template, target: PreparedTarget, state: SolverState, index: int, statistics: ResidualStatistics
) -> SolverState:
    """Run the ICP iterations of stage `index`. The result holds the statistics of the last one."""
    feature_ambiguity = template.learned_prior.feature_ambiguity if template.learned_prior else 0
    stage = plan_stage(index, template.settings, statistics, feature_ambiguity)
    model = template.deformation_model
    source_level = template.pyramid[stage.source_level]
    target_level = target.pyramid[stage.target_level]
    interpolator = model.level_interpolators[stage.source_level]
    displacements = state.displacements
    articulation = state.articulation

    source, boundary = model.deform_samples(stage.source_level, displacements)
    features = source_level.features[:, : COLOUR_COLUMNS.start].copy()
    fine_spacing = target.spacings[1]
    curvature_count = CURVATURE_COLUMNS.stop - CURVATURE_COLUMNS.start
    feature_scales = [stage.normal_scale] * 3 + [stage.curvature_scale * fine_spacing] * curvature_count
    if stage.colour_scale and source.colours.size and target_level.cloud.colours.size:
        colours, confidence = transfer_colours(source, target_level.cloud)
        features = np.hstack([features, colours])
        feature_scales += [confidence * stage.colour_scale] * 3
    surface_term = SurfaceTerm(
        target_level, target.boundary, np.array(feature_scales), stage.tangential_weight, fine_spacing
    )
    data_weights = template.controls.compute_data_weights(template.surface, interpolator.points)
    boundary_weights = template.controls.compute_data_weights(template.surface, model.boundary.points)

    overlap = Overlap(np.arange(len(features)), target.boundary)
    if state.is_partial:
        stage = replace(stage, iteration_count=OVERLAP.iteration_factor * stage.iteration_count)

    for iteration in range(stage.iteration_count):
        if iteration:
            source, boundary = model.deform_samples(stage.source_level, displacements)
        if state.is_partial and iteration % SCHEDULE.iterations_per_factorisation == 0:
            overlap = find_overlap(source, target_level.cloud, target.boundary, target_level.spacing)
        features[:, NORMAL_COLUMNS] = source.normals
        quadratic, statistics = surface_term.linearise_at(
            source, features, boundary, stage.reciprocity_tolerance, data_weights, overlap.source_indices
        )
        terms = [WeightedTerm(interpolator, stage.surface_weight, quadratic)]
        if len(boundary) and len(overlap.target_boundary):
            quadratic = compute_boundary_term(
                boundary, overlap.target_boundary, stage.boundary_search_radius, boundary_weights
            )
            terms.append(WeightedTerm(model.boundary_interpolator, stage.boundary_weight, quadratic))
        if template.landmarks and model.landmark_interpolator and target.samples.pins is not None:
            landmarks = model.landmark_interpolator.deform_points(displacements)
            quadratic = compute_landmark_term(landmarks, target.samples.pins[template.landmarks.pin_indices])
            terms.append(WeightedTerm(model.landmark_interpolator, stage.landmark_weight, quadratic))
        if iteration % SCHEDULE.iterations_per_factorisation == 0:
            factor = factorise_hessian(model.field.precision, terms)
        displacements = displacements + solve_step(model.field.precision, factor, terms, displacements - articulation)
        if index < SCHEDULE.articulation_stage_count or iteration == stage.iteration_count - 1:
            articulation = model.arap.compute_articulation(displacements)
    return SolverState(displacements, articulation, statistics, state.is_partial)
