"""A template's deformation field, with its interpolators to every point set that the solver moves."""

from dataclasses import replace

from ...arrays import Array
from ...geometry.boundary import BoundarySamples
from ...geometry.point_cloud import OrientedPointCloud
from ..constraints import LandmarkConstraints
from ..features import PyramidLevel
from ..template_surface import TemplateSurface
from .arap import ArticulationEstimator
from .field import DeformationField, FieldInterpolator
from .prior import LearnedPrior


class DeformationModel:
    """The target-independent precomputation of non-rigid ICP."""

    def __init__(
        self,
        surface: TemplateSurface,
        pyramid: tuple[PyramidLevel, ...],
        landmarks: LandmarkConstraints | None,
        symmetry: str,
        learned_prior: LearnedPrior | None,
    ) -> None:
        """`symmetry` is as in `WarpSettings`, and `learned_prior` is given at the source vertices."""
        fine_level = pyramid[1]
        if learned_prior:
            active_indices = surface.find_nearest_vertices(fine_level.cloud.points)
            learned_prior = learned_prior.select_points(surface.active.welded_to_source[active_indices])
        mirror_axis = None if symmetry == "none" else "xyz".index(symmetry)
        field = DeformationField.from_cloud(fine_level.cloud, mirror_axis, learned_prior)

        def interpolate_at(points: Array) -> FieldInterpolator:
            return field.build_interpolator(points, surface.mesh.vertex_normals[surface.find_nearest_vertices(points)])

        self._pyramid = pyramid
        self.field = field
        self.arap = ArticulationEstimator(field.nodes, field.tree.data)
        self.level_interpolators = tuple(
            field.build_interpolator(level.cloud.points, level.cloud.normals) for level in pyramid
        )
        self.boundary = surface.samples.boundary.voxel_downsample(fine_level.spacing / 2)
        self.boundary_interpolator = replace(interpolate_at(self.boundary.points), normals=self.boundary.conormals)
        self.landmark_interpolator = interpolate_at(landmarks.points) if landmarks else None
        self._vertex_interpolator = field.build_interpolator(surface.mesh.vertices, surface.mesh.vertex_normals)

    def deform_samples(self, level_index: int, displacements: Array) -> tuple[OrientedPointCloud, BoundarySamples]:
        """Return the points of one pyramid level, and the boundary, for (n, 3) node `displacements`."""
        normal_matrices = self.field.compute_normal_matrices(displacements)
        (points, normals), (boundary_points, conormals) = (
            (interpolator.deform_points(displacements), interpolator.deform_normals(normal_matrices))
            for interpolator in (self.level_interpolators[level_index], self.boundary_interpolator)
        )
        cloud = replace(self._pyramid[level_index].cloud, points=points, normals=normals)
        return cloud, BoundarySamples(boundary_points, conormals, self.boundary.lengths)

    def deform_vertices(self, displacements: Array) -> Array:
        """Return the (v, 3) active vertices for (n, 3) node `displacements`."""
        return self._vertex_interpolator.deform_points(displacements)
