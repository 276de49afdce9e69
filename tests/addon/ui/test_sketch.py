"""The operators of the Sketch panel, run from a script in background mode."""

from dataclasses import replace

import numpy as np
import pytest
import synthetic_sketches
from shapes import create_blob_model

from morphwright.core.geometry.camera import UP_AXIS_ROTATIONS, Camera, compute_view_rotation
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.raster import render_shaded_image
from morphwright.core.models.model import MorphableModel

COEFFICIENTS = [1.5, -1, 1]


def add_model_object(model):
    """Add `model` as the active object, with Y up in its local frame."""
    from morphwright.addon.scene.models import model_to_object
    from morphwright.addon.scene.write import select_single_object

    rotation = UP_AXIS_ROTATIONS["Y"]
    y_up_model = MorphableModel(
        model.mean.with_vertices(model.mean.vertices @ rotation), model.modes @ rotation, model.variances, 1.0, up="Y"
    )
    obj = model_to_object(y_up_model)
    select_single_object(obj)
    return obj


def get_mode_values(obj):
    return [key.value for key in obj.data.shape_keys.key_blocks if key.name.startswith("Mode")]


def create_drawing_image(pixels):
    from morphwright.addon.scene.images import create_image

    return create_image(pixels, "drawing")


def test_drawings_set_the_sliders_and_bend_adds_one_shape_key(addon):
    model = create_blob_model(12)
    settings = addon.context.scene.morphwright_sketch
    obj = add_model_object(model)
    assert not addon.ops.morphwright.fit_sketch.poll()
    settings.front, settings.side = (
        create_drawing_image(synthetic_sketches.render_sketch(model.instance(COEFFICIENTS), view, jitter=0.002))
        for view in ("front", "side")
    )
    for bend in (True, True, False):
        settings.bend = bend
        addon.ops.morphwright.fit_sketch()
        assert get_mode_values(obj)[:3] == pytest.approx(COEFFICIENTS, abs=0.4)
        assert [key.value for key in obj.data.shape_keys.key_blocks if "Bend" in key.name] == [settings.bend]
    settings.side = create_drawing_image(np.ones((50, 50)))
    with pytest.raises(RuntimeError, match="the image is blank"):
        addon.ops.morphwright.fit_sketch()


def test_the_model_is_refitted_after_each_stroke(addon):
    from morphwright.addon.scene.strokes import extract_stroke_drawings
    from morphwright.addon.ui.sketch.drawings import stroke_watcher

    sphere_mesh = sphere(800)
    modes = 0.15 * sphere_mesh.vertices * np.eye(3)[:2, None]
    obj = add_model_object(MorphableModel(sphere_mesh, modes, np.ones(2), 2.0))
    settings = addon.context.scene.morphwright_sketch
    settings.source = "STROKES"
    settings.follow = True
    addon.ops.object.grease_pencil_add(type="EMPTY", location=(5, 1, 0))
    grease_pencil = addon.context.object
    settings.strokes = grease_pencil
    layer = grease_pencil.data.layers.new("Lines")
    drawing = layer.frames.new(1).drawing

    def add_stroke(points):
        drawing.add_strokes([len(points)])
        for point, position in zip(drawing.strokes[-1].points, points, strict=True):
            point.position = position

    assert settings.follow and stroke_watcher.poll_strokes() and "no strokes" in stroke_watcher.message
    angles = np.linspace(0, 2 * np.pi, 60)
    add_stroke(np.stack([1.3 * np.cos(angles), 0 * angles, np.sin(angles)], axis=1))
    stroke_watcher.poll_strokes()
    assert get_mode_values(obj) == pytest.approx([2, 0], abs=0.15)
    add_stroke(np.stack([0 * angles, 3 + 0.85 * np.cos(angles), np.sin(angles)], axis=1))
    stroke_watcher.poll_strokes()
    assert get_mode_values(obj) == pytest.approx([2, -1], abs=0.15)

    add_stroke([[0, 3, 0], [0, 3, 2]])
    assert [item.extent[1] for item in extract_stroke_drawings(grease_pencil).values()] == pytest.approx(
        [2, 3], abs=0.03
    )
    layer.name = "Top view"
    assert list(extract_stroke_drawings(grease_pencil)) == ["top"]
    settings.follow = False
    assert not addon.app.timers.is_registered(stroke_watcher.timer_callback)


