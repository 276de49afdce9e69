"""Formatting of arrays as lines of text, with a single %-format operation per array."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Array


def format_rows(rows: Array, column_formats: str | Sequence[str] = "%.9g") -> str:
    """Return one line per row of (N, D) `rows`. `column_formats` is one %-format for all columns, or D of them."""
    if isinstance(column_formats, str):
        column_formats = [column_formats] * rows.shape[1]
    line_format = " ".join(column_formats) + "\n"
    return (line_format * len(rows)) % tuple(rows.ravel().tolist())


def format_ragged_rows(sizes: Array, values: Array) -> str:
    """Return one line per list of integers. `values` is the concatenation of lists of (N,) `sizes`."""
    line_formats = {size: " ".join(["%d"] * size) + "\n" for size in np.unique(sizes).tolist()}
    return "".join(map(line_formats.__getitem__, sizes.tolist())) % tuple(values.tolist())


def format_counted_lists(sizes: Array, values: Array) -> str:
    """Return the lines of `format_ragged_rows`, each prefixed with the size of its list."""
    return format_ragged_rows(sizes + 1, np.insert(values, np.cumsum(sizes) - sizes, sizes))
