"""The textures of one example, as PNG files, and their blends.

A set has an 8-bit image for each of `CHANNEL_DEFAULTS`, and a constant image has one pixel. Colour and emission are
sRGB. The alpha of the emission encodes its strength, and an example that emits nothing has no such image. The set of an
example without colours is empty.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.linalg import qr
from scipy.optimize import nnls

from ..arrays import Array
from ..geometry.colour import to_linear, to_srgb, to_uint8
from ..geometry.shaders import TextureBlend
from ..geometry.texels import TexelMap
from .sampling import CHANNEL_DEFAULTS, MAX_EMISSION, SRGB_CHANNELS, encode_texture, open_encoded_image

TextureSet = dict[str, Array]

MAX_BLEND_COUNT = 16
"""The number of examples that a material blends at a time. EEVEE reads 8 object attributes, of 4 weights each."""
MAX_TILE_COUNT = 255
"""The number of examples whose textures a material holds."""
_IMAGE_MODES = {"colour": "RGB", "normal": "RGB", "emission": "RGBA"}
_NO_EMISSION = encode_texture(np.array([[[0, 0, 0, 255]]], np.uint8))
_THUMBNAIL_SIZE = 96
# A smaller weight changes no level of an 8-bit image.
_MIN_WEIGHT = 1e-4
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)


def encode_texture_set(maps: dict[str, Array], texels: TexelMap) -> TextureSet:
    """Return the set for a result of `bake_maps`."""
    textures = {}
    for channel, values in maps.items():
        if channel == "emission":
            if not values.any():
                continue
            alpha = np.floor(255 * (1 - np.log(max(values.max(), 1)) / np.log(MAX_EMISSION))) / 255
            values = np.column_stack([to_srgb(values / decode_emission_strength(alpha)), np.full(len(values), alpha)])
        values = to_srgb(values) if channel == "colour" else values
        # The bias keeps a flat normal, which lies between two levels, at 128.
        levels = to_uint8(0.501 + 0.5 * values if channel == "normal" else values)
        is_constant = (levels == levels[0]).all()
        textures[channel] = encode_texture(
            levels[None, :1] if is_constant else levels.take(texels.nearest_point_indices, 0)
        )
    return textures


def decode_emission_strength(alpha: float) -> float:
    return float(MAX_EMISSION ** (1 - alpha))


def get_texture(source: TextureSet, channel: str) -> Array:
    return source.get(channel, _NO_EMISSION) if channel == "emission" else source[channel]


def decode_texture(content: Array, channel: str, size: tuple[int, int] | None = None) -> Array:
    """Return the (H, W, k) uint8 levels of an image of `channel`, resampled to the width and height `size`."""
    image = open_encoded_image(content).convert(_IMAGE_MODES.get(channel, "L"))
    return np.atleast_3d(np.asarray(image.resize(size) if size and size != image.size else image))


def list_varying_channels(sources: Sequence[TextureSet]) -> list[str]:
    """Return the colour, any emission, and the other channels that are not one constant in all `sources`."""
    first, *others = filter(None, sources)
    return [
        channel
        for channel in CHANNEL_DEFAULTS
        if any(channel in source for source in sources)
        and (
            channel in SRGB_CHANNELS
            or open_encoded_image(first[channel]).size != (1, 1)
            or not all(np.array_equal(first[channel], other[channel]) for other in others)
        )
    ]


def blend_textures(blend: TextureBlend) -> dict[str, Array]:
    """Return (H, W, k) uint8 images for the varying channels of `blend`.

    Negative weights are clamped to 0, as they would give the negative of an example's markings.
    """
    images = {}
    has_textures = np.array([bool(source) for source in blend.sources])
    for channel in list_varying_channels(blend.sources):
        weights = blend.shape_weights if channel == "normal" else blend.coat_weights
        weights = np.maximum(weights + weights[~has_textures].sum() / has_textures.sum(), 0) * has_textures
        table = to_linear(_LEVELS) if channel in SRGB_CHANNELS else _LEVELS
        indices = np.flatnonzero(weights > _MIN_WEIGHT)
        contents = [get_texture(blend.sources[index], channel) for index in indices.tolist()]
        sizes = [open_encoded_image(content).size for content in contents]
        total = np.zeros((1, 1, 1), np.float32)
        alpha = 0.0
        for content, size, weight in zip(contents, sizes, weights[indices] / weights.sum(), strict=True):
            levels = decode_texture(content, channel, None if size == (1, 1) else max(sizes))
            total = total + (np.float32(weight) * table)[levels]
            alpha += weight * levels[0, 0, -1] / 255
        total = to_srgb(total) if channel in SRGB_CHANNELS else total
        if channel == "emission":
            total[..., 3] = alpha
        images[channel] = to_uint8(total)
    return images


def overlay_paint(source: TextureSet, original: TextureSet, painted: TextureSet) -> TextureSet:
    """Return `source` with the texels in which `painted` differs from `original`, or `source` itself if none does."""
    for channel, content in painted.items():
        if np.array_equal(content, original_content := get_texture(original, channel)):
            continue
        levels = decode_texture(content, channel)
        size = levels.shape[1], levels.shape[0]
        is_painted = (levels != decode_texture(original_content, channel, size)).any(axis=2, keepdims=True)
        if is_painted.any():
            levels = np.where(is_painted, levels, decode_texture(get_texture(source, channel), channel, size))
            source = source | {channel: encode_texture(levels)}
    return source


def append_mean_tile(sources: Sequence[TextureSet], mean_weights: Array) -> list[TextureSet]:
    """Return `sources` and, if they exceed `MAX_BLEND_COUNT`, the mean of those with nonzero (B,) `mean_weights`."""
    if len(sources) <= MAX_BLEND_COUNT:
        return list(sources)
    weights = (mean_weights != 0) * 1.0
    images = blend_textures(TextureBlend("", tuple(sources), weights, weights))
    return [*sources, sources[0] | {channel: encode_texture(levels) for channel, levels in images.items()}]


def select_texture_basis(sources: Sequence[TextureSet], max_size: int = MAX_BLEND_COUNT) -> tuple[Array, Array]:
    """Return the indices of B <= `max_size` of the N `sources`, and (N, B) convex weights that reproduce each.

    The basis is chosen by QR decomposition with column pivoting, so that it has the most distinct colour textures.
    """
    indices = np.flatnonzero([bool(source) for source in sources])
    basis = np.arange(len(indices))
    coefficients = np.eye(len(indices))
    if len(indices) > max_size:
        thumbnails = np.column_stack([_compute_thumbnail(sources[index]["colour"]) for index in indices.tolist()])
        thumbnails -= thumbnails.mean(axis=1, keepdims=True)
        # The heavily weighted last row makes the weights sum to 1.
        thumbnails = np.vstack([thumbnails, np.full(len(indices), 1 + 10 * np.linalg.norm(thumbnails))])
        factor, pivots = qr(thumbnails, mode="r", pivoting=True)
        factor = factor[: len(indices), np.argsort(pivots)]
        basis = np.sort(pivots[:max_size])
        coefficients = np.array([nnls(factor[:, basis], column)[0] for column in factor.T])
        coefficients[basis] = np.eye(len(basis))
        coefficients /= coefficients.sum(axis=1, keepdims=True)
    weights = np.tile(coefficients.mean(axis=0), (len(sources), 1))
    weights[indices] = coefficients
    return indices[basis], weights


def _compute_thumbnail(content: Array) -> Array:
    image = open_encoded_image(content).resize((_THUMBNAIL_SIZE,) * 2, Image.Resampling.BOX)
    return to_linear(np.asarray(image).ravel() / 255)
