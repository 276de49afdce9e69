"""Orthographic and perspective projection to image coordinates.

Pixel (row, column) covers x from `column` to `column + 1` and y from `row` to `row + 1`, top row first.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array, normalise_vectors

# Rotations from a mesh's frame to Blender's, by the mesh's up axis. The rows are its right, back and up vectors.
UP_AXIS_ROTATIONS = {
    "Z": np.eye(3),
    "Y": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "X": np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]]),
}
# Blender's named views, as directions toward the viewer.
VIEW_DIRECTIONS = {
    "front": (0, -1, 0),
    "side": (1, 0, 0),
    "top": (0, 0, 1),
    "back": (0, 1, 0),
    "left": (-1, 0, 0),
    "bottom": (0, 0, -1),
}


def compute_view_rotation(view_direction: Array | tuple[float, float, float], up_axis: str = "Z") -> Array:
    """Return a `Camera.rotation` in the frame of a mesh with this `up_axis`.

    `view_direction` points toward the viewer, in Blender's frame.
    """
    direction = normalise_vectors(np.array(view_direction, float))
    right = normalise_vectors(np.cross([0, 0, 1.0], direction)) if direction[:2].any() else np.array([1.0, 0, 0])
    return np.stack([right, np.cross(direction, right), direction]) @ UP_AXIS_ROTATIONS[up_axis]


@dataclass(frozen=True, eq=False)
class Camera:
    """An orthographic or perspective camera.

    Attributes:
        rotation: (3, 3) with rows right, up and toward the viewer.
        target: (3,) the point that projects to the image centre.
        scale: pixels per unit, at `target`.
        image_shape: (height, width) in pixels.
        distance: from the eye to `target`. Infinite for an orthographic camera.
    """

    rotation: Array
    target: Array
    scale: float
    image_shape: tuple[int, int]
    distance: float = math.inf

    @classmethod
    def from_points(
        cls, points: Array, rotation: Array, image_shape: tuple[int, int], fill_fraction: float = 0.9
    ) -> Self:
        """Return the orthographic camera in which (N, 3) `points` are centred and span `fill_fraction` of the image."""
        rotated_points = points @ rotation.T
        lower_bound: Array = np.asarray(np.nanmin(rotated_points, axis=0))
        upper_bound: Array = np.asarray(np.nanmax(rotated_points, axis=0))
        units_per_pixel = float(((upper_bound - lower_bound)[:2] / image_shape[::-1]).max()) or 1.0
        return cls(rotation, (lower_bound + upper_bound) / 2 @ rotation, fill_fraction / units_per_pixel, image_shape)

    def project_points(self, points: Array) -> Array:
        """Return (N, 3) x, y and depth, in pixels. Depth grows away from the viewer, and planes project to planes."""
        # A (3, N) layout makes numpy's inner loops long.
        axes = self.rotation * [[1], [-1], [-1]]
        camera_points = axes @ points.T - (axes @ self.target)[:, None]
        camera_points *= self.scale / np.maximum(1 + camera_points[2] / self.distance, 1e-3)
        return (camera_points + np.array([[self.image_shape[1] / 2], [self.image_shape[0] / 2], [0]])).T

    def unproject_pixels(self, pixels: Array) -> Array:
        """Return the (N, 3) points that `project_points` maps to `pixels`."""
        offsets = (pixels - [self.image_shape[1] / 2, self.image_shape[0] / 2, 0]) * [1, -1, -1] / self.scale
        return offsets / (1 + offsets[:, 2:] / self.distance) @ self.rotation + self.target

    def compute_view_directions(self, points: Array) -> Array:
        """Return (N, 3) unit vectors from `points` to the eye."""
        return normalise_vectors(self.rotation[2] + (self.target - points) / self.distance)
