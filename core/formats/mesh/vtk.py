"""Legacy VTK up to version 5.1, in text or binary: the surfaces in polygonal data and unstructured grids."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from ...arrays import Array
from ...geometry.mesh import Mesh
from ..errors import ParseError, open_for_parsing
from ..text import decode_text, quote_token
from .records import (
    NUMBER_DTYPE,
    RecordField,
    check_vertex_count,
    find_token_offsets,
    parse_count,
    parse_numbers,
    read_rows,
    to_indices,
)
from .vtk_dataset import SECTION_CELL_TYPES, VtkDataset, build_vtk_mesh

_HEADER_PATTERN = re.compile(
    rb"#\s*vtk datafile[^\r\n]*(?:\r\n?|\n)(?s:.*?)\b(?P<encoding>ascii|binary)\s+dataset\s+(?P<dataset>\w+)",
    re.IGNORECASE,
)
_LINE_PATTERN = re.compile(rb"\s*(?P<content>[^\r\n]*)(?:\r\n?|\n|\Z)")
_RAW_LINE_PATTERN = re.compile(rb"(?P<content>[^\r\n]*)(?:\r\n?|\n|\Z)")
_DTYPE_CODES = {
    **{"char": "i1", "signed_char": "i1", "short": "i2", "int": "i4", "long": "i8", "vtkidtype": "i4"},
    **{"unsigned_char": "u1", "unsigned_short": "u2", "unsigned_int": "u4", "unsigned_long": "u8"},
    **{"float": "f4", "double": "f8", "bit": "u1"},
    **{f"vtktype{np.dtype(code).name}": code for code in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")},
}
_COMPONENT_COUNTS = {
    "vectors": 3,
    "normals": 3,
    "tensors": 9,
    "tensors6": 6,
    "global_ids": 1,
    "pedigree_ids": 1,
    "edge_flags": 1,
}
_STRING_TYPES = ("string", "utf8_string")


@dataclass
class _Reader:
    """A sequential reader of keyword lines and data arrays. `component_count` is that of the latest array."""

    data: bytes
    offset: int
    is_binary: bool
    component_count: int = 1

    @cached_property
    def _token_offsets(self) -> Array:
        return np.append(find_token_offsets(self.data), len(self.data))

    def read_line(self, *, keep_case: bool = False) -> list[str]:
        """Return the next non-empty line's tokens, the first in lower case unless `keep_case`. Skip METADATA blocks."""
        while True:
            line = _LINE_PATTERN.match(self.data, self.offset)
            assert line
            self.offset = line.end()
            tokens = decode_text(line["content"]).split()
            if not tokens:
                return []
            if tokens[0].lower() != "metadata":
                return tokens if keep_case else [tokens[0].lower(), *tokens[1:]]
            self._skip_metadata()

    def _read_raw_line(self) -> bytes:
        line = _RAW_LINE_PATTERN.match(self.data, self.offset)
        assert line
        self.offset = line.end()
        return line["content"].strip()

    def _skip_metadata(self) -> None:
        """Advance past the empty line that ends a METADATA block. An unnamed component also has an empty line."""
        while line := self._read_raw_line():
            if line.lower() == b"component_names":
                for _ in range(min(self.component_count, len(self.data) - self.offset)):
                    self._read_raw_line()

    def read_optional_line(self, keyword: str) -> list[str]:
        """Return the tokens of the next line if it begins with `keyword`. Otherwise return [] without advancing."""
        start = self.offset
        tokens = self.read_line()
        if tokens[:1] == [keyword]:
            return tokens
        self.offset = start
        return []

    def read_array(self, value_count: int, type_name: str) -> Array:
        """Return the next `value_count` values as float64."""
        if type_name.lower() not in _DTYPE_CODES:
            raise ParseError(f"has the unsupported data type {quote_token(type_name)}")
        dtype = np.dtype(">" + _DTYPE_CODES[type_name.lower()])
        start = self.offset
        if self.is_binary and type_name.lower() == "bit":
            packed_bits = self.read_array((value_count + 7) // 8, "unsigned_char").astype(np.uint8)
            return np.unpackbits(packed_bits, count=value_count).astype(float)
        if self.is_binary:
            _check_remaining_count(value_count, (len(self.data) - start) // dtype.itemsize)
            self.offset += value_count * dtype.itemsize
        else:
            first_token = int(np.searchsorted(self._token_offsets, start))
            _check_remaining_count(value_count, len(self._token_offsets) - 1 - first_token)
            self.offset = int(self._token_offsets[first_token + value_count])
        block = self.data[start : self.offset]
        with np.errstate(invalid="ignore"):
            values = np.frombuffer(block, dtype).astype(float) if self.is_binary else parse_numbers(block)
        if len(values) != value_count:
            raise ParseError("has numbers that are not separated by whitespace")
        return values

    def read_matrix(self, row_count: int, column_count: int, type_name: str) -> Array:
        """Return (`row_count`, `column_count`) values. Strings and variants are skipped, and give no columns."""
        self.component_count = column_count
        value_count = row_count * column_count
        if type_name.lower() not in (*_STRING_TYPES, "variant"):
            return self.read_array(value_count, type_name).reshape(row_count, column_count)
        _check_remaining_count(value_count, len(self.data) - self.offset + 1)
        if type_name.lower() == "variant":
            for _ in range(value_count):
                self.read_line()
        else:
            self._skip_strings(value_count)
        return np.zeros((row_count, 0))

    def _skip_strings(self, string_count: int) -> None:
        for _ in range(string_count):
            start = self.offset
            if self.is_binary:
                # The top two bits of the length prefix encode the prefix's size in bytes.
                prefix_bytes = 8 >> (int.from_bytes(self.data[start : start + 1]) >> 6)
                length = int.from_bytes(self.data[start : start + prefix_bytes]) % (1 << (8 * prefix_bytes - 2))
                self.offset += prefix_bytes + length
            elif len(self.read_line()) > 1:  # A string is a single token, so the remaining strings were empty.
                self.offset = start
                return
            if self.offset > len(self.data):
                raise ParseError("is truncated inside a string array")

    def read_cells(self, row_count: int, value_count: int) -> tuple[Array, Array]:
        """Return the cell sizes and the concatenated vertex indices, from either cell array layout."""
        offsets_line = self.read_optional_line("offsets")
        if offsets_line:
            offsets = to_indices(self.read_array(row_count, offsets_line[-1]), "a cell offset", value_count + 1)
            connectivity_line = self.read_optional_line("connectivity") or ["none"]
            connectivity = self.read_array(value_count, connectivity_line[-1])
            if row_count and (offsets[0] or offsets[-1] != value_count or (np.diff(offsets) < 0).any()):
                raise ParseError(f"expected OFFSETS that increase from 0 to {value_count:,}")
            return np.diff(offsets), connectivity[: value_count if row_count else 0]
        data = self.read_array(value_count, "int").tobytes()
        table, _ = read_rows(data, 0, row_count, [RecordField("cell", count_dtype=NUMBER_DTYPE)])
        return table.list_sizes["cell"], table.values["cell"]


def _check_remaining_count(expected_count: int, remaining_count: int) -> None:
    if expected_count > remaining_count:
        raise ParseError(f"is truncated: expected {expected_count:,} more numbers, got {remaining_count:,}")


def read_vtk(path: str | os.PathLike[str]) -> Mesh:
    """Read a surface or a point cloud, with its colours. Scalar point data becomes `vertex_data`."""
    path = Path(path)
    with open_for_parsing(path) as data:
        return parse_legacy_vtk(path, data)


def parse_legacy_vtk(path: Path, data: bytes) -> Mesh:
    """Return the mesh in `data`, the content of a legacy VTK file, with the name `path`."""
    header = _HEADER_PATTERN.search(data[:1000])
    if not header:
        raise ParseError("is not a legacy VTK file")
    if header["dataset"].lower() not in (b"polydata", b"unstructured_grid"):
        raise ParseError(f"has the unsupported dataset type {quote_token(header['dataset'])}; save it as POLYDATA")
    reader = _Reader(data, header.end(), is_binary=header["encoding"].lower() == b"binary")
    return build_vtk_mesh(path, _parse_dataset(reader))


def _parse_dataset(reader: _Reader) -> VtkDataset:
    dataset = VtkDataset()
    association = ""
    row_count = 0

    def parse_size(token: str) -> int:
        return parse_count(token, f"the size of {quote_token(tokens[0].upper())}")

    def add_attribute(name: str, values: Array, type_name: str) -> None:
        is_byte = type_name.lower() in ("unsigned_char", "vtktypeuint8")
        dataset.add_attribute(association, unquote(name), values, is_byte=is_byte)

    while tokens := reader.read_line():
        match tokens:
            case ["points", size, type_name] if type_name.lower() in _DTYPE_CODES:
                check_vertex_count(parse_size(size))
                dataset.points = reader.read_matrix(parse_size(size), 3, type_name)
            case [section, cell_count, size] if section in SECTION_CELL_TYPES:
                dataset.cells[section] = reader.read_cells(parse_size(cell_count), parse_size(size))
            case ["cell_types", size]:
                dataset.cell_types = reader.read_array(parse_size(size), "int")
            case ["point_data" | "cell_data" as association, size]:
                row_count = parse_size(size)
            case ["color_scalars", name, components]:
                values = reader.read_matrix(row_count, parse_size(components), "unsigned_char")
                add_attribute(name, values if reader.is_binary else values * 255, "unsigned_char")
            case ["scalars", name, type_name, *optional_tokens]:
                reader.read_optional_line("lookup_table")
                component_count = parse_size(optional_tokens[0]) if optional_tokens else 1
                values = reader.read_matrix(row_count, component_count, type_name)
                add_attribute(name, values, type_name)
            case ["lookup_table", _, size]:
                reader.read_matrix(parse_size(size), 4, "unsigned_char")
            case ["texture_coordinates", _, components, type_name]:
                dataset.set_uvs(association, reader.read_matrix(row_count, parse_size(components), type_name))
            case [attribute, _, type_name] if attribute in _COMPONENT_COUNTS:
                reader.read_matrix(row_count, _COMPONENT_COUNTS[attribute], type_name)
            case ["field", _, size]:
                for _ in range(parse_size(size)):
                    match reader.read_line(keep_case=True):
                        case [name, components, tuples, type_name]:
                            values = reader.read_matrix(parse_size(tuples), parse_size(components), type_name)
                            add_attribute(name, values, type_name)
                        case [keyword] if keyword.lower() == "null_array":
                            pass
                        case _:
                            raise ParseError("is truncated, or has an invalid FIELD array")
            case _:
                raise ParseError(f"is truncated, or has an invalid line: {quote_token(' '.join(tokens))}")
    return dataset
