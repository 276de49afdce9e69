"""Reading and writing meshes in every format. Blender starts only for the formats that need it."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.arguments import validate_arguments, validate_up_axis
from ...core.formats.mesh.frame_tags import TAGGED_SUFFIXES, read_frame_tags
from ...core.formats.mesh.ply import read_ply
from ...core.formats.meshes import READERS
from ...core.geometry.mesh import Mesh
from ...core.geometry.provenance import SourceFeature, SourceFile
from ...core.limits import MAX_FILE_BYTES, MAX_VERTICES, check_limit
from .images import READ_IMAGE_SUFFIXES, read_image_surface
from .import_process import import_mesh, read_import_rotation
from .mesh_writer import MeshWriter
from .suffixes import SCENE_SUFFIXES, USD_SUFFIXES, Y_UP_MESH_SUFFIXES, validate_suffix

BLENDER_SUFFIXES = (".obj", *SCENE_SUFFIXES)
READ_MESH_SUFFIXES = tuple(sorted({*READERS, *BLENDER_SUFFIXES}))
SURFACE_SUFFIXES = tuple(sorted({*READ_MESH_SUFFIXES, *READ_IMAGE_SUFFIXES}))
"""The mesh and image formats. An image is read as a surface if it is named explicitly, but not from a directory."""


@validate_arguments()
def read_mesh(path: str | os.PathLike[str], *, at_rest: bool = False, needs_colours: bool = True) -> Mesh:
    """Return the visible geometry of a file as one mesh, in the file's frame. An image becomes a planar coloured grid.

    With `at_rest`, armatures are in their rest pose. Without `needs_colours`, a file whose textures or materials are
    missing is read without colours instead of being rejected.
    """
    path = Path(path)
    suffix = validate_suffix(path, SURFACE_SUFFIXES)
    if path.is_file():
        check_limit(path, path.stat().st_size, MAX_FILE_BYTES, "bytes")
    if suffix == ".ply":
        mesh = read_ply(path, needs_colours=needs_colours)
    elif suffix in READERS:
        mesh = READERS[suffix](path)
    elif suffix in READ_IMAGE_SUFFIXES:
        mesh = read_image_surface(path)
    else:
        mesh = import_mesh(path, at_rest=at_rest, needs_colours=needs_colours)
    check_limit(path, len(mesh.vertices), MAX_VERTICES, "vertices")
    if suffix == ".ply" and mesh.layout and mesh.layout.materials:
        mesh = mesh.with_source(SourceFile(str(path.absolute()), (SourceFeature.TEXTURES,)))
    frame = read_frame_tags(path) if suffix in TAGGED_SUFFIXES else mesh.frame
    return replace(mesh, frame=replace(frame, up=up_axis(path)))


@validate_arguments(up=validate_up_axis)
def write_mesh(
    path: str | os.PathLike[str],
    mesh: Mesh,
    up: str | None = None,
    base_file: str | os.PathLike[str] | None = None,
    *,
    is_registered: bool = False,
) -> None:
    """Write `mesh` atomically, with all that the format can store of it and of its source. See `MeshWriter`.

    The vertices keep their coordinates. In glTF and `.blend`, the object's rotation makes the axis `up` point up; it
    defaults to that of the mesh's `frame`. `base_file` replaces the source of the materials, rig and shape keys.
    """
    if base_file:
        mesh = mesh.with_source(read_mesh(base_file, needs_colours=False).source)
    with MeshWriter(is_registered=is_registered) as writer:
        writer.write_mesh(path, mesh, up)


@validate_arguments(up=validate_up_axis)
def write_crowd(
    path: str | os.PathLike[str], meshes: Mapping[str, Mesh], up: str | None = None, *, action: str | None = None
) -> None:
    """Write `meshes` in a grid on one ground plane: as named objects, or joined if the format has no objects.

    Rigged meshes keep their actions, or only the one named `action`, each with its own offset in time.
    """
    with MeshWriter(action=action) as writer:
        writer.write_crowd(path, meshes, up)


@validate_arguments()
def up_axis(path: str | os.PathLike[str]) -> str:
    """Return the up axis that a file declares, or else the conventional one of its format."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in (".fbx", *USD_SUFFIXES):
        return "XYZ"[np.abs(read_import_rotation(path)[2]).argmax()]
    if suffix in TAGGED_SUFFIXES and path.is_file() and (up := read_frame_tags(path).up):
        return up
    return "Y" if suffix in (*Y_UP_MESH_SUFFIXES, *READ_IMAGE_SUFFIXES) else "Z"
