"""Materials for the objects that Morphwright creates."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.geometry.mesh import Mesh
from ...core.geometry.shaders import TINT_PREFIX
from .arrays import set_attribute, truncate_name
from .node_trees import list_upstream_nodes
from .shading import find_colour_socket, find_output_node, has_colour_texture
from .working_space import convert_to_working_space

COLOUR_ATTRIBUTE = "Colour"
"""The name of the colour attribute."""
TEXTURE_COLOUR_ATTRIBUTE = "morphwright_baked"
"""The name of the attribute that holds the colours that a model's texture alone gives."""

_DEFAULT_TINT_ATTRIBUTE = "Default tint"
_ORIGINAL_NAME_PROPERTY = "morphwright_original"

Materials = Mapping[str, Any]
"""Blender's materials, keyed by the names in `PolygonData.materials`."""


def get_original_name(material: Any) -> str:
    """Return the name of `material` or, if `assign_materials` copied it, that of its original."""
    return material.get(_ORIGINAL_NAME_PROPERTY, material.name)


def set_original_name(material: Any, name: str) -> None:
    material[_ORIGINAL_NAME_PROPERTY] = name


def collect_materials(objects: Iterable[Any]) -> Materials:
    materials = (slot.material for obj in objects for slot in obj.material_slots if slot.material)
    return {get_original_name(material): material for material in materials}


def assign_materials(data: Any, mesh: Mesh, materials: Materials, *, recolour: bool) -> None:
    """Fill the material slots of a mesh datablock from `materials`, creating a material for each missing name.

    With `recolour`, all slots show the colour attribute. So does a material that cannot show the mesh's colours
    otherwise. `materials` are then copied, never modified.
    """
    polygons = mesh.polygons
    polygon_slots = polygons.face_data.get("material_index", np.zeros(len(polygons.corner_counts), int))
    corner_slots = np.repeat(polygon_slots, polygons.corner_counts)
    corner_colours = mesh.colours
    if corner_colours is not None and not mesh.has_corner_colours:
        corner_colours = corner_colours[polygons.corner_vertices]
    names = polygons.materials or ([] if corner_colours is None else [""])
    if corner_colours is not None and _are_varied(corner_colours):
        recolour = recolour or _have_one_constant_colour([materials.get(name) for name in names])
    for slot, name in enumerate(names):
        material = materials.get(name)
        if material and not recolour:
            material = restore_tints(data, mesh, material)
        if recolour or not material or not list_colour_attributes(material) <= set(data.attributes.keys()):
            material = copy_material(material) if material else bpy.data.materials.new(truncate_name(name or mesh.name))
            material[_ORIGINAL_NAME_PROPERTY] = material.get(_ORIGINAL_NAME_PROPERTY, name)
            if corner_colours is not None and (corner_slots == slot).any():
                _set_material_colour(material, corner_colours[corner_slots == slot], recolour)
        if slot == len(data.materials):
            data.materials.append(None)
        data.materials[slot] = material


def list_colour_attributes(material: Any) -> set[str]:
    """Return the names of the mesh attributes that the surface colour of `material` reads by name."""
    nodes = list_upstream_nodes(find_colour_socket(material))
    names = {node.layer_name for node in nodes if node.type == "VERTEX_COLOR"}
    names |= {node.attribute_name for node in nodes if node.type == "ATTRIBUTE" and node.attribute_type == "GEOMETRY"}
    return names - {""}


def restore_tints(data: Any, mesh: Mesh, material: Any) -> Any:
    """Add to `data` each missing attribute by which `material` multiplies a texture: the tint of `mesh`, or else white.

    Return `material` or, if it mixes the default colour attribute, a copy that names the source's. The default of
    `data` is `COLOUR_ATTRIBUTE`, which is already the result of that mix.
    """
    corner_data = mesh.polygons.corner_data
    tints = {name.removeprefix(TINT_PREFIX): corner_data[name] for name in corner_data if name.startswith(TINT_PREFIX)}
    nodes = list_upstream_nodes(find_colour_socket(material))
    blend_types = {node.blend_type for node in nodes if node.type in ("MIX", "MIX_RGB")}
    if blend_types == {"MULTIPLY"} and has_colour_texture(material):
        for name in list_colour_attributes(material):
            _add_tint_attribute(data, name, tints.get(name, 1))
    default_names = [name for name in tints if name not in list_colour_attributes(material)] or list(tints)
    if blend_types and default_names and any(map(_reads_default_attribute, nodes)):
        material = copy_material(material)
        _add_tint_attribute(data, _DEFAULT_TINT_ATTRIBUTE, tints[default_names[0]])
        for node in filter(_reads_default_attribute, material.node_tree.nodes):
            node.layer_name = _DEFAULT_TINT_ATTRIBUTE
    return material


def _reads_default_attribute(node: Any) -> bool:
    return node.type == "VERTEX_COLOR" and not node.layer_name


