"""Tuning constants that the stages share. Each stage's own are in its package's `parameters` module.

Lengths are in RMS radii of the template, unless stated otherwise.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class PyramidParameters:
    """The multi-resolution point sets and their features."""

    # The fine level resolves this spacing, within a range of point counts, but has at most one point a vertex.
    max_spacing: float = 0.073
    point_count_range: tuple[int, int] = (3500, 12_000)
    min_point_count: int = 2000
    coarse_point_count: int = 1000
    # The ratio of dense samples to fine points, and of fine points to nodes.
    sampling_ratio: int = 7
    # A template with a learned prior has a third level this many times finer, which reduces the sampling bias.
    finest_level_factor: int = 8
    # Scales of the principal curvatures, in spacings of the fine level.
    curvature_scales: tuple[float, ...] = (1.2, 3.2)
    neighbour_count: int = 10
    # Gain before the tanh that bounds a curvature feature.
    curvature_gain: float = 1.5
    # Width of the least-squares feature gradients, in spacings.
    gradient_width: float = 1.3


@dataclass(frozen=True)
class TemplateParameters:
    """Occlusion handling and per-vertex weights."""

    # Above this occluded fraction, only the template's visible part is matched to a target that has a third as much.
    min_occluded_fraction: float = 0.03
    # Above this fraction, as in foliage, there is no main surface for the occluded vertices to follow.
    max_passive_fraction: float = 0.8
    # The data weight is divided by this where the stiffness map is 1.
    max_stiffness_factor: float = 300


@dataclass(frozen=True)
class IdentityParameters:
    """Detection of a target that is already in correspondence with the template."""

    # Fraction of edges that must agree. Two programs may triangulate the same quads differently.
    min_shared_edge_fraction: float = 0.6
    # Vertices that the template welds must coincide on the target within this many of its RMS radii.
    max_seam_distance: float = 0.01
    # Stretch below which the vertex order is accepted outright.
    max_stretch: float = 0.2
    # Stretch that is accepted if the mean Procrustes residual is also below `max_residual`.
    max_aligned_stretch: float = 0.6
    max_residual: float = 0.25
    # A reflection must reduce the Procrustes residual to this fraction.
    reflection_residual_ratio: float = 0.7
    # Pins that the vertex order puts within this distance of each other agree with it.
    max_pin_distance: float = 0.003
    # The relative change of area, and the mean distance in diagonals, that subdividing non-planar quads may cause.
    refined_area_tolerance: float = 0.03
    max_refined_distance: float = 0.005
    # In diagonals: the rounding error of an edge's midpoint.
    max_midpoint_distance: float = 1e-4


@dataclass(frozen=True)
class SymmetryParameters:
    """Symmetric matching."""

    # A vertex whose mirror image is further from the surface has no counterpart.
    max_image_distance: float = 0.02
    # A match that is further from its mirror image on average belongs to another plane, or to none.
    max_mean_asymmetry: float = 0.25
    # Symmetry fades out where the target's mirror image is this far from it, in sample spacings.
    local_distance_range: tuple[float, float] = (1.5, 3)


@dataclass(frozen=True)
class MetricParameters:
    """Measurement of a finished registration."""

    # Surfaces further apart than this fraction of the diagonal do not overlap.
    max_overlap_distance: float = 0.01
    # A target has a part that the template lacks if more of it lies beyond the template's boundary.
    min_extra_fraction: float = 0.15
    min_template_sample_count: int = 7000
    target_sample_count: int = 3000
    # An edge's length ratio is clamped to this, so that one collapsed protrusion does not dominate the stretch.
    max_length_ratio: float = 4
    normal_sample_count: int = 1500
    # Length of the mean of nearby target normals, above which the target is smooth.
    min_smooth_normal_length: float = 0.98
    # Cosine between the template's and the target's normal, below which a sample counts as crumpled.
    min_normal_cosine: float = 0.86


@dataclass(frozen=True)
class DoubtParameters:
    """The symptoms that locate the doubtful region of a poor fit."""

    # A part of the target is missed if it is further from every vertex.
    min_missed_distance: float = 0.1
    # The change of area at which a vertex counts as fully overstretched.
    max_area_ratio: float = 6


@dataclass(frozen=True)
class EditingParameters:
    """Corrections of a finished registration by hand."""

    # The target has changed if the median of about `sample_count` vertices is further from it.
    max_median_distance: float = 0.04
    sample_count: int = 500
    min_displacement: float = 0.001
    # The reach of a pin, relative to its displacement. Below about 2.1 the surface would fold ahead of it.
    pin_radius_factor: float = 3.5
    min_pin_radius: float = 0.4
    # The relative singular values below which pins count as one: for their surroundings, and for their triangles.
    kernel_tolerance: float = 1e-4
    corner_tolerance: float = 0.05
    # The projections are smoothed over these fractions of the pin's displacement, `projection_count` times each.
    smoothing_widths: tuple[float, ...] = (0.4, 0.15, 0.05)
    projection_count: int = 2
    # Where a smaller fraction of the nearby vertices has a match, the projection fades.
    min_confidence: float = 0.3
    # Below 1, the brush's springs are under tension, which opens folds.
    rest_length_fraction: float = 0.95
    # The fraction of folded vertices under the brush at which the rest lengths reach 0.
    max_fold_fraction: float = 0.1
    # A brush step's fraction of the way to the relaxed shape, and its limit as a fraction of the radius.
    relax_rate: float = 0.5
    max_relax_step: float = 0.1
    # The fraction of the brush's radius from which a vertex is projected onto the target.
    max_relax_projection: float = 0.4


@dataclass(frozen=True)
class FitThresholds:
    """Limits on the metrics of `Fit`, beyond which it is a poor fit."""

    max_distance: float = 0.005
    min_coverage: float = 0.85
    max_folds: float = 0.02
    max_crumpled: float = 0.05
    max_stretch: float = 0.5
    max_ambiguity: float = 0.65
    max_distortion: float = 0.045
    # Mismatched parts also stretch the template. Below this, the distortion comes from what only the target has.
    min_mismatch_stretch: float = 0.3


PYRAMID = PyramidParameters()
TEMPLATE = TemplateParameters()
IDENTITY = IdentityParameters()
SYMMETRY = SymmetryParameters()
METRICS = MetricParameters()
DOUBT = DoubtParameters()
EDITING = EditingParameters()
FIT_THRESHOLDS = FitThresholds()
# Dissimilar shapes differ in detail however well they are matched, so there the distortion is the main test.
GLOBAL_FIT_THRESHOLDS = FitThresholds(
    max_distance=0.01, min_coverage=0.65, max_folds=0.06, max_crumpled=0.25, max_stretch=0.6
)
