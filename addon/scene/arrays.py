"""Bulk transfer between Blender's collections and numpy arrays."""

from typing import Any

import numpy as np

from ...core.arrays import Array

_MAX_NAME_BYTES = 63
# For each attribute type: the property name, dtype and component count that Blender copies without conversion.
_ATTRIBUTE_LAYOUTS: dict[str, tuple[str, Any, int]] = {
    "BOOLEAN": ("value", bool, 1),
    "INT": ("value", np.int32, 1),
    "FLOAT": ("value", np.float32, 1),
    "INT32_2D": ("value", np.int32, 2),
    "FLOAT2": ("vector", np.float32, 2),
    "FLOAT_VECTOR": ("vector", np.float32, 3),
    "FLOAT_COLOR": ("color", np.float32, 4),
    "BYTE_COLOR": ("color", np.float32, 4),
}


def get_array(collection: Any, property_name: str, dtype: Any = np.float32, width: int = 1) -> Array:
    """Return the (N,) or (N, `width`) values of one property of the N items of `collection`."""
    values = np.empty(len(collection) * width, dtype)
    collection.foreach_get(property_name, values)
    return values if width == 1 else values.reshape(-1, width)


def set_array(collection: Any, property_name: str, values: Array, dtype: Any = np.float32) -> None:
    collection.foreach_set(property_name, np.ascontiguousarray(values, dtype).ravel())


def get_attribute(attribute: Any) -> Array:
    return get_array(attribute.data, *_ATTRIBUTE_LAYOUTS[attribute.data_type])


def get_builtin_attribute(data: Any, name: str, count: int, dtype: Any = np.int32) -> Array:
    """Return a built-in attribute of a mesh datablock, or `count` zeros: Blender omits an attribute that is all 0.

    This is several times faster than the equivalent property of the vertices, corners or polygons.
    """
    return get_attribute(data.attributes[name]) if name in data.attributes else np.zeros(count, dtype)


def set_attribute(data: Any, name: str, data_type: str, domain: str, values: Array) -> None:
    """Write an attribute of a mesh datablock. (N, 3) colours get an alpha of 1."""
    property_name, dtype, width = _ATTRIBUTE_LAYOUTS[data_type]
    if width == 4 and values.shape[1] == 3:
        values = np.column_stack([values, np.ones(len(values))])
    existing = data.attributes.get(name)
    if existing and (existing.data_type, existing.domain) != (data_type, domain):
        data.attributes.remove(existing)
    attribute = data.attributes.get(name) or data.attributes.new(name, data_type, domain)
    set_array(attribute.data, property_name, values, dtype)


def infer_attribute_type(values: Array) -> str:
    """Return the attribute type for (N,), (N, 2), (N, 3) or (N, 4) `values`."""
    if values.ndim == 2:
        return ("FLOAT", "FLOAT2", "FLOAT_VECTOR", "FLOAT_COLOR")[values.shape[1] - 1]
    return {"b": "BOOLEAN", "f": "FLOAT"}.get(values.dtype.kind, "INT")


def transform_points(matrix: Any, points: Array) -> Array:
    """Apply a 4 x 4 affine `matrix` to (..., 3) `points`, in double precision."""
    matrix = np.array(matrix, float)
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def truncate_name(text: str) -> str:
    """Truncate `text` to Blender's name length, at a character boundary.

    Blender itself can truncate inside a multi-byte character, and then fails to read the name.
    """
    return text.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
