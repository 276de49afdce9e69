"""Makes the match of two bilaterally symmetric surfaces symmetric."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..arrays import Array, compute_norms, project_to_tangent_plane
from ..geometry.closest import SurfaceIndex
from ..geometry.mesh import Mesh
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.symmetry import MirrorPlane, find_mirror_plane, refine_mirror_plane
from .parameters import SYMMETRY
from .template_surface import TemplateSurface


@dataclass(frozen=True, eq=False)
class TemplateSymmetry:
    """The mirror symmetry of a template's active `mesh` of v vertices, in the working frame.

    Attributes:
        mirror_matrix: (v, v) interpolates at the mirror image of each vertex.
        has_image: (v,) false on a part that exists on one side only.
        is_required: whether the user asked for it, so that it applies to an asymmetric target too.
    """

    mesh: Mesh
    plane: MirrorPlane
    mirror_matrix: sparse.csr_array
    has_image: Array
    is_required: bool

    @classmethod
    def from_surface(cls, surface: TemplateSurface, axis: str) -> "TemplateSymmetry | None":
        """`axis` is `WarpSettings.symmetry`. For "none", the plane is detected. Return None without any images."""
        is_required = axis != "none"
        plane = (
            MirrorPlane(np.eye(3)["xyz".index(axis)], 0) if is_required else find_mirror_plane(surface.samples.cloud)
        )
        if not plane:
            return None
        mesh = surface.mesh
        images, distances = SurfaceIndex(mesh).find_closest_points(plane.reflect_points(mesh.vertices))
        has_image = distances < SYMMETRY.max_image_distance
        if not has_image.any():
            return None
        mirror_matrix = images.build_interpolation_matrix(mesh)
        # `max` would sort the entries in place, and so change the rounding for every later target.
        mirror_matrix.sum_duplicates()
        return cls(mesh, plane, mirror_matrix, has_image, is_required)

    def find_target_plane(self, vertices: Array, target: OrientedPointCloud) -> MirrorPlane | None:
        """Return the mirror plane of `target` that the match at (v, 3) `vertices` nearly respects, if there is one."""
        images = self.mirror_matrix @ vertices
        estimate = MirrorPlane.from_point_pairs(vertices[self.has_image], images[self.has_image])
        asymmetries = compute_norms(estimate.reflect_points(images) - vertices) * self.has_image
        radius = np.sqrt(vertices.var(axis=0).sum())
        if np.average(asymmetries, weights=self.mesh.vertex_areas) > SYMMETRY.max_mean_asymmetry * radius:
            return None
        plane = refine_mirror_plane(target, estimate) or (estimate if self.is_required else None)
        if not plane:
            return None
        # The normal points to the same side of the surface as the template's.
        sign = np.sign(
            plane.compute_signed_distances(vertices) @ self.plane.compute_signed_distances(self.mesh.vertices)
        )
        return MirrorPlane(sign * plane.normal, sign * plane.offset)

    def symmetrise_vertices(self, vertices: Array, plane: MirrorPlane, target: OrientedPointCloud) -> Array:
        """Return the mean of the (v, 3) `vertices` and of their counterparts, reflected in the `plane` of `target`.

        Where `target` is not symmetric, as at one bent wrist, the vertices stay.
        """
        weights = self.has_image.astype(float)
        if not self.is_required:
            closest_points = target.points[target.tree.query(vertices, eps=1)[1]]
            distances = target.tree.query(plane.reflect_points(closest_points), eps=0.5)[0]
            local_weights = np.interp(distances / np.sqrt(target.areas.mean()), SYMMETRY.local_distance_range, (1, 0))
            weights *= np.minimum(local_weights, self.mirror_matrix @ local_weights)
        images = plane.reflect_points(self.mirror_matrix @ vertices)
        return vertices + weights[:, None] * (images - vertices) / 2

    def remove_tangential_asymmetry(self, vertices: Array, plane: MirrorPlane, target: OrientedPointCloud) -> Array:
        """As `symmetrise_vertices`, for fitted `vertices`. An image within a face would round off a crease."""
        offsets = self.symmetrise_vertices(vertices, plane, target) - vertices
        tangential = project_to_tangent_plane(offsets, self.mesh.with_vertices(vertices).vertex_normals)
        has_vertex_image = self.mirror_matrix.max(axis=1).toarray() > 0.99
        return vertices + np.where(has_vertex_image[:, None], offsets, tangential)
