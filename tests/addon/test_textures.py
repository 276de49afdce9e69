"""Models of textured examples, from files to renders and exports."""

from dataclasses import replace

import numpy as np
import pytest
from external_readers import read_externally
from PIL import Image
from scenes import create_quad_blob, create_textured_material, select_objects
from shapes import create_blob

import morphwright as mw
from morphwright.core.baking.sampling import encode_texture
from morphwright.core.baking.texture_set import blend_textures
from morphwright.core.geometry.colour import to_linear
from morphwright.core.models.sampling import draw_samples

pytest.importorskip("bpy")
from morphwright.addon.scene.materials import collect_materials
from morphwright.addon.scene.models import model_to_object, object_to_model, replace_model
from morphwright.addon.scene.read import object_to_mesh
from morphwright.addon.scene.sliders import get_example_keys, get_mode_keys
from morphwright.addon.scene.texture_materials import find_blend_node
from morphwright.addon.scene.texture_sliders import read_texture_blend
from morphwright.addon.scene.write import mesh_to_object

SETTINGS = mw.BuildSettings(rounds=0, refine=False, texture_size=256)
# Each example is a checker of black and one primary colour.
CELL_COUNTS = (32, 24, 16)


def create_example(bpy, index, segments=16):
    cells = np.indices((128, 128)) * CELL_COUNTS[index] // 128
    material = create_textured_material(bpy, f"coat{index}", (cells.sum(axis=0) % 2)[..., None] * np.eye(3)[index])
    material.node_tree.nodes["Principled BSDF"].inputs["Roughness"].default_value = 0.2 + 0.3 * index
    obj = create_quad_blob(bpy, index, segments)
    obj.name = f"blob{index}"
    obj.data.materials.append(material)
    return obj


@pytest.fixture
def examples(blender):
    return [create_example(blender, index) for index in range(3)]


@pytest.fixture
def model(examples):
    return mw.build_model([object_to_mesh(obj) for obj in examples], 0, SETTINGS)


def render_object(bpy, obj, tmp_path):
    """Return the (64, 64, 3) sRGB image of `obj` alone, under a white sky."""
    scene = bpy.context.scene
    if not scene.camera:
        bpy.ops.object.camera_add(location=(0, -4, 0), rotation=(np.pi / 2, 0, 0))
        scene.camera = bpy.context.active_object
        scene.world = bpy.data.worlds.new("Sky")
        scene.world.node_tree.nodes["Background"].inputs[0].default_value = (1, 1, 1, 1)
    for other in scene.objects:
        other.hide_render = other.type == "MESH" and other != obj
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 4
    scene.cycles.use_denoising = False
    scene.view_settings.view_transform = "Standard"
    scene.render.resolution_x = scene.render.resolution_y = 64
    scene.render.filepath = str(tmp_path / "render.png")
    bpy.ops.render.render(write_still=True)
    return np.asarray(Image.open(scene.render.filepath).convert("RGB")) / 255


def compute_difference(first, second):
    """Return the mean difference of the central pixels, which the object covers."""
    return np.abs(first - second)[20:44, 20:44].mean()


def get_mean_colour(levels):
    return to_linear(levels[..., :3] / 255).mean(axis=(0, 1))


def test_example_of_another_topology_renders_like_its_original_in_a_saved_file(blender, tmp_path):
    objects = [create_example(blender, 0, 24), create_example(blender, 1, 20)]
    model = mw.build_model([object_to_mesh(obj) for obj in objects], 0, replace(SETTINGS, texture_size=512))
    pose = model.examples[1].pose
    objects[1].data.transform(pose.inverse().matrix.T.tolist())
    expected = render_object(blender, objects[1], tmp_path)
    mw.save_model(tmp_path / "model.blend", model)
    blender.ops.wm.open_mainfile(filepath=str(tmp_path / "model.blend"), use_scripts=False)
    obj = blender.data.objects["model"]
    blender.context.window.scene = obj.users_scene[0]
    assert all(curve.driver.is_simple_expression for curve in obj.animation_data.drivers)
    assert compute_difference(render_object(blender, obj, tmp_path), expected) > 0.1
    get_example_keys(obj)[1].value = 1
    assert compute_difference(render_object(blender, obj, tmp_path), expected) < 0.03


