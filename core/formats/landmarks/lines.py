"""Parsing and formatting functions common to the line-oriented landmark formats."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ..cell_values import parse_number

NumberedLine = tuple[int, str]

_MAX_CSV_ROW_LENGTH = 1000


def get_file_stem(path: Path) -> str:
    """Return the stem of `path` without Slicer's `.mrk`. It is the default specimen name."""
    return re.sub(r"\.mrk$", "", path.stem, flags=re.IGNORECASE)


def split_numbered_lines(text: str) -> list[NumberedLine]:
    """Return the non-empty lines with their 1-based numbers, without the trailing separators that spreadsheets add."""
    lines = (line.strip().rstrip("\t ,;\x1a") for line in text.split("\n"))
    return [(line_number, line) for line_number, line in enumerate(lines, 1) if line]


def parse_count_line(path: Path, line: NumberedLine) -> int:
    line_number, text = line
    if not re.fullmatch(r"\d{1,9}", text.strip()):
        raise InputError(f"{path}: line {line_number}: expected a non-negative integer, got {text!r}")
    return int(text)


def parse_row_values(text: str) -> list[float] | None:
    """Return the two or more numbers on a line, or None. A comma is a decimal mark if possible, else a separator."""
    for cells in (re.findall(r'[^\s;"]+', text), next(csv.reader([text[:_MAX_CSV_ROW_LENGTH]]))):
        values = [parse_number(cell) for cell in cells]
        if len(values) > 1 and None not in values:
            return values  # type: ignore[return-value]
    return None


def parse_coordinates(path: Path, lines: Sequence[NumberedLine], dimension_count: int) -> Array:
    """Return (len(lines), dimension_count) coordinates, with NaN for missing values."""
    # Fast path: whitespace-separated finite numbers with decimal points.
    try:
        points = np.array([text.split() for _, text in lines], float).reshape(len(lines), dimension_count)
        if np.isfinite(points).all():
            return points
    except ValueError:
        pass
    rows = []
    for line_number, text in lines:
        values = parse_row_values(text)
        if values is None or len(values) != dimension_count:
            raise InputError(f"{path}: line {line_number}: expected {dimension_count} coordinates, got {text[:60]!r}")
        rows.append(values)
    return np.array(rows)


def format_coordinate_lines(points: Array, missing_token: str = "NA") -> list[str]:
    """Return one line per row of (P, D) `points`, at full precision. A row with NaN is D copies of `missing_token`."""
    missing_line = " ".join([missing_token] * points.shape[1])
    return [
        missing_line if is_missing else " ".join(map(repr, point))
        for point, is_missing in zip(points.tolist(), np.isnan(points).any(axis=1), strict=True)
    ]


def remove_line_breaks(text: str) -> str:
    """Return `text` with spaces for line breaks, so that it cannot add a line to a file."""
    return " ".join(text.splitlines())
