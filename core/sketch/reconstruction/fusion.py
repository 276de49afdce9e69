"""Fusion of the 12 maps into an oriented point cloud, and Poisson surface reconstruction, in the network's frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from ...arrays import Array, dot, normalise_vectors
from ...errors import InputError
from ...geometry.camera import Camera
from ...geometry.closest import build_kdtree
from ...geometry.isosurface import extract_isosurface
from ...geometry.mesh import Mesh
from ...geometry.topology import find_edges, label_components
from ..drawing import splat_points
from .maps import MultiViewMaps, create_map_cameras

_MIN_POINT_COUNT = 30
_NEIGHBOUR_COUNT = 16
# Mask probability above which a pixel yields a point. It is low because predictions for thin parts are uncertain.
_MIN_FOREGROUND_PROBABILITY = 0.4
# Mask probability up to which a pixel is free space. It is low so that thin parts are not carved away.
_MAX_BACKGROUND_PROBABILITY = 0.1
# Number of views in whose free space a point may lie without being rejected.
_MAX_FREE_SPACE_VIOLATIONS = 3
# Maximum number of grid cells along the longest side of the point cloud.
_MAX_GRID_RESOLUTION = 192
_MIN_THICKNESS_CELLS = 2.0
# Distance from the nearest point beyond which the isosurface is trimmed.
_MAX_SUPPORT_DISTANCE_CELLS = 6


@dataclass(frozen=True, eq=False)
class FusedPointCloud:
    """(N, 3) `points` with outward unit `normals`, unprojected from pixels of side `spacing`."""

    points: Array
    normals: Array
    spacing: float


def fuse_maps(maps: MultiViewMaps) -> FusedPointCloud:
    """Unproject all maps, reject the points that violate free space in other views, and denoise the rest."""
    cameras = create_map_cameras(maps.depth.shape[-1])
    pixel_size = 1 / cameras[0].scale
    foreground_masks = maps.mask > _MIN_FOREGROUND_PROBABILITY
    view_clouds = []
    for camera, depth, normals, mask in zip(cameras, maps.depth, maps.normals, foreground_masks, strict=True):
        pixels = np.column_stack([np.argwhere(mask)[:, ::-1] + 0.5, depth[mask] / pixel_size])
        view_clouds.append([camera.unproject_pixels(pixels), normals[mask] @ camera.rotation])
    points, normals = np.concatenate(view_clouds, axis=1)

    is_consistent = _count_free_space_violations(points, maps, cameras, pixel_size) <= _MAX_FREE_SPACE_VIOLATIONS
    points = points[is_consistent]
    normals = normals[is_consistent]
    if len(points) < _MIN_POINT_COUNT:
        raise InputError(
            f"drawings: the network predicts {len(points)} surface points, expected at least {_MIN_POINT_COUNT}; "
            "train it for more steps, or on shapes like those drawn"
        )

    # Searching by position and normal keeps the two sides of a thin part separate.
    features = np.hstack([points, 2 * pixel_size * normals])
    distances, neighbour_indices = build_kdtree(features).query(features, _NEIGHBOUR_COUNT)
    weights = np.exp(-((distances / (1.5 * pixel_size)) ** 2))
    weights /= weights.sum(axis=1, keepdims=True)
    normals = normalise_vectors(np.einsum("nk,nkd->nd", weights, normals[neighbour_indices]))
    for _ in range(2):
        centroids = np.einsum("nk,nkd->nd", weights, points[neighbour_indices])
        points = points + normals * dot(centroids - points, normals)[:, None]
    return FusedPointCloud(points, normals, pixel_size)


def _count_free_space_violations(
    points: Array, maps: MultiViewMaps, cameras: Sequence[Camera], pixel_size: float
) -> Array:
    """Return (N,) counts of the views in which a point lies outside the mask or in front of the surface."""
    counts = np.zeros(len(points))
    for camera, depth, mask in zip(cameras, maps.depth, maps.mask, strict=True):
        x, y, z = camera.project_points(points).T
        pixel_depth = np.where(mask > _MAX_BACKGROUND_PROBABILITY, depth / pixel_size, np.inf)
        min_depth = ndimage.minimum_filter(pixel_depth, 3)
        counts += z < ndimage.map_coordinates(min_depth, [y - 0.5, x - 0.5], order=0, mode="nearest") - 1
    return counts


def reconstruct_surface(cloud: FusedPointCloud) -> Mesh:
    """Mesh `cloud` by FFT Poisson reconstruction (Kazhdan, 2005), without unsupported parts and small components."""
    extent = np.ptp(cloud.points, axis=0)
    cell_size = max(0.6 * cloud.spacing, extent.max() / _MAX_GRID_RESOLUTION)
    grid_shape = [fft.next_fast_len(int(length / cell_size) + 16) for length in extent]
    origin = cloud.points.min(axis=0) + (extent - cell_size * np.array(grid_shape)) / 2
    grid_points = _thicken_sheets((cloud.points - origin) / cell_size, cloud.normals)
    surface = extract_isosurface(_compute_implicit_function(grid_points, cloud.normals, grid_shape))

    is_supported = build_kdtree(grid_points).query(surface.vertices + 0.5)[0] < _MAX_SUPPORT_DISTANCE_CELLS
    faces = surface.faces[is_supported[surface.faces].all(axis=1)]
    face_labels = label_components(find_edges(faces).vertices, len(is_supported))[faces[:, 0]]
    component_sizes = np.bincount(face_labels)
    faces = faces[component_sizes[face_labels] > 0.01 * component_sizes.max()]
    vertex_indices, faces = np.unique(faces, return_inverse=True)
    return Mesh(origin + cell_size * (surface.vertices[vertex_indices] + 0.5), faces.reshape(-1, 3), name="prediction")


def _compute_implicit_function(grid_points: Array, normals: Array, grid_shape: Sequence[int]) -> Array:
    """Solve the Poisson equation for a grid that is negative inside the shape and positive outside it."""
    features = np.hstack([grid_points, 2 * normals])
    areas = build_kdtree(features).query(features, _NEIGHBOUR_COUNT)[0][:, -1].clip(1, 4) ** 2

    axis_frequencies = [fft.fftfreq(grid_shape[0]), fft.fftfreq(grid_shape[1]), fft.rfftfreq(grid_shape[2])]
    frequencies = np.meshgrid(*axis_frequencies, indexing="ij", sparse=True)
    spectra = (fft.rfftn(splat_points(grid_points, grid_shape, component * areas)) for component in normals.T)
    squared_frequency = sum(frequency**2 for frequency in frequencies)
    divergence = sum(frequency * spectrum for frequency, spectrum in zip(frequencies, spectra, strict=True))
    low_pass_filter = np.exp(-10 * squared_frequency)
    values = fft.irfftn(-1j * divergence * low_pass_filter / np.maximum(squared_frequency, 1e-12), grid_shape)

    # The isovalue drifts where the sampling is non-uniform, so it is averaged locally.
    point_values = ndimage.map_coordinates(values, (grid_points - 0.5).T, order=1)
    mean_value = np.average(point_values, weights=areas)
    drift = ndimage.gaussian_filter(splat_points(grid_points, grid_shape, areas * (point_values - mean_value)), 3)
    density = ndimage.gaussian_filter(splat_points(grid_points, grid_shape, areas), 3)
    return values - mean_value - drift / (density + 0.02 * density.max())


def _thicken_sheets(grid_points: Array, normals: Array) -> Array:
    """Separate the two sides of each thin sheet, whose opposite normals would otherwise cancel on the grid."""
    tree = build_kdtree(np.hstack([grid_points, 4 * normals]))
    distances, opposite_indices = tree.query(np.hstack([grid_points, -4 * normals]))
    thickness = dot(grid_points - grid_points[opposite_indices], normals)
    # A clearly negative thickness means two surfaces that face each other across a gap.
    is_sheet = (distances < 4) & (thickness > -0.6 * _MIN_THICKNESS_CELLS)
    return grid_points + normals * (is_sheet * np.maximum(_MIN_THICKNESS_CELLS - thickness, 0) / 2)[:, None]
