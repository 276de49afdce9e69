"""Traversal of shader node trees, and the expansion of their node groups."""

from collections import defaultdict
from typing import Any

import bpy

# The properties that identify a node or its position in a tree, and do not affect its result.
_SKIPPED_PROPERTIES = ("name", "parent")


def add_node(tree: Any, node_type: str, column: float, row: float, inputs: dict[Any, Any], **properties: Any) -> Any:
    """Return a new node at a grid position. Each of `inputs` is an output socket to link, or a value."""
    node = tree.nodes.new(node_type)
    node.location = 200 * column, -200 * row
    for name, value in properties.items():
        setattr(node, name, value)
    for name, value in inputs.items():
        if isinstance(value, bpy.types.NodeSocket):
            tree.links.new(value, node.inputs[name])
        else:
            node.inputs[name].default_value = value
    return node


def add_uv_map_node(socket: Any, uv_name: str) -> None:
    """Link a new node, which reads the UV map `uv_name`, to the input `socket`."""
    node = socket.id_data.nodes.new("ShaderNodeUVMap")
    node.uv_map = uv_name
    node.location = socket.node.location.x - 200, socket.node.location.y
    socket.id_data.links.new(node.outputs[0], socket)


def list_upstream_nodes(socket: Any) -> list[Any]:
    """Return the nodes of its own tree on which the input `socket` depends, nearest first. None has none."""
    # `NodeSocket.links` searches all links of the tree.
    sources = defaultdict(list)
    for link in socket.id_data.links if socket else ():
        sources[link.to_socket].append(link.from_node)
    nodes: dict[Any, None] = {}
    sockets = [socket]
    for pending_socket in sockets:
        for node in sources[pending_socket]:
            if node not in nodes:
                nodes[node] = None
                sockets += node.inputs
    return list(nodes)


def list_images(tree: Any) -> list[Any]:
    """Return the images of the nodes of `tree` and, recursively, of its node groups. None has none."""
    images: list[Any] = []
    for node in tree.nodes if tree else ():
        images += list_images(node.node_tree) if node.type == "GROUP" else [getattr(node, "image", None)]
    return list(dict.fromkeys(filter(None, images)))


def inline_node_groups(material: Any) -> None:
    """Replace the nodes of `material` with equivalent ones without groups, reroutes and muted nodes."""
    tree = material.node_tree
    if not any(node.type in ("GROUP", "REROUTE") or node.mute for node in tree.nodes):
        return
    inlined = material.inline_shader_nodes()  # It owns its tree.
    tree.nodes.clear()
    copies = {node: _copy_node(node, tree) for node in inlined.node_tree.nodes}
    for link in inlined.node_tree.links:
        output = copies[link.from_node].outputs[list(link.from_node.outputs).index(link.from_socket)]
        tree.links.new(output, copies[link.to_node].inputs[list(link.to_node.inputs).index(link.to_socket)])


def _copy_node(node: Any, tree: Any) -> Any:
    copy = tree.nodes.new(node.bl_idname)
    for item in node.bl_rna.properties:
        if not (item.is_readonly or item.identifier.startswith("bl_") or item.identifier in _SKIPPED_PROPERTIES):
            setattr(copy, item.identifier, getattr(node, item.identifier))
    for socket, socket_copy in zip((*node.inputs, *node.outputs), (*copy.inputs, *copy.outputs), strict=True):
        if hasattr(socket, "default_value"):
            socket_copy.default_value = socket.default_value
    return copy
