"""Image-space rendering of line drawings from depth and normal buffers, for training data."""

import numpy as np
from scipy import ndimage

from ...arrays import Array, dot
from ...geometry.camera import Camera
from ...geometry.mesh import Mesh
from ...geometry.raster import rasterise_mesh
from ..drawing import splat_points

# Angle in radians between the normals of adjacent pixels above which there is a crease, at an image size of 256.
_MIN_CREASE_ANGLE = 0.16
# Maximum amplitude of the stroke jitter, as a fraction of the image size.
_JITTER_AMPLITUDE = 0.004
# Correlation length of the stroke jitter, as a fraction of the image size.
_JITTER_LENGTH_SCALE = 0.1


def render_line_drawing(mesh: Mesh, camera: Camera, rng: np.random.Generator | None = None) -> Array:
    """Render silhouettes, suggestive contours, ridges and valleys as an (H, W) image, 0 for lines and 1 for background.

    With `rng`, the lines are jittered and have gaps, and each type of interior line is sometimes omitted.
    """
    raster = rasterise_mesh(mesh, camera)
    normals = np.zeros((*camera.image_shape, 3), np.float32)
    normals[raster.mask] = raster.compute_normals(raster.compute_surface_points()) @ camera.rotation.T
    depth = np.where(raster.mask, raster.depth, 1e6)
    interior_lines = [_find_suggestive_contours(normals, raster.mask), _find_creases(normals, raster.mask)]
    if rng is not None:
        interior_lines = [line_points for line_points in interior_lines if rng.random() < 0.8]
    points = np.concatenate([_find_silhouettes(depth, normals), *interior_lines])
    if rng is not None:
        points = _jitter_points(points, max(camera.image_shape), rng)
    return 1 - np.minimum(1.5 * splat_points(points[:, ::-1], camera.image_shape), 1)


def _jitter_points(points: Array, image_size: int, rng: np.random.Generator) -> Array:
    """Displace and drop (N, 2) `points` by three smooth noise fields, each a sum of 8 random sinusoids."""
    frequencies = rng.normal(0, np.repeat([1, 1, 4], 8) / (_JITTER_LENGTH_SCALE * image_size), (2, 24))
    sinusoids = np.sin(points @ frequencies + rng.uniform(0, 7, 24))
    noise = sinusoids.reshape(-1, 3, 8).sum(axis=2) / 2
    displaced_points = points + noise[:, :2] * _JITTER_AMPLITUDE * image_size * rng.random()
    return displaced_points[noise[:, 2] < rng.uniform(1.5, 3)]


def _get_pixel_edge_midpoints(bottom_edge_mask: Array, right_edge_mask: Array) -> Array:
    """Return the (N, 2) x and y of the midpoints of the masked bottom and right pixel edges."""
    bottom_midpoints = np.argwhere(bottom_edge_mask)[:, ::-1] + [0.5, 1]
    right_midpoints = np.argwhere(right_edge_mask)[:, ::-1] + [1, 0.5]
    return np.concatenate([bottom_midpoints, right_midpoints])


def _find_silhouettes(depth: Array, normals: Array) -> Array:
    """Return (N, 2) points at depth discontinuities that exceed the surface slope."""
    lateral_components = np.abs(normals[..., :2]).sum(axis=2)
    facing_components = np.maximum(normals[..., 2], 0.05)
    slope = lateral_components / facing_components
    return _get_pixel_edge_midpoints(
        np.abs(np.diff(depth, axis=0)) > 1.5 + 1.5 * np.maximum(slope[1:], slope[:-1]),
        np.abs(np.diff(depth, axis=1)) > 1.5 + 1.5 * np.maximum(slope[:, 1:], slope[:, :-1]),
    )


def _find_suggestive_contours(normals: Array, mask: Array) -> Array:
    """Return (N, 2) points in deep valleys of the cosine between normal and view direction (DeCarlo et al., 2003)."""
    cosines = np.where(mask, normals[..., 2], 0)
    is_valley = np.zeros_like(mask)
    for axis in (0, 1):
        adjacent_minimum = np.minimum(np.roll(cosines, 1, axis), np.roll(cosines, -1, axis))
        distant_minimum = np.minimum(np.roll(cosines, 3, axis), np.roll(cosines, -3, axis))
        is_valley |= (cosines <= adjacent_minimum) & (cosines < distant_minimum - 0.12)
    return np.argwhere(is_valley & mask)[:, ::-1] + 0.5


def _find_creases(normals: Array, mask: Array) -> Array:
    """Return (N, 2) points of ridges and valleys inside `mask`: local maxima of the angle between adjacent normals."""
    min_angle = _MIN_CREASE_ANGLE * 256 / max(mask.shape)
    edge_masks = []
    for axis_normals, axis_mask in ((normals, mask), (normals.swapaxes(0, 1), mask.T)):
        angles = np.arccos(np.clip(dot(axis_normals[1:], axis_normals[:-1]), -1, 1))
        is_local_maximum = angles >= ndimage.maximum_filter1d(angles, 5, axis=0)
        edge_masks.append(is_local_maximum & (angles > min_angle) & axis_mask[1:] & axis_mask[:-1])
    return _get_pixel_edge_midpoints(edge_masks[0], edge_masks[1].T)
