"""Parsing functions common to the 2002 text formats."""

from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

import numpy as np

from ...arrays import Array
from ..errors import ParseError
from ..text import quote_token, read_text

_MAX_MAGNITUDE = 1e15


def read_after_magic(path: Path, magic: str, description: str) -> str:
    """Return the text of `path` after its first token, which must be `magic`. `description` names the format."""
    first_token, *remainder = read_text(path).split(None, 1)
    if first_token.upper() != magic:
        raise ParseError(f"is not {description}: expected {magic} as the first token, got {quote_token(first_token)}")
    return "".join(remainder)


def check_magnitudes(arrays: Iterable[Array], description: str) -> None:
    """Raise a `ParseError` with `description` if a value in `arrays` is NaN or not below `_MAX_MAGNITUDE`."""
    if not all(np.abs(values).max(initial=0) < _MAX_MAGNITUDE for values in arrays):
        raise ParseError(f"has {description} that is NaN or has a magnitude of {_MAX_MAGNITUDE:g} or more")


def parse_path(token: str) -> Path:
    """Parse a path with either directory separator."""
    return Path(PureWindowsPath(token).as_posix())


def find_referenced_file(token: str, source_path: Path) -> Path:
    """Resolve the path `token` against the working directory, as the 2002 tools do, or else that of `source_path`."""
    path = parse_path(token)
    sibling_path = source_path.parent / path
    return sibling_path if not path.exists() and sibling_path.exists() else path
