"""Conversion of parsed vertices, polygons and colours to a validated mesh."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Array, concatenate_ranges, freeze_array
from ...geometry.colour import to_linear
from ...geometry.mesh import Mesh
from ...geometry.triangulate import triangulate_polygons
from ..errors import ParseError
from .records import to_indices

UV_MAP_NAME = "UVMap"


def build_polygon_mesh(
    path: Path,
    vertices: Array,
    sizes: Array,
    corners: Array,
    *,
    colours: Array | None = None,
    corner_colours: Array | None = None,
    uvs: Array | None = None,
) -> Mesh:
    """Return a mesh from (V, 3) `vertices`, (P,) polygon `sizes` and the (C,) vertex indices in `corners`.

    (V, 3) `colours` take precedence over (C, 3) `corner_colours`; both are sRGB. `uvs` are (C, 2).
    Polygons with fewer than 3 corners are dropped.
    """
    if not len(vertices):
        raise ParseError("has no vertices")
    corners = to_indices(corners, "a face's vertex index", len(vertices)).astype(np.int32)
    is_polygon = sizes >= 3
    corner_selection = slice(None) if is_polygon.all() else np.repeat(is_polygon, sizes)
    sizes = sizes[is_polygon]
    corners = freeze_array(corners[corner_selection], copy=False)
    if colours is not None:
        corner_colours = None
    elif corner_colours is not None and len(corners):
        colours = corner_colours[corner_selection]
        if len(corners) == len(vertices):  # `Mesh` interprets V colours as per-vertex.
            colours = np.ones((len(vertices), 3))
            colours[corners] = corner_colours[corner_selection]
    with np.errstate(invalid="ignore"):
        vertices = freeze_array(vertices.astype(float), copy=False)
        colours = None if colours is None else freeze_array(to_linear(np.nan_to_num(colours)), copy=False)
    if (sizes == 3).all() and corner_colours is None and uvs is None:
        return Mesh(vertices, corners.reshape(-1, 3), colours, str(path))
    layout = triangulate_polygons(vertices, sizes, corners)
    if uvs is not None:
        uv_map = freeze_array(uvs[corner_selection].astype(np.float32), copy=False)
        layout = replace(layout, corner_data={UV_MAP_NAME: uv_map})
    return Mesh(vertices, layout.faces, colours, str(path), layout)


def split_index_lists(indices: Array) -> tuple[Array, Array]:
    """Split (N,) `indices` at each -1. Return the non-empty lists' sizes, and their items' offsets in `indices`."""
    list_ends = np.append(np.flatnonzero(indices == -1), len(indices))
    sizes = np.diff(list_ends, prepend=-1) - 1
    return sizes[sizes > 0], np.flatnonzero(indices != -1)


def triangulate_strips(sizes: Array) -> Array:
    """Return (F, 3) corner indices, with consistent winding, for concatenated triangle strips of (S,) `sizes`."""
    triangle_counts = np.maximum(sizes - 2, 0)
    first_corners = concatenate_ranges(np.cumsum(sizes) - sizes, triangle_counts)
    parity = concatenate_ranges(np.zeros_like(triangle_counts), triangle_counts) % 2
    return np.stack([first_corners + parity, first_corners + 1 - parity, first_corners + 2], axis=1)


def normalise_colours(values: Array) -> Array:
    """Scale colour `values` to [0, 1]. Their range (1, 255 or 65535) is undeclared, and inferred from the maximum."""
    max_value = np.nan_to_num(values).max(initial=0)
    return values / (1 if max_value < 2 else 255 if max_value < 256 else 65535)
