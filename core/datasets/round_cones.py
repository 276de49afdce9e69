"""Toy shapes as smooth unions of coloured round cones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, compute_norms, dot
from ..geometry.colour import to_linear
from ..geometry.isosurface import mesh_implicit_surface
from ..geometry.mesh import Mesh


@dataclass(frozen=True, eq=False)
class RoundCone:
    """A cone with spherical ends and a hexadecimal sRGB `colour`, merged with those before it over `blend_radius`."""

    start: Array
    end: Array
    radii: tuple[float, float]
    colour: str
    blend_radius: float
    axis_scales: tuple[float, float, float] = (1, 1, 1)

    def compute_signed_distances(self, points: Array) -> Array:
        """Return (N,) approximate signed distances of (N, 3) `points`, negative inside."""
        offsets = (points - self.start) / self.axis_scales
        axis = (self.end - self.start) / self.axis_scales
        length = float(compute_norms(axis)) + 1e-9
        taper = (self.radii[1] - self.radii[0]) / length
        axial_distances = offsets @ axis / length
        squared_distances = dot(offsets, offsets) - axial_distances**2
        radial_distances = np.sqrt(np.maximum(squared_distances, 0))
        # The nearest swept sphere is offset from the foot of the perpendicular, toward the thick end.
        t = np.clip((axial_distances + radial_distances * taper / np.sqrt(max(1 - taper**2, 1e-6))) / length, 0, 1)
        sphere_radii = self.radii[0] + t * (self.radii[1] - self.radii[0])
        return (compute_norms(offsets - np.outer(axis, t).T) - sphere_radii) * min(self.axis_scales)


@dataclass(frozen=True, eq=False)
class ConeUnion:
    """The smooth union of `cones`, and of their mirror images in X if `is_mirrored`."""

    cones: Sequence[RoundCone]
    is_mirrored: bool = False

    def create_mesh(self, cell_size: float) -> Mesh:
        """Return smooth-shaded quads about `cell_size` wide, with vertex colours."""
        centres = np.array([centre for cone in self.cones for centre in (cone.start, cone.end)])
        radii = np.array([radius * np.array(cone.axis_scales) for cone in self.cones for radius in cone.radii])
        extents = radii + 0.1 + 2 * cell_size
        lower_bound = (centres - extents).min(axis=0)
        upper_bound = (centres + extents).max(axis=0)
        lower_bound[0] = -upper_bound[0]
        mesh = mesh_implicit_surface(
            lambda points: self._evaluate_union(points)[0], lower_bound, upper_bound, cell_size
        )
        layout = replace(mesh.polygons, face_data={"sharp_face": np.zeros(len(mesh.polygons.corner_counts), bool)})
        return replace(mesh, colours=self.compute_colours(mesh.vertices, 0.8 * cell_size), layout=layout)

    def compute_colours(self, points: Array, border_width: float) -> Array:
        """Return the (N, 3) linear colours of the cones at (N, 3) surface `points`, blended over `border_width`."""
        colours = np.zeros_like(points)
        for cone, prominences in zip(self.cones, self._evaluate_union(points)[1], strict=True):
            opacities = np.clip(0.5 + prominences / border_width, 0, 1)
            colours += opacities[:, None] * (parse_colour(cone.colour) - colours)
        return colours

    def _evaluate_union(self, points: Array) -> tuple[Array, list[Array]]:
        """Return (N,) signed distances to the union, and (N,) by how much each cone is nearer than those before it."""
        x, y, z = points.T
        # Column-major order makes the arithmetic several times faster.
        points = np.array([np.abs(x) if self.is_mirrored else x, y, z]).T
        distances = np.full(len(points), 1e3)
        prominences = []
        for cone in self.cones:
            cone_distances = cone.compute_signed_distances(points)
            prominences.append(distances - cone_distances)
            smoothing = np.maximum(cone.blend_radius - np.abs(prominences[-1]), 0) ** 2 / (4 * cone.blend_radius)
            distances = np.minimum(distances, cone_distances) - smoothing
        return distances, prominences


def parse_colour(text: str) -> Array:
    """Return the (3,) linear colour for hexadecimal sRGB `text`."""
    return to_linear(np.frombuffer(bytes.fromhex(text), np.uint8) / 255)


def make_direction(degrees: float) -> Array:
    """Return the unit vector in the YZ plane that is `degrees` above -Y."""
    return np.array([0, -np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
