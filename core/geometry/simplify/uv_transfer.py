"""Transfer of UV maps and materials from a mesh to its decimation, whose triangles may straddle the seams."""

from dataclasses import replace

import numpy as np

from ...arrays import Array, compute_norms
from ..closest import SurfaceIndex
from ..mesh import Mesh
from ..surface_points import SurfacePoints

# The fractions of the way from a triangle's centroid to its corner at which a seam is searched for.
_PATH_FRACTIONS = (0.2, 0.4, 0.55, 0.7, 0.8, 0.9, 0.97, 1.0)
# A step crosses a seam if its UV differs from the linear prediction by more than this multiple of the predicted step.
_MAX_DIRECT_ERROR = 0.3
_MAX_STEP_ERROR = 1.5


def transfer_uvs_and_materials(decimated: Mesh, source: Mesh) -> Mesh:
    """Return the triangle mesh `decimated` with the UV maps and the materials of `source`, if it has any.

    A triangle takes the material and the UV island that are closest to its centroid.
    """
    layout = source.polygons
    if not layout.corner_data and not layout.materials:
        return decimated
    is_valid = np.isfinite(source.face_areas) & (source.face_areas > 0)
    layout = replace(layout, triangles=layout.triangles[is_valid])
    surface = Mesh(np.nan_to_num(source.vertices), layout.faces, layout=layout)
    index = SurfaceIndex(surface)
    centroid_points = index.find_closest_points(decimated.polygon_centres)[0]
    polygon_indices = layout.corner_polygon_indices[layout.triangles[centroid_points.face_indices, 0]]
    face_data = {name: values[polygon_indices] for name, values in layout.face_data.items() if name != "sharp_face"}
    corner_data = {}
    if layout.corner_data:
        points = _find_corner_points(index, decimated, centroid_points)
        for name, values in layout.corner_data.items():
            corner_data[name] = points.interpolate_values(layout.triangles, values).astype(values.dtype)
    new_layout = replace(decimated.polygons, corner_data=corner_data, face_data=face_data, materials=layout.materials)
    return replace(decimated, layout=new_layout)


def _find_corner_points(index: SurfaceIndex, decimated: Mesh, centroid_points: SurfacePoints) -> SurfacePoints:
    """Return a point for each corner: the closest one, or the last one before a seam on the path from the centroid."""
    corner_vertices = decimated.faces.ravel()
    starts = centroid_points.select_points(np.arange(len(corner_vertices)) // 3)
    ends = index.find_closest_points(decimated.vertices)[0].select_points(corner_vertices)
    corners = np.flatnonzero(~_is_continuous(index.mesh, starts, ends, _MAX_DIRECT_ERROR))
    ends.face_indices[corners] = starts.face_indices[corners]
    ends.weights[corners] = starts.weights[corners]
    centroids = decimated.polygon_centres
    for fraction in _PATH_FRACTIONS:
        if not len(corners):
            break
        positions = (1 - fraction) * centroids[corners // 3] + fraction * decimated.vertices[corner_vertices[corners]]
        points = index.find_closest_points(positions)[0]
        is_continuous = _is_continuous(index.mesh, ends.select_points(corners), points, _MAX_STEP_ERROR)
        corners = corners[is_continuous]
        ends.face_indices[corners] = points.face_indices[is_continuous]
        ends.weights[corners] = points.weights[is_continuous]
    return ends


def _is_continuous(mesh: Mesh, starts: SurfacePoints, ends: SurfacePoints, max_error: float) -> Array:
    """Return (N,) whether the first UV map at `ends` continues that of the triangles of `starts`."""
    triangles = mesh.polygons.triangles
    uvs = next(iter(mesh.polygons.corner_data.values()))
    start_positions = mesh.vertices[mesh.faces[starts.face_indices]]
    start_uvs = uvs[triangles[starts.face_indices]]
    edges = start_positions[:, 1:] - start_positions[:, :1]
    jacobians = np.linalg.pinv(edges) @ (start_uvs[:, 1:] - start_uvs[:, :1])
    steps = ends.interpolate_positions(mesh) - starts.interpolate_positions(mesh)
    uv_steps = ends.interpolate_values(triangles, uvs) - starts.interpolate_values(triangles, uvs)
    errors = compute_norms(uv_steps - np.einsum("ni,nij->nj", steps, jacobians))
    uv_lengths = compute_norms(steps) * np.linalg.norm(jacobians, axis=(1, 2))
    return errors <= max_error * uv_lengths + 1e-6
