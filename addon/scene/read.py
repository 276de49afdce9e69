"""Conversion of objects to a `Mesh`. No function here modifies an object."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array, freeze_array
from ...core.errors import InputError
from ...core.geometry.corner_colours import compute_inset_samples, merge_corner_colours
from ...core.geometry.join import join_meshes
from ...core.geometry.mesh import Mesh, PolygonData
from ...core.geometry.shaders import Shader
from ...core.geometry.topology import reverse_corner_indices
from .arrays import get_array, get_attribute, get_builtin_attribute, transform_points
from .context import get_view_layer
from .hierarchy import SURFACE_TYPES
from .materials import get_original_name
from .read_shaders import ImageContents, read_shaders
from .shading import evaluate_surface_colours
from .textures import TextureCache
from .working_space import convert_from_working_space

_EDGE_ATTRIBUTES = ("sharp_edge", "crease_edge", "bevel_weight_edge")


def object_to_mesh(
    objects: Any, name: str | None = None, *, groups: Iterable[str] = (), with_colours: bool = True
) -> Mesh:
    """Return one or several objects as one mesh in the world frame, with modifiers, shape keys and instances applied.

    The weights of the vertex groups named in `groups` become `vertex_data`.
    """
    objects = [objects] if isinstance(objects, bpy.types.Object) else list(objects)
    name = name or objects[0].name
    texture_cache = TextureCache() if with_colours else None
    group_names = tuple(groups)
    parts = []
    source_objects = []
    image_contents: ImageContents = {}
    for owner, data, matrix in iterate_evaluated_meshes(objects):
        try:
            parts.append(_read_part(owner, data, matrix, texture_cache, image_contents, group_names))
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        source_objects.append((owner.name, len(data.vertices)))
    # The objects' render UV maps may have different names, but the joined mesh has only one.
    uv_name = next((uv_name for part in parts for uv_name in part.polygons.corner_data), "")
    mesh = _join_parts([_rename_render_uv_map(part, uv_name) for part in parts], name)
    shaders = {material: shader for part in parts for material, shader in part.shaders.items()}
    return merge_corner_colours(replace(mesh, shaders=shaders, source_objects=tuple(source_objects)))


def read_world_positions(objects: list[Any]) -> Array:
    """Return only the (V, 3) vertices of `object_to_mesh`."""
    return np.concatenate([_read_positions(data, matrix) for _, data, matrix in iterate_evaluated_meshes(objects)])


def read_world_surface(objects: list[Any]) -> Mesh:
    """Return only the vertices and triangles of `object_to_mesh`, with either winding. This is several times faster."""
    parts = [
        Mesh(_read_positions(data, matrix), _read_triangles(data))
        for _, data, matrix in iterate_evaluated_meshes(objects)
    ]
    return _join_parts(parts, objects[0].name)


def read_unmodified_surface(obj: Any, positions: Array) -> Mesh:
    """Return a mesh with (V, 3) `positions` and the triangles that `obj` has before its modifiers."""
    return Mesh(positions, _read_triangles(obj.data), name=obj.name)


def _read_positions(data: Any, matrix: Array) -> Array:
    return transform_points(matrix, get_attribute(data.attributes["position"]))


def _join_parts(parts: list[Mesh], name: str) -> Mesh:
    if not parts:
        raise InputError(f"{name}: has no vertices")
    mesh = join_meshes(parts, name)
    if not np.isfinite(mesh.vertices).all():
        raise InputError(f"{name}: has vertices whose coordinates are not finite")
    return mesh


def _read_triangles(data: Any) -> Array:
    corner_vertices = get_builtin_attribute(data, ".corner_vert", 0)
    return corner_vertices[get_array(data.loop_triangles, "loops", np.int32, 3)]


def iterate_evaluated_meshes(objects: list[Any]) -> Iterator[tuple[Any, Any, Array]]:
    """Yield the evaluated object, mesh datablock and world matrix of each of `objects` and of their instances.

    Each datablock is valid only until the next iteration.
    """
    enabled_objects = set(_iterate_enabled_objects(get_view_layer().layer_collection))
    for obj in objects:
        # Blender evaluates neither the modifiers nor the transform of a disabled object.
        if obj not in enabled_objects:
            raise InputError(f"{obj.name}: is disabled in viewports, or in an excluded collection; enable it")
        if obj.mode == "EDIT":
            obj.update_from_editmode()
    depsgraph: Any = bpy.context.evaluated_depsgraph_get()
    for obj in objects:
        evaluated = obj.evaluated_get(depsgraph)
        is_hidden_instancer = not obj.show_instancer_for_render and (evaluated.is_instancer or obj.particle_systems)
        if obj.type in SURFACE_TYPES and not is_hidden_instancer:
            try:
                data = evaluated.to_mesh()
                if data and len(data.vertices):
                    yield evaluated, data, np.array(evaluated.matrix_world)
            finally:
                evaluated.to_mesh_clear()
    instancers = set(objects)
    for instance in depsgraph.object_instances:
        instanced = instance.object
        if not instance.is_instance or instanced.type != "MESH" or instance.parent.original not in instancers:
            continue
        if instanced.is_shadow_catcher and not instance.parent.is_shadow_catcher:
            continue
        # Curves and text also appear as instances of their evaluated meshes, which were yielded above.
        if len(instanced.data.vertices) and (instanced.original.type == "MESH" or instanced.original not in instancers):
            yield instanced, instanced.data, np.array(instance.matrix_world)


def _iterate_enabled_objects(layer_collection: Any) -> Iterator[Any]:
    if layer_collection.collection.hide_viewport:
        return
    if not layer_collection.exclude:
        yield from (obj for obj in layer_collection.collection.objects if not obj.hide_viewport)
    for child in layer_collection.children:
        yield from _iterate_enabled_objects(child)


def _read_part(
    owner: Any,
    data: Any,
    matrix: Array,
    texture_cache: TextureCache | None,
    image_contents: ImageContents,
    group_names: tuple[str, ...],
) -> Mesh:
    """Return the mesh for one item of `iterate_evaluated_meshes`, with colours unless `texture_cache` is None."""
    vertices = freeze_array(_read_positions(data, matrix), copy=False)
    polygons = read_polygon_data(data)
    colours = None
    shaders: dict[str, Shader] = {}
    if texture_cache is not None and len(polygons.corner_counts):
        colours = _evaluate_corner_colours(data, polygons, texture_cache)
        shaders, tints = read_shaders(data, image_contents)
        polygons = replace(polygons, corner_data=polygons.corner_data | tints)
    elif not len(polygons.corner_counts) and data.color_attributes and data.color_attributes[0].domain == "POINT":
        colours = convert_from_working_space(get_attribute(data.color_attributes[0])[:, :3])
    if np.linalg.det(matrix[:3, :3]) < 0:
        polygons, colours = _reverse_winding(polygons, colours)
    if colours is not None and len(polygons.corner_vertices) == len(vertices):
        # With equal corner and vertex counts, `Mesh` interprets the colours as per vertex.
        corner_colours = colours
        colours = np.zeros_like(corner_colours)
        colours[polygons.corner_vertices] = corner_colours
    colours = None if colours is None else freeze_array(colours, copy=False)
    group_weights = read_group_weights(owner, data, group_names)
    return Mesh(vertices, polygons.faces, colours, layout=polygons, vertex_data=group_weights, shaders=shaders)


def _evaluate_corner_colours(data: Any, polygons: PolygonData, texture_cache: TextureCache) -> Array | None:
    """Return (C, 3) linear colours, or None. Where a texture is possible, sample slightly inside each polygon."""
    if data.uv_layers and any(data.materials) and bpy.data.images:
        corners, weights = compute_inset_samples(polygons.corner_counts)
    else:
        corners = np.arange(len(polygons.corner_vertices))[:, None]
        weights = np.ones(1, np.float32)
    return evaluate_surface_colours(data, corners, np.broadcast_to(weights, corners.shape), texture_cache)


def read_polygon_data(data: Any) -> PolygonData:
    attributes = data.attributes
    edge_data = {name: get_attribute(attributes[name]) for name in _EDGE_ATTRIBUTES if name in attributes}
    edge_data["uv_seam"] = get_array(data.edges, "use_seam", bool)
    edge_data = {name: values for name, values in edge_data.items() if values.any()}
    # Keep the loose edges and those with a non-zero attribute.
    edge_mask = np.ones(len(data.edges), bool)
    edge_mask[get_builtin_attribute(data, ".corner_edge", 0)] = False
    for values in edge_data.values():
        edge_mask |= values != 0
    uv_layers = sorted(data.uv_layers, key=lambda layer: not layer.active_render)
    return PolygonData(
        corner_counts=get_array(data.polygons, "loop_total", np.int32),
        corner_vertices=get_builtin_attribute(data, ".corner_vert", 0),
        triangles=get_array(data.loop_triangles, "loops", np.int32, 3),
        edges=get_builtin_attribute(data, ".edge_verts", 0).reshape(-1, 2)[edge_mask],
        corner_data={layer.name: get_array(layer.uv, "vector", width=2) for layer in uv_layers},
        face_data={
            "material_index": get_builtin_attribute(data, "material_index", len(data.polygons)),
            "sharp_face": get_builtin_attribute(data, "sharp_face", len(data.polygons), bool),
        },
        edge_data={name: values[edge_mask] for name, values in edge_data.items()},
        materials=tuple(get_original_name(material) if material else "" for material in data.materials),
    )


def _reverse_winding(polygons: PolygonData, colours: Array | None) -> tuple[PolygonData, Array | None]:
    """Reverse the corner order of each polygon, as Blender does when it draws a mirrored object."""
    order = reverse_corner_indices(polygons.corner_counts)
    return polygons.reverse_winding(), colours[order] if colours is not None and len(order) else colours


def read_group_weights(owner: Any, data: Any, group_names: tuple[str, ...]) -> dict[str, Array]:
    """Return (V,) weights from the mesh datablock `data`, for each of `group_names` that the object `owner` has."""
    names_by_index = {group.index: group.name for group in owner.vertex_groups if group.name in group_names}
    weights = {name: np.zeros(len(data.vertices), np.float32) for name in names_by_index.values()}
    for vertex in data.vertices if names_by_index else ():
        for membership in vertex.groups:
            if membership.group in names_by_index:
                weights[names_by_index[membership.group]][vertex.index] = membership.weight
    return weights


def _rename_render_uv_map(part: Mesh, name: str) -> Mesh:
    """Rename the first UV map of `part` to `name`, unless a map already has that name."""
    uv_maps = part.polygons.corner_data
    if not uv_maps or name in uv_maps:
        return part
    renamed_maps = dict(zip([name, *list(uv_maps)[1:]], uv_maps.values(), strict=True))
    return replace(part, layout=replace(part.polygons, corner_data=renamed_maps))
