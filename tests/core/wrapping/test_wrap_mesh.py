"""Wrapping and shape key transfer, on arrays."""

from dataclasses import replace

import numpy as np
import pytest
from heads import EYE_CENTRE, change_identity, compute_lid_gap, compute_skin_points, create_head, create_scan
from shapes import compute_distances_to_mesh

from morphwright.core.arrays import compute_norms
from morphwright.core.errors import InputError
from morphwright.core.geometry.camera import Camera
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.raster import rasterise_mesh
from morphwright.core.geometry.similarity import fit_similarity
from morphwright.core.wrapping.key_transfer import transfer_shape_keys
from morphwright.core.wrapping.parts import TemplateParts
from morphwright.core.wrapping.pin_constraints import CurvePin
from morphwright.core.wrapping.pipeline import wrap_mesh
from morphwright.core.wrapping.slits import close_lips


@pytest.fixture(scope="module")
def head():
    return create_head()


@pytest.fixture(scope="module")
def result(head):
    return wrap_mesh(head.mesh, create_scan(), head.blink[None], EYE_CENTRE[None])


def compute_similarity_residual(rest, deformed):
    return compute_norms(fit_similarity(rest, deformed)(rest) - deformed).max()


def test_skin_lies_on_the_scan_at_corresponding_points(head, result):
    vertices = result.posed_mesh.vertices[head.skin]
    assert compute_distances_to_mesh(vertices, create_scan()).mean() < 0.015
    assert compute_norms(vertices - change_identity(head.mesh.vertices[head.skin])).mean() < 0.12
    assert not result.fit.faults


def test_eyeball_and_teeth_stay_rigid_and_under_the_skin(head, result):
    for indices in (head.eyeball, head.teeth):
        assert compute_similarity_residual(head.mesh.vertices[indices], result.mesh.vertices[indices]) < 1e-9
        assert not result.is_visible[indices].any()
    assert compute_distances_to_mesh(result.mesh.vertices[head.teeth], create_scan()).min() > 0.05


def test_blink_closes_the_lids_outside_the_eyeball(head, result):
    rest = result.mesh.vertices
    shut = rest + result.key_offsets[0]
    assert compute_lid_gap(head, rest) > 0.3
    assert compute_lid_gap(head, shut) < 0.05 * compute_lid_gap(head, rest)
    eyeball_radius = compute_norms(rest[head.eyeball] - result.joints).max()
    assert compute_norms(shut[head.skin] - result.joints).min() > eyeball_radius


def count_visible_pixels(mesh, vertices, vertex_indices):
    """Return the number of pixels, seen along -Z, that show a face of the vertices at `vertex_indices`."""
    camera = Camera(np.eye(3), vertices[vertex_indices].mean(axis=0), 200, (200, 300))
    raster = rasterise_mesh(mesh.with_vertices(vertices), camera)
    return np.isin(mesh.faces[raster.face_indices[raster.mask], 0], vertex_indices).sum()


def test_blink_that_leaves_a_slit_is_closed(head):
    blink = 0.88 * head.blink
    assert count_visible_pixels(head.mesh, head.mesh.vertices + blink, head.eyeball) > 100
    wrapped = wrap_mesh(head.mesh, create_scan(), blink[None])
    assert not count_visible_pixels(head.mesh, wrapped.mesh.vertices + wrapped.key_offsets[0], head.eyeball)


@pytest.mark.parametrize(("closure", "is_closed"), [(0.95, True), (0.3, False)])
def test_lips_are_closed_only_if_the_teeth_show_through_a_narrow_slit(head, closure, is_closed):
    # The eye opening, with a solid behind it that is no sphere, serves as the mouth.
    vertices = head.mesh.vertices + closure * head.blink
    vertices[head.eyeball] = EYE_CENTRE + (vertices[head.eyeball] - EYE_CENTRE) * [1, 0.45, 0.9]
    parts = TemplateParts.from_mesh(head.mesh.with_vertices(vertices))
    assert count_visible_pixels(head.mesh, vertices, head.eyeball)
    vertices += close_lips(parts)[parts.nearest_welded_indices]
    assert (not count_visible_pixels(head.mesh, vertices, head.eyeball)) == is_closed


def test_eye_joint_stays_at_the_centre_of_the_eyeball(head, result):
    assert np.ptp(compute_norms(result.mesh.vertices[head.eyeball] - result.joints)) < 1e-9


def test_reversed_curve_pin_moves_an_edge_loop_onto_its_counterpart(head):
    longitudes = np.linspace(-0.6, 0.6, 30)
    template_points = compute_skin_points(longitudes, np.full(30, 0.6))
    scan_points = change_identity(compute_skin_points(longitudes, np.full(30, 0.7)))
    curve = CurvePin(template_points, scan_points[::-1])
    wrapped = wrap_mesh(head.mesh, create_scan(), joints=template_points, curves=[curve])
    assert compute_norms(change_identity(template_points) - scan_points).min() > 0.2
    assert compute_norms(wrapped.joints - scan_points).mean() < 0.05


def test_transferred_blink_closes_the_lids_of_another_topology(head):
    other = create_head(24, (6, 3))
    target = other.mesh.with_vertices(change_identity(other.mesh.vertices))
    (offsets,) = transfer_shape_keys(head.mesh, head.blink[None], target).key_offsets
    assert compute_lid_gap(other, target.vertices + offsets) < 0.2 * compute_lid_gap(other, target.vertices)
    assert np.abs(offsets[np.r_[other.eyeball, other.teeth]]).max() < 1e-6


def test_split_seams_are_welded_but_a_sheet_that_touches_the_skin_is_not(head):
    corner = head.mesh.vertices[head.upper_lid[2]]
    lash = corner + np.array([[0, 0, 0], [0.05, 0, 0.1], [-0.05, 0, 0.1]])
    vertices = np.r_[head.mesh.vertices[head.mesh.faces].reshape(-1, 3), lash]
    parts = TemplateParts.from_mesh(Mesh(vertices, np.arange(len(vertices)).reshape(-1, 3)))
    is_skin = parts.is_skin[parts.nearest_welded_indices]
    assert np.array_equal(is_skin, np.r_[np.isin(head.mesh.faces.ravel(), head.skin), [False] * 3])
    assert [part.is_eyeball for part in parts.rigid_parts] == [True, False]


def test_invalid_keys_and_curves_are_rejected(head):
    with pytest.raises(InputError, match="key_offsets has shape"):
        wrap_mesh(head.mesh, create_scan(), head.blink[None, 1:])
    with pytest.raises(InputError, match="closed on one mesh and open"):
        CurvePin(np.eye(3), np.eye(3)[[0, 1, 2, 0]])


def test_production_head_opens_the_shut_eyes_of_a_scan(dataset_directory):
    pytest.importorskip("bpy")
    from morphwright.addon.files.meshes import read_mesh

    directory = dataset_directory / "artist"
    template = replace(read_mesh(directory / "head" / "generic_neutral_mesh.obj"), colours=None)
    keys = dict(np.load(directory / "head" / "expressions.npz"))
    wrapped = wrap_mesh(template, read_mesh(directory / "head-scan" / "scan.glb"), np.array(list(keys.values())))
    assert [name for name, value in zip(keys, wrapped.key_values, strict=True) if value] == ["eyeBlink_L", "eyeBlink_R"]
    assert not wrapped.fit.faults
    assert wrapped.fit.folds < 0.001
