"""Morph shots and tours, played in real Blender."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from rods import create_rod, curl_points
from scenes import create_material, create_textured_material, get_evaluated_colours, get_world_positions, select_objects

from morphwright.core.formats.mesh.ply import write_ply
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model

pytest.importorskip("bpy")
from morphwright.addon.scene.models import model_to_object
from morphwright.addon.scene.write import mesh_to_object

ROD = create_rod()
CURLED_ROD = ROD.with_vertices(curl_points(ROD.vertices, 240))
RED, GREEN, BLUE = np.eye(3)


def paint_mesh(mesh, colour):
    return replace(mesh, colours=np.tile(colour, (len(mesh.vertices), 1)))


def assert_sizes_follow_blend(scene, obj, frames):
    """Assert that the area and the volume of `obj` are within 2% of a straight line over `frames`."""
    sizes = []
    for frame in frames:
        scene.frame_set(frame)
        mesh = trimesh.Trimesh(get_world_positions(obj), ROD.faces, process=False)
        sizes.append((mesh.area, mesh.volume))
    assert np.array(sizes) == pytest.approx(np.linspace(sizes[0], sizes[-1], len(sizes)), rel=0.02)


@pytest.fixture
def rod_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_ply(Path("straight.ply"), paint_mesh(ROD, RED))
    write_ply(Path("curled.ply"), paint_mesh(CURLED_ROD, BLUE))
    return ["straight.ply", "curled.ply"]


def test_blend_plays_a_curl_from_one_original_to_the_other(blender, run_cli, rod_paths):
    run_cli("morph", *rod_paths, "-o", "shot.blend", "--easing", "linear", "--hold", 0)
    blender.ops.wm.open_mainfile(filepath="shot.blend", use_scripts=False)
    scene = blender.context.scene
    (obj,) = [obj for obj in scene.objects if obj.type == "MESH" and obj.data.shape_keys]
    assert (scene.frame_start, scene.frame_end) == (1, 49)
    offset = get_world_positions(obj)[0] - ROD.vertices[0]
    for frame, expected, colour in ((1, ROD, RED), (49, CURLED_ROD, BLUE)):
        scene.frame_set(frame)
        assert get_world_positions(obj) - offset == pytest.approx(expected.vertices, abs=1e-5)
        assert np.abs(get_evaluated_colours(obj)[:, :3] - colour).max() < 1e-4
    assert_sizes_follow_blend(scene, obj, range(1, 50))


def test_frames_of_a_sweep_show_the_new_colour_at_one_end_first(blender, run_cli, rod_paths):
    write_ply(Path("blue.ply"), paint_mesh(ROD, BLUE))
    options = "--sweep left --seconds 1 --hold 0.5 --fps 2 --size 160x120 --azimuth 0"
    run_cli("morph", "straight.ply", "blue.ply", "-o", "frame.png", *options.split())
    frames = np.array([Image.open(path) for path in sorted(Path().glob("frame_*.png"))], int)
    redness = frames[..., 0] - frames[..., 2]
    is_red, is_blue = ((sign * redness > 80).any(axis=1) for sign in (1, -1))
    assert is_red.any(axis=1).tolist() == [True, True, True, False, False]
    assert is_blue.any(axis=1).tolist() == [False, False, True, True, True]
    assert np.flatnonzero(is_blue[2]).max() < np.flatnonzero(is_red[2]).min()
    # The model's region blends into the ground around it, with no seam.
    assert np.abs(np.diff(frames[0, :40], axis=0)).max() <= 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("straight.ply -o shot.mp4", "at least two meshes"),
        ("straight.ply absent.ply -o shot.mp4", "no such file"),
        ("straight.ply curled.ply -o shot.avi", "suffixes"),
        ("straight.ply curled.ply -o shot.mp4 --transparent", "transparent"),
        ("straight.ply straight.ply -o shot.mp4 --base curled.ply", "one of the meshes"),
    ],
)
def test_invalid_arguments_are_refused(blender, run_expecting_error, rod_paths, arguments, message):
    assert message in run_expecting_error("morph", *arguments.split())


def test_operator_shows_each_texture_in_turn_and_leaves_the_inputs(addon):
    colours = [RED, GREEN, BLUE, RED + GREEN, GREEN + BLUE]
    objects = []
    for index, colour in enumerate(colours):
        obj = mesh_to_object(ROD.with_vertices(ROD.vertices * (1 + index / 10)), f"Rod {4 - index}")
        obj.location.y = index
        obj.data.uv_layers.new()
        pixels = np.tile(colour, (2, 2, 1))
        obj.data.materials.append(create_textured_material(addon, f"Paint {index}", pixels))
        objects.append(obj)
    select_objects(addon, *objects[::-1])
    scene = addon.context.scene
    scene.morphwright_shot.hold = 0
    addon.ops.morphwright.morph_shot()
    shot = addon.context.active_object
    assert not any(obj.data.shape_keys for obj in objects)
    assert scene.frame_end == 4 * 48 + 1
    for index in range(len(colours)):
        scene.frame_set(1 + 48 * index)
        assert np.ptp(get_world_positions(shot)[:, 0]) == pytest.approx(1 + index / 10, abs=1e-4)
        attributes = shot.evaluated_get(addon.context.evaluated_depsgraph_get()).data.attributes
        weights = [
            value for row in range(2) for value in attributes[f"morphwright_texture_weights_coat_{row}"].data[0].color
        ]
        assert weights == pytest.approx(np.eye(8)[index], abs=1e-4)


def test_every_engine_shows_the_colours_of_a_material_with_an_output_for_each(blender):
    material = create_material(blender, "Paint", RED)
    tree = material.node_tree
    for target in ("CYCLES", "EEVEE"):
        output = tree.nodes.new("ShaderNodeOutputMaterial")
        output.target = target
        tree.links.new(tree.nodes.new("ShaderNodeBsdfDiffuse").outputs[0], output.inputs[0])
    mesh = replace(paint_mesh(ROD, BLUE), layout=replace(ROD.polygons, materials=("Paint",)))
    copied_tree = mesh_to_object(mesh, materials={"Paint": material}, recolour=True).active_material.node_tree
    for target in ("CYCLES", "EEVEE"):
        shader = copied_tree.get_output_node(target).inputs[0].links[0].from_node
        assert [link.from_node.type for link in shader.inputs[0].links] == ["VERTEX_COLOR"]


def test_tour_keeps_the_size_of_a_curling_rod_and_its_keys_are_replaced(addon):
    obj = model_to_object(
        compute_pca_model(ROD, [Example("straight", ROD.vertices), Example("curled", CURLED_ROD.vertices)])
    )
    select_objects(addon, obj)
    scene = addon.context.scene
    sequence = scene.morphwright_render.sequence
    sequence.easing = "linear"
    key_blocks = obj.data.shape_keys.key_blocks
    slider_names = key_blocks.keys()
    addon.ops.morphwright.keyframe_sequence()
    assert_sizes_follow_blend(scene, obj, range(7, 26))
    assert_sizes_follow_blend(scene, obj, range(31, 49))
    sequence.sequence = "modes"
    addon.ops.morphwright.keyframe_sequence()
    assert key_blocks.keys() == slider_names
