"""Tuning constants of mark alignment. Lengths are in RMS radii of the template, and colours in sRGB from 0 to 1."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SegmentationParameters:
    """The division of surface samples into regions of one colour."""

    sample_count: int = 30_000
    neighbour_count: int = 6
    # A sample is uniform if no neighbour's colour differs by more than this, or than this multiple of the median.
    max_uniform_difference: float = 0.04
    noise_factor: float = 2
    # Fewer connected uniform samples are a seed only if they are flat: their neighbours differ by less than this.
    min_seed_size: int = 25
    max_flat_difference: float = 0.015
    # A sample that differs by more from the mean of its region's seed may be part of a spot.
    min_spot_difference: float = 0.2


@dataclass(frozen=True)
class DetectionParameters:
    """The regions that count as marks."""

    min_sample_count: int = 5
    max_area_fraction: float = 0.06
    # The mean colour difference from the adjacent regions.
    min_contrast: float = 0.12
    # A region with a shorter mean normal encircles a limb, as a cuff does, and says little about the shape under it.
    min_normal_length: float = 0.4
    # The marks with the highest contrast times size are kept.
    max_mark_count: int = 80
    border_spacing: float = 0.04
    # A sample that is further from the target has no colour.
    max_distance: float = 0.04
    # Colours are looked up from this far above the surface, so that a decal wins over the face beneath it.
    viewpoint_height: float = 0.005


@dataclass(frozen=True)
class MatchingParameters:
    """The pairing of marks. Each scale is the difference that costs 1."""

    # In addition to the marks' mean size. It shrinks in proportion for marks with less than `full_contrast`.
    distance_scale: float = 0.3
    full_contrast: float = 0.4
    normal_scale: float = 1.3
    # Between the two ellipses, relative to their size.
    shape_scale: float = 0.45
    colour_scale: float = 0.3
    # Marks of any two colours are paired if they nearly coincide.
    max_colour_cost: float = 1.6
    max_cost: float = 2
    # A pair is ambiguous, as in stripes, unless each rival costs this many times as much.
    min_rival_ratio: float = 1.5
    # If a smaller fraction of the marks' area is paired, `max_cost` falls in proportion to its square.
    min_paired_fraction: float = 0.35
    # A blurred border is already aligned if the colours on it differ by less than this fraction of the contrast.
    max_aligned_difference: float = 0.25
    # A mark that a smaller fraction of a family has is a stain or a mole, and no common feature.
    min_family_fraction: float = 0.3
    max_reference_count: int = 400


@dataclass(frozen=True)
class TwinParameters:
    """Two like marks of one surface, and their pairing with two others. Each scale is the difference that costs 1."""

    max_size: float = 0.08
    min_contrast: float = 0.25
    # The span between their centres, over the sum of their sizes.
    max_span_ratio: float = 8
    # Between their colours, and their sizes relative to the mean. Every cost includes that of noise.
    colour_scale: float = 0.2
    size_scale: float = 0.5
    noise_cost: float = 0.3
    # Between one's normal and the mirror image of the other's.
    max_normal_difference: float = 0.4
    # Between the midpoints, the mean normals, and the spans relative to their length.
    distance_scale: float = 0.3
    normal_scale: float = 0.5
    span_scale: float = 0.6
    min_rival_ratio: float = 2


@dataclass(frozen=True)
class MergingParameters:
    """The union of marks that one mark of the other surface covers."""

    # A covered centre is within this many standard deviations, each increased by the margin, of the cover's.
    max_ellipse_distance: float = 1.7
    ellipse_margin: float = 0.01
    max_colour_difference: float = 0.12
    # The widest gap, such as a pillar between windows, whose borders the union omits.
    max_gap: float = 0.16


@dataclass(frozen=True)
class BorderParameters:
    """Correspondences between the borders of two marks, which are centred and scaled to an RMS radius of 1."""

    # The distance that a unit difference in direction counts for.
    direction_scale: float = 0.7
    # The distance at which a correspondence has a quarter of the weight.
    robust_scale: float = 0.6
    # Offsets are averaged over this many border points, within this width in RMS radii of the template.
    smoothing_count: int = 7
    smoothing_width: float = 0.07
    # A mark with fewer border points has the weight of this many.
    min_point_count: int = 40


@dataclass(frozen=True)
class SlidingParameters:
    """The displacement along the surface. Weights are relative to its membrane energy."""

    # Vertices slide on a copy of the surface that is smoothed over this width, since wrinkles would trap them.
    smoothing_width: float = 0.03
    # A vertex at which the smoothed normal is shorter lies on a thin part, and is fixed.
    min_normal_length: float = 0.4
    # The displacement decays over this distance from the marks, and ends at `max_distance`.
    decay_length: float = 0.25
    max_distance: float = 0.8
    border_weight: float = 3
    # Along a border the correspondences are less certain than across it, and have this fraction of the weight.
    along_border_fraction: float = 0.1
    # Per unit length, against moving across a crease that the template has too. Other creases have a fraction of it.
    crease_weight: float = 240
    unshared_crease_fraction: float = 0.17
    # The difference of the unit face normals at an edge, from smooth to sharp.
    crease_range: tuple[float, float] = (0.2, 0.6)
    # A crease is free if it lies in the way of a border, and regains its weight over this range of distances.
    release_range: tuple[float, float] = (0.015, 0.045)
    # The fraction of the accumulated displacement's energy that each step minimises too, which keeps it smooth.
    elasticity: float = 0.5
    # A compressed region stiffens by its loss of area, up to this factor, so that it does not fold.
    max_stiffening: float = 10
    # The longest step of a mark, absolutely and in its RMS radii.
    max_step: float = 0.15
    max_relative_step: float = 1.5
    max_step_count: int = 8
    # A border that is closer to its counterpart is aligned, and a shorter step is the last.
    tolerance: float = 0.012
    # A vertex with a shorter step stays.
    min_step: float = 5e-4


@dataclass(frozen=True)
class RefitParameters:
    """Returning the vertices to the target's planes and creases."""

    # A vertex that slid less returns to where it was.
    min_displacement: float = 0.002
    iteration_count: int = 3
    max_unfolding_pass_count: int = 12
    # The weight of a vertex's step, relative to its distance from the planes.
    damping_weight: float = 0.03
    # A plane's weight falls over this distance from its face, and rises over this range of their cosine.
    falloff_distance: float = 0.02
    cosine_range: tuple[float, float] = (0.25, 0.75)


SEGMENTATION = SegmentationParameters()
DETECTION = DetectionParameters()
MATCHING = MatchingParameters()
TWINS = TwinParameters()
MERGING = MergingParameters()
BORDERS = BorderParameters()
SLIDING = SlidingParameters()
REFIT = RefitParameters()
