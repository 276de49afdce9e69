"""Landmark files: tpsDig, Morphologika, NTSYS, StereoMorph, Slicer, `.pts`, MeshLab, Wrap, Scalismo and tables."""

from .files import (
    LANDMARK_SUFFIXES,
    WRITABLE_LANDMARK_SUFFIXES,
    list_landmark_files,
    read_landmarks,
    read_specimens,
    write_landmarks,
)
from .pins import pin_meshes, read_mesh_specimen, read_pins

__all__ = [
    "LANDMARK_SUFFIXES",
    "WRITABLE_LANDMARK_SUFFIXES",
    "list_landmark_files",
    "pin_meshes",
    "read_landmarks",
    "read_mesh_specimen",
    "read_pins",
    "read_specimens",
    "write_landmarks",
]
