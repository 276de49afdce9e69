"""The operators of the Landmarks panel, run from a script in background mode."""

import numpy as np
import pytest
from PIL import Image
from shapes import create_blob, create_blob_model

from morphwright.core.formats.landmarks import read_landmarks, write_landmarks
from morphwright.core.landmarks.specimens import Landmarks

LANDMARK_VERTICES = [3, 90, 170, 260, 340, 480, 590]
LANDMARK_PIXELS = np.array([[10.0, 8], [50, 12], [45, 30], [14, 33], [30, 20]])


def add_mesh(mesh, location=(0, 0, 0)):
    from morphwright.addon.scene.write import mesh_to_object

    obj = mesh_to_object(mesh)
    obj.location = location
    return obj


def select_and_update(bpy, *objects):
    from morphwright.addon.scene.write import select_single_object

    select_single_object(objects[-1])
    for obj in objects:
        obj.select_set(True)
    bpy.context.view_layer.update()


def place_markers(bpy, obj, positions):
    select_and_update(bpy, obj)
    bpy.context.scene.morphwright_landmarks.index = 0
    for position in positions:
        bpy.ops.morphwright.place_landmarks(place=position)


def add_photo(bpy, directory, name, pixels):
    """Add a black reference image with landmarks at the (N, 2) `pixels`, the last of which is white."""
    image = np.zeros((40, 60, 3), np.uint8)
    image[int(pixels[-1, 1]), int(pixels[-1, 0])] = 255
    Image.fromarray(image).save(directory / f"{name}.png")
    obj = bpy.data.objects.new("Empty", None)
    obj.empty_display_type = "IMAGE"
    obj.data = bpy.data.images.load(str(directory / f"{name}.png"))
    obj.rotation_euler = (1.2, 0, 0.3)
    obj.location = (1, 2, 3)
    obj.empty_display_size = 5
    bpy.context.scene.collection.objects.link(obj)
    select_and_update(bpy, obj)
    write_landmarks(directory / f"{name}.csv", Landmarks.of([pixels]))
    bpy.ops.morphwright.import_landmarks(filepath=str(directory / f"{name}.csv"))
    return obj


def test_export_uses_object_space_and_keeps_names_order_and_missing_landmarks(addon, tmp_path):
    mesh = create_blob(0, 600)
    state = addon.context.scene.morphwright_landmarks
    obj = add_mesh(mesh, (5, 0, 0))
    place_markers(addon, obj, mesh.vertices[LANDMARK_VERTICES[:3]] + [5, 0, 0])
    for landmark, name in zip(state.points, ["nose", "ear", "tail"], strict=True):
        landmark.name = name
    state.index = 2
    addon.ops.morphwright.edit_landmarks(edit="UP")
    state.index = 0
    addon.ops.morphwright.edit_landmarks(edit="UNPLACE")
    addon.ops.morphwright.export_landmarks(filepath=str(tmp_path / "out"), format=".mrk.json")
    exported = read_landmarks(tmp_path / "out.mrk.json")
    assert exported.landmark_names == ("nose", "tail", "ear")
    np.testing.assert_allclose(exported.points[0], [[np.nan] * 3, mesh.vertices[170], mesh.vertices[90]], atol=1e-5)
    assert not obj.keys()

    addon.ops.morphwright.edit_landmarks(edit="CLEAR")
    addon.ops.morphwright.import_landmarks(filepath=str(tmp_path / "out.mrk.json"))
    assert [(landmark.name, len(landmark.marks)) for landmark in state.points] == [("nose", 0), ("tail", 1), ("ear", 1)]
    np.testing.assert_allclose(state.points[2].marks[0].place, mesh.vertices[90], atol=1e-5)


def test_landmarks_on_a_deformed_model_are_transferred_to_every_example(addon, tmp_path):
    from morphwright.addon.scene.models import model_to_object
    from morphwright.addon.scene.sliders import set_sliders

    model = create_blob_model(4)
    obj = model_to_object(model)
    obj.location = 0, 3, 0
    set_sliders(obj, [2, -1, 0])
    place_markers(addon, obj, model.instance([2, -1]).vertices[LANDMARK_VERTICES] + [0, 3, 0])
    set_sliders(obj, [-1, 0, 1])
    addon.context.view_layer.update()
    addon.ops.morphwright.carry_landmarks(filepath=str(tmp_path / "all.tps"))
    expected = [create_blob(seed, 600).vertices[LANDMARK_VERTICES] for seed in range(4)]
    np.testing.assert_allclose(read_landmarks(tmp_path / "all.tps").points, expected, atol=1e-4)


def test_landmarks_on_the_base_are_transferred_and_manual_corrections_are_kept(addon, tmp_path):
    from morphwright.addon.scene.models import model_to_object
    from morphwright.addon.ui.landmarks.files import read_object_specimen

    expected = np.array([create_blob(seed, 600).vertices[LANDMARK_VERTICES] for seed in range(3)])
    objects = [add_mesh(create_blob(seed, 600), (5 + 4 * seed, 1, 0)) for seed in range(3)]
    model = model_to_object(create_blob_model(3))
    place_markers(addon, objects[0], expected[0, ::-1] + objects[0].location)
    select_and_update(addon, model)
    addon.ops.morphwright.carry_landmarks(filepath=str(tmp_path / "all.csv"))
    np.testing.assert_allclose(
        read_object_specimen(objects[2]).points, expected[2, ::-1] + objects[2].location, atol=1e-4
    )

    place_markers(addon, objects[0], expected[0] + objects[0].location)
    expected[2, 0] = create_blob(2, 600).vertices[50]
    place_markers(addon, objects[2], expected[2, :1] + objects[2].location)
    select_and_update(addon, model)
    addon.ops.morphwright.carry_landmarks(filepath=str(tmp_path / "all.pp"))
    np.testing.assert_allclose(read_landmarks(tmp_path / "all").points, expected, atol=1e-4)
    with pytest.raises(RuntimeError, match=r"blob0\.pp: already exists"):
        addon.ops.morphwright.carry_landmarks(filepath=str(tmp_path / "all.pp"))


