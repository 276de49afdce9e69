"""Wrap, for objects and for files. The operator, the command and the library call all end in `apply_wrap`."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arguments import require_range, validate_arguments, validate_not_empty
from ...core.baking.unwrap import GENERATED_UV_NAME
from ...core.errors import InputError
from ...core.filesystem import atomic_directory, validate_output_paths
from ...core.formats.landmarks.pins import read_pins
from ...core.geometry.camera import UP_AXIS_ROTATIONS
from ...core.geometry.provenance import CoordinateFrame
from ...core.geometry.similarity import Similarity
from ...core.jobs.runners import Runner, local_runner
from ...core.progress import ProgressCallback, ignore_progress
from ...core.registration.constraints import Controls
from ...core.registration.result import Fit
from ...core.settings import WarpSettings
from ...core.wrapping.parameters import DEFAULT_TEXTURE_SIZE, TEXTURE_SIZE_RANGE
from ...core.wrapping.pin_constraints import CurvePin
from ...core.wrapping.textured_wrap import TexturedWrap, WrapTemplate, wrap_and_bake
from ..files.blender_export import create_scene_file
from ..files.characters import import_character
from ..files.discovery import expand_mesh_paths
from ..files.examples import MeshFiles
from ..files.import_process import read_import_rotation
from ..files.meshes import SURFACE_SUFFIXES
from ..files.omissions import report_omissions
from ..files.suffixes import SCENE_SUFFIXES, validate_suffix
from ..scene.context import get_current_scene
from ..scene.maya_materials import correct_maya_opacity
from ..scene.texture_materials import move_uv_map_first
from ..scene.wrap_materials import assign_baked_materials
from ..scene.wrap_template import deform_template, list_mesh_objects, read_wrap_template
from ..scene.write import select_single_object
from ..session import use_temporary_scene

# Cycles shows black behind more transparent layers than this, which overlapping eyelash cards soon are.
_TRANSPARENT_BOUNCE_COUNT = 64


def apply_wrap(
    objects: Sequence[Any], template: WrapTemplate, wrap: TexturedWrap, name: str, to_world: Similarity
) -> None:
    """Turn `objects`, which are copies or imports of the template's, into the result, and select them.

    `to_world` maps the scan's frame to the world frame. The images are named after `name`.
    """
    deform_template(objects, template, wrap.geometry, to_world)
    correct_maya_opacity(list_mesh_objects(objects), copies_materials=True)
    assign_baked_materials(list_mesh_objects(objects), wrap.materials, name)
    select_single_object(objects[0])
    for obj in objects:
        obj.select_set(True)


class WrapFiles:
    """The validated files of a wrap, with the arguments of `wrap_files`. `template` is in the frame of its file."""

    def __init__(
        self,
        template_path: Path,
        scan_paths: Sequence[Path],
        output: Path,
        directory_format: str,
        pin_paths: Sequence[Path],
        curve_paths: Sequence[Sequence[Path]],
    ) -> None:
        self.scan_paths = expand_mesh_paths(scan_paths)
        self._template_path = template_path
        self._curve_paths = curve_paths
        self._output = output
        self._is_directory = output.suffix.lower() not in SURFACE_SUFFIXES
        mesh_paths = [template_path, *self.scan_paths]
        for paths in curve_paths:
            if len(paths) != len(mesh_paths):
                raise InputError(
                    f"{paths[0]}: expected {len(mesh_paths)} curve files, one for each mesh; got {len(paths)}"
                )
        input_paths = [*mesh_paths, *(path for paths in curve_paths for path in paths)]
        if self._is_directory:
            suffix = validate_suffix(Path(f"format.{directory_format.lstrip('.')}"), SCENE_SUFFIXES)
            self._output_paths = [output / f"{path.stem}{suffix}" for path in self.scan_paths]
            validate_output_paths([], input_paths, self._output_paths)
        elif len(self.scan_paths) > 1:
            raise InputError(f"{output}: is one file, but there are {len(self.scan_paths)} scans; name a directory")
        else:
            validate_suffix(output, SCENE_SUFFIXES)
            self._output_paths = [output]
            validate_output_paths([output], input_paths)
        self._meshes = MeshFiles(mesh_paths, pin_paths)
        self._meshes.validate_files()
        self._world_to_template = _read_scene_rotation(template_path).inverse()
        with use_temporary_scene():
            template = read_wrap_template(import_character(template_path), template_path.name)
        rotate = self._world_to_template
        pins = self._meshes[0].pins if pin_paths else None
        mesh = replace(template.mesh, vertices=rotate(template.mesh.vertices), pins=pins)
        key_offsets = template.key_offsets @ rotate.rotation.T.astype(np.float32)
        self.template = replace(template, mesh=mesh, key_offsets=key_offsets, joints=rotate(template.joints))

    def write_results(
        self, settings: WarpSettings, controls: Controls, texture_size: int, runner: Runner, progress: ProgressCallback
    ) -> list[Fit]:
        """Wrap each scan, and write all the outputs or none."""
        require_range(*TEXTURE_SIZE_RANGE)("texture size", texture_size)
        shared = {"template": self.template, "settings": settings, "controls": controls, "texture_size": texture_size}
        tasks = map(self._read_scan_arguments, range(1, len(self._meshes)))
        fits = []
        omissions = []
        with atomic_directory(self._output) if self._is_directory else nullcontext(self._output.parent) as directory:
            results = runner.map(wrap_and_bake, shared, tasks, len(self.scan_paths), progress)
            for scan_path, path, wrap in zip(self.scan_paths, self._output_paths, results, strict=True):
                omissions += self._write_result(directory / path.name, wrap, scan_path)
                fits.append(wrap.geometry.fit)
        report_omissions(self._output_paths, omissions)
        return fits

    def _read_scan_arguments(self, index: int) -> dict[str, Any]:
        scan = self._meshes[index]
        curves = [
            CurvePin(read_pins(paths[0], self.template.mesh), read_pins(paths[index], scan), str(paths[index]))
            for paths in self._curve_paths
        ]
        return {"scan": scan, "curves": curves}

    def _write_result(self, path: Path, wrap: TexturedWrap, scan_path: Path) -> list[str]:
        """Write the template, lying on the scan as Blender imports it. Return what the file omits."""
        is_obj = scan_path.suffix.lower() == ".obj"
        to_world = Similarity(UP_AXIS_ROTATIONS["Y"]) if is_obj else _read_scene_rotation(scan_path)
        geometry = replace(wrap.geometry, pose=self._world_to_template.compose(wrap.geometry.pose))
        with create_scene_file(path, CoordinateFrame("Z")) as omissions:
            objects = import_character(self._template_path)
            apply_wrap(objects, self.template, replace(wrap, geometry=geometry), scan_path.stem, to_world)
            # FBX does not store which UV map a texture uses.
            if path.suffix.lower() == ".fbx" and any(item.corner_uvs is not None for item in wrap.materials):
                for obj in (obj for obj in list_mesh_objects(objects) if GENERATED_UV_NAME in obj.data.uv_layers):
                    move_uv_map_first(obj.data, GENERATED_UV_NAME)
            if path.suffix.lower() == ".blend":
                get_current_scene().cycles.transparent_max_bounces = _TRANSPARENT_BOUNCE_COUNT
            else:
                omissions += _list_blender_only_data(objects, wrap)
        return omissions


def _read_scene_rotation(path: Path) -> Similarity:
    """Return the rotation from the frame of `path` to that of `import_character`."""
    return Similarity(read_import_rotation(path)) if path.suffix.lower() in SCENE_SUFFIXES else Similarity()


def _list_blender_only_data(objects: Sequence[Any], wrap: TexturedWrap) -> list[str]:
    animations = [obj.data.shape_keys.animation_data for obj in list_mesh_objects(objects) if obj.data.shape_keys]
    is_present = {
        "displacement maps": any("displacement" in material.maps for material in wrap.materials),
        "drivers": any(animation and animation.drivers for animation in animations),
    }
    return [name for name, value in is_present.items() if value]


@validate_arguments(scans=validate_not_empty)
def wrap_files(
    template: str | os.PathLike[str],
    scans: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    directory_format: str = "blend",
    pins: Sequence[str | os.PathLike[str]] = (),
    curves: Sequence[Sequence[str | os.PathLike[str]]] = (),
    settings: WarpSettings = WarpSettings(),
    controls: Controls = Controls(),
    texture_size: int = DEFAULT_TEXTURE_SIZE,
    jobs: int | None = 1,
    progress: ProgressCallback = ignore_progress,
) -> list[Fit]:
    """Wrap the file `template` onto each of `scans`, as the command `wrap` does, and return the fits.

    `output` is a file for one scan, or a directory. Each of `curves` has a landmark file for each of the meshes.
    """
    curve_paths = [list(map(Path, paths)) for paths in curves]
    scan_paths = list(map(Path, scans))
    files = WrapFiles(Path(template), scan_paths, Path(output), directory_format, list(map(Path, pins)), curve_paths)
    with local_runner(jobs) as runner:
        return files.write_results(settings, controls, texture_size, runner, progress)
