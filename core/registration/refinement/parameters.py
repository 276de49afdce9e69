"""Tuning constants of the per-vertex refinement. Lengths are in RMS radii of the template."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SmootherParameters:
    """The two Laplacian smoothers of the projection."""

    coarse_width: float = 0.05
    fine_width: float = 0.015
    # Surface samples of the fine smoother; the coarse one has half as many.
    sample_count: int = 7000
    # A larger mesh is solved on a decimated copy, which is still finer than the fine width.
    max_face_count: int = 60_000


@dataclass(frozen=True)
class ProjectionParameters:
    """Symmetric point-to-plane projection."""

    # The length that a unit difference in normal counts for.
    normal_scale: float = 0.05
    # Width of the Gaussian weight on a correspondence's distance, in target spacings.
    falloff_spacings: float = 2.5
    min_iteration_count: int = 2
    max_iteration_count: int = 8
    # Iteration stops when it covers less than this additional fraction of the target.
    coverage_tolerance: float = 0.002
    # Floor of the smoothed weight, so that a step fades where correspondences are sparse.
    min_weight: float = 0.3
    landmark_weight: float = 10


@dataclass(frozen=True)
class TipParameters:
    """Drawing the template out to the target's tips."""

    # A tip that is further away, such as the end of an antler, would be reached only by a thread.
    max_distance: float = 0.3
    # The fraction of a smoother's peak response at which it saturates.
    saturation: float = 0.35


@dataclass(frozen=True)
class PlanarFitParameters:
    """Fitting to a target that consists of large planar facets."""

    # It applies if the median facet exceeds this fraction of the area, and this many template triangles.
    min_facet_fraction: float = 1 / 2500
    min_facet_triangle_count: int = 4
    normal_scale: float = 0.02
    # The Laplacian's weight relative to the planes in each pass. A large first one opens fold-overs.
    smoothing_weights: tuple[float, ...] = (1.0, 1.0, 0.3, 0.3, 0.1, 0.04)
    jacobi_iteration_count: int = 8
    fold_repair_pass_count: int = 3
    # The fraction of the way to its neighbours' mean that smoothing moves a vertex.
    relaxation: float = 0.7
    # The template's detail is kept with a weight that rises over this range of cosines to the facet's normal.
    detail_cosine_range: tuple[float, float] = (0.5, 0.9)
    # Length of the mean normal around a vertex, from a ridge to a flat panel.
    tip_normal_length_range: tuple[float, float] = (0.9, 0.97)
    # The largest weight of a protrusion's attraction, relative to the Laplacian's. A larger one folds a coarse mesh.
    max_protrusion_ratio: float = 3
    max_protrusion_distance: float = 0.1
    protrusion_sample_count: int = 13_000
    # A region further than this from the target is fitted only if it is below this fraction of the template's area.
    max_distance: float = 0.08
    max_distant_fraction: float = 0.03


@dataclass(frozen=True)
class FoldoverParameters:
    """Detection and removal of fold-overs."""

    # Edges with a smaller dihedral angle at rest are smooth; only those can fold.
    max_smooth_degrees: float = 45
    # Cosines between the normals at an edge that is about to fold, and one that has folded.
    nearly_folded_cosine: float = -0.2
    folded_cosine: float = -0.5
    max_pass_count: int = 30
    # Triangles with a smaller aspect ratio flip at the slightest bend, invisibly, and are ignored.
    min_aspect_ratio: float = 0.07
    max_displacement: float = 0.12
    # Smoothing is abandoned if it moves more than this fraction of the area further than this distance.
    max_lifted_fraction: float = 0.12
    lift_distance: float = 0.03


@dataclass(frozen=True)
class ComponentParameters:
    """Rigid treatment of small closed components."""

    max_area_fraction: float = 0.15
    # A component with a shorter mean normal is closed. An open sheet, such as a window, must follow the surface.
    max_mean_normal_length: float = 0.45
    # Relative difference within which two principal radii are equal.
    radius_tolerance: float = 0.04


SMOOTHER = SmootherParameters()
PROJECTION = ProjectionParameters()
TIPS = TipParameters()
PLANAR_FIT = PlanarFitParameters()
FOLDOVERS = FoldoverParameters()
COMPONENTS = ComponentParameters()