def test_material_plain_copy_and_instance_agree(addon, model, tmp_path):
    obj = model_to_object(model)
    select_objects(addon, obj)
    get_mode_keys(obj)[0].value = 0.8
    addon.ops.morphwright.plain_copy()
    copy = addon.context.active_object
    copy.location = obj.location
    expected = render_object(addon, obj, tmp_path)
    for other in (copy, mesh_to_object(model.instance([0.8]))):
        assert not any(node.type == "GROUP" for node in other.data.materials[0].node_tree.nodes)
        assert compute_difference(render_object(addon, other, tmp_path), expected) < 0.02
    assert compute_difference(render_object(addon, mesh_to_object(model.mean), tmp_path), expected) > 0.04


def test_coat_is_independent_of_shape_and_of_a_duplicate(addon, model, tmp_path):
    obj = model_to_object(model)
    select_objects(addon, obj)
    addon.ops.morphwright.jump(example="blob0")
    addon.ops.object.duplicate()
    duplicate = addon.context.active_object
    addon.ops.morphwright.set_coat(example="blob2")
    expected = render_object(addon, mesh_to_object(model.apply_coat(model.example(0), 2)), tmp_path)
    assert compute_difference(render_object(addon, duplicate, tmp_path), expected) < 0.02
    assert np.allclose(
        object_to_mesh(duplicate).colours.mean(axis=0), model.examples[2].colours.mean(axis=0), atol=1e-3
    )
    assert render_object(addon, obj, tmp_path)[20:44, 20:44].mean(axis=(0, 1)).argmax() == 0


def test_scattered_copies_keep_their_own_blend(addon, model, tmp_path):
    select_objects(addon, model_to_object(model))
    addon.ops.morphwright.scatter(count=1, seed=3)
    copy = addon.data.objects["Model Copy"]
    copy.matrix_world.identity()
    instance = mesh_to_object(draw_samples(model, 1, 3)[0].create_mesh(model))
    assert compute_difference(render_object(addon, copy, tmp_path), render_object(addon, instance, tmp_path)) < 0.02


def test_scores_of_an_example_give_its_textures(model):
    for index, scores in enumerate(model.scores):
        images = blend_textures(model.instance(scores).texture_blend)
        assert set(images) >= {"colour", "roughness"}
        assert np.allclose(get_mean_colour(images["colour"]), 0.5 * np.eye(3)[index], atol=0.1)
        assert images["roughness"] / 255 == pytest.approx(0.2 + 0.3 * index, abs=0.01)


@pytest.mark.parametrize(("model_suffix", "suffix"), [(".npz", ".glb"), (".blend", ".obj"), (".blend", ".fbx")])
def test_sample_and_export_have_blended_textures(blender, model, run_cli, tmp_path, model_suffix, suffix):
    model_path = tmp_path / f"model{model_suffix}"
    mw.save_model(model_path, model)
    run_cli("sample", model_path, "--between", "blob0", "blob1", "-o", tmp_path / f"half{suffix}")
    run_cli("sample", model_path, "--coat", "blob2", "-o", tmp_path / f"coat{suffix}")
    run_cli("export", model_path, "-o", tmp_path / "mean.glb")
    for name, weights in ((f"half{suffix}", [3, 3, 0]), (f"coat{suffix}", [0, 0, 6]), ("mean.glb", [2, 2, 2])):
        colours = [get_mean_colour(image) for image in read_externally(blender, tmp_path / name).textures]
        assert any(np.allclose(colour, np.divide(weights, 12), atol=0.1) for colour in colours), name
    assert suffix != ".obj" or list(tmp_path.glob("colour*.png"))


def test_panel_builds_and_adds_a_textured_example(addon, examples, tmp_path):
    state = addon.context.scene.morphwright
    state.jobs = 1
    state.build.use_texture_size = True
    state.build.texture_size = 256
    original_nodes = [node.name for node in examples[0].data.materials[0].node_tree.nodes]
    select_objects(addon, *examples[:2])
    addon.ops.morphwright.build()
    obj = addon.context.active_object
    select_objects(addon, examples[2], obj)
    addon.ops.morphwright.grow_model()
    addon.ops.morphwright.jump(example="blob2")
    obj.matrix_world.identity()
    expected = render_object(addon, mesh_to_object(object_to_model(obj).example(2)), tmp_path)
    assert compute_difference(render_object(addon, obj, tmp_path), expected) < 0.02
    assert expected[20:44, 20:44].mean(axis=(0, 1)).argmax() == 2
    assert [node.name for node in examples[0].data.materials[0].node_tree.nodes] == original_nodes
    assert [len(image.tiles) for image in addon.data.images if image.source == "TILED"] == [3] * len(
        find_blend_node(obj.data.materials[0]).outputs
    )


