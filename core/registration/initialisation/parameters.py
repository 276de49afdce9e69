"""Tuning constants of the global initialisation.

Positions are in RMS radii of each surface, and geodesic distances in its mean geodesic distance.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class GraphParameters:
    """The surface graph."""

    sample_count: int = 6000
    # Each sample is linked to those of this many nearest that are on an adjacent face or another component.
    sample_neighbour_count: int = 8
    node_count: int = 1000
    # Nodes that have geodesic distances, which are the fine level of the transport problem.
    source_count: int = 300
    # Bounds on the local thickness, in node spacings.
    thickness_range: tuple[float, float] = (0.5, 12)
    # A node's mass is its area over this power of the thickness, so that a large head does not dominate.
    thickness_exponent: float = 0.7
    # A mesh whose largest component has less of the area is layered, and its enclosed surfaces are ignored.
    max_layered_fraction: float = 0.9
    # A sample is enclosed if it is visible in less than this fraction of the views that it faces.
    enclosed_visibility: float = 0.02
    # Separate components whose normals have a lower cosine face each other, as a hand on a hip, and are not linked.
    min_contact_cosine: float = -0.01
    # Geodesic lengths are divided by this power of the thickness, so that a large head is not much longer.
    metric_exponent: float = 0.5


@dataclass(frozen=True)
class ExtremityParameters:
    """The tips of protrusions. Lengths are in node spacings."""

    max_count: int = 30
    min_length: float = 0.6
    # Passes of neighbour averaging that give the surface which a convexity maximum stands out from.
    smoothing_pass_count: int = 6
    # Bounds on the radius of the geodesic ball that gives a tip's direction.
    radius_range: tuple[float, float] = (1.5, 3)
    min_sharpness: float = 0.3
    # In a cavity, the tangent planes lie further behind the centroid than this fraction of the tip's distance.
    max_concavity: float = 0.03
    min_tip_distance: float = 1.5
    # Two tips are paired within this multiple of the lesser sharpness, plus this fraction of the lesser length.
    match_distance: float = 6.0
    match_length_fraction: float = 0.5
    max_length: float = 10
    # A tip this near to a pin is not paired.
    pin_radius: float = 3
    # The distance that a unit difference in direction counts for.
    direction_scale: float = 1.5
    # In a symmetric pair, a tip this near to the mirror plane is paired only with another such.
    max_midline_distance: float = 0.6
    # A surface has limbs if this many protrusions exceed this length.
    min_limb_count: int = 3
    min_limb_length: float = 2.5
    # A protrusion ends where the girth exceeds the mean so far by this factor.
    base_girth_ratio: float = 2.0
    # One of this length shrinks if the target area that only it is this near to is below this fraction of its own.
    min_shrink_length: int = 4
    coverage_distance: float = 1.7
    max_redundant_fraction: float = 0.12
    min_scale: float = 0.15


@dataclass(frozen=True)
class TransportParameters:
    """Entropic Gromov-Wasserstein matching."""

    coarse_point_count: int = 100
    # A point's mass has its area to this power, which evens out the cells.
    area_exponent: float = 0.55
    # Geodesic distances saturate over this length, so that different proportions cost little.
    saturation_length: float = 0.35
    # Weight and radius of the oriented local shape term, and the weight of the normals within it.
    local_shape_weight: float = 0.3
    local_shape_radius: float = 0.45
    local_normal_weight: float = 0.7
    # Weight of the rigidly aligned positions and normals, on the coarse and the fine level.
    coarse_position_weight: float = 0.15
    fine_position_weight: float = 0.03
    position_normal_weight: float = 0.15
    # Weight of the geodesic distances to the landmarks, and the length over which those saturate.
    landmark_weight: float = 0.7
    landmark_saturation_length: float = 0.8
    # More landmarks share the weight of this many, so that they do not inflate the distortion.
    full_weight_landmark_count: int = 3
    # Weight of a colour mismatch, and the sRGB distance that counts as one.
    colour_weight: float = 0.03
    colour_std: float = 0.15
    # That weight rises from 0 to its full value over this range of overlap between the two colour histograms.
    palette_overlap_range: tuple[float, float] = (0.6, 0.9)
    # The entropic regularisation of a start, of the first step, and of the last and all fine steps.
    initial_epsilon: float = 0.05
    epsilon_range: tuple[float, float] = (0.015, 0.005)
    sinkhorn_iteration_count: int = 12
    # The power on the Sinkhorn scalings. Below 1 the marginals are soft, so that parts may differ in size.
    marginal_exponent: float = 0.9
    # Steps for all starts, then for the best distinct ones, then on the fine level.
    search_step_count: int = 3
    survivor_count: int = 12
    survivor_step_count: int = 5
    candidate_count: int = 6
    fine_step_count: int = 3
    # After the first fine step, a plan is dropped if its cost exceeds the lowest by this factor.
    max_cost_ratio: float = 1.22
    # Two plans are distinct if their barycentres differ by this much on average.
    min_plan_distance: float = 0.12


@dataclass(frozen=True)
class DeformationParameters:
    """As-rigid-as-possible deformation of the graph, with a local scale."""

    # Geodesic radius of the local Procrustes fits that give the first rotations.
    rotation_radius: float = 0.15
    # A plan is discontinuous where it maps neighbouring sources further apart than this.
    max_neighbour_distance: float = 0.4
    plan_iteration_count: int = 4
    # The stiffness toward the plan, and then toward closest points. Candidates are soft, so that a wrong one bends.
    candidate_stiffnesses: tuple[float, ...] = (2.0, 1.2, 0.35)
    # The rest shape is stiff, so that it takes the pose and proportions but not the plan's noise.
    final_stiffnesses: tuple[float, ...] = (10.0, 5.0)
    # The winner is matched and deformed again for each of these counts of steps per stiffness.
    final_step_counts: tuple[int, ...] = (3, 8)
    # Below this intrinsic cost a pair is nearly isometric, and that stiffness grows by up to this factor.
    isometric_cost: float = 0.12
    max_stiffness_factor: float = 4
    closest_point_weight: float = 0.3
    landmark_weight: float = 10.0
    # The length that a unit difference in normal counts for.
    normal_scale: float = 0.3
    # The power of the measured local scale that is allowed for free.
    scale_exponent: float = 0.6
    # The factor on the colour weight in non-rigid ICP from the rest shape.
    colour_factor: float = 0.25


@dataclass(frozen=True)
class CandidateParameters:
    """The choice among the deformed candidates."""

    # The length that a unit difference in normal counts for.
    normal_scale: float = 0.15
    # The distortion is the geometric mean of this many factors.
    factor_count: int = 7
    # The factor on the cost of a candidate that rotates the input rises to this value over this range of angles.
    rotation_degrees: tuple[float, float] = (20, 50)
    rotation_penalty: float = 1.18
    # A candidate whose nodes lie this far from the winner's on average is a different answer.
    min_alternative_distance: float = 0.2
    # A mirrored match must lower the plan's cost to this ratio. Its bending would depend on the two poses.
    max_reflection_cost_ratio: float = 0.84


@dataclass(frozen=True)
class RouteParameters:
    """Routes through other examples of a family."""

    route_count: int = 2
    # The length of the descriptor by which similar examples are found.
    eigenvalue_count: int = 16
    # An example serves as an intermediate if its distortion is below this multiple of the target's.
    max_distortion_ratio: float = 1.1
    # The distortions of a route's two steps are combined in the norm of this order.
    norm_order: float = 4
    # Agreeing routes are averaged where they are about this close. An indirect one has the errors of two steps, and
    # this factor on its weight.
    averaging_distance: float = 0.15
    indirect_weight: float = 0.3
    median_iteration_count: int = 3


@dataclass(frozen=True)
class LocalityParameters:
    """The test of whether a pair needs the global stage."""

    # It does if this quantile of the rigid alignment's two-way distances exceeds this many coarse spacings.
    distance_quantile: float = 0.98
    max_rigid_distance: float = 3.7
    # The same limits after non-rigid ICP: from the template to the target, and back.
    max_forward_distance: float = 2.2
    max_backward_distance: float = 1.4
    # For a template with limbs, a second quantile and limit of the backward distances.
    tip_quantile: float = 0.998
    max_tip_distance: float = 1.55
    # It also does if the first non-rigid stage leaves this mean residual.
    max_mean_residual: float = 0.062
    normal_scale: float = 0.1
    # A template with fewer vertices cannot follow a part.
    min_vertex_count: int = 30
    # A template without limbs keeps its non-rigid result if more of the target lies beyond its boundary.
    max_extra_fraction: float = 0.15
    # A surface whose mean normal is longer is a sheet.
    max_mean_normal_length: float = 0.24


GRAPH = GraphParameters()
EXTREMITIES = ExtremityParameters()
TRANSPORT = TransportParameters()
DEFORMATION = DeformationParameters()
CANDIDATES = CandidateParameters()
ROUTES = RouteParameters()
LOCALITY = LocalityParameters()
