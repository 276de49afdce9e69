"""Isosurface extraction by surface nets: a vertex in each cell that the surface crosses, a quad per crossed edge."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array, dot, segment_sum
from .mesh import Mesh, PolygonData

ImplicitFunction = Callable[[Array], Array]
"""A map from (N, 3) points to (N,) approximate signed distances, negative inside."""

_SMOOTHING_ITERATIONS = 3


def mesh_implicit_surface(function: ImplicitFunction, lower_bound: Array, upper_bound: Array, cell_size: float) -> Mesh:
    """Return outward-facing quads, about `cell_size` wide, of the zero set of `function`.

    The surface must be closed, and lie in the box from `lower_bound` to `upper_bound`.
    """
    grid_shape = np.ceil((upper_bound - lower_bound) / cell_size).astype(int) + 1
    grid_points = lower_bound + cell_size * np.indices(tuple(grid_shape)).reshape(3, -1).T
    _, cell_indices, corner_vertices = _build_surface_net((function(grid_points) < 0).reshape(grid_shape))
    vertices = lower_bound + cell_size * (np.stack(np.unravel_index(cell_indices, grid_shape), axis=1) + 0.5)
    for _ in range(_SMOOTHING_ITERATIONS):
        quad_centres = vertices[corner_vertices].reshape(-1, 4, 3).mean(axis=1)
        vertices = _project_to_zero_set(function, _average_at_vertices(quad_centres, corner_vertices), cell_size)
    layout = PolygonData.from_polygons(np.full(len(corner_vertices) // 4, 4), corner_vertices)
    return Mesh(_project_to_zero_set(function, vertices, cell_size), layout.faces, layout=layout)


def extract_isosurface(values: Array) -> Mesh:
    """Return the zero set of a 3D grid of `values`, in grid coordinates: closed, and facing the positive side."""
    values = np.pad(values[1:-1, 1:-1, 1:-1], 1, constant_values=np.abs(values).max())
    (starts, ends), _, corner_vertices = _build_surface_net(values < 0)
    start_values = values[tuple(starts.T)]
    end_values = values[tuple(ends.T)]
    crossings = starts + (ends - starts) * (start_values / (start_values - end_values))[:, None]
    layout = PolygonData.from_polygons(np.full(len(starts), 4), corner_vertices)
    return Mesh(_average_at_vertices(crossings, corner_vertices), layout.faces)


def _build_surface_net(is_inside: Array) -> tuple[Array, Array, Array]:
    """Return the topology of the Q quads around the 3D mask `is_inside`.

    The results are the (2, Q, 3) end points of the crossed grid edges, the (V,) flat index of each vertex's cell, and
    the (4 Q,) vertex index of each quad corner.
    """
    edges = []
    quads = []
    for axis in range(3):
        direction, u, v = np.roll(np.eye(3, dtype=int), -axis, axis=0)
        starts = np.argwhere(np.diff(is_inside, axis=axis))
        adjacent_cells = np.ravel_multi_index((starts[:, None] - [u + v, v, 0 * u, u]).T, is_inside.shape).T
        edges.append([starts, starts + direction])
        quads.append(np.where(is_inside[tuple(starts.T)][:, None], adjacent_cells, adjacent_cells[:, ::-1]))
    cell_indices, corner_vertices = np.unique(np.concatenate(quads).ravel(), return_inverse=True)
    return np.concatenate(edges, axis=1), cell_indices, corner_vertices


def _average_at_vertices(quad_values: Array, corner_vertices: Array) -> Array:
    """Return the (V, D) mean of the (Q, D) `quad_values` around each vertex."""
    valences = np.bincount(corner_vertices)
    return segment_sum(corner_vertices, np.repeat(quad_values, 4, axis=0), len(valences)) / valences[:, None]


def _project_to_zero_set(function: ImplicitFunction, points: Array, max_step: float) -> Array:
    """Return `points` after one Newton step, clamped to `max_step` along each axis."""
    values = function(points)
    epsilon = max_step / 100
    gradients = np.stack([function(points + epsilon * axis) - values for axis in np.eye(3)], axis=1) / epsilon
    return points - np.clip(gradients * (values / (dot(gradients, gradients) + 1e-9))[:, None], -max_step, max_step)