def test_scene_landmarks_give_a_model_a_classification_and_a_warp(addon, tmp_path):
    from morphwright.addon.scene.models import object_to_model
    from morphwright.addon.scene.read import object_to_mesh

    meshes = [create_blob(seed, 600) for seed in range(5)]
    meshes[2:] = [mesh.with_vertices(mesh.vertices * [1, 2, 1]) for mesh in meshes[2:]]
    objects = [add_mesh(mesh) for mesh in meshes]
    for obj, mesh in zip(objects, meshes, strict=True):
        place_markers(addon, obj, mesh.vertices[LANDMARK_VERTICES])
    addon.ops.morphwright.landmark_model()
    assert len(object_to_model(addon.context.active_object).modes) == 4
    assert len(addon.context.active_object.data.edges) == len(LANDMARK_VERTICES) - 1

    (tmp_path / "labels.csv").write_text("blob0,round\nblob1,round\nblob2,long\nblob3,long\n")
    addon.context.scene.morphwright_landmarks.labels = str(tmp_path / "labels.csv")
    addon.context.scene.morphwright_landmarks.pictures = str(tmp_path)
    addon.ops.morphwright.classify_landmarks()
    assert "1. long" in (tmp_path / "blob4.svg").read_text()
    assert addon.data.texts["Classes"].as_string().startswith("blob4: long")

    select_and_update(addon, objects[0], objects[3])
    addon.ops.morphwright.landmark_grid()
    assert len(addon.data.objects["blob0 to blob3"].data.edges) > 100
    addon.ops.morphwright.warp_by_landmarks()
    warped_mesh = object_to_mesh(addon.context.active_object)
    np.testing.assert_allclose(
        warped_mesh.vertices[LANDMARK_VERTICES], meshes[3].vertices[LANDMARK_VERTICES], atol=1e-4
    )


def test_outline_points_and_curves_of_a_file_define_the_wireframe(addon, tmp_path):
    specimen_template = "LM=5\n0 0\n9 0\n9 -4\n4 -{0}\n0 -4\nCURVES=1\nPOINTS=3\n0 0\n4 {0}\n9 0\n"
    (tmp_path / "leaves.tps").write_text("".join(map(specimen_template.format, (5, 6, 8))))
    state = addon.context.scene.morphwright_landmarks
    state.file = str(tmp_path / "leaves.tps")
    state.curves = "3-5;"
    state.outline_points = 2
    addon.ops.morphwright.landmark_model()
    edges = {tuple(edge.key) for edge in addon.context.active_object.data.edges}
    assert edges == {(2, 3), (3, 4), (0, 5), (5, 6), (1, 6)}


def test_photos_store_landmarks_in_pixels_and_are_warped_and_morphed(addon, tmp_path):
    from morphwright.addon.scene.images import convert_image_to_array
    from morphwright.addon.scene.reference_images import pick_pixel
    from morphwright.addon.ui.build.pins import get_pin_position

    target_pixels = np.vstack([LANDMARK_PIXELS[:4], [36, 16]])
    source_photo = add_photo(addon, tmp_path, "a", LANDMARK_PIXELS)
    target_photo = add_photo(addon, tmp_path, "b", target_pixels)
    position = get_pin_position(addon.context.scene.morphwright_landmarks.points[0].marks[0])
    assert pick_pixel(source_photo, position, source_photo.matrix_world.col[2].xyz) == pytest.approx((10, 8), abs=1e-3)
    select_and_update(addon, source_photo, target_photo)
    addon.ops.morphwright.export_landmarks(filepath=str(tmp_path / "both.tps"))
    exported = read_landmarks(tmp_path / "both.tps")
    assert exported.specimen_names == ["a", "b"]
    np.testing.assert_allclose(exported.points[0], LANDMARK_PIXELS * [1, -1] + [0, 39], atol=1e-3)

    addon.context.scene.morphwright_landmarks.frames = 3
    addon.ops.morphwright.morph_photos(directory=str(tmp_path))
    assert np.array(Image.open(tmp_path / "a-b" / "0002.png"))[18, 33, 0] > 250
    addon.ops.morphwright.warp_by_landmarks()
    assert convert_image_to_array(addon.context.active_object.data)[16, 36, 0] > 0.98


def test_landmarks_of_another_mesh_are_rejected_and_change_nothing(addon, tmp_path):
    select_and_update(addon, add_mesh(create_blob(0, 600)))
    write_landmarks(tmp_path / "far.pp", Landmarks.of([create_blob(0, 600).vertices[LANDMARK_VERTICES] * 10]))
    with pytest.raises(RuntimeError, match=r"far\.pp: landmark .* away from blob0"):
        addon.ops.morphwright.import_landmarks(filepath=str(tmp_path / "far.pp"))
    assert not addon.context.scene.morphwright_landmarks.points
