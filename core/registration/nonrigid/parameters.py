"""Tuning constants of non-rigid ICP. Lengths are in RMS radii of the template."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FieldParameters:
    """The control nodes of the deformation field."""

    max_node_count: int = 700
    # Length of the normals in the node embedding: opposite sides of a sheet are twice this much further apart.
    normal_scale: float = 0.11
    # Nodes that a point is interpolated from, and nodes in the least-squares gradient at a node.
    interpolation_node_count: int = 5
    gradient_node_count: int = 11
    # Factor on the nodes' gradients. 0.5 reproduces a parabola; 1 a plane where the nodes lie to one side.
    gradient_weight: float = 0.6


@dataclass(frozen=True)
class PriorParameters:
    """The Gaussian-process prior. Variances are relative to that of the isotropic Matérn term."""

    length_scale: float = 0.26
    # A learned prior's length scale, at a feature ambiguity of 0 and of 1.
    learned_length_scale_range: tuple[float, float] = (0.17, 0.5)
    # Displacement along the normals.
    normal_variance: float = 0.3
    # The same at short range. Without it, a bump that the target has would be dragged in from nearby.
    fine_normal_variance: float = 0.3
    fine_normal_length_scale: float = 0.11
    affine_variance: float = 0.4
    similarity_variance: float = 5.0
    # With a symmetry axis, the fraction of the variance that may be asymmetric.
    asymmetric_fraction: float = 0.02
    # The fraction of the fine normal term that is kept beside a learned prior.
    generic_prior_fraction: float = 0.1
    # A small family has spurious long-range correlations, so the learned covariance is tapered over this distance.
    taper_length_scale: float = 0.4


@dataclass(frozen=True)
class ArapParameters:
    """The as-rigid-as-possible articulation that becomes the prior's mean."""

    region_radius: float = 0.2
    # Rotations below the first angle are treated as shape; from the second on wholly as articulation.
    articulation_degrees: tuple[float, float] = (2, 10)
    neighbour_count: int = 6
    # Added to the Laplacian's diagonal, to fix the translation of each component.
    regularisation: float = 5e-5


@dataclass(frozen=True)
class DataTermParameters:
    """Correspondence weights and the data terms."""

    # Scale of the Cauchy weight, in median correspondence distances, and its minimum in reciprocity tolerances.
    cauchy_scale: float = 2.4
    min_cauchy_scale: float = 0.6
    # Curvature that changes by this much per point spacing has half the weight.
    half_weight_gradient: float = 0.28
    # A colour residual whose square is this many medians has half the weight.
    colour_outlier_ratio: float = 100.0
    # Point-to-point damping, which keeps a step within the range where its correspondences hold.
    damping: float = 0.0013


@dataclass(frozen=True)
class OverlapParameters:
    """Registration to a partial target."""

    normal_scale: float = 0.1
    # The tolerance of the tests for a boundary and for a reciprocal match, in point spacings.
    radius: float = 1.5
    # A target is partial if it lacks this fraction of the template. Complete ones lack up to 2%.
    min_missing_fraction: float = 0.04
    # Points slide slowly along a surface whose end is missing, so each stage has this many times the iterations.
    iteration_factor: int = 2


@dataclass(frozen=True)
class ColourTransferParameters:
    """Mapping of the template's colours to the target's palette."""

    sample_count: int = 300
    normal_scale: float = 0.2
    # Standard deviation, in sRGB, of the kernel on colours.
    colour_std: float = 0.12
    # A colour is fully present on the target if it covers the inverse of this times its area on the template.
    presence_gain: float = 2.5
    # The colour term's weight rises from 0 to 1 over this range of pattern correlation.
    correlation_range: tuple[float, float] = (0.25, 0.55)


@dataclass(frozen=True)
class ScheduleParameters:
    """The coarse-to-fine schedule. A pair is interpolated geometrically from the first stage to the last."""

    stage_count: int = 5
    coarse_stage_count: int = 3
    # Stages of a quick registration that only compares candidates.
    trial_stage_count: int = 2
    initial_data_weight: float = 5.0
    # The lengths that a unit difference in each feature counts for. That of curvature is in fine point spacings.
    normal_scale: tuple[float, float] = (0.58, 0.11)
    curvature_scale: tuple[float, float] = (4.4, 2.5)
    colour_scale: tuple[float, float] = (1.2, 0.6)
    # How much nearer a correspondence's reverse match may be.
    reciprocity_tolerance: tuple[float, float] = (1.0, 0.1)
    # A larger radius would attract a boundary to the cut edge of a partial target.
    boundary_search_radius: tuple[float, float] = (0.1, 0.04)
    # The fraction of the last curvature scale that is lost at a feature ambiguity of 1.
    max_curvature_attenuation: float = 0.85
    # Weights relative to the surface term.
    tangential_weight: float = 3.5
    boundary_weight: float = 0.015
    landmark_weight: float = 0.8
    # Added to the surface weight for landmarks, so that they hold from the first stage.
    landmark_weight_offset: float = 300
    # Curvature and boundaries have a bias that more points do not average out, so their weights saturate here.
    tangential_saturation: float = 25.0
    boundary_saturation: float = 1000.0
    # Typical `ResidualStatistics` of the first stage.
    reference_mean_residual: float = 0.025
    reference_curvature_snr: float = 3.0
    # The surface weight follows the curvature's signal-to-noise ratio, within this factor of the reference.
    max_snr_ratio: float = 2.5
    # Articulation beyond this distance is a change of pose, so the first residual says nothing about the shapes.
    min_articulation: float = 0.3
    # A stage repeats while the articulation changes by more than this: without a change of pose, and with one.
    repeat_tolerance: float = 0.16
    articulated_repeat_tolerance: float = 0.02
    max_repeat_count: int = 6
    # In these first stages the articulation is updated at every iteration; later, at the last one.
    articulation_stage_count: int = 2
    iterations_per_factorisation: int = 3


FIELD = FieldParameters()
PRIOR = PriorParameters()
ARAP = ArapParameters()
DATA_TERMS = DataTermParameters()
OVERLAP = OverlapParameters()
COLOUR_TRANSFER = ColourTransferParameters()
SCHEDULE = ScheduleParameters()