def test_clicked_points_give_coefficients_a_camera_and_a_textured_copy(addon):
    from bpy_extras.object_utils import world_to_camera_view
    from mathutils import Vector

    from morphwright.addon.scene.models import pick_vertex
    from morphwright.addon.scene.reference_images import pick_pixel, transform_pixels_to_world

    model = create_blob_model(12)
    scene = addon.context.scene
    obj = add_model_object(model)
    expected_mesh = model.instance(COEFFICIENTS)
    settings = scene.morphwright_photo
    camera = Camera(compute_view_rotation((1, -2, 1)), np.zeros(3), 60.0, (300, 400), 6.0)
    reference = addon.data.objects.new("Reference", None)
    settings.reference = reference
    scene.collection.objects.link(reference)
    reference.empty_display_type = "IMAGE"
    reference.empty_display_size = 8
    reference.location = (20, 0, 0)
    reference.data = create_drawing_image(render_shaded_image(expected_mesh, camera))
    obj.location = (0, 0, 3)
    obj.scale = (2, 2, 2)
    addon.context.view_layer.update()
    for vertex in np.flatnonzero(expected_mesh.vertex_normals @ camera.rotation[2] > 0.7)[::12]:
        x, y, _ = camera.project_points(expected_mesh.vertices[[vertex]])[0]
        normal = Vector(model.mean.vertex_normals[vertex])
        click = settings.clicks.add()
        click.vertex = pick_vertex(obj, Vector(2 * model.mean.vertices[vertex]) + obj.location + normal / 9, -normal)
        click.pixel = pick_pixel(reference, Vector((16 + x / 50, 3 - y / 50, 1)), Vector((0, 0, -1))) + 0.5
        assert click.vertex == vertex and click.pixel[:] == pytest.approx((x, y), abs=0.01)
        assert transform_pixels_to_world(reference, (x - 0.5, y - 0.5)) == pytest.approx(
            (16 + x / 50, 3 - y / 50, 0), abs=1e-4
        )
    addon.ops.morphwright.remove_click(index=1)
    addon.ops.morphwright.fit_photo()
    addon.context.view_layer.update()
    textured_copy = addon.context.object
    assert (
        textured_copy != obj
        and obj.hide_get()
        and np.dot(get_mode_values(obj)[:3], COEFFICIENTS) > 0.5 * np.dot(COEFFICIENTS, COEFFICIENTS)
    )
    for click in settings.clicks:
        u, v, _ = world_to_camera_view(
            scene, scene.camera, textured_copy.matrix_world @ textured_copy.data.vertices[click.vertex].co
        )
        assert (400 * u, 300 * (1 - v)) == pytest.approx(click.pixel[:], abs=2)


def test_the_network_predicts_a_new_object(addon, tmp_path):
    pytest.importorskip("torch")
    from morphwright.core.sketch.reconstruction.dataset import create_training_sample
    from morphwright.core.sketch.reconstruction.network.train import train_network
    from morphwright.core.sketch.reconstruction.presets import TRAINING_PRESETS

    sphere_mesh = sphere(200)
    settings = addon.context.scene.morphwright_sketch
    sample, drawings = create_training_sample(
        sphere_mesh.with_vertices(sphere_mesh.vertices * [0.6, 0.6, 1]), map_size=16
    )
    train_network(sample, tmp_path / "net.safetensors", replace(TRAINING_PRESETS["tiny"], step_count=80, batch_size=2))
    settings.front, settings.side = map(create_drawing_image, drawings.values())
    settings.weights = str(tmp_path / "net.safetensors")
    addon.ops.morphwright.predict_sketch()
    x, y, z = addon.context.object.dimensions
    assert (x / z, y / z) == pytest.approx((0.6, 0.6), abs=0.1)
