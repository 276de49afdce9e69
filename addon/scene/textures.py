"""Sampling of image textures, including those with UDIM tiles."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.geometry.colour import to_linear
from ...core.geometry.shaders import FIRST_UDIM_TILE, UDIM_TILES_PER_ROW
from .dependencies import get_tile_path
from .images import read_image_pixels
from .working_space import convert_to_working_space

TextureCache = dict[tuple[str, int], tuple[Array, bool]]
"""By image name and tile number: the pixels, and whether they are floats. Each image is thus read once."""


def sample_texture(node: Any, uvs: Array, cache: TextureCache, *, is_alpha: bool) -> Array:
    """Return (N, 3) values, in the working space, of an Image Texture `node` at the texels nearest to (N, 2) `uvs`."""
    if node.image.source != "TILED":
        return _sample_tile(node, 0, uvs, cache, is_alpha)
    # A coordinate on the upper border of a tile belongs to it, unless another tile starts there.
    tile_numbers = {tile.number for tile in node.image.tiles}
    values = np.zeros((len(uvs), 3))
    for margin in (1e-5, 0):
        cells = np.maximum(np.floor(uvs - margin), 0)
        point_numbers = FIRST_UDIM_TILE + cells @ [1, UDIM_TILES_PER_ROW]
        for number in tile_numbers.intersection(np.unique(point_numbers).tolist()):
            in_tile = point_numbers == number
            tile_uvs = np.clip(uvs[in_tile] - cells[in_tile], 0, 1 - 1e-6)
            values[in_tile] = _sample_tile(node, int(number), tile_uvs, cache, is_alpha)
    return values


def _sample_tile(node: Any, tile_number: int, uvs: Array, cache: TextureCache, is_alpha: bool) -> Array:
    """As `sample_texture`, in one tile. `tile_number` is 0 for an image without tiles."""
    key = node.image.name_full, tile_number
    if key not in cache:
        with open_tile(node.image, tile_number) as image:
            if not all(image.size):
                path = get_tile_path(node.image, tile_number)
                raise InputError(f"the texture {path} is {'not a valid image' if path.is_file() else 'missing'}")
            cache[key] = read_image_pixels(image), image.is_float
    pixels, is_float = cache[key]
    size = np.array(pixels.shape[1::-1])
    texels = np.floor(uvs * size).astype(int)
    texels = texels % size if node.extension == "REPEAT" else np.clip(texels, 0, size - 1)
    values = pixels[texels[:, 1], texels[:, 0]].take([3, 3, 3] if is_alpha else [0, 1, 2], axis=1, mode="clip")
    colour_space = node.image.colorspace_settings
    if is_alpha or is_float or colour_space.is_data:
        return values
    return convert_to_working_space(values if colour_space.name.startswith("Linear") else to_linear(values))


@contextmanager
def open_tile(image: Any, tile_number: int) -> Iterator[Any]:
    """Yield an image with the pixels of one tile. Blender exposes only those of the first."""
    if tile_number in (0, image.tiles[0].number):
        yield image
        return
    tile_image: Any = bpy.data.images.new("Tile", 1, 1)
    try:
        tile_image.source = "FILE"
        tile_image.filepath = str(get_tile_path(image, tile_number))
        for packed in image.packed_files:
            if packed.tile_number == tile_number:
                tile_image.pack(data=packed.packed_file.data, data_len=packed.packed_file.size)
        tile_image.colorspace_settings.name = image.colorspace_settings.name
        yield tile_image
    finally:
        bpy.data.images.remove(tile_image)


def read_image_file(image: Any, tile: int, scratch_directory: Path) -> bytes:
    """Return the encoded content of `image` or of its UDIM `tile`, including unsaved painting."""
    return read_image_files(image, [tile], scratch_directory)[0]


def read_image_files(image: Any, tiles: Sequence[int], scratch_directory: Path) -> list[bytes]:
    """As `read_image_file`, for each of `tiles`."""
    is_tiled = image.source == "TILED"
    if image.is_dirty or image.source == "GENERATED":
        name = "unsaved.<UDIM>.png" if is_tiled else "unsaved.png"
        image.save(filepath=str(scratch_directory / name), save_copy=True)
        return [(scratch_directory / name.replace("<UDIM>", str(tile))).read_bytes() for tile in tiles]
    packed_files = {
        item.tile_number if is_tiled else tiles[0]: item.packed_file for item in reversed(image.packed_files)
    }
    return [
        bytes(packed_files[tile].data) if tile in packed_files else get_tile_path(image, tile).read_bytes()
        for tile in tiles
    ]
