"""Objects for results: meshes and models with the materials, rig and shape keys of their source."""

from dataclasses import replace
from typing import Any

import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.geometry.backdrop import find_subject_vertices
from ...core.geometry.closest import SurfaceIndex
from ...core.geometry.displacement_transfer import compute_prolongation_matrix
from ...core.geometry.mesh import Mesh
from ...core.geometry.similarity import Similarity, fit_similarity
from ...core.geometry.texels import build_texel_map
from ...core.models.model import MorphableModel
from ...core.notices import report_notice
from .arrays import set_attribute, transform_points
from .attach import attach_object
from .context import get_view_layer
from .key_drivers import add_key_drivers
from .materials import (
    COLOUR_ATTRIBUTE,
    TEXTURE_COLOUR_ATTRIBUTE,
    Materials,
    add_colour_offsets,
    copy_material,
    list_colour_attributes,
    restore_tints,
)
from .models import compute_model_to_local, model_to_object, read_whole_rest_positions
from .node_trees import inline_node_groups
from .part_objects import mask_member_colours, select_member_offsets, separate_instance_parts, share_materials
from .part_sliders import add_driven_part_key, copy_key_names
from .parts import get_model_objects, get_part_objects, read_vertex_indices
from .rig import copy_rig
from .shading import find_colour_socket, has_colour_texture
from .shape_keys import add_shape_key, read_rest_positions, rename_keys
from .sliders import get_shape_keys
from .source_data import Deformation, SourceData
from .working_space import convert_to_working_space
from .write import mesh_to_object, rotate_to_z_up, select_single_object

_PROBE_TEXTURE_SIZE = 128


def create_result_object(
    mesh: Mesh, name: str, source: SourceData, up: str = "Z", offset: Array | None = None, *, separate: bool = False
) -> Any:
    """Return a new, upright object for `mesh`, whose axis `up` points up, translated by (3,) `offset` in its frame.

    With `separate`, the parts of `mesh` become its children.
    """
    is_repainted = mesh.source is not None and not mesh.source.has_colours(mesh.vertex_colours)
    mesh = source.update_layout(mesh)
    obj = mesh_to_object(mesh, name, source.materials, recolour=is_repainted and not source.has_colour_sliders)
    local_origin = np.array(obj.location)
    if offset is not None:
        obj.location = local_origin + offset
    rotate_to_z_up(obj, up)
    if separate:
        separate_instance_parts(obj, mesh)
    if deformation := source.deformation:
        if len(mesh.vertices) != len(deformation.surface.vertices) and find_subject_vertices(mesh).all():
            deformation = deformation.restrict_to_subject()
        world_to_local = None
        if len(mesh.vertices) < len(deformation.surface.vertices):
            world_to_local = Similarity(source.import_rotation.T, offset=-local_origin)
        transfer_deformation(obj, deformation, mesh.vertices - local_origin, world_to_local, keep_origin=True)
    return obj


def create_model_object(
    model: MorphableModel, name: str, source: SourceData, *, has_colour_modes: bool = False, separate: bool = True
) -> Any:
    """Return a new, selected model object. `source` is that of its base, or of a model with the same vertices.

    `has_colour_modes` gives the materials that the model would have if it had colour modes. For `separate`, see
    `model_to_object`.
    """
    mean = source.update_layout(model.mean)
    recolour = (has_colour_modes or model.colour_modes is not None) and not source.has_colour_sliders
    obj = model_to_object(model, name, source.materials, mean=mean, recolour=recolour, separate=separate)
    if recolour and model.examples and not mean.get_texture_blend():
        with share_materials(obj.data, [part.data for part in get_part_objects(obj)]):
            _keep_texture_detail(obj, mean, source.materials, model.examples[model.base].colours)
    keys = get_shape_keys(obj)
    rename_keys(keys, [source.slider_names.get(key.name) for key in keys])
    copy_key_names(obj)
    if source.deformation and source.layout:
        transfer_deformation(obj, source.deformation, read_whole_rest_positions(obj, model))
    elif source.deformation and model.examples:
        transfer_base_deformation(obj, model, source.deformation)
    select_single_object(obj)
    return obj


def _keep_texture_detail(obj: Any, mean: Mesh, materials: Materials, base_colours: Array | None) -> None:
    """Show the base's textures on the recoloured `obj`, plus the difference of its colours from `base_colours`.

    A palette or a tiled texture is left out, as no exporter could bake that sum.
    """
    names = mean.polygons.materials
    textured_slots = [
        slot for slot, name in enumerate(names) if name in materials and has_colour_texture(materials[name])
    ]
    if base_colours is None or not textured_slots or not build_texel_map(mean, _PROBE_TEXTURE_SIZE):
        return
    domain = obj.data.attributes[COLOUR_ATTRIBUTE].domain
    for member in get_model_objects(obj):
        colours = convert_to_working_space(base_colours[mask_member_colours(member, mean)])
        set_attribute(member.data, TEXTURE_COLOUR_ATTRIBUTE, "FLOAT_COLOR", domain, colours)
    for slot in textured_slots:
        material = copy_material(restore_tints(obj.data, mean, materials[names[slot]]))
        inline_node_groups(material)
        if list_colour_attributes(material) <= set(obj.data.attributes.keys()):
            add_colour_offsets(find_colour_socket(material))
            obj.data.materials[slot] = material


