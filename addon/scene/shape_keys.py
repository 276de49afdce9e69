"""Shape keys, and drivers that read their values without running a script."""

from collections.abc import Iterable, Sequence
from typing import Any

from ...core.arrays import Array
from .arrays import get_array, set_array, truncate_name
from .drivers import add_driver, get_key_source
from .sliders import get_shape_keys


def add_shape_key(obj: Any, name: str, positions: Array, slider_min: float = 0, slider_max: float = 1) -> Any:
    """Return a new shape key with (V, 3) `positions` and value 0. Add a basis key first if `obj` has none."""
    if not obj.data.shape_keys:
        obj.shape_key_add(name="Basis", from_mix=False)
    key = obj.shape_key_add(name=truncate_name(name), from_mix=False)
    key.slider_min = slider_min
    key.slider_max = slider_max
    key.value = 0
    set_array(key.points, "co", positions)
    return key


def rename_keys(keys: Sequence[Any], names: Sequence[str | None]) -> None:
    """Give the leading `keys` the `names` that are not None."""
    # Two passes, as a key cannot take a name that a later key still has.
    for _ in range(2):
        for key, name in zip(keys, names, strict=False):
            key.name = name or key.name


def read_key_positions(key: Any) -> Array:
    """Return the (V, 3) positions of `key`, in its object's local frame."""
    return get_array(key.points, "co", width=3)


def read_key_offsets(key: Any) -> Array:
    """Return the (V, 3) offsets of `key` from its relative key."""
    return read_key_positions(key) - read_key_positions(key.relative_key)


def read_rest_positions(obj: Any) -> Array:
    """Return (V, 3) local positions with no shape key or modifier applied."""
    keys = obj.data.shape_keys
    return read_key_positions(keys.reference_key) if keys else get_array(obj.data.vertices, "co", width=3)


def compute_mixed_positions(obj: Any, keys: Iterable[Any] | None = None) -> Array:
    """Return (V, 3) local positions with `keys` (default: all) applied at their current values, and no modifier."""
    positions = read_rest_positions(obj).astype(float)
    if keys is None:
        keys = get_shape_keys(obj)
    for key in keys:
        if key.value and not key.mute:
            positions += key.value * read_key_offsets(key)
    return positions


def offset_vertices(obj: Any, offsets: Array) -> None:
    """Add (V, 3) `offsets` to the vertices of `obj` and to each of its shape keys."""
    for key in obj.data.shape_keys.key_blocks if obj.data.shape_keys else ():
        set_array(key.points, "co", read_key_positions(key) + offsets)
    set_array(obj.data.vertices, "co", get_array(obj.data.vertices, "co", width=3) + offsets)
    obj.data.update()


def add_key_driver(owner: Any, data_path: str, key: Any) -> None:
    """Drive the property `data_path` of `owner` with the value of the shape key `key`."""
    add_driver(owner, data_path, "a", [get_key_source(key)])
