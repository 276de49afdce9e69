"""Names for a model's parts: those of the artist's objects, where the files have any. Matching never reads them."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from ...geometry.mesh import Mesh, Part
from ...geometry.parts import find_revolution_axis, select_surface
from ..example import get_example_label

# A piece takes its object's name if it has this fraction of the object's vertices, as each of a pair of wheels does.
_MIN_OBJECT_FRACTION = 0.4


def find_object_name(mesh: Mesh, is_piece: Array) -> str:
    """Return the name of the object that the (V,) vertices `is_piece` of `mesh` make up much of, or else ""."""
    vertex_counts = [count for _, count in mesh.source_objects]
    if len(vertex_counts) < 2 or sum(vertex_counts) != len(mesh.vertices):
        return ""
    piece_counts = np.bincount(np.repeat(np.arange(len(vertex_counts)), vertex_counts), is_piece)
    index = int(piece_counts.argmax())
    if piece_counts[index] < _MIN_OBJECT_FRACTION * vertex_counts[index]:
        return ""
    # Blender numbers the objects of the same name in one scene.
    return re.sub(r"\.\d{3}$", "", mesh.source_objects[index][0])


def create_named_parts(base: Mesh, labels: Array, is_optional: Array, attachments: Sequence[Mesh]) -> tuple[Part, ...]:
    """Return the K parts of `base`, with (K,) `is_optional`, and then `attachments`. `labels` begin with its own."""
    names = []
    for label in range(1, len(is_optional) + 1):
        is_part = labels[: len(base.vertices)] == label
        is_round = find_revolution_axis(select_surface(base, is_part))
        names.append(find_object_name(base, is_part) or ("Round Part" if is_round else "Part"))
    names += [mesh.source_objects[0][0] or f"{get_example_label(mesh.name)} Part" for mesh in attachments]
    totals = Counter(names)
    unique_names: list[str] = []
    for name in names:
        choices = (f"{name} {number}" for number in range(1, len(names) + 1))
        is_unique = totals[name] == 1
        unique_names.append(
            name if is_unique else next(item for item in choices if item not in (*unique_names, *totals))
        )
    flags = [*is_optional.tolist(), *[True] * len(attachments)]
    return tuple(Part(name, flags[index], index >= len(is_optional)) for index, name in enumerate(unique_names))
