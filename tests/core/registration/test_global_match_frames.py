"""Global and symmetric matching in any coordinate frame."""

from dataclasses import replace

import numpy as np
import pytest
from shapes import compute_distances_to_mesh, create_blob, create_cross

from morphwright.core import WarpSettings, warp
from morphwright.core.geometry.clean import clean_mesh
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.provenance import CoordinateFrame
from morphwright.core.geometry.sampled_surface import sample_mesh
from morphwright.core.geometry.symmetry import MirrorPlane, refine_mirror_plane


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 100), (1, 1e5), (1e4, 0), (1e-4, 0)])
def test_mirror_plane_is_refined_at_any_scale_and_offset(scale, offset):
    cross = create_cross(1500, 1.5, [0, 1])
    cloud = sample_mesh(clean_mesh(cross.with_vertices(scale * cross.vertices + offset))).cloud
    centre = np.full(3, offset)
    normal = np.array([1, 0.02, 0.02]) / np.linalg.norm([1, 0.02, 0.02])
    plane = refine_mirror_plane(cloud, MirrorPlane(normal, centre @ normal + 0.03 * scale))
    assert plane.normal == pytest.approx([1, 0, 0], abs=0.003)
    assert abs(plane.compute_signed_distances(centre)) < 0.003 * scale


def test_alternative_pin_is_in_the_slicer_space_of_the_target():
    template = replace(create_cross(1000, 1.5, [0, 1]), frame=CoordinateFrame(space="LPS"))
    cross = create_cross(1100, 6, [0, 2])
    target = replace(cross.with_vertices(cross.vertices + 20), frame=CoordinateFrame(space="RAS"))
    target_pin = np.reshape(warp(template, target).fit.alternative_pin, (2, 1, 3))[1]
    assert compute_distances_to_mesh(target_pin, target)[0] < 1e-6


def test_required_symmetry_accepts_a_template_without_mirror_images():
    vertices = np.array([[-1, 0, 0], [1, 1, 0], [0.7, -1, 0.4], [-0.6, 0.3, 1.5]])
    template = Mesh(vertices, np.array([[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]]))
    result = warp(template, create_blob(1, 300), WarpSettings(symmetry="x"))
    assert np.isfinite(result.mesh.vertices).all()
