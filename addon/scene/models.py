"""Conversion between a `MorphableModel` and a model object: a mesh object with a shape key for each slider."""

import zlib
from typing import Any

import bpy
import numpy as np

from ...core.arguments import validate_arguments
from ...core.arrays import Array, compute_norms
from ...core.errors import InputError
from ...core.geometry.mesh import Mesh
from ...core.limits import MAX_BLEND_ARRAY_BYTES, check_limit
from ...core.models.example import get_example_label
from ...core.models.model import MorphableModel
from ...core.models.schema import encode_fields
from ...core.serialisation import serialise
from .appearance import write_appearance
from .arrays import get_builtin_attribute, set_array, set_attribute, transform_points
from .attach import attach_object, get_attached_objects
from .colour_sliders import remove_colour_offsets
from .context import get_view_layer
from .materials import Materials, assign_materials, collect_materials
from .model_storage import load_stored_model, store_model
from .part_objects import (
    list_intact_members,
    mask_member_colours,
    mask_member_rows,
    select_member_offsets,
    separate_parts,
    share_materials,
)
from .part_sliders import write_part_sliders
from .parts import get_part_objects, read_vertex_indices
from .rig import update_rig
from .shape_keys import add_shape_key, compute_mixed_positions, offset_vertices, read_rest_positions
from .sliders import (
    MODEL_PROPERTY,
    ModelSummary,
    SliderRecord,
    compute_key_fingerprint,
    encode_summary,
    find_keys,
    get_model_summary,
    is_model,
)
from .texture_materials import remove_blend_nodes, remove_replaced_materials
from .write import create_untextured_object, mesh_to_object, rotate_to_z_up, write_colours

SLIDER_RANGE = 3
"""The initial limit of a mode's or named slider's value, in standard deviations."""

type _KeysBySource = dict[tuple[str, str], Any]
"""Shape keys by category ("mode", "named" or "example") and `SliderRecord.source`."""


@validate_arguments()
def model_to_object(
    model: MorphableModel,
    name: str = "Model",
    materials: Materials | None = None,
    *,
    mean: Mesh | None = None,
    recolour: bool | None = None,
    separate: bool = True,
) -> Any:
    """Return a new, upright object in the active collection, with a shape key per mode, named slider and example.

    Its local frame is the model's frame, translated as in `mesh_to_object`. `materials` holds the base's materials,
    which are never modified. `mean` supplies other UV maps and attributes. By default, `recolour` is true if the model
    has colour modes. The model's parts become children, if `separate` is true.
    """
    byte_count = max(modes.nbytes for modes in (model.modes, model.colour_modes) if modes is not None)
    check_limit(name, byte_count, MAX_BLEND_ARRAY_BYTES, "bytes of modes to store in Blender (a .npz allows more)")
    recolour = model.colour_modes is not None if recolour is None else recolour
    create_mean_object = create_untextured_object if model.texture_blend else mesh_to_object
    obj = create_mean_object(mean or model.mean, name, materials, recolour=recolour)
    origin = np.array(obj.location)
    rotate_to_z_up(obj, model.up)
    if separate:
        separate_parts(obj, model.part_frames)
    model_to_local = np.eye(4)
    model_to_local[:3, 3] = -origin
    _write_model_data(obj, model, model_to_local, {})
    return obj


def replace_model(obj: Any, model: MorphableModel) -> None:
    """Replace the model of `obj` with `model`, which must have the same vertex count.

    The remaining sliders keep their names, values, ranges and keyframes, the other shape keys keep their offsets, and
    attachments stay attached.
    """
    old_model = object_to_model(obj)
    if len(model.mean.vertices) != len(old_model.mean.vertices):
        raise InputError(
            f"{obj.name}: expected a model with {len(old_model.mean.vertices)} vertices, "
            f"got {len(model.mean.vertices)}; build it again"
        )
    model_to_local = compute_model_to_local(obj, old_model)
    old_datablock = obj.data[MODEL_PROPERTY]["model"]
    reusable_keys = _get_keys_by_source(obj)
    bind_positions = read_rest_positions(obj)
    mean_offsets = select_member_offsets(obj, model.mean.vertices - old_model.mean.vertices)
    offset_vertices(obj, mean_offsets @ model_to_local[:3, :3].T)
    for member in list_intact_members(obj, model.mean):
        _write_member_attributes(member, model, old_model)
    part_meshes = [part.data for part in get_part_objects(obj)]
    with share_materials(obj.data, part_meshes):
        if old_model.texture_blend and not model.texture_blend:
            remove_blend_nodes(obj.data)
        elif not model.texture_blend and model.colour_modes is not None and old_model.colour_modes is None:
            assign_materials(obj.data, model.mean, collect_materials([obj]), recolour=True)
    with remove_replaced_materials(obj.data):
        _write_model_data(obj, model, model_to_local, reusable_keys)
    obj.data.update()
    for attachment in get_attached_objects(obj):
        attach_object(obj, attachment, bind_positions)
    update_rig(obj)
    if not old_datablock.users:
        bpy.data.texts.remove(old_datablock)


