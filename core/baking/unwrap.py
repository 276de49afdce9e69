"""A UV layout in which every point of a surface has its own texels: the artist's, or else a generated atlas."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, dot, normalise_vectors, segment_sum
from ..geometry.camera import Camera
from ..geometry.clean import find_first_equal_rows
from ..geometry.mesh import Mesh, PolygonData
from ..geometry.raster import rasterise_mesh
from ..geometry.shaders import UDIM_TILES_PER_ROW
from ..geometry.topology import find_edges, label_components

GENERATED_UV_NAME = "Morphwright"
"""The name of the UV map that is added to a mesh whose own cannot be baked into."""

type Tile = tuple[int, int]
"""The (u, v) origin of a unit square of UVs."""

_PROBE_SIZE = 512
_MAX_UDIM_ROW_COUNT = 10
# The fraction of a tile's texels that several faces may share.
_MAX_OVERLAP = 0.001
# At most the first fraction of the surface may have less than the second fraction of the mean texel density.
_MAX_SPARSE_FRACTION = 0.01
_SPARSE_DENSITY_RATIO = 0.02
# A chart is projected along one of these axes, which is the third row of its right-handed frame.
_CHART_FRAMES = np.array(
    [np.roll(np.eye(3), -1 - axis, axis=0) * [[sign], [1], [sign]] for axis in range(3) for sign in (1, -1)]
)
_SMOOTHING_PASSES = 6
# A polygon follows the axis of its smoothed normal unless the cosine with its own is lower.
_MIN_AXIS_COSINE = 0.5
_MAX_SPLIT_PASSES = 6
# In texels: the least width of a chart, and the least gap between charts.
_MIN_CHART_SIZE = 2
_MIN_CHART_GAP = 4


def find_bakeable_tiles(
    mesh: Mesh, uvs: Array | None, face_mask: Array, face_areas: Array, min_coverage: float
) -> list[Tile]:
    """Return the tiles of the (C, 2) `uvs` in which the faces of the (F,) `face_mask` lie.

    Return none if the faces overlap, cross a tile's border, have far too few texels for their (F,) `face_areas`, or
    cover a UV area below `min_coverage`.
    """
    if uvs is None or not np.isfinite(uvs).all():
        return []
    face_uvs = uvs[mesh.polygons.triangles[face_mask]]
    face_tiles = np.floor(face_uvs.mean(axis=1))
    face_uvs = face_uvs - face_tiles[:, None]
    tiles = np.unique(face_tiles, axis=0)
    is_udim = tiles.min() >= 0 and tiles[:, 0].max() < UDIM_TILES_PER_ROW and tiles[:, 1].max() < _MAX_UDIM_ROW_COUNT
    if not (is_udim or len(tiles) == 1) or np.abs(face_uvs - 0.5).max() > 0.501:
        return []
    uv_areas = np.abs(np.linalg.det(face_uvs[:, 1:] - face_uvs[:, :1])) / 2
    if not min_coverage <= uv_areas.sum() <= 1.01 * len(tiles):
        return []
    area_fractions = face_areas[face_mask] / face_areas[face_mask].sum()
    is_sparse = uv_areas / uv_areas.sum() < _SPARSE_DENSITY_RATIO * area_fractions
    if area_fractions[is_sparse].sum() > _MAX_SPARSE_FRACTION:
        return []
    for tile in tiles:
        tile_uvs = face_uvs[(face_tiles == tile).all(axis=1)]
        if len(_find_overlaps(tile_uvs, np.arange(len(tile_uvs)))) > _MAX_OVERLAP * _PROBE_SIZE**2:
            return []
    return [(int(u), int(v)) for u, v in tiles]


def add_generated_layout(mesh: Mesh, size: int, face_mask: Array, face_areas: Array) -> Mesh:
    """Return `mesh` with the UV map `GENERATED_UV_NAME`: `unwrap_mesh` of the whole polygons of the (F,) `face_mask`.

    The other polygons have UVs of 0. `face_areas` is (F,).
    """
    layout = mesh.polygons
    triangles = layout.triangles[face_mask]
    is_selected = np.isin(np.arange(len(layout.corner_counts)), layout.corner_polygon_indices[triangles])
    is_selected_corner = is_selected[layout.corner_polygon_indices]
    selection = PolygonData.from_polygons(layout.corner_counts[is_selected], layout.corner_vertices[is_selected_corner])
    selection = replace(selection, triangles=(np.cumsum(is_selected_corner) - 1)[triangles])
    uvs = np.zeros((len(is_selected_corner), 2), np.float32)
    selected_mesh = Mesh(mesh.vertices, selection.faces, layout=selection)
    uvs[is_selected_corner] = unwrap_mesh(selected_mesh, size, face_areas[face_mask])
    return replace(mesh, layout=replace(layout, corner_data={**layout.corner_data, GENERATED_UV_NAME: uvs}))


def unwrap_mesh(mesh: Mesh, size: int, face_areas: Array | None = None) -> Array:
    """Return (C, 2) UVs for a texture of `size` texels a side: planar projections of charts, packed in rows.

    A chart gets texels in proportion to the (F,) `face_areas`, which default to those of `mesh`.
    """
    layout = mesh.polygons
    corner_polygons = layout.corner_polygon_indices
    face_polygons = corner_polygons[layout.triangles[:, 0]]
    welded_faces = find_first_equal_rows(mesh.vertices)[mesh.faces]
    pairs = face_polygons[find_edges(welded_faces).find_half_edge_pairs() // 3]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    axes = _select_axes(segment_sum(face_polygons, mesh.area_vectors, len(layout.corner_counts)), pairs)
    positions = mesh.vertices[layout.corner_vertices]
    projected = np.einsum("cij,cj->ci", _CHART_FRAMES[axes[corner_polygons]], positions)
    projected_areas = np.abs(dot(mesh.area_vectors, _CHART_FRAMES[axes[face_polygons], 2]))
    face_areas = mesh.face_areas if face_areas is None else face_areas
    layers = np.zeros(len(axes), int)
    for _ in range(_MAX_SPLIT_PASSES):
        labels = (axes + len(_CHART_FRAMES) * layers)[pairs]
        charts = label_components(pairs[labels[:, 0] == labels[:, 1]], len(axes))
        sums = segment_sum(charts[face_polygons], np.column_stack([face_areas, projected_areas]), charts.max() + 1)
        # The regularisation bounds the scale of a degenerate chart.
        scales = np.sqrt(sums[:, 0] / (sums[:, 1] + 0.02 * sums[:, 0] + np.finfo(float).tiny))
        corner_charts = charts[corner_polygons]
        uvs = _pack_charts(projected[:, :2] * scales[corner_charts, None], corner_charts, size)
        # Where a chart overlaps itself, as a spiral does, the lower layer becomes another chart.
        overlaps = face_polygons[_find_overlaps(uvs[layout.triangles], projected[layout.triangles, 2].mean(axis=1))]
        overlaps = overlaps[overlaps[:, 0] != overlaps[:, 1]]
        if not len(overlaps):
            break
        layers[overlaps[:, 1]] += 1
    return uvs.astype(np.float32)


def _select_axes(area_vectors: Array, pairs: Array) -> Array:
    """Return the (P,) index in `_CHART_FRAMES` for polygons with (P, 3) `area_vectors` and (N, 2) adjacent `pairs`."""
    directions = _CHART_FRAMES[:, 2]
    normals = normalise_vectors(area_vectors)
    smoothed = normals
    for _ in range(_SMOOTHING_PASSES):
        neighbour_sums = segment_sum(pairs.ravel(), smoothed[pairs[:, ::-1].ravel()], len(normals))
        smoothed = normalise_vectors(smoothed + neighbour_sums)
    cosines = normals @ directions.T
    return np.where(cosines >= _MIN_AXIS_COSINE, smoothed @ directions.T, -2).argmax(axis=1)


def _pack_charts(coordinates: Array, corner_charts: Array, size: int) -> Array:
    """Return (C, 2) UVs in the unit square, for the (C, 2) `coordinates` of each corner in the plane of its chart."""
    chart_count = corner_charts.max() + 1
    lower = np.full((chart_count, 2), np.inf)
    np.minimum.at(lower, corner_charts, coordinates)
    coordinates = coordinates - lower[corner_charts]
    extents = np.full((chart_count, 2), np.finfo(float).tiny)
    np.maximum.at(extents, corner_charts, coordinates)
    fractions = coordinates / extents[corner_charts]
    is_rotated = extents[:, 1] > extents[:, 0]
    rotated_fractions = np.column_stack([fractions[:, 1], 1 - fractions[:, 0]])
    fractions = np.where(is_rotated[corner_charts, None], rotated_fractions, fractions)
    extents = np.sort(extents, axis=1)[:, ::-1] / extents.max()
    order = np.argsort(-extents[:, 1], kind="stable")
    gap = max(_MIN_CHART_GAP, size // 256)
    scale = float(size - gap)
    while True:
        chart_sizes = np.maximum(scale * extents, _MIN_CHART_SIZE)
        origins, height = _arrange_rows(chart_sizes[order] + gap, size)
        if height <= size or scale < _MIN_CHART_SIZE:
            break
        scale *= min(np.sqrt(size / height), 0.99)
    origins = origins[np.argsort(order)] + gap / 2
    return (origins[corner_charts] + fractions * chart_sizes[corner_charts]) / [size, max(size, height)]


def _arrange_rows(box_sizes: Array, width: int) -> tuple[Array, float]:
    """Return the (N, 2) origins of boxes of decreasing height in rows of `width`, and the total height."""
    edges = np.r_[0, np.cumsum(box_sizes[:, 0])]
    origins = np.empty_like(box_sizes)
    start = 0
    height = 0.0
    while start < len(box_sizes):
        end = max(int(np.searchsorted(edges, edges[start] + width, "right")) - 1, start + 1)
        origins[start:end, 0] = edges[start:end] - edges[start]
        origins[start:end, 1] = height
        height += box_sizes[start, 1]
        start = end
    return origins, height


def _find_overlaps(face_uvs: Array, heights: Array) -> Array:
    """Return (N, 2) the highest and the lowest face at each probed texel where the (F, 3, 2) `face_uvs` overlap."""
    # The irrational offset keeps the texel centres off the edges, which adjacent faces share.
    centre = np.array([0.5 + 1e-5 * np.pi, 0.5 + 1e-5 * 2**0.5, 0.0])
    camera = Camera(np.eye(3), centre, _PROBE_SIZE, (_PROBE_SIZE,) * 2)
    ranks = np.repeat(np.argsort(np.argsort(heights)), 3) / len(heights)
    faces = np.arange(len(ranks)).reshape(-1, 3)
    meshes = (Mesh(np.column_stack([face_uvs.reshape(-1, 2), sign * ranks]), faces) for sign in (1, -1))
    highest, lowest = (rasterise_mesh(mesh, camera).face_indices for mesh in meshes)
    return np.column_stack([highest[highest != lowest], lowest[highest != lowest]])
