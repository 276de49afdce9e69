"""Links baked textures to the materials of a model or of an instance. The materials are copied first."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from ...core.baking.sampling import SRGB_CHANNELS, encode_texture
from ...core.baking.texture_set import blend_textures, decode_emission_strength
from ...core.geometry.shaders import TextureBlend
from .arrays import get_attribute, set_attribute
from .materials import COLOUR_ATTRIBUTE, copy_material, ensure_colour_socket, reset_shader_nodes
from .node_trees import add_node, add_uv_map_node, inline_node_groups, list_images, list_upstream_nodes
from .packed_images import create_packed_image
from .read_shaders import SCALAR_SOCKETS, is_plain_emission
from .shading import find_colour_socket

BLEND_GROUP_PROPERTY = "morphwright_textures"
"""The custom property that marks the node group which blends a model's textures. Its outputs are named by channel."""

type OutputFactory = Callable[[Any], dict[str, Any]]
"""Adds nodes to a material's tree, and returns the output socket for each channel."""


def find_blend_node(material: Any) -> Any:
    """Return the node of `material` that blends a model's textures, or None."""
    nodes = material.node_tree.nodes if material and material.node_tree else ()
    return next((node for node in nodes if BLEND_GROUP_PROPERTY in (getattr(node, "node_tree", None) or ())), None)


def link_channels(data: Any, create_outputs: OutputFactory, emission_strength: float = 1) -> None:
    """Replace each material of the mesh datablock `data` with a copy whose channels come from `create_outputs`.

    Where a material has a blend node, the outputs take its links, so that nodes which the user added after it remain.
    """
    for slot, original in enumerate(data.materials):
        material = copy_material(original) if original else bpy.data.materials.new("Material")
        data.materials[slot] = material
        blend_node = find_blend_node(material)
        if not blend_node and not find_colour_socket(material):
            inline_node_groups(material)
        tree: Any = material.node_tree
        colour_socket = ensure_colour_socket(material)
        # Another example's surface would be unlit there.
        if is_plain_emission(colour_socket):
            colour_socket = reset_shader_nodes(material)
        targets = {"colour": [colour_socket]}
        if colour_socket.node.type == "BSDF_PRINCIPLED":
            socket_names = {**SCALAR_SOCKETS, "normal": "Normal", "emission": "Emission Color"}
            targets |= {channel: [colour_socket.node.inputs[name]] for channel, name in socket_names.items()}
        for output in blend_node.outputs if blend_node else ():
            if output.links:
                targets[output.name.lower()] = [link.to_socket for link in output.links]
        replaced_nodes = {blend_node} if blend_node else set()
        for channel, output in create_outputs(tree).items():
            for socket in targets.get(channel, ()):
                replaced_nodes.update(list_upstream_nodes(socket))
                tree.links.new(output, socket)
                if socket.name == "Emission Color":
                    _set_emission_strength(socket.node, emission_strength)
        final_sockets = (socket for node in tree.nodes if node.type.startswith("OUTPUT") for socket in node.inputs)
        used_nodes = {node for socket in final_sockets for node in list_upstream_nodes(socket)} - {blend_node}
        for link in (link for output in (blend_node.outputs if blend_node else ()) for link in output.links):
            if link.to_socket.name == "Emission Color":
                _set_emission_strength(link.to_node, 0)
        for node in replaced_nodes - used_nodes:
            tree.nodes.remove(node)


def _set_emission_strength(shader: Any, strength: float) -> None:
    socket = shader.inputs["Emission Strength"]
    socket.default_value = strength
    for link in socket.links:
        shader.id_data.links.remove(link)


def remove_blend_nodes(data: Any) -> None:
    """Show the colour attribute in the materials of `data`, if they blend textures by the sliders of a model."""

    def create_outputs(tree: Any) -> dict[str, Any]:
        return {
            "colour": add_node(tree, "ShaderNodeVertexColor", -3, -1, {}, layer_name=COLOUR_ATTRIBUTE).outputs["Color"]
        }

    if any(map(find_blend_node, data.materials)):
        link_channels(data, create_outputs)


