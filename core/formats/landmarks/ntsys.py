"""NTSYSpc's rectangular matrices, `.nts`, which IDAV Landmark writes as `.dta`."""

import re
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...landmarks.specimens import Specimen
from ..cell_values import parse_number
from .lines import NumberedLine, get_file_stem, split_numbered_lines

# After a size, L means that the labels follow the header, and B or E that a label begins or ends each row.
_HEADER_PATTERN = re.compile(
    r"1\s+(?P<rows>\d{1,9})(?P<row_labels>[LBE]?)\s+(?P<columns>\d{1,9})(?P<column_labels>L?)"
    r"(?:\s+(?:0|1\s+(?P<missing_code>[^\s=]+)))?(?:\s+[^\s=]+)??(?:\s+DIM\s*=\s*(?P<dimensions>[23]))?",
    re.IGNORECASE,
)


def parse_ntsys(path: Path, text: str) -> list[Specimen]:
    """Parse one specimen per row or, if there are only 2 or 3 columns and no DIM, one landmark per row."""
    lines = [line for line in split_numbered_lines(text) if line[1][0] not in "\"'#"]
    headers = ((index, _HEADER_PATTERN.fullmatch(line)) for index, (_, line) in enumerate(lines))
    header_index, header = next(((index, match) for index, match in headers if match), (0, None))
    if not header:
        raise InputError(f"{path}: has no NTSYS header for a rectangular matrix, such as '1 20L 24 0 DIM=2'")
    row_count = int(header["rows"])
    column_count = int(header["columns"])
    labels, tokens = _split_labels(path, header, lines[header_index + 1 :])
    values = []
    for line_number, token in tokens:
        value = parse_number(token)
        if value is None:
            raise InputError(f"{path}: line {line_number}: expected a number, got {token[:60]!r}")
        values.append(value)
    matrix = np.array(values).reshape(row_count, column_count)
    matrix[matrix == parse_number(header["missing_code"] or "")] = np.nan
    dimension_counts = [int(header["dimensions"])] if header["dimensions"] else [2, 3]
    dimension_counts = [count for count in dimension_counts if column_count % count == 0]
    if len(dimension_counts) != 1:
        raise InputError(f"{path}: expected DIM=2 or DIM=3 in its header, as a divisor of its {column_count} columns")
    if column_count == dimension_counts[0]:
        return [Specimen(get_file_stem(path), matrix, tuple(labels))]
    default_names = [get_file_stem(path)] if row_count == 1 else [str(index + 1) for index in range(row_count)]
    return list(map(Specimen, labels or default_names, matrix.reshape(row_count, -1, dimension_counts[0])))


def _split_labels(path: Path, header: re.Match[str], lines: list[NumberedLine]) -> tuple[list[str], list[NumberedLine]]:
    """Return the row labels, or [], and the tokens of the matrix with their line numbers."""
    row_count = int(header["rows"])
    column_count = int(header["columns"])
    label_position = header["row_labels"].upper()
    tokens = [(line_number, token) for line_number, line in lines for token in line.split()]
    column_label_count = column_count if header["column_labels"] else 0
    expected_count = row_count * column_count + column_label_count
    if label_position == "L" and len(tokens) > expected_count + row_count:
        # Labels that contain spaces have a line each.
        tokens = lines[:row_count] + [(number, token) for number, line in lines[row_count:] for token in line.split()]
    if not row_count * column_count or len(tokens) != expected_count + row_count * bool(label_position):
        raise InputError(
            f"{path}: its header declares {row_count} rows of {column_count} values, but {len(tokens)} values and "
            "labels follow"
        )
    if label_position in ("B", "E"):
        tokens = tokens[column_label_count:]
        label_slice = slice(0 if label_position == "B" else column_count, None, column_count + 1)
    else:
        label_slice = slice(row_count if label_position else 0)
    labels = [label for _, label in tokens[label_slice]]
    del tokens[label_slice]
    return labels, tokens[-row_count * column_count :]
