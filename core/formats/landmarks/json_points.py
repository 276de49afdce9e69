"""The JSON landmark formats of Wrap, Scalismo and Slicer, distinguished by their structure."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...geometry.mesh import Mesh, PolygonData
from ...geometry.surface_points import SurfacePoints
from ...landmarks.specimens import Specimen
from . import slicer
from .lines import get_file_stem


def parse_json_landmarks(path: Path, text: str, mesh: Mesh | None = None) -> list[Specimen]:
    """Parse one specimen. Wrap's barycentric points require the `mesh` that they refer to."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON ({error})") from error
    try:
        is_slicer = isinstance(document, dict) and "markups" in document
        specimen = slicer.parse_markups_json(path, document) if is_slicer else _parse_point_list(path, document, mesh)
    except InputError:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is not in the landmark format of Slicer, Wrap or Scalismo") from error
    if np.isinf(specimen.points).any():
        raise InputError(f"{path}: has an infinite coordinate")
    return [specimen]


def _parse_point_list(path: Path, document: Any, mesh: Mesh | None) -> Specimen:
    """Parse a Wrap or Scalismo document: an array of points, or an object of points keyed by name."""
    names = tuple(document) if isinstance(document, dict) else ()
    items = list(document.values()) if isinstance(document, dict) else document
    if not items:
        raise InputError(f"{path}: has no points")
    if not isinstance(items[0], dict):
        points = _evaluate_barycentric_points(path, np.array(items, float).reshape(len(items), 3), mesh)
    elif "coordinates" in items[0]:
        names = tuple(str(item["id"]) for item in items)
        points = np.array([item["coordinates"] for item in items], float)
    else:
        points = np.array([[item[axis] for axis in "xyz"] for item in items], float)
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise InputError(f"{path}: expected 2D or 3D points, got an array of shape {points.shape}")
    return Specimen(get_file_stem(path), points, names)


def _evaluate_barycentric_points(path: Path, rows: Array, mesh: Mesh | None) -> Array:
    """Return (P, 3) positions on `mesh` for Wrap's (P, 3) `rows` of triangle index, u and v."""
    face_indices, u, v = rows.T
    weights = np.stack([u, v, 1 - u - v], axis=1)
    if not ((face_indices % 1 == 0) & (weights > -0.01).all(axis=1)).all():
        raise InputError(f"{path}: expected Wrap's rows of triangle index, u and v; save Cartesian coordinates as CSV")
    if mesh is None:
        raise InputError(f"{path}: has Wrap's barycentric points; give the mesh that they refer to")
    # Wrap triangulates every polygon as a fan, which may differ from Blender's triangulation.
    faces = PolygonData.from_polygons(mesh.polygons.corner_counts, mesh.polygons.corner_vertices).faces
    if face_indices.min() < 0 or face_indices.max() >= len(faces):
        extreme_index = face_indices[np.abs(face_indices).argmax()]
        raise InputError(f"{path}: has triangle index {extreme_index:.0f}, but {mesh.name} has {len(faces)} triangles")
    return SurfacePoints(face_indices.astype(int), weights).interpolate_values(faces, mesh.vertices)
