"""Colours and textures that follow a shot's shape keys, vertex by vertex, without the add-on."""

from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.baking.texture_set import select_texture_basis
from ...core.rendering.shot import SWEEP_DURATION, Shot
from ..scene.arrays import set_attribute
from ..scene.drivers import DriverSource, add_driver
from ..scene.materials import COLOUR_ATTRIBUTE
from ..scene.node_trees import add_node
from ..scene.texture_sliders import assign_blend_materials, use_vertex_weights
from ..scene.working_space import convert_to_working_space

_MODIFIER_NAME = "Morphwright Shot"
_DELAY_ATTRIBUTE = "morphwright_delay"
_COLOUR_PREFIX = "morphwright_colour_"


def write_shot_appearance(obj: Any, shot: Shot, progress: DriverSource) -> None:
    """Give `obj` a Geometry Nodes modifier that blends the colours and texture weights of the stops at `progress`."""
    model = shot.model
    if model.colour_modes is None and not model.texture_blend:
        return
    tree: Any = bpy.data.node_groups.new(_MODIFIER_NAME, "GeometryNodeTree")
    tree.is_modifier = True
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    identifier = tree.interface.new_socket("Progress", socket_type="NodeSocketFloat").identifier
    geometry, progress_output = add_node(tree, "NodeGroupInput", -3, 0, {}).outputs[:2]
    factors = _add_transition_factors(tree, obj.data, shot, progress_output)
    domain = obj.data.attributes[COLOUR_ATTRIBUTE].domain
    channels = {COLOUR_ATTRIBUTE: (domain, _add_example_colours(tree, obj.data, shot, domain))}
    if blend := model.texture_blend:
        basis, example_weights = select_texture_basis(blend.sources)
        assign_blend_materials(obj, blend.uv_name, [blend.sources[index] for index in basis])
        channels |= {
            name: ("POINT", list(weights)) for name, weights in use_vertex_weights(obj, example_weights).items()
        }
    for column, (name, (domain, values)) in enumerate(channels.items(), start=1):
        value = values[shot.stops[0]]
        for row, (factor, stop) in enumerate(zip(factors, shot.stops[1:], strict=True), start=1):
            # A Mix node's sockets 6 and 7 are its colour inputs, and output 2 is its colour.
            operands = {0: factor, 6: value, 7: values[stop]}
            value = add_node(tree, "ShaderNodeMix", 2 * column, row, operands, data_type="RGBA").outputs[2]
        inputs = {"Geometry": geometry, "Name": name, "Value": value}
        properties = {"data_type": "FLOAT_COLOR", "domain": domain}
        geometry = add_node(tree, "GeometryNodeStoreNamedAttribute", 2 * column + 1, 0, inputs, **properties).outputs[0]
    add_node(tree, "NodeGroupOutput", 2 * len(channels) + 2, 0, {0: geometry})
    modifier = obj.modifiers.new(_MODIFIER_NAME, "NODES")
    modifier.node_group = tree
    add_driver(getattr(modifier.properties.inputs, identifier), "value", "a", [progress])


def _add_transition_factors(tree: Any, data: Any, shot: Shot, progress_output: Any) -> list[Any]:
    """Return an output socket for each transition, which rises from 0 to 1 as a vertex changes."""
    duration = 1.0
    interpolation = "LINEAR"
    if shot.delays is not None:
        delay = _add_attribute(tree, data, _DELAY_ATTRIBUTE, "FLOAT", "POINT", shot.delays, row=0)
        subtraction = add_node(tree, "ShaderNodeMath", -2, 0, {0: progress_output, 1: delay}, operation="SUBTRACT")
        progress_output = subtraction.outputs[0]
        duration = SWEEP_DURATION
        interpolation = "SMOOTHSTEP"
    ranges = ({0: progress_output, 1: index, 2: index + duration} for index in range(len(shot.stops) - 1))
    return [
        add_node(tree, "ShaderNodeMapRange", 0, 1.5 * row, inputs, interpolation_type=interpolation).outputs[0]
        for row, inputs in enumerate(ranges)
    ]


def _add_example_colours(tree: Any, data: Any, shot: Shot, domain: str) -> list[Any]:
    """Return an output socket with the colours of each example."""
    outputs = []
    for index in range(len(shot.model.examples)):
        colours = convert_to_working_space(np.asarray(shot.model.example(index).colours))
        name = f"{_COLOUR_PREFIX}{index + 1}"
        outputs.append(_add_attribute(tree, data, name, "FLOAT_VECTOR", domain, colours, row=index + 1))
    return outputs


def _add_attribute(tree: Any, data: Any, name: str, data_type: str, domain: str, values: Array, row: int) -> Any:
    """Store `values` in the mesh datablock `data`, and return an output socket that reads them."""
    set_attribute(data, name, data_type, domain, values)
    return add_node(tree, "GeometryNodeInputNamedAttribute", -4, row, {"Name": name}, data_type=data_type).outputs[0]
