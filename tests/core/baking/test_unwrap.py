"""Generated UV layouts, against a count of the triangles at sample points."""

from dataclasses import replace

import numpy as np
import pytest
from shapes import create_blob

from morphwright.core.baking.unwrap import find_bakeable_tiles, unwrap_mesh
from morphwright.core.geometry.mesh import Mesh


def create_helicoid():
    """Return three turns of a ramp, all of which faces up."""
    angles = np.repeat(np.linspace(0, 6 * np.pi, 90), 2)
    radii = np.tile([1, 2], 90)
    starts = 2 * np.arange(89)[:, None]
    faces = np.r_[starts + np.array([0, 1, 3]), starts + np.array([0, 3, 2])]
    return Mesh(np.c_[radii * np.cos(angles), radii * np.sin(angles), 0.1 * angles], faces)


@pytest.mark.parametrize("mesh", [create_blob(0, 300), create_blob(1, 300), create_helicoid()])
def test_each_face_has_its_own_texels(mesh):
    uvs = unwrap_mesh(mesh, 512)
    corners = uvs[mesh.polygons.triangles] @ [1, 1j]
    edges = np.roll(corners, -1, axis=1) - corners
    offsets = corners.mean(axis=1)[:, None, None] - corners
    containing_counts = ((edges.conj() * offsets).imag > 0).all(axis=2).sum(axis=1)
    assert (containing_counts == 1).all()
    assert uvs.min() > 0
    assert uvs.max() < 1
    assert (edges[:, 0].conj() * edges[:, 1]).imag.sum() / 2 > 0.25


def test_palette_mirrored_and_tiled_layouts_are_not_bakeable():
    mesh = create_blob(0, 300)
    uvs = unwrap_mesh(mesh, 512)
    mesh = replace(mesh, layout=mesh.polygons)

    def find_tiles(uvs):
        return find_bakeable_tiles(mesh, uvs, np.ones(len(mesh.faces), bool), mesh.face_areas, 0.25)

    assert find_tiles(uvs) == [(0, 0)]
    assert find_tiles(uvs + np.c_[np.arange(len(uvs)) // 3 % 2, np.zeros(len(uvs))]) == [(0, 0), (1, 0)]
    assert not find_tiles(np.round(uvs, 0) / 2 + 0.25)
    assert not find_tiles(np.column_stack([np.abs(2 * uvs[:, 0] - 1), uvs[:, 1] / 2]))
    assert not find_tiles(2 * uvs)