def test_many_examples_keep_their_own_textures_in_one_image_for_each_channel(addon, model, tmp_path):
    rng = np.random.default_rng(0)
    examples = []
    for index in range(40):
        levels = {
            "colour": rng.integers(0, 256, (1, 1, 3)),
            "alpha": [[[255 - index % 2]]],
            "metallic": [[[index]]],
            "normal": [[[128 + index % 3, 128, 255]]],
            "emission": [[[index, 0, 0, 255 - index]]],
        }
        textures = {channel: encode_texture(np.array(values, np.uint8)) for channel, values in levels.items()}
        example = model.examples[index % 3]
        examples.append(replace(example, name=f"e{index}", textures=example.textures | textures))
    model = replace(model, examples=tuple(examples))
    obj = model_to_object(model)
    assert [len(image.tiles) for image in addon.data.images if image.source == "TILED"] == [41] * 6
    assert all(curve.driver.is_simple_expression for curve in obj.animation_data.drivers)
    keys = get_example_keys(obj)
    for values in ({}, {39: 1}, {7: 0.5, 20: 0.25}):
        for index, key in enumerate(keys):
            key.value = values.get(index, 0)
        weights = np.array([key.value for key in keys]) + (1 - sum(values.values())) / 40
        tile_weights = read_texture_blend(obj, model.texture_blend).coat_weights
        assert np.allclose(tile_weights[:40] + tile_weights[40] / 40, weights, atol=2e-4)
    mesh = object_to_mesh(obj)
    mesh = mesh.with_textured_colours(mesh.colours, model.texture_blend.with_weights(weights))
    expected = render_object(addon, mesh_to_object(mesh), tmp_path)
    assert compute_difference(render_object(addon, obj, tmp_path), expected) < 0.005


def test_emission_is_baked_with_its_strength(addon, examples, tmp_path):
    inputs = examples[1].data.materials[0].node_tree.nodes["Principled BSDF"].inputs
    inputs["Emission Color"].default_value = (0.1, 0, 0.5, 1)
    inputs["Emission Strength"].default_value = 5
    model = mw.build_model([object_to_mesh(obj) for obj in examples[:2]], 0, SETTINGS)
    obj = model_to_object(model)
    assert render_object(addon, mesh_to_object(model.example(0)), tmp_path)[20:44, 20:44, 2].mean() < 0.3
    expected = render_object(addon, examples[1], tmp_path)[20:44, 20:44].mean(axis=(0, 1))
    get_example_keys(obj)[1].value = 1
    for result in (obj, mesh_to_object(model.example(1))):
        colour = render_object(addon, result, tmp_path)[20:44, 20:44].mean(axis=(0, 1))
        assert np.allclose(colour[::2], expected[::2], atol=0.02)


def get_example_colour(model, index):
    return get_mean_colour(blend_textures(model.example(index).get_texture_blend())["colour"])


def test_add_to_model_starts_textures_and_keeps_the_texture_of_the_base(addon, examples):
    addon.context.scene.morphwright.jobs = 1
    base = object_to_mesh(examples[0])
    meshes = [base, replace(base.with_vertices(object_to_mesh(examples[1]).vertices), name="other")]
    obj = model_to_object(mw.build_model(meshes, 0, SETTINGS), materials=collect_materials(examples))
    assert not object_to_model(obj).texture_layout
    select_objects(addon, examples[2], obj)
    addon.ops.morphwright.grow_model()
    model = object_to_model(obj)
    assert find_blend_node(obj.data.materials[0])
    assert np.allclose(get_example_colour(model, 2), [0, 0, 0.5], atol=0.1)
    levels = blend_textures(model.example(1).get_texture_blend())["colour"][..., 0]
    assert np.isin(levels, (0, 255)).mean() > 0.5


@pytest.mark.parametrize("colour", [None, (0.2, 0.4, 0.1)])
def test_textured_example_starts_textures_on_a_model_without_materials(examples, colour):
    meshes = [create_blob(seed, 300) for seed in range(2)]
    meshes = [replace(mesh, colours=colour and np.tile(colour, (len(mesh.vertices), 1))) for mesh in meshes]
    model = mw.put_example(mw.build_model(meshes, 0, SETTINGS), object_to_mesh(examples[2]))
    assert np.allclose(get_example_colour(model, 2), [0, 0, 0.5], atol=0.15)
    assert np.allclose(get_example_colour(model, 0), colour or get_example_colour(model, 2), atol=0.01)


