"""The one route from Blender's objects to a file: `.blend`, OBJ, glTF, FBX or USD."""

import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import bpy

from ...core.filesystem import atomic_path
from ...core.geometry.provenance import CoordinateFrame
from ..scene.actions import list_armatures
from ..scene.frame_rate import use_rig_frame_rate
from ..scene.materials import use_original_names
from ..scene.portable_materials import make_materials_portable, share_portable_materials
from ..scene.working_space import disable_colour_conversion
from ..session import use_temporary_scene
from .blend import create_blend_file
from .blender_operators import IDENTITY_AXES, run_operator
from .fbx_export import export_fbx
from .gltf_export import export_gltf
from .integrity import detect_write_errors
from .suffixes import GLTF_SUFFIXES
from .usd_export import export_usd


@contextmanager
def create_scene_file(path: Path, frame: CoordinateFrame) -> Iterator[list[str]]:
    """Write the upright objects that the block creates to `path`, atomically and with their images, and remove them.

    Their vertices keep their coordinates, and the file declares the up axis and the units of `frame` where it can.
    The yielded list receives what the export omits.
    """
    omissions: list[str] = []
    suffix = path.suffix.lower()
    metres_per_unit = frame.metres_per_unit or 1
    with atomic_path(path) as staging_path:
        if suffix == ".blend":
            with create_blend_file(staging_path, metres_per_unit):
                yield omissions
            return
        with (
            tempfile.TemporaryDirectory(prefix="morphwright-") as image_directory,
            use_temporary_scene() as scene,
            disable_colour_conversion(),
        ):
            yield omissions
            # The exporters try the unassigned actions only on an armature that has animation data.
            for armature in list_armatures(scene):
                armature.animation_data_create()
            mesh_objects: list[Any] = [obj for obj in scene.objects if obj.type == "MESH"]
            original_materials = {obj.data: list(obj.data.materials) for obj in mesh_objects}
            for data in original_materials:
                omissions += make_materials_portable(data, Path(image_directory), is_gltf=suffix in GLTF_SUFFIXES)
            share_portable_materials(original_materials)
            # A failed USDZ export leaves the process in another working directory.
            with (
                use_original_names(mesh_objects),
                use_rig_frame_rate(scene),
                detect_write_errors(staging_path),
                chdir(Path.cwd()),
            ):
                if suffix == ".obj":
                    options = {"export_colors": True, "export_pbr_extensions": True, "path_mode": "COPY"}
                    run_operator(bpy.ops.wm.obj_export, staging_path, **options, **IDENTITY_AXES)
                elif suffix in GLTF_SUFFIXES:
                    export_gltf(staging_path, scene, metres_per_unit)
                elif suffix == ".fbx":
                    omissions += export_fbx(staging_path, scene, frame.up or "Z", metres_per_unit)
                else:
                    omissions += export_usd(staging_path, scene, frame.up or "Z", metres_per_unit)
