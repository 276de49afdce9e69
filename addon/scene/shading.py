"""Evaluation of the surface colour from material node trees, without rendering.

Constant colours, colour attributes, image textures and mixes of those are evaluated, also inside node groups. Any
other node passes its first linked colour input through.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.geometry.join import DEFAULT_GREY
from ...core.notices import report_notice
from .arrays import get_array, get_attribute, get_builtin_attribute
from .textures import TextureCache, sample_texture
from .working_space import convert_from_working_space

_BLEND_FUNCTIONS: dict[str, Callable[[Array, Array], Array]] = {
    "MULTIPLY": operator.mul,
    "ADD": operator.add,
    "SUBTRACT": operator.sub,
}

BLENDED_COLOUR_NODE = "Morphwright Blended Colour"
"""The name of the node that sums a model's colour textures. The model's colour attribute approximates its result."""

# The group nodes that enclose a node, outermost first.
type GroupPath = tuple[Any, ...]


def find_colour_socket(material: Any) -> Any:
    """Return the input socket, in the node tree of `material` itself, that determines its surface colour, or None."""
    return _search_colour_socket(material, enters_groups=False)[0]


def has_colour_texture(material: Any) -> bool:
    return any(iterate_colour_images(material))


def iterate_colour_images(material: Any) -> Iterator[Any]:
    """Yield the images that are upstream of the surface colour of `material`."""
    source = find_colour_source(material)
    pending = [source] if source[0] else []
    visited = set()
    while pending:
        socket, groups = resolve_input(*pending.pop())
        for node in (link.from_node for link in socket.links if (link.from_node, groups) not in visited):
            if node.type == "TEX_IMAGE" and node.image:
                yield node.image
            visited.add((node, groups))
            pending += [(operand, groups) for operand in node.inputs]


def find_colour_source(material: Any) -> tuple[Any, GroupPath]:
    socket = find_colour_socket(material)
    return (socket, ()) if socket else _search_colour_socket(material, enters_groups=True)


def find_output_node(material: Any) -> Any:
    """Return the output node that Cycles renders, or else EEVEE's, or None. An engine's own precedes that for all."""
    tree = material.node_tree
    return tree and (tree.get_output_node("CYCLES") or tree.get_output_node("EEVEE"))


def _search_colour_socket(material: Any, *, enters_groups: bool) -> tuple[Any, GroupPath]:
    """Search breadth first. With `enters_groups`, also search inside the shader groups that have no colour input."""
    output = find_output_node(material)
    queue: list[tuple[Any, GroupPath]] = [(output.inputs["Surface"], ())] if output else []
    while queue:
        socket, groups = queue.pop(0)
        for link in socket.links:
            node = link.from_node
            if link.from_socket.type != "SHADER":
                return socket, groups
            colour_sockets = [operand for operand in node.inputs if operand.type == "RGBA"]
            if colour_sockets and node.type != "BSDF_TRANSPARENT":
                return colour_sockets[0], groups
            if enters_groups and (inner_socket := _find_group_output(link)):
                queue.append((inner_socket, (*groups, node)))
            queue += [(operand, groups) for operand in node.inputs if operand.type == "SHADER" and link.is_valid]
    return None, ()


def _find_group_output(link: Any) -> Any:
    """Return the socket inside a node group that feeds `link`, or None if the link starts at another kind of node."""
    tree = link.from_node.node_tree if link.from_node.type == "GROUP" else None
    nodes = (node for node in tree.nodes if node.type == "GROUP_OUTPUT" and node.is_active_output) if tree else ()
    return next((_find_input(node, link.from_socket.identifier) for node in nodes), None)


def _find_input(node: Any, identifier: str) -> Any:
    return next((socket for socket in node.inputs if socket.identifier == identifier), None)


def resolve_input(socket: Any, groups: GroupPath) -> tuple[Any, GroupPath]:
    """Follow the link into `socket` through reroutes and the borders of groups, and return the last input socket."""
    while socket.links and socket.links[0].is_valid:
        link = socket.links[0]
        if link.from_node.type == "REROUTE":
            socket = link.from_node.inputs[0]
        elif link.from_node.type == "GROUP_INPUT" and groups:
            socket = _find_input(groups[-1], link.from_socket.identifier)
            groups = groups[:-1]
        elif inner_socket := _find_group_output(link):
            socket = inner_socket
            groups = (*groups, link.from_node)
        else:
            break
    return socket, groups


def evaluate_surface_colours(data: Any, corners: Array, weights: Array, texture_cache: TextureCache) -> Array | None:
    """Return (N, 3) linear colours at N points of the mesh datablock `data`, or None if it has no colour.

    Each point is interpolated, by a row of (N, k) `weights`, between a row of (N, k) `corners` of one polygon.
    Materials take precedence, as in a render. If they give a uniform colour, a varying colour attribute is used.
    """
    colours = None
    if any(data.materials):
        corner_counts = get_array(data.polygons, "loop_total", np.int32)
        polygon_slots = get_builtin_attribute(data, "material_index", len(corner_counts))
        slots = np.repeat(polygon_slots, corner_counts)[corners[:, 0]]
        colours = np.full((len(corners), 3), DEFAULT_GREY)
        for slot in np.unique(slots):
            if material := data.materials[min(int(slot), len(data.materials) - 1)]:
                in_slot = slots == slot
                evaluator = MaterialEvaluator(data, corners[in_slot], weights[in_slot], material, texture_cache)
                colours[in_slot] = evaluator.evaluate_colour()
    attributes = data.color_attributes
    attribute = attributes.get(attributes.default_color_name) or next(iter(attributes), None)
    if attribute and (colours is None or (colours == colours[:1]).all()):
        attribute_colours = _interpolate_attribute(data, attribute, corners, weights)[:, :3]
        if colours is None or np.ptp(attribute_colours, axis=0).max() > 1e-3:
            colours = attribute_colours
    return None if colours is None else np.clip(convert_from_working_space(colours), 0, 1)


def _interpolate_attribute(data: Any, attribute: Any, corners: Array, weights: Array) -> Array:
    indices = corners if attribute.domain == "CORNER" else get_attribute(data.attributes[".corner_vert"])[corners]
    return np.einsum("nk,nkd->nd", weights, get_attribute(attribute)[indices])


@dataclass
class MaterialEvaluator:
    """Evaluates one material at the points of `evaluate_surface_colours`. Results are (N, 3), or (3,) if constant."""

    data: Any
    corners: Array
    weights: Array
    material: Any
    texture_cache: TextureCache

    def evaluate_colour(self) -> Array:
        socket, groups = find_colour_source(self.material)
        return self.evaluate_input(socket, groups) if socket else self.get_viewport_colour()

    def get_viewport_colour(self) -> Array:
        return np.array(self.material.diffuse_color[:3])

    def evaluate_input(self, socket: Any, groups: GroupPath) -> Array:
        socket, groups = resolve_input(socket, groups)
        if not socket.links or not socket.links[0].is_valid:
            return _convert_to_rgb(socket.default_value)
        node = socket.links[0].from_node
        output = socket.links[0].from_socket
        if node.name == BLENDED_COLOUR_NODE:
            return self.sample_attribute("")
        if node.type in ("RGB", "VALUE"):
            return _convert_to_rgb(output.default_value)
        if node.type == "TEX_IMAGE":
            return self.sample_image(node, groups, is_alpha=output.name == "Alpha")
        if node.type in ("VERTEX_COLOR", "ATTRIBUTE"):
            return self.sample_attribute(node.layer_name if node.type == "VERTEX_COLOR" else node.attribute_name)
        if node.type in ("MIX", "MIX_RGB"):
            factor, bottom, top = (self.evaluate_input(operand, groups) for operand in node.inputs if operand.enabled)
            blend = _BLEND_FUNCTIONS.get(node.blend_type)
            blended = blend(bottom, top) if blend else top
            return bottom + factor * (blended - bottom)
        if node.type in ("VECT_MATH", "MATH") and node.operation in _BLEND_FUNCTIONS:
            operation = _BLEND_FUNCTIONS[node.operation]
            return operation(*(self.evaluate_input(operand, groups) for operand in node.inputs[:2]))
        if node.type == "SEPARATE_COLOR" and node.mode == "RGB":
            return self.evaluate_input(node.inputs[0], groups).take([list(node.outputs).index(output)] * 3, axis=-1)
        return self.evaluate_other_node(node, groups)

    def evaluate_other_node(self, node: Any, groups: GroupPath) -> Array:
        report_notice(f"{self.material.name}: the colour ignores its {node.bl_label} node; bake it to a texture")
        # If the node has no linked colour input, that of the group around it takes its place.
        for depth, owner in reversed(list(enumerate((*groups, node)))):
            for operand in owner.inputs:
                if operand.type == "RGBA" and operand.links:
                    return self.evaluate_input(operand, groups[:depth])
        return self.get_viewport_colour()

    def find_colour_attribute(self, name: str) -> Any:
        attribute = self.data.attributes.get(name or self.data.color_attributes.default_color_name)
        return attribute if attribute and attribute.data_type in ("FLOAT_COLOR", "BYTE_COLOR", "FLOAT_VECTOR") else None

    def sample_attribute(self, name: str) -> Array:
        if not (attribute := self.find_colour_attribute(name)):
            return self.get_viewport_colour()
        return _interpolate_attribute(self.data, attribute, self.corners, self.weights)[:, :3]

    def sample_image(self, node: Any, groups: GroupPath, *, is_alpha: bool) -> Array:
        if not node.image or not self.data.uv_layers:
            return self.get_viewport_colour()
        uv_name, matrix = self.find_texture_mapping(node.inputs["Vector"], groups)
        uv_name = uv_name or max(self.data.uv_layers, key=lambda layer: layer.active_render).name
        uvs = _interpolate_attribute(self.data, self.data.attributes[uv_name], self.corners, self.weights)
        uvs = np.nan_to_num(uvs) @ matrix[:2, :2].T + matrix[:2, 3]
        return sample_texture(node, uvs, self.texture_cache, is_alpha=is_alpha)

    def find_texture_mapping(self, socket: Any, groups: GroupPath) -> tuple[str, Array]:
        """Return the UV map that feeds `socket`, or "" for the render UV map, and the 4 x 4 matrix applied to it."""
        from mathutils import Euler, Matrix

        socket, groups = resolve_input(socket, groups)
        node = socket.links[0].from_node if socket.links else None
        if node and node.type == "MAPPING":
            location, rotation, scale = (node.inputs[index].default_value for index in (1, 2, 3))
            matrix = Matrix.LocRotScale(location, Euler(rotation), scale)
            matrix = matrix.inverted_safe() if node.vector_type == "TEXTURE" else matrix
            uv_name, inner_matrix = self.find_texture_mapping(node.inputs[0], groups)
            return uv_name, np.array(matrix) @ inner_matrix
        layer = self.data.uv_layers.get(getattr(node, "uv_map", ""))
        return layer.name if layer and not layer.active_render else "", np.eye(4)


def _convert_to_rgb(value: Any) -> Array:
    """Return (3,) values for a socket's scalar, vector or RGBA value."""
    return np.resize(np.array(value, float), 3)
