"""The axes that an FBX file declares, which Blender's importer applies but does not report."""

import mmap
import re
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.formats.errors import wrap_read_errors

# The axes that point right, up and towards the viewer, by default.
_DEFAULT_AXES = {"CoordAxis": 0, "UpAxis": 1, "FrontAxis": 2}


def read_fbx_rotation(path: Path) -> Array:
    """Return the (3, 3) matrix from the file's frame to Blender's, in which Z is up and the front faces -Y."""
    with wrap_read_errors(path), path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        axes = [_read_integer(data, name, default) for name, default in _DEFAULT_AXES.items()]
        signs = [_read_integer(data, f"{name}Sign", 1) for name in _DEFAULT_AXES]
    if sorted(axes) != [0, 1, 2] or not {*signs} <= {-1, 1}:
        raise InputError(f"{path}: is truncated or corrupt: it declares the axes {axes} with the signs {signs}")
    right, up, front = np.eye(3)[axes] * np.array(signs)[:, None]
    return np.array([right, -front, up])


def _read_integer(data: mmap.mmap, name: str, default: int) -> int:
    """Return the property `name`: a record of strings, the first of them `name`, that ends with an integer."""
    if data[:7] == b"Kaydara":
        pattern = rb"\0\0\0%sS.{0,40}?S\0\0\0\0I(.{4})" % name.encode()
        match = re.search(pattern, data, re.DOTALL)
        return int.from_bytes(match[1], "little", signed=True) if match else default
    match = re.search(rb'"%s",[^\n]*,\s*(-?\d)' % name.encode(), data)
    return int(match[1]) if match else default
