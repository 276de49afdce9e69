"""Numbers in table cells, whose points and commas may mark decimals or thousands."""

import re
from collections.abc import Iterable, Sequence

from ..cell_values import MISSING_VALUE_TOKENS, parse_number

# Numbers with thousands separators, keyed by their decimal mark.
_GROUPED_NUMBER_PATTERNS = {
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. '\u2019\xa0\u202f]\d{3})+(,\d+)?"),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, '\u2019\xa0\u202f]\d{3})+(\.\d+)?"),
}
# A number whose only mark (group 1) may be either.
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_INTEGER_PATTERN = re.compile(r"[+-]?\d+")


def is_number_or_missing(cell: str) -> bool:
    patterns = _GROUPED_NUMBER_PATTERNS.values()
    return parse_number(cell) is not None or any(pattern.fullmatch(cell) for pattern in patterns)


def is_number(cell: str) -> bool:
    return cell.lower() not in MISSING_VALUE_TOKENS and is_number_or_missing(cell)


def parse_cell(cell: str, decimal_mark: str) -> float | None:
    """Return the result of `parse_number`, after the thousands separators that go with `decimal_mark` are removed."""
    if _GROUPED_NUMBER_PATTERNS[decimal_mark].fullmatch(cell):
        cell = re.sub(rf"[^\d+\-{decimal_mark}]", "", cell)
    return parse_number(cell)


def find_decimal_mark(cells: Iterable[str]) -> str:
    """Return the decimal mark of the first of `cells` that is a number with only one of the two marks, or ""."""
    for cell in cells:
        if ("." in cell or "," in cell) and not _AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell) and is_number(cell):
            grouped_marks = (mark for mark, pattern in _GROUPED_NUMBER_PATTERNS.items() if pattern.fullmatch(cell))
            return next(grouped_marks, "." if "." in cell else ",")
    return ""


def infer_decimal_mark(cells: Sequence[str], separator: str) -> str:
    """Return the decimal mark of a column for which `find_decimal_mark` finds none, or "" if it is ambiguous."""
    marked_cells = list(filter(_AMBIGUOUS_NUMBER_PATTERN.fullmatch, cells))
    marks = {cell[-4] for cell in marked_cells}
    if not marks:
        return "."
    mark = marks.pop()
    if marks or (mark == "," and separator != ";"):
        return ""
    if separator == ",":
        return mark
    has_integers = any(map(_INTEGER_PATTERN.fullmatch, cells))
    # A format that writes 1.200 for 1.2 would also write 950 with three decimals.
    has_trailing_zeros = [cell.endswith("0") for cell in marked_cells]
    if has_integers and any(has_trailing_zeros):
        return ""
    # The locales that separate cells with semicolons separate thousands with points.
    return "" if (separator, mark) == (";", ".") and (has_integers or all(has_trailing_zeros)) else mark


def is_ambiguous_number(cell: str) -> bool:
    return bool(_AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell))