def _write_member_attributes(member: Any, model: MorphableModel, old_model: MorphableModel) -> None:
    """Give the body or part object `member` the colours of `model`, and its texture layout if that has changed."""
    mean = model.mean
    remove_colour_offsets(member.data)
    write_colours(member.data, mean, mask_member_colours(member, mean))
    if blend := model.texture_blend:
        uvs = mean.polygons.corner_data[blend.uv_name]
        if not np.array_equal(uvs, old_model.mean.polygons.corner_data.get(blend.uv_name, ())):
            set_attribute(member.data, blend.uv_name, "FLOAT2", "CORNER", uvs[mask_member_rows(member, mean, "CORNER")])


def _write_model_data(obj: Any, model: MorphableModel, model_to_local: Array, reusable_keys: _KeysBySource) -> None:
    """Write the shape keys, colour modifier and stored model of `obj`, whose rest shape is the mean of `model`.

    Each of `reusable_keys` is overwritten if its slider is still in `model`, and removed otherwise.
    """
    mean = model.mean
    rest_positions = read_rest_positions(obj)
    vertex_indices = read_vertex_indices(obj)
    keys = []
    key_colour_offsets = []

    def write_slider(
        category: str, source: str, name: str, offsets: Array, colour_offsets: Array | None, **fields: Any
    ) -> SliderRecord:
        value_range = (0, 1) if category == "example" else _compute_slider_range(model, offsets)
        offsets = offsets[vertex_indices]
        positions = rest_positions + offsets @ model_to_local[:3, :3].T
        if key := reusable_keys.pop((category, source), None):
            set_array(key.points, "co", positions)
        else:
            key = add_shape_key(obj, name, positions, *value_range)
        keys.append(key)
        key_colour_offsets.append(None if model.colour_modes is None else colour_offsets)
        first_index = int(compute_norms(offsets).argmax())
        second_index = int(compute_norms(rest_positions - rest_positions[first_index]).argmax())
        fingerprint = (first_index, second_index, *compute_key_fingerprint(key, first_index, second_index))
        return SliderRecord(key.name, fingerprint, source, **fields)

    colour_modes = [None] * len(model.modes) if model.colour_modes is None else model.colour_modes
    mode_rows = zip(model.modes, colour_modes, model.shares, strict=True)
    mode_records = tuple(
        write_slider("mode", str(number), f"Mode {number}", mode, colour_mode, variance_ratio=variance_ratio)
        for number, (mode, colour_mode, variance_ratio) in enumerate(mode_rows, start=1)
    )
    named_records = tuple(
        write_slider(
            "named",
            slider.name,
            slider.name,
            slider.offsets,
            slider.colours,
            mean=slider.mean,
            std=slider.std,
            validation_summary=slider.validation_summary,
        )
        for slider in model.sliders
    )
    example_records = tuple(
        write_slider(
            "example",
            example.name,
            get_example_label(example.name),
            example.vertices - mean.vertices,
            None if example.colours is None or mean.colours is None else example.colours - mean.colours,
            fit=encode_fields(example.fit),
            failed_checks=example.fit.faults,
            included=example.included,
        )
        for example in model.examples
    )
    with share_materials(obj.data, [part.data for part in get_part_objects(obj)]):
        write_appearance(obj, model, keys, key_colour_offsets, example_records)
    for key in reusable_keys.values():
        obj.shape_key_remove(key)
    summary = ModelSummary(mode_records, named_records, example_records, model.base, len(rest_positions))
    obj.data[MODEL_PROPERTY] = {
        "summary": serialise(encode_summary(summary))[0],
        "topology": _compute_topology_hash(obj.data),
        "model": store_model(model, obj.name),
    }
    for mesh_user in [other for other in bpy.data.objects if other.data == obj.data]:
        write_part_sliders(mesh_user, model, model_to_local)


