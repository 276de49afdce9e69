"""The functions that the import process runs. Blender may crash in any of them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.geometry.camera import UP_AXIS_ROTATIONS
from ...core.geometry.mesh import Mesh
from ...core.geometry.provenance import CoordinateFrame, SourceFile
from ...core.geometry.similarity import Similarity
from ...core.models.model import MorphableModel
from ...core.notices import report_notice
from ..scene.context import get_current_scene, get_view_layer
from ..scene.dependencies import check_dependencies
from ..scene.hierarchy import has_surface
from ..scene.materials import collect_materials
from ..scene.models import object_to_model
from ..scene.read import iterate_evaluated_meshes, object_to_mesh
from ..scene.read_skeleton import add_skeleton
from ..scene.rig import use_rest_pose
from ..scene.sliders import MODEL_PROPERTY
from ..scene.source_data import list_model_features, list_source_features
from ..scene.texture_tiles import add_painted_tiles
from ..scene.visibility import iterate_layer_collections
from ..session import reset_session, use_temporary_scene
from .blender_formats import import_unverified_objects, open_blend_objects
from .fbx import read_fbx_rotation
from .models import find_model_object
from .obj import check_material_libraries, restore_obj_vertices
from .suffixes import GLTF_SUFFIXES, USD_SUFFIXES
from .usd import read_usd_up_axis


def read_mesh(path: Path, at_rest: bool, needs_colours: bool) -> tuple[Mesh, list[str] | None]:
    """Return the mesh of `files.meshes.read_mesh`, and the result of `list_materials` if that import was tried."""
    is_blend = path.suffix.lower() == ".blend"
    with _open_objects(path) as objects, use_rest_pose(objects if at_rest else ()):
        layers = iterate_layer_collections(get_view_layer().layer_collection)
        missing_collections = [
            layer.collection for layer in layers if layer.collection.is_missing and not layer.exclude
        ]
        surfaces = [obj for obj in objects if has_surface(obj) or obj.is_missing]
        check_dependencies(path, surfaces + missing_collections, skipped_types=(bpy.types.Material,))
        try:
            mesh = _read_coloured_mesh(path, objects)
        except InputError as error:
            if needs_colours:
                raise
            mesh = object_to_mesh(objects, str(path), with_colours=False)
            report_notice(f"{error}, so its colours are ignored")
        mesh = add_skeleton(mesh, objects)
        material_names = None if is_blend else list(collect_materials(objects))
        features = list_source_features(objects)
        units = get_current_scene().unit_settings
        frame = CoordinateFrame(metres_per_unit=float(f"{units.scale_length:.6g}") if is_blend else None)
    if path.suffix.lower() == ".obj":
        mesh = restore_obj_vertices(path, mesh)
    elif ((rotation := read_import_rotation(path)) != np.eye(3)).any():
        skeleton = mesh.skeleton and mesh.skeleton.apply_transform(Similarity(rotation.T).matrix)
        mesh = replace(mesh, vertices=mesh.vertices @ rotation, skeleton=skeleton)
    source = SourceFile(str(path.absolute()), features, is_at_rest=at_rest) if features else None
    return replace(mesh, frame=frame).with_source(source), material_names


@contextmanager
def _open_objects(path: Path) -> Iterator[list[Any]]:
    with ExitStack() as stack:
        if path.suffix.lower() == ".blend":
            stack.callback(reset_session)
            yield stack.enter_context(open_blend_objects(path))
        else:
            stack.enter_context(use_temporary_scene())
            yield stack.enter_context(import_unverified_objects(path))


def _read_coloured_mesh(path: Path, objects: list[Any]) -> Mesh:
    """Return `objects` as a mesh, or raise `InputError` if a file that gives their colours is missing."""
    if path.suffix.lower() == ".obj" and not any(obj.data.color_attributes for obj in objects):
        check_material_libraries(path)
    # An image matters only if it determines the colour, which `object_to_mesh` checks.
    check_dependencies(path, filter(has_surface, objects), skipped_types=(bpy.types.Image,))
    return object_to_mesh(objects, str(path))


def read_model(path: Path) -> tuple[MorphableModel, list[str]]:
    """Return the model in a `.blend`, and the result of `list_materials`."""
    with use_temporary_scene(), import_unverified_objects(path) as objects:
        material_names = _evaluate_objects(objects)
        obj = find_model_object(path)
        try:
            model = add_painted_tiles(obj, object_to_model(obj))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        source = SourceFile(str(path.absolute()), list_model_features(obj), is_model=True)
        return replace(model, mean=model.mean.with_source(source)), material_names


def contains_model(path: Path) -> bool:
    """Return whether a `.blend` has the text datablock of a model, without loading its objects."""
    libraries: Any = bpy.data.libraries
    with use_temporary_scene():
        with libraries.load(str(path.absolute()), link=True) as (source, target):
            target.texts = list(source.texts)
        return any(text and MODEL_PROPERTY in text for text in target.texts)


def list_materials(path: Path) -> list[str]:
    """Import and evaluate `path`, and return the keys of `collect_materials`."""
    with use_temporary_scene(), import_unverified_objects(path) as objects:
        return _evaluate_objects(objects)


def _evaluate_objects(objects: list[Any]) -> list[str]:
    """Check the meshes of `objects`, since Blender trusts their indices, and return the names of their materials."""
    for _, data, _ in iterate_evaluated_meshes(objects):
        data.calc_loop_triangles()
    return list(collect_materials(objects))


def read_import_rotation(path: Path) -> Array:
    """Return the (3, 3) matrix that Blender's importer applies to the coordinates of `path`."""
    suffix = path.suffix.lower()
    if suffix == ".fbx":
        return read_fbx_rotation(path)
    if suffix in USD_SUFFIXES:
        return UP_AXIS_ROTATIONS["Y" if read_usd_up_axis(path) == "Y" else "Z"]
    return UP_AXIS_ROTATIONS["Y" if suffix in GLTF_SUFFIXES else "Z"]
