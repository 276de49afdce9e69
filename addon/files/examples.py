"""The input files of a warp or a build: lazily loaded meshes, and per-vertex values for a template."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.arguments import validate_arguments
from ...core.arrays import Array
from ...core.errors import InputError
from ...core.formats.landmarks import pin_meshes
from ...core.formats.meshes import READERS
from ...core.formats.tables.vertex_values import read_vertex_table
from ...core.geometry.colour import to_srgb
from ...core.geometry.mesh import Mesh
from ...core.geometry.rest_pose import restore_rest_pose
from .integrity import check_not_truncated
from .meshes import SURFACE_SUFFIXES, read_mesh
from .suffixes import validate_suffix

# Small meshes are cached, as Blender is slow to import them again. Scans are not, so that hundreds fit in memory.
_MAX_CACHED_VERTICES = 150_000
# The number of leading files that `validate_files` skips, as a job reads them at its start.
_SKIPPED_FILE_COUNT = 2


class MeshFiles(Sequence[Mesh]):
    """A lazy sequence of the meshes in `paths`, each with its pins from the landmark files or directories `pins`.

    For `needs_colours`, see `read_mesh`. The mesh at `template_index` is read in its rest pose, which its actions fit.
    Its `pins` lie on the pose that the file shows, and move with the surface.
    """

    @validate_arguments()
    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        pins: Sequence[str | os.PathLike[str]] = (),
        *,
        needs_colours: bool = True,
        template_index: int | None = None,
    ) -> None:
        self._needs_colours = needs_colours
        # The pins are placed on the pose that the file shows.
        self._template_index: int | None = None
        self._paths = [Path(path) for path in paths]
        for path in self._paths:
            if path.is_dir():
                raise InputError(f"{path}: is a directory; expected one mesh file")
            validate_suffix(path, SURFACE_SUFFIXES)
            if not path.is_file():
                raise InputError(f"{path}: no such file")
        self._cache: dict[int, Mesh] = {}
        self._pins: list[Array | None] = [None] * len(self._paths)
        if pins:
            self._pins = [mesh.pins for mesh in pin_meshes(self, [Path(path) for path in pins])]
        self._template_index = template_index

    def validate_files(self) -> None:
        """Raise `InputError` for an invalid file, where the check is fast, so that a long job does not fail late."""
        for index, path in enumerate(self._paths[_SKIPPED_FILE_COUNT:], _SKIPPED_FILE_COUNT):
            if path.suffix.lower() in READERS:
                self[index]
            else:
                check_not_truncated(path)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[mesh_index] for mesh_index in range(len(self))[index]]
        mesh = self._cache.get(index) or read_mesh(self._paths[index], needs_colours=self._needs_colours)
        cached_vertex_count = sum(len(cached.vertices) for cached in self._cache.values())
        if cached_vertex_count + len(mesh.vertices) <= _MAX_CACHED_VERTICES:
            self._cache[index] = mesh
        mesh = replace(mesh, pins=self._pins[index])
        return restore_rest_pose(mesh) if index == self._template_index else mesh


def read_vertex_values(path: Path, template: Mesh) -> Array:
    """Return (V,) values from 0 to 1: a column of a table, or the brightness of a painted copy of `template`."""
    if path.suffix.lower() in (".csv", ".txt", ".tsv"):
        values = read_vertex_table(path)
    else:
        colours = read_mesh(path).vertex_colours
        if colours is None:
            raise InputError(f"{path}: has no colours; paint white where the value is 1, and black where it is 0")
        values = to_srgb(colours).max(axis=1)
    if len(values) != len(template.vertices):
        raise InputError(f"{path}: has {len(values)} values, but {template.name} has {len(template.vertices)} vertices")
    is_in_range = (values >= 0) & (values <= 1)
    if not is_in_range.all():
        raise InputError(f"{path}: expected values between 0 and 1, got {values[~is_in_range][0]:g}")
    return values
