"""Hashes of the inputs of a render. A frame is reused only while they are unchanged."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import bpy

from ...core.ownership import hash_file
from ...core.serialisation import serialise
from ..scene.dependencies import iterate_dependencies

_PATH_FLAGS = {"SKIP_PACKED", "SKIP_WEAK_REFERENCES", "EXPAND_TOKENS", "EXPAND_SEQUENCES", "EXPAND_CACHES"}


def hash_value(value: Any) -> str:
    """Return 32 hexadecimal digits that depend on all of `value`, a tree of dataclasses, containers and arrays."""
    text, arrays = serialise(value)
    digest = hashlib.md5(text.encode(), usedforsecurity=False)
    for array in arrays.values():
        digest.update(array.tobytes())
    return digest.hexdigest()


def hash_external_files(paths: Iterable[Path]) -> list[tuple[str, str]]:
    """Return the sorted filenames and digests of `paths`, which are the same on each machine of a render farm."""
    return sorted((path.name, hash_file(path)) for path in paths)


def collect_render_inputs(roots: Iterable[Any]) -> set[Path]:
    """Return the existing textures, caches and linked libraries that the datablocks `roots` depend on."""
    datablocks = set(iterate_dependencies(roots))
    datablocks |= {datablock.library for datablock in datablocks if datablock.library}
    paths = set()

    def add_path(datablock: Any, path: str, *_: Any) -> None:
        paths.add(Path(bpy.path.abspath(path, library=datablock.library)))

    blend_data: Any = bpy.data
    blend_data.file_path_foreach(add_path, subset=datablocks, flags=_PATH_FLAGS)
    return {path for path in paths if path.is_file()}
