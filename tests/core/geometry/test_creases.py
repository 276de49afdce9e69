from dataclasses import replace

import numpy as np
from boxes import create_polygon_mesh

from morphwright.core.baking.tangents import compute_corner_normals
from morphwright.core.geometry.creases import mark_sharp_creases

# A strip of three quads, with a right angle at its third edge. The other shape also has one at its second.
PROFILE = [(0, 0), (1, 0), (2, 0), (2, 1)]
FOLDED_PROFILE = [(1, 1), (1, 0), (2, 0), (2, 1)]


def create_strip(profile, sharp_edges):
    vertices = [(x, y, z) for x, z in profile for y in (0, 1)]
    return create_polygon_mesh(
        vertices,
        [[start, start + 2, start + 3, start + 1] for start in (0, 2, 4)],
        edges=np.array(sharp_edges, int).reshape(-1, 2),
        edge_data={"sharp_edge": np.ones(len(sharp_edges), bool)},
        face_data={"sharp_face": np.zeros(3, bool)},
    )


def test_a_crease_of_another_shape_is_shaded_sharp():
    strip = create_strip(PROFILE, [(4, 5)])
    folded = create_strip(FOLDED_PROFILE, []).vertices
    marked = replace(mark_sharp_creases(strip, strip.vertices, [folded]), vertices=folded)
    np.testing.assert_allclose(compute_corner_normals(marked), np.repeat(marked.face_normals[::2], 4, axis=0))


def test_a_mesh_whose_creases_are_smooth_is_unchanged():
    strip = create_strip(PROFILE, [(0, 1)])
    assert mark_sharp_creases(strip, strip.vertices, [create_strip(FOLDED_PROFILE, []).vertices]) is strip
