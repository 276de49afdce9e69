"""Every writing command in every format: other projects' readers find all that the format can store."""

import numpy as np
import pytest
from external_readers import read_externally
from PIL import Image
from scenes import create_material, create_quad_blob, get_world_positions
from scipy.spatial import KDTree

from morphwright.addon import cli
from morphwright.addon.files.mesh_writer import WRITE_MESH_SUFFIXES
from morphwright.addon.files.morph_targets import MORPH_TARGET_SUFFIXES
from morphwright.addon.files.suffixes import SCENE_SUFFIXES

TEXTURE = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
# No other project reads xdraw's formats.
SUFFIXES = [suffix for suffix in WRITE_MESH_SUFFIXES if suffix not in (".tm", ".mm")]

# By command: its arguments, and the file to read. `{in}` is the input directory and `{out}` the output directory.
COMMANDS = {
    "warp": ("warp {in}/a.blend {in}/b.blend -o {out} --format {suffix}", "b"),
    "sample": ("sample {in}/model.blend -n 2 -o {out} --format {suffix}", "sample_002"),
    "sample_npz": ("sample {in}/model.npz --coefficients 1 -o {out}/one{suffix}", "one"),
    "crowd": ("sample {in}/model.blend -n 2 -o {out}/crowd{suffix}", "crowd"),
    "match": ("match {in}/model.npz {in}/b.blend --no-align -o {out} --format {suffix}", "b"),
    "levels": ("levels {in}/a.blend --faces 150 -o {out} --format {suffix}", "a_1"),
    "posterior": ("posterior {in}/model.blend --hold 0 -o {out}/held{suffix}", "held"),
    "landmarks": ("landmarks warp {in}/source.csv {in}/target.csv {in}/a.blend -o {out}/warped{suffix}", "warped"),
    "export": ("export {in}/model.blend -o {out}/targets{suffix}", "targets"),
    "export_npz": ("export {in}/model.npz -o {out}/targets{suffix}", "targets"),
}
# A PLY file of these has no texture, since trimesh would split the corresponding vertices at the seams.
REGISTERED_COMMANDS = ("warp", "sample", "sample_npz", "match", "posterior")


