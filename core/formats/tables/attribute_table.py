"""A table of example attributes: one column of example names, and one column per attribute."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...landmarks.names import normalise_name
from ...statistics.formula import list_variables, parse_formula
from ..cell_values import MISSING_VALUE_TOKENS, parse_class_labels, parse_number
from .table import Table, read_named_rows

_QUANTITY_PATTERN = re.compile(r"[+-]?\d[\d.,]*\s*(?P<unit>[mck]m|[mk]g|ml|lbs?|years?|yrs?|°C?|%|(?<=\s)[gmlsh])")
SIZE_NAMES = ("size", "csize")
"""In a formula, these are the size of each example, unless an attribute has the name."""


def read_attributes(
    path: Path,
    example_names: Sequence[str],
    columns: Sequence[str] = (),
    categorical_columns: Sequence[str] = (),
    formula: str | None = None,
) -> dict[str, Array]:
    """Return (N,) values for `example_names`, keyed by column name: floats (NaN if missing) or class labels ("").

    `columns` selects the columns; the default is those that `formula` uses, or else all that have a value.
    `categorical_columns` are read as class labels even if they are numeric.
    """
    if not example_names:
        raise InputError(f"{path}: the model has no examples to assign attributes to")
    table = read_named_rows(path, example_names)
    categorical_indices = [_get_column_index(table, name) for name in categorical_columns]
    if columns:
        column_indices = [_get_column_index(table, name) for name in columns] + categorical_indices
    elif formula is not None:
        column_indices, factor_indices = _find_formula_columns(table, formula)
        categorical_indices += factor_indices
    else:
        column_indices = [index for index in range(1, table.column_count) if _get_present_cells(table, index)]
    attributes = {}
    for index in dict.fromkeys(column_indices):
        name = table.column_names[index]
        if name in attributes:
            raise InputError(f"{path}: has two columns named {name!r}")
        if index not in categorical_indices:
            table = _remove_cell_units(table, index)
        cells = _get_present_cells(table, index)
        # A typo in a numeric column must raise an error, not make the column categorical.
        is_numeric = table.is_numeric(index) or 2 * sum(parse_number(cell) is not None for cell in cells) > len(cells)
        if is_numeric and index not in categorical_indices:
            attributes[name] = table.parse_numeric_columns([index])[:, 0]
        else:
            attributes[name] = np.array(parse_class_labels(table.get_column(index)), str)
    if not attributes and formula is None:
        raise InputError(f"{path}: has a column of names, but no attribute columns")
    return attributes


def find_attribute_name(name: str, attribute_names: Sequence[str]) -> str | None:
    """Return the one of `attribute_names` that equals `name`, or else does so after `normalise_name`, or None."""
    if name in attribute_names:
        return name
    return next((other for other in attribute_names if normalise_name(other) == normalise_name(name)), None)


def _find_formula_columns(table: Table, formula: str) -> tuple[list[int], list[int]]:
    """Return the indices of the columns that `formula` uses, and of those that it uses only in `factor()`."""
    column_indices = []
    untransformed_indices = set()
    for variable in list_variables(parse_formula(formula)):
        if normalise_name(variable.name) in SIZE_NAMES and not find_attribute_name(
            variable.name, table.column_names[1:]
        ):
            continue
        index = _get_column_index(table, variable.name)
        column_indices.append(index)
        if variable.transform != "factor":
            untransformed_indices.add(index)
    return column_indices, [index for index in column_indices if index not in untransformed_indices]


def _get_column_index(table: Table, name: str) -> int:
    """Return the index of the attribute column `name`. Column 0 holds the example names, so it does not qualify."""
    attribute_names = table.column_names[1:]
    attribute_name = find_attribute_name(name, attribute_names)
    if attribute_name is None:
        raise InputError(f"{table.path}: has no column {name!r}; it has {', '.join(map(repr, attribute_names))}")
    if attribute_names.count(attribute_name) > 1:
        raise InputError(f"{table.path}: has two columns named {attribute_name!r}")
    return attribute_names.index(attribute_name) + 1


def _remove_cell_units(table: Table, column_index: int) -> Table:
    """Return `table` without the unit that follows each number in a column. Raise `InputError` if units are mixed."""
    matches = [_QUANTITY_PATTERN.fullmatch(cell) for cell in _get_present_cells(table, column_index)]
    if not matches or not all(matches):
        return table
    units = sorted({match["unit"] for match in matches if match})
    if len(units) > 1:
        raise InputError(
            f"{table.path}: column {table.column_names[column_index]!r} mixes the units {' and '.join(units)}; "
            "use one, or name it with --classes"
        )
    rows = [row.copy() for row in table.rows]
    for row in rows:
        row[column_index] = row[column_index].removesuffix(units[0]).strip()
    return replace(table, rows=rows)


def _get_present_cells(table: Table, column_index: int) -> list[str]:
    return [cell for cell in table.get_column(column_index) if cell.lower() not in MISSING_VALUE_TOKENS]
