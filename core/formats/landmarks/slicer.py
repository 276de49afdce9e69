"""3D Slicer's markups: `.mrk.json` and `.fcsv`."""

import csv
import io
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...landmarks.specimens import Specimen
from ..cell_values import parse_number
from ..tables.rows import unescape_cell
from ..tables.table import format_csv
from .lines import get_file_stem, remove_line_breaks, split_numbered_lines

_SCHEMA_URL = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_FCSV_HEADER_PATTERN = re.compile(r'"?#\s*(?P<key>coordinatesystem|columns)\s*=\s*(?P<value>.*)', re.IGNORECASE)
# Slicer 5 keeps the CR of a file that it read with CR LF, and appends its two undeclared fields after that.
_BROKEN_ROW_PATTERN = re.compile(r"\n+(?=[,;\t]\d[,;\t]\d[ \t]*$)", re.MULTILINE)
_COORDINATE_SYSTEMS = {"0": "RAS", "1": "LPS", "RAS": "RAS", "LPS": "LPS"}
_MILLIMETRES_PER_UNIT = {"um": 1e-3, "cm": 10.0, "m": 1e3}
_POSITION_STATUSES = ("defined", "undefined", "preview", "missing")
_STATUS_UNDEFINED = "0"
_STATUS_DEFINED = "2"


def parse_markups_json(path: Path, document: dict[str, Any]) -> Specimen:
    """Parse point lists as landmarks and curves as outlines, in millimetres.

    If there is no point list, the points of all markups are the landmarks.
    """
    markups = [(markup.get("type"), _parse_markup(path, markup)) for markup in document["markups"]]
    if not markups:
        raise InputError(f"{path}: has no markups")
    space = markups[0][1].space
    markups = [(markup_type, markup.convert_to_space(space)) for markup_type, markup in markups]
    point_lists = [markup for markup_type, markup in markups if markup_type == "Fiducial"]
    point_lists = point_lists or [markup for _, markup in markups]
    curves = tuple(
        np.vstack([markup.points, markup.points[:1]]) if markup_type == "ClosedCurve" else markup.points
        for markup_type, markup in markups
        if markup_type in ("Curve", "ClosedCurve") and markup not in point_lists
    )
    points = np.vstack([markup.points for markup in point_lists])
    names = tuple(name for markup in point_lists for name in markup.names)
    return replace(
        point_lists[0], name=get_file_stem(path), points=points, names=names if any(names) else (), curves=curves
    )


def _parse_markup(path: Path, markup: dict[str, Any]) -> Specimen:
    control_points = markup.get("controlPoints", [])
    points = np.full((len(control_points), 3), np.nan)
    for index, control_point in enumerate(control_points):
        status = control_point.get("positionStatus", "defined").strip().lower()
        if status not in _POSITION_STATUSES:
            raise InputError(f"{path}: expected a positionStatus of {', '.join(_POSITION_STATUSES)}, got {status!r}")
        if status == "defined" and control_point.get("position"):
            points[index] = np.array(control_point["position"], float).reshape(3)
    units = markup.get("coordinateUnits", "mm")
    scale = _MILLIMETRES_PER_UNIT.get(units if isinstance(units, str) else units[0])
    names = tuple(str(control_point.get("label") or "").strip() for control_point in control_points)
    space = _parse_coordinate_system(path, markup.get("coordinateSystem", "LPS"))
    return Specimen("", points * (scale or 1), names, scale=scale, space=space)


def _parse_coordinate_system(path: Path, value: str) -> str:
    space = _COORDINATE_SYSTEMS.get(str(value).upper())
    if space is None:
        raise InputError(f"{path}: expected the coordinate system LPS or RAS, got {value!r}")
    return space


def format_markups_json(specimen: Specimen) -> str:
    space = _COORDINATE_SYSTEMS.get(specimen.space, "LPS")
    markups = [_build_markup("Fiducial", space, specimen.points, specimen.names)]
    markups += [_build_markup("Curve", space, curve) for curve in specimen.curves]
    return json.dumps({"@schema": _SCHEMA_URL, "markups": markups}, indent=2) + "\n"


def _build_markup(markup_type: str, space: str, points: Array, names: tuple[str, ...] = ()) -> dict[str, Any]:
    control_points = [
        {"id": str(index + 1), "label": names[index] if names else str(index + 1)}
        | ({"positionStatus": "undefined"} if np.isnan(point).any() else {"position": point.tolist()})
        for index, point in enumerate(points)
    ]
    return {"type": markup_type, "coordinateSystem": space, "coordinateUnits": "mm", "controlPoints": control_points}


def parse_fcsv(path: Path, text: str) -> list[Specimen]:
    # The Slicer versions that do not declare a coordinate system write RAS.
    space = "RAS"
    column_names = _FCSV_COLUMNS.lower().split(",")
    names = []
    points: list[list[Any]] = []
    for line_number, line in split_numbered_lines(_BROKEN_ROW_PATTERN.sub("", text)):
        if header := _FCSV_HEADER_PATTERN.match(line):
            tokens = re.findall(r"\w+", header["value"].lower()) or [""]
            if header["key"].lower() == "columns":
                column_names = tokens
            else:
                space = _parse_coordinate_system(path, tokens[0])
        elif not line.lstrip('"').startswith("#"):
            cells = _split_fcsv_row(line)
            if not cells and not points:
                continue  # A title line.
            row = dict(zip(column_names, cells, strict=False))
            point = [parse_number(row[axis]) if axis in row else None for axis in "xyz"]
            if None in point:
                raise InputError(f"{path}: line {line_number}: has no numeric x, y and z")
            # Slicer 5 appends the position status and one more field, and declares neither in the header.
            extra_cells = cells[len(column_names) :]
            if len(extra_cells) > 2 or not all(cell.isdecimal() for cell in extra_cells):
                raise InputError(
                    f"{path}: line {line_number}: has more cells than the header; check for decimal commas"
                )
            points.append(point if not extra_cells or extra_cells[0] == _STATUS_DEFINED else [np.nan] * 3)
            names.append(unescape_cell(row.get("label", "")))
    if not points:
        raise InputError(f"{path}: has no points")
    return [Specimen(get_file_stem(path), np.array(points), tuple(names) if any(names) else (), space=space)]


def _split_fcsv_row(line: str) -> list[str]:
    """Return the cells for the first separator that gives more than 3, or []."""
    for separator in ";\t,":
        cells = next(csv.reader(io.StringIO(line), delimiter=separator))
        if len(cells) > 3:
            return [cell.strip() for cell in cells]
    return []


def format_fcsv(specimen: Specimen) -> str:
    rows = []
    for index, point in enumerate(specimen.points):
        label = remove_line_breaks(specimen.names[index]) if specimen.names else index + 1
        status = _STATUS_UNDEFINED if np.isnan(point).any() else _STATUS_DEFINED
        rows.append([index + 1, *np.nan_to_num(point), 0, 0, 0, 1, 1, 1, 0, label, "", "", status, 0])
    space = _COORDINATE_SYSTEMS.get(specimen.space, "LPS")
    preamble = f"# Markups fiducial file version = 5.0\r\n# CoordinateSystem = {space}\r\n# columns = "
    return preamble + format_csv(_FCSV_COLUMNS.split(","), rows)
