"""The bind shape of a model object or a result: the shape that the rest pose of its armature fits.

Arrays have a row for each of the V vertices of the body and its parts, in the local frame of the body.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.geometry.mesh import Mesh
from .arrays import transform_points
from .context import get_view_layer
from .hierarchy import find_armature
from .part_sliders import read_part_shapes
from .parts import PART_PROPERTY, SWITCH_PROPERTY, count_model_vertices, get_part_objects, read_vertex_indices
from .read import read_unmodified_surface
from .shape_keys import read_key_offsets, read_rest_positions
from .skeleton_fit import SkeletonFit, fit_skeleton
from .sliders import get_slider_keys, is_model

BIND_POSITIONS_PROPERTY = "morphwright_fitted"
"""The custom property of an armature datablock that holds the bind shape, as float32."""


def write_bind_positions(rig: Any, positions: Array) -> None:
    """Store the (V, 3) bind shape on `rig`."""
    # Assigning to an existing property would truncate the bytes at the first zero.
    rig.data.pop(BIND_POSITIONS_PROPERTY, None)
    rig.data[BIND_POSITIONS_PROPERTY] = positions.astype(np.float32).tobytes()


def read_bind_positions(obj: Any) -> Array:
    """Return the (V, 3) stored bind shape of `obj`, or else its rest shape.

    Each optional part is collapsed to a point, so that no joint follows it.
    """
    stored_bytes = find_armature(obj).data.get(BIND_POSITIONS_PROPERTY, b"")
    positions = np.frombuffer(stored_bytes, np.float32).reshape(-1, 3).copy()
    if len(positions) != count_model_vertices(obj):
        positions = _read_shapes(obj, [])[0]
    for part in get_part_objects(obj):
        if SWITCH_PROPERTY in part:
            indices = read_vertex_indices(part)
            positions[indices] = positions[indices[:1]]
    return positions


def fit_bones_to_sliders(obj: Any) -> SkeletonFit:
    """Return the fit of the armature of `obj` to its rest shape, and then to the offsets of each of its sliders.

    Other shape keys, such as expressions, do not move the bones.
    """
    offsets = _read_shapes(obj, get_slider_keys(obj) if is_model(obj) else [])
    offsets[0] -= read_bind_positions(obj)
    return _fit_bones(obj, find_armature(obj), offsets)


def fit_bones_to_copies(obj: Any, rig: Any, copies: Sequence[Any]) -> SkeletonFit:
    """Return the fit of `rig`, which has the bind shape of `obj`, to each of `copies`. See `create_plain_rigs`."""
    if any(len(copy.data.vertices) < len(obj.data.vertices) for copy in copies):
        raise InputError(f"{obj.name}: its modifiers remove vertices, so its rig cannot be fitted; disable them")
    part_indices = {part[PART_PROPERTY]: read_vertex_indices(part) for part in get_part_objects(obj)}
    shapes = np.stack([_read_static_shape(obj, part_indices, copy) for copy in copies])
    return _fit_bones(obj, rig, shapes - read_bind_positions(obj))


def _read_shapes(obj: Any, keys: list[Any]) -> Array:
    """Return (1 + K, V, 3) the rest shape of `obj`, and the offsets of K slider `keys`."""
    shapes = np.zeros((1 + len(keys), count_model_vertices(obj), 3), np.float32)
    shapes[:, read_vertex_indices(obj)] = [read_rest_positions(obj), *map(read_key_offsets, keys)]
    for part in get_part_objects(obj):
        shapes[:, read_vertex_indices(part)] = read_part_shapes(obj, part, keys)
    return shapes


def _read_static_shape(obj: Any, part_indices: dict[int, Array], copy: Any) -> Array:
    """Return the (V, 3) shape of a `copy` of `obj`. Modifiers such as Subdivision keep the original vertices first."""
    shape = np.zeros((count_model_vertices(obj), 3), np.float32)
    shape[read_vertex_indices(obj)] = read_rest_positions(copy)[: len(obj.data.vertices)]
    for part in get_part_objects(copy):
        indices = part_indices[part[PART_PROPERTY]]
        positions = transform_points(part.matrix_basis, read_rest_positions(part))
        shape[indices] = np.resize(positions, (len(indices), 3))
    return shape


def _fit_bones(obj: Any, rig: Any, offsets: Array) -> SkeletonFit:
    """Return the fit of `rig` to (K, V, 3) `offsets` from the bind shape of `obj`."""
    get_view_layer().update()
    local_to_rig = np.array(rig.matrix_world.inverted_safe() @ obj.matrix_world)
    faces = [
        read_vertex_indices(member)[read_unmodified_surface(member, read_rest_positions(member)).faces]
        for member in (obj, *get_part_objects(obj))
    ]
    mesh = Mesh(transform_points(local_to_rig, read_bind_positions(obj)), np.concatenate(faces))
    indices, compact_faces = np.unique(mesh.faces[mesh.face_areas > 0], return_inverse=True)
    if not len(indices):
        raise InputError(f"{obj.name}: has no faces to fit its rig to")
    surface = Mesh(mesh.vertices[indices], compact_faces.reshape(-1, 3))
    return fit_skeleton(rig, surface, offsets[:, indices] @ local_to_rig[:3, :3].T.astype(np.float32))
