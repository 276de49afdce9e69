"""Reads the editable data of a model object and of its part objects as that of one whole mesh."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.geometry.mesh import PolygonData
from .arrays import get_attribute
from .models import object_to_model, read_whole_rest_positions
from .part_objects import gather_member_values, get_part_rotation, list_intact_members
from .part_sliders import list_driven_part_keys
from .parts import count_model_vertices, get_model_objects, read_vertex_indices
from .read import read_group_weights, read_polygon_data
from .shape_keys import read_key_offsets


def read_model_group_weights(obj: Any, names: Sequence[str]) -> dict[str, Array]:
    """Return (V,) weights for each of the vertex groups `names` that the model object `obj` or any of its parts has."""
    results: dict[str, Array] = {}
    vertex_count = count_model_vertices(obj)
    for member in get_model_objects(obj):
        indices = read_vertex_indices(member)
        for name, weights in read_group_weights(member, member.data, tuple(names)).items():
            results.setdefault(name, np.zeros(vertex_count, np.float32)).put(indices, weights, mode="clip")
    return results


class WholeModelReader:
    """Reads the model object `obj`, with its parts. The stored mean fills in for a deleted or edited part."""

    def __init__(self, obj: Any) -> None:
        self._obj = obj
        self._model = object_to_model(obj)
        self.members = list_intact_members(obj, self._model.mean)
        self._gather = partial(gather_member_values, self.members, self._model.mean)

    def read_rest_positions(self) -> Array:
        return read_whole_rest_positions(self._obj, self._model)

    def read_layout(self) -> PolygonData:
        """Return the polygons, with the current UV maps and the names of the current materials."""
        layout = self._model.mean.polygons
        layouts = {member: read_polygon_data(member.data) for member in self.members}
        slot_names = {member: [item.name if item else "" for item in member.data.materials] for member in self.members}
        # The body keeps its slots, of which several may have one material.
        materials = slot_names[self._obj]
        materials = [*materials, *sorted({name for names in slot_names.values() for name in names} - set(materials))]

        def read_slots(member: Any) -> Array:
            slots = layouts[member].face_data["material_index"]
            if member == self._obj or not slot_names[member]:
                return slots
            return np.array([materials.index(name) for name in slot_names[member]], np.int32).take(slots, mode="clip")

        def read_uv_map(name: str) -> Array:
            return self._gather(
                "CORNER", lambda member: layouts[member].corner_data.get(name), layout.corner_data.get(name)
            )

        face_data = dict(layout.face_data)
        face_data["material_index"] = self._gather("FACE", read_slots, face_data.get("material_index"))
        face_data["sharp_face"] = self._gather("FACE", lambda member: layouts[member].face_data["sharp_face"], None)
        edge_names = {name: values.dtype for item in layouts.values() for name, values in item.edge_data.items()}
        return replace(
            layout,
            corner_data={name: read_uv_map(name) for name in layouts[self._obj].corner_data},
            face_data=face_data,
            edges=np.concatenate([read_vertex_indices(member)[item.edges] for member, item in layouts.items()]),
            edge_data={
                name: _join_edge_values(list(layouts.values()), name, dtype) for name, dtype in edge_names.items()
            },
            materials=tuple(materials),
        )

    def read_attribute(self, name: str, domain: str) -> Array:
        """Return the values of the attribute `name`, which the body has in `domain`."""

        def read_values(member: Any) -> Array | None:
            attribute = member.data.attributes.get(name)
            return get_attribute(attribute) if attribute and attribute.domain == domain else None

        return self._gather(domain, read_values, None)

    def read_key_offsets(self, key: Any) -> Array:
        """Return the (V, 3) offsets of the body's shape `key` and of the keys that it drives, in its frame."""

        def read_offsets(member: Any) -> Array | None:
            pairs = [(key, key)] if member == self._obj else list_driven_part_keys(self._obj, member)
            member_key = next((driven for source, driven in pairs if source == key), None)
            return member_key and read_key_offsets(member_key) @ get_part_rotation(member).T

        return self._gather("POINT", read_offsets, None)


def _join_edge_values(layouts: Sequence[PolygonData], name: str, dtype: Any) -> Array:
    return np.concatenate([layout.edge_data.get(name, np.zeros(len(layout.edges), dtype)) for layout in layouts])
