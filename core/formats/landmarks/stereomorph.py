"""StereoMorph's shape files, `.txt`: tagged blocks of tab-separated values, which are not valid XML."""

import re
from pathlib import Path

from ...arrays import Array
from ...errors import InputError
from ...landmarks.specimens import Specimen
from ..cell_values import parse_number
from .lines import get_file_stem, parse_coordinates, parse_count_line, split_numbered_lines

SIGNATURE_PATTERN = re.compile(r"^\s*<(shapes|landmarks[\w.]*|curves[\w.]*)\s+type=", re.IGNORECASE | re.MULTILINE)
_MATRIX_PATTERN = re.compile(r"<(?P<tag>[^\s<>]+)\s+type=matrix(?P<attributes>[^<>]*)>(?P<body>[^<]*)</", re.IGNORECASE)


def parse_stereomorph(path: Path, text: str) -> list[Specimen]:
    """Parse one specimen: its 3D points, or else its scaled 2D points, or else those in pixels. Curves are outlines."""
    matrices = {match["tag"].lower(): match for match in _MATRIX_PATTERN.finditer(text)}
    suffix = next((suffix for suffix in ("", ".scaled", ".pixel") if f"landmarks{suffix}" in matrices), None)
    if suffix is None or text.lower().count("<shapes") != text.lower().count("</shapes"):
        raise InputError(f"{path}: is truncated, or is a StereoMorph file without a matrix of landmarks")
    names, points = _parse_matrix(path, matrices[f"landmarks{suffix}"])
    curve_list = re.search(rf"<curves{suffix}\s.*?</curves{suffix}>", text, re.IGNORECASE | re.DOTALL)
    curve_matches = _MATRIX_PATTERN.finditer(text, *curve_list.span()) if curve_list else ()
    curves = tuple(_parse_matrix(path, match)[1] for match in curve_matches)
    scale = parse_number(_get_value(text, "scaling")) if suffix == ".scaled" else None
    return [
        Specimen(
            get_file_stem(path),
            points,
            names,
            curves,
            scale=scale if scale and scale > 0 else None,
            space="top" if suffix else "",
        )
    ]


def _get_value(text: str, tag: str) -> str:
    match = re.search(rf"<{tag}\s[^<>]*>([^<]*)</", text, re.IGNORECASE)
    return match[1] if match else ""


def _parse_matrix(path: Path, match: re.Match[str]) -> tuple[tuple[str, ...], Array]:
    """Return the row names, or (), and the (P, D) values of a `_MATRIX_PATTERN` match."""
    attributes = dict(re.findall(r"(\w+)=(\w+)", match["attributes"].lower()))
    first_line_number = match.string.count("\n", 0, match.start("body")) + 1
    row_count, column_count = (
        parse_count_line(path, (first_line_number, attributes.get(name, ""))) for name in ("nrow", "ncol")
    )
    lines = [(first_line_number + number - 1, line) for number, line in split_numbered_lines(match["body"])]
    lines = lines[attributes.get("colnames") == "true" :]
    if len(lines) != row_count or not row_count or column_count not in (2, 3):
        raise InputError(
            f"{path}: line {first_line_number}: expected nrow={row_count} rows of 2 or 3 coordinates in "
            f"{match['tag']}, got {len(lines)} rows of {column_count}"
        )
    if attributes.get("rownames") != "true":
        return (), parse_coordinates(path, lines, column_count)
    rows = [(line_number, line.rsplit(maxsplit=column_count)) for line_number, line in lines]
    coordinate_lines = [(line_number, " ".join(cells[1:])) for line_number, cells in rows]
    return tuple(cells[0] for _, cells in rows), parse_coordinates(path, coordinate_lines, column_count)
