"""The two `.pts` formats: that of iBUG and menpo for photos, and that of IDAV Landmark for scans."""

import re
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...landmarks.specimens import Specimen
from .lines import (
    NumberedLine,
    format_coordinate_lines,
    get_file_stem,
    parse_coordinates,
    parse_count_line,
    parse_row_values,
    split_numbered_lines,
)

_IDAV_MISSING_VALUE = 9999
_COUNT_LINE_PATTERN = re.compile(r"(?P<ibug_key>n_points\s*:?\s*)?(?P<count>\d+)\s*\{?", re.IGNORECASE)


def parse_pts(path: Path, text: str) -> list[Specimen]:
    lines = [
        (line_number, line)
        for line_number, line in split_numbered_lines(text)
        if line[0] != "#" and line not in ("{", "}")
    ]
    for index, (line_number, line) in enumerate(lines):
        if match := _COUNT_LINE_PATTERN.fullmatch(line):
            point_count = parse_count_line(path, (line_number, match["count"]))
            point_lines = lines[index + 1 :]
            if len(point_lines) != point_count or not point_count:
                raise InputError(
                    f"{path}: has {len(point_lines)} lines of points, and line {line_number} declares {point_count}"
                )
            parse_points = _parse_ibug_points if match["ibug_key"] else _parse_idav_points
            return [parse_points(path, point_lines)]
    raise InputError(f"{path}: has no point count, so it is not a .pts landmark file")


def _parse_ibug_points(path: Path, lines: list[NumberedLine]) -> Specimen:
    if len(parse_row_values(lines[0][1]) or ()) == 3:
        return Specimen(get_file_stem(path), parse_coordinates(path, lines, 3))
    # The file's pixel coordinates are 1-based.
    return Specimen(get_file_stem(path), parse_coordinates(path, lines, 2) - 1, space="top")


def _parse_idav_points(path: Path, lines: list[NumberedLine]) -> Specimen:
    """Parse lines of an optional name, then x, y and z."""
    numbered_tokens = [(line_number, line.split()) for line_number, line in lines]
    coordinate_lines = [(line_number, " ".join(tokens[-3:])) for line_number, tokens in numbered_tokens]
    points = parse_coordinates(path, coordinate_lines, 3)
    points[(points == _IDAV_MISSING_VALUE).all(axis=1)] = np.nan
    names = tuple(" ".join(tokens[:-3]) for _, tokens in numbered_tokens)
    return Specimen(get_file_stem(path), points, names if any(names) else ())


def format_pts(specimen: Specimen) -> str:
    """Return the iBUG format for 2D points, and the IDAV format for 3D points."""
    point_count, dimension_count = specimen.points.shape
    if dimension_count == 2:
        coordinate_lines = format_coordinate_lines(specimen.points + 1, "NaN")
        return "\n".join(["version: 1", f"n_points: {point_count}", "{", *coordinate_lines, "}\n"])
    names = [re.sub(r"\s+|^#|^$", "_", name) for name in specimen.names]
    names = names or [f"S{index:03}" for index in range(point_count)]
    coordinate_lines = format_coordinate_lines(specimen.points, str(_IDAV_MISSING_VALUE))
    point_lines = map(" ".join, zip(names, coordinate_lines, strict=True))
    return "\n".join(["Version 1.0", str(point_count), *point_lines, ""])