def save_characters(bpy, paths):
    """Save stretched blobs with UV seams, an external texture in a node group, a bone, a key and two actions."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    obj = create_quad_blob(bpy, 0, 16)
    group = bpy.data.node_groups.new("Skin", "ShaderNodeTree")
    group.interface.new_socket("Colour", in_out="OUTPUT", socket_type="NodeSocketColor")
    image_node = group.nodes.new("ShaderNodeTexImage")
    image_node.image = bpy.data.images.load(str(paths[0].with_name("skin.png")))
    group.links.new(image_node.outputs[0], group.nodes.new("NodeGroupOutput").inputs[0])
    obj.data.materials.append(create_material(bpy, "Skin", (1, 1, 1)))
    tree = obj.data.materials[0].node_tree
    group_node = tree.nodes.new("ShaderNodeGroup")
    group_node.node_tree = group
    tree.links.new(group_node.outputs[0], tree.nodes["Principled BSDF"].inputs["Base Color"])

    positions = get_world_positions(obj)
    obj.shape_key_add()
    key = obj.shape_key_add(name="jawOpen")
    key.value = 0
    key.data.foreach_set("co", (positions * [1, 1, 1.5]).ravel())
    bpy.ops.object.armature_add()
    rig = bpy.context.active_object
    obj.parent = rig
    obj.modifiers.new("", "ARMATURE").object = rig
    obj.vertex_groups.new(name="Bone").add(list(range(len(positions))), 1, "REPLACE")
    for name in ("Walk", "Run"):
        rig.animation_data_create().action = bpy.data.actions.new(name)
        rig.animation_data.action.use_fake_user = True
        for frame, component in ((5, 0.5), (1, 0)):
            rig.pose.bones[0].rotation_quaternion = (1, component, 0, 0)
            rig.pose.bones[0].keyframe_insert("rotation_quaternion", frame=frame)
    for axis, path in enumerate(paths):
        obj.scale = 1 + 0.2 * np.eye(3)[axis]
        bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True)
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    import bpy

    directory = tmp_path_factory.mktemp("inputs")
    Image.fromarray(TEXTURE).save(directory / "skin.png")
    save_characters(bpy, [directory / f"{stem}.blend" for stem in "abc"])
    examples = [str(directory / f"{stem}.blend") for stem in "abc"]
    for name in ("model.blend", "model.npz"):
        assert cli.run_cli(["build", *examples, "--base", examples[0], "-o", str(directory / name)]) == 0
    points = np.vstack([np.eye(3), -np.eye(3)])
    np.savetxt(directory / "source.csv", points, delimiter=",")
    np.savetxt(directory / "target.csv", points * [1, 1.2, 1.5], delimiter=",")
    return directory


@pytest.fixture
def run_command(blender, input_directory, tmp_path, capfd):
    """A function that runs one of `COMMANDS`, and returns its notices and the contents of its output, once moved."""

    def run(name, suffix):
        template, stem = COMMANDS[name]
        fields = {"in": input_directory, "out": tmp_path / "output", "suffix": suffix}
        capfd.readouterr()
        exit_code = cli.run_cli([argument.format_map(fields) for argument in template.split()])
        notices = capfd.readouterr().err
        assert exit_code == 0, notices
        assert not blender.data.objects and not blender.data.materials and not blender.data.images
        moved_directory = (tmp_path / "output").rename(tmp_path / str(len(list(tmp_path.iterdir()))))
        return notices, read_externally(blender, moved_directory / f"{stem}{suffix}")

    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_output_keeps_what_its_format_stores_and_reports_the_rest(run_command, name):
    is_export = name.startswith("export")
    _, expected = run_command(name, ".blend" if is_export else ".obj")
    expected_tree = KDTree(np.hstack([expected.vertices, expected.uvs]))
    for suffix in MORPH_TARGET_SUFFIXES if is_export else SUFFIXES:
        notices, actual = run_command(name, suffix)
        context = f"{suffix}: {notices}"
        assert len(notices.splitlines()) <= 1, context
        if suffix == ".stl" or (suffix == ".ply" and name in REGISTERED_COMMANDS):
            assert "textures" in notices and "UVs" in notices, context
            assert KDTree(expected.vertices).query(actual.vertices)[0].max() < 1e-4, context
        else:
            assert "textures" not in notices, context
            assert actual.textures and all(np.array_equal(pixels, TEXTURE) for pixels in actual.textures), context
            assert expected_tree.query(np.hstack([actual.vertices, actual.uvs]))[0].max() < 1e-4, context
        if suffix not in SCENE_SUFFIXES:
            assert " rig" in notices and "shape keys" in notices, context
            continue
        object_count = 2 if name == "crowd" else 1
        assert (actual.bone_count, "jawOpen" in actual.key_names) == (object_count, True), context
        if suffix.startswith(".usd") and name == "crowd":
            assert actual.action_count == object_count and "unassigned actions" in notices, context
        else:
            assert actual.action_count >= 2 and " rig" not in notices, context
        if is_export:
            key_names = [key.replace("_", " ") for key in actual.key_names]
            assert key_names == ["Mode 1", "Mode 2", "a", "b", "c", "jawOpen"], context


def test_actions_of_an_fbx_source_are_kept(blender, input_directory, run_cli, tmp_path):
    run_cli("export", input_directory / "model.blend", "-o", tmp_path / "character.fbx")
    run_cli("levels", tmp_path / "character.fbx", "--faces", 150, "-o", tmp_path, "--format", "glb")
    contents = read_externally(blender, tmp_path / "character_1.glb")
    assert (contents.bone_count, contents.action_count) == (1, 2)


def test_resumed_build_keeps_the_source_data(blender, input_directory, run_cli, tmp_path):
    examples = [input_directory / f"{stem}.blend" for stem in "abc"]
    for options in ([], ["--resume", "--modes", 1]):
        run_cli("build", *examples, "--base", examples[0], "-o", tmp_path / "model.blend", *options)
    contents = read_externally(blender, tmp_path / "model.blend")
    assert (contents.bone_count, contents.action_count, len(contents.textures)) == (1, 2, 1)
