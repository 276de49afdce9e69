"""Decimated meshes keep their UV maps and materials."""

from dataclasses import replace

import numpy as np

from morphwright.core.geometry.primitives import create_grid_mesh
from morphwright.core.geometry.simplify import simplify


def test_no_decimated_triangle_spans_two_uv_islands():
    grid = create_grid_mesh(31, 31)
    grid = grid.with_vertices(grid.vertices + np.sin(grid.vertices[:, :1] / 5) * [0, 0, 2])
    face_islands = (grid.polygon_centres[:, 0] > 15).astype(np.int32)
    uvs = grid.vertices[grid.faces.ravel(), :2] / 30 + np.repeat(face_islands, 3)[:, None] * [5, 0]
    layout = replace(
        grid.polygons, corner_data={"UVMap": uvs}, face_data={"material_index": face_islands}, materials=("a", "b")
    )
    decimated = simplify(replace(grid, layout=layout), 200)

    assert decimated.polygons.materials == ("a", "b")
    corner_islands = np.repeat(decimated.polygons.face_data["material_index"], 3)
    positions = decimated.vertices[decimated.faces.ravel(), :2]
    errors = np.abs((decimated.polygons.corner_data["UVMap"] - corner_islands[:, None] * [5, 0]) * 30 - positions)
    is_across_seam = (positions[:, 0] > 15) != corner_islands
    assert errors[~is_across_seam].max() < 0.1
    assert 0 < is_across_seam.mean() < 0.1 and errors.max() < 8
