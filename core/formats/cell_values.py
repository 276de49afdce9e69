"""Numbers and missing-value tokens in hand-edited text and table cells."""

import math
import re
import unicodedata
from collections.abc import Sequence

from ..landmarks.names import normalise_name

UNKNOWN_CLASS_TOKENS = frozenset({"", "na", "n/a", "#n/a", "nan", "?"})
# The additional tokens are valid class labels: a treatment may be "none", and a test result "-".
MISSING_VALUE_TOKENS = UNKNOWN_CLASS_TOKENS | {"null", "none", "-", "."}

_MAX_CASE_SENSITIVE_LENGTH = 3
# The minus sign and the en dash, and the full-width forms of the plus sign, comma, hyphen and point.
_ASCII_EQUIVALENTS = str.maketrans("\u2212\u2013\uff0b\uff0c\uff0d\uff0e", "--+,-.")
_NUMBER_PATTERN = re.compile(r"[+-]?(\d+([.,]\d+|\.)?|[.,]\d+)([eE][+-]?\d+)?")


def parse_number(text: str) -> float | None:
    """Parse a finite number with a decimal point or comma. Return NaN for a missing value, None for other text."""
    text = text.strip() if text.isascii() else text.strip().translate(_ASCII_EQUIVALENTS)
    if _NUMBER_PATTERN.fullmatch(text):
        value = float(text.replace(",", "."))
        return value if math.isfinite(value) else None
    return math.nan if text.lower() in MISSING_VALUE_TOKENS else None


def parse_class_labels(cells: Sequence[str]) -> list[str]:
    """Return the class label of each cell, or "" if it is unknown. A label takes the spelling of its first occurrence.

    Letter case is ignored, unless it is the only difference between all labels, as in the genotypes AA, Aa and aa.
    """
    labels = ["" if cell.lower() in UNKNOWN_CLASS_TOKENS else cell for cell in cells]
    keys = [normalise_name(unicodedata.normalize("NFKC", label)).removesuffix(".") or label for label in labels]
    distinct_keys = set(keys) - {""}
    if len(distinct_keys) == 1 and len(distinct_keys.pop()) <= _MAX_CASE_SENSITIVE_LENGTH:
        return labels
    spellings: dict[str, str] = {}
    return [spellings.setdefault(key, label) for key, label in zip(keys, labels, strict=True)]
