"""Camera placement, independent of the image resolution."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Array, compute_norms
from ..geometry.camera import Camera, compute_view_rotation
from ..geometry.mesh import Mesh
from .settings import PictureSettings

_FILL_FRACTION = 0.86
# In bounding-sphere radii; equivalent to a lens of about 90 mm.
_CAMERA_DISTANCE = 6.5
# In perspective, recentring the camera changes the projection, so the framing is iterated.
_FRAMING_ITERATION_COUNT = 4
_TURNTABLE_ANGLE_COUNT = 48
# A surface is planar below this ratio of its smallest to its largest extent.
_MAX_PLANAR_SURFACE_RATIO = 1e-4
# A wireframe is planar below this ratio of its smallest to its largest extent.
_MAX_PLANAR_WIREFRAME_RATIO = 0.05
# Faces are edge-on if their projected area is below this fraction of the squared bounding-box diagonal.
_MAX_EDGE_ON_AREA_FRACTION = 0.005


@dataclass(frozen=True, eq=False)
class View:
    """A camera pose and field of view.

    Attributes:
        rotation: (3, 3) with the rows right, up and toward the viewer.
        target: (3,) the point at the centre of the image.
        radius: half the extent of the shorter image side at `target`, in world units.
        distance: from the eye to `target`, or None for an orthographic view.
    """

    rotation: Array
    target: Array
    radius: float
    distance: float | None = None

    def create_camera(self, size: tuple[int, int]) -> Camera:
        """Return the camera for an image of `size` (width, height)."""
        scale = min(size) / 2 / self.radius
        return Camera(self.rotation, self.target, scale, (size[1], size[0]), self.distance or math.inf)

    def apply_transform(self, matrix: Array) -> Self:
        """Return the equivalent view of a scene that is transformed by the (4, 4) `matrix`."""
        u, singular_values, vt = np.linalg.svd(matrix[:3, :3])
        _, up, backward = self.rotation @ (u @ vt).T
        scale = float(singular_values.mean())
        return replace(
            self,
            rotation=np.stack([np.cross(up, backward), up, backward]),
            target=matrix[:3, :3] @ self.target + matrix[:3, 3],
            radius=self.radius * scale,
            distance=self.distance and self.distance * scale,
        )


def find_flat_axis(points: Array, wireframe: bool) -> int | None:
    """Return the axis along which (N, 3) `points` have negligible extent, as for an image or a drawing, or None."""
    extent = np.ptp(points, axis=0)
    max_ratio = _MAX_PLANAR_WIREFRAME_RATIO if wireframe else _MAX_PLANAR_SURFACE_RATIO
    return int(extent.argmin()) if extent.min() < max_ratio * extent.max() else None


def is_wireframe(mesh: Mesh) -> bool:
    """Return whether `mesh` must be drawn as edges: it has no faces, or they are edge-on ribbons of pen strokes."""
    if not len(mesh.faces):
        return True
    axis = find_flat_axis(mesh.vertices, wireframe=True)
    if axis is None:
        return False
    return np.abs(mesh.area_vectors[:, axis]).sum() < _MAX_EDGE_ON_AREA_FRACTION * mesh.diagonal**2


def fit_view(points: Array, settings: PictureSettings, size: tuple[int, int], wireframe: bool = False) -> View:
    """Return the Z-up view that frames (N, 3) `points` in an image of `size` (width, height)."""
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    radius = float(compute_norms(points - centre).max()) or 1.0
    flat_axis = find_flat_axis(points, wireframe)
    if flat_axis is None:
        azimuth, elevation = np.radians([settings.azimuth, settings.elevation])
        horizontal = np.cos(elevation)
        direction = np.array([np.sin(azimuth) * horizontal, -np.cos(azimuth) * horizontal, np.sin(elevation)])
        view = View(compute_view_rotation(direction), centre, radius, _CAMERA_DISTANCE * radius)
    else:
        view = View(compute_view_rotation(np.diag([1.0, -1, 1])[flat_axis]), centre, radius)
    for _ in range(_FRAMING_ITERATION_COUNT):
        camera = view.create_camera(size)
        pixels = camera.project_points(points)[:, :2]
        centre_pixel = np.append((pixels.min(axis=0) + pixels.max(axis=0)) / 2, 0)
        radius_factor = float((np.ptp(pixels, axis=0) / size).max()) / _FILL_FRACTION or 1.0
        view = replace(view, target=camera.unproject_pixels(centre_pixel[None])[0], radius=view.radius * radius_factor)
    return view


def sweep_turntable(points: Array) -> Array:
    """Return copies of (N, 3) `points` rotated about Z by `_TURNTABLE_ANGLE_COUNT` equally spaced angles."""
    rotations = np.exp(2j * np.pi * np.arange(_TURNTABLE_ANGLE_COUNT) / _TURNTABLE_ANGLE_COUNT)
    rotated = np.outer(points[:, 0] + 1j * points[:, 1], rotations).ravel()
    return np.stack([rotated.real, rotated.imag, points[:, 2].repeat(_TURNTABLE_ANGLE_COUNT)], axis=1)
