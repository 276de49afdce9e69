"""Evaluation of a mesh's shaders at points on its surface."""

import io
from collections.abc import Collection

import numpy as np
from PIL import Image

from ..arrays import Array, freeze_array
from ..errors import InputError
from ..geometry.colour import to_linear
from ..geometry.join import DEFAULT_GREY
from ..geometry.mesh import Mesh
from ..geometry.shaders import FIRST_UDIM_TILE, TEXTURE_FORMATS, UDIM_TILES_PER_ROW, Shader, ShaderTerm, Texture
from ..geometry.surface_points import SurfacePoints
from ..png import encode_png

CHANNEL_DEFAULTS = {
    "colour": (DEFAULT_GREY,) * 3,
    "alpha": (1.0,),
    "roughness": (0.5,),
    "metallic": (0.0,),
    "normal": (0.5, 0.5, 1.0),
    "emission": (0.0, 0.0, 0.0),
}
"""The value of each channel where no shader gives one."""
SRGB_CHANNELS = ("colour", "emission")
MAX_EMISSION = 256.0
"""The limit on emission, which is a colour times its strength. The other channels are at most 1."""
# A texture is box-filtered if it is this many times as wide as the image that is baked.
_MAX_SIZE_RATIO = 2


def get_shaders(mesh: Mesh) -> list[Shader]:
    """Return the shader of each material slot. That of a repainted mesh has no colour, so that its colours apply."""
    shaders = [mesh.shaders.get(name, {}) for name in mesh.polygons.materials or ("",)]
    if mesh.colours is not None and (not mesh.source or mesh.source.has_colours(mesh.vertex_colours)):
        return shaders
    return [{channel: terms for channel, terms in shader.items() if channel != "colour"} for shader in shaders]


def list_textures(mesh: Mesh, channels: Collection[str] = CHANNEL_DEFAULTS) -> list[Texture]:
    """Return the textures that `channels` of the shaders of `mesh` sample."""
    terms = (term for shader in get_shaders(mesh) for channel in channels for term in shader.get(channel, ()))
    return [texture for term in terms for texture in term.textures]


def encode_texture(pixels: Array) -> Array:
    """Return the uint8 content of a PNG file with the (H, W, k) `pixels` of `encode_png`, compressed quickly."""
    return freeze_array(np.frombuffer(encode_png(pixels, compress_level=2), np.uint8))


def open_encoded_image(content: Array) -> Image.Image:
    """Return the image whose file has the uint8 `content`. Its pixels are decoded on first use."""
    return Image.open(io.BytesIO(content.tobytes()), formats=TEXTURE_FORMATS)


