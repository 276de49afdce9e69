"""Import through Blender's operators. Call these inside `use_temporary_scene`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...core.errors import InputError
from ..scene.arrays import get_array, get_builtin_attribute
from ..scene.context import get_current_scene
from ..scene.dependencies import relocate_images
from ..scene.materials import collect_materials, set_original_name
from ..scene.maya_materials import correct_maya_opacity
from ..scene.visibility import apply_render_visibility, list_rendered_objects, remove_unseen_objects
from ..session import override_scene
from .blender_operators import IDENTITY_AXES, run_operator
from .draco import install_draco_decoder
from .import_process import verify_import
from .integrity import check_not_truncated
from .obj import normalise_obj_file
from .suffixes import GLTF_SUFFIXES
from .usd import add_missing_usd_textures, check_usd_composition, declares_usd_unit


@contextmanager
def import_objects(path: Path) -> Iterator[list[Any]]:
    """Import `path`, and yield the objects that a render shows, with their scene as the context's scene.

    The import process tries the file first, so that a corrupt one cannot crash this process.
    """
    if bpy.data.filepath and Path(bpy.data.filepath).resolve() == path.resolve():
        raise InputError(f"{path}: is the open file; use its objects")
    material_names = verify_import(path)
    with import_unverified_objects(path) as objects:
        # Blender renames a material whose name the open file already has.
        for (name, material), file_name in zip(collect_materials(objects).items(), material_names, strict=False):
            if name != file_name and name.startswith(file_name.rpartition(".")[0] or file_name):
                set_original_name(material, file_name)
        yield objects


@contextmanager
def import_unverified_objects(path: Path) -> Iterator[list[Any]]:
    """As `import_objects`, for the import process."""
    existing_datablocks = set(bpy.data.all_ids)
    with _wrap_import_errors(path):
        scene = _append_scene(path) if path.suffix.lower() == ".blend" else _run_importer(path)
    with _select_objects(path, scene, set(bpy.data.all_ids) - existing_datablocks) as objects:
        yield remove_unseen_objects(objects)


@contextmanager
def open_blend_objects(path: Path) -> Iterator[list[Any]]:
    """As `import_unverified_objects`, but replace the open file, which also adopts the working colour space of `path`.

    Appending would not convert colour attributes. Call this outside `use_temporary_scene`.
    """
    with _wrap_import_errors(path):
        run_operator(bpy.ops.wm.open_mainfile, path, load_ui=False, use_scripts=False)
    scene = get_current_scene()
    # Blender adds an empty scene to a file that has none.
    for obj in () if any(other.objects for other in bpy.data.scenes) else bpy.data.objects:
        scene.collection.objects.link(obj)
    with _select_objects(path, scene, set(bpy.data.all_ids)) as objects:
        yield remove_unseen_objects(objects, path)


@contextmanager
def _select_objects(path: Path, scene: Any, imported_datablocks: set[Any]) -> Iterator[list[Any]]:
    for data in imported_datablocks.intersection(bpy.data.meshes):
        if not _has_valid_indices(data):
            raise InputError(f"{path}: is corrupt: the mesh {data.name} has indices that are out of range")
    relocate_images(imported_datablocks.intersection(bpy.data.images), path)
    with override_scene(scene, next((layer for layer in scene.view_layers if layer.use), None)):
        apply_render_visibility(imported_datablocks)
        yield list_rendered_objects()


def _has_valid_indices(data: Any) -> bool:
    """Test a mesh datablock. Blender does not, and a wrong index corrupts its memory only in some runs."""
    for name, elements in (
        (".corner_vert", data.vertices),
        (".edge_verts", data.vertices),
        (".corner_edge", data.edges),
    ):
        indices = get_builtin_attribute(data, name, 0)
        if indices.size and not 0 <= indices.min() <= indices.max() < len(elements):
            return False
    corner_starts = get_array(data.polygons, "loop_start", np.int32)
    return bool((np.diff(corner_starts, prepend=0, append=len(data.loops)) >= 0).all())


@contextmanager
def _wrap_import_errors(path: Path) -> Iterator[None]:
    """Check `path`, and convert the errors of Blender in the block to `InputError`."""
    check_not_truncated(path)
    if path.suffix.lower() == ".blend" and "\\" in path.absolute().as_posix():
        raise InputError(f"{path}: Blender cannot open a path with a backslash in a name; rename it")
    try:
        yield
    except (RuntimeError, OSError) as error:
        lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Location:")]
        # Blender's message repeats the path, and the cause follows it.
        cause = (
            "".join(lines[-1:])
            .removeprefix("Error: ")
            .rpartition(path.name)[2]
            .removeprefix('" failed')
            .lstrip("'\": ")
        )
        if match := re.search(r"Missing resource, '(.*)'", str(error)):
            raise InputError(f"{path}: the buffer file {match[1]} is missing") from error
        if match := re.search(r"bf_intern_(draco|meshopt)_bridge", cause):
            message = f"uses {match[1]} compression, and this build of Blender lacks the decoder that blender.org's has"
            raise InputError(f"{path}: {message}") from error
        raise InputError(f"{path}: is truncated, corrupt or not a valid {path.suffix} file ({cause:.150})") from error


def _append_scene(path: Path) -> Any:
    """Append and return the active scene of a `.blend`. If it has no scene, link its objects to the current one."""
    libraries: Any = bpy.data.libraries
    with libraries.load(str(path.absolute())) as (source, target):
        target.scenes = [_read_active_scene_name(path)] if len(source.scenes) > 1 else list(source.scenes)
        target.objects = [] if source.scenes else list(source.objects)
    for obj in target.objects:
        get_current_scene().collection.objects.link(obj)
    return target.scenes[0] if target.scenes else get_current_scene()


def _read_active_scene_name(path: Path) -> str:
    """Return the name of the scene that was active when the `.blend` was saved: the first in its REND chunks."""
    try:
        names = [name for _, _, name in import_module("blend_render_info").read_blend_rend_chunk(str(path))]
    except ImportError:  # Some builds of Blender lack the decompression module.
        names = []
    if not names:
        raise InputError(f"{path}: has several scenes, and does not record which is active; save it with one scene")
    return names[0]


def _run_importer(path: Path) -> Any:
    """Import `path` into the current scene, and return that scene."""
    suffix = path.suffix.lower()
    if suffix == ".obj":
        # Importing as one object preserves the file's vertex order.
        options = {"use_split_objects": False, "use_split_groups": False, **IDENTITY_AXES}
        with normalise_obj_file(path) as normalised_path:
            run_operator(bpy.ops.wm.obj_import, normalised_path, **options)
        mesh_objects = [obj for obj in get_current_scene().objects if obj.type == "MESH"]
        correct_maya_opacity(mesh_objects, copies_materials=False)
    elif suffix in GLTF_SUFFIXES:
        if not bpy.app.binary_path:
            install_draco_decoder()
        run_operator(bpy.ops.import_scene.gltf, path, disable_bone_shape=True)
    elif suffix == ".fbx":
        run_operator(bpy.ops.wm.fbx_import, path, use_anim=False)
    else:
        check_usd_composition(path)
        options = {"apply_unit_conversion_scale": declares_usd_unit(path), "validate_meshes": True}
        run_operator(bpy.ops.wm.usd_import, path, import_subdivision=False, **options)
        add_missing_usd_textures(path, collect_materials(get_current_scene().objects).values())
    return get_current_scene()
