"""Reading and writing the objects of Transfer Shape Keys."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.geometry.join import join_meshes
from ...core.geometry.mesh import Mesh
from ...core.notices import report_notice
from ..scene.arrays import transform_points
from ..scene.key_drivers import copy_key_controls
from ..scene.read import read_unmodified_surface
from ..scene.shape_keys import add_shape_key, read_rest_positions
from ..scene.sliders import get_shape_keys
from ..scene.source_data import read_deformation
from ..scene.wrap_template import iterate_vertex_ranges

# An object gets a key if that moves it by this fraction of the key's largest offset.
_MIN_RELATIVE_OFFSET = 0.01


def read_source_keys(objects: Sequence[Any]) -> tuple[Mesh, dict[str, Array]]:
    """Return the world surface of `objects` after their modifiers, and its (V, 3) offsets for each shape key."""
    deformation = read_deformation(objects, at_rest=True)
    if not deformation or not deformation.shape_keys:
        raise InputError(f"{objects[0].name}: has no shape keys")
    surface = deformation.surface
    key_offsets = {name: key.offsets.astype(np.float32) for name, key in deformation.shape_keys.items()}
    return Mesh(surface.vertices, surface.faces, name=surface.name), key_offsets


def read_target_surface(objects: Sequence[Any], name: str) -> Mesh:
    """Return the world surface of the mesh `objects`, without their shape keys and modifiers."""
    parts = []
    for obj in objects:
        if not obj.data.is_editable:
            raise InputError(f"{obj.name}: is linked from a library; make it local")
        part = read_unmodified_surface(obj, transform_points(obj.matrix_world, read_rest_positions(obj)))
        parts.append(part.reverse_winding() if obj.matrix_world.is_negative else part)
    return join_meshes(parts, name)


def add_transferred_keys(objects: Sequence[Any], key_offsets: dict[str, Array], source_objects: Sequence[Any]) -> None:
    """Add shape keys with the world `key_offsets` to `objects`, with the ranges and drivers of the source's keys."""
    source_keys = {key.name: key for obj in reversed(source_objects) for key in get_shape_keys(obj)}
    for obj, rows in iterate_vertex_ranges(objects):
        existing_names = [key.name for key in get_shape_keys(obj) if key.name in key_offsets]
        if existing_names:
            report_notice(f"{obj.name}: keeps its own shape keys {', '.join(existing_names)}")
        world_to_local = np.array(obj.matrix_world.inverted_safe())[:3, :3]
        rest_positions = read_rest_positions(obj)
        pairs = [
            (source_keys[name], add_shape_key(obj, name, rest_positions + offsets[rows] @ world_to_local.T))
            for name, offsets in key_offsets.items()
            if name in source_keys
            and name not in existing_names
            and np.abs(offsets[rows]).max() >= _MIN_RELATIVE_OFFSET * np.abs(offsets).max()
        ]
        copy_key_controls(pairs)
