"""The benchmark suites, and a registration error metric that is independent of Morphwright's geometry code."""

from functools import cache

import igl
import numpy as np
import trimesh

from morphwright.core.geometry.colour import to_linear
from morphwright.core.geometry.mesh import Mesh


@cache
def load_suite_mesh(suite_directory, mesh_index):
    """Return a suite's mesh and its ground-truth marker positions."""
    loaded = trimesh.load(suite_directory / f"{mesh_index:02d}.ply", process=False)
    colours = to_linear(loaded.visual.vertex_colors[:, :3] / 255) if loaded.visual.kind == "vertex" else None
    mesh = Mesh(np.array(loaded.vertices), np.array(loaded.faces), colours, f"{mesh_index:02d}.ply")
    return mesh, np.load(suite_directory / "markers.npz")[f"{mesh_index:02d}"].astype(float)


def transfer_markers(template, markers, vertices):
    """Return the positions of the template's `markers` after it is deformed to `vertices`."""
    faces = template.faces.astype(np.int64)
    _, face_indices, closest_points = igl.point_mesh_squared_distance(markers, template.vertices, faces)
    marker_faces = faces[face_indices]
    weights = trimesh.triangles.points_to_barycentric(template.vertices[marker_faces], closest_points)
    return np.einsum("nc,ncd->nd", np.nan_to_num(weights, nan=1 / 3), vertices[marker_faces])


def compute_marker_errors(suite_directory, vertices, expected_markers):
    """Return each marker's distance from `expected_markers`, as a percentage of the template's diagonal."""
    template, markers = load_suite_mesh(suite_directory, 0)
    actual_markers = transfer_markers(template, markers, vertices)
    return 100 * np.linalg.norm(actual_markers - expected_markers, axis=1) / template.diagonal
