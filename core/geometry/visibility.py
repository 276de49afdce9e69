"""Multi-view z-buffer visibility: finds surfaces that no scanner sees, such as teeth behind closed lips."""

import numpy as np

from ..arrays import Array
from .clean import CleanedMesh
from .closest import build_kdtree
from .point_cloud import OrientedPointCloud
from .primitives import sphere

_VIEW_COUNT = 24
# A point is occluded if it is visible in less than this fraction of the views that it faces.
_OCCLUDED_VISIBILITY = 0.15
# Below this fraction, it lies too deep in a cavity to be scanned.
_SCANNABLE_VISIBILITY = 0.25
# An open component below this fraction of the area is a small sheet, such as an eyelash.
_SMALL_SHEET_FRACTION = 0.02


def find_occluded_points(cloud: OrientedPointCloud, min_visibility: float = _OCCLUDED_VISIBILITY) -> Array:
    """Return (N,) whether each of the dense, uniform samples in `cloud` is occluded by the others."""
    pixel_size = 2 * np.sqrt(cloud.areas.mean())
    points = cloud.points.astype(np.float32)
    visible_counts = np.zeros(len(points))
    facing_counts = np.zeros(len(points))
    for direction in sphere(_VIEW_COUNT).vertices[: _VIEW_COUNT // 2]:
        axes = np.linalg.svd(direction[None])[2]
        depths, x, y = (axes / pixel_size).astype(np.float32) @ points.T
        columns, rows = ((values - values.min()).astype(np.intp) for values in (x, y))
        pixels = columns * (rows.max() + 1) + rows
        cosines = cloud.normals @ axes[0]
        for sign in (1, -1):
            z_buffer = np.full(pixels.max() + 1, -np.inf, np.float32)
            np.maximum.at(z_buffer, pixels, sign * depths)
            is_facing = sign * cosines > 0.5
            facing_counts += is_facing
            visible_counts += is_facing & (sign * depths > z_buffer[pixels] - 1.5)
    return visible_counts < min_visibility * facing_counts


def select_visible_points(cloud: OrientedPointCloud) -> OrientedPointCloud:
    """Return the samples that a scanner would see."""
    return cloud.select(~find_occluded_points(cloud, _SCANNABLE_VISIBILITY))


def find_occluded_vertices(surface: CleanedMesh, cloud: OrientedPointCloud) -> Array:
    """Return (V,) whether a scan from outside would lack each vertex of `surface`, which `cloud` samples.

    A minor component is occluded as a whole if most of it is, as an eyeball is, or if it is a small sheet.
    """
    mesh = surface.mesh
    labels = surface.component_labels
    normal_scale = 2 * np.sqrt(cloud.areas.mean())
    tree = build_kdtree(cloud.embed_with_normals(normal_scale))
    neighbours = tree.query(np.hstack([mesh.vertices, normal_scale * mesh.vertex_normals]), 5)[1]
    occlusion = find_occluded_points(cloud, _SCANNABLE_VISIBILITY)[neighbours].mean(axis=1)
    areas = np.bincount(labels, mesh.vertex_areas)
    is_internal = np.bincount(labels, mesh.vertex_areas * occlusion) > 0.5 * areas
    is_open = np.bincount(labels[surface.edges.boundary_edges[:, 0]], minlength=len(areas)) > 0
    is_small_sheet = is_open & (areas < _SMALL_SHEET_FRACTION * areas.sum())
    return ((is_internal | is_small_sheet) & (areas < areas.max()))[labels] | (occlusion > 0.7)
