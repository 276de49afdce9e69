"""The space of shapes that is fitted to a scan: the model's modes, and a smooth residual field.

A model of few examples cannot represent every shape. The field keeps the coefficients from compensating for that, and
extrapolates the scan into the regions that it lacks. Everything is in the working frame of the mean's `Template`, on
its v active vertices.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ...arrays import Array, dot
from ...errors import InputError
from ...geometry.closest import SurfaceIndex, build_kdtree, sample_farthest_points
from ...geometry.mesh import Mesh
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.surface_points import SurfacePoints, sample_surface
from ...registration.template import Template
from ..model import MorphableModel
from .parameters import SHAPE_SPACE


@dataclass(frozen=True, eq=False)
class ShapeSpace:
    """The target-independent precomputation for fitting a model that has faces.

    A shape's *parameters* are its (K,) coefficients, optionally followed by the (3 J,) weights of the field's nodes.
    """

    model: MorphableModel

    @classmethod
    def from_model(cls, model: MorphableModel) -> "ShapeSpace":
        """Return the space of `model`, without the data that a worker does not need."""
        if not len(model.mean.faces):
            raise InputError(f"{model.mean.name}: a model without faces cannot be matched to a surface")
        return cls(model.reduce_to_modes())

    def with_pins(self, pins: Array | None) -> "ShapeSpace":
        """Return the space whose mean has these (L, 3) `pins`, or this one for None."""
        return self if pins is None else ShapeSpace(replace(self.model, mean=replace(self.model.mean, pins=pins)))

    @cached_property
    def template(self) -> Template:
        return Template(self.model.mean)

    @property
    def rest(self) -> Mesh:
        """The mean's active mesh."""
        return self.template.surface.mesh

    @property
    def mode_count(self) -> int:
        return len(self.model.modes)

    @cached_property
    def modes(self) -> Array:
        """(3 v, K)."""
        surface = self.template.surface
        modes = self.model.modes.take(surface.active.welded_to_source, axis=1).reshape(-1, self.rest.vertices.size)
        return np.multiply(modes.T, surface.normalisation.scale, dtype=np.float32, order="C")

    @cached_property
    def colour_modes(self) -> Array | None:
        """(c, 3 K) for the rows of the active mesh's colours."""
        if (modes := self.model.colour_modes) is None:
            return None
        if not self.model.mean.has_corner_colours:
            modes = modes[:, self.template.surface.active.welded_to_source]
        return np.moveaxis(modes, 0, 2).reshape(modes.shape[1], -1)

    @cached_property
    def samples(self) -> SurfacePoints:
        """Uniform samples of the surface."""
        sample_count = max(SHAPE_SPACE.min_sample_count, SHAPE_SPACE.samples_per_mode * self.mode_count)
        return sample_surface(self.rest, sample_count)

    @cached_property
    def landmark_points(self) -> SurfacePoints:
        """The points of the template's `landmarks`, which it must have."""
        assert self.template.landmarks
        return SurfaceIndex(self.rest).find_closest_points(self.template.landmarks.points)[0]

    @property
    def sample_spacing(self) -> float:
        return float(np.sqrt(self.rest.face_areas.sum() / len(self.samples.face_indices)))

    @cached_property
    def nearest_samples(self) -> Array:
        """(v,) the index of each vertex's nearest sample."""
        return self._cloud.tree.query(self.rest.vertices, eps=1)[1]

    def compute_offsets(self, parameters: Array) -> Array:
        """Return (v, 3, N) offsets from the mean, for N shapes that are the columns of `parameters`."""
        coefficients, field_weights = np.split(parameters.astype(np.float32), [self.mode_count])
        offsets = (self.modes @ coefficients).reshape(len(self.rest.vertices), -1)
        if len(field_weights):
            offsets += self._kernel_basis @ field_weights.reshape(-1, offsets.shape[1])
        return offsets.reshape(len(offsets), 3, -1)

    def evaluate_shape(self, parameters: Array) -> Mesh:
        return self.rest.with_vertices(self.rest.vertices + self.compute_offsets(parameters[:, None])[:, :, 0])

    def compute_mode_jacobian(self, points: SurfacePoints, directions: Array) -> Array:
        """Return (N, K) derivatives of N surface `points` along (N, 3) `directions`, by the coefficients."""
        values = (points.weights[:, :, None] * directions[:, None]).astype(np.float32)
        columns = 3 * self.rest.faces[points.face_indices][:, :, None] + np.arange(3)
        entries = values.ravel(), columns.ravel(), 9 * np.arange(len(values) + 1)
        return sparse.csr_array(entries, (len(values), len(self.modes))) @ self.modes

    def compute_field_jacobian(self, points: SurfacePoints, directions: Array) -> Array:
        """Return (N, 3 J) derivatives by the field's weights."""
        basis = points.build_interpolation_matrix(self.rest).astype(np.float32) @ self._kernel_basis
        return (basis[:, :, None] * directions[:, None]).reshape(len(basis), -1)

    @cached_property
    def field_precision(self) -> Array:
        """(3 J, 3 J) of the weights, for a field with a standard deviation of 1."""
        normal, correlation = self.symmetry
        kernel = _compute_matern_kernel(self._nodes, self._nodes)
        mirrored = np.kron(np.roll(kernel, len(kernel) // 2, axis=0), np.eye(3) - 2 * np.outer(normal, normal))
        direct = np.kron(kernel + 1e-6 * np.eye(len(kernel)), np.eye(3))
        return (direct - correlation * mirrored) / (1 - correlation**2)

    @cached_property
    def symmetry(self) -> tuple[Array, float]:
        """The normal of the mean's mirror plane, and the modes' correlation across it: 0 if there is no such plane."""
        cloud = self._cloud
        normal_modes = self.compute_mode_jacobian(self.samples, cloud.normals)
        normal_modes = normal_modes / (np.linalg.norm(normal_modes, axis=0) + 1e-20)
        tree = build_kdtree(cloud.embed_with_normals(0.1))
        search_radius = 2 * np.sqrt(cloud.areas[0])
        best = np.zeros(3), 0.0
        # A mirror plane is perpendicular to a principal axis.
        for normal in np.linalg.eigh(cloud.points.T @ cloud.points)[1].T:
            reflection = np.kron(np.eye(2), np.eye(3) - 2 * np.outer(normal, normal))
            distances, mirror_indices = tree.query(tree.data @ reflection, distance_upper_bound=search_radius)
            is_paired = np.isfinite(distances)
            products = dot(normal_modes[is_paired], normal_modes[mirror_indices[is_paired]])
            correlation = float(products.sum()) / max(self.mode_count, 1)
            if is_paired.mean() > 0.9 and correlation > max(best[1], SHAPE_SPACE.min_symmetry_correlation):
                best = normal, min(correlation, SHAPE_SPACE.max_symmetry_correlation)
        return best

    @cached_property
    def _kernel_basis(self) -> Array:
        """(v, J) the kernel of each node at the vertices."""
        return _compute_matern_kernel(self.rest.vertices, self._nodes).astype(np.float32)

    @cached_property
    def _cloud(self) -> OrientedPointCloud:
        return OrientedPointCloud.from_samples(self.rest, self.samples)

    @cached_property
    def _nodes(self) -> Array:
        """(J, 3). With a mirror plane, the second half is the reflection of the first."""
        points = self._cloud.points
        normal, correlation = self.symmetry
        if not correlation:
            return points[sample_farthest_points(points, SHAPE_SPACE.field_node_count)]
        plane_distances = points @ normal
        points = points[plane_distances > 0.1 * plane_distances.max()]
        nodes = points[sample_farthest_points(points, SHAPE_SPACE.field_node_count // 2)]
        return np.concatenate([nodes, nodes - 2 * np.outer(nodes @ normal, normal)])


def _compute_matern_kernel(points: Array, nodes: Array) -> Array:
    distances = cdist(points, nodes) / SHAPE_SPACE.field_length_scale
    return (1 + distances) * np.exp(-distances)
