"""Colour that follows shape keys without the add-on: a Geometry Nodes modifier whose inputs the keys drive."""

from collections.abc import Iterable
from typing import Any

import bpy

from ...core.arrays import Array
from .arrays import set_attribute
from .drivers import DriverSource, add_driver, get_key_source
from .materials import COLOUR_ATTRIBUTE
from .node_trees import add_node
from .sliders import COLOUR_MODIFIER
from .working_space import convert_to_working_space

COLOUR_OFFSET_PREFIX = "morphwright_change"
"""The name prefix of the attributes that hold the sliders' colour offsets."""
# A weight from the key's value a, from the sum of the coats b too, and from its own coat c too.
_EXPRESSIONS = ("a", "a*max(1-b,0)", "a*max(1-b,0)+c/max(b,1)")


def add_colour_sliders(
    obj: Any, colour_offsets: Iterable[tuple[Any, Array, DriverSource | None]], coat_total: DriverSource | None
) -> None:
    """For each shape key, its (C, 3) offsets and its example's coat, add the offsets times its weight to the colours.

    The weight is the key's value, which the coats replace as their sum `coat_total` approaches 1.
    """
    domain = obj.data.attributes[COLOUR_ATTRIBUTE].domain
    tree: Any = bpy.data.node_groups.new(COLOUR_MODIFIER, "GeometryNodeTree")
    tree.is_modifier = True
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")

    def add_attribute_input(name: str, row: float) -> Any:
        node = add_node(tree, "GeometryNodeInputNamedAttribute", 0, row, {"Name": name}, data_type="FLOAT_VECTOR")
        return node.outputs[0]

    group_input = add_node(tree, "NodeGroupInput", -1, 0, {})
    colour = add_attribute_input(COLOUR_ATTRIBUTE, 0)
    driven_inputs = []
    for row, (key, offsets, coat) in enumerate(colour_offsets, start=1):
        attribute_name = f"{COLOUR_OFFSET_PREFIX}_{row}"
        set_attribute(obj.data, attribute_name, "FLOAT_VECTOR", domain, convert_to_working_space(offsets))
        socket = tree.interface.new_socket(key.name, socket_type="NodeSocketFloat")
        driven_inputs.append((key, coat, socket.identifier))
        weight = group_input.outputs[row]
        operands = {0: add_attribute_input(attribute_name, row), 1: weight, 2: colour}
        offset_colour = add_node(tree, "ShaderNodeVectorMath", 1, row, operands, operation="MULTIPLY_ADD").outputs[0]
        # The switch skips the evaluation of a slider whose value is 0.
        is_nonzero = add_node(tree, "ShaderNodeMath", 2, row, {0: weight}, operation="ABSOLUTE").outputs[0]
        switch_inputs = {0: is_nonzero, 1: colour, 2: offset_colour}
        colour = add_node(tree, "GeometryNodeSwitch", 3, row, switch_inputs, input_type="VECTOR").outputs[0]
    colour = add_node(tree, "ShaderNodeVectorMath", 4, 1, {0: colour, 1: (0, 0, 0)}, operation="MAXIMUM").outputs[0]
    colour = add_node(tree, "ShaderNodeVectorMath", 5, 1, {0: colour, 1: (1, 1, 1)}, operation="MINIMUM").outputs[0]
    store_inputs = {"Geometry": group_input.outputs[0], "Name": COLOUR_ATTRIBUTE, "Value": colour}
    store = add_node(
        tree, "GeometryNodeStoreNamedAttribute", 6, 0, store_inputs, data_type="FLOAT_COLOR", domain=domain
    )
    add_node(tree, "NodeGroupOutput", 7, 0, {0: store.outputs[0]})

    modifier = obj.modifiers.new(COLOUR_MODIFIER, "NODES")
    modifier.node_group = tree
    modifier.show_expanded = False
    obj.modifiers.move(len(obj.modifiers) - 1, 0)
    for key, coat, identifier in driven_inputs:
        sources = list(filter(None, (get_key_source(key), coat_total, coat)))
        add_driver(getattr(modifier.properties.inputs, identifier), "value", _EXPRESSIONS[len(sources) - 1], sources)


def remove_colour_sliders(obj: Any) -> None:
    """Remove the colour modifier and its drivers from `obj`."""
    if modifier := obj.modifiers.get(COLOUR_MODIFIER):
        drivers = obj.animation_data.drivers if obj.animation_data else []
        for curve in [curve for curve in drivers if curve.data_path.startswith(modifier.path_from_id())]:
            drivers.remove(curve)
        tree = modifier.node_group
        obj.modifiers.remove(modifier)
        if tree and not tree.users:
            bpy.data.node_groups.remove(tree)


def remove_colour_offsets(data: Any) -> None:
    """Remove the colour offset attributes from a mesh datablock."""
    for name in [attribute.name for attribute in data.attributes if attribute.name.startswith(COLOUR_OFFSET_PREFIX)]:
        data.attributes.remove(data.attributes[name])
