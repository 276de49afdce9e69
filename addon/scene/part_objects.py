"""Separation of an object into a body and part objects, and transfer of a whole mesh's arrays to and from them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import bmesh
import bpy
import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.geometry.mesh import Mesh
from ...core.geometry.part_frames import PartFrame, compute_part_frames
from ...core.geometry.parts import COLLAPSED_SCALE, PART_INDEX, label_part_vertices
from .arrays import set_array, set_attribute, truncate_name
from .parts import (
    PART_PROPERTY,
    VERTEX_COUNT_PROPERTY,
    VERTEX_INDEX_ATTRIBUTE,
    get_part_objects,
    read_vertex_indices,
)
from .shape_keys import read_rest_positions


def separate_parts(obj: Any, frames: Sequence[PartFrame]) -> None:
    """Move the parts `frames` of the new object `obj`, which has no shape keys yet, to children at their pivots."""
    if not frames:
        return
    data = obj.data
    positions = read_rest_positions(obj).astype(float)
    set_attribute(data, VERTEX_INDEX_ATTRIBUTE, "INT", "POINT", np.arange(len(positions)))
    if attribute := data.attributes.get(PART_INDEX):
        data.attributes.remove(attribute)
    part_indices = np.concatenate([frame.vertex_indices for frame in frames])
    # Each part is cut from a mesh without the body, which is usually much the largest piece.
    parts_data = data.copy()
    is_part = np.isin(np.arange(len(positions)), part_indices)
    _keep_vertices(parts_data, is_part)
    for frame in frames:
        part_data = parts_data.copy()
        part_data.name = truncate_name(frame.part.name)
        _keep_vertices(part_data, np.isin(np.flatnonzero(is_part), frame.vertex_indices))
        pivot, offsets, _ = frame.decompose_vertices(positions)
        set_array(part_data.vertices, "co", offsets @ frame.rotation)
        part_data.update()
        part: Any = bpy.data.objects.new(truncate_name(frame.part.name), part_data)
        obj.users_collection[0].objects.link(part)
        part.parent = obj
        part[PART_PROPERTY] = frame.label
        set_part_frame(part, pivot, frame.rotation)
    bpy.data.meshes.remove(parts_data)
    _keep_vertices(data, ~is_part)
    data[VERTEX_COUNT_PROPERTY] = len(part_indices)


def separate_instance_parts(obj: Any, mesh: Mesh) -> None:
    """As `separate_parts`, for the object of one shape `mesh` of a model. Its collapsed parts are omitted."""
    separate_parts(obj, compute_part_frames(mesh))
    for part in get_part_objects(obj):
        size = np.linalg.norm(np.ptp(read_rest_positions(part), axis=0))
        if mesh.polygons.parts[part[PART_PROPERTY] - 1].is_optional and size < 2 * COLLAPSED_SCALE * mesh.diagonal:
            bpy.data.batch_remove([part, part.data])


def _keep_vertices(data: Any, is_kept: Array) -> None:
    """Delete the vertices of the mesh datablock `data` outside the mask `is_kept`. The order does not change."""
    editable = bmesh.new()
    editable.from_mesh(data)
    editable.verts.ensure_lookup_table()
    bmesh.ops.delete(editable, geom=[editable.verts[index] for index in np.flatnonzero(~is_kept).tolist()])
    editable.to_mesh(data)
    editable.free()


def set_part_frame(part: Any, pivot: Array, rotation: Array) -> None:
    """Set the (3,) `pivot` and (3, 3) `rotation` of `part` as delta transforms, which leaves the others to the user."""
    part.delta_location = pivot
    part.delta_rotation_euler = Matrix(rotation.tolist()).to_euler()


def get_part_rotation(member: Any) -> Array:
    """Return the (3, 3) rotation from the axes of a part object to those of its body, or the identity for a body."""
    return np.array(member.delta_rotation_euler.to_matrix()) if PART_PROPERTY in member else np.eye(3)


def select_member_offsets(member: Any, offsets: Array) -> Array:
    """Return the rows of the whole mesh's (V, 3) `offsets` that belong to `member`, along its own axes."""
    return offsets[read_vertex_indices(member)] @ get_part_rotation(member)


def mask_member_rows(member: Any, mesh: Mesh, domain: str) -> Array:
    """Return the mask of the elements of the whole `mesh` that `member` holds, in "POINT", "CORNER" or "FACE"."""
    layout = mesh.polygons
    is_member = np.ones(len(mesh.vertices), bool)
    if PART_PROPERTY in member or VERTEX_COUNT_PROPERTY in member.data:
        is_member = label_part_vertices(mesh) == member.get(PART_PROPERTY, 0)
    if domain == "POINT":
        return is_member
    is_member = is_member[layout.corner_vertices]
    return is_member if domain == "CORNER" else is_member[np.cumsum(layout.corner_counts) - 1]


def mask_member_colours(member: Any, mesh: Mesh) -> Array:
    """Return the mask of the rows of the colours of the whole `mesh` that `member` holds."""
    return mask_member_rows(member, mesh, "CORNER" if mesh.has_corner_colours else "POINT")


def list_intact_members(obj: Any, mesh: Mesh) -> list[Any]:
    """Return `obj`, and those of its part objects that still have their vertices and corners of the whole `mesh`."""

    def is_intact(part: Any) -> bool:
        indices = np.flatnonzero(mask_member_rows(part, mesh, "POINT"))
        corner_count = mask_member_rows(part, mesh, "CORNER").sum()
        return np.array_equal(read_vertex_indices(part), indices) and len(part.data.loops) == corner_count

    return [obj, *filter(is_intact, get_part_objects(obj))]


def gather_member_values(
    members: Sequence[Any], mesh: Mesh, domain: str, read_values: Callable[[Any], Array | None], default: Array | None
) -> Array:
    """Return an array for `domain` of the whole `mesh`, from `read_values` of each of `members`, the body first.

    The other rows are those of `default`, or 0.
    """
    result = None if default is None else default.copy()
    for member in members:
        mask = mask_member_rows(member, mesh, domain)
        if (values := read_values(member)) is not None:
            result = np.zeros((len(mask), *values.shape[1:]), values.dtype) if result is None else result
            result[mask] = values
    assert result is not None
    return result


@contextmanager
def share_materials(body_data: Any, part_meshes: Sequence[Any]) -> Iterator[None]:
    """Replace, in the mesh datablocks `part_meshes` too, each material that the block replaces in `body_data`."""
    old_materials = list(body_data.materials)
    yield
    for data in part_meshes:
        slots = list(zip(data.materials, old_materials, body_data.materials, strict=False))
        for slot, (material, old_material, new_material) in enumerate(slots):
            if material == old_material:
                data.materials[slot] = new_material
