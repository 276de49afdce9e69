"""Tuning constants of pose removal. Lengths are over the square root of the surface's area, and angles in degrees."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RestShapeParameters:
    """The analysis of the shape that defines the rest pose."""

    patch_count: int = 400
    min_patch_node_count: int = 4
    mirror_sample_count: int = 5000
    # A shape is bilateral if this fraction of it is symmetric. A mane or a hairstyle may not be.
    min_symmetric_fraction: float = 0.5


@dataclass(frozen=True)
class DetectionParameters:
    """The test of whether a shape is posed."""

    # The geodesic radius over which rotations are measured. It spans a joint, so a crooked leg counts as a whole.
    window_radius: float = 0.2
    # A window is on a limb if its mean signed distance from the mirror plane is this fraction of the unsigned one.
    min_limb_laterality: float = 0.8
    # The fractions of the surface that may exceed the tolerances: on limbs, as ears do, and in all, as a tail does.
    ignored_limb_area: float = 0.03
    ignored_axial_area: float = 0.12
    # A limb's tolerance is the first angle, plus the second times its RMS log stretch, up to the maximum.
    min_tolerance: float = 8
    tolerance_per_stretch: float = 55
    max_tolerance: float = 42
    # Multiples of that tolerance: for the trunk and the neck, and for the difference of left and right limbs.
    axial_tolerance_ratio: float = 1.25
    asymmetry_tolerance_ratio: float = 0.4


@dataclass(frozen=True)
class SegmentationParameters:
    """Merging of surface patches, or of bones' regions, into near-rigid segments."""

    # Two regions stay separate if merging adds more area-weighted squared radians than this, per length of border.
    min_joint_cost: float = 0.005
    # The same for a rig, whose borders are known to be joints.
    min_rig_joint_cost: float = 0.002
    # It is added to each border's length, so that registration errors in small regions make no joints.
    border_offset: float = 0.04
    # A region with this RMS log stretch has 1 / e of its weight: it differs in shape, as an udder or a horn does.
    stretch_scale: float = 0.7


@dataclass(frozen=True)
class UnposingParameters:
    """Reconstruction of the surface in the rest pose."""

    joint_width: float = 0.022
    # The variance of the blended rotation matrices, per row, from which a joint takes the rest shape's surface alone.
    full_replacement_variance: float = 0.08
    # Asymmetry over longer distances than this is a residue of the pose.
    symmetry_width: float = 0.06


@dataclass(frozen=True)
class AppendageParameters:
    """The search for appendages that reach below the floor."""

    # The geodesic distance from a sole within which the surface belongs to a leg.
    min_sole_distance: float = 0.15
    ring_width: float = 0.03
    # The rings next to a tip grow quickly, so this many are never the root.
    min_ring_count: int = 3
    root_area_ratio: float = 2.5


APPENDAGES = AppendageParameters()
REST_SHAPE = RestShapeParameters()
DETECTION = DetectionParameters()
SEGMENTATION = SegmentationParameters()
UNPOSING = UnposingParameters()
