"""Conversion of materials to the core's `Shader`s, by running `MaterialEvaluator` on symbolic values."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, freeze_array
from ...core.geometry.shaders import TINT_PREFIX, Shader, ShaderTerm, Texture
from ...core.png import encode_png
from .arrays import get_attribute
from .images import convert_image_to_array
from .materials import get_original_name
from .shading import GroupPath, MaterialEvaluator, find_colour_source, resolve_input
from .textures import open_tile, read_image_file
from .working_space import convert_from_working_space

SCALAR_SOCKETS = {"alpha": "Alpha", "roughness": "Roughness", "metallic": "Metallic"}
"""The input of the Principled BSDF for each scalar channel."""
# The leading bytes of PNG, JPEG and WebP, which the core decodes.
_DECODABLE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"RIFF")
# A product with more terms is not expanded.
_MAX_TERM_COUNT = 64

ImageContents = dict[tuple[str, int], Array]
"""By image name and tile number: the bytes of its file. Each image is thus read once."""


class _UnsupportedNodeError(Exception):
    """A channel's nodes cannot be expressed as terms."""


def read_shaders(data: Any, contents: ImageContents) -> tuple[dict[str, Shader], dict[str, Array]]:
    """Return the shader of each material of the mesh datablock `data`, by name, and their (C, 3) tints."""
    shaders = {}
    tints: dict[str, Array] = {}
    for material in filter(None, data.materials):
        tracer = _MaterialTracer(data, np.zeros((0, 1), int), np.zeros((0, 1)), material, {}, contents)
        shader = shaders[get_original_name(material)] = tracer.trace_shader()
        for name in {name for terms in shader.values() for term in terms for name in term.tints}:
            attribute = data.attributes[name.removeprefix(TINT_PREFIX)]
            values = get_attribute(attribute)[:, :3]
            is_per_corner = attribute.domain == "CORNER"
            tints[name] = values if is_per_corner else values[get_attribute(data.attributes[".corner_vert"])]
    return shaders, tints


def is_plain_emission(colour_socket: Any) -> bool:
    """Return whether a material is a lamp of one colour. With a texture, an Emission shader is an unlit surface."""
    return bool(colour_socket.node.type == "EMISSION" and not colour_socket.links)


class _Polynomial:
    """A sum of `ShaderTerm`s, with the operators that `MaterialEvaluator` applies to arrays."""

    __array_ufunc__ = None  # numpy then defers to the reflected operators.

    def __init__(self, terms: Iterable[ShaderTerm]) -> None:
        merged: dict[Any, ShaderTerm] = {}
        for term in terms:
            key = tuple(sorted(map(id, term.textures))), tuple(sorted(term.tints))
            merged[key] = replace(term, coefficient=term.coefficient + (key in merged and merged[key].coefficient))
        self.terms = tuple(term for term in merged.values() if term.coefficient.any())
        if len(self.terms) > _MAX_TERM_COUNT:
            raise _UnsupportedNodeError

    def __add__(self, other: Any) -> "_Polynomial":
        return _Polynomial(self.terms + _list_terms(other))

    def __mul__(self, other: Any) -> "_Polynomial":
        return _Polynomial(
            ShaderTerm(a.coefficient * b.coefficient, a.textures + b.textures, a.tints + b.tints)
            for a in self.terms
            for b in _list_terms(other)
        )

    def __sub__(self, other: Any) -> "_Polynomial":
        return self + other * -1

    def __rsub__(self, other: Any) -> "_Polynomial":
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__

    def take(self, indices: list[int], axis: int) -> "_Polynomial":
        """Select components, as `ndarray.take` does on the last axis."""

        def select_components(texture: Texture) -> Texture:
            return replace(texture, components=tuple(texture.components[index] for index in indices))

        if any(term.tints for term in self.terms):
            raise _UnsupportedNodeError
        return _Polynomial(
            ShaderTerm(term.coefficient[indices], tuple(map(select_components, term.textures))) for term in self.terms
        )


def _list_terms(value: Any) -> tuple[ShaderTerm, ...]:
    return value.terms if isinstance(value, _Polynomial) else (ShaderTerm(np.resize(np.array(value, float), 3)),)