def _compute_slider_range(model: MorphableModel, offsets: Array) -> tuple[float, float]:
    """Return the initial range of the slider with (V, 3) `offsets`, within which the model stays on its floor."""
    if not model.floor:
        return -SLIDER_RANGE, SLIDER_RANGE
    lower, upper = (
        model.floor.find_slider_limit(model.mean.vertices, sign * offsets, SLIDER_RANGE) for sign in (-1, 1)
    )
    return -lower, upper


def _get_keys_by_source(obj: Any) -> _KeysBySource:
    summary = get_model_summary(obj)
    sliders_by_category = {"mode": summary.modes, "named": summary.named, "example": summary.examples}
    return {
        (category, slider.source): key
        for category, sliders in sliders_by_category.items()
        for slider, key in zip(sliders, find_keys(obj, sliders), strict=True)
        if key
    }


def object_to_model(obj: Any) -> MorphableModel:
    """Return the model stored in `obj`. `compute_model_to_world` gives its transform."""
    check_model(obj)
    return load_stored_model(obj)


def check_model(obj: Any) -> None:
    """Raise `InputError` unless `obj` is a model object with its original topology."""
    if not is_model(obj):
        raise InputError(f"{obj.name}: is not a Morphwright model")
    if obj.mode == "EDIT":
        obj.update_from_editmode()
    if _compute_topology_hash(obj.data) != obj.data[MODEL_PROPERTY]["topology"]:
        raise InputError(f"{obj.name}: its topology was edited and no longer matches its model; undo that or rebuild")


def compute_model_to_local(obj: Any, model: MorphableModel) -> Array:
    """Return the 4 x 4 matrix from the model's frame to the local frame of `obj`, fitted by least squares.

    It is the identity, or the translation of `mesh_to_object`, until the user applies a transform to the mesh.
    """
    mean = model.mean.vertices[read_vertex_indices(obj)]
    centroid = mean.mean(axis=0)
    offsets = read_rest_positions(obj) - mean
    mean_offset = offsets.mean(axis=0)
    linear = np.linalg.lstsq(mean - centroid, offsets - mean_offset, rcond=1e-6)[0].T
    matrix = np.eye(4)
    if np.abs(offsets).max() > 1e-6 * np.abs(mean).max():
        matrix[:3] += np.column_stack([linear, mean_offset - linear @ centroid])
    return matrix


def read_whole_rest_positions(obj: Any, model: MorphableModel) -> Array:
    """Return the (V, 3) local rest positions of `obj`, with those of the mean of `model` for its parts."""
    positions = transform_points(compute_model_to_local(obj, model), model.mean.vertices)
    positions[read_vertex_indices(obj)] = read_rest_positions(obj)
    return positions


def compute_model_to_world(obj: Any, model: MorphableModel) -> Array:
    """Return the 4 x 4 matrix from the model's frame to the world frame."""
    get_view_layer().update()
    return np.array(obj.matrix_world) @ compute_model_to_local(obj, model)


def pick_vertex(obj: Any, origin: Any, direction: Any) -> int | None:
    """Return the index of the vertex nearest to where a ray in the world frame hits `obj`, or None for a miss."""
    world_to_local = obj.matrix_world.inverted_safe()
    is_hit, hit_position, *_ = obj.ray_cast(world_to_local @ origin, world_to_local.to_3x3() @ direction)
    if not is_hit:
        return None
    return int(compute_norms(compute_mixed_positions(obj) - np.array(hit_position)).argmin())


def _compute_topology_hash(data: Any) -> str:
    corner_vertices = get_builtin_attribute(data, ".corner_vert", 0)
    return f"{len(data.vertices)} {len(data.polygons)} {zlib.crc32(corner_vertices.tobytes())}"
