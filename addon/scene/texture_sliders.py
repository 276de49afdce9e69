"""Textures that follow the sliders without the add-on.

Each channel is one image, with a UDIM tile for each example, so a material needs the same number of GPU
samplers for any number of examples. A node group sums the tiles. It reads the weights from driven custom properties
of the object, so a duplicate follows its own sliders. For many examples, see `texture_slots`.
"""

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.baking.sampling import MAX_EMISSION, SRGB_CHANNELS
from ...core.baking.texture_set import MAX_BLEND_COUNT, TextureSet, get_texture, list_varying_channels
from ...core.geometry.shaders import FIRST_UDIM_TILE, TextureBlend
from .arrays import truncate_name
from .drivers import DriverRow, DriverSource, add_driven_array, add_linear_array, remove_driven_properties
from .node_trees import add_node
from .packed_images import create_packed_image
from .shading import BLENDED_COLOUR_NODE
from .sliders import TEXTURE_PROPERTY_PREFIX
from .texture_materials import BLEND_GROUP_PROPERTY, add_normal_map_node, find_blend_node, link_channels
from .texture_slots import add_slot_drivers, add_slot_nodes, decode_slots, get_tile_offset
from .texture_tiles import find_blend_group, read_tiles

_WEIGHTS_PREFIX = f"{TEXTURE_PROPERTY_PREFIX}weights_"
# An Attribute node reads the four components of a colour.
_WEIGHTS_PER_PROPERTY = 4
_SOCKET_TYPES = {"colour": "NodeSocketColor", "emission": "NodeSocketColor", "normal": "NodeSocketVector"}


def assign_blend_materials(obj: Any, uv_name: str, sources: Sequence[TextureSet]) -> None:
    """Give `obj` materials that blend `sources`, from `append_mean_tile`, by the weights of `add_weight_drivers`."""
    group = _create_blend_group(obj.name, uv_name, sources)

    def create_outputs(tree: Any) -> dict[str, Any]:
        node = tree.nodes.new("ShaderNodeGroup")
        node.node_tree = group
        node.location = -600, 300
        return {output.name.lower(): output for output in node.outputs}

    link_channels(obj.data, create_outputs)


def add_weight_drivers(
    obj: Any,
    mean_weights: Array,
    sliders: tuple[Sequence[DriverSource], Array],
    coats: tuple[Sequence[DriverSource], Array],
) -> None:
    """Drive the weights of the B textures of the basis, which are (B,) `mean_weights` when all sliders are 0.

    `sliders` has S sources and (S, B) the change of the weights by each. `coats` has those of each coat.
    """
    clamped = _add_clamped_weights(obj, mean_weights, *sliders)
    coat_weights = add_linear_array(obj, f"{TEXTURE_PROPERTY_PREFIX}coats", coats[0], coats[1].T, 0 * mean_weights)
    total, coat_total = (
        add_linear_array(obj, TEXTURE_PROPERTY_PREFIX + name, weights, [[1] * len(weights)], [0])[0]
        for name, weights in (("total", clamped), ("coat_total", coat_weights))
    )
    rows_by_kind: dict[str, list[DriverRow]] = {
        "shape": [("a/max(b,0.001)", [weight, total]) for weight in clamped],
        "coat": [
            ("a/max(b,0.001)*max(1-d,0)+c/max(d,1)", [weight, total, coat_weight, coat_total])
            for weight, coat_weight in zip(clamped, coat_weights, strict=True)
        ],
    }
    for kind, tile_rows in rows_by_kind.items():
        has_slots = len(tile_rows) > MAX_BLEND_COUNT
        rows = add_slot_drivers(obj, TEXTURE_PROPERTY_PREFIX + kind, tile_rows) if has_slots else tile_rows
        for start in range(0, len(rows), _WEIGHTS_PER_PROPERTY):
            padded_rows = rows[start:] + [("0", [])] * _WEIGHTS_PER_PROPERTY
            add_driven_array(obj, _get_weights_name(kind, start), padded_rows[:_WEIGHTS_PER_PROPERTY])