@contextmanager
def remove_replaced_materials(data: Any) -> Iterator[None]:
    """Remove the blending materials of `data` that the block replaces, with their images, and pass on their names."""
    old_materials = [material if find_blend_node(material) else None for material in data.materials]
    yield
    for material, replacement in dict(zip(old_materials, data.materials, strict=False)).items():
        if material and not material.users:
            name = material.name
            group = find_blend_node(material).node_tree
            bpy.data.materials.remove(material)
            replacement.name = name
            if not group.users:
                images = list_images(group)
                bpy.data.node_groups.remove(group)
                bpy.data.batch_remove([image for image in images if not image.users])


def assign_blended_textures(data: Any, blend: TextureBlend) -> None:
    """Give the materials of `data` one packed image for each channel of `blend`, as every exporter understands.

    The blend's UV map becomes the first, which is the only one that some formats store or use.
    """
    levels = blend_textures(blend)
    if has_alpha := "alpha" in levels:
        planes = np.broadcast_arrays(*np.dsplit(levels["colour"], 3), levels.pop("alpha"))
        levels["colour"] = np.dstack(planes)
    emission_strength = 1.0
    if "emission" in levels:
        emission_strength = decode_emission_strength(levels["emission"][0, 0, 3] / 255)
        levels["emission"] = levels["emission"][..., :3]
    images = {
        channel: create_packed_image(channel, encode_texture(values), is_data=channel not in SRGB_CHANNELS)
        for channel, values in levels.items()
    }
    render_uv_name = max(data.uv_layers, key=lambda layer: layer.active_render).name

    def create_outputs(tree: Any) -> dict[str, Any]:
        if render_uv_name != blend.uv_name:
            _name_implicit_uv_maps(tree, render_uv_name)
        outputs = {}
        for row, (channel, image) in enumerate(images.items()):
            node = tree.nodes.new("ShaderNodeTexImage")
            node.image = image
            node.extension = "EXTEND"
            node.location = -800, 300 - 300 * row
            outputs[channel] = node.outputs["Color"]
            if channel == "colour":
                tree.nodes.active = node
                outputs |= {"alpha": node.outputs["Alpha"]} if has_alpha else {}
            elif channel == "normal":
                outputs[channel] = add_normal_map_node(node.outputs["Color"], blend.uv_name)
        return outputs

    link_channels(data, create_outputs, emission_strength)
    move_uv_map_first(data, blend.uv_name)


def add_normal_map_node(output: Any, uv_name: str) -> Any:
    """Return the output of a new node that decodes the tangent-space normal map at `output`."""
    tree = output.id_data
    node = tree.nodes.new("ShaderNodeNormalMap")
    node.uv_map = uv_name
    node.location = output.node.location.x + 300, output.node.location.y
    tree.links.new(output, node.inputs["Color"])
    return node.outputs[0]


def _name_implicit_uv_maps(tree: Any, uv_name: str) -> None:
    """Make the nodes of `tree` that read the render UV map read `uv_name`."""
    for node in list(tree.nodes):
        if node.type == "TEX_IMAGE" and not node.inputs["Vector"].links:
            sockets = [node.inputs["Vector"]]
        else:
            sockets = [link.to_socket for link in node.outputs["UV"].links] if node.type == "TEX_COORD" else []
        for socket in sockets:
            add_uv_map_node(socket, uv_name)
    for node in tree.nodes:
        if node.type == "UVMAP" and not node.uv_map:
            node.uv_map = uv_name


def move_uv_map_first(data: Any, uv_name: str) -> None:
    """Make `uv_name` the first, the active and the render UV map of the mesh datablock `data`."""
    names = data.uv_layers.keys()
    for name in names[: names.index(uv_name)]:
        uvs = get_attribute(data.attributes[name])
        data.attributes.remove(data.attributes[name])
        set_attribute(data, name, "FLOAT2", "CORNER", uvs)
    data.uv_layers.active = data.uv_layers[uv_name]
    data.uv_layers[uv_name].active_render = True
