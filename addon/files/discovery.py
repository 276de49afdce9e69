"""Listing the mesh files in directories."""

import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from ...core.errors import InputError
from ...core.ownership import exclude_outputs
from .import_process import contains_model
from .meshes import READ_MESH_SUFFIXES

# The order of preference among files with the same stem: the formats that preserve the most data come first.
_PREFERRED_SUFFIXES = (".blend", ".glb", ".gltf", ".fbx", ".usdz", ".usdc", ".usda", ".usd", ".obj", ".ply")


def list_mesh_files(directory: Path, exclude: Collection[Path] = ()) -> list[Path]:
    """Return the mesh files in `directory`, sorted, one for each stem, without hidden files, outputs and `exclude`."""
    excluded_paths = {path.resolve() for path in exclude}
    candidates = [path for path in directory.glob("[!.]*") if path.is_file() and path.resolve() not in excluded_paths]
    candidates = [path for path in candidates if path.suffix.lower() in READ_MESH_SUFFIXES]
    candidates = exclude_outputs(directory, candidates, contains_model)
    paths_by_stem: dict[str, Path] = {}
    for suffix in dict.fromkeys(_PREFERRED_SUFFIXES + READ_MESH_SUFFIXES):
        paths = [path for path in candidates if path.suffix.lower() == suffix]
        paths_by_stem = {unicodedata.normalize("NFC", path.stem): path for path in paths} | paths_by_stem
    if not paths_by_stem:
        raise InputError(f"{directory}: contains no mesh files ({' '.join(READ_MESH_SUFFIXES)})")
    return sorted(paths_by_stem.values())


def expand_mesh_paths(paths: Iterable[Path]) -> list[Path]:
    """Return `paths`, with each directory replaced by its mesh files."""
    return [file for path in paths for file in (list_mesh_files(path) if path.is_dir() else [path])]
