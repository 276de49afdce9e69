"""Writing meshes in every format, with all that the format can store. Blender starts only where it is needed."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.filesystem import atomic_path
from ...core.formats.mesh.ply import compute_vertex_uvs, write_ply
from ...core.formats.meshes import WRITERS
from ...core.geometry.join import join_meshes
from ...core.geometry.mesh import Mesh
from ...core.geometry.placement import compute_grid_transforms, find_extreme_points
from ...core.geometry.provenance import SourceFeature, SourceFile
from ..installation import is_bpy_installed
from ..session import start_blender, use_temporary_scene
from .obj_export import rewrite_obj_vertices
from .omissions import list_mesh_omissions, list_ply_omissions, report_omissions
from .source_files import open_source_data
from .suffixes import SCENE_SUFFIXES, Y_UP_MESH_SUFFIXES, validate_suffix

if TYPE_CHECKING:
    from ...core.models.floor import Floor
    from ..scene.source_data import SourceData

WRITE_MESH_SUFFIXES = tuple(sorted({*WRITERS, ".obj", *SCENE_SUFFIXES}))

type _Parts = Mapping[str, tuple[Mesh, Array]]
"""By object name: a mesh, and its (3,) translation."""


class MeshWriter:
    """A context manager that writes meshes of one format, each with its `frame` and the data of its `source`.

    Consecutive meshes share one import of their source. On success, one notice lists what the files omit.

    Args:
        is_registered: whether the vertex indices are correspondences. PLY then omits a texture whose UVs have seams,
            at which trimesh and VTK would split the vertices.
        edit_object: called with each object before its export, in the formats that Blender writes.
        action: the name of the one action that the rigs play. By default they keep all.
        source_data: takes the place of the meshes' `source`.
    """

    def __init__(
        self,
        *,
        is_registered: bool = False,
        edit_object: Callable[[Any], None] | None = None,
        action: str | None = None,
        source_data: "SourceData | None" = None,
    ) -> None:
        self._is_registered = is_registered
        self._edit_object = edit_object
        self._action = action
        self._source_data = source_data
        self._paths: list[Path] = []
        self._omissions: list[str] = []
        self._source_stack = ExitStack()
        self._source_cache: dict[str, SourceData] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: Any, *_: Any) -> None:
        self._source_stack.close()
        if error_type is None:
            report_omissions(self._paths, self._omissions)

    def write_mesh(self, path: str | os.PathLike[str], mesh: Mesh, up: str | None = None) -> None:
        """Write `mesh` atomically. `up` overrides the up axis of its `frame`."""
        self._write_parts(Path(path), {Path(path).stem: (_set_up_axis(mesh, up, Path(path)), np.zeros(3))})

    def write_crowd(
        self,
        path: str | os.PathLike[str],
        meshes: Mapping[str, Mesh],
        up: str | None = None,
        floor: "Floor | None" = None,
    ) -> None:
        """Write `meshes` in a grid on one ground plane: as named objects, or joined if the format has no objects.

        Rigged meshes play their actions with offset timing. Meshes that stand on a `floor` stay upright on it.
        """
        if not meshes:
            raise InputError(f"{path}: expected at least one mesh to write")
        up = up or next(iter(meshes.values())).frame.up or "Z"
        floor = floor if floor and floor.normal.sum() > 0 else None
        shapes = [find_extreme_points(mesh.vertices) for mesh in meshes.values()]
        transforms = compute_grid_transforms(
            shapes, "XYZ"[floor.normal.argmax()] if floor else up, is_upright=bool(floor)
        )
        floor_offset = floor.height * floor.normal if floor else np.zeros(3)
        parts = {}
        for (name, mesh), transform in zip(meshes.items(), transforms, strict=True):
            rotated_mesh = mesh.with_vertices(mesh.vertices @ transform.rotation.T)
            parts[name] = _set_up_axis(rotated_mesh, up, Path(path)), transform.offset + floor_offset
        self._write_parts(Path(path), parts)

    def _write_parts(self, path: Path, parts: _Parts) -> None:
        suffix = validate_suffix(path, WRITE_MESH_SUFFIXES)
        if self._action and suffix not in SCENE_SUFFIXES:
            raise InputError(f"{path.name}: cannot store the action {self._action}; use {' '.join(SCENE_SUFFIXES)}")
        with atomic_path(path) as staging_path:
            if suffix == ".ply":
                omissions = self._write_ply(staging_path, _join_parts(parts, path.stem))
            elif suffix in WRITERS:
                mesh = _join_parts(parts, path.stem)
                if suffix == ".stl" and not len(mesh.faces):
                    raise InputError(f"{path}: STL needs faces, and {mesh.name} has none; use .ply")
                WRITERS[suffix](staging_path, mesh)
                omissions = list_mesh_omissions(mesh, suffix)
            else:
                omissions = self._write_with_blender(staging_path, parts)
        self._paths.append(path)
        self._omissions += omissions

    def _load_source_data(self, source: SourceFile | None) -> "SourceData":
        if self._source_data:
            return self._source_data
        key = source.path if source else ""
        if key not in self._source_cache:
            self._source_stack.close()
            self._source_cache = {key: self._source_stack.enter_context(open_source_data(source))}
        return self._source_cache[key]

    def _write_with_blender(self, path: Path, parts: _Parts) -> list[str]:
        start_blender()
        from ..scene.crowd_actions import prepare_crowd_export
        from ..scene.hierarchy import find_armature
        from ..scene.results import create_result_object
        from .blender_export import create_scene_file

        suffix = path.suffix.lower()
        first_mesh = next(iter(parts.values()))[0]
        # OBJ declares no up axis, and has no deformation.
        up = "Z" if suffix == ".obj" else str(first_mesh.frame.up)
        source_data_by_path = {first_mesh.source and first_mesh.source.path: self._load_source_data(first_mesh.source)}
        vertices_by_name = {}
        rigs: list[Any] = []
        with ExitStack() as stack:
            for mesh, _ in parts.values():
                if (key := mesh.source and mesh.source.path) not in source_data_by_path:
                    source_data_by_path[key] = stack.enter_context(open_source_data(mesh.source))
            with create_scene_file(path, first_mesh.frame) as omissions:
                for name, (mesh, offset) in parts.items():
                    source_data = source_data_by_path[mesh.source and mesh.source.path]
                    if suffix == ".obj":
                        source_data = replace(source_data, deformation=None)
                    # An OBJ keeps the vertex order, which is the correspondence.
                    obj = create_result_object(mesh, name, source_data, up, offset, separate=suffix != ".obj")
                    if self._edit_object:
                        self._edit_object(obj)
                    vertices_by_name[obj.name] = mesh.vertices + offset
                    omissions += list_mesh_omissions(mesh, suffix)
                    rigs += filter(None, [find_armature(obj)])
                if self._action or (len(rigs) > 1 and len(source_data_by_path) == 1):
                    prepare_crowd_export(rigs, self._action)
        if suffix == ".obj":
            rewrite_obj_vertices(path, vertices_by_name, first_mesh.frame)
        return omissions

    def _write_ply(self, path: Path, mesh: Mesh) -> list[str]:
        source = mesh.source
        texture_names: list[str] = []
        if mesh.get_texture_blend():
            has_texture = not self._is_registered
        else:
            has_texture = bool(
                source
                and SourceFeature.TEXTURES in source.features
                and source.has_colours(mesh.vertex_colours)
                and mesh.polygons.get_uv_map() is not None
                and not (self._is_registered and compute_vertex_uvs(mesh) is None)
            )
        if has_texture and is_bpy_installed():
            mesh, texture_names = _write_colour_textures(path.parent, mesh, self._load_source_data(source))
        write_ply(path, mesh, texture_names)
        return list_ply_omissions(mesh, texture_names)


def _set_up_axis(mesh: Mesh, up: str | None, path: Path) -> Mesh:
    """Return `mesh` with the up axis `up`, or else its own, or else the conventional one of the format of `path`."""
    up = up or mesh.frame.up or ("Y" if path.suffix.lower() in Y_UP_MESH_SUFFIXES else "Z")
    if up not in ("X", "Y", "Z"):
        raise InputError(f"up: expected X, Y or Z, got {up!r}")
    return replace(mesh, frame=replace(mesh.frame, up=up))


def _join_parts(parts: _Parts, name: str) -> Mesh:
    meshes = [mesh.with_vertices(mesh.vertices + offset) if offset.any() else mesh for mesh, offset in parts.values()]
    if len(meshes) == 1:
        return meshes[0]
    has_one_source = len({mesh.source and mesh.source.path for mesh in meshes}) == 1
    return replace(
        join_meshes(meshes, name), frame=meshes[0].frame, source=meshes[0].source if has_one_source else None
    )


def _write_colour_textures(output_directory: Path, mesh: Mesh, source_data: "SourceData") -> tuple[Mesh, list[str]]:
    """Write the colour textures of `mesh`. Return it with a material slot for each, and the filename of each slot."""
    from ..scene.portable_materials import find_colour_image_path, make_materials_portable
    from ..scene.read import read_polygon_data
    from ..scene.results import create_result_object

    with tempfile.TemporaryDirectory(prefix="morphwright-") as directory, use_temporary_scene():
        data = create_result_object(mesh, "mesh", replace(source_data, deformation=None)).data
        make_materials_portable(data, Path(directory))
        image_paths = [find_colour_image_path(material) for material in data.materials]
        for image_path in filter(None, image_paths):
            shutil.copyfile(image_path, output_directory / image_path.name)
        layout = replace(read_polygon_data(data), triangles=mesh.polygons.triangles)
    return replace(mesh, layout=layout), [image_path.name if image_path else "" for image_path in image_paths]
