"""Tables: lenient reading of hand-edited and spreadsheet files, and CSV writing that prevents formula injection."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Self

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...landmarks.names import normalise_name
from ...notices import report_notice
from ..cell_values import MISSING_VALUE_TOKENS
from ..errors import wrap_read_errors
from ..text import read_typed_text, write_text
from .decimal_marks import (
    find_decimal_mark,
    infer_decimal_mark,
    is_ambiguous_number,
    is_number,
    is_number_or_missing,
    parse_cell,
)
from .names import match_names
from .rows import FORMULA_PATTERN, Row, detect_separator, is_header, is_unit_row, iterate_rows, remove_non_data_rows

_NAME_HEADER_PATTERN = re.compile(r"(^|[\W_])(id|name|file(name)?|specimen|example|subject|scan|mesh)$", re.IGNORECASE)
_INVALID_BYTE_PATTERN = re.compile(r"\\x[89a-f][\da-f]")
# The number of rows beyond a limit that are read, as they may be titles, comments or totals.
_ROW_COUNT_MARGIN = 1000


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of text cells, all of one length, without the file's titles, comments, units, empty rows and totals.

    Attributes:
        header: the header cells, or () if the file has none.
        line_numbers: the 1-based line of the file on which each row ends.
        short_line_numbers: the lines that have fewer separators than most, or than the header.
    """

    path: Path
    header: tuple[str, ...]
    rows: list[list[str]]
    line_numbers: list[int]
    separator: str = ","
    short_line_numbers: frozenset[int] = frozenset()

    @property
    def column_count(self) -> int:
        return len(self.rows[0])

    @property
    def column_names(self) -> tuple[str, ...]:
        """The header cell of each column, or a default such as "column 2"."""
        header = self.header or [""] * self.column_count
        return tuple(name or f"column {index + 1}" for index, name in enumerate(header))

    def find_column(self, *names: str) -> int | None:
        """Return the column index of the first of `names` that the table has, ignoring case, or None."""
        keys = list(map(normalise_name, self.column_names))
        return next((keys.index(key) for key in map(normalise_name, names) if key in keys), None)

    def get_column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]

    def is_numeric(self, index: int) -> bool:
        """Return whether a column holds only numbers and missing values."""
        return all(map(is_number_or_missing, self.get_column(index)))

    def has_numbers(self, index: int) -> bool:
        return any(map(is_number, self.get_column(index)))

    def list_numeric_columns(self) -> list[int]:
        """Return the columns that have a number, without the row names that R and pandas write with no header cell."""
        has_row_names = self.column_count > 1 and self.header[:1] == ("",)
        return list(filter(self.has_numbers, range(has_row_names, self.column_count)))

    def remove_valueless_rows(self) -> Self:
        """Return the table without the rows that have only missing values, unless all do."""
        indices = [index for index, row in enumerate(self.rows) if not MISSING_VALUE_TOKENS.issuperset(row)]
        rows = [self.rows[index] for index in indices]
        return replace(self, rows=rows, line_numbers=[self.line_numbers[index] for index in indices]) if rows else self

    def parse_numeric_columns(self, column_indices: Iterable[int] | None = None) -> Array:
        """Return (rows, columns) floats, with NaN for missing values. Raise `InputError` for other text."""
        indices = list(range(self.column_count) if column_indices is None else column_indices)
        return np.array(list(map(self._parse_column, indices)), float).reshape(len(indices), len(self.rows)).T.copy()

    @cached_property
    def _decimal_mark(self) -> str:
        """The decimal mark of the first unambiguous number in any column, or ""."""
        return find_decimal_mark(chain.from_iterable(self.rows))

    def _parse_column(self, index: int) -> list[float]:
        cells = self.get_column(index)
        decimal_mark = find_decimal_mark(cells) or self._decimal_mark or infer_decimal_mark(cells, self.separator)
        values = []
        for cell, line_number in zip(cells, self.line_numbers, strict=True):
            if not decimal_mark and is_ambiguous_number(cell):
                raise InputError(
                    f"{self.path}: line {line_number}: the {'comma' if ',' in cell else 'point'} in {cell} may mark "
                    "decimals or thousands; save the numbers with no thousands separator, or with another decimal"
                )
            value = parse_cell(cell, decimal_mark or ".")
            if value is None:
                raise InputError(
                    f"{self.path}: line {line_number}: {cell!r} in {self.column_names[index]} is not a number"
                )
            values.append(value)
        return values


def read_table(path: Path, has_header: bool | None = None, max_row_count: int | None = None) -> Table:
    """Read a table whose separator is a comma, semicolon, tab, vertical bar or space.

    If `has_header` is None, the first row is a header if it has text above a number, or no number at all.
    """
    rows, separator = _read_rows(path, max_row_count)
    column_count = max((len(row.cells) for row in rows), default=0)
    # A table may begin in any column of a sheet, and a Markdown table begins with a separator.
    first_column = next((index for index in range(column_count) if any(any(row.cells[index:][:1]) for row in rows)), 0)
    padded_rows = [(row.cells + [""] * (column_count - len(row.cells)))[first_column:] for row in rows]
    if has_header is None:
        has_header = len(rows) > 1 and is_header(padded_rows[0], padded_rows[1])
    has_units = has_header and len(rows) > 2 and is_unit_row(padded_rows[1], padded_rows[2])
    header = padded_rows[0] if has_header and rows else []
    # Concatenated files repeat their header.
    row_indices = [index for index in range(has_header + has_units, len(rows)) if padded_rows[index] != header]
    if not row_indices:
        raise InputError(f"{path}: has no rows")
    if max_row_count and len(row_indices) > max_row_count:
        raise InputError(f"{path}: has more rows than the limit of {max_row_count:,}")
    if has_header:
        _check_row_lengths(path, rows, separator)
    expected_count = len(rows[0].cells) if has_header else column_count
    return Table(
        path,
        tuple(header),
        [padded_rows[index] for index in row_indices],
        [rows[index].line_number for index in row_indices],
        separator,
        frozenset(row.line_number for row in rows if row.cell_count < expected_count),
    )


