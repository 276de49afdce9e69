"""Z-buffer rasterisation and shading of triangle meshes."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..arrays import Array, dot, expand_ranges, normalise_vectors
from .camera import Camera
from .colour import to_srgb
from .mesh import Mesh
from .surface_points import SurfacePoints

_FRAGMENTS_PER_BATCH = 1_000_000
# The linear grey of a mesh without colours.
_DEFAULT_ALBEDO = 0.55
# The direction toward the light, in the camera's frame.
_LIGHT_DIRECTION = normalise_vectors(np.array([-0.4, 0.5, 0.77]))
# A vertex is flat-shaded if the cosine between its normal and that of any of its faces is lower.
_MIN_SMOOTH_COSINE = 0.72


@dataclass(frozen=True, eq=False)
class Raster:
    """The face-index and depth buffers of `mesh` seen by `camera`.

    Attributes:
        face_indices: (H, W) the visible face at each pixel centre, or -1.
        depth: (H, W) as `Camera.project_points` defines it, or infinity.
    """

    mesh: Mesh
    camera: Camera
    face_indices: Array
    depth: Array

    @property
    def mask(self) -> Array:
        """(H, W) true at the pixels that the mesh covers."""
        return self.face_indices >= 0

    def compute_surface_points(self) -> SurfacePoints:
        """Return the perspective-correct surface point of each covered pixel, in the order of `image[mask]`."""
        rows, columns = np.nonzero(self.mask)
        face_indices = self.face_indices[rows, columns]
        corner_vertices = self.mesh.faces.take(face_indices, axis=0).T
        projected_vertices = np.ascontiguousarray(self.camera.project_points(self.mesh.vertices).T)
        x, y, z = (coordinates.take(corner_vertices) for coordinates in projected_vertices)
        x = x - (columns + 0.5)
        y = y - (rows + 0.5)
        weights = np.array([x[a] * y[b] - x[b] * y[a] for a, b in ((1, 2), (2, 0), (0, 1))])
        weights *= 1 - z / (self.camera.scale * self.camera.distance)
        return SurfacePoints(face_indices, (weights / weights.sum(axis=0)).T)

    def compute_normals(self, points: SurfacePoints) -> Array:
        """Return (N, 3) unit normals of the visible side at `points`: interpolated, except at sharp edges."""
        mesh = self.mesh
        smooth_normals = mesh.vertex_normals.take(mesh.faces, axis=0)
        flat_normals = mesh.face_normals[:, None]
        is_sharp = np.zeros(len(mesh.vertices), bool)
        is_sharp[mesh.faces[dot(smooth_normals, flat_normals) < _MIN_SMOOTH_COSINE]] = True
        # The same side is visible across a triangle, so one corner decides.
        view_directions = self.camera.compute_view_directions(mesh.vertices.take(mesh.faces[:, 0], axis=0))
        signs = np.where(dot(mesh.face_normals, view_directions) < 0, -1, 1)
        corner_normals = np.where(is_sharp[mesh.faces, None], flat_normals, smooth_normals) * signs[:, None, None]
        normals = np.einsum("nc,ncd->nd", points.weights, corner_normals.take(points.face_indices, axis=0))
        return normalise_vectors(normals)

    def is_visible(self, pixels: Array, depth_tolerance: float = 1.5) -> Array:
        """Return (N,) whether the projected points `pixels` (N, 3) pass the depth test at any of the 4 nearest pixels.

        `depth_tolerance` is in pixels.
        """
        height, width = self.face_indices.shape
        x, y = np.floor(pixels[:, :2] - 0.5).astype(int).T
        depths = [self.depth[np.clip(y + j, 0, height - 1), np.clip(x + i, 0, width - 1)] for i, j in np.ndindex(2, 2)]
        return pixels[:, 2] <= np.maximum.reduce(depths) + depth_tolerance


def rasterise_mesh(mesh: Mesh, camera: Camera) -> Raster:
    """Scan-convert every triangle, without back-face culling. Time grows with the faces and the pixels they cover."""
    height, width = camera.image_shape
    x, y, z = (camera.project_points(mesh.vertices).T - [[0.5], [0.5], [0]]).take(mesh.faces.T, axis=1)
    top = np.maximum(np.ceil(y.min(axis=0)), 0)
    bottom = np.minimum(np.floor(y.max(axis=0)), height - 1)
    left = np.maximum(np.ceil(x.min(axis=0)), 0)
    right = np.minimum(np.floor(x.max(axis=0)), width - 1)
    double_areas = (x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])
    drawn_faces = np.flatnonzero((top <= bottom) & (left <= right) & (np.abs(double_areas) > 1e-9))
    cumulative_box_areas = np.cumsum(((bottom - top + 1) * (right - left + 1))[drawn_faces])
    batch_starts = np.flatnonzero(np.diff(cumulative_box_areas // _FRAGMENTS_PER_BATCH)) + 1

    face_buffer = np.full(height * width, -1, np.int32)
    depth_buffer = np.full(height * width, np.inf)
    for batch in np.split(drawn_faces, batch_starts):
        # A span is one pixel row of one face.
        batch_indices, span_rows = expand_ranges(top[batch], bottom[batch])
        span_faces = batch[batch_indices]
        xs = x.take(span_faces, axis=1)
        ys = y.take(span_faces, axis=1) - span_rows
        zs = z.take(span_faces, axis=1)
        span_areas = double_areas[span_faces]
        # Along a span, each barycentric coordinate is `intercept + slope * column`, and must be non-negative.
        intercepts = (xs[[1, 2, 0]] * ys[[2, 0, 1]] - xs[[2, 0, 1]] * ys[[1, 2, 0]]) / span_areas
        slopes = (ys[[1, 2, 0]] - ys[[2, 0, 1]]) / span_areas
        roots = -intercepts / np.where(slopes == 0, 1, slopes)
        first_columns = np.maximum(np.ceil(np.where(slopes > 0, roots, -1).max(axis=0) - 1e-7), left[span_faces])
        last_columns = np.minimum(np.floor(np.where(slopes < 0, roots, width).min(axis=0) + 1e-7), right[span_faces])
        span_indices, columns = expand_ranges(first_columns, last_columns)
        pixel_indices = span_rows[span_indices] * width + columns
        depths = (intercepts * zs).sum(axis=0)[span_indices] + (slopes * zs).sum(axis=0)[span_indices] * columns
        np.minimum.at(depth_buffer, pixel_indices, depths)
        is_nearest = depths == depth_buffer[pixel_indices]
        face_buffer[pixel_indices[is_nearest]] = span_faces[span_indices[is_nearest]]
    return Raster(mesh, camera, face_buffer.reshape(height, width), depth_buffer.reshape(height, width))


def downsample_image(image: Array, factor: int) -> Array:
    """Box-filter an (H, W, ...) `image` by `factor`. Incomplete blocks at the right and bottom are discarded."""
    height = image.shape[0] // factor
    width = image.shape[1] // factor
    row_sums = reduce(np.add, (image[start : height * factor : factor] for start in range(factor)))
    return reduce(np.add, (row_sums[:, start : width * factor : factor] for start in range(factor))) / factor**2


def render_shaded_image(mesh: Mesh, camera: Camera, supersampling: int = 2) -> Array:
    """Return an (H, W, 4) float32 sRGB image of `mesh`, in its colours or grey, on a transparent background.

    Each pixel averages `supersampling ** 2` samples.
    """
    height, width = camera.image_shape
    sample_shape = (height * supersampling, width * supersampling)
    raster = rasterise_mesh(mesh, replace(camera, scale=camera.scale * supersampling, image_shape=sample_shape))
    if not raster.mask.any():
        return np.zeros((height, width, 4), np.float32)
    points = raster.compute_surface_points()
    normals = raster.compute_normals(points) @ camera.rotation.T
    colours = points.interpolate_colours(mesh)
    albedo = [[_DEFAULT_ALBEDO]] * 3 if colours is None else colours.T
    irradiance = 0.12 + 0.25 * np.abs(normals[:, 2]) + 0.7 * np.maximum(normals @ _LIGHT_DIRECTION, 0)
    channels = np.zeros((4, raster.mask.size), np.float32)
    covered_indices = np.flatnonzero(raster.mask)
    for channel, values in zip(channels, [*(irradiance * albedo), 1], strict=True):
        channel[covered_indices] = values
    image = downsample_image(channels.T.reshape(*sample_shape, 4), supersampling)
    alpha = np.maximum(image[..., 3:], 1e-6)
    linear_colours = image[..., :3] / alpha
    image[..., :3] = to_srgb(linear_colours)
    return image
