"""VTK's XML formats for polygonal data (`.vtp`) and unstructured grids (`.vtu`), in text, base64 or raw binary."""

import base64
import lzma
import os
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...arrays import Array
from ...geometry.join import join_meshes
from ...geometry.mesh import Mesh
from ...geometry.provenance import CoordinateFrame
from ...limits import MAX_FILE_BYTES
from ..errors import ParseError, open_for_parsing
from ..text import quote_token
from .records import check_vertex_count, parse_count, parse_numbers, to_indices
from .vtk_dataset import VtkDataset, build_vtk_mesh

_APPENDED_DATA_PATTERN = re.compile(rb"<AppendedData\b(?P<attributes>[^>]*)>\s*_")
_DTYPE_CODES = {np.dtype(code).name: code for code in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")}
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "vtkZLibDataCompressor": zlib.decompressobj,
    "vtkLZMADataCompressor": lzma.LZMADecompressor,
}
_CELL_SECTIONS = {
    "Verts": "vertices",
    "Lines": "lines",
    "Polys": "polygons",
    "Strips": "triangle_strips",
    "Cells": "cells",
}
_ASSOCIATIONS = {"PointData": "point_data", "CellData": "cell_data"}


def read_vtk_xml(path: str | os.PathLike[str]) -> Mesh:
    """Read a surface or a point cloud, with its colours and its pieces joined. Scalar point data is `vertex_data`."""
    path = Path(path)
    with open_for_parsing(path) as data:
        root, decoder = _parse_document(data)
        pieces = [*root.iterfind("PolyData/Piece"), *root.iterfind("UnstructuredGrid/Piece")]
        if root.tag != "VTKFile" or not pieces:
            raise ParseError("has neither PolyData nor an UnstructuredGrid")
        point_counts = [parse_count(piece.get("NumberOfPoints", "").strip(), "NumberOfPoints") for piece in pieces]
        check_vertex_count(sum(point_counts))
        meshes = [
            build_vtk_mesh(path, _parse_piece(piece, point_count, decoder))
            for piece, point_count in zip(pieces, point_counts, strict=True)
            if point_count
        ]
        if not meshes:
            raise ParseError("has no vertices")
        mesh = meshes[0] if len(meshes) == 1 else join_meshes(meshes, str(path))
        return replace(mesh, frame=CoordinateFrame(space=_parse_slicer_space(root, decoder)))


def _parse_slicer_space(root: ElementTree.Element, decoder: "_ArrayDecoder") -> str | None:
    """Return the coordinate system that 3D Slicer stores as a string in the field data, if there is one."""
    element = root.find("*/FieldData/*[@Name='SPACE']")
    if element is None:
        return None
    element.set("type", "UInt8")
    text = decoder.decode_array(element, "SPACE").astype(np.uint8).tobytes().rstrip(b"\0")
    return text.decode() if text in (b"RAS", b"LPS") else None


