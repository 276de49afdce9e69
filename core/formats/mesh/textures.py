"""The image textures that a mesh file refers to."""

import io
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PureWindowsPath

import numpy as np

from ...arrays import Array, freeze_array
from ...filesystem import track_inputs
from ...geometry.colour import to_linear
from ...geometry.corner_colours import compute_inset_samples, merge_corner_colours
from ...geometry.mesh import Mesh
from ...geometry.shaders import TEXTURE_FORMATS, Shader, ShaderTerm, Texture
from ...landmarks.names import normalise_name
from ..image_decoding import open_image
from .polygons import UV_MAP_NAME


def find_referenced_path(reference: str, source_path: Path) -> Path | None:
    """Return the file that `source_path` names as `reference`, or None if there is none.

    The reference may come from another machine, so it may have either separator and any letter case. A file of its
    name also matches beside `source_path`, or there in its last directory, in `textures` or in `<stem>.fbm`.
    """
    windows_path = PureWindowsPath(reference.strip('"'))
    path = source_path.parent / windows_path.as_posix()
    if path.is_file():
        return path
    directory = source_path.parent
    subdirectory_names = (windows_path.parent.name, "textures", f"{source_path.stem}.fbm")
    named_directories, *conventional_directories = (_list_entries(directory, name) for name in subdirectory_names)
    directories = filter(Path.is_dir, chain(named_directories, [directory], *conventional_directories))
    candidates = (path for parent in directories for path in _list_entries(parent, windows_path.name))
    return next(filter(Path.is_file, candidates), None)


def _list_entries(directory: Path, name: str) -> list[Path]:
    """Return the entries of `directory` that have `name`, in any letter case and Unicode form."""
    return sorted(path for path in directory.iterdir() if normalise_name(path.name) == normalise_name(name))


def get_material_name(texture_path: Path) -> str:
    """Return the name in `PolygonData.materials` of the material that shows the image at `texture_path`."""
    return texture_path.name


def apply_textures(mesh: Mesh, texture_paths: Sequence[Path], texture_indices: Array) -> Mesh:
    """Return `mesh`, which has a UV map, with one material per texture and with the textures' colours.

    `texture_indices` (P,) selects each polygon's texture. A polygon with a negative index keeps its colour.
    """
    track_inputs(texture_paths)
    polygons = mesh.polygons
    corners, weights = compute_inset_samples(polygons.corner_counts)
    corner_uvs = np.nan_to_num(polygons.corner_data[UV_MAP_NAME], posinf=0, neginf=0)
    uvs = np.einsum("k,nkd->nd", weights, corner_uvs[corners])
    colours = np.ones((len(uvs), 3), np.float32)
    if mesh.colours is not None:
        colours[:] = mesh.colours if mesh.has_corner_colours else mesh.colours[polygons.corner_vertices]
    corner_textures = np.repeat(texture_indices, polygons.corner_counts)
    for index, texture_path in enumerate(texture_paths):
        is_textured = corner_textures == index
        if is_textured.any():
            colours[is_textured] = _sample_texture(texture_path, uvs[is_textured])
    if len(colours) == len(mesh.vertices):  # `Mesh` interprets V colours as per-vertex.
        colours[polygons.corner_vertices] = colours.copy()
    materials = tuple(map(get_material_name, texture_paths)) + ("",) * bool((texture_indices < 0).any())
    material_indices = np.where(texture_indices < 0, len(texture_paths), texture_indices).astype(np.int32)
    layout = replace(polygons, materials=materials, face_data={"material_index": material_indices})
    shaders: dict[str, Shader] = {
        get_material_name(path): {"colour": (ShaderTerm(np.ones(3), (Texture((_read_texture_file(path),)),)),)}
        for path in texture_paths
    }
    mesh = replace(mesh, colours=freeze_array(colours, copy=False), layout=layout, shaders=shaders)
    return merge_corner_colours(mesh)


def _read_texture_file(path: Path) -> Array:
    """Return the bytes of the image at `path`, in a format that `Texture` allows."""
    with open_image(path) as image:
        if image.format in TEXTURE_FORMATS:
            return np.frombuffer(path.read_bytes(), np.uint8)
        stream = io.BytesIO()
        (image if image.mode.startswith("I;16") else image.convert("RGB")).save(stream, "PNG", compress_level=1)
    return np.frombuffer(stream.getvalue(), np.uint8)


def _sample_texture(path: Path, uvs: Array) -> Array:
    """Return the (N, 3) linear colours of the texels at (N, 2) `uvs`. The texture repeats, and v points up."""
    with open_image(path) as image:
        # Pillow's conversion of 16-bit greyscale clips the values.
        is_16_bit = image.mode.startswith("I")
        levels = np.atleast_3d(np.asarray(image if is_16_bit else image.convert("RGB")))
    height, width = levels.shape[:2]
    # A coordinate of exactly 1 is the last texel, not the first of the next repetition.
    fractions = np.where(uvs == 1, 1, uvs % 1)
    columns, rows = np.minimum(fractions * [width, height], [width - 1, height - 1]).astype(int).T
    return to_linear(levels[height - 1 - rows, columns] / np.float32(65535 if is_16_bit else 255))
