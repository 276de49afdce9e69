"""Records of the files that Morphwright wrote, which distinguish them from the user's.

An output directory has a hidden subdirectory with one record per output group, so that concurrent processes need no
lock. A record lists the SHA-256 digest of each file: a file that has changed since belongs to the user.
"""

import hashlib
import json
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Self

from .notices import report_notice

RECORD_DIRECTORY_NAME = ".morphwright"
MODEL_PRODUCER = "model"
"""The producer of model files, which are never examples."""

_RECORD_VERSION = 1
_MAX_REPORTED_NAMES = 5
_current_producer = ContextVar("producer", default="")


@contextmanager
def use_producer(producer: str) -> Iterator[None]:
    """Record the files that the block writes as results of `producer`, such as a command. Also a decorator."""
    token = _current_producer.set(producer)
    try:
        yield
    finally:
        _current_producer.reset(token)


def get_current_producer() -> str:
    """Return the argument of the innermost `use_producer`, or "" if the caller is saving the user's own data."""
    return _current_producer.get()


def hash_file(path: Path) -> str:
    """Return the SHA-256 digest of the content of `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_record_path(directory: Path, group: str) -> Path:
    """Return the path of the record of output `group` in `directory`."""
    key = hashlib.sha256(_normalise_name(group).encode(errors="surrogatepass")).hexdigest()[:16]
    return directory / RECORD_DIRECTORY_NAME / f"{key}.json"


@dataclass(frozen=True)
class OutputRecord:
    """The files of one output group. The field names are the stored keys.

    Attributes:
        producer: see `use_producer`.
        created: when the group was first written, in seconds since the epoch.
        source: identifies what the files were computed from. See `filesystem.atomic_directory`.
        digests: the digest of each file, by its POSIX path relative to the output directory.
    """

    producer: str
    created: float
    source: str
    digests: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Return the record at `path`, or None if it is missing or invalid. Its files then count as the user's."""
        try:
            fields = json.loads(path.read_bytes())
            digests = dict(fields["digests"].items())
            record = cls(str(fields["producer"]), float(fields["created"]), str(fields["source"]), digests)
            return record if fields["version"] == _RECORD_VERSION else None
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None

    def write(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"version": _RECORD_VERSION, **asdict(self)}, indent=1), encoding="ascii")


class DirectoryRecords:
    """The records of `directory`, read on first use. A `name` is a POSIX path relative to `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    @cached_property
    def _entries_by_name(self) -> dict[str, list[tuple[OutputRecord, str]]]:
        entries = defaultdict(list)
        for path in (self.directory / RECORD_DIRECTORY_NAME).glob("*.json"):
            if record := OutputRecord.read(path):
                for name, digest in record.digests.items():
                    entries[_normalise_name(name)].append((record, digest))
        return entries

    def find_records(self, name: str) -> list[OutputRecord]:
        """Return the records that list `name`, whatever its current content."""
        return [record for record, _ in self._entries_by_name.get(_normalise_name(name), ())]

    def find_owner(self, name: str) -> OutputRecord | None:
        """Return a record that lists `name` with its current content, or None if the file is missing or the user's."""
        entries = self._entries_by_name.get(_normalise_name(name))
        digest = entries and hash_regular_file(self.directory / name)
        return next((record for record, recorded_digest in entries or () if digest and digest == recorded_digest), None)


def exclude_outputs(
    directory: Path, paths: Sequence[Path], is_model: Callable[[Path], bool] = lambda _: False
) -> list[Path]:
    """Return those of `paths`, the files of `directory`, that it stands for as an input, and report the others.

    These are the user's files. A directory that has only results was given on purpose, and stands for those of its
    earliest producer, edited or not. Model files come last; `is_model` recognises those without a record.
    """
    records = DirectoryRecords(directory)
    result_records = {}
    unchanged_paths = set()
    for path in paths:
        owner = records.find_owner(path.name)
        record = owner or next(iter(records.find_records(path.name)), None)
        if record and record.producer:
            result_records[path] = record
            if owner:
                unchanged_paths.add(path)
    models = {path for path in unchanged_paths if result_records[path].producer == MODEL_PRODUCER}
    models.update(path for path in paths if path not in unchanged_paths and is_model(path))
    candidates = [path for path in paths if path not in models] or paths
    if any(path not in result_records for path in candidates):
        selected_paths = [path for path in candidates if path not in unchanged_paths]
    else:
        first_record = min(map(result_records.__getitem__, candidates), key=attrgetter("created"), default=None)
        producer = first_record and first_record.producer
        selected_paths = [
            path for path in candidates if path not in unchanged_paths or result_records[path].producer == producer
        ]
    if skipped_names := sorted(path.name for path in set(paths).difference(selected_paths)):
        examples = ", ".join(skipped_names[:_MAX_REPORTED_NAMES])
        if len(skipped_names) > _MAX_REPORTED_NAMES:
            examples += f" and {len(skipped_names) - _MAX_REPORTED_NAMES} more"
        report_notice(f"{directory}: skipped {examples}, which Morphwright wrote; name a file to include it")
    return selected_paths


def hash_regular_file(path: Path) -> str:
    """Return `hash_file(path)`, or "" for a missing file, a directory or a symbolic link."""
    return hash_file(path) if path.is_file() and not path.is_symlink() else ""


def _normalise_name(name: str) -> str:
    """Return the NFC form of `name`, as macOS may list a file in another form than it was created with."""
    return unicodedata.normalize("NFC", name)
