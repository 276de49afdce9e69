"""Readers and writers of the mesh formats that do not require Blender, keyed by lower-case suffix.

A reader sets `Mesh.name` to the path and raises `InputError` for an invalid file. A writer is atomic.
"""

import os
from collections.abc import Callable

from ..geometry.mesh import Mesh
from .image import netpbm
from .mesh import inventor
from .mesh.off import read_off
from .mesh.ply import read_ply, write_ply
from .mesh.stl import read_stl, write_stl
from .mesh.vtk import read_vtk
from .mesh.vtk_xml import read_vtk_xml
from .xdraw.mm import read_mm_shape, write_mm_shape
from .xdraw.strokes import read_strokes
from .xdraw.tm import read_tm, write_tm

READERS: dict[str, Callable[[str | os.PathLike[str]], Mesh]] = {
    ".ply": read_ply,
    ".stl": read_stl,
    ".off": read_off,
    ".vtk": read_vtk,
    ".vtp": read_vtk_xml,
    ".vtu": read_vtk_xml,
    ".tm": read_tm,
    ".mm": read_mm_shape,
    ".dat": read_strokes,
    **dict.fromkeys(inventor.INVENTOR_SUFFIXES, inventor.read_inventor),
    **dict.fromkeys(netpbm.NETPBM_SUFFIXES, netpbm.read_netpbm_surface),
}
WRITERS: dict[str, Callable[[str | os.PathLike[str], Mesh], None]] = {
    ".ply": write_ply,
    ".stl": write_stl,
    ".tm": write_tm,
    ".mm": write_mm_shape,
}
Y_UP_SUFFIXES = (".tm", ".mm", ".dat", *inventor.INVENTOR_SUFFIXES, *netpbm.NETPBM_SUFFIXES)
"""The suffixes in `READERS` whose up axis is Y."""
