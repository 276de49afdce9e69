"""Validation of file suffixes, which select the format."""

from pathlib import Path

from ...core.errors import InputError
from ...core.formats.meshes import Y_UP_SUFFIXES

USD_SUFFIXES = (".usd", ".usda", ".usdc", ".usdz")
GLTF_SUFFIXES = (".glb", ".gltf")
SCENE_SUFFIXES = (".blend", *GLTF_SUFFIXES, ".fbx", *USD_SUFFIXES)
"""The formats that can store rigs and shape keys."""
Y_UP_MESH_SUFFIXES = (".obj", *GLTF_SUFFIXES, *Y_UP_SUFFIXES)
"""The mesh formats whose conventional up axis is Y. That of the others is Z."""


def validate_suffix(path: Path, suffixes: tuple[str, ...]) -> str:
    """Return the lower-case suffix of `path`, or raise `InputError` if it is not one of `suffixes`."""
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"{path}: unknown format; the suffix must be one of {' '.join(suffixes)}")
    return suffix
