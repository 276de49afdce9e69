"""Loading the materials, rig and shape keys of a `SourceFile`. Importing this module does not import bpy."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError
from ...core.formats.mesh.ply import list_ply_textures
from ...core.formats.mesh.textures import get_material_name
from ...core.geometry.provenance import SourceFile
from ...core.models.archived_source import read_archived_source
from ...core.notices import report_notice
from ..session import start_blender, use_temporary_data, use_temporary_scene
from .import_process import read_import_rotation
from .suffixes import SCENE_SUFFIXES

if TYPE_CHECKING:
    from ..scene.source_data import SourceData

_MATERIAL_COLLECTIONS = ("materials", "images", "node_groups")


def read_materials(path: Path) -> dict[str, Any]:
    """Import the materials of `path` into the open file, and return them by the names in its mesh's `layout`."""
    start_blender()
    from ..scene.materials import collect_materials, create_texture_material
    from .blender_formats import import_objects

    if path.suffix.lower() == ".ply":
        texture_paths = {get_material_name(texture_path): texture_path for texture_path in list_ply_textures(path)}
        return {name: create_texture_material(name, texture_path) for name, texture_path in texture_paths.items()}
    if path.suffix.lower() not in (".obj", *SCENE_SUFFIXES):
        return {}
    with use_temporary_scene(keep=_MATERIAL_COLLECTIONS), import_objects(path) as objects:
        return dict(collect_materials(objects))


@contextmanager
def open_source_data(source: SourceFile | None, keep: Collection[Any] = ()) -> Iterator["SourceData"]:
    """Yield the data of `source`, which may be None, inside `use_temporary_data(keep)`."""
    start_blender()
    from ..scene.dependencies import check_dependencies
    from ..scene.source_data import SourceData

    with use_temporary_data(keep):
        if not source or not source.check_exists():
            yield SourceData()
            return
        source_data = _load_source_data(source)
        # Reading the mesh has checked the files that give its colours, but not a normal map, for example.
        try:
            check_dependencies(source.path, source_data.materials.values())
        except InputError as error:
            report_notice(f"{error}, so the output lacks it")
        yield source_data


def _load_source_data(source: SourceFile) -> "SourceData":
    from ..scene.source_data import SourceData

    path = Path(source.path)
    if path.suffix.lower() in SCENE_SUFFIXES:
        return _import_source_data(path, source)
    if path.suffix.lower() != ".npz":
        return SourceData(read_materials(path))
    if not (content := read_archived_source(path)):
        return SourceData()
    with tempfile.TemporaryDirectory(prefix="morphwright-") as directory:
        blend_path = Path(directory) / f"{path.stem}.blend"
        blend_path.write_bytes(content)
        return _import_source_data(blend_path, replace(source, is_model=True))


def _import_source_data(path: Path, source: SourceFile) -> "SourceData":
    """Return the data of a file that Blender imports. Of its objects, only those of `list_objects` remain."""
    import bpy

    from ..scene.dependencies import check_dependencies
    from ..scene.shading import iterate_colour_images
    from ..scene.source_data import read_model_source_data, read_source_data
    from .blender_formats import import_objects
    from .models import find_model_object

    existing_actions = set(bpy.data.actions)
    kept_data: list[Any] = [*_MATERIAL_COLLECTIONS, "actions"]
    with use_temporary_scene(kept_data), import_objects(path) as objects:
        if source.is_model:
            source_data = read_model_source_data(find_model_object(path))
            materials = source_data.materials.values()
            check_dependencies(path, [image for material in materials for image in iterate_colour_images(material)])
        else:
            source_data = read_source_data(objects, at_rest=source.is_at_rest)
        kept_data += [datablock for obj in source_data.list_objects() for datablock in (obj, obj.data)]
    if not source_data.deformation:
        return source_data
    actions = import_actions(path, existing_actions)
    if actions and source_data.deformation.rig and source_data.deformation.rig.is_posed:
        report_notice(f"{path}: its pose becomes the rest pose, which its actions do not fit; save it in Rest Position")
    return replace(source_data, import_rotation=read_import_rotation(path))


def import_actions(path: Path, existing_actions: set[Any]) -> set[Any]:
    """Add the actions of `path` that importing its objects left out. Keep and return all but `existing_actions`."""
    import bpy

    from .blender_operators import run_operator

    if path.suffix.lower() == ".blend":
        _append_unassigned_actions(path, existing_actions)
    elif path.suffix.lower() == ".fbx":
        # The objects were read without their animation, which would pose them.
        with use_temporary_scene(["actions"]):
            run_operator(bpy.ops.wm.fbx_import, path, use_anim=True)
    actions = set(bpy.data.actions) - existing_actions
    for action in actions:
        action.use_fake_user = True
    return actions


def _append_unassigned_actions(path: Path, existing_actions: set[Any]) -> None:
    """Append the actions that no object of the `.blend` uses, such as the other clips of a character."""
    import bpy

    appended_names = {
        action.library_weak_reference.id_name[2:] if action.library_weak_reference else action.name
        for action in set(bpy.data.actions) - existing_actions
    }
    libraries: Any = bpy.data.libraries
    with libraries.load(str(path.absolute())) as (available, requested):
        requested.actions = [name for name in available.actions if name not in appended_names]
