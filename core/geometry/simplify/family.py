"""Decimation of a family of shapes with one topology to a subset of its vertices."""

import math
from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ..clean import find_first_equal_rows, weld_vertices
from ..closest import sample_farthest_points
from ..mesh import Mesh, PolygonData
from ..parts import label_part_vertices
from . import DEFAULT_EVENNESS
from .costs import AccumulatedQuadrics
from .half_edges import HalfEdgeState
from .passes import compute_component_costs, run_passes
from .subset import MeshSubset, create_subset

# The cost of an attribute that slides along the surface, relative to that of moving the surface as far.
_ATTRIBUTE_WEIGHT = 0.03
# The attributes are projected to this many dimensions, as a quadric's size is quadratic in their number.
_ATTRIBUTE_DIMENSION = 8
# The number of shapes in which no face may flip.
_CHECKED_SHAPE_COUNT = 8
_PROBE_VERTEX_COUNT = 300
# Polygon attributes whose borders are kept.
_SEAM_FACE_DATA = "material_index"


def decimate_family(mesh: Mesh, shapes: Sequence[Array], max_faces: int, attributes: Array) -> MeshSubset:
    """Return at most `max_faces` triangles that approximate `mesh` and all its other (V, 3) `shapes`.

    The (V, k) `attributes`, such as skin weights, are interpolated as well as possible. They are scaled as lengths, in
    square roots of the area. No part is removed, or welded to another.
    """
    scale = math.sqrt(mesh.face_areas.sum())
    if not 0 < scale < math.inf:
        raise InputError(f"{mesh.name}: has no surface to simplify")
    centre = mesh.vertices.mean(axis=0)
    all_points = [np.ascontiguousarray((shape - centre).T) / scale for shape in (mesh.vertices, *shapes)]
    part_labels = label_part_vertices(mesh)
    separated_vertices = mesh.vertices + 2 * mesh.diagonal * part_labels[:, None]
    representatives, is_distinct, _ = weld_vertices(separated_vertices, mesh.faces)
    corner_wedges = _label_wedges(mesh.polygons, representatives)
    wedge_corners = np.unique(corner_wedges, return_index=True)[1]
    wedge_vertices = representatives[mesh.polygons.corner_vertices[wedge_corners]]
    wedge_faces = np.ascontiguousarray(corner_wedges[mesh.polygons.triangles[is_distinct]].T)
    faces = wedge_vertices[wedge_faces]

    vertex_attributes = _reduce_attributes(all_points, attributes)
    wedge_points = np.vstack([vertex_attributes[:, wedge_vertices], _scale_uvs(mesh)[wedge_corners].T])
    component_costs = compute_component_costs(all_points[0], faces, mesh.face_areas[is_distinct] / scale**2)
    for label in np.unique(part_labels):
        in_part = part_labels == label
        component_costs[in_part & (component_costs == component_costs[in_part].max())] = np.inf
    stride = 1 + len(mesh.vertices) // _PROBE_VERTEX_COUNT
    probes = np.array([points[:, ::stride].ravel() for points in all_points])
    checked_indices = sample_farthest_points(probes, _CHECKED_SHAPE_COUNT).tolist()
    state = HalfEdgeState(
        [AccumulatedQuadrics(points, faces, DEFAULT_EVENNESS) for points in all_points],
        [all_points[index] for index in dict.fromkeys(checked_indices)],
        # The cost is proportional to the fourth power of the scale.
        AccumulatedQuadrics(_ATTRIBUTE_WEIGHT**0.25 * wedge_points, wedge_faces, DEFAULT_EVENNESS),
        wedge_vertices,
        wedge_faces,
        np.flatnonzero(is_distinct),
        component_costs,
    )
    state = run_passes(state, max_faces, DEFAULT_EVENNESS, lambda _: None)
    if state.faces.shape[1] > max_faces:
        raise InputError(f"max faces: {mesh.name} needs at least {state.faces.shape[1]} triangles, got {max_faces}")
    return create_subset(mesh, state, corner_wedges, representatives)


def _label_wedges(layout: PolygonData, representatives: Array) -> Array:
    """Return (C,) labels from 0, which are equal where corners have the same welded vertex, UVs and material."""
    columns = [representatives[layout.corner_vertices]]
    columns += [np.nan_to_num(values).round(5) for values in layout.corner_data.values() if values.shape[1:] == (2,)]
    if _SEAM_FACE_DATA in layout.face_data:
        columns.append(layout.face_data[_SEAM_FACE_DATA][layout.corner_polygon_indices])
    return np.unique(find_first_equal_rows(np.column_stack(columns)), return_inverse=True)[1]


def _reduce_attributes(all_points: Sequence[Array], attributes: Array) -> Array:
    """Return (D, V) the first shape, and a random projection of `attributes` and of the other shapes' offsets.

    The offsets count because a texture slides in any shape whose offsets are interpolated poorly.
    """
    offsets = [(points - all_points[0]) / math.sqrt(len(all_points)) for points in all_points[1:]]
    rows = np.vstack([*offsets, attributes.T])
    projection = np.random.default_rng(0).normal(0, _ATTRIBUTE_DIMENSION**-0.5, (_ATTRIBUTE_DIMENSION, len(rows)))
    return np.vstack([all_points[0], projection @ rows])


def _scale_uvs(mesh: Mesh) -> Array:
    """Return the (C, 2) UVs that the textures use, scaled to unit area, or a (C, 0) array."""
    uvs = mesh.polygons.get_uv_map(mesh.texture_blend.uv_name if mesh.texture_blend else "")
    if uvs is None:
        return np.zeros((len(mesh.polygons.corner_vertices), 0))
    uvs = np.nan_to_num(uvs).astype(float)
    corners = uvs[mesh.polygons.triangles]
    area = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / 2
    return uvs / (math.sqrt(area) or 1)
