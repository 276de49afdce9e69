"""Landmark tables in long format (one row per landmark) or wide format (one row per specimen)."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...landmarks.specimens import Landmarks, Specimen
from ..cell_values import parse_number
from ..tables.table import Table, format_csv, read_table
from .lines import get_file_stem

_SPECIMEN_COLUMN_NAMES = (
    "specimen",
    "specimen id",
    "specimen_id",
    "individual",
    "sample",
    "sample_name",
    "subject",
    "file",
    "image",
)
_LANDMARK_COLUMN_NAMES = ("landmark", "landmark_id", "lm", "point", "label", "name")
# An axis (group 1 or 6) before or after a landmark name (one of groups 2 to 5): "x1", "x nose", "1x", "nose x".
_COORDINATE_HEADER_PATTERN = re.compile(
    r"([xyz])(?:[ ._-]*(\d+)|[ ._-]+(.+))|(?:(.*\d)[ ._-]*|(.+?)[ ._-]+)([xyz])", re.IGNORECASE
)
_SUMMARY_PATTERN = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_UNIT_SUFFIX_PATTERN = re.compile(r"\s*[(\[].*[)\]]$")


def read_landmark_table(path: Path) -> list[Specimen]:
    table = _remove_summary_row(read_table(path))
    header = [_UNIT_SUFFIX_PATTERN.sub("", name) for name in table.header]
    lower_header = [name.lower() for name in header]
    # Slicer names its coordinate columns after the axes of its frame.
    for axes, space in (("xyz", ""), ("xy", ""), ("lps", "LPS"), ("ras", "RAS")):
        if all(lower_header.count(axis) == 1 for axis in axes):
            return _parse_long_table(table, [lower_header.index(axis) for axis in axes], space)
    if not table.header:
        return _parse_headerless_table(table)
    columns_by_landmark: dict[str, dict[str, int]] = defaultdict(dict)
    for column, column_name in enumerate(header):
        if match := _COORDINATE_HEADER_PATTERN.fullmatch(column_name):
            axis = (match[1] or match[6]).lower()
            name = match[2] or match[3] or match[4] or match[5]
            if axis in columns_by_landmark[name]:
                raise InputError(f"{path}: has two columns named {column_name}")
            columns_by_landmark[name][axis] = column
    if not columns_by_landmark:
        raise InputError(f"{path}: has no coordinate columns; name them x, y, z, or x1, y1, x2, y2 and so on")
    axes = "xyz" if any("z" in axis_columns for axis_columns in columns_by_landmark.values()) else "xy"
    for name, axis_columns in columns_by_landmark.items():
        missing_axes = set(axes) - set(axis_columns)
        if missing_axes:
            raise InputError(f"{path}: has no column for the {min(missing_axes)} coordinate of landmark {name}")
    names = list(columns_by_landmark)
    if len(names) == 1 and not names[0].isdecimal():
        # In "x_mm" or "position x", the rest of the header is no landmark name.
        return _parse_long_table(table, [columns_by_landmark[names[0]][axis] for axis in axes], "")
    if all(map(str.isdecimal, names)):
        names.sort(key=int)
    coordinate_columns = [[columns_by_landmark[name][axis] for axis in axes] for name in names]
    return _parse_wide_table(table, coordinate_columns, tuple(names))


def _remove_summary_row(table: Table) -> Table:
    """Return `table` without a last row of totals or means."""
    name = table.rows[-1][0]
    if len(table.rows) < 3 or not _SUMMARY_PATTERN.fullmatch(name) or table.get_column(0).count(name) > 1:
        return table
    return replace(table, rows=table.rows[:-1], line_numbers=table.line_numbers[:-1])


def _parse_coordinate_columns(table: Table, columns: list[int]) -> Array:
    """Return the (rows, columns) values. A row that ends among its coordinates is truncated or shifted: an error."""
    values = table.parse_numeric_columns(columns)
    last_column = max(columns)
    for row, line_number, row_values in zip(table.rows, table.line_numbers, values, strict=True):
        if line_number in table.short_line_numbers and not row[last_column] and np.isfinite(row_values).any():
            raise InputError(f"{table.path}: line {line_number}: has fewer cells than the other rows")
    return values


def _may_be_index_column(table: Table) -> bool:
    """Return whether the first column holds integers that mostly count upwards, as landmark or specimen numbers do."""
    cells = table.get_column(0)
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    indices = np.array(list(map(int, cells)))
    steps = np.diff(indices)
    if (steps == 1).all():
        return bool(indices[0] <= 1 or len(cells) > 3)
    has_fractions = bool((table.parse_numeric_columns(range(1, table.column_count)) % 1 > 0).any())
    is_specimen_index = indices[0] == 1 < indices[-1] and np.isin(steps, (0, 1)).all()
    return has_fractions and len(cells) > 3 and bool(2 * (steps == 1).sum() > len(steps) or is_specimen_index)


def _parse_headerless_table(table: Table) -> list[Specimen]:
    """Infer the format from the number of numeric columns. Raise `InputError` if it is ambiguous."""
    text_column_count = next(filter(table.is_numeric, range(table.column_count)), table.column_count)
    for column in range(text_column_count):
        # A coordinate column with a typo must not be read as names. Parsing it raises an error for that cell.
        float_count = sum(bool(parse_number(cell)) and not cell.isdecimal() for cell in table.get_column(column))
        if 2 * float_count >= len(table.rows):
            table.parse_numeric_columns([column])
    has_index_column = not text_column_count and table.column_count in (3, 4) and _may_be_index_column(table)
    if has_index_column and (table.column_count == 3 or len(set(table.get_column(0))) < len(table.rows)):
        raise InputError(
            f"{table.path}: its first column may hold indices or x coordinates; "
            "add a header such as landmark, x, y or x, y, z"
        )
    first_column = 1 if has_index_column else text_column_count
    columns = list(range(first_column, table.column_count))
    if len(columns) in (2, 3):
        return _parse_long_table(table, columns, "")
    # Report a non-numeric cell in preference to an ambiguous format.
    table.parse_numeric_columns(range(min(text_column_count, 1), table.column_count) if len(columns) < 2 else columns)
    dimension_counts = [count for count in (2, 3) if columns and len(columns) % count == 0]
    # Without a text column, the first numeric column could be the specimen names.
    if len(dimension_counts) != 1 or not text_column_count:
        raise InputError(
            f"{table.path}: the layout of its {len(columns)} numeric columns is ambiguous; "
            "add a header such as landmark, x, y, z or specimen, x1, y1, x2, y2"
        )
    return _parse_wide_table(table, np.reshape(columns, (-1, dimension_counts[0])).tolist(), ())


def _parse_long_table(table: Table, axis_columns: list[int], space: str) -> list[Specimen]:
    points = _parse_coordinate_columns(table, axis_columns)
    defined_column = table.find_column("defined")
    if defined_column is not None:
        points[table.parse_numeric_columns([defined_column])[:, 0] == 0] = np.nan
    specimen_column, landmark_column = _find_name_columns(table, axis_columns[0])
    if specimen_column is None:
        specimen_names = [get_file_stem(table.path)] * len(points)
        label_columns = []
    else:
        specimen_names = table.get_column(specimen_column)
        used_columns = (specimen_column, landmark_column, defined_column, *axis_columns)
        label_columns = [column for column in range(table.column_count) if column not in used_columns]
    rows_by_specimen = defaultdict(list)
    for row_index, name in enumerate(specimen_names):
        if not name:
            raise InputError(f"{table.path}: line {table.line_numbers[row_index]}: has no specimen name")
        rows_by_specimen[name].append(row_index)
    return [
        Specimen(
            name,
            points[row_indices],
            () if landmark_column is None else tuple(table.rows[index][landmark_column] for index in row_indices),
            space=space,
            labels={table.column_names[column]: table.rows[row_indices[0]][column] for column in label_columns},
        )
        for name, row_indices in rows_by_specimen.items()
    ]


def _find_name_columns(table: Table, first_axis_column: int) -> tuple[int | None, int | None]:
    """Return the specimen column and the landmark column of a long table, by header or else by content."""
    specimen_column = table.find_column(*_SPECIMEN_COLUMN_NAMES)
    landmark_column = table.find_column(*_LANDMARK_COLUMN_NAMES)
    unused_columns = [column for column in range(first_axis_column) if column not in (specimen_column, landmark_column)]
    if specimen_column is None:
        # The first column with repeated values holds the specimen names. That may be a first column called "name".
        candidates = [0, *unused_columns] if unused_columns and landmark_column == 0 else unused_columns
        specimen_column = next(
            (column for column in candidates if _is_specimen_column(table, column, landmark_column)), None
        )
    if landmark_column is None or landmark_column == specimen_column:
        landmark_column = next((column for column in reversed(unused_columns) if column != specimen_column), None)
    return specimen_column, landmark_column


def _is_specimen_column(table: Table, column: int, landmark_column: int | None) -> bool:
    """Return whether the values of `column`, and those of `landmark_column` if any, occur twice or more on average."""
    columns = [column] if landmark_column is None else [column, landmark_column]
    return all(2 * len(set(table.get_column(index))) <= len(table.rows) for index in columns)


def _parse_wide_table(
    table: Table, coordinate_columns: list[list[int]], landmark_names: tuple[str, ...]
) -> list[Specimen]:
    """Parse one specimen per row. `coordinate_columns` has the column index of each axis of each landmark."""
    flat_columns = [column for axis_columns in coordinate_columns for column in axis_columns]
    points = _parse_coordinate_columns(table, flat_columns).reshape(len(table.rows), len(coordinate_columns), -1)
    other_columns = sorted(set(range(table.column_count)) - set(flat_columns))
    specimen_column = table.find_column(*_SPECIMEN_COLUMN_NAMES, "id", "name")
    if specimen_column is None and other_columns:
        specimen_column = other_columns[0]
    label_names = {column: table.column_names[column] for column in other_columns if column != specimen_column}
    return [
        Specimen(
            str(index + 1) if specimen_column is None else row[specimen_column],
            specimen_points,
            landmark_names,
            labels={name: row[column] for column, name in label_names.items()},
        )
        for index, (row, specimen_points) in enumerate(zip(table.rows, points, strict=True))
    ]


def format_landmark_table(landmarks: Landmarks) -> str:
    """Return CSV in long format."""
    first_specimen = landmarks.specimens[0]
    landmark_names = landmarks.landmark_names
    label_names = list(first_specimen.labels)
    if first_specimen.space in ("LPS", "RAS"):
        axes = first_specimen.space.lower()
    else:
        axes = "xyz"[: first_specimen.points.shape[1]]
    rows = (
        [specimen.name, landmark_name, *point, *(specimen.labels.get(name, "") for name in label_names)]
        for specimen in landmarks.specimens
        for landmark_name, point in zip(landmark_names, specimen.points.tolist(), strict=True)
    )
    return format_csv(["specimen", "landmark", *axes, *label_names], rows)
