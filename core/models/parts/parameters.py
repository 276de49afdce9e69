"""Tuning constants of part matching. Areas are fractions of the mesh's area, and lengths of its diagonal."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DetectionParameters:
    """Attributes:
    max_part_area: a larger group of components belongs to the body.
    max_accessory_area: a larger part is an attachment only if the base does not reach it.
    min_body_area: a mesh whose largest component is smaller, without its wheels, is assembled from pieces.
    max_perimeter_ratio: a part whose squared perimeter is a larger multiple of its area is a thin strip.
    max_grouped_area: a larger component is grouped with no other, unless it is round.
    contact_distance: components that are closer form one part.
    max_part_count: the smallest parts beyond this count stay in the body.
    max_component_count: a mesh with more is fur, foliage or a triangle soup, and has no parts.
    min_crease_angle: in degrees, the concave dihedral angle of the edges around a welded protrusion.
    protrusion_areas: the least and the greatest area of a welded protrusion.
    min_protrusion_height: its least height above its footprint.
    min_protrusion_area_ratio: the least ratio of its area to that of its footprint.
    max_debris_area: a smaller part of a uniformly tessellated mesh is a scanner's debris.
    max_uniform_spread: the standard deviation of the log face area, below which a tessellation is uniform.
    reference_penalty: raises the score of an example with more parts than most, so that it is not the base.
    """

    max_part_area: float = 0.3
    max_accessory_area: float = 0.1
    min_body_area: float = 0.8
    max_perimeter_ratio: float = 30
    max_grouped_area: float = 0.1
    contact_distance: float = 0.004
    max_part_count: int = 48
    max_component_count: int = 400
    min_crease_angle: float = 30
    protrusion_areas: tuple[float, float] = (0.002, 0.08)
    min_protrusion_height: float = 0.012
    min_protrusion_area_ratio: float = 1.4
    max_debris_area: float = 0.005
    max_uniform_spread: float = 0.7
    reference_penalty: float = 1


@dataclass(frozen=True)
class MatchingParameters:
    """Attributes:
    position_tolerance: the error of a part's position after the whole mesh is registered.
    max_match_cost: the largest cost of a pair of parts, from their distance, sizes and proportions.
    rigid_residual: the RMS distance, in diagonals of the part, up to which an affine fit needs no warp.
    max_residual: that beyond which two parts are different things.
    shared_residuals: those up to which the attachments of two examples become one part: if they differ in size or
        in colour by more than `max_shared_size_ratio` or `max_shared_colour_difference`, and if they do not.
    max_snap_angle: in degrees, the angle up to which an example's axle takes the direction of the base's.
    min_exposed_fraction: a part with less of its area visible is internal, as teeth are.
    max_surplus_ratio: a part is an attachment if the base has less spare area for it, relative to its own.
    max_welded_surplus_ratio: the same, for a welded protrusion.
    max_unreached_coverage: a horn or a lock of hair that less of the base covers is an attachment in any mesh,
        if it has `min_unreached_area`.
    max_exclusive_ratio: a part of the base is absent if it alone explains less area, relative to its own.
    max_distance: the largest distance from an attachment to the rest of its mesh.
    max_attachment_count: the most that a model adds to its base.
    """

    position_tolerance: float = 0.03
    max_match_cost: float = 1.3
    rigid_residual: float = 0.008
    max_residual: float = 0.04
    shared_residuals: tuple[float, float] = (0.005, 0.015)
    max_shared_size_ratio: float = 1.3
    max_shared_colour_difference: float = 0.1
    max_snap_angle: float = 4
    min_exposed_fraction: float = 0.3
    max_surplus_ratio: float = 0.4
    max_welded_surplus_ratio: float = 0.3
    max_unreached_coverage: float = 0.15
    min_unreached_area: float = 0.004
    max_exclusive_ratio: float = 0.2
    max_distance: float = 0.03
    max_attachment_count: int = 64
    sample_count: int = 12_000
    fit_sample_count: int = 400
    fit_iteration_count: int = 8


@dataclass(frozen=True)
class UncoveredParameters:
    """Attributes:
    min_area: the least area of an uncovered shell or extremity.
    shell_distance, min_shell_fraction: a shell is uncovered if this fraction of it lies this far from the base.
    max_layer_distance, min_layer_cosine, min_layered_fraction: this fraction of a shell lies this close to another
        surface, with this cosine between their normals.
    tip_distance, region_distance: an uncovered region lies beyond the second distance, and reaches the first.
    max_beyond_fraction: a region of which more is nearest to the base's boundary continues an open surface.
    max_growth: the largest ratio of an extremity's area to that of its uncovered region.
    slenderness_range: the least ratio of an extremity's area to its cross-section, and that at which it saturates.
    root_slenderness_fraction: the root is the last cut with this fraction of the highest such ratio.
    min_counterpart_slenderness: that ratio for the faces of the base on an extremity, if the base has one there too.
    """

    min_area: float = 0.002
    shell_distance: float = 0.004
    min_shell_fraction: float = 0.1
    max_layer_distance: float = 0.02
    min_layer_cosine: float = 0.5
    min_layered_fraction: float = 0.65
    tip_distance: float = 0.02
    region_distance: float = 0.006
    max_beyond_fraction: float = 0.2
    max_growth: float = 4
    slenderness_range: tuple[float, float] = (4, 100)
    root_slenderness_fraction: float = 0.8
    min_counterpart_slenderness: float = 3


DETECTION = DetectionParameters()
MATCHING = MatchingParameters()
UNCOVERED = UncoveredParameters()
