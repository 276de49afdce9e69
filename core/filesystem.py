"""Atomic writes and output validation: no failure leaves a partial output, and no output overwrites the user's file.

A *named* output is a file whose path the user gave, and replaces any file but an input. Every other output is
*derived*: a file in an output directory, or a side file. It replaces only an unchanged output of an earlier run.
"""

import os
import secrets
import shutil
import time
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from .errors import InputError
from .ownership import (
    DirectoryRecords,
    OutputRecord,
    get_current_producer,
    get_record_path,
    hash_file,
    hash_regular_file,
)
from .paths import FileId, check_not_reserved, get_file_id, replace_file

_FREE_SPACE_PROBE_BYTES = 2**16
# The side file that a format may write beside its main file.
_SIDE_FILE_SUFFIXES = {".obj": ".mtl", ".gltf": ".bin"}
_TEXTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".tga", ".bmp", ".webp", ".exr", ".hdr")
# A named output needs a record only if it could be listed as an input. These formats never are.
_UNRECORDED_SUFFIXES = (
    *_TEXTURE_SUFFIXES,
    *(".npz", ".h5", ".h5.json", ".safetensors", ".html", ".htm", ".mp4", ".ppm", ".svg", ".ps", ".eps", ".view"),
)

_active_staging_directories: set[Path] = set()
_tracked_inputs: ContextVar[dict[FileId, Path]] = ContextVar("tracked_inputs")


class ForeignFileError(InputError):
    """A derived output would replace the user's file at `path`."""

    @classmethod
    def from_path(cls, path: Path, other_count: int = 0) -> "ForeignFileError":
        """Return the error for `path`, which `other_count` more outputs have too."""
        subject = f"it and the other existing outputs ({other_count} more)" if other_count else "it"
        return cls(
            f"{path}: exists, and was not written by Morphwright, has changed since, or is from an earlier release; "
            f"move or delete {subject}, or choose another output"
        )


@contextmanager
def collect_inputs() -> Iterator[dict[FileId, Path]]:
    """Yield the files that the block passes to `track_inputs`, by their ID. No output changes or removes them."""
    inputs: dict[FileId, Path] = {}
    token = _tracked_inputs.set(inputs)
    try:
        yield inputs
    finally:
        _tracked_inputs.reset(token)


def track_inputs(paths: Iterable[Path]) -> dict[FileId, Path]:
    """Add the existing `paths`, such as the textures of a mesh, to those of `collect_inputs`. Return all of them."""
    inputs = _tracked_inputs.get(None)
    inputs = {} if inputs is None else inputs
    inputs |= {get_file_id(path): path.absolute() for path in paths if os.access(path, os.F_OK)}
    return inputs


@contextmanager
def atomic_path(path: Path, *, is_named: bool = True) -> Iterator[Path]:
    """Yield a staging path with the same filename, which replaces `path` only if the block succeeds.

    Files that the block writes beside or below it are side files, which supersede those of the last write of `path`.
    """
    named_files = [path.name] if is_named else []
    with atomic_directory(path.parent, group=path.name, named_files=named_files, error_path=path) as staging_directory:
        yield staging_directory / path.name


@contextmanager
def atomic_directory(
    directory: Path,
    *,
    group: str | None = None,
    source: str = "",
    named_files: Collection[str] = (),
    error_path: Path | None = None,
) -> Iterator[Path]:
    """Yield a staging directory, whose files all move into `directory` if the block succeeds, or else none does.

    Args:
        group: identifies a set of files that supersedes its predecessor: the unchanged files that the last write of
            `group` left in `directory` are removed. Without it, outputs accumulate.
        source: if it is given and equals that of the last write of `group`, the group is extended instead.
        named_files: the filenames of the named outputs. For any other, `ForeignFileError` protects the user's file.
        error_path: the path in the `InputError` that an `OSError` becomes, by default `directory`.
    """
    if _is_staged(directory):
        # An enclosing block moves the files, and reports errors under the user's path.
        directory.mkdir(parents=True, exist_ok=True)
        yield directory
        return
    with _create_staging_directory(directory, error_path or directory) as staging_directory:
        yield staging_directory
        _commit_files(staging_directory, directory, group, source, named_files)