class ShaderSampler:
    """Samples the shaders of `mesh`, and decodes each image once. `image_size` is that of the image being baked."""

    def __init__(self, mesh: Mesh, image_size: int = 8192) -> None:
        layout = mesh.polygons
        self._mesh = mesh
        self._image_size = image_size
        self._shaders = get_shaders(mesh)
        polygon_slots = layout.face_data.get("material_index", np.zeros(len(layout.corner_counts), int))
        face_slots = polygon_slots[layout.corner_polygon_indices[layout.triangles[:, 0]]]
        self._face_slots = np.clip(face_slots, 0, len(self._shaders) - 1)
        self._pixels: dict[int, Array] = {}

    def sample_channels(self, points: SurfacePoints, channels: Collection[str]) -> dict[str, Array]:
        """Return the (N, k) float32 values of `channels` at `points`, as in `CHANNEL_DEFAULTS`. Colours are linear."""
        slots = self._face_slots[points.face_indices]
        results = {name: np.tile(np.float32(CHANNEL_DEFAULTS[name]), (len(slots), 1)) for name in channels}
        for slot in np.flatnonzero(np.bincount(slots)):
            indices = np.flatnonzero(slots == slot)
            slot_points = points.select_points(indices)
            for name, values in results.items():
                if (terms := self._shaders[slot].get(name)) is not None:
                    total = sum((self._evaluate_term(term, slot_points) for term in terms), np.zeros(3, np.float32))
                    values[indices] = total if values.shape[1] == 3 else total[..., 1:2]
                elif name == "colour" and self._mesh.colours is not None:
                    values[indices] = slot_points.interpolate_colours(self._mesh)
        return {
            name: np.clip(values, 0, MAX_EMISSION if name == "emission" else 1, out=values)
            for name, values in results.items()
        }

    def _evaluate_term(self, term: ShaderTerm, points: SurfacePoints) -> Array:
        layout = self._mesh.polygons
        values = term.coefficient.astype(np.float32)
        for name in filter(layout.corner_data.__contains__, term.tints):
            values = values * points.interpolate_values(layout.triangles, layout.corner_data[name])
        for texture in term.textures:
            if (corner_uvs := layout.get_uv_map(texture.uv_name)) is not None:
                uvs = np.nan_to_num(points.interpolate_values(layout.triangles, corner_uvs), posinf=0, neginf=0)
                matrix = texture.uv_matrix.astype(np.float32)
                values = values * self._sample_texture(texture, uvs @ matrix[:, :2].T + matrix[:, 2])
        return values

    def _sample_texture(self, texture: Texture, uvs: Array) -> Array:
        if not texture.tile_numbers:
            return _sample_pixels(self._decode_image(texture.tiles[0]), uvs, texture, texture.is_repeated)
        values = np.zeros((len(uvs), 3), np.float32)
        cells = np.maximum(np.floor(uvs - 1e-5), 0)
        numbers = FIRST_UDIM_TILE + cells[:, 0] + UDIM_TILES_PER_ROW * cells[:, 1]
        for number, content in zip(texture.tile_numbers, texture.tiles, strict=True):
            if (in_tile := numbers == number).any():
                values[in_tile] = _sample_pixels(self._decode_image(content), (uvs - cells)[in_tile], texture, False)
        return values

    def _decode_image(self, content: Array) -> Array:
        """Return (H, W) uint32 pixels, each of which packs RGBA."""
        if id(content) not in self._pixels:
            try:
                image = open_encoded_image(content)
                # Pillow's conversion of 16-bit greyscale clips the values.
                if image.mode.startswith("I"):
                    image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                # RGBX, as filtering RGBA would premultiply the colours.
                image = Image.frombytes("RGBX", image.size, image.convert("RGBA").tobytes())
            except (OSError, SyntaxError, Image.DecompressionBombError) as error:
                raise InputError(f"{self._mesh.name}: has a texture that cannot be decoded ({error})") from error
            image = image.reduce(max(min(image.size) // (_MAX_SIZE_RATIO * self._image_size), 1))
            self._pixels[id(content)] = np.frombuffer(image.tobytes(), np.uint32).reshape(image.size[::-1])
        return self._pixels[id(content)]


def _sample_pixels(pixels: Array, uvs: Array, texture: Texture, is_repeated: bool) -> Array:
    """Return the (N, 3) values of `texture` at (N, 2) `uvs`, from its packed `pixels`."""
    height, width = pixels.shape
    x = uvs[:, 0] * width - 0.5
    y = (1 - uvs[:, 1]) * height - 0.5

    def read_texels(columns: Array, rows: Array) -> Array:
        columns = columns % width if is_repeated else np.clip(columns, 0, width - 1)
        rows = rows % height if is_repeated else np.clip(rows, 0, height - 1)
        return pixels.take(rows * width + columns).view(np.uint8).reshape(-1, 4).T.astype(np.float32, order="C")

    if texture.is_interpolated:
        columns = np.floor(x).astype(np.int32)
        rows = np.floor(y).astype(np.int32)
        x_fractions = x - np.floor(x)
        top, bottom = (
            read_texels(columns, row) * (1 - x_fractions) + read_texels(columns + 1, row) * x_fractions
            for row in (rows, rows + 1)
        )
        levels = top + (bottom - top) * (y - np.floor(y))
    else:
        levels = read_texels(np.floor(x + 0.5).astype(np.int32), np.floor(y + 0.5).astype(np.int32))
    values = levels[list(texture.components)] / np.float32(255)
    return (to_linear(values) if texture.is_srgb and texture.components[0] != 3 else values).T
