"""The input and output files of classification: the table of class labels, and the ranking images."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError
from ...landmarks.classify import Ranking
from ...progress import ProgressCallback, Status, ignore_progress
from ..cell_values import parse_class_labels
from ..tables.table import read_named_rows
from .files import make_unique_file_names


def read_labels(
    path: Path, specimen_names: Sequence[str], column: str | None = None, *, require_all: bool = False
) -> list[str]:
    """Return the class label of each of `specimen_names`, or "", from `column` or else the column after the names.

    With `require_all`, every specimen must have a row, although its label may be empty.
    """
    table = read_named_rows(path, specimen_names)
    column_index = 1 if column is None else table.find_column(column)
    if column_index is None:
        raise InputError(f"{path}: has no column {column!r}; it has {', '.join(table.column_names)}")
    if column_index >= table.column_count:
        raise InputError(f"{path}: expected two columns: the specimen name, then its class")
    if require_all and 0 in table.line_numbers:
        missing_name = specimen_names[table.line_numbers.index(0)]
        raise InputError(f"{path}: has no row for specimen {missing_name}; add one, even with an empty class")
    return parse_class_labels(table.get_column(column_index))


def render_ranking_svgs(ranking: Ranking, progress: ProgressCallback = ignore_progress) -> dict[str, str]:
    """Return the SVG text of `Ranking.picture` for each specimen, keyed by filename."""
    texts = {}
    for index, name in enumerate(make_unique_file_names(ranking.specimen_names)):
        progress(Status(index / len(ranking.specimen_names), "Drawing"))
        texts[f"{name}.svg"] = ranking.picture(index)
    return texts
