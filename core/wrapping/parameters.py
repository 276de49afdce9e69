"""Tuning constants of wrapping. Lengths are relative to the local edge length or to a part's RMS radius."""

from dataclasses import dataclass

DEFAULT_TEXTURE_SIZE = 2048
TEXTURE_SIZE_RANGE = (16, 8192)


@dataclass(frozen=True)
class PartParameters:
    """Classification of a template's components."""

    visibility_sample_count: int = 100_000
    # An occluded component beyond either limit is a sheet, such as an eyelash, which bends with the skin.
    max_solid_mean_normal_length: float = 0.7
    max_solid_squared_perimeter_over_area: float = 30
    # Solids are one rigid part if their gap is below this multiple of the larger one's radius.
    max_gap: float = 0.25
    # Skin within the first distance of a rigid part moves with it. The coupling ends at the second.
    contact_distance_range: tuple[float, float] = (0.02, 0.08)
    eyelid_distance_range: tuple[float, float] = (0.15, 0.4)
    # The width of the Gaussian weight with which skin determines the transform of a part.
    support_width: float = 0.5
    # A part is an eyeball if its RMS distance from a sphere is below this fraction of its radius.
    max_eyeball_residual: float = 0.15
    # The fraction of its original depth below the skin that a rigid part keeps at least.
    min_depth_fraction: float = 0.6
    # Opposing surfaces within this many edge lengths, such as the lips, are linked.
    link_distance: float = 2.0
    link_weight: float = 0.3


@dataclass(frozen=True)
class SurfaceFitParameters:
    """As-similar-as-possible fitting of the skin."""

    samples_per_vertex: int = 12
    scan_sample_count_range: tuple[int, int] = (24_000, 240_000)
    # The weight of a vertex's correspondence relative to its edges, in each stage.
    data_weights: tuple[float, ...] = (0.02, 0.06, 0.15)
    # The same for the final stages, which smooth only each step, and so converge to the scan's surface.
    projection_weights: tuple[float, ...] = (0.1, 0.4)
    # The weight that holds a vertex near its initial position.
    anchor_weight: float = 0.01
    iteration_count: int = 6
    # The smoothing weight of the local similarities. A lower value spreads them further.
    similarity_weight: float = 0.03
    # The length that a unit difference in normal counts for, in median edge lengths.
    normal_scale: float = 2.0
    # The width of the Gaussian weight on a correspondence's distance, in median edge lengths.
    falloff: float = 8.0
    # The fraction of a correspondence's tangential offset that is applied.
    tangential_factor: float = 0.5
    # The weight of the correspondences from the scan to the template.
    backward_weight: float = 1.0
    contact_weight: float = 2.0
    pin_weight: float = 30.0
    # A skin that reaches the scan with less stretch than this has no mismatched parts.
    max_certain_stretch: float = 0.2


@dataclass(frozen=True)
class KeyParameters:
    """Adaptation and transfer of shape keys."""

    # A key closes a pair of vertices if it reduces their distance to this fraction.
    max_closed_gap_fraction: float = 0.35
    # A key seals an opening if it reduces the gaps of a fraction of its vertices to `sealed_gap_fraction`. Its transfer
    # then seals the gaps that it reduces to `max_sealed_gap_fraction`.
    sealed_gap_fraction: float = 0.12
    min_sealed_fraction: float = 0.01
    max_sealed_gap_fraction: float = 0.55
    seal_iteration_count: int = 4
    closure_weight: float = 10.0
    correction_damping: float = 0.002
    # A key is a blink if it leaves at most this fraction of an eyeball's exposed area.
    max_blink_exposure: float = 0.2
    # A scan's eye is shut if the blink reduces the error to this fraction.
    max_shut_error_ratio: float = 0.8
    # Transfer: the source points that a target vertex chooses from, and the smoothing weight of its neighbours' motion.
    candidate_count: int = 32
    consistency_weight: float = 0.3
    consistency_iteration_count: int = 5
    # The weight of a transferred offset relative to its edges, when the noise of matching is smoothed away.
    denoising_weight: float = 2.0


@dataclass(frozen=True)
class SlitParameters:
    """Closing the slits between lids and between lips. Lengths are in radii of the eyeball or of the teeth."""

    view_width: float = 2.6
    # The angles, in radians, from above and below at which a slit must be closed.
    view_tilts: tuple[float, ...] = (-0.5, 0.0, 0.5)
    # A higher opening is intended, and stays.
    max_eye_height: float = 0.5
    max_mouth_height: float = 0.08
    max_expression_height: float = 0.04
    overlap: float = 0.01
    # The sides of a slit lie at least this far in front of the centre of the part.
    min_rim_elevation: float = 0.25
    lip_width: float = 0.4
    iteration_count: int = 5


@dataclass(frozen=True)
class TextureParameters:
    """Baking onto a wrapped template."""

    # The scan's maps fade out between these distances from it, as fractions of the diagonal.
    fade_distances: tuple[float, float] = (0.015, 0.03)
    # The displacement fades in between these distances from a cavity or from a part under the skin.
    rim_distances: tuple[float, float] = (0.008, 0.02)
    # A material has a counterpart on the scan if this fraction of its area is visible and near the scan.
    min_coverage: float = 0.1
    # UVs that cover less than this area, for the whole surface, are those of a palette.
    min_uv_area: float = 0.03
    # The texel density that skin needs where the scan does not show it.
    cavity_weight: float = 0.1


PARTS = PartParameters()
SURFACE_FIT = SurfaceFitParameters()
KEYS = KeyParameters()
SLITS = SlitParameters()
TEXTURES = TextureParameters()
