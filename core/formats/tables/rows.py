"""Splitting of a table's text into rows, and removal of the rows that are not data."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ..cell_values import parse_number
from ..errors import ParseError
from .decimal_marks import is_number, is_number_or_missing

FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")
_TOTAL_PATTERN = re.compile(r"((grand |sub-?)?totals?|sum):?", re.IGNORECASE)
_MARKDOWN_RULE_PATTERN = re.compile(r":?-{2,}:?|:-:?|-:|={3,}")
_UNIT_PATTERN = re.compile(
    r"[(\[].*[)\]]|units?|unitless|none|[mckuµμn]?m|in|inch(es)?|px|pixels?|[mk]?g|deg(rees)?|°|years?|s|sd|\u03c3|sigmas?"
    r"|%|#|fraction|ratio|index|a\.?u\.?|0 ?(-|\u2013|\.\.+|to) ?1|-|",
    re.IGNORECASE,
)
_SAMPLE_LINE_COUNT = 50


class Row(NamedTuple):
    """The cells of a row without the trailing empty ones, which `cell_count` includes, and its last line's number."""

    cells: list[str]
    cell_count: int
    line_number: int


def detect_separator(text: str) -> str:
    data_lines = (line for line in io.StringIO(text) if line.strip(" \t\n,;") and line[0] != "#")
    lines = list(islice(data_lines, _SAMPLE_LINE_COUNT)) or text.splitlines(keepends=True)[:_SAMPLE_LINE_COUNT]
    tokens = lines[-1].split()
    if "\t" not in lines[-1].strip() and len(tokens) > 1 and all(parse_number(token) is not None for token in tokens):
        return " "
    # Ties go to the earlier candidate. The comma is last, because it may also be a decimal mark.
    split_line_counts = {
        separator: sum(len(row) > 1 for row in csv.reader(lines, delimiter=separator)) for separator in "\t;|,"
    }
    best_separator = max(split_line_counts, key=lambda separator: min(split_line_counts[separator], 0.8 * len(lines)))
    if 2 * split_line_counts[best_separator] >= len(lines):
        return best_separator
    return " " if 2 * sum(" " in line.strip() for line in lines) > len(lines) else ","


def iterate_rows(text: str, separator: str) -> Iterator[Row]:
    """Yield the non-empty rows."""
    # An unclosed quotation mark makes the appended line part of a cell.
    reader = csv.reader(io.StringIO(f"{text}\n\0"), delimiter=separator, skipinitialspace=True)
    start_line_number = 1
    for raw_cells in reader:
        if raw_cells and raw_cells[-1].endswith("\0"):
            if raw_cells != ["\0"]:
                raise ParseError(f"line {start_line_number}: has an opening quotation mark without a closing one")
            return
        start_line_number = reader.line_num + 1
        cells = [cell.strip() for cell in raw_cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            cell_count = len(cells) if separator == " " else len(raw_cells)
            yield Row(list(map(unescape_cell, cells)), cell_count, reader.line_num)


def unescape_cell(cell: str) -> str:
    """Return `cell` without the apostrophe that `format_csv` puts before a formula."""
    return cell[1:] if cell[:1] == "'" and FORMULA_PATTERN.match(cell) else cell


def remove_non_data_rows(rows: list[Row], separator: str, text: str) -> list[Row]:
    """Return the header and the data of the `rows` of `text`: no comments, rules, titles, totals or footnotes."""
    modal_length = _compute_modal_length(rows)
    rows = [row for row in rows if not _is_comment(row.cells, modal_length) and not _is_rule(row.cells)]
    if not rows:
        return rows
    while len(rows) > 2 and (_is_total(rows[-1].cells) or _is_footnote(rows[-1], rows[-2], modal_length)):
        rows.pop()
    modal_length = _compute_modal_length(rows)
    start = next((index for index, row in enumerate(rows) if not _is_title(row.cells, modal_length, separator)), 0)
    if start and not any(map(is_number, rows[start - 1].cells)) and any(map(is_number, rows[start].cells)):
        # The last title is directly above the data, so it may be a header that lacks some cells.
        header = rows[start - 1]
        header_line, data_line = islice(io.StringIO(text), header.line_number - 1, header.line_number + 1)
        if header.cell_count == modal_length - 1 and header_line[:1] == data_line[:1] == '"':
            # R's write.table gives the column of row names no header cell.
            return [Row(["", *header.cells], modal_length, header.line_number), *rows[start:]]
        if separator != " " and 2 * len(header.cells) > modal_length:
            start -= 1
    return rows[start:]


def is_header(first_row: list[str], second_row: list[str]) -> bool:
    """Return whether `first_row` has text above a number, no number at all, or the default headings of pandas."""
    has_text_above_number = any(
        not is_number_or_missing(upper_cell) and is_number(lower_cell)
        for upper_cell, lower_cell in zip(first_row, second_row, strict=True)
    )
    has_default_headings = first_row == ["", *map(str, range(len(first_row) - 1))] and second_row[0] == "0"
    return (
        has_text_above_number
        or has_default_headings
        or not any(cell and is_number_or_missing(cell) for cell in first_row)
    )


def is_unit_row(cells: list[str], next_cells: list[str]) -> bool:
    """Return whether `cells`, which follow a header, are the units of the numbers in `next_cells`."""
    unit_cells = [cell for cell, next_cell in zip(cells, next_cells, strict=True) if is_number(next_cell)]
    if not any(unit_cells) or not all(map(_UNIT_PATTERN.fullmatch, unit_cells)):
        return False
    # Hyphens are missing values, unless the other cells are empty.
    return not all(map(is_number_or_missing, unit_cells)) or (set(cells) == {"", "-"})


def _compute_modal_length(rows: Sequence[Row]) -> int:
    """Return the most frequent row length. Ties go to the longer."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda length: (counts[length], length), default=0)


def _is_comment(cells: list[str], modal_length: int) -> bool:
    # A full-length row that starts with # may be a specimen named "#1".
    return cells[0].startswith(("#", "//")) and (len(cells) < modal_length or modal_length == 1)


def _is_rule(cells: list[str]) -> bool:
    """Return whether `cells` are the line below the header of a Markdown table."""
    return all(map(_MARKDOWN_RULE_PATTERN.fullmatch, filter(None, cells)))


def _is_total(cells: list[str]) -> bool:
    return bool(_TOTAL_PATTERN.fullmatch(next(filter(None, cells))))


def _is_footnote(row: Row, previous_row: Row, modal_length: int) -> bool:
    """Return whether `row` is prose: one cell of text without separators, or below an empty row."""
    cells = list(filter(None, row.cells))
    is_detached = row.line_number > previous_row.line_number + 1
    if modal_length > 1 and len(cells) == 1 and not is_number(cells[0]):
        return " " in cells[0] and (row.cell_count == 1 or is_detached or ": " in cells[0])
    return False


def _is_title(cells: list[str], modal_length: int, separator: str) -> bool:
    if separator == " " and len(cells) > modal_length:
        return not is_number(cells[0]) and 2 * sum(map(is_number, cells)) < modal_length
    return len(cells) < modal_length and not is_number(cells[0]) and (len(cells) == 1 or not any(map(is_number, cells)))