def _add_clamped_weights(
    obj: Any, mean_weights: Array, sources: Sequence[DriverSource], changes: Array
) -> list[DriverSource]:
    """Drive the (B,) weights `max(mean_weights + sources @ changes, 0)`, and return them."""
    # Each example's slider subtracts the mean. Subtracting it once, times their sum, makes the drivers linear in size.
    shifted = changes + mean_weights
    is_example = np.isclose(shifted, 0).sum(axis=1) > np.isclose(changes, 0).sum(axis=1)
    example_sum = add_linear_array(obj, f"{TEXTURE_PROPERTY_PREFIX}example_sum", sources, [1.0 * is_example], [0])
    matrix = np.vstack([np.where(is_example[:, None], shifted, changes), -mean_weights])
    unclamped = add_linear_array(
        obj, f"{TEXTURE_PROPERTY_PREFIX}sliders", [*sources, *example_sum], matrix.T, mean_weights
    )
    return add_driven_array(obj, f"{TEXTURE_PROPERTY_PREFIX}clamped", [("max(a,0)", [weight]) for weight in unclamped])


def use_vertex_weights(obj: Any, weights: Array) -> dict[str, Array]:
    """Make the materials of `assign_blend_materials` read their weights from colour attributes of the mesh.

    Return, by name, the (N, 4) value of each such attribute for each row of the (N, B) `weights` of the basis.
    """
    padded_weights = np.pad(weights, ((0, 0), (0, _WEIGHTS_PER_PROPERTY)))
    values_by_name = {
        _get_weights_name(kind, start): padded_weights[:, start : start + _WEIGHTS_PER_PROPERTY]
        for kind in ("shape", "coat")
        for start in range(0, weights.shape[1], _WEIGHTS_PER_PROPERTY)
    }
    for node in find_blend_node(obj.data.materials[0]).node_tree.nodes:
        if node.type == "ATTRIBUTE" and node.attribute_name in values_by_name:
            node.attribute_type = "GEOMETRY"
    return values_by_name


def remove_weight_drivers(obj: Any) -> None:
    remove_driven_properties(obj, TEXTURE_PROPERTY_PREFIX)


def read_weight_properties(obj: Any) -> dict[str, list[float]]:
    """Return the evaluated custom properties from which the materials of `obj` read their weights, if it has any."""
    evaluated = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
    return {name: list(values) for name, values in evaluated.items() if name.startswith(_WEIGHTS_PREFIX)}


def read_texture_blend(obj: Any, mean_blend: TextureBlend) -> TextureBlend:
    """Return the blend that the model object `obj` shows, with any paint. `mean_blend` is that of its model."""
    properties = read_weight_properties(obj)
    tiles = read_tiles(find_blend_group(obj))

    def read_weights(kind: str) -> Array:
        starts = range(0, MAX_BLEND_COUNT, _WEIGHTS_PER_PROPERTY)
        values = np.ravel([properties.get(_get_weights_name(kind, start), [0] * starts.step) for start in starts])
        return decode_slots(values, len(tiles)) if len(tiles) > MAX_BLEND_COUNT else values[: len(tiles)]

    return TextureBlend(mean_blend.uv_name, tuple(tiles), read_weights("shape"), read_weights("coat"))


def _get_weights_name(kind: str, basis_index: int) -> str:
    return f"{_WEIGHTS_PREFIX}{kind}_{basis_index // _WEIGHTS_PER_PROPERTY}"


