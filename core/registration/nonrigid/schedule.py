"""The weights and tolerances of each coarse-to-fine stage."""

from dataclasses import dataclass

import numpy as np

from ...settings import WarpSettings
from .parameters import SCHEDULE


@dataclass(frozen=True)
class ResidualStatistics:
    """The dissimilarity of two surfaces after a stage.

    Attributes:
        mean_residual: the mean point-to-plane distance, in RMS radii.
        curvature_snr: the variance of the curvature over its mean squared mismatch.
    """

    mean_residual: float
    curvature_snr: float

    @property
    def feature_displacement_score(self) -> float:
        """Large if features are both distinctive and far from their counterparts, so that they must have moved."""
        return self.mean_residual * self.curvature_snr


REFERENCE_STATISTICS = ResidualStatistics(SCHEDULE.reference_mean_residual, SCHEDULE.reference_curvature_snr)


@dataclass(frozen=True)
class Stage:
    """One stage of non-rigid ICP. Weights are relative to the prior's; see `ScheduleParameters` for the rest."""

    index: int
    source_level: int
    target_level: int
    iteration_count: int
    surface_weight: float
    tangential_weight: float
    boundary_weight: float
    landmark_weight: float
    normal_scale: float
    curvature_scale: float
    colour_scale: float
    reciprocity_tolerance: float
    boundary_search_radius: float


def plan_stage(index: int, settings: WarpSettings, statistics: ResidualStatistics, feature_ambiguity: float) -> Stage:
    """Return stage `index`. Later stages weight the data more and the features less, on denser points.

    The more two shapes differ, the less the template's proportions and boundary say about the correspondence.
    Curvature then takes over, as far as it is distinctive.
    """

    def interpolate_range(endpoints: tuple[float, float]) -> float:
        return endpoints[0] * (endpoints[1] / endpoints[0]) ** (index / (SCHEDULE.stage_count - 1))

    reference = REFERENCE_STATISTICS
    snr_ratio = statistics.curvature_snr / reference.curvature_snr
    weight = SCHEDULE.initial_data_weight / (settings.stiffness * settings.stiffness_decay**index)
    weight *= np.clip(snr_ratio, 1 / SCHEDULE.max_snr_ratio, SCHEDULE.max_snr_ratio) ** 2
    residual_ratio = np.clip(statistics.mean_residual / reference.mean_residual, 0.6, 2)
    saturation = SCHEDULE.tangential_saturation * (residual_ratio * min(snr_ratio, 1.5)) ** 4
    boundary_weight = SCHEDULE.boundary_weight * weight / (1 + weight / SCHEDULE.boundary_saturation)
    landmark_weight = SCHEDULE.landmark_weight * settings.pin_strength * (weight + SCHEDULE.landmark_weight_offset)
    attenuation = interpolate_range((1, 1 - SCHEDULE.max_curvature_attenuation * feature_ambiguity))
    is_coarse = index < SCHEDULE.coarse_stage_count
    level = 0 if is_coarse else 1
    return Stage(
        index=index,
        source_level=-1 if index == SCHEDULE.stage_count - 1 else level,
        target_level=level,
        iteration_count=max(1, settings.iterations - is_coarse),
        surface_weight=weight,
        tangential_weight=SCHEDULE.tangential_weight * saturation / (saturation + weight),
        boundary_weight=boundary_weight / residual_ratio**3,
        landmark_weight=landmark_weight,
        normal_scale=settings.normal_weight * interpolate_range(SCHEDULE.normal_scale),
        curvature_scale=interpolate_range(SCHEDULE.curvature_scale) * attenuation,
        colour_scale=settings.colour_weight * interpolate_range(SCHEDULE.colour_scale),
        reciprocity_tolerance=interpolate_range(SCHEDULE.reciprocity_tolerance),
        boundary_search_radius=interpolate_range(SCHEDULE.boundary_search_radius) * max(residual_ratio, 1),
    )