def adopt_output(path: Path) -> None:
    """Record the existing file `path` as if `atomic_path(path, is_named=False)` had written it."""
    record = OutputRecord(get_current_producer(), time.time(), "", {path.name: hash_file(path)})
    with wrap_write_errors(path):
        record.write(get_record_path(path.parent, path.name))


def remove_output(path: Path) -> None:
    """Remove the file that `atomic_path(path, is_named=False)` wrote, and its record, unless it has changed since."""
    with atomic_path(path, is_named=False):
        pass


@contextmanager
def wrap_write_errors(error_path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to an `InputError` that names `error_path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error_path}: cannot be written: {error.strerror or error}") from error


def check_free_space(path: Path) -> None:
    """Raise `OSError` if the file cannot grow. Many Blender writers ignore a full disk, and truncate the file."""
    with path.open("rb+") as file:
        size = file.seek(0, os.SEEK_END)
        file.write(os.urandom(_FREE_SPACE_PROBE_BYTES))  # Zeros would use no space on a compressing filesystem.
        file.truncate(size)


def validate_output_paths(outputs: Iterable[Path], inputs: Iterable[Path], derived: Iterable[Path] = ()) -> None:
    """Raise `InputError` if one of the named `outputs` or of the `derived` outputs must not or cannot be written.

    An output must differ from `inputs` and the other outputs. Call it before the computation, so that none is wasted.
    """
    input_ids = track_inputs(inputs)
    derived_paths = list(derived)
    all_paths = [*outputs, *derived_paths]
    output_keys = set()
    checked_directories = set()
    for output in all_paths:
        check_not_reserved(output)
        if output.parent not in checked_directories:
            checked_directories.add(output.parent)
            with _create_staging_directory(output.parent, output):
                pass
        if output.is_dir():
            raise InputError(f"{output}: is a directory")
        if output.exists() and get_file_id(output) in input_ids:
            raise _create_input_conflict_error(output)
        # Filenames are case-insensitive on Windows and macOS, and normalisation-insensitive on macOS.
        key = unicodedata.normalize("NFC", os.path.abspath(output)).casefold()  # noqa: PTH100
        if key in output_keys:
            raise InputError(f"{output}: would be written twice; give the inputs different names")
        output_keys.add(key)
    side_paths = [
        path.with_suffix(suffix) for path in all_paths if (suffix := _SIDE_FILE_SUFFIXES.get(path.suffix.lower()))
    ]
    if foreign_paths := list(_find_foreign_files([*derived_paths, *side_paths])):
        raise ForeignFileError.from_path(foreign_paths[0], len(foreign_paths) - 1)


def _create_input_conflict_error(path: Path) -> InputError:
    return InputError(f"{path}: is also an input; choose another output")


def _find_foreign_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield those of `paths` that exist, and are not unchanged outputs."""
    get_records = cache(DirectoryRecords)
    for path in paths:
        if os.path.lexists(path) and not _is_staged(path):
            # A file in a subdirectory of the output directory, such as `textures`, is recorded in the latter.
            ancestors = path.parents[:3]
            if not any(get_records(parent).find_owner(path.relative_to(parent).as_posix()) for parent in ancestors):
                yield path


def _is_staged(path: Path) -> bool:
    return not _active_staging_directories.isdisjoint((path, *path.parents))


@contextmanager
def _create_staging_directory(directory: Path, error_path: Path) -> Iterator[Path]:
    """Yield a temporary directory on the filesystem of `directory`, which need not exist. Its parent is private."""
    check_not_reserved(error_path)
    with wrap_write_errors(error_path):
        parent = next((path for path in (directory, *directory.absolute().parents) if path.exists()), directory)
        # On Windows, files from a `tempfile` directory keep its owner-only permissions after they are moved.
        private_directory = parent.absolute() / f".morphwright-{secrets.token_hex(4)}"
        private_directory.mkdir()
        _active_staging_directories.add(private_directory)
        try:
            (private_directory / "new").mkdir()
            yield private_directory / "new"
        finally:
            _active_staging_directories.remove(private_directory)
            shutil.rmtree(private_directory, ignore_errors=True)


def _commit_files(
    staging_directory: Path, directory: Path, group: str | None, source: str, named_files: Collection[str]
) -> None:
    """Move the files of `staging_directory` into `directory`, with their record. See `atomic_directory`."""
    staged_paths = (path for path in staging_directory.rglob("*") if path.is_file())
    names = sorted(path.relative_to(staging_directory).as_posix() for path in staged_paths)
    record_key = "\n".join(names) if group is None else group
    record_path = get_record_path(directory, record_key)
    old_record = OutputRecord.read(record_path)
    old_digests = old_record.digests if old_record else {}
    producer = get_current_producer()
    digests = {
        name: hash_file(staging_directory / name)
        for name in names
        if name not in named_files or (producer and not name.lower().endswith(_UNRECORDED_SUFFIXES))
    }
    retained_digests = old_digests if old_record and source and old_record.source == source else {}
    removed_paths = _find_stale_files(directory, old_digests, [*names, *named_files, *retained_digests])
    # The group's own record answers the common case, without reading the others.
    unverified_paths = [
        directory / name
        for name in names
        if name not in named_files and hash_regular_file(directory / name) != old_digests.get(name)
    ]
    for path in _find_foreign_files(unverified_paths):
        name = path.relative_to(directory).as_posix()
        if not path.is_file() or hash_file(path) != digests.pop(name):
            raise ForeignFileError.from_path(path)
        (staging_directory / name).unlink()  # The user has the same content there, such as the original of a texture.
    moves = {directory / name: staging_directory / name for name in names if name in digests or name in named_files}
    if digests:
        moves[record_path] = get_record_path(staging_directory, record_key)
        created = old_record.created if old_record else time.time()
        OutputRecord(producer, created, source, retained_digests | digests).write(moves[record_path])
    elif old_record:
        removed_paths.append(record_path)
    _move_files(moves, removed_paths, staging_directory.parent)
    for parent in {path.parent for path in removed_paths} - {directory}:
        with suppress(OSError):
            parent.rmdir()


def _find_stale_files(directory: Path, old_digests: dict[str, str], new_names: list[str]) -> list[Path]:
    """Return the unchanged files of a superseded record that are not inputs, and that no remaining file needs."""
    records = DirectoryRecords(directory)
    input_ids = track_inputs([])
    stale_paths = []
    edited_paths = []
    for name in sorted(old_digests.keys() - new_names):
        path = directory / name
        if not path.is_file() or not path.resolve().is_relative_to(directory.resolve()):
            continue
        digest = hash_regular_file(path)
        # A shared file, such as a texture, is listed with the same digest by each group that uses it.
        user_count = sum(record.digests.get(name) == digest for record in records.find_records(name))
        if not digest or digest != old_digests[name]:
            edited_paths.append(path)
        elif user_count == 1 and get_file_id(path) not in input_ids:
            stale_paths.append(path)
    # An edited mesh keeps its side files, which have its stem or are textures.
    kept_stems = {path.stem for path in edited_paths}
    has_edited_mesh = any(path.suffix.lower() not in (*_TEXTURE_SUFFIXES, ".csv") for path in edited_paths)
    kept_suffixes = _TEXTURE_SUFFIXES if has_edited_mesh else ()
    return [path for path in stale_paths if path.stem not in kept_stems and path.suffix.lower() not in kept_suffixes]


def _move_files(sources_by_destination: dict[Path, Path], removed_paths: list[Path], backup_directory: Path) -> None:
    """Move each source to its destination, and `removed_paths` to `backup_directory`. Roll back if one move fails."""
    input_ids = track_inputs([])
    for destination, source in sources_by_destination.items():
        check_not_reserved(destination)
        is_input = destination.is_file() and get_file_id(destination) in input_ids
        if is_input and hash_file(destination) != hash_file(source):
            raise _create_input_conflict_error(destination)
        if destination.is_dir():
            raise InputError(f"{destination}: is a directory")
        with source.open("rb+") as file:
            os.fsync(file.fileno())
    # The last move needs no backup, so a single file is replaced by one atomic rename.
    replaced_paths = filter(os.path.lexists, list(sources_by_destination)[:-1])
    with ExitStack() as rollback:
        for index, path in enumerate([*removed_paths, *replaced_paths]):
            with wrap_write_errors(path):
                replace_file(path, backup_directory / str(index))
            rollback.callback(replace_file, backup_directory / str(index), path)
        for destination, source in sources_by_destination.items():
            with wrap_write_errors(destination):
                destination.parent.mkdir(parents=True, exist_ok=True)
                replace_file(source, destination)
            rollback.callback(destination.unlink)
        rollback.pop_all()