def _read_rows(path: Path, max_row_count: int | None) -> tuple[list[Row], str]:
    """Return the header and the data rows, of which at most a few exceed `max_row_count`, and the separator."""
    text = read_typed_text(path)
    try:
        with wrap_read_errors(path):
            separator = detect_separator(text)
            rows = list(islice(iterate_rows(text, separator), max_row_count and max_row_count + _ROW_COUNT_MARGIN))
    except csv.Error as error:
        raise InputError(f"{path}: is not a valid table ({error}); check its quotation marks") from error
    if max_row_count and len(rows) == max_row_count + _ROW_COUNT_MARGIN:
        raise InputError(f"{path}: has more rows than the limit of {max_row_count:,}")
    return remove_non_data_rows(rows, separator, text), separator


def _check_row_lengths(path: Path, rows: list[Row], separator: str) -> None:
    """Raise `InputError` if a row has a number beyond the header `rows[0]`, as its cells may then be shifted."""
    header_count = rows[0].cell_count
    for row in rows[1:]:
        if any(map(is_number, row.cells[header_count:])):
            hint = "check for decimal commas" if separator == "," else "quote the names that contain the separator"
            raise InputError(
                f"{path}: line {row.line_number}: has {len(row.cells)} cells, but the header has {header_count}; {hint}"
            )


def read_named_rows(path: Path, names: Sequence[str]) -> Table:
    """Return one row for each of `names`, in order, with the table's name column first.

    Names may differ in case, directory, suffix and leading zeros. A name that the table lacks gets a row of empty
    cells, with line number 0.
    """
    unordered_table = read_table(path, has_header=False)
    table = _move_name_column_first(unordered_table, names)
    matches = match_names(names, table.get_column(0))
    matched_rows = {index for row_indices in matches for index in row_indices}
    if not all(matches):
        _check_name_encoding(table, matched_rows)
    if not matched_rows:
        raise InputError(f"{path}: has no column with the names, such as {names[0]!r}; put them in the first column")
    rows = []
    line_numbers = []
    for name, row_indices in zip(names, matches, strict=True):
        if not row_indices:
            rows.append([name] + [""] * (table.column_count - 1))
            line_numbers.append(0)
            continue
        row = table.rows[row_indices[0]]
        line_number = table.line_numbers[row_indices[0]]
        for index in row_indices[1:]:
            if table.rows[index][1:] != row[1:]:
                raise InputError(f"{path}: lines {line_number} and {table.line_numbers[index]} disagree on {name}")
        rows.append(row)
        line_numbers.append(line_number)
    header = () if 0 in matched_rows else tuple(table.rows[0])
    if header and unordered_table.line_numbers[0] in unordered_table.short_line_numbers:
        _check_row_lengths(path, _read_rows(path, None)[0], table.separator)
    unmatched_cells = [
        cell for index, cell in enumerate(table.get_column(0)) if index and index not in matched_rows and cell
    ]
    if unmatched_cells and 0 in line_numbers:
        name = names[line_numbers.index(0)]
        report_notice(f"{path}: has no row for {name}, and its row {unmatched_cells[0]!r} matches no name")
    return Table(path, header, rows, line_numbers, table.separator)


def _check_name_encoding(table: Table, matched_rows: set[int]) -> None:
    """Raise `InputError` if a row matches no name, and the cause may be a name that is not UTF-8."""
    for index, name in enumerate(table.get_column(0)):
        if index not in matched_rows and _INVALID_BYTE_PATTERN.search(name):
            raise InputError(
                f"{table.path}: line {table.line_numbers[index]}: the name {name} is not UTF-8; save the file as UTF-8"
            )


def _move_name_column_first(table: Table, names: Sequence[str]) -> Table:
    """Rotate the columns so that the best match for `names` is first. Drop earlier columns with no header cell."""

    def score_column(index: int) -> tuple[int, bool]:
        cells = table.get_column(index)
        has_name_header = bool(_NAME_HEADER_PATTERN.search(cells[0]))
        # A column of measurements may match numeric names by coincidence.
        if (
            not has_name_header
            and any(any(row[:index]) for row in table.rows)
            and all(map(is_number_or_missing, cells[1:]))
        ):
            return 0, False
        return sum(map(bool, match_names(names, cells))), has_name_header

    name_column = max(range(table.column_count), key=score_column)
    # R and pandas write the row index as a column with an empty header cell.
    order = [*range(name_column, table.column_count), *(index for index in range(name_column) if table.rows[0][index])]
    return replace(table, rows=[[row[index] for index in order] for row in table.rows])


def format_csv(header: Sequence[str], rows: Iterable[Iterable[object]], line_terminator: str = "\r\n") -> str:
    """Return CSV text, with NA for NaN and an apostrophe before text that a spreadsheet would evaluate."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator=line_terminator)
    writer.writerows([_format_cell(value) for value in row] for row in (header, *rows))
    return stream.getvalue()


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write `format_csv(header, rows)`, atomically. Text and numbers round-trip through `read_table`."""
    write_text(path, format_csv(header, rows))


def _format_cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "NA" if math.isnan(value) else str(value)
    if isinstance(value, int | np.integer):
        return str(value)
    text = "" if value is None else str(value)
    return f"'{text}" if FORMULA_PATTERN.match(text) else text
