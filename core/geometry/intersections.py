"""Detection of self-intersections that a blend has and the blended shapes do not."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array, compute_norms, cross, dot
from .clean import find_first_equal_rows
from .closest import build_kdtree
from .mesh import Mesh
from .topology import label_components

_MAX_SAMPLE_COUNT = 6000
_NEIGHBOUR_COUNT = 10
# In diagonals: faces that are not this much further apart in the blended shapes already touch there.
_MIN_APPROACH = 0.02


def label_face_components(mesh: Mesh) -> Array:
    """Return (F,) the connected component of each face. Coincident vertices are connected."""
    welded_faces = find_first_equal_rows(mesh.vertices)[mesh.faces]
    return label_components(welded_faces[:, [0, 1, 1, 2]].reshape(-1, 2), len(mesh.vertices))[welded_faces[:, 0]]


def estimate_colliding_fraction(blend: Mesh, shapes: Sequence[Array], face_components: Array) -> float:
    """Return the fraction of the area of `blend` in faces that cross one which is distant in all (V, 3) `shapes`.

    Faces of different `face_components` are not compared, since loose parts are modelled to penetrate the body.
    """
    faces = blend.faces
    centres = _compute_face_centres(blend.vertices, faces)
    sample = np.arange(0, len(faces), 1 + len(faces) // _MAX_SAMPLE_COUNT)
    ranks = range(1, min(_NEIGHBOUR_COUNT, len(faces)) + 1)
    distances, neighbours = build_kdtree(centres).query(centres[sample], ranks)
    rows, columns = np.nonzero(face_components[sample, None] == face_components[neighbours])
    first = sample[rows]
    second = neighbours[rows, columns]
    min_distances = distances[rows, columns] + _MIN_APPROACH * blend.diagonal
    for vertices in shapes:
        offsets = _compute_face_centres(vertices, faces[first]) - _compute_face_centres(vertices, faces[second])
        is_distant = compute_norms(offsets) > min_distances
        first, second, min_distances = (values[is_distant] for values in (first, second, min_distances))
    triangles, others = blend.vertices[faces[[first, second]]]
    is_crossing = _test_edge_crossings(triangles, others) | _test_edge_crossings(others, triangles)
    return float(blend.face_areas[np.unique(first[is_crossing])].sum() / blend.face_areas[sample].sum())


def _compute_face_centres(vertices: Array, faces: Array) -> Array:
    return vertices.take(faces.T, axis=0).mean(axis=0)


def _test_edge_crossings(triangles: Array, others: Array) -> Array:
    """Return (N,) whether an edge of each of the (N, 3, 3) `triangles` passes through the interior of `others`."""
    normals = cross(others[:, 1] - others[:, 0], others[:, 2] - others[:, 0])
    heights = dot(triangles - others[:, :1], normals[:, None])
    is_crossing = np.zeros(len(triangles), bool)
    for start, end in ((0, 1), (1, 2), (2, 0)):
        offsets = others - triangles[:, start, None]
        direction = triangles[:, end] - triangles[:, start]
        volumes = dot(cross(offsets, np.roll(offsets, 1, axis=1)), direction[:, None])
        is_inside = (volumes > 0).all(axis=1) | (volumes < 0).all(axis=1)
        is_crossing |= is_inside & (heights[:, start] * heights[:, end] < 0)
    return is_crossing
