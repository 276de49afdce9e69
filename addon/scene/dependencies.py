"""The other files that datablocks need: linked libraries, images and caches."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import bpy

from ...core.errors import InputError
from ...core.filesystem import track_inputs
from ...core.formats.mesh.textures import find_referenced_path


def check_dependencies(name: object, datablocks: Iterable[Any], *, skipped_types: tuple[type, ...] = ()) -> None:
    """Raise `InputError` about `name` if `datablocks` use, at any depth, a file or a linked datablock that is missing.

    The search does not enter datablocks of `skipped_types`.
    """
    for datablock in iterate_dependencies(datablocks, (bpy.types.Scene, bpy.types.Library, *skipped_types)):
        if datablock.is_missing:
            path = _resolve_path(datablock.library.filepath, None)
            cause = f"no longer contains {datablock.name}" if path.is_file() else "is missing"
            raise InputError(f"{name}: the linked library {path} {cause}")
        for path in list_external_files(datablock):
            if not path.is_file():
                file_type = "texture" if isinstance(datablock, bpy.types.Image) else "file"
                raise InputError(f"{name}: the {file_type} {path} is missing")


def iterate_dependencies(datablocks: Iterable[Any], skipped_types: tuple[type, ...] = ()) -> Iterator[Any]:
    """Yield `datablocks` and those that they use at any depth, without entering datablocks of `skipped_types`."""
    dependencies = defaultdict(list)
    for datablock, users in bpy.data.user_map().items():
        for user in () if isinstance(datablock, skipped_types) else users:
            dependencies[user].append(datablock)
    pending = list(datablocks)
    while pending:
        datablock = pending.pop()
        yield datablock
        pending += dependencies.pop(datablock, [])


def list_external_files(datablock: Any) -> list[Path]:
    """Return the files that an image, a font or an Alembic or USD cache reads. Other datablocks have none."""
    if isinstance(datablock, bpy.types.Image):
        if datablock.source not in ("FILE", "TILED") or datablock.packed_file or datablock.is_dirty:
            return []
        return [get_tile_path(datablock, tile.number) for tile in datablock.tiles] if datablock.filepath else []
    is_font_file = isinstance(datablock, bpy.types.VectorFont) and not datablock.packed_file
    if (is_font_file and datablock.filepath != "<builtin>") or isinstance(datablock, bpy.types.CacheFile):
        return [_resolve_path(datablock.filepath, datablock.library)]
    return []


def get_tile_path(image: Any, tile_number: int) -> Path:
    """Return the file of a UDIM tile of `image`, or its only file."""
    row, column = divmod(tile_number - 1001, 10)
    filepath = image.filepath.replace("<UDIM>", str(tile_number)).replace("<UVTILE>", f"u{column + 1}_v{row + 1}")
    return _resolve_path(filepath, image.library)


def _resolve_path(filepath: str, library: Any) -> Path:
    return Path(os.path.normpath(bpy.path.abspath(filepath.replace("\\", "/"), library=library)))


def relocate_images(images: Iterable[Any], source_path: Path) -> None:
    """Point each of `images` whose file is missing to the result of `find_referenced_path`, if there is one.

    The files are tracked as inputs, so that no output replaces one.
    """
    for image in images:
        track_inputs(list_external_files(image))
        if all(path.is_file() for path in list_external_files(image)):
            continue
        if path := find_referenced_path(str(get_tile_path(image, image.tiles[0].number)), source_path.absolute()):
            image.filepath = str(path if image.source == "FILE" else path.with_name(Path(image.filepath).name))
            track_inputs(list_external_files(image))
        # Some importers give a missing image the pixels of a placeholder.
        image.reload()
