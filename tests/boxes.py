"""Procedural low-poly meshes with planar faces, sharp creases and colour borders."""

from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull

from morphwright.core.geometry.mesh import Mesh, PolygonData

RED = np.array([0.8, 0.1, 0.1])
GREY = np.array([0.3, 0.3, 0.3])


def create_polygon_mesh(vertices, polygons, colours=None, **layout_fields):
    """Return a mesh of `polygons`, which are lists of vertex indices, with optional per-polygon `colours`."""
    corner_counts = np.array([len(polygon) for polygon in polygons])
    layout = replace(PolygonData.from_polygons(corner_counts, np.concatenate(polygons)), **layout_fields)
    colours = None if colours is None else np.repeat(colours, corner_counts, axis=0)
    return Mesh(np.array(vertices, float), layout.faces, colours, layout=layout)


def create_bar(loop_positions, colours=None):
    """Return a closed bar of quads along X, 1 by 0.6 in section, with optional per-segment `colours`.

    Each of `loop_positions` is the x of one edge loop: a scalar, or a value for each of the four long edges.
    """
    section = [(0, 0), (1, 0), (1, 0.6), (0, 0.6)]
    vertices = [
        (x, y, z) for loop in loop_positions for x, (y, z) in zip(np.broadcast_to(loop, 4), section, strict=True)
    ]
    last_loop_start = len(vertices) - 4
    sides = [
        [start + k, start + (k + 1) % 4, start + 4 + (k + 1) % 4, start + 4 + k]
        for start in range(0, last_loop_start, 4)
        for k in range(4)
    ]
    colours = None if colours is None else [colours[0], *np.repeat(colours, 4, axis=0), colours[-1]]
    return create_polygon_mesh(vertices, [[3, 2, 1, 0], *sides, [last_loop_start + k for k in range(4)]], colours)


def create_wedge(roof_start, roof_end, height):
    """Return a convex, car-like mesh of a few triangles, whose roof runs from x = `roof_start` to `roof_end`."""
    outline = [(0, 0), (3, 0), (3, 0.5), (roof_end, height), (roof_start, height), (0, 0.4)]
    hull = ConvexHull([(x, sign * (0.7 - 0.2 * z), z) for x, z in outline for sign in (-1, 1)])
    is_inward = (Mesh(hull.points, hull.simplices).area_vectors * hull.equations[:, :3]).sum(axis=1) < 0
    return Mesh(hull.points, np.where(is_inward[:, None], hull.simplices[:, ::-1], hull.simplices), name="wedge")
