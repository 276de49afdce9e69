"""Wrap and Transfer Shape Keys, as operators and as the command `wrap`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from heads import EYE_CENTRE, change_identity, compute_lid_gap, compute_skin_points, create_head, create_scan
from scenes import (
    create_material,
    create_quad_blob,
    create_textured_material,
    get_world_positions,
    list_datablock_names,
    select_objects,
)
from shapes import compute_distances_to_mesh

from morphwright.core.arrays import compute_norms
from morphwright.core.baking.unwrap import unwrap_mesh
from morphwright.core.geometry.colour import to_linear

pytest.importorskip("bpy")
from morphwright.addon.files.meshes import read_mesh, write_mesh
from morphwright.addon.scene.arrays import get_attribute
from morphwright.addon.scene.read import object_to_mesh
from morphwright.addon.scene.shape_keys import add_shape_key
from morphwright.addon.scene.write import mesh_to_object

SCAN_COLOUR = (0.6, 0.3, 0.2)


@pytest.fixture
def head():
    return create_head(14, (3, 1))


@pytest.fixture
def template(addon, head):
    """The head with one material on two UDIM tiles, an eye bone, and a blink that a property of its rig drives."""
    addon.context.scene.morphwright.texture_size = 32
    obj = mesh_to_object(head.mesh, "Head")
    obj.data.materials.clear()
    obj.data.materials.append(create_material(addon, "Skin", (1, 1, 1)))
    is_front = (head.mesh.polygon_centres[:, 2] > 0)[head.mesh.polygons.corner_polygon_indices]
    obj.data.uv_layers.new().uv.foreach_set(
        "vector", (unwrap_mesh(head.mesh, 256) + np.outer(is_front, [1, 0])).ravel()
    )
    addon.ops.object.armature_add(enter_editmode=True)
    rig = addon.context.active_object
    rig.data.edit_bones[0].head = EYE_CENTRE
    rig.data.edit_bones[0].tail = 1.25 * EYE_CENTRE
    addon.ops.object.mode_set(mode="OBJECT")
    rig["blink"] = 0.0
    obj.parent = rig
    obj.modifiers.new("Armature", "ARMATURE").object = rig
    obj.vertex_groups.new(name="Bone").add(head.eyeball.tolist(), 1, "REPLACE")
    driver = add_shape_key(obj, "Blink", head.mesh.vertices + head.blink, -0.5).driver_add("value").driver
    driver.type = "SUM"
    target = driver.variables.new().targets[0]
    target.id = rig
    target.data_path = '["blink"]'
    return obj


def create_coloured_scan():
    scan = create_scan()
    return replace(scan, colours=np.tile(SCAN_COLOUR, (len(scan.vertices), 1)))


def get_blink_positions(obj, rig):
    rig["blink"] = 1.0
    rig.update_tag()
    return get_world_positions(obj)


def add_curve(bpy, parent, points):
    curve = bpy.data.objects.new("Brow", bpy.data.curves.new("Brow", "CURVE"))
    curve.data.dimensions = "3D"
    spline = curve.data.splines.new("POLY")
    spline.points.add(len(points) - 1)
    spline.points.foreach_set("co", np.c_[points, np.ones(len(points))].ravel())
    curve.parent = parent
    bpy.context.scene.collection.objects.link(curve)


def test_wrap_keeps_keys_drivers_and_rig_bakes_each_tile_and_follows_curves(addon, head, template):
    scan = mesh_to_object(create_coloured_scan())
    longitudes = np.linspace(-0.6, 0.6, 20)
    brow_index = compute_norms(head.mesh.vertices - compute_skin_points(np.zeros(1), np.full(1, 0.7))).argmin()
    latitudes = np.full(20, np.arctan2(*head.mesh.vertices[brow_index, 1:]))
    add_curve(addon, template, compute_skin_points(longitudes, latitudes))
    scan_curve = change_identity(compute_skin_points(longitudes, latitudes + 0.12))
    add_curve(addon, scan, scan_curve)
    select_objects(addon, scan, template)
    addon.ops.morphwright.wrap()

    copy = addon.context.active_object
    rig = copy.modifiers["Armature"].object
    rest = get_world_positions(copy)
    assert rig == copy.parent != template.parent
    assert np.allclose(get_world_positions(template), head.mesh.vertices, atol=1e-5)
    assert compute_distances_to_mesh(rest[head.skin], create_scan()).mean() < 0.03
    assert compute_norms(scan_curve - rest[brow_index]).min() < 0.1
    assert np.ptp(compute_norms(rest[head.eyeball] - rig.matrix_world @ rig.data.bones[0].head_local)) < 1e-4
    assert compute_lid_gap(head, get_blink_positions(copy, rig)) < 0.05 * compute_lid_gap(head, rest)
    assert copy.data.shape_keys.key_blocks["Blink"].slider_min == -0.5
    assert template.data.shape_keys.key_blocks["Blink"].value == 0

    for channel in ("Colour", "Normal", "Displacement"):
        image = addon.data.images[f"scan Wrapped {channel}"]
        assert [(tile.number, *tile.size) for tile in image.tiles] == [(1001, 32, 32), (1002, 32, 32)]
        assert len(image.packed_files) == 2
    colours = object_to_mesh(copy).vertex_colours
    assert np.allclose(colours[head.skin], SCAN_COLOUR, atol=0.01)
    assert np.allclose(colours[np.r_[head.eyeball, head.teeth]], 1)


@pytest.mark.parametrize("layout", ["missing", "mirrored", "palette"])
def test_wrap_bakes_into_a_second_layout_if_the_uvs_are_not_bakeable(addon, layout):
    addon.context.scene.morphwright.texture_size = 128
    obj = create_quad_blob(addon, 0, 16)
    scan = create_quad_blob(addon, 0, 16, (5, 0, 0))
    gradients = np.dstack([*np.indices((16, 16)) / 15, np.zeros((16, 16))])
    scan.data.materials.append(create_textured_material(addon, "scan", gradients))
    uvs = get_attribute(obj.data.attributes["UVMap"])
    uvs = np.abs(2 * uvs - [1, 0]) / [1, 2] if layout == "mirrored" else np.full(uvs.shape, 0.5)
    obj.data.uv_layers[0].uv.foreach_set("vector", uvs.ravel())
    if layout == "missing":
        obj.data.uv_layers.remove(obj.data.uv_layers[0])
    select_objects(addon, scan, obj)
    addon.ops.morphwright.wrap()
    copy = addon.context.active_object
    assert copy.data.uv_layers.keys() == [*obj.data.uv_layers.keys(), "Morphwright"]
    assert layout == "missing" or np.allclose(get_attribute(copy.data.attributes["UVMap"]), uvs)
    assert f"{copy.name} Normal" in addon.data.images
    assert np.abs(object_to_mesh(copy).vertex_colours - object_to_mesh(scan).vertex_colours).mean() < 0.02


def test_wrap_corrects_the_opacity_of_a_template_that_blender_imported_from_maya(addon, head, template):
    template.data.materials.append(create_material(addon, "Cards", (0, 0, 0)))
    for material, transmission in zip(template.data.materials, (1, 0), strict=True):
        inputs = material.node_tree.nodes["Principled BSDF"].inputs
        inputs["IOR"].default_value = 1
        inputs["Transmission Weight"].default_value = transmission
    select_objects(addon, mesh_to_object(head.mesh), template)
    addon.ops.morphwright.wrap()
    for obj, expected in ((addon.context.active_object, [(1, 0), (0, 0)]), (template, [(1, 1), (1, 0)])):
        inputs = [material.node_tree.nodes["Principled BSDF"].inputs for material in obj.data.materials[:2]]
        assert [(item["Alpha"].default_value, item["Transmission Weight"].default_value) for item in inputs] == expected


def test_obj_file_from_maya_is_read_with_its_opacity(blender, tmp_path):
    faces = "usemtl skin\nf 1 2 3\nf 1 2 4\nusemtl lash\nf 1 3 4\n"
    (tmp_path / "a.obj").write_text("mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n" + faces)
    (tmp_path / "a.mtl").write_text("newmtl skin\nillum 4\nTf 1 1 1\nNi 1\nnewmtl lash\nillum 4\nTf 0 0 0\nNi 1\n")
    shaders = read_mesh(tmp_path / "a.obj").shaders
    assert [sum(term.coefficient[0] for term in shaders[name]["alpha"]) for name in ("skin", "lash")] == [1, 0]


def test_wrap_applies_a_mirror_modifier_to_the_shape_keys(addon):
    import bmesh

    obj = create_quad_blob(addon, 0, 16)
    half = bmesh.new()
    bmesh.ops.create_uvsphere(half, u_segments=16, v_segments=12, radius=1)
    bmesh.ops.delete(half, geom=[vertex for vertex in half.verts if vertex.co.x < -1e-4])
    half.to_mesh(obj.data)
    add_shape_key(obj, "Wide", get_world_positions(obj) * [2, 1, 1])
    obj.modifiers.new("Mirror", "MIRROR")
    obj.modifiers.new("Subdivision", "SUBSURF").levels = 0
    addon.ops.mesh.primitive_ico_sphere_add(subdivisions=4, radius=3, location=(9, 0, 0))
    addon.context.scene.morphwright.warp.align = False
    mesh_count = len(addon.data.meshes)
    select_objects(addon, addon.context.active_object, obj)
    addon.ops.morphwright.wrap()
    copy = addon.context.active_object
    assert (copy.modifiers.keys(), len(addon.data.meshes)) == (["Subdivision"], mesh_count + 1)
    assert np.allclose(compute_norms(get_world_positions(copy) - [9, 0, 0]), 3, rtol=0.03)
    copy.data.shape_keys.key_blocks["Wide"].value = 1
    assert np.allclose(np.ptp(get_world_positions(copy), axis=0), [12, 6, 6], rtol=0.08)


def test_transfer_adds_driven_keys_to_each_target_and_keeps_existing_keys(addon, head, template):
    other = create_head(16, (4, 2))
    targets = [mesh_to_object(other.mesh.with_vertices(change_identity(other.mesh.vertices)), "Other")]
    targets.append(mesh_to_object(head.mesh, "Keyed"))
    add_shape_key(targets[1], "Blink", head.mesh.vertices)
    rest = get_world_positions(targets[0])
    select_objects(addon, *targets, template)
    addon.ops.morphwright.transfer_shape_keys()
    assert compute_lid_gap(other, get_blink_positions(targets[0], template.parent)) < 0.3 * compute_lid_gap(other, rest)
    assert targets[1].data.shape_keys.key_blocks.keys() == ["Basis", "Blink"]
    assert np.allclose(get_world_positions(targets[1]), head.mesh.vertices, atol=1e-5)


def test_command_writes_the_template_on_the_scan_as_blender_imports_it(addon, head, template, run_cli, tmp_path):
    addon.ops.wm.save_as_mainfile(filepath=str(tmp_path / "head.blend"), copy=True)
    write_mesh(tmp_path / "scan.obj", create_coloured_scan())
    names = list_datablock_names(addon)
    output = tmp_path / "wrapped.glb"
    assert "scan.obj: distance" in run_cli(
        "wrap", tmp_path / "head.blend", tmp_path / "scan.obj", "-o", output, "--texture-size", 32
    )
    assert list_datablock_names(addon) == names

    addon.ops.wm.read_homefile(use_empty=True)
    addon.ops.wm.obj_import(filepath=str(tmp_path / "scan.obj"))
    scan = object_to_mesh(addon.context.active_object)
    addon.ops.import_scene.gltf(filepath=str(output))
    (obj,) = (obj for obj in addon.data.objects if obj.type == "MESH" and obj.data.shape_keys)
    assert obj.data.shape_keys.key_blocks.keys() == ["Basis", "Blink"]
    assert obj.find_armature()
    assert np.median(compute_distances_to_mesh(get_world_positions(obj), scan)) < 0.02
    colour_images = [image for image in addon.data.images if "Colour" in image.name]
    assert np.allclose(to_linear(np.reshape(colour_images[0].pixels, (32, 32, 4))[..., :3]), SCAN_COLOUR, atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("b.ply c.ply -o out.blend", "out.blend: is one file, but there are 2 scans"),
        ("b.ply -o out.stl", "out.stl: unknown format"),
        ("absent.ply -o out.blend", "absent.ply: no such file"),
        ("b.ply -o out.blend --texture-size 9000", "texture size: expected 16 to 8192"),
        ("b.ply -o out --curve lid.csv", "lid.csv: expected 2 curve files"),
    ],
)
def test_command_rejects_invalid_arguments(run_expecting_error, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        write_mesh(Path(f"{name}.ply"), create_scan())
    assert message in run_expecting_error("wrap", "a.ply", *arguments.split())
