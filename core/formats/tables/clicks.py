"""Tables of correspondences between points of a model and pixels of a photo."""

from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...geometry.mesh import Mesh
from .table import Table, read_table


def read_clicks(path: Path, mean_mesh: Mesh) -> tuple[Array, Array]:
    """Return (N, 3) points on `mean_mesh`, and their (N, 2) pixel coordinates from the photo's top left corner.

    A row is `vertex, x, y`, or five numbers: a 3D position on the mean, then x and y. Text columns are ignored.
    """
    table = read_table(path).remove_valueless_rows()
    column_indices = _find_columns(table)
    values = table.parse_numeric_columns(column_indices)
    if values.shape[1] not in (3, 5):
        raise InputError(
            f"{path}: expected 3 numeric columns (vertex, x, y) or 5 (a position on the mean, x, y), "
            f"got {values.shape[1]}"
        )
    is_incomplete = ~np.isfinite(values).all(axis=1)
    if is_incomplete.any():
        raise InputError(f"{path}: line {table.line_numbers[is_incomplete.argmax()]}: a number is missing")
    if values.shape[1] == 5:
        return values[:, :3], values[:, 3:]
    vertex_indices = values[:, 0]
    vertex_count = len(mean_mesh.vertices)
    is_invalid = (vertex_indices % 1 != 0) | (vertex_indices < 0) | (vertex_indices >= vertex_count)
    if is_invalid.any():
        row_index = is_invalid.argmax()
        raise InputError(
            f"{path}: line {table.line_numbers[row_index]}: expected a vertex index from 0 to {vertex_count - 1}, "
            f"got {vertex_indices[row_index]:.10g}"
        )
    return mean_mesh.vertices[vertex_indices.astype(int)], values[:, 1:]


def _find_columns(table: Table) -> list[int]:
    """Return the columns of the vertex or the position, then those of the pixel: by header, or else in order."""
    numeric_columns = list(filter(table.is_numeric, table.list_numeric_columns()))
    vertex_column = table.find_column("vertex", "vertex index", "vertex_index", "vertex id", "vertex_id")
    x_column, y_column, z_column = (table.find_column(axis, f"{axis} (px)", f"pixel {axis}") for axis in "xyz")
    named_columns = [column for column in (x_column, y_column) if column is not None]
    if vertex_column is not None:
        other_columns = [column for column in numeric_columns if column != vertex_column]
        return [vertex_column, *(named_columns if len(named_columns) == 2 else other_columns)]
    if len(numeric_columns) == 3 and len(named_columns) == 2:
        return [column for column in numeric_columns if column not in named_columns] + named_columns
    if len(numeric_columns) == 5 and z_column is not None and len(named_columns) == 2:
        # The pixel's columns may have the same names, in which case those of the position are adjacent.
        has_repeated_names = [name.lower() for name in table.header].count("x") > 1
        position_columns = [z_column - 2, z_column - 1, z_column] if has_repeated_names else [*named_columns, z_column]
        return position_columns + [column for column in numeric_columns if column not in position_columns]
    return numeric_columns
