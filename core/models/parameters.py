"""Tuning constants of model building."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class ReferenceParameters:
    """Selection and refinement of the base mesh."""

    # Among more examples than this, the base is chosen from a uniform subset.
    max_candidate_count: int = 24
    # Descriptor distances well below this do not show which shape is typical.
    min_descriptor_distance: float = 0.03
    # A candidate with more vertices is penalised.
    max_preferred_vertex_count: int = 40_000
    # The best candidate is validated on this many dissimilar examples.
    validation_target_count: int = 4
    # If it leaves more than this fraction of them uncovered, this many alternatives are validated too.
    max_uncovered_fraction: float = 0.06
    alternative_count: int = 3
    # An alternative whose score exceeds the best by this factor is not validated.
    pruning_score_ratio: float = 2.0
    # An alternative wins if it reduces the uncovered fraction to this ratio.
    uncovered_ratio: float = 0.75
    # In diagonals: a base whose typical edge exceeds the first length is subdivided until none exceeds the second.
    uncoloured_edge_lengths: tuple[float, float] = (0.04, 0.02)
    textured_edge_lengths: tuple[float, float] = (0.02, 0.02)
    coloured_edge_lengths: tuple[float, float] = (0.02, 0.011)
    max_refined_vertex_count: int = 25_000


@dataclass(frozen=True)
class BootstrapParameters:
    """The rounds after the first."""

    # Round n has this weight over n in its result. The rest is that of the rounds before it.
    blend_weight: float = 1.6
    # A new registration is rejected if its stretch or distance exceeds the previous one's by this factor.
    rejection_ratio: float = 1.2
    normal_mode_count: int = 30
    # Prior variance of the learned normal modes at a feature ambiguity of 1, relative to the isotropic term's.
    normal_mode_variance: float = 0.7
    # The feature ambiguity is 0.5 at this multiple of the reference feature displacement score.
    ambiguity_midpoint: float = 1.6


@dataclass(frozen=True)
class OutlierParameters:
    """Detection of examples that do not belong. Ratios are to the family's median."""

    min_example_count: int = 4
    sample_count: int = 500
    shape_distance_ratio: float = 2.5
    stretch_ratio: float = 2
    surface_distance_ratio: float = 3


@dataclass(frozen=True)
class SizeParameters:
    """Detection of mixed units, and of examples that differ only in size."""

    # A smaller ratio between neighbouring sizes is never taken for a change of units.
    min_unit_gap: float = 4
    # Powers of ten; an inch in millimetres; a metre in inches; a foot in centimetres and in millimetres.
    unit_ratios: tuple[float, ...] = (10, 100, 1000, 1e4, 1e5, 1e6, 25.4, 1 / 0.0254, 30.48, 304.8)
    # Added to the logarithmic error of a ratio that is not a power of ten.
    imperial_penalty: float = 0.3
    # The factor by which converted sizes may differ from the others, below `large_ratio` and from it.
    small_ratio_tolerance: float = 1.3
    large_ratio_tolerance: float = 3.2
    large_ratio: float = 100
    # Size must vary this many times more than shape to be the only variation.
    min_size_to_shape_ratio: float = 3
    # In diagonals: shape variation that is only the rounding of coordinates, or sliding during registration.
    rounding_error: float = 2e-5
    max_tangential_error: float = 0.02
    # Variation along the normals up to this multiple of the largest surface distance is registration error.
    normal_error_ratio: float = 1.2
    # A larger surface distance, in diagonals, is a poor fit, and says nothing about the registration's precision.
    max_registration_error: float = 0.002


@dataclass(frozen=True)
class FloorParameters:
    """Placement of standing examples on one floor. Lengths are fractions of an example's height."""

    # About this many examples decide whether the family stands.
    max_voter_count: int = 24
    # Procrustes alignment tilts an example by less than this angle.
    max_tilt: float = math.radians(35)
    # Soles are coplanar up to this RMS residual, and level up to this angle.
    max_sole_residual: float = 0.012
    max_level_tilt: float = math.radians(2)
    levelling_iteration_count: int = 3
    # The feet determine the tilt in the directions in which their RMS distance from their centre exceeds this.
    min_stance_radius: float = 0.12
    # A foot that is higher above the floor is raised on purpose.
    max_sole_clearance: float = 0.05
    sole_thickness: float = 0.003
    # The correction of a sole fades to 0 over this distance.
    falloff_radius: float = 0.15
    negligible_drop: float = 1e-3
    # A slider's initial range ends before the shape sinks this far, but not below the minimum, in standard deviations.
    max_penetration: float = 0.01
    min_slider_limit: float = 1
    slider_limit_step: float = 0.125


@dataclass(frozen=True)
class SamplingParameters:
    """Random blends of two examples."""

    # With this many examples, the default distribution is the Gaussian.
    min_gaussian_example_count: int = 50
    # The partner's weights at which a pair is tested for self-intersection, in ascending order.
    tested_weights: tuple[float, ...] = (0.25, 0.5)
    partner_trial_count: int = 4
    # A sample has at least this fraction of the largest weight that passes.
    min_weight_fraction: float = 0.3
    # A smaller fraction of the area in colliding faces is a local fold, and not a limb.
    max_colliding_fraction: float = 0.001
    # A sample whose lowest point is further from the floor, as a fraction of its height, is moved onto it.
    floor_tolerance: float = 0.005


REFERENCE = ReferenceParameters()
BOOTSTRAP = BootstrapParameters()
OUTLIERS = OutlierParameters()
SIZE = SizeParameters()
FLOOR = FloorParameters()
SAMPLING = SamplingParameters()
