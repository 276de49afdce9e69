"""Shells and extremities that the registered base leaves uncovered become attachments."""

import numpy as np
import pytest
import trimesh

from morphwright.core.geometry.join import join_meshes
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.parts import select_surface
from morphwright.core.models.parts.candidates import PartCandidates
from morphwright.core.models.parts.uncovered import find_uncovered_extremities, find_uncovered_shells


def create_head(ear_length=0.0):
    """Return a unit sphere with a cylindrical ear of radius 0.15 along Z, which joins it without a crease."""
    angles = np.linspace(np.pi, 0.15, 24)
    heights = np.linspace(0, ear_length, 12)[1:] if ear_length else np.zeros(0)
    radii = np.r_[0, np.sin(angles[1:]), np.full(len(heights), 0.15), 0]
    profile = np.c_[radii, np.r_[np.cos(angles), 1 + heights, 1 + ear_length]]
    mesh = trimesh.creation.revolve(profile, sections=16)
    trimesh.smoothing.filter_taubin(mesh, iterations=6)
    return Mesh(np.array(mesh.vertices), np.array(mesh.faces))


def find_extremities(example, registered, rest):
    return find_uncovered_extremities(PartCandidates.from_mesh(example), [], registered, rest)


@pytest.mark.parametrize("reached_length", [0, 0.5])
def test_an_unreached_ear_is_cut_at_its_root(reached_length):
    example = create_head(1.5)
    registered = create_head(reached_length)
    rest = registered.with_vertices(registered.vertices / np.linalg.norm(registered.vertices, axis=1, keepdims=True))
    (ear,) = find_extremities(example, registered, rest)
    heights = example.vertices[example.faces[ear.is_member_face], 2]
    assert heights.max() == example.vertices[:, 2].max()
    assert 0.7 < heights.min() < 1.05
    assert ear.flattened_positions[:, 2].max() < 1.3


def test_an_ear_that_the_base_has_too_is_no_attachment():
    base = create_head(0.8)
    assert not find_extremities(create_head(1.5), base, base)


def test_surface_beyond_the_boundary_of_the_base_is_no_attachment():
    head = create_head()
    base = select_surface(head, head.vertices[:, 2] < 0.95)
    assert not find_extremities(create_head(1.5), base, base)


def test_noise_is_no_attachment():
    base = create_head()
    noise = np.random.default_rng(0).normal(0, 0.04, base.vertices.shape)
    assert not find_extremities(base.with_vertices(base.vertices + noise), base, base)


@pytest.mark.parametrize(
    ("is_covered", "offset", "expected"), [(False, 0.04, True), (True, 0.04, False), (False, 0.3, False)]
)
def test_a_shell_is_an_uncovered_layer_over_the_body(is_covered, offset, expected):
    head = create_head()
    cap = select_surface(head, head.vertices[:, 2] > 0.85)
    # An open piece with the tessellation of the rest would be an island of a scan.
    vertices, faces = trimesh.remesh.subdivide(*trimesh.remesh.subdivide(cap.vertices, cap.faces))
    example = join_meshes([head, Mesh(vertices + np.array([0, 0, offset]), faces)], "example")
    is_shell = find_uncovered_shells(PartCandidates.from_mesh(example), [0], example if is_covered else head)
    assert is_shell.tolist() == [expected]
