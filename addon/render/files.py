"""Rendering of a model or mesh file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...core.arguments import validate_arguments, validate_up_axis
from ...core.errors import InputError
from ...core.filesystem import collect_inputs, validate_output_paths
from ...core.geometry.mesh import Mesh
from ...core.geometry.provenance import SourceFeature
from ...core.ownership import hash_file
from ...core.paths import is_same_file
from ...core.progress import ProgressCallback, ignore_progress
from ...core.rendering.sequence import read_slider_table, validate_slider_values
from ...core.rendering.settings import PictureSettings, SequenceSettings
from ...core.rendering.vector_drawing import VECTOR_SUFFIXES
from ...core.rendering.view import View
from ...core.rendering.view_file import validate_view_suffix, write_view
from ..files.blender_formats import import_objects
from ..files.meshes import SURFACE_SUFFIXES, read_mesh, up_axis
from ..files.models import MODEL_SUFFIXES, find_model_object, import_model_object
from ..files.source_files import read_materials
from ..files.suffixes import validate_suffix
from ..scene.context import get_current_scene
from ..scene.sliders import is_model, set_sliders
from ..scene.write import mesh_to_object, rotate_to_z_up
from ..session import override_scene, suppress_output, use_temporary_data
from .content_hash import hash_value
from .drawing import write_object_drawing
from .job import RENDER_SUFFIXES, Render
from .timeline import collect_sliders


@collect_inputs()
@validate_arguments(up=validate_up_axis)
def render_file(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    sequence: SequenceSettings | None = None,
    picture: PictureSettings | None = None,
    *,
    table: str | os.PathLike[str] | None = None,
    coefficients: Sequence[float] | None = None,
    view: View | None = None,
    save_view: str | os.PathLike[str] | None = None,
    scene: str | os.PathLike[str] | None = None,
    frames: tuple[int | None, int | None] | None = None,
    up: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[Path]:
    """Render the model or mesh file `model`, and return the paths written.

    Args:
        table: a table whose rows of slider values are the keyframes.
        coefficients: the values of the first modes, for a still.
        save_view: a file to write the view used to.
        scene: a `.blend` with a camera and lights, which may be `model` itself.
        up: overrides the up axis of `model`.

    `Render` documents the other parameters.
    """
    model_path = Path(model)
    output_path = Path(output)
    table_path = Path(table) if table else None
    view_path = Path(save_view) if save_view else None
    scene_path = Path(scene) if scene else None
    sequence = sequence or SequenceSettings()
    image_settings = picture or PictureSettings()
    is_vector_drawing = validate_suffix(output_path, (*RENDER_SUFFIXES, *VECTOR_SUFFIXES)) in VECTOR_SUFFIXES
    validate_output_paths(filter(None, [output_path, view_path]), filter(None, [model_path, table_path, scene_path]))
    if scene_path and scene_path.suffix.lower() != ".blend":
        raise InputError(f"{scene_path}: contains no scene; expected a .blend with a camera and lights")
    if view_path:
        validate_view_suffix(view_path)
    if is_vector_drawing and (table_path or scene_path or frames):
        raise InputError(f"{output_path}: a vector drawing shows one shape, and accepts no table, scene or frame range")
    with use_temporary_data():
        with suppress_output():
            obj, object_scene, mesh = _load_object(model_path, up)
            user_scene = None
            if scene_path:
                is_model_file = scene_path.exists() and is_same_file(scene_path, model_path)
                user_scene = object_scene if is_model_file else _load_scene(scene_path)
        if user_scene and not (view or user_scene.camera):
            raise InputError(f"{scene_path}: has no camera; add one, specify a view, or use the studio")
        with override_scene(object_scene):
            sliders, _ = collect_sliders(obj)
            if coefficients is not None:
                mode_count = len(sliders.explained_variance_ratios)
                if len(coefficients) > mode_count:
                    raise InputError(f"{model_path}: has {mode_count} modes, got {len(coefficients)} coefficients")
                sequence = replace(sequence, sequence="still")
                if sliders.names:
                    set_sliders(obj, validate_slider_values(np.array(coefficients), "--coefficients"))
            if is_vector_drawing:
                view = write_object_drawing(obj, output_path, image_settings, view)
                written_paths = [output_path]
            else:
                rows = read_slider_table(table_path, sliders) if table_path else None
                # A mesh also depends on its side files, whose textures have become its colours.
                file_digests = [hash_file(path) for path in (model_path, scene_path) if path]
                content_hash = hash_value([file_digests, up, mesh and (mesh.vertices, mesh.faces, mesh.colours)])
                render = Render(
                    obj, output_path, sequence, image_settings, rows, view, user_scene, frames, content_hash
                )
                render.run(progress)
                view = render.view
                written_paths = render.output_paths
    if view_path and view:
        write_view(view_path, view, image_settings)
    return written_paths


def _load_object(path: Path, up: str | None) -> tuple[Any, Any, Mesh | None]:
    """Import a model or mesh file, and return the new object, the scene that contains it, and a mesh file's mesh."""
    suffix = validate_suffix(path, tuple(dict.fromkeys((*MODEL_SUFFIXES, *SURFACE_SUFFIXES))))
    if suffix == ".blend":
        with import_objects(path):
            if any(map(is_model, get_current_scene().objects)):
                if up:
                    raise InputError(
                        f"{path}: --up does not apply to a model in a .blend; rotate it there, or build with --up"
                    )
                return find_model_object(path), get_current_scene(), None
    scene = bpy.data.scenes.new("Morphwright")
    with override_scene(scene):
        if suffix in MODEL_SUFFIXES and suffix != ".blend":
            return import_model_object(path, path.stem, up), scene, None
        mesh = read_mesh(path)
        is_textured = mesh.source and SourceFeature.TEXTURES in mesh.source.features
        obj = mesh_to_object(mesh, path.stem, read_materials(path) if is_textured else None)
        rotate_to_z_up(obj, up or up_axis(path))
        return obj, scene, mesh


def _load_scene(path: Path) -> Any:
    with import_objects(path):
        return get_current_scene()