@dataclass
class _BlockReader:
    """A sequential reader of the bytes that `data` holds from `offset`, raw or as concatenated base64 strings."""

    data: bytes
    offset: int
    is_base64: bool
    _decoded_bytes: bytes = b""

    def read_bytes(self, byte_count: int) -> bytes:
        missing_count = max(byte_count - len(self._decoded_bytes), 0)
        encoded_count = 4 * ((missing_count + 2) // 3) if self.is_base64 else missing_count
        chunk = self.data[self.offset : self.offset + encoded_count]
        self.offset += encoded_count
        block = self._decoded_bytes + (base64.b64decode(chunk) if self.is_base64 else chunk)
        if len(block) < byte_count:
            raise ParseError(f"is truncated: expected {byte_count:,} more bytes, got {len(block):,}")
        self._decoded_bytes = block[byte_count:]
        return block[:byte_count]


@dataclass(frozen=True)
class _ArrayDecoder:
    """The file-wide encoding of binary arrays. `appended_offset` is the index in `data` of the appended block."""

    data: bytes
    appended_offset: int
    is_appended_base64: bool
    byte_order: str
    size_dtype: np.dtype
    compressor: str

    def decode_array(self, element: ElementTree.Element | None, name: str) -> Array:
        """Return the (N,) float64 values of a DataArray `element`. `name` identifies it in errors."""
        if element is None or not _is_numeric(element):
            raise ParseError(f"has no numeric array {name}")
        text = "".join([element.text or "", *(child.tail or "" for child in element)])
        if element.get("format") == "ascii":
            return parse_numbers(text)
        if element.get("format") == "appended":
            offset = parse_count(element.get("offset", "").strip(), f"the offset of {name}")
            reader = _BlockReader(self.data, self.appended_offset + offset, self.is_appended_base64)
        else:
            reader = _BlockReader("".join(text.split()).encode(), 0, is_base64=True)
        dtype = np.dtype(self.byte_order + _DTYPE_CODES[element.attrib["type"].lower()])
        try:
            with np.errstate(invalid="ignore"):
                return np.frombuffer(self._read_content(reader), dtype).astype(float)
        except (ValueError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ParseError(f"is corrupt: its array {name} cannot be decoded ({error})") from error

    def decode_matrix(self, element: ElementTree.Element | None, name: str) -> Array:
        """Return the values of `decode_array` with one column per component."""
        values = self.decode_array(element, name)
        assert element is not None
        column_count = parse_count(element.get("NumberOfComponents", "1").strip(), "NumberOfComponents")
        if not column_count or len(values) % column_count:
            raise ParseError(f"has {len(values):,} values in {name}, which has {column_count} components")
        return values.reshape(-1, column_count)

    def _read_sizes(self, reader: _BlockReader, size_count: int) -> list[int]:
        return np.frombuffer(reader.read_bytes(size_count * self.size_dtype.itemsize), self.size_dtype).tolist()

    def _read_content(self, reader: _BlockReader) -> bytes:
        if not self.compressor:
            return reader.read_bytes(self._read_sizes(reader, 1)[0])
        if self.compressor not in _DECOMPRESSORS:
            raise ParseError(f"has the unsupported compressor {quote_token(self.compressor)}; save it with ZLib")
        block_count, block_size, last_block_size = self._read_sizes(reader, 3)
        if block_count * block_size > MAX_FILE_BYTES:
            raise ParseError(f"has an array of {block_count * block_size:,} bytes, and the limit is {MAX_FILE_BYTES:,}")
        content = b"".join(
            _DECOMPRESSORS[self.compressor]().decompress(reader.read_bytes(compressed_size), max(block_size, 1))
            for compressed_size in self._read_sizes(reader, block_count)
        )
        if block_count and len(content) != (block_count - 1) * block_size + (last_block_size or block_size):
            raise ValueError("its size differs from the declared one")
        return content


def _parse_document(data: bytes) -> tuple[ElementTree.Element, _ArrayDecoder]:
    """Return the root element without the appended block, which is not XML if it is raw, and the array decoder."""
    appended = _APPENDED_DATA_PATTERN.search(data)
    try:
        root = ElementTree.fromstring((data[: appended.start()] + b"</VTKFile>" if appended else data).lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ParseError(f"is truncated, or is not a VTK XML file ({error})") from error
    byte_order = ">" if root.get("byte_order") == "BigEndian" else "<"
    return root, _ArrayDecoder(
        data,
        appended_offset=appended.end() if appended else len(data),
        is_appended_base64=bool(appended and b"base64" in appended["attributes"]),
        byte_order=byte_order,
        size_dtype=np.dtype(byte_order + ("u8" if root.get("header_type") == "UInt64" else "u4")),
        compressor=root.get("compressor", ""),
    )


def _is_numeric(element: ElementTree.Element) -> bool:
    return element.get("type", "").lower() in _DTYPE_CODES


def _parse_piece(piece: ElementTree.Element, point_count: int, decoder: _ArrayDecoder) -> VtkDataset:
    dataset = VtkDataset(decoder.decode_matrix(piece.find("Points/DataArray"), "Points"))
    if dataset.points.shape != (point_count, 3):
        raise ParseError(f"expected Points of shape {(point_count, 3)}, got {dataset.points.shape}")
    for tag, section in _CELL_SECTIONS.items():
        cell_count = parse_count(piece.get(f"NumberOf{tag}", "0").strip(), f"NumberOf{tag}")
        if cell_count:
            dataset.cells[section] = _parse_cells(piece, tag, cell_count, decoder)
    if "cells" in dataset.cells:
        dataset.cell_types = decoder.decode_array(piece.find("Cells/DataArray[@Name='types']"), "Cells/types")
    for tag, association in _ASSOCIATIONS.items():
        for attributes in piece.iterfind(tag):
            for element in filter(_is_numeric, attributes):
                name = element.get("Name", "")
                values = decoder.decode_matrix(element, name)
                dataset.add_attribute(association, name, values, is_byte=element.get("type") == "UInt8")
                if name == attributes.get("TCoords"):
                    dataset.set_uvs(association, values)
    return dataset


def _parse_cells(piece: ElementTree.Element, tag: str, cell_count: int, decoder: _ArrayDecoder) -> tuple[Array, Array]:
    """Return the cell sizes and the concatenated vertex indices in the child `tag` of `piece`."""
    connectivity, end_offsets = (
        decoder.decode_array(piece.find(f"{tag}/DataArray[@Name='{name}']"), f"{tag}/{name}")
        for name in ("connectivity", "offsets")
    )
    sizes = np.diff(to_indices(end_offsets, "a cell offset", len(connectivity) + 1), prepend=0)
    if len(sizes) != cell_count or (sizes < 0).any() or sizes.sum() != len(connectivity):
        raise ParseError(f"expected {cell_count:,} offsets in {tag} that increase to {len(connectivity):,}")
    return sizes, connectivity
