"""Attachments: objects, such as eyebrows and clothes, whose shape keys are driven by those of a model."""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.geometry.displacement_transfer import transfer_displacements
from .arrays import transform_points
from .bones import get_own_bone_names, get_skin_bone_names, rename_vertex_groups
from .context import get_view_layer
from .hierarchy import find_armature
from .read import read_unmodified_surface
from .shape_keys import add_key_driver, add_shape_key, offset_vertices, read_key_offsets, read_rest_positions
from .sliders import get_shape_keys

_ATTACHED_PROPERTY = "morphwright_attached"


def get_attached_objects(obj: Any) -> list[Any]:
    return [child for child in obj.children if child.get(_ATTACHED_PROPERTY)]


def attach_object(obj: Any, attachment: Any, bind_positions: Array) -> None:
    """Give the mesh object `attachment` a driven shape key for each one of `obj`. The drivers need no add-on.

    `bind_positions` (V, 3) is the shape of `obj`, in its local frame, that `attachment` fits without those keys.
    """
    get_view_layer().update()
    if attachment.data.users > 1:
        attachment.data = attachment.data.copy()
    _remove_driven_keys(attachment, obj)

    attachment_to_model = np.array(obj.matrix_world.inverted_safe() @ attachment.matrix_world)
    keys = get_shape_keys(obj)
    surface_offsets = [read_rest_positions(obj) - bind_positions, *map(read_key_offsets, keys)]
    offsets = transfer_displacements(
        read_unmodified_surface(obj, bind_positions),
        np.stack(surface_offsets),
        transform_points(attachment_to_model, read_rest_positions(attachment)),
    )
    offsets = offsets @ np.linalg.pinv(attachment_to_model[:3, :3]).T
    offset_vertices(attachment, offsets[0])
    rest_positions = read_rest_positions(attachment)
    for key, key_offsets in zip(keys, offsets[1:], strict=True):
        driven_key = add_shape_key(attachment, key.name, rest_positions + key_offsets, -10, 10)
        add_key_driver(driven_key, "value", key)

    world_matrix = attachment.matrix_world.copy()
    attachment.parent = obj
    attachment.parent_type = "OBJECT"
    attachment[_ATTACHED_PROPERTY] = True
    attachment.matrix_parent_inverse = obj.matrix_world.inverted_safe()
    attachment.matrix_basis = world_matrix
    armature = find_armature(obj)
    for modifier in attachment.modifiers:
        if modifier.type == "ARMATURE" and armature:
            modifier.object = armature
            rename_vertex_groups([attachment], get_skin_bone_names(armature))


def copy_attachment(obj: Any, attachment: Any) -> Any:
    """Return an unlinked, parentless copy of an `attachment` of `obj`, without the shape keys that `obj` drives."""
    copy = attachment.copy()
    copy.data = attachment.data.copy()
    copy.parent = None
    copy.matrix_basis = attachment.matrix_world
    _remove_driven_keys(copy, obj)
    if armature := find_armature(copy):
        rename_vertex_groups([copy], get_own_bone_names(armature))
    return copy


def _remove_driven_keys(attachment: Any, obj: Any) -> None:
    for key in find_driven_keys(attachment, obj):
        key.driver_remove("value")
        attachment.shape_key_remove(key)


def find_driven_keys(attachment: Any, obj: Any) -> list[Any]:
    """Return the shape keys of `attachment` that are driven by those of `obj`."""
    keys = attachment.data.shape_keys
    drivers = keys.animation_data.drivers if keys and keys.animation_data else ()
    driven_paths = {
        curve.data_path
        for curve in drivers
        if any(variable.targets[0].id == obj.data.shape_keys for variable in curve.driver.variables)
    }
    return [key for key in keys.key_blocks if key.path_from_id("value") in driven_paths] if driven_paths else []
