"""Access to part objects: the mesh children that hold a model's wheels, eyes and optional parts.

The panel calls this module on each redraw, so it imports numpy only inside functions.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError

if TYPE_CHECKING:
    from ...core.arrays import Array

PART_PROPERTY = "morphwright_part"
"""The custom property of a part object that holds its part's index, from 1."""
SWITCH_PROPERTY = "Switch"
"""The custom property of an optional part's object: 1 shows it, -1 hides it, and 0 follows the sliders."""
VERTEX_COUNT_PROPERTY = "morphwright_part_vertices"
"""The custom property of a body's mesh datablock that holds the number of vertices that were moved to parts."""
VERTEX_INDEX_ATTRIBUTE = ".morphwright_vertex"
"""The attribute of a body or a part that holds each vertex's index in the whole mesh."""


def get_part_objects(obj: Any) -> list[Any]:
    """Return the part objects of `obj`, in the order of their parts. The user may have deleted some."""
    parts = (child for child in obj.children if child.type == "MESH" and PART_PROPERTY in child)
    return sorted(parts, key=lambda part: part[PART_PROPERTY])


def get_model_objects(obj: Any) -> list[Any]:
    """Return `obj`, which holds the body, and then its part objects."""
    return [obj, *get_part_objects(obj)]


def count_model_vertices(obj: Any) -> int:
    """Return the vertex count of the mesh object `obj` before its parts were separated."""
    return len(obj.data.vertices) + obj.data.get(VERTEX_COUNT_PROPERTY, 0)


def read_vertex_indices(obj: Any) -> "Array":
    """Return the (N,) index in the whole mesh of each vertex of `obj`, which is a body or a part."""
    import numpy as np

    from .arrays import get_attribute

    attribute = obj.data.attributes.get(VERTEX_INDEX_ATTRIBUTE)
    return get_attribute(attribute) if attribute else np.arange(len(obj.data.vertices))


def convert_to_model_indices(obj: Any, indices: Sequence[int]) -> list[int]:
    """Return the index in the whole mesh of each of the vertices `indices` of `obj`."""
    rows = read_vertex_indices(obj)
    for index in indices:
        if not 0 <= index < len(rows):
            raise InputError(f"{obj.name}: has no vertex {index}")
    return rows[list(indices)].tolist()