def _add_tint_attribute(data: Any, name: str, colours: Array | float) -> None:
    """Add the opaque (C, 3) or constant `colours` to `data` as the attribute `name`, unless that exists."""
    if name not in data.attributes:
        values = np.ones((len(data.loops), 4))
        values[:, :3] = colours
        set_attribute(data, name, "FLOAT_COLOR", "CORNER", values)


def _are_varied(colours: Array) -> bool:
    return len(colours) > 0 and bool(np.ptp(colours, axis=0).max() > 1e-3)


def _have_one_constant_colour(materials: list[Any]) -> bool:
    """Return whether `materials` all exist and have the same unlinked colour. A colour attribute then takes over."""
    sockets = [material and find_colour_socket(material) for material in materials]
    if not all(socket and socket.type == "RGBA" and not socket.links for socket in sockets):
        return False
    return len({socket.default_value[:] for socket in sockets}) == 1


@contextmanager
def use_original_names(objects: Iterable[Any]) -> Iterator[None]:
    """In the block, name each copied material of `objects` after its original, instead of like "Skin.001"."""
    with ExitStack() as stack:
        for name, material in collect_materials(objects).items():
            if name and material.name != name:
                for renamed in filter(None, (bpy.data.materials.get((name, None)), material)):
                    stack.callback(setattr, renamed, "name", renamed.name)
                    renamed.name = name if renamed == material else f"{name} original"
        yield


def copy_material(material: Any) -> Any:
    """Return a copy of `material` that records its original name."""
    copy = material.copy()
    copy[_ORIGINAL_NAME_PROPERTY] = get_original_name(material)
    return copy


def _set_material_colour(material: Any, colours: Array, recolour: bool) -> None:
    """Set the base colour to the mean of (N, 3) `colours`. Link the colour attribute if they vary or if `recolour`."""
    material.diffuse_color[:3] = convert_to_working_space(colours.mean(axis=0))
    socket = ensure_colour_socket(material)
    socket.default_value = material.diffuse_color
    if recolour or socket.links or _are_varied(colours):
        attribute_node = add_colour_attribute_node(socket, COLOUR_ATTRIBUTE)
        socket.id_data.links.new(attribute_node.outputs["Color"], socket)


def create_texture_material(name: str, texture_path: Path) -> Any:
    """Return a new material whose base colour is the image at `texture_path`."""
    material = bpy.data.materials.new(truncate_name(name))
    material[_ORIGINAL_NAME_PROPERTY] = name
    socket = ensure_colour_socket(material)
    node = socket.id_data.nodes.new("ShaderNodeTexImage")
    node.image = bpy.data.images.load(str(texture_path.absolute()))
    node.location = socket.node.location.x - 320, socket.node.location.y
    socket.id_data.links.new(node.outputs["Color"], socket)
    return material


def ensure_colour_socket(material: Any) -> Any:
    """Return the colour input of `material`, resetting its nodes if it has none. Never pass a user's material."""
    socket = find_colour_socket(material)
    if not socket or socket.type != "RGBA":
        return reset_shader_nodes(material)
    # Another engine's output would bypass the socket.
    output = find_output_node(material)
    nodes = material.node_tree.nodes
    for node in [node for node in nodes if node.type == output.type and node != output]:
        nodes.remove(node)
    output.target = "ALL"
    return socket


def reset_shader_nodes(material: Any, node_type: str = "ShaderNodeBsdfPrincipled") -> Any:
    """Replace the nodes of `material` with one shader of `node_type`, and return its colour input."""
    tree = material.node_tree
    tree.nodes.clear()
    shader = tree.nodes.new(node_type)
    output = tree.nodes.new("ShaderNodeOutputMaterial")
    output.location.x = 300
    tree.links.new(shader.outputs[0], output.inputs[0])
    return shader.inputs[0]


def add_colour_offsets(socket: Any) -> None:
    """Add the difference of `COLOUR_ATTRIBUTE` from `TEXTURE_COLOUR_ATTRIBUTE` to the linked colour input `socket`."""
    tree = socket.id_data
    output = socket.links[0].from_socket
    for column, (operation, name) in enumerate([("ADD", COLOUR_ATTRIBUTE), ("SUBTRACT", TEXTURE_COLOUR_ATTRIBUTE)]):
        math_node = tree.nodes.new("ShaderNodeVectorMath")
        math_node.operation = operation
        math_node.location = -600 + 300 * column, 700
        tree.links.new(output, math_node.inputs[0])
        tree.links.new(add_colour_attribute_node(math_node.inputs[1], name).outputs["Color"], math_node.inputs[1])
        output = math_node.outputs[0]
    tree.links.new(output, socket)


def add_colour_attribute_node(socket: Any, attribute_name: str) -> Any:
    """Return a new node, to the left of `socket`, that reads the colour attribute `attribute_name`."""
    node = socket.id_data.nodes.new("ShaderNodeVertexColor")
    node.layer_name = attribute_name
    node.location = socket.node.location.x - 220, socket.node.location.y + 150
    return node
