"""Primitive meshes."""

import numpy as np
from scipy.spatial import ConvexHull

from ..arrays import dot
from .mesh import Mesh


def sphere(count: int) -> Mesh:
    """Return an outward-facing unit Fibonacci sphere of `count` vertices. No two counts share a triangulation."""
    steps = np.arange(count) + 0.5
    z = 1 - 2 * steps / count
    azimuths = steps * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - z * z)
    vertices = np.stack([radii * np.cos(azimuths), radii * np.sin(azimuths), z], axis=1)
    hull = ConvexHull(vertices)
    is_inward = dot(Mesh(vertices, hull.simplices).area_vectors, hull.equations[:, :3]) < 0
    return Mesh(vertices, np.where(is_inward[:, None], hull.simplices[:, ::-1], hull.simplices), name="sphere")


def create_grid_mesh(column_count: int, row_count: int) -> Mesh:
    """Return a grid facing +Z, whose vertex `column * row_count + row` lies at (column, row, 0)."""
    columns, rows = np.divmod(np.arange(column_count * row_count), row_count)
    cell_origins = np.flatnonzero((columns < column_count - 1) & (rows < row_count - 1))
    faces = cell_origins[:, None, None] + np.array([[0, row_count, 1], [row_count, row_count + 1, 1]])
    return Mesh(np.stack([columns, rows, np.zeros(len(rows))], axis=1), faces.reshape(-1, 3), name="grid")
