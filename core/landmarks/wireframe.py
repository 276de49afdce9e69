"""Wireframes: the edges that are drawn between landmarks."""

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from ..arrays import Array
from ..errors import InputError
from ..geometry.mesh import Mesh, PolygonData
from .specimens import pad_to_3d


def get_wireframe_edges(points: Array, wireframe: Array) -> Array:
    """Return the (E, 2) unique edges of `wireframe`, or if it is empty the minimum spanning tree of (P, D) `points`."""
    if not wireframe.size:
        wireframe = np.stack(minimum_spanning_tree(cdist(points, points)).nonzero(), axis=1)
    elif wireframe.shape[1:] != (2,) or not np.isin(wireframe, np.arange(len(points))).all():
        raise InputError(f"wireframe: expected pairs of landmark indices from 0 to {len(points) - 1}")
    edges = wireframe[wireframe[:, 0] != wireframe[:, 1]]
    return np.unique(np.sort(edges, axis=1), axis=0).astype(np.int32)


def build_wireframe_mesh(points: Array, wireframe: Array, name: str) -> Mesh:
    """Return (P, D) `points` as a mesh without faces, with the edges of `get_wireframe_edges`."""
    empty = np.zeros(0, np.int32)
    layout = PolygonData(empty, empty, empty.reshape(0, 3), get_wireframe_edges(points, wireframe))
    return Mesh(pad_to_3d(points), name=name, layout=layout)
