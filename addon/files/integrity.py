"""Detection of truncated files that a reader would accept, and of write errors that Blender does not report."""

import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...core.errors import InputError
from ...core.filesystem import check_free_space
from ...core.formats.errors import wrap_read_errors
from ...core.formats.image_decoding import open_image
from .obj import check_obj_text

PILLOW_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
"""The suffixes of the files that Pillow verifies and reads."""


def check_not_truncated(path: Path) -> None:
    """Raise `InputError` if `path` is unreadable, empty or detectably truncated."""
    suffix = path.suffix.lower()
    is_complete = _COMPLETENESS_CHECKS.get(suffix)
    with wrap_read_errors(path), path.open("rb") as file:
        data = file.read(-1 if is_complete or suffix == ".obj" else 1)
    if not data:
        raise InputError(f"{path}: is empty")
    if suffix == ".obj":
        check_obj_text(path, data)
    if is_complete and not is_complete(data):
        raise InputError(f"{path}: is truncated or not a valid {path.suffix} file")
    if suffix in PILLOW_SUFFIXES:
        with open_image(path) as image:
            image.verify()


@contextmanager
def detect_write_errors(path: Path) -> Iterator[None]:
    """Raise `OSError` if Blender fails to write `path` in the block, whether or not it reports the failure."""
    try:
        yield
    except RuntimeError as error:
        # Only the exporters written in Python report the cause. The others report the last, possibly unrelated, errno.
        os_messages = re.findall(r"\[Errno \d+\] (.*)", str(error))
        blender_message = str(error).rpartition("Error: ")[2].partition("\n")[0]
        message = os_messages[-1] if os_messages else f"the disk may be full; Blender reports: {blender_message}"
        raise OSError(message) from error
    check_free_space(path)
    # A USDZ is copied from the temporary directory, whose disk may be the full one.
    if path.suffix.lower() == ".usdz" and not zipfile.is_zipfile(path):
        raise OSError(f"no space is left in {tempfile.gettempdir()}")


def _is_complete_jpeg(data: bytes) -> bool:
    """Return whether an end-of-image marker follows the header segments, where a thumbnail may have another.

    Pillow and Blender both accept a truncated JPEG that is padded with zeros.
    """
    offset = 2
    while data[offset : offset + 1] == b"\xff" and data[offset + 1 : offset + 2] != b"\xda":
        offset += 2 + int.from_bytes(data[offset + 2 : offset + 4], "big")
    return data.find(b"\xff\xd9", offset) > 0


_COMPLETENESS_CHECKS: dict[str, Callable[[bytes], bool]] = {
    ".jpg": _is_complete_jpeg,
    ".jpeg": _is_complete_jpeg,
}
