"""Materials as arrays, so that they can be baked without Blender. `core.baking` evaluates them."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Array

FIRST_UDIM_TILE = 1001
UDIM_TILES_PER_ROW = 10
TEXTURE_FORMATS = ("PNG", "JPEG", "WEBP")
"""The file formats of a `Texture`, by their names in Pillow."""
TINT_PREFIX = ".morphwright_tint "
"""The name prefix, in `PolygonData.corner_data`, of the colour attributes that shaders multiply by a texture."""


@dataclass(frozen=True, eq=False)
class Texture:
    """An image, and how a material samples it.

    Attributes:
        tiles: the bytes of the image file of each UDIM tile, as uint8 arrays.
        tile_numbers: the UDIM number of each of `tiles`, or empty for an image without tiles.
        uv_name: the UV map. The first is used if the mesh has none of this name.
        uv_matrix: (2, 3) the affine transform of the UVs.
        components: the RGBA component that gives each of the three values.
    """

    tiles: tuple[Array, ...]
    tile_numbers: tuple[int, ...] = ()
    uv_name: str = ""
    uv_matrix: Array = field(default_factory=lambda: np.eye(2, 3))
    components: tuple[int, ...] = (0, 1, 2)
    is_srgb: bool = True
    is_repeated: bool = True
    is_interpolated: bool = True


@dataclass(frozen=True, eq=False)
class ShaderTerm:
    """The product of a (3,) `coefficient`, `textures`, and the (C, 3) `PolygonData.corner_data` named in `tints`."""

    coefficient: Array
    textures: tuple[Texture, ...] = ()
    tints: tuple[str, ...] = ()


Shader = dict[str, tuple[ShaderTerm, ...]]
"""By channel, the terms that sum to it: "colour", "alpha", "roughness", "metallic", "normal" or "emission".

A normal is encoded as in a tangent-space normal map. Without "colour", the mesh's own colours apply.
"""


@dataclass(frozen=True, eq=False)
class TextureBlend:
    """The textures of an instance of a model, as a weighted sum of N examples' textures.

    Attributes:
        uv_name: their UV map.
        sources: for each example, the bytes of a PNG file for each map; see `core.baking.texture_set`.
        shape_weights: (N,) the weights of the normal maps.
        coat_weights: (N,) the weights of the other maps.
        colours: the mesh's colours that the textures correspond to. Other colours override the textures.
    """

    uv_name: str
    sources: tuple[dict[str, Array], ...]
    shape_weights: Array
    coat_weights: Array
    colours: Array | None = None

    def with_weights(self, weights: Array) -> "TextureBlend":
        """Return the blend whose coat follows its shape, with the (N,) `weights`."""
        return replace(self, shape_weights=weights, coat_weights=weights)
