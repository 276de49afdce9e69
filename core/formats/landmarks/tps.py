"""tpsDig's `.tps`."""

import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...landmarks.specimens import Landmarks, Specimen
from ..cell_values import parse_number
from .lines import (
    NumberedLine,
    format_coordinate_lines,
    get_file_stem,
    parse_coordinates,
    parse_count_line,
    parse_row_values,
    remove_line_breaks,
    split_numbered_lines,
)

_ENTRY_PATTERN = re.compile(r"(?P<key>[A-Za-z][A-Za-z0-9]*)\s*=\s*(?P<value>.*)")


class _Entry(NamedTuple):
    """A `KEY=value` line, with its key in upper case, and the data lines that follow it."""

    key: str
    value: str
    line_number: int
    data_lines: list[NumberedLine]


def parse_tps(path: Path, text: str, *, keep_negatives: bool = False) -> list[Specimen]:
    """Parse all specimens. A point whose coordinates are all -1 is missing, unless `keep_negatives` is set."""
    records: list[list[_Entry]] = []
    for line_number, line in split_numbered_lines(text):
        match = _ENTRY_PATTERN.match(line) if "=" in line else None
        if match:
            key = match["key"].upper()
            if key in ("LM", "LM3"):
                records.append([])
            if records:
                records[-1].append(_Entry(key, match["value"], line_number, []))
        elif records and line[0] != "#":
            records[-1][-1].data_lines.append((line_number, line))
    if not records:
        raise InputError(f"{path}: has no line that starts with LM=, so it is not a tps file")
    default_names = [get_file_stem(path)] if len(records) == 1 else [str(index + 1) for index in range(len(records))]
    return [
        _parse_specimen(path, entries, default_name, keep_negatives)
        for entries, default_name in zip(records, default_names, strict=True)
    ]


def _parse_specimen(path: Path, entries: list[_Entry], default_name: str, keep_negatives: bool) -> Specimen:
    values = {entry.key: entry.value for entry in entries}
    image = values.get("IMAGE", "")
    # Some programs write the name after the landmark count.
    count_text, *inline_name = entries[0].value.split(maxsplit=1) or [""]
    entries = [entries[0]._replace(value=count_text), *entries[1:]]
    name = values.get("ID") or "".join(inline_name) or PureWindowsPath(image).stem or default_name
    scale = _parse_scale(path, entries, name)
    landmark_lines = entries[0].data_lines
    column_count = len(parse_row_values(landmark_lines[0][1]) or ()) if landmark_lines else 0
    # Some programs write LM= for 3D points.
    dimension_count = 3 if "LM3" in values or column_count == 3 else 2
    point_blocks = []
    for key, value, line_number, data_lines in entries:
        if key in ("LM", "LM3", "POINTS"):
            if parse_count_line(path, (line_number, value)) != len(data_lines):
                raise InputError(
                    f"{path}: line {line_number}: specimen {name} has {len(data_lines)} lines of points, "
                    f"not {key}={value}"
                )
            points = parse_coordinates(path, data_lines, dimension_count)
            if not keep_negatives:
                points[(points == -1).all(axis=1)] = np.nan
            point_blocks.append(points * (scale or 1))
        elif key in ("IMAGE", "ID", "SCALE") and data_lines and parse_row_values(data_lines[0][1]):
            raise InputError(f"{path}: line {data_lines[0][0]}: has coordinates with no LM= or POINTS= before them")
    space = "bottom" if dimension_count == 2 else ""
    return Specimen(name, point_blocks[0], curves=tuple(point_blocks[1:]), image=image, scale=scale, space=space)


def _parse_scale(path: Path, entries: list[_Entry], specimen_name: str) -> float | None:
    """Return the value of the last SCALE entry, or None if it is absent or a missing-value token."""
    entry = next((entry for entry in reversed(entries) if entry.key == "SCALE"), None)
    if entry is None:
        return None
    scale = parse_number(entry.value)
    if scale is None or scale <= 0:
        raise InputError(
            f"{path}: line {entry.line_number}: expected a positive SCALE for specimen {specimen_name}, "
            f"got {entry.value!r}"
        )
    return None if np.isnan(scale) else scale


def format_tps(landmarks: Landmarks) -> str:
    lines = []
    for specimen in landmarks.specimens:
        point_count, dimension_count = specimen.points.shape
        unscaled_specimen = specimen.remove_scale()
        lines += [f"{'LM3' if dimension_count == 3 else 'LM'}={point_count}", *_format_points(unscaled_specimen.points)]
        if specimen.curves:
            lines.append(f"CURVES={len(specimen.curves)}")
        for curve in unscaled_specimen.curves:
            lines += [f"POINTS={len(curve)}", *_format_points(curve)]
        metadata = {"IMAGE": specimen.image, "ID": specimen.name, "SCALE": specimen.scale}
        lines += [f"{key}={remove_line_breaks(str(value))}" for key, value in metadata.items() if value]
    return "\r\n".join([*lines, ""])


def _format_points(points: Array) -> list[str]:
    # A real point whose coordinates are all -1 is perturbed, so that it is not read back as missing.
    equals_sentinel = (points == -1).all(axis=1, keepdims=True)
    return format_coordinate_lines(points - 1e-12 * equals_sentinel, "-1")
