"""File operations whose behaviour differs between operating systems and filesystems."""

import ntpath
import os
import sys
import time
from pathlib import Path

from .errors import InputError

# Windows denies renaming a file while another process, such as a virus scanner or an indexer, has it open.
_RETRY_DELAYS_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)

type FileId = tuple[int, int] | str


def get_file_id(path: Path) -> FileId:
    """Return a key that is equal for all paths of one existing file."""
    status = path.stat()
    # WebDAV and sshfs drives report inode 0 for every file.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(path.resolve())


def is_same_file(path: Path, other_path: Path) -> bool:
    """Return `path.samefile(other_path)`, also on a drive without inode numbers."""
    return get_file_id(path) == get_file_id(other_path)


def replace_file(source_path: Path, destination_path: Path) -> None:
    """Rename `source_path` to `destination_path`, and retry briefly after a sharing violation."""
    for delay in _RETRY_DELAYS_SECONDS:
        try:
            source_path.replace(destination_path)
        except PermissionError:
            time.sleep(delay)
        else:
            return
    source_path.replace(destination_path)


def check_not_reserved(path: Path) -> None:
    """Raise `InputError` on Windows if `path` has a device name, such as `CON`, or an invalid character."""
    if sys.platform == "win32" and ntpath.isreserved(path):
        raise InputError(f"{path}: is a reserved name on Windows; choose another output")
