"""Materials that show the maps which a wrap has baked."""

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.baking.unwrap import GENERATED_UV_NAME
from ...core.geometry.topology import reverse_corner_indices
from ...core.wrapping.texturing import BakedMaterial
from .arrays import get_array, get_attribute, get_builtin_attribute, set_attribute, truncate_name
from .materials import (
    copy_material,
    ensure_colour_socket,
    get_original_name,
    reset_shader_nodes,
)
from .node_trees import add_uv_map_node, inline_node_groups
from .packed_images import create_packed_image

_NODE_SPACING = 300


def assign_baked_materials(mesh_objects: Sequence[Any], baked_materials: Sequence[BakedMaterial], name: str) -> None:
    """Give the polygons of each of `baked_materials` a copy of their material, with its maps packed.

    The polygons are numbered through all `mesh_objects`, which must not be the user's. Images are named after `name`.
    """
    for baked in baked_materials:
        material = None
        polygon_start = 0
        corner_start = 0
        for obj in mesh_objects:
            data = obj.data
            is_baked = np.isin(polygon_start + np.arange(len(data.polygons)), baked.polygon_indices)
            if is_baked.any():
                slots = get_builtin_attribute(data, "material_index", len(data.polygons))
                if not material:
                    original = obj.material_slots[slots[is_baked][0]].material if obj.material_slots else None
                    label = f"{name} {get_original_name(original)}" if original and len(baked_materials) > 1 else name
                    material = _create_material(original, baked, label, abs(obj.matrix_world.median_scale))
                _assign_material(obj, slots, is_baked, material)
                if baked.corner_uvs is not None:
                    _write_generated_uvs(obj, baked.corner_uvs[corner_start : corner_start + len(data.loops)], is_baked)
            polygon_start += len(data.polygons)
            corner_start += len(data.loops)


def _assign_material(obj: Any, slots: Array, is_baked: Array, material: Any) -> None:
    """Assign `material` to the (P,) `is_baked` polygons: in their own slot, unless other polygons share that."""
    data = obj.data
    if not data.materials:
        data.materials.append(None)
    slot = int(slots[is_baked][0])
    if not np.array_equal(slots == slot, is_baked):
        slot = len(data.materials)
        data.materials.append(None)
        set_attribute(data, "material_index", "INT", "FACE", np.where(is_baked, slot, slots))
    obj.material_slots[slot].material = material


def _write_generated_uvs(obj: Any, uvs: Array, is_baked: Array) -> None:
    """Write the (C, 2) `uvs` of the (P,) `is_baked` polygons, whose winding is that seen in the world frame.

    The other polygons keep the template's UVs, so that the generated map alone serves all materials.
    """
    data = obj.data
    corner_counts = get_array(data.polygons, "loop_total", np.int32)
    if obj.matrix_world.is_negative:
        uvs = uvs[reverse_corner_indices(corner_counts)]
    if data.uv_layers:
        render_layer = max(data.uv_layers, key=lambda layer: layer.active_render)
        previous = get_attribute(data.attributes[data.uv_layers.get(GENERATED_UV_NAME, render_layer).name])
        uvs = np.where(np.repeat(is_baked, corner_counts)[:, None], uvs, previous)
    set_attribute(data, GENERATED_UV_NAME, "FLOAT2", "CORNER", uvs)
    data.uv_layers.active = data.uv_layers[GENERATED_UV_NAME]


def _create_material(original: Any, baked: BakedMaterial, label: str, object_scale: float) -> Any:
    if not baked.maps:
        return original
    material: Any = copy_material(original) if original else bpy.data.materials.new(truncate_name(label))
    inline_node_groups(material)
    # A plain material only labels a region. An importer may even have made it transparent.
    if "colour" in baked.maps and _is_plain(material):
        reset_shader_nodes(material)
    colour_socket = ensure_colour_socket(material)
    shader = colour_socket.node
    tree = material.node_tree
    for channel, value in baked.constants.items():
        if (socket := shader.inputs.get(channel.title())) is not None:
            socket.default_value = value
    left = min(node.location.x for node in tree.nodes) - _NODE_SPACING
    uv_name = "" if baked.corner_uvs is None else GENERATED_UV_NAME
    for row, (channel, contents) in enumerate(baked.maps.items()):
        texture = tree.nodes.new("ShaderNodeTexImage")
        content = dict(zip(baked.tile_numbers, contents, strict=True)) if len(contents) > 1 else contents[0]
        texture.image = create_packed_image(f"{label} {channel.title()}", content, is_data=channel != "colour")
        texture.location = left - _NODE_SPACING, -_NODE_SPACING * row
        if uv_name:
            add_uv_map_node(texture.inputs["Vector"], uv_name)
        output = texture.outputs["Color"]
        socket = colour_socket if channel == "colour" else shader.inputs.get(channel.title())
        if channel == "colour":
            tree.nodes.active = texture
        elif channel in ("normal", "displacement"):
            node = tree.nodes.new("ShaderNodeNormalMap" if channel == "normal" else "ShaderNodeDisplacement")
            node.location = left, texture.location.y
            tree.links.new(output, node.inputs["Color" if channel == "normal" else "Height"])
            output = node.outputs[0]
            # The normal map already includes the displacement's slopes, so neither a bump nor a displaced base applies.
            if channel == "normal":
                node.base = "ORIGINAL"
                node.uv_map = uv_name
            else:
                node.inputs["Scale"].default_value = baked.displacement_scale / object_scale
                material.displacement_method = "DISPLACEMENT"
                socket = tree.get_output_node("ALL").inputs["Displacement"]
        if socket is not None:
            tree.links.new(output, socket)
    _remove_unused_textures(tree)
    return material


def _is_plain(material: Any) -> bool:
    """Return whether `material` is one shader without inputs, and without subsurface scattering."""
    tree = material.node_tree
    weights = [node.inputs["Subsurface Weight"].default_value for node in tree.nodes if node.type == "BSDF_PRINCIPLED"]
    return len(tree.links) <= 1 and not any(weights)


def _remove_unused_textures(tree: Any) -> None:
    """Remove the template's image nodes that the baked maps have replaced."""
    for node in [node for node in tree.nodes if node.type == "TEX_IMAGE"]:
        if not any(output.links for output in node.outputs):
            tree.nodes.remove(node)
