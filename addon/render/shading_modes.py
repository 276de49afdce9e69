"""Alternative shading of a model: a clay override, a wireframe, or its bounding box."""

from itertools import pairwise
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.geometry.colour import to_linear
from ...core.rendering.settings import PictureSettings, parse_hex_colour
from ..scene.materials import reset_shader_nodes

_CLAY_COLOUR = np.array([0.46, 0.43, 0.39])
# The tube radius for edges that replace the surface.
_WIREFRAME_RADIUS_PIXELS = 1.2
# The tube radius for edges that are drawn over the surface.
_OVERLAY_RADIUS_PIXELS = 0.45


def create_solid_material(name: str, colour: Array, node_type: str = "ShaderNodeBsdfPrincipled") -> Any:
    """Return a material with one shader node of `node_type`, set to the linear RGB `colour`."""
    material: Any = bpy.data.materials.new(name)
    material.diffuse_color = (*colour, 1)
    reset_shader_nodes(material, node_type).default_value = material.diffuse_color
    return material


def apply_clay_override(obj: Any, settings: PictureSettings) -> None:
    """Assign a clay material to `obj` if it has no material, or if `settings.colour` is off."""
    if settings.colour and any(slot.material for slot in obj.material_slots):
        return
    if obj.type == "MESH":
        obj.data.color_attributes.default_color_name = ""
        obj.data.color_attributes.active_color_name = ""
    if not obj.material_slots:
        obj.data.materials.append(None)
    clay_material = create_solid_material("Clay", _CLAY_COLOUR)
    for slot in obj.material_slots:
        slot.link = "OBJECT"
        slot.material = clay_material
    obj.color = clay_material.diffuse_color


def add_wireframe(scene: Any, obj: Any, settings: PictureSettings, force_wireframe: bool, pixel_size: float) -> None:
    """Add a child of `obj` that draws its edges or bounding box as tubes, if `settings` or `force_wireframe` say so.

    `pixel_size` is the length of one pixel in the local units of `obj`.
    """
    hides_surface = settings.box or force_wireframe
    if not (settings.outlines or hides_surface):
        return
    colour = to_linear(np.array(parse_hex_colour(settings.outline_colour)))
    radius = pixel_size * (_WIREFRAME_RADIUS_PIXELS if hides_surface else _OVERLAY_RADIUS_PIXELS)
    node_tree = _create_tube_node_tree(obj, settings.box, radius, colour)
    wireframe: Any = bpy.data.objects.new("Lines", bpy.data.meshes.new("Lines"))
    wireframe.modifiers.new("Lines", "NODES").node_group = node_tree
    wireframe.parent = obj
    wireframe.color = (*colour, 1)
    wireframe.visible_shadow = hides_surface
    obj.hide_render = hides_surface
    scene.collection.objects.link(wireframe)


def _create_tube_node_tree(obj: Any, use_bounding_box: bool, radius: float, colour: Array) -> Any:
    """Return a Geometry Nodes tree that sweeps a profile along the triangle edges or the bounding box of `obj`."""
    tree: Any = bpy.data.node_groups.new("Lines", "GeometryNodeTree")
    tree.interface.new_socket("Geometry", in_out="OUTPUT", socket_type="NodeSocketGeometry")
    object_info = tree.nodes.new("GeometryNodeObjectInfo")
    edge_source = tree.nodes.new("GeometryNodeBoundBox" if use_bounding_box else "GeometryNodeTriangulate")
    mesh_to_curve = tree.nodes.new("GeometryNodeMeshToCurve")
    curve_to_mesh = tree.nodes.new("GeometryNodeCurveToMesh")
    set_material = tree.nodes.new("GeometryNodeSetMaterial")
    group_output = tree.nodes.new("NodeGroupOutput")
    chain = (object_info, edge_source, mesh_to_curve, curve_to_mesh, set_material, group_output)
    for column, (previous_node, node) in enumerate(pairwise(chain), start=1):
        node.location.x = 200 * column
        geometry_socket = next(socket for socket in previous_node.outputs if socket.type == "GEOMETRY")
        tree.links.new(geometry_socket, node.inputs[0])
    profile = tree.nodes.new("GeometryNodeCurvePrimitiveCircle")
    profile.location = (400, -250)
    profile.inputs["Resolution"].default_value = 4
    profile.inputs["Radius"].default_value = radius
    tree.links.new(profile.outputs[0], curve_to_mesh.inputs["Profile Curve"])
    object_info.inputs["Object"].default_value = obj
    set_material.inputs["Material"].default_value = create_solid_material("Lines", colour, "ShaderNodeBsdfDiffuse")
    return tree
