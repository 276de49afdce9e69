"""Reading and writing UTF-8 text."""

import io
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from ..errors import InputError
from ..filesystem import atomic_directory, validate_output_paths
from ..ownership import get_current_producer
from .errors import wrap_read_errors

MAX_TEXT_BYTES = 2**29
_MAX_QUOTED_LENGTH = 30
_MARKDOWN_FENCE_PATTERN = re.compile(r"^[ \t]*(```|~~~).*", re.MULTILINE)


def decode_text(data: bytes) -> str:
    """Decode UTF-8 with an optional byte-order mark and universal newlines. Invalid bytes become escapes: `\\xe9`."""
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="backslashreplace").read()


def quote_token(token: str | bytes) -> str:
    """Return `token` shortened and quoted for an error message."""
    text = token if isinstance(token, str) else decode_text(token)
    return repr(text[:_MAX_QUOTED_LENGTH])


def read_text(path: Path) -> str:
    """Return the decoded content of `path`. Raise `InputError` if it is blank, binary or over `MAX_TEXT_BYTES`."""
    with wrap_read_errors(path):
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: exceeds the limit of {MAX_TEXT_BYTES >> 20} MB for a text file")
        text = decode_text(path.read_bytes())
    if "\0" in text:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8")
    if not text.strip():
        raise InputError(f"{path}: is empty")
    return text


def read_typed_text(path: Path) -> str:
    """Return `read_text(path)` in Unicode NFC, without what pasting adds: Markdown fences and zero-width characters."""
    text = read_text(path).replace("\N{BYTE ORDER MARK}", "").replace("\N{ZERO WIDTH SPACE}", "")
    if "```" in text or "~~~" in text:
        text = _MARKDOWN_FENCE_PATTERN.sub("", text)
    if not text.strip():
        raise InputError(f"{path}: is empty")
    return unicodedata.normalize("NFC", text)


def write_text(path: Path, text: str) -> None:
    """Write `text` as UTF-8, atomically."""
    write_texts({path: text})


def write_texts(texts: Mapping[Path, str]) -> None:
    """Write the first of `texts`, which the user named, and the others as its side files. See `write_text_outputs`."""
    write_text_outputs({next(iter(texts)): texts})


def write_text_outputs(outputs: Mapping[Path, Mapping[Path, str]], inputs: Iterable[Path] = ()) -> None:
    """Write text files as UTF-8. No file is moved to its destination until all are written, and none replaces `inputs`.

    `outputs` maps each path that the user gave to the texts that it stands for, by path. Those at other paths are
    derived outputs.
    """
    named_paths = [output for output, texts in outputs.items() if output in texts]
    derived_paths = [path for output, texts in outputs.items() for path in texts if path != output]
    validate_output_paths(named_paths, inputs, derived_paths)
    with ExitStack() as stack:
        for output, texts in outputs.items():
            named_files = [output.name] if output in texts else []
            # The user's own data, such as landmarks that were placed by hand, accumulates in a directory.
            group = output.absolute().name if named_files or get_current_producer() else None
            staging_directories: dict[Path, Path] = {}
            for path, text in texts.items():
                if path.parent not in staging_directories:
                    staging = atomic_directory(path.parent, group=group, named_files=named_files, error_path=path)
                    staging_directories[path.parent] = stack.enter_context(staging)
                (staging_directories[path.parent] / path.name).write_text(text, encoding="utf-8", newline="")
