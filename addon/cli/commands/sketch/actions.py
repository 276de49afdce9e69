"""The handlers of the `sketch` actions."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .....core.arrays import Array
from .....core.datasets.chairs import generate_chair
from .....core.errors import InputError
from .....core.filesystem import atomic_directory, validate_output_paths
from .....core.formats.tables.clicks import read_clicks
from .....core.geometry.camera import UP_AXIS_ROTATIONS
from .....core.geometry.mesh import Mesh
from .....core.geometry.similarity import Similarity
from .....core.models.model import MorphableModel
from .....core.ownership import get_record_path
from .....core.png import encode_png
from .....core.progress import Status
from .....core.sketch.drawing import Drawing
from .....core.sketch.fit import fit_drawings
from .....core.sketch.ink import find_drawing
from .....core.sketch.photo import PhotoFit, extract_outline, fit_photo
from .....core.sketch.reconstruction.dataset import SAMPLE_SUFFIX, create_training_sample, read_samples, write_samples
from .....core.sketch.reconstruction.predict import fit_model_to_prediction, predict_mesh
from .....core.sketch.reconstruction.presets import TRAINING_PRESETS, require_network_dependencies
from ....files.discovery import expand_mesh_paths
from ....files.images import read_image
from ....files.mesh_writer import WRITE_MESH_SUFFIXES, MeshWriter
from ....files.meshes import read_mesh, up_axis, write_mesh
from ....files.models import create_model_blend, load_model
from ....files.suffixes import validate_suffix
from ....session import start_blender
from ...progress import show_terminal_progress
from .views import get_drawing_paths

_DEFAULT_SAMPLE_COUNT = 500


def run_fit(options: Namespace) -> None:
    drawing_paths = get_drawing_paths(options)
    _validate_mesh_output(options.output, options.model, *drawing_paths.values())
    model = load_model(options.model)
    result = fit_drawings(model, _read_drawings(drawing_paths), up=options.up, bend=options.bend)
    model = replace(model, up=options.up or model.up)
    _write_instance(options, model, result.coefficients, result.mesh, is_deformed=options.bend)
    print(result)


def run_photo(options: Namespace) -> None:
    _validate_mesh_output(options.output, options.model, options.photo, options.points, options.outline)
    model = load_model(options.model)
    pixels = read_image(options.photo)
    model_points, image_points = read_clicks(options.points, model.mean)
    outline = extract_outline(read_image(options.outline), pixels, str(options.outline)) if options.outline else None
    result = fit_photo(model, pixels, model_points, image_points, outline, str(options.photo))
    if options.output.suffix.lower() == ".blend":
        start_blender()
        from ....files.blender_export import create_scene_file
        from ....scene.context import get_current_scene
        from ....scene.images import create_image
        from ....workflows.photo import add_photo_fit, set_scene_camera

        model_to_world = Similarity(UP_AXIS_ROTATIONS[model.up]).matrix
        with create_scene_file(options.output, model.mean.frame):
            image = create_image(pixels, options.photo.stem)
            image.pack()
            camera = add_photo_fit(result, image, model_to_world, options.output.stem)[1]
            set_scene_camera(get_current_scene(), camera, result)
    else:
        with MeshWriter(is_registered=True, edit_object=partial(_texture_with_photo, result)) as writer:
            writer.write_mesh(options.output, result.mesh, model.up)
    print(result, _format_coefficients(result.coefficients), sep="\n")


def _texture_with_photo(fit: PhotoFit, obj: Any) -> None:
    from ....workflows.photo import assign_photo_materials

    assign_photo_materials(obj, fit)


def run_dataset(options: Namespace) -> None:
    sample_count, load_shape = _select_shape_source(options)
    unique_views = list(dict.fromkeys(options.views))
    # `train` reads all samples in a directory, so only a run that replaces all of them is accepted.
    group = f"dataset {options.seed} {sample_count} {options.size} {unique_views}"
    if next(options.output.glob(f"*{SAMPLE_SUFFIX}"), None) and not get_record_path(options.output, group).exists():
        raise InputError(f"{options.output}: already contains samples; choose another directory")
    suffixes = [SAMPLE_SUFFIX, *(f".{view}.png" for view in unique_views)]
    sample_indices = range(options.seed, options.seed + sample_count)
    output_paths = (options.output / f"{index:05}{suffix}" for index in sample_indices for suffix in suffixes)
    validate_output_paths([], [], output_paths)
    with atomic_directory(options.output, group=group) as staging_directory, show_terminal_progress() as progress:
        for written_count in range(sample_count):
            progress(Status(written_count / sample_count, "Drawing"))
            sample_index = options.seed + written_count
            mesh, up = load_shape(sample_index)
            sample, images = create_training_sample(mesh, unique_views, options.size, up, sample_index)
            write_samples(staging_directory / f"{sample_index:05}{SAMPLE_SUFFIX}", sample)
            for view, grey in images.items():
                rgba = np.dstack([grey, grey, grey, np.ones_like(grey)])
                (staging_directory / f"{sample_index:05}.{view}.png").write_bytes(encode_png(rgba))
    print(f"samples in {options.output}: {sample_count}")


def run_train(options: Namespace) -> None:
    validate_suffix(options.output, (".safetensors",))
    validate_output_paths([options.output], [])
    require_network_dependencies()
    from .....core.sketch.reconstruction.network.train import train_network

    samples = read_samples(options.samples)
    preset = TRAINING_PRESETS[options.preset]
    settings = replace(preset, step_count=options.steps or preset.step_count)
    with show_terminal_progress() as progress:
        losses = train_network(samples, options.output, settings, resume=options.resume, progress=progress)
    final_loss = np.mean(losses[-max(1, len(losses) // 20) :])  # Over the last 5% of the steps.
    sample_count = len(samples.line_images)
    print(f"{len(losses)} steps on {sample_count} samples took the loss from {losses[0]:.3f} to {final_loss:.3f}")


def run_predict(options: Namespace) -> None:
    drawing_paths = get_drawing_paths(options)
    _validate_mesh_output(options.output, options.weights, options.model, *drawing_paths.values())
    require_network_dependencies()
    model = load_model(options.model) if options.model else None
    up = options.up or (model.up if model else "Z")
    mesh = predict_mesh(options.weights, _read_drawings(drawing_paths), up=up, refine=not options.no_refine)
    if model:
        coefficients = fit_model_to_prediction(model, mesh)
        _write_instance(options, replace(model, up=up), coefficients, model.instance(coefficients), is_deformed=False)
    else:
        write_mesh(options.output, mesh, up)
        print(f"{len(mesh.vertices)} vertices are in {options.output}")


def _validate_mesh_output(output_path: Path, *input_paths: Path | None) -> None:
    validate_suffix(output_path, WRITE_MESH_SUFFIXES)
    validate_output_paths([output_path], filter(None, input_paths))


def _read_drawings(drawing_paths: dict[str, Path]) -> dict[str, Drawing]:
    return {view: find_drawing(read_image(path), str(path)) for view, path in drawing_paths.items()}


def _format_coefficients(coefficients: Array) -> str:
    return " ".join(["sliders:", *(f"{value:.2f}" for value in coefficients)])


def _write_instance(
    options: Namespace, model: MorphableModel, coefficients: Array, mesh: Mesh, *, is_deformed: bool
) -> None:
    """Write `mesh` or, to a `.blend`, `model` with its sliders at `coefficients`; then print the coefficients.

    `is_deformed` means that `mesh` differs from the model instance, so a `.blend` needs an additional shape key.
    """
    if options.output.suffix.lower() == ".blend":
        start_blender()
        from ....scene.sketch import apply_sketch_fit

        with create_model_blend(options.output, model, model.mean.source) as obj:
            # The source's keyframes would override the fitted sliders.
            if animation := obj.data.shape_keys and obj.data.shape_keys.animation_data:
                animation.action = None
            apply_sketch_fit(obj, model, coefficients, mesh if is_deformed else None)
    else:
        write_mesh(options.output, mesh, model.up, is_registered=True)
    print(_format_coefficients(coefficients))


def _select_shape_source(options: Namespace) -> tuple[int, Callable[[int], tuple[Mesh, str]]]:
    """Return the sample count, and a function from a sample index to its mesh and up axis."""
    if bool(options.sources) + bool(options.model) + options.chairs != 1:
        raise InputError("exactly one of MESH, --model and --chairs is required")
    if options.chairs:
        return options.count or _DEFAULT_SAMPLE_COUNT, lambda index: (generate_chair(index), "Z")
    if options.model:
        model = load_model(options.model)
        up = options.up or model.up
        return options.count or _DEFAULT_SAMPLE_COUNT, lambda index: (model.instance(model.sample(1, index)), up)
    mesh_paths = expand_mesh_paths(options.sources)

    def read_shape(index: int) -> tuple[Mesh, str]:
        path = mesh_paths[index % len(mesh_paths)]
        return read_mesh(path, needs_colours=False), options.up or up_axis(path)

    return options.count or len(mesh_paths), read_shape
