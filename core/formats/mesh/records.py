"""Vectorised parsing of records of scalars and length-prefixed lists, in text or binary, for the mesh formats."""

import math
import re
import struct
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Array, concatenate_ranges
from ...limits import MAX_VERTICES
from ..errors import ParseError
from ..text import quote_token

NUMBER_DTYPE = np.dtype(float)
# float64 represents every integer up to this magnitude.
_MAX_EXACT_INTEGER = 2**53
_CHUNK_BYTES = 2**18
_WHITESPACE_PATTERN = re.compile(rb"\s")


def parse_numbers(text: bytes | str) -> Array:
    """Return the (N,) float64 values of whitespace-separated numbers."""
    data = text.encode() if isinstance(text, str) else text
    arrays = [np.zeros(0)]
    start = 0
    while start < len(data):
        separator = _WHITESPACE_PATTERN.search(data, start + _CHUNK_BYTES)
        end = separator.start() if separator else len(data)
        chunk = data[start:end]
        if not chunk.isspace():
            arrays.append(_parse_chunk(chunk))
        start = end
    return np.concatenate(arrays)


def _parse_chunk(chunk: bytes) -> Array:
    # Indices are the bulk of a mesh, and numpy parses integers ten times as fast as floats.
    if not chunk.replace(b" -1", b" ").translate(None, b"0123456789 \t\r\n"):
        values = np.fromstring(chunk, np.int64, sep=" ")
        if values.min() > -_MAX_EXACT_INTEGER and values.max() < _MAX_EXACT_INTEGER:
            return values
    try:
        with warnings.catch_warnings(action="error"):  # Before 2.3, numpy only warns about unparsed text.
            return np.fromstring(chunk, sep=" ")
    except (ValueError, DeprecationWarning):
        for token in chunk.split():
            try:
                float(token)
            except ValueError:
                raise ParseError(f"expected a number, got {quote_token(token)}") from None
        raise ParseError("expected a number, got non-numeric text") from None


def find_token_offsets(text: bytes) -> Array:
    """Return the (N,) byte offsets at which whitespace-separated tokens begin."""
    is_token_byte = np.frombuffer(text, np.uint8) > ord(" ")
    return np.flatnonzero(np.diff(is_token_byte.view(np.int8), prepend=np.int8(0)) > 0)


def parse_numeric_lines(text: bytes) -> tuple[Array, Array]:
    """Return the (N,) values in `text`, and (L + 1,) indices: that of each non-empty line's first value, then N."""
    values = parse_numbers(text)
    token_offsets = find_token_offsets(text)
    if len(token_offsets) != len(values):
        raise ParseError("has numbers that are not separated by whitespace")
    characters = np.frombuffer(text, np.uint8)
    newline_offsets = np.flatnonzero((characters == ord("\n")) | (characters == ord("\r")))
    line_starts = np.searchsorted(token_offsets, newline_offsets)
    return values, np.unique(np.concatenate([[0, len(values)], line_starts]))


def to_indices(values: Array, description: str, limit: int = _MAX_EXACT_INTEGER) -> Array:
    """Return `values` as int64. Raise a `ParseError` with `description` unless all are integers in [0, `limit`)."""
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
        is_invalid = (integers != values) | (integers < 0) | (integers >= limit)
    if is_invalid.any():
        expected = "a non-negative integer" + ("" if limit == _MAX_EXACT_INTEGER else f" below {limit}")
        raise ParseError(f"expected {expected} as {description}, got {values[is_invalid].flat[0]:.10g}")
    return integers


def parse_count(token: str | bytes, description: str) -> int:
    """Parse a non-negative integer. `description` names it in the `ParseError`."""
    if not (token.isascii() and token.isdigit() and len(token) < 16):
        raise ParseError(f"expected a non-negative integer as {description}, got {quote_token(token)}")
    return int(token)


def check_vertex_count(vertex_count: int) -> None:
    """Raise a `ParseError` if the `vertex_count` that a header declares exceeds `MAX_VERTICES`."""
    if vertex_count > MAX_VERTICES:
        raise ParseError(f"has {vertex_count:,} vertices, and the limit is {MAX_VERTICES:,}")


@dataclass(frozen=True)
class RecordField:
    """A scalar of `dtype` in each row or, if `count_dtype` is set, a length followed by that many scalars."""

    name: str
    dtype: np.dtype = NUMBER_DTYPE
    count_dtype: np.dtype | None = None


@dataclass(frozen=True, eq=False)
class RecordColumns:
    """Columns keyed by field name. A list field is concatenated in `values`, with its lengths in `list_sizes`."""

    values: dict[str, Array]
    list_sizes: dict[str, Array]


