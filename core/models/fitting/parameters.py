"""Tuning constants of model fitting. Lengths are in RMS radii of the model's mean."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ShapeSpaceParameters:
    """Surface samples, and the residual field: a Matérn process for what the modes cannot represent."""

    min_sample_count: int = 2000
    samples_per_mode: int = 6
    field_node_count: int = 100
    field_length_scale: float = 0.5
    # Below this correlation of the modes across a mirror plane, the model is not treated as symmetric.
    min_symmetry_correlation: float = 0.3
    max_symmetry_correlation: float = 0.98


@dataclass(frozen=True)
class FittingParameters:
    """Robust Gauss-Newton fitting."""

    # The length that a unit difference in normal counts for, in each coarse iteration.
    coarse_normal_scales: tuple[float, ...] = (0.4, 0.3, 0.2, 0.15, 0.1)
    max_fine_iteration_count: int = 10
    max_field_iteration_count: int = 4
    # Neighbouring residuals are correlated, so a whole surface counts as this many independent observations.
    coarse_effective_sample_size: int = 100
    fine_effective_sample_size: int = 120
    field_effective_sample_size: int = 600
    # The residual field's standard deviation, in RMS residuals of the fit without it.
    field_std_ratio: float = 3
    min_residual: float = 1e-5
    min_colour_residual: float = 2e-3
    # The standard deviation of a pin's position: about 2 mm on a head.
    landmark_std: float = 0.02
    # Iteration stops below this change in every coefficient, or below this Mahalanobis step length.
    coefficient_tolerance: float = 0.01
    step_tolerance: float = 1
    # Damping of the pose, which a sphere would leave undetermined.
    pose_damping: float = 100
    # A target that lacks more than this fraction of the shape is partial.
    min_partial_fraction: float = 0.01
    # Above this distance, in diagonals, a target is out of distribution.
    max_model_distance: float = 0.02
    # Residuals below this are negligible.
    residual_tolerance: float = 1e-4
    # A fixed-scale fit is accepted within this factor on the residual and this rise in the squared coefficients.
    fixed_scale_residual_ratio: float = 1.25
    fixed_scale_energy_increase: float = 25


SHAPE_SPACE = ShapeSpaceParameters()
FITTING = FittingParameters()
