"""Serialisation of dataclasses as JSON plus named arrays.

The reader's type annotations determine what is constructed, so stored data names no class and can run no code.
"""

import dataclasses
import json
import os
import typing
import zipfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, freeze_array

if TYPE_CHECKING:
    from cattrs import Converter

_ARRAY_KEY = "$array"


def serialise(value: Any) -> tuple[str, dict[str, Array]]:
    """Return JSON text for `value`, and the arrays that the text references by name."""
    arrays: dict[str, Array] = {}
    # An array that several objects share, such as a texture, is stored once.
    names_by_id: dict[int, str] = {}

    def encode_item(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            name = names_by_id.setdefault(id(item), f"array_{len(arrays)}")
            arrays[name] = item
            return {_ARRAY_KEY: name}
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, Path):
            return str(item)
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}

    return json.dumps(value, default=encode_item), arrays


def decode_tree(text: str, arrays: Mapping[str, Array]) -> Any:
    """Return the tree of dicts, lists and arrays that `serialise` encoded.

    The `arrays` become read-only, so that the meshes and models that are built from the tree need not copy them.
    """

    @cache
    def load_array(name: str) -> Array:
        return freeze_array(arrays[name], copy=False)

    def decode_node(node: dict[str, Any]) -> Any:
        return load_array(node[_ARRAY_KEY]) if _ARRAY_KEY in node else node

    return json.loads(text, object_hook=decode_node)


def make_converter() -> "Converter":
    """Return a cattrs converter that passes arrays through unchanged."""
    from cattrs import Converter

    converter = Converter(detailed_validation=False, forbid_extra_keys=True)
    converter.register_structure_hook_func(lambda hint: typing.get_origin(hint) is np.ndarray, lambda array, _: array)
    unconverted_hints = (ArrayLike, NoneType, str | os.PathLike[str])
    converter.register_structure_hook_func(lambda hint: hint in unconverted_hints, lambda value, _: value)
    return converter


_get_default_converter = cache(make_converter)


def deserialise(value_type: Any, tree: Any) -> Any:
    """Convert a result of `decode_tree` to the annotation `value_type`. Absent fields take their defaults."""
    return _get_default_converter().structure(tree, value_type)


def write_archive(file: Path | BinaryIO, value: Any) -> None:
    """Write `value` as a `.npz` file whose entry `contents` is its JSON in UTF-8."""
    text, arrays = serialise(value)
    # After a failed write, `np.savez` leaves its zip file open, which then prints a traceback.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in {"contents": np.frombuffer(text.encode(), np.uint8), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def read_archive(file: Path | BinaryIO) -> Any:
    """Return the tree that `write_archive` stored, as `decode_tree` does."""
    with file.open("rb") if isinstance(file, Path) else file as stream, np.load(stream, allow_pickle=False) as arrays:
        return decode_tree(arrays["contents"].tobytes().decode(), arrays)
