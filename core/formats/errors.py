"""Parse errors, and the context managers that add the file's path to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError


class ParseError(Exception):
    """Invalid file content. The message holds only the cause; `wrap_read_errors` adds the path."""


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` or a `ParseError` in the block to an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except ParseError as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def open_for_parsing(path: Path) -> Iterator[bytes]:
    """Yield the bytes of the non-empty file `path`, inside `wrap_read_errors`."""
    with wrap_read_errors(path):
        data = path.read_bytes()
        if not data:
            raise ParseError("is empty")
        yield data
