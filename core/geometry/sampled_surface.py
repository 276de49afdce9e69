"""Dense surface and boundary samples of a mesh or a point cloud."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .boundary import BoundarySamples, sample_boundary
from .clean import CleanedMesh, clean_mesh
from .colour import to_srgb
from .mesh import Mesh
from .point_cloud import OrientedPointCloud
from .point_normals import estimate_point_normals
from .similarity import Similarity
from .surface_points import sample_surface

SAMPLE_COUNT = 24_000
_MIN_POINT_COUNT = 20
# Above this fraction of boundary edges a mesh is a triangle soup, whose boundary and winding are meaningless.
_SOUP_BOUNDARY_FRACTION = 0.8
_MIN_SOUP_FACE_COUNT = 100


@dataclass(frozen=True, eq=False)
class SampledSurface:
    """Samples of a cleaned surface.

    Attributes:
        pins: as in `Mesh`.
        notes: messages about the repairs and the alignment that were applied.
        has_connectivity: false for a point cloud or a triangle soup, whose normals were estimated.
    """

    cloud: OrientedPointCloud
    boundary: BoundarySamples
    pins: Array | None = None
    notes: tuple[str, ...] = ()
    has_connectivity: bool = True

    def transform(self, similarity: Similarity) -> "SampledSurface":
        pins = None if self.pins is None else similarity(self.pins)
        return replace(
            self, cloud=self.cloud.transform(similarity), boundary=self.boundary.transform(similarity), pins=pins
        )

    def flip_normals(self) -> "SampledSurface":
        return replace(self, cloud=replace(self.cloud, normals=-self.cloud.normals))


def sample_mesh(mesh: Mesh | CleanedMesh, sample_count: int = SAMPLE_COUNT) -> SampledSurface:
    """Clean and sample a mesh or a point cloud, in its own frame."""
    cleaned = clean_mesh(mesh) if isinstance(mesh, Mesh) else mesh
    surface = cleaned.mesh
    if not len(surface.faces):
        indices = np.sort(np.random.default_rng(0).permutation(len(surface.vertices))[:sample_count])
        points = surface.vertices[indices]
        colours = points[:, :0] if surface.colours is None else to_srgb(surface.colours[indices])
        return _orient_points(cleaned, points, colours)
    cloud = OrientedPointCloud.from_samples(surface, sample_surface(surface, sample_count))
    boundary_fraction = (cleaned.edges.face_counts == 1).mean()
    if len(surface.faces) >= _MIN_SOUP_FACE_COUNT and boundary_fraction >= _SOUP_BOUNDARY_FRACTION:
        return _orient_points(cleaned, cloud.points, cloud.colours)
    boundary = sample_boundary(surface, cleaned.edges, cloud.estimate_spacing(sample_count))
    return SampledSurface(cloud, boundary, surface.pins, cleaned.notes)


def _orient_points(cleaned: CleanedMesh, points: Array, colours: Array) -> SampledSurface:
    """Estimate the normals, areas and boundary of (N, 3) `points` that have no connectivity."""
    points, first_indices = np.unique(points, axis=0, return_index=True)
    tolerance = 1e-6 * np.ptp(points, axis=0).max()
    if len(points) < _MIN_POINT_COUNT or np.linalg.matrix_rank(points - points[0], tolerance) < 2:
        raise InputError(
            f"{cleaned.mesh.name}: has no surface: its points are collinear or fewer than {_MIN_POINT_COUNT}"
        )
    normals, areas, conormals = estimate_point_normals(points)
    on_boundary = conormals.any(axis=1)
    boundary = BoundarySamples(points[on_boundary], conormals[on_boundary], np.sqrt(areas[on_boundary]))
    cloud = OrientedPointCloud(points, normals, areas, colours[first_indices])
    return SampledSurface(cloud, boundary, cleaned.mesh.pins, cleaned.notes, has_connectivity=False)
