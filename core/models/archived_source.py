"""The entry of a `.npz` model that holds its materials and rig: a `.blend` of the model without sliders."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..filesystem import atomic_path
from ..geometry.provenance import SourceFeature, SourceFile
from ..notices import report_notice
from .model import MorphableModel
from .schema import read_model, write_model

# The comment of this entry lists the `SourceFeature`s.
_ARCHIVE_ENTRY = "source.blend"


def read_model_with_source(path: Path) -> MorphableModel:
    """Return the `.npz` model at `path`. That file is its source, if it holds source data."""
    model = read_model(path)
    return replace(model, mean=model.mean.with_source(describe_archived_source(path)))


def write_model_with_source(path: Path, model: MorphableModel, source: SourceFile | None) -> None:
    """Write a `.npz` model with the data of `source`, if that is a `.npz`. Any other needs Blender, and is reported."""
    if not (source and source.features and source.check_exists()):
        write_model(path, model)
    elif Path(source.path).suffix.lower() == ".npz":
        write_model_with_blend(path, model, read_archived_source(Path(source.path)), source.features)
    else:
        write_model(path, model)
        features = ", ".join(source.features)
        report_notice(f"{path.name}: written without the {features} of {source.path}, which need save_model and bpy")


def write_model_with_blend(
    path: Path, model: MorphableModel, content: bytes, features: tuple[SourceFeature, ...]
) -> None:
    """Write a `.npz` model that also holds the `.blend` `content`, which has `features`."""
    entry = zipfile.ZipInfo(_ARCHIVE_ENTRY)
    entry.comment = ",".join(features).encode()
    with atomic_path(path) as staging_path:
        write_model(staging_path, model)
        with zipfile.ZipFile(staging_path, "a") as archive:
            archive.writestr(entry, content)


def describe_archived_source(path: Path) -> SourceFile | None:
    """Return the `.npz` model at `path` as a source, or None if it holds no source data."""
    with _open_archive(path) as archive:
        if _ARCHIVE_ENTRY not in archive.namelist():
            return None
        names = archive.getinfo(_ARCHIVE_ENTRY).comment.decode(errors="replace").split(",")
    features = tuple(feature for feature in SourceFeature if feature in names)
    return SourceFile(str(path.absolute()), features, is_model=True)


def read_archived_source(path: Path) -> bytes:
    """Return the `.blend` inside the `.npz` model at `path`, which is empty if it has none."""
    with _open_archive(path) as archive:
        return archive.read(_ARCHIVE_ENTRY) if _ARCHIVE_ENTRY in archive.namelist() else b""


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: is truncated, damaged or not a Morphwright model") from error
