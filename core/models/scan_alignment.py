"""The transform of an example's original scan into the model's frame."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..geometry.closest import SurfaceIndex, build_kdtree
from ..geometry.mesh import Mesh
from ..geometry.similarity import Similarity, compute_centroid_and_radius
from .model import MorphableModel

_SAMPLE_COUNT = 1000
# These are fractions of the diagonal. Landmarks are digitised less exactly than a surface is registered.
_SURFACE_TOLERANCE = 0.002
_LANDMARK_TOLERANCE = 0.02


def compute_scan_transform(model: MorphableModel, index: int, *, keep_size: bool = False) -> Similarity:
    """Return the transform from the frame of example `index` to the model's. With `keep_size`, its scale is 1."""
    example = model.examples[index]
    transform = example.pose.inverse()
    if not keep_size:
        return transform
    pivot = compute_centroid_and_radius(example.vertices, model.mean.vertex_areas)[0]
    if model.floor:
        pivot = pivot - model.floor.compute_heights(pivot) * model.floor.normal
    return Similarity(transform.rotation, 1.0, pivot - transform.rotation @ example.pose(pivot))


def align_scan(model: MorphableModel, scan: Mesh, transform: Similarity, *, keep_size: bool = False) -> Mesh:
    """Return `scan` under `transform`, with the model's `frame`. After a reflection, its faces still point outward."""
    frame = replace(model.mean.frame, up=model.up)
    if keep_size:
        frame = replace(frame, metres_per_unit=scan.frame.metres_per_unit)
    mesh = replace(scan.with_vertices(transform(scan.vertices)), frame=frame)
    return mesh.reverse_winding() if transform.is_reflection else mesh


def check_scan_matches(model: MorphableModel, index: int, scan: Mesh) -> None:
    """Raise `InputError` unless example `index` lies on `scan`, which may have another resolution than at the build."""
    example = model.examples[index]
    indices = np.arange(len(example.vertices)) if example.guessed is None else np.flatnonzero(~example.guessed)
    indices = indices[:: 1 + len(indices) // _SAMPLE_COUNT]
    if not len(indices):
        return
    diagonal = model.mean.diagonal * example.pose.scale
    distance = _compute_median_distance(example.registered[indices], scan) / diagonal
    recorded_distance = 0.0 if example.distances is None else float(np.median(example.distances[indices]))
    tolerance = _SURFACE_TOLERANCE if len(model.mean.faces) else _LANDMARK_TOLERANCE
    if distance > 2 * max(recorded_distance, example.fit.distance) + tolerance:
        raise InputError(
            f"{scan.name}: lies {distance:.1%} of the diagonal from the model's example {example.name}, "
            "so it is another scan, or has changed since the build"
        )


def _compute_median_distance(points: Array, scan: Mesh) -> float:
    """Return the median distance from (N, 3) `points` to `scan`. For a point cloud, subtract its point spacing."""
    finite_mask = np.isfinite(scan.vertices).all(axis=1)
    faces = scan.faces[finite_mask[scan.faces].all(axis=1)]
    if len(faces):
        surface = Mesh(np.where(finite_mask[:, None], scan.vertices, 0), faces)
        return float(np.median(SurfaceIndex(surface).find_closest_points(points)[1]))
    cloud = scan.vertices[finite_mask]
    if len(cloud) < 2:
        raise InputError(f"{scan.name}: has no surface")
    tree = build_kdtree(cloud)
    distances, nearest_indices = tree.query(points)
    spacings = tree.query(cloud[nearest_indices], 2)[0][:, 1]
    return float(np.median(distances) - np.median(spacings))
