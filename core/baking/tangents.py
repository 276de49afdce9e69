"""Shading normals and tangents at polygon corners, after Blender's and MikkTSpace's conventions."""

import numpy as np

from ..arrays import Array, cross, dot, normalise_vectors, project_to_tangent_plane, segment_sum
from ..geometry.clean import find_first_equal_rows
from ..geometry.mesh import Mesh
from ..geometry.topology import SEAM_SHARP_ANGLE, compute_edge_keys, find_edges, label_components

SHARP_ANGLE = np.radians(50)
"""The angle between face normals above which an edge is shaded sharp, in a mesh without `sharp_face` data."""


def compute_corner_normals(mesh: Mesh, *, welds_seams: bool = False) -> Array:
    """Return (C, 3) shading normals. With `welds_seams`, they are also smooth across nearly flat split edges."""
    layout = mesh.polygons
    face_polygons = layout.corner_polygon_indices[layout.triangles[:, 0]]
    polygon_normals = normalise_vectors(segment_sum(face_polygons, mesh.area_vectors, len(layout.corner_counts)))
    face_normals = polygon_normals[face_polygons]
    faces = find_first_equal_rows(mesh.vertices)[mesh.faces] if welds_seams else mesh.faces
    first, second = find_edges(faces).find_half_edge_pairs().T
    starts = layout.triangles.ravel()
    ends = np.roll(layout.triangles, -1, axis=1).ravel()
    vertices = layout.corner_vertices
    cosines = dot(face_normals[first // 3], face_normals[second // 3])
    is_seam = (vertices[starts[first]] != vertices[ends[second]]) | (vertices[ends[first]] != vertices[starts[second]])
    is_sharp = is_seam & (cosines < np.cos(SEAM_SHARP_ANGLE))
    if "sharp_face" in layout.face_data:
        is_flat = layout.face_data["sharp_face"][face_polygons].astype(bool)
        is_sharp |= is_flat[first // 3] | is_flat[second // 3]
    else:
        is_sharp |= cosines < np.cos(SHARP_ANGLE)
    if "sharp_edge" in layout.edge_data:
        sharp_edges = layout.edges[layout.edge_data["sharp_edge"] != 0]
        sharp_keys = compute_edge_keys(sharp_edges[:, 0], sharp_edges[:, 1], len(mesh.vertices))
        keys = compute_edge_keys(vertices[starts[first]], vertices[ends[first]], len(mesh.vertices))
        is_sharp |= np.isin(keys, sharp_keys)
    first = first[~is_sharp]
    second = second[~is_sharp]
    pairs = np.column_stack([np.r_[starts[first], ends[first]], np.r_[ends[second], starts[second]]])
    return _average_over_fans(mesh, label_components(pairs, len(vertices)), np.repeat(face_normals, 3, axis=0))


def compute_corner_tangents(mesh: Mesh, uvs: Array, normals: Array) -> Array:
    """Return (C, 4) unit tangents along u of the (C, 2) `uvs`, orthogonal to `normals`, and each bitangent's sign."""
    layout = mesh.polygons
    a, b, c = mesh.vertices[mesh.faces.T]
    first_edges, second_edges = np.nan_to_num(uvs[layout.triangles.T[1:]] - uvs[layout.triangles[:, 0]])
    face_signs = np.where(first_edges[:, 0] * second_edges[:, 1] < first_edges[:, 1] * second_edges[:, 0], -1, 1)
    directions = face_signs[:, None] * (second_edges[:, 1:] * (b - a) - first_edges[:, 1:] * (c - a))
    signs = np.ones(len(uvs))
    signs[layout.triangles] = face_signs[:, None]
    fan_labels = find_first_equal_rows(np.column_stack([layout.corner_vertices, uvs, normals.round(4), signs]))
    directions = project_to_tangent_plane(np.repeat(directions, 3, axis=0), normals[layout.triangles.ravel()])
    return np.column_stack([_average_over_fans(mesh, fan_labels, normalise_vectors(directions)), signs])


def orthonormalise_frames(frames: Array) -> tuple[Array, Array, Array]:
    """Return the tangents, bitangents and normals of (N, 7) interpolated `compute_corner_tangents` and normals."""
    normals = normalise_vectors(frames[:, 4:])
    tangents = normalise_vectors(project_to_tangent_plane(frames[:, :3], normals))
    return tangents, np.sign(frames[:, 3:4]) * cross(normals, tangents), normals


def _average_over_fans(mesh: Mesh, fan_labels: Array, vectors: Array) -> Array:
    """Return (C, 3) unit means of the (3 F, 3) `vectors`, weighted by angle, over corners with equal `fan_labels`."""
    corners = mesh.vertices[mesh.faces]
    edges = normalise_vectors(np.roll(corners, -1, axis=1) - corners)
    angles = np.arccos(np.clip(-dot(edges, np.roll(edges, 1, axis=1)), -1, 1)).reshape(-1, 1)
    sums = segment_sum(fan_labels[mesh.polygons.triangles.ravel()], angles * vectors, len(fan_labels))
    return normalise_vectors(sums)[fan_labels]