def _create_blend_group(name: str, uv_name: str, sources: Sequence[TextureSet]) -> Any:
    tree: Any = bpy.data.node_groups.new(truncate_name(f"{name} Textures"), "ShaderNodeTree")
    tree[BLEND_GROUP_PROPERTY] = True
    uv = add_node(tree, "ShaderNodeUVMap", -13, 0, {}, uv_map=uv_name).outputs[0]
    channels = list_varying_channels(sources)
    kinds = ["shape" if channel == "normal" else "coat" for channel in channels]
    terms_by_kind = {kind: _add_term_nodes(tree, uv, kind, len(sources)) for kind in dict.fromkeys(kinds)}
    group_output = add_node(tree, "NodeGroupOutput", 5 * len(channels) + 1, 0, {})
    for column, (channel, kind) in enumerate(zip(channels, kinds, strict=True)):
        tiles = {number: get_texture(source, channel) for number, source in enumerate(sources, FIRST_UDIM_TILE)}
        image = create_packed_image(f"{name} {channel}", tiles, is_data=channel not in SRGB_CHANNELS)
        textures = [
            add_node(tree, "ShaderNodeTexImage", 5 * column, 1.5 * row, {0: tile_uv}, image=image)
            for row, (tile_uv, _) in enumerate(terms_by_kind[kind])
        ]
        weights = [weight for _, weight in terms_by_kind[kind]]
        output = _add_sum_nodes(tree, [node.outputs["Color"] for node in textures], weights, 5 * column + 1.5)
        if channel == "colour":
            output.node.name = BLENDED_COLOUR_NODE
        elif channel == "normal":
            output = add_normal_map_node(output, uv_name)
        elif channel == "emission":
            alpha = _add_sum_nodes(tree, [node.outputs["Alpha"] for node in textures], weights, 5 * column + 2.5)
            divisor = add_node(
                tree, "ShaderNodeMath", 5 * column + 3.5, 0, {0: MAX_EMISSION, 1: alpha}, operation="POWER"
            )
            operands = {0: MAX_EMISSION, 1: divisor.outputs[0]}
            strength = add_node(tree, "ShaderNodeMath", 5 * column + 3.5, 1, operands, operation="DIVIDE")
            output = _add_sum_nodes(tree, [output], [strength.outputs[0]], 5 * column + 4.5)
        tree.interface.new_socket(
            channel.title(), in_out="OUTPUT", socket_type=_SOCKET_TYPES.get(channel, "NodeSocketFloat")
        )
        tree.links.new(output, group_output.inputs[column])
    return tree


def _add_term_nodes(tree: Any, uv: Any, kind: str, tile_count: int) -> list[tuple[Any, Any]]:
    """Return the sockets with the UVs and with the weight of each tile that is sampled for the weights of `kind`."""
    column = -12 if kind == "coat" else -26
    values = _add_weight_nodes(tree, kind, min(tile_count, MAX_BLEND_COUNT), column)
    if tile_count > MAX_BLEND_COUNT:
        terms = add_slot_nodes(tree, values, tile_count, column + 1)
    else:
        terms = [(get_tile_offset(index), weight) for index, weight in enumerate(values)]
    return [
        (add_node(tree, "ShaderNodeVectorMath", column + 10, 1.5 * row, {0: uv, 1: offset}).outputs[0], weight)
        for row, (offset, weight) in enumerate(terms)
    ]


def _add_sum_nodes(tree: Any, values: Sequence[Any], weights: Sequence[Any], column: float) -> Any:
    """Return the socket with the sum of the sockets `values` times the sockets `weights`."""
    total: Any = (0, 0, 0)
    for row, (value, weight) in enumerate(zip(values, weights, strict=True)):
        operands = {0: value, 1: weight, 2: total}
        total = add_node(tree, "ShaderNodeVectorMath", column, 1.5 * row, operands, operation="MULTIPLY_ADD").outputs[0]
    return total


def _add_weight_nodes(tree: Any, kind: str, count: int, column: int) -> list[Any]:
    """Return `count` output sockets with the object's weights of `kind`."""
    outputs = []
    for start in range(0, count, _WEIGHTS_PER_PROPERTY):
        properties = {"attribute_type": "OBJECT", "attribute_name": _get_weights_name(kind, start)}
        attribute = add_node(tree, "ShaderNodeAttribute", column, 1.5 * start, {}, **properties)
        components = add_node(tree, "ShaderNodeSeparateXYZ", column, 1.5 * start + 1, {0: attribute.outputs["Vector"]})
        outputs += [*components.outputs, attribute.outputs["Alpha"]]
    return outputs[:count]