def read_rows(
    data: bytes | memoryview, offset: int, row_count: int, fields: Sequence[RecordField]
) -> tuple[RecordColumns, int]:
    """Return `row_count` contiguous rows that begin at byte `offset`, and the offset after them.

    For text, `data` is the buffer of the array that `parse_numbers` returns.
    """
    min_row_bytes = max(sum((field.count_dtype or field.dtype).itemsize for field in fields), 1)
    if row_count * min_row_bytes > len(data) - offset:
        raise ParseError(f"is truncated: too short for the {row_count:,} rows that it declares")
    # Fast path: nearly always, all rows have the length of the first.
    row_bytes = _scan_row_offsets(data, offset, min(row_count, 1), fields)[-1] - offset
    row_offsets = offset + row_bytes * np.arange(row_count + 1)
    try:
        table, end_offsets = read_rows_at(data, row_offsets, fields)
        if np.array_equal(end_offsets, row_offsets[1:]):
            return table, int(row_offsets[-1])
    except ParseError:
        pass
    row_offsets = np.array(_scan_row_offsets(data, offset, row_count, fields))
    table, _ = read_rows_at(data, row_offsets, fields)
    return table, int(row_offsets[-1])


def read_rows_at(
    data: bytes | memoryview, row_offsets: Array, fields: Sequence[RecordField]
) -> tuple[RecordColumns, Array]:
    """Return the N rows that (N + 1,) byte `row_offsets` delimit, and the (N,) offsets after their last fields."""
    table = RecordColumns({}, {})
    offsets = row_offsets[:-1]
    max_offsets = np.minimum(row_offsets[1:], len(data))

    def consume_bytes(byte_counts: Array | int) -> Array:
        """Advance `offsets` by `byte_counts`, and return their previous values."""
        nonlocal offsets
        start_offsets = offsets
        offsets = offsets + byte_counts
        if (offsets > max_offsets).any():
            raise ParseError("is truncated, or has a row that is too short")
        return start_offsets

    for field in fields:
        if field.count_dtype is None:
            value_offsets = consume_bytes(field.dtype.itemsize)
        else:
            count_offsets = consume_bytes(field.count_dtype.itemsize)
            sizes = to_indices(_gather_values(data, field.count_dtype, count_offsets), "a list length")
            table.list_sizes[field.name] = sizes
            list_offsets = consume_bytes(sizes * field.dtype.itemsize)
            value_offsets = concatenate_ranges(list_offsets, sizes, field.dtype.itemsize)
        table.values[field.name] = _gather_values(data, field.dtype, value_offsets)
    return table, offsets


class NumberStream:
    """A sequential reader of the whitespace-separated numbers in a text."""

    def __init__(self, text: str | bytes) -> None:
        self.values = parse_numbers(text)
        self.position = 0

    @property
    def remaining_count(self) -> int:
        return len(self.values) - self.position

    def read_array(self, *shape: int) -> Array:
        size = math.prod(shape)
        if size > self.remaining_count:
            raise ParseError(f"is truncated: expected {size:,} more numbers, got {self.remaining_count:,}")
        self.position += size
        return self.values[self.position - size : self.position].reshape(shape)

    def read_counts(self, value_count: int, description: str) -> list[int]:
        return to_indices(self.read_array(value_count), description).tolist()

    def read_records(self, row_count: int, fields: Sequence[RecordField]) -> RecordColumns:
        offset = self.position * NUMBER_DTYPE.itemsize
        table, end_offset = read_rows(self.values.data.cast("B"), offset, row_count, fields)
        self.position = end_offset // NUMBER_DTYPE.itemsize
        return table


def _gather_values(data: bytes | memoryview, dtype: np.dtype, offsets: Array) -> Array:
    """Return the `dtype` scalars at the unaligned byte `offsets`, in native byte order."""
    unaligned_view: Array = np.ndarray(max(len(data) - dtype.itemsize + 1, 0), dtype, data, strides=(1,))
    return unaligned_view[offsets].astype(dtype.newbyteorder("="), copy=False)


def _scan_row_offsets(
    data: bytes | memoryview, offset: int, row_count: int, fields: Sequence[RecordField]
) -> list[int]:
    """Return the byte offsets of `row_count` rows and of their end, reading only the list lengths."""
    list_layouts = []
    scalar_bytes = 0  # The size of the scalar fields since the previous list.
    for field in fields:
        if field.count_dtype is None:
            scalar_bytes += field.dtype.itemsize
        else:
            count_format = struct.Struct(field.count_dtype.byteorder.replace("|", "=") + field.count_dtype.char)
            list_layouts.append(
                (scalar_bytes, count_format.unpack_from, field.count_dtype.itemsize, field.dtype.itemsize)
            )
            scalar_bytes = 0
    row_offsets = [offset]
    try:
        for _ in range(row_count):
            for leading_bytes, unpack_count, count_bytes, item_bytes in list_layouts:
                item_count = abs(int(unpack_count(data, offset + leading_bytes)[0]))
                offset += leading_bytes + count_bytes + item_bytes * item_count
            offset += scalar_bytes
            row_offsets.append(offset)
    except (struct.error, ValueError, OverflowError):
        offset = len(data) + 1
    if offset > len(data):
        raise ParseError("is truncated, or has an invalid list length")
    return row_offsets
