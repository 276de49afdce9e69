"""Tables of one value per vertex, such as masks."""

import re
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError
from .table import Table, read_table

_INDEX_HEADER_PATTERN = re.compile(
    r"((vertex|vert|point|node)[\W_]*)?(id|index|idx|number|no\.?|#)?|v|i", re.IGNORECASE
)
_VALUE_COLUMN_NAMES = ("weight", "weights", "mask", "stiffness", "value")


def read_vertex_table(path: Path) -> Array:
    """Return the (V,) values of the column "weight" or else the last numeric one, sorted by any column of indices."""
    table = read_table(path).remove_valueless_rows()
    numeric_columns = table.list_numeric_columns()
    named_index_columns = [
        column for column in numeric_columns if _INDEX_HEADER_PATTERN.fullmatch(table.column_names[column])
    ]
    value_columns = [column for column in numeric_columns if column not in named_index_columns]
    # A column of indices is recognised by its header, or else as a permutation.
    index_columns = named_index_columns or [
        column for column in numeric_columns if len(numeric_columns) > 1 and _is_permutation(table, column)
    ]
    value_columns = [column for column in value_columns if column not in index_columns]
    if not value_columns:
        raise InputError(f"{path}: has no column of values")
    named_value_column = table.find_column(*_VALUE_COLUMN_NAMES)
    values = table.parse_numeric_columns([value_columns[-1] if named_value_column is None else named_value_column])
    return values[_get_row_order(table, index_columns), 0]


def _is_permutation(table: Table, column: int) -> bool:
    """Return whether a column holds consecutive integers in any order."""
    if not table.is_numeric(column):
        return False
    indices = np.sort(table.parse_numeric_columns([column])[:, 0])
    return bool(indices[0] % 1 == 0 and (np.diff(indices) == 1).all())


def _get_row_order(table: Table, index_columns: list[int]) -> Array:
    """Return the (V,) row index of each vertex. A column that only counts the rows yields to another."""
    identity = np.arange(len(table.rows))
    order = identity
    for column in index_columns:
        column_order = np.argsort(table.parse_numeric_columns([column])[:, 0])
        name = table.column_names[column]
        if not _is_permutation(table, column):
            raise InputError(f"{table.path}: its column {name!r} must list each vertex index once")
        if not np.array_equal(column_order, identity):
            if order is not identity and not np.array_equal(order, column_order):
                raise InputError(f"{table.path}: has several columns of vertex indices; remove {name!r} or the other")
            order = column_order
    return order