@dataclass
class _MaterialTracer(MaterialEvaluator):
    """An evaluator whose textures and attributes are `_Polynomial`s."""

    contents: ImageContents = field(default_factory=dict)
    is_colour: bool = True

    def trace_shader(self) -> Shader:
        socket, groups = find_colour_source(self.material)
        if not socket:
            return {}
        shader = {}
        terms = self._trace_input(socket, groups)
        if any(term.textures for term in terms):
            shader["colour"] = tuple(
                replace(term, coefficient=convert_from_working_space(term.coefficient)) for term in terms
            )
        self.is_colour = False
        if is_plain_emission(socket):
            shader |= self._trace_emission(socket, socket.node.inputs["Strength"], groups)
        elif socket.node.type == "BSDF_PRINCIPLED":
            inputs = socket.node.inputs
            shader |= {channel: self._trace_input(inputs[name], groups) for channel, name in SCALAR_SOCKETS.items()}
            if terms := self._trace_normal_map(*resolve_input(inputs["Normal"], groups)):
                shader["normal"] = terms
            shader |= self._trace_emission(inputs["Emission Color"], inputs["Emission Strength"], groups)
        return shader

    def _trace_emission(self, colour: Any, strength: Any, groups: GroupPath) -> Shader:
        product = _Polynomial(self._trace_input(colour, groups)) * _Polynomial(self._trace_input(strength, groups))
        terms = tuple(replace(term, coefficient=convert_from_working_space(term.coefficient)) for term in product.terms)
        return {"emission": terms} if terms else {}

    def _trace_input(self, socket: Any, groups: GroupPath) -> tuple[ShaderTerm, ...]:
        try:
            return _list_terms(self.evaluate_input(socket, groups))
        except _UnsupportedNodeError:
            return _list_terms(getattr(socket, "default_value", 0))

    def _trace_normal_map(self, socket: Any, groups: GroupPath) -> tuple[ShaderTerm, ...]:
        node = socket.links[0].from_node if socket.links else None
        if not node or node.type != "NORMAL_MAP" or node.space != "TANGENT":
            return ()
        scale = np.array([node.inputs["Strength"].default_value] * 2 + [1])
        scale[1] *= -1 if node.convention == "DIRECTX" else 1
        terms = ((_Polynomial(self._trace_input(node.inputs["Color"], groups)) - 0.5) * scale + 0.5).terms
        return terms if any(term.textures for term in terms) else ()

    def evaluate_other_node(self, node: Any, groups: GroupPath) -> Any:
        if self.is_colour:
            return super().evaluate_other_node(node, groups)
        # An alpha clip, which the soft alpha approximates.
        if node.type == "MATH" and node.operation in ("ROUND", "GREATER_THAN", "LESS_THAN"):
            value = self.evaluate_input(node.inputs[0], groups)
            return 1 - value if node.operation == "LESS_THAN" else value
        raise _UnsupportedNodeError

    def sample_attribute(self, name: str) -> Any:
        if not self.is_colour:
            return np.ones(3)
        attribute = self.find_colour_attribute(name)
        if not attribute or attribute.domain not in ("POINT", "CORNER"):
            return self.get_viewport_colour()
        return _Polynomial([ShaderTerm(np.ones(3), tints=(TINT_PREFIX + attribute.name,))])

    def sample_image(self, node: Any, groups: GroupPath, *, is_alpha: bool) -> Any:
        image = node.image
        if not image or not self.data.uv_layers:
            raise _UnsupportedNodeError
        tile_numbers = tuple(tile.number for tile in image.tiles) if image.source == "TILED" else ()
        uv_name, matrix = self.find_texture_mapping(node.inputs["Vector"], groups)
        colour_space = image.colorspace_settings
        tiles = tuple(self._read_tile(image, number) for number in tile_numbers or (0,))
        is_linear = colour_space.name.startswith("Linear") and not image.is_float
        texture = Texture(
            tiles,
            tile_numbers,
            uv_name,
            matrix[:2, [0, 1, 3]],
            components=(3, 3, 3) if is_alpha else (0, 1, 2),
            is_srgb=not (colour_space.is_data or is_linear),
            is_repeated=node.extension == "REPEAT",
            is_interpolated=node.interpolation != "Closest",
        )
        return _Polynomial([ShaderTerm(np.ones(3), (texture,))])

    def _read_tile(self, image: Any, tile_number: int) -> Array:
        key = image.name_full, tile_number
        if key not in self.contents:
            self.contents[key] = freeze_array(np.frombuffer(_encode_tile(image, tile_number), np.uint8))
        return self.contents[key]


def _encode_tile(image: Any, tile_number: int) -> bytes:
    """Return a tile's file if the core can decode it, or else its pixels as a PNG file. See `open_tile`."""
    if image.source == "TILED" or (image.source == "FILE" and not image.is_dirty):
        try:
            with tempfile.TemporaryDirectory(prefix="morphwright-") as directory:
                content = read_image_file(image, tile_number, Path(directory))
        except OSError as error:
            raise _UnsupportedNodeError from error
        if content.startswith(_DECODABLE_SIGNATURES):
            return content
    with open_tile(image, tile_number) as tile_image:
        if not all(tile_image.size):
            raise _UnsupportedNodeError
        return encode_png(convert_image_to_array(tile_image), compress_level=1)