def test_paint_on_the_tiles_survives_a_change_of_examples_and_is_exported(addon, examples, model, tmp_path):
    obj = model_to_object(model)
    image = addon.data.images["Model colour"]
    pixels = np.reshape(image.pixels, (256, 256, 4))
    pixels[:64] = 1
    image.pixels = pixels.ravel()
    replace_model(obj, mw.remove_example(model, 1))
    replace_model(obj, mw.put_example(object_to_model(obj), object_to_mesh(examples[1])))
    addon.ops.wm.save_as_mainfile(filepath=str(tmp_path / "painted.blend"), copy=True)
    loaded = mw.load_model(tmp_path / "painted.blend")
    get_example_keys(obj)[0].value = 1
    for blend in (read_texture_blend(obj, model.texture_blend), loaded.example(0).get_texture_blend()):
        assert np.array_equal(blend_textures(blend)["colour"][::-1], np.rint(255 * pixels[..., :3]))
    assert np.allclose(get_example_colour(loaded, 1), [0, 0, 0.5], atol=0.1)
    assert not any(image.use_fake_user for image in addon.data.images)


def test_paint_without_a_counterpart_stays_in_the_file(blender, model):
    obj = model_to_object(replace(model, base=1))
    image = blender.data.images["Model colour"]
    image.pixels = np.ones(len(image.pixels))
    replace_model(obj, mw.remove_example(object_to_model(obj), 0))
    assert image.use_fake_user
    assert min(image.pixels) == 1


def test_models_without_differing_textures_are_not_baked(examples):
    meshes = [object_to_mesh(obj) for obj in examples]
    assert mw.build_model(meshes, 0, replace(SETTINGS, texture_size=0)).texture_layout is None
    assert mw.build_model([replace(mesh, shaders={}) for mesh in meshes], 0, SETTINGS).texture_layout is None
    copies = [meshes[0].with_vertices(mesh.vertices) for mesh in meshes]
    assert mw.build_model(copies, 0, SETTINGS).texture_layout is None


def test_repainted_instance_shows_its_colours(blender, model):
    materials = collect_materials([model_to_object(model)])
    mesh = replace(model.mean, colours=np.full(model.mean.colours.shape, 0.25))
    obj = mesh_to_object(mesh, materials=materials)
    assert not find_blend_node(obj.data.materials[0])
    assert np.allclose(object_to_mesh(obj).colours, 0.25)


def test_resumed_build_keeps_the_textures_of_an_added_example(examples):
    meshes = [object_to_mesh(obj) for obj in examples]
    edited = mw.put_example(mw.build_model(meshes[:2], 0, SETTINGS), meshes[2])
    resumed = mw.build_model(meshes[:2], 0, SETTINGS, resume=edited)
    colour = get_mean_colour(blend_textures(resumed.example(2).get_texture_blend())["colour"])
    assert np.allclose(colour, [0, 0, 0.5], atol=0.1)


def test_stored_posterior_has_the_textures_of_its_shapes(blender, model, tmp_path):
    posterior = model.posterior([0], model.example(1).vertices[:1], noise=0.05)
    posterior.save(tmp_path / "posterior.npz")
    posterior = mw.load_model(tmp_path / "posterior.npz")
    obj = model_to_object(posterior)
    get_mode_keys(obj)[0].value = 0.7
    instance = mesh_to_object(model.instance(model.coefficients(posterior.instance([0.7]))))
    assert compute_difference(render_object(blender, obj, tmp_path), render_object(blender, instance, tmp_path)) < 0.02


def test_match_has_the_textures_of_its_coefficients(model):
    result = model.match(model.example(1), warp=False, align=False)
    colour = get_mean_colour(blend_textures(result.mesh.get_texture_blend())["colour"])
    assert np.allclose(colour, [0, 0.5, 0], atol=0.1)


def test_workers_bake_a_mirrored_example_and_a_point_cloud_beside_an_uncoloured_one(examples):
    base, green, blue = map(object_to_mesh, examples)
    mirrored = green.with_vertices(green.vertices * [-1, 1, 1]).reverse_winding()
    points = create_blob(2, 1500).vertices
    cloud = mw.Mesh(points, colours=np.tile([0, 0, 0.5], (len(points), 1)), name="cloud")
    settings = replace(SETTINGS, keep_outliers=True)
    model = mw.build_model([base, mirrored, cloud, replace(blue, colours=None)], 0, settings, jobs=2)
    for index, expected in enumerate([*np.eye(3) / 2, np.full(3, 1 / 6)]):
        images = blend_textures(model.example(index).get_texture_blend())
        assert np.allclose(get_mean_colour(images["colour"]), expected, atol=0.1)