def transfer_base_deformation(obj: Any, model: MorphableModel, deformation: Deformation) -> None:
    """Give the new model object `obj` the `deformation` of its base, unless the base has changed since the build."""
    base = model.examples[model.base]
    deformation = deformation.restrict_to_subject()
    if is_similar_prefix(deformation.surface.vertices, base.vertices):
        transfer_deformation(obj, deformation, transform_points(compute_model_to_local(obj, model), base.vertices))
    else:
        report_notice(f"{base.name}: has changed since the build, so the model omits its rig and shape keys")


def is_similar_prefix(prefix: Array, vertices: Array) -> bool:
    """Return whether a similarity maps `prefix` to the leading rows of `vertices`. Refinement only appends vertices."""
    if len(prefix) > len(vertices):
        return False
    leading_vertices = vertices[: len(prefix)]
    residuals = fit_similarity(prefix, leading_vertices)(prefix) - leading_vertices
    return bool(np.abs(residuals).max() < 1e-4 * np.ptp(leading_vertices, axis=0).max())


def transfer_deformation(
    obj: Any,
    deformation: Deformation,
    vertices: Array,
    world_to_local: Similarity | None = None,
    *,
    keep_origin: bool = False,
) -> None:
    """Give `obj` the vertex groups, shape keys, rig and attachments of `deformation`, fitted to its rest shape.

    `vertices` (N, 3) are those of `obj` and its parts on a shape in its local frame, and begin with the source's
    vertices. With `world_to_local`, they are instead any points on the source's surface. For `keep_origin`, see
    `copy_rig`.
    """
    surface = deformation.surface
    if world_to_local:
        surface_index = SurfaceIndex(surface.with_vertices(world_to_local(surface.vertices)))
        interpolation = surface_index.find_closest_points(vertices)[0].build_interpolation_matrix(surface)
    else:
        leading_vertices = vertices[: len(surface.vertices)]
        world_to_local = fit_similarity(surface.vertices, leading_vertices, allow_reflection=True)
        interpolation = compute_prolongation_matrix(surface.with_vertices(leading_vertices), vertices)
    members = get_model_objects(obj)
    for name, weights in surface.vertex_data.items():
        for member in members:
            write_vertex_group(member, name, (interpolation @ weights)[read_vertex_indices(member)])
    rest_positions = read_rest_positions(obj)
    transform_offsets = replace(world_to_local, offset=np.zeros(3))
    for name, key in deformation.shape_keys.items():
        offsets = interpolation @ transform_offsets(key.offsets)
        positions = rest_positions + select_member_offsets(obj, offsets)
        body_key = add_shape_key(obj, name, positions, key.slider_min, key.slider_max)
        for part in members[1:]:
            add_driven_part_key(part, body_key, select_member_offsets(part, offsets))
    if deformation.key_animation and obj.data.shape_keys:
        animation = obj.data.shape_keys.animation_data_create()
        animation.action, animation.action_slot = deformation.key_animation
    if deformation.rig:
        bind_positions = interpolation @ world_to_local(deformation.bind_positions)
        rig = replace(deformation.rig, is_posed=True) if deformation.clears_pose else deformation.rig
        copy_rig(obj, rig, world_to_local.matrix, bind_positions, keep_origin=keep_origin)
    add_key_drivers(obj, deformation.drivers)
    for attachment in deformation.attachments:
        copy = attachment.copy()
        obj.users_collection[0].objects.link(copy)
        get_view_layer().update()
        copy.matrix_world = obj.matrix_world @ Matrix(world_to_local.matrix.tolist()) @ attachment.matrix_basis
        attach_object(obj, copy, interpolation @ world_to_local(surface.vertices))


def write_vertex_group(obj: Any, name: str, weights: Array) -> None:
    """Add a vertex group with (V,) `weights` to `obj`."""
    group = obj.vertex_groups.new(name=name)
    indices = np.flatnonzero(weights > 1e-6)
    indices = indices[np.argsort(weights[indices], kind="stable")]
    # `VertexGroup.add` takes a single weight, so call it once per distinct weight.
    distinct_weights, starts = np.unique(weights[indices], return_index=True)
    for weight, vertex_indices in zip(distinct_weights.tolist(), np.split(indices, starts[1:]), strict=False):
        group.add(vertex_indices.tolist(), weight, "REPLACE")
