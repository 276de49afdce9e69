"""Conversion of a `Mesh` to an object."""

from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...core.arguments import validate_arguments
from ...core.arrays import Array
from ...core.baking.tangents import SHARP_ANGLE
from ...core.geometry.camera import UP_AXIS_ROTATIONS
from ...core.geometry.mesh import Mesh, PolygonData
from ...core.geometry.precision import compute_local_origin
from ...core.geometry.shaders import TINT_PREFIX
from ...core.geometry.topology import compute_edge_keys
from .arrays import get_array, infer_attribute_type, set_array, set_attribute, truncate_name
from .context import get_view_layer, select_objects
from .materials import COLOUR_ATTRIBUTE, Materials, assign_materials
from .shape_keys import offset_vertices, read_rest_positions
from .texture_materials import assign_blended_textures, remove_blend_nodes
from .working_space import convert_to_working_space


@validate_arguments()
def mesh_to_object(
    mesh: Mesh, name: str | None = None, materials: Materials | None = None, *, recolour: bool = False
) -> Any:
    """Return a new object in the active collection, whose world coordinates are those of `mesh`.

    Its transform is the identity, unless the mesh is too far from the origin for Blender's single precision: then its
    location holds the offset. For `materials` and `recolour`, see `assign_materials`.
    """
    obj = create_untextured_object(mesh, name, materials, recolour=recolour)
    if blend := mesh.get_texture_blend():
        assign_blended_textures(obj.data, blend)
    else:
        remove_blend_nodes(obj.data)
    return obj


def create_untextured_object(mesh: Mesh, name: str | None, materials: Materials | None, *, recolour: bool) -> Any:
    """As `mesh_to_object`, but ignore the `texture_blend` of `mesh`."""
    origin = compute_local_origin(mesh.vertices)
    local_mesh = mesh.with_vertices(mesh.vertices - origin) if origin.any() else mesh
    obj = create_object(create_mesh_data(local_mesh, name, materials, recolour=recolour))
    obj.location = origin
    return obj


def create_object(data: Any) -> Any:
    """Return a new object for the datablock `data`, in the active collection."""
    obj = bpy.data.objects.new(data.name, data)
    get_view_layer().active_layer_collection.collection.objects.link(obj)
    return obj


def create_mesh_data(
    mesh: Mesh, name: str | None = None, materials: Materials | None = None, *, recolour: bool = False
) -> Any:
    """Return a new mesh datablock with the polygons, UVs, edge data, colours and materials of `mesh`."""
    polygons = mesh.polygons
    data: Any = bpy.data.meshes.new(truncate_name(name or mesh.name))
    data.vertices.add(len(mesh.vertices))
    data.edges.add(len(polygons.edges))
    data.loops.add(len(polygons.corner_vertices))
    data.polygons.add(len(polygons.corner_counts))
    set_array(data.vertices, "co", mesh.vertices)
    set_array(data.edges, "vertices", polygons.edges, np.int32)
    set_array(data.loops, "vertex_index", polygons.corner_vertices, np.int32)
    set_array(data.polygons, "loop_start", np.cumsum(polygons.corner_counts) - polygons.corner_counts, np.int32)
    data.update(calc_edges=True)
    if "sharp_face" not in polygons.face_data:
        data.set_sharp_from_angle(angle=SHARP_ANGLE)
    corner_data = {name: values for name, values in polygons.corner_data.items() if not name.startswith(TINT_PREFIX)}
    attributes_by_domain = {"CORNER": corner_data, "FACE": polygons.face_data, "POINT": mesh.vertex_data}
    for domain, attributes in attributes_by_domain.items():
        for attribute_name, values in attributes.items():
            set_attribute(data, attribute_name, infer_attribute_type(values), domain, values)
    _write_edge_data(data, polygons)
    if data.uv_layers:
        data.uv_layers.active_index = 0
        data.uv_layers[0].active_render = True
    write_colours(data, mesh)
    assign_materials(data, mesh, materials or {}, recolour=recolour)
    data.update()
    return data


def write_colours(data: Any, mesh: Mesh, rows: Array | slice = slice(None)) -> None:
    """Write the `rows` of the colours of `mesh`, if any, to the colour attribute of a mesh datablock that has those."""
    if mesh.colours is not None:
        domain = "CORNER" if mesh.has_corner_colours else "POINT"
        set_attribute(data, COLOUR_ATTRIBUTE, "FLOAT_COLOR", domain, convert_to_working_space(mesh.colours[rows]))
        data.color_attributes.active_color_name = COLOUR_ATTRIBUTE
        data.color_attributes.default_color_name = COLOUR_ATTRIBUTE


def _write_edge_data(data: Any, polygons: PolygonData) -> None:
    if not polygons.edge_data:
        return
    # Blender may have reordered the edges, so look up each one by its vertex pair.
    blender_edges = get_array(data.edges, "vertices", np.int32, 2)
    blender_keys = compute_edge_keys(blender_edges[:, 0], blender_edges[:, 1], len(data.vertices))
    source_keys = compute_edge_keys(polygons.edges[:, 0], polygons.edges[:, 1], len(data.vertices))
    order = np.argsort(blender_keys)
    edge_indices = order.take(np.searchsorted(blender_keys, source_keys, sorter=order), mode="clip")
    for name, source_values in polygons.edge_data.items():
        values = np.zeros(len(blender_keys), source_values.dtype)
        values[edge_indices] = source_values
        if name == "uv_seam":
            set_array(data.edges, "use_seam", values, bool)
        else:
            set_attribute(data, name, infer_attribute_type(values), "EDGE", values)


def rotate_to_z_up(obj: Any, up: str) -> None:
    """Rotate `obj` about the world origin, so that its local axis `up` points along +Z."""
    obj.location = UP_AXIS_ROTATIONS[up] @ _get_unrotated_location(obj)
    obj.rotation_euler = Matrix(UP_AXIS_ROTATIONS[up].tolist()).to_euler()


def _get_unrotated_location(obj: Any) -> Array:
    """Return the (3,) location of `obj` along its own axes. Rounding makes a quarter turn exact."""
    return np.round(np.array(obj.rotation_euler.to_matrix()), 6).T @ np.array(obj.location)


def set_mesh_to_world(obj: Any, matrix: Array) -> None:
    """Transform a new object, so that the 4 x 4 `matrix` maps the frame of its mesh or model to the world frame."""
    local_to_world = matrix.copy()
    local_to_world[:3, 3] += matrix[:3, :3] @ _get_unrotated_location(obj)
    obj.matrix_world = Matrix(local_to_world.tolist())
    # Far from the origin, the location is rounded. The vertices take the remainder.
    rounding_error = local_to_world[:3, 3] - local_to_world[:3, 3].astype(np.float32)
    offset = np.linalg.pinv(matrix[:3, :3]) @ rounding_error
    if np.linalg.norm(offset) > 1e-5 * np.ptp(read_rest_positions(obj), axis=0).max():
        offset_vertices(obj, offset)


def select_single_object(obj: Any) -> None:
    """Make `obj` the active object and the only selected one."""
    select_objects([obj], obj)
