"""Tuning constants of the similarity alignment. Lengths are in RMS radii."""

from dataclasses import dataclass


@dataclass(frozen=True)
class IcpParameters:
    """Multi-start similarity ICP."""

    # Target points in the refinement, and in the coarse search.
    point_count: int = 250
    coarse_point_count: int = 64
    coarse_iteration_count: int = 5
    # Iterations on a third of the points before pruning, and on all of them after it.
    pruning_iteration_count: int = 2
    final_iteration_count: int = 3
    # A start whose cost exceeds the best by this factor is pruned.
    pruning_cost_ratio: float = 1.5
    # Distinct starts that the coarse search returns for each handedness, and the distance that makes two distinct.
    starts_per_handedness: int = 3
    min_start_distance: float = 0.7
    # Cells along each axis of the nearest-point lookup grid, and its margin.
    grid_resolution: int = 20
    grid_margin: float = 0.3
    # The lengths that a unit difference in normal and in sRGB colour count for.
    normal_scale: float = 0.25
    colour_scale: float = 0.3
    # Weights of the point-to-point distance beside the point-to-plane one: in the cost, and in a step.
    point_cost_weight: float = 0.2
    point_step_weight: float = 0.03
    # The scale stays within these factors of its start.
    scale_range: tuple[float, float] = (0.6, 1.4)
    # The template is chiral if its best reflection costs this many times as much as the identity.
    chirality_cost_ratio: float = 1.6


@dataclass(frozen=True)
class PatchParameters:
    """The search for a partial target's pose."""

    # The reference's patches lie in this many balls and half-spaces, for each of these fractions of its area.
    centre_count: int = 64
    direction_count: int = 26
    area_fractions: tuple[float, ...] = (0.1, 0.2, 0.35, 0.55)
    # The target starts on this many patches, in this many rotations about the normal and their reflections.
    selected_count: int = 48
    rotation_count: int = 8
    # A larger part starts at the reference's centroid, with this RMS radius.
    large_part_scale: float = 0.85
    # For each round: target points, iterations, and the distinct transforms of each handedness that are kept.
    search_rounds: tuple[tuple[int, int, int], ...] = ((32, 2, 48), (64, 4, 8), (128, 4, 2))
    min_start_distance: float = 0.4


@dataclass(frozen=True)
class SelectionParameters:
    """Choice among alignment candidates. A ratio is the fraction of the cost that the less simple one must reach."""

    rotation_cost_ratio: float = 0.88
    rescaling_cost_ratio: float = 0.85
    chiral_reflection_cost_ratio: float = 0.94
    reflection_cost_ratio: float = 0.7
    # An open sheet in its input pose with flipped normals wins up to this factor on the best cost.
    flipped_normals_cost_ratio: float = 1.1
    # Candidates within this factor of the best cost are compared by their trial cost.
    candidate_cost_ratio: float = 1.35
    # The same for those of the other handedness, if the template is chiral.
    handedness_cost_ratio: float = 1.25
    max_candidate_count: int = 4
    # The fraction of the input pose's trial cost that another candidate must reach.
    trial_cost_ratio: float = 0.7
    # Weight of the mean landmark distance in the cost.
    landmark_weight: float = 0.5
    # A target with more boundary than this length may be partial.
    min_partial_boundary_length: float = 0.5
    # It is searched for as a part if its mean normal differs in length from the template's by this much.
    partial_mean_normal_difference: float = 0.05
    # Candidates that are refined again with a free scale, for a partial target.
    rescaled_candidate_count: int = 3
    # A partial target in this range of relative sizes may still be in the template's frame.
    same_frame_scale_range: tuple[float, float] = (0.2, 1.3)
    # Two transforms are equivalent within this angle and this translation.
    equivalence_degrees: float = 25
    equivalence_distance: float = 0.3


ICP = IcpParameters()
PATCHES = PatchParameters()
SELECTION = SelectionParameters()
