"""Reading and writing landmark files, with the format selected by suffix and content."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from ...arguments import validate_arguments, validate_not_empty
from ...errors import InputError
from ...geometry.mesh import Mesh
from ...landmarks.specimens import Landmarks, Specimen, pad_to_3d
from ...ownership import exclude_outputs
from ..tables.names import match_names, sanitise_file_name
from ..text import read_typed_text, write_text_outputs
from . import json_points, meshlab, morphologika, ntsys, pts, slicer, spreadsheet, stereomorph, tps
from .lines import get_file_stem

_PARSERS = {
    ".fcsv": slicer.parse_fcsv,
    ".pts": pts.parse_pts,
    ".pp": meshlab.parse_picked_points,
    ".nts": ntsys.parse_ntsys,
    ".dta": ntsys.parse_ntsys,
}
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".particles")
LANDMARK_SUFFIXES = (".tps", ".json", *_PARSERS, *_TABLE_SUFFIXES)

_COLLECTION_FORMATTERS: dict[str, Callable[[Landmarks], str]] = {
    ".tps": tps.format_tps,
    ".txt": morphologika.format_morphologika,
    ".csv": spreadsheet.format_landmark_table,
}
_SPECIMEN_FORMATTERS = {
    ".mrk.json": slicer.format_markups_json,
    ".fcsv": slicer.format_fcsv,
    ".pp": meshlab.format_picked_points,
    ".pts": pts.format_pts,
}
WRITABLE_LANDMARK_SUFFIXES = (*_COLLECTION_FORMATTERS, *_SPECIMEN_FORMATTERS)


def read_specimens(
    path: str | os.PathLike[str], mesh: Mesh | None = None, *, keep_negatives: bool = False
) -> list[Specimen]:
    """Return the specimens of one file, as stored. Wrap's barycentric points require `mesh`."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in LANDMARK_SUFFIXES:
        raise InputError(f"{path}: is not a landmark file; expected one of the suffixes {', '.join(LANDMARK_SUFFIXES)}")
    text = read_typed_text(path)
    if suffix in _PARSERS:
        return _PARSERS[suffix](path, text)
    if suffix == ".tps" or (suffix == ".txt" and re.search(r"^\s*LM3?\s*=", text, re.IGNORECASE | re.MULTILINE)):
        return tps.parse_tps(path, text, keep_negatives=keep_negatives)
    if suffix == ".txt" and stereomorph.SIGNATURE_PATTERN.search(text):
        return stereomorph.parse_stereomorph(path, text)
    if suffix == ".txt" and morphologika.SIGNATURE_PATTERN.search(text):
        return morphologika.parse_morphologika(path, text)
    if suffix == ".json" or (suffix == ".txt" and text.lstrip()[0] in "[{"):
        return json_points.parse_json_landmarks(path, text, mesh)
    return spreadsheet.read_landmark_table(path)


def list_landmark_files(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], *, include_outputs: bool = False
) -> list[Path]:
    """Return `paths`, with each directory replaced by its sorted, non-hidden landmark files.

    Unless `include_outputs`, results that lie among the user's files are skipped.
    """
    files = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.is_dir():
            files.append(path)
            continue
        directory_files = [
            file
            for file in sorted(path.iterdir())
            if file.suffix.lower() in LANDMARK_SUFFIXES
            and not file.name.startswith(".")
            and not file.name.lower().endswith(".h5.json")
        ]
        if not directory_files:
            raise InputError(f"{path}: contains no landmark files")
        files += directory_files if include_outputs else exclude_outputs(path, directory_files)
    return files


@validate_arguments(paths=validate_not_empty)
def read_landmarks(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    mesh: Mesh | None = None,
    *,
    skip: Collection[str] = (),
    keep_negatives: bool = False,
) -> Landmarks:
    """Read files or directories, in any of the formats, as one collection without the specimens named in `skip`."""
    files = list_landmark_files(paths)
    source_name = str(files[0]) if len(files) == 1 else f"{files[0]} and {len(files) - 1} more"
    specimens_by_file = [read_specimens(file, mesh, keep_negatives=keep_negatives) for file in files]
    name_counts = Counter(specimen.name for file_specimens in specimens_by_file for specimen in file_specimens)
    specimens: list[Specimen] = []
    for file, file_specimens in zip(files, specimens_by_file, strict=True):
        # tpsDig restarts its IDs in each file, so with one file per specimen all are named 0.
        if len(file_specimens) == 1 and name_counts[file_specimens[0].name] > 1:
            specimens.append(replace(file_specimens[0], name=get_file_stem(file)))
        else:
            specimens += file_specimens
    skipped_indices = set()
    for name, indices in zip(skip, match_names(list(skip), [specimen.name for specimen in specimens]), strict=True):
        if not indices:
            raise InputError(f"{source_name}: has no specimen {name}")
        skipped_indices.update(indices)
    specimens = [specimen for index, specimen in enumerate(specimens) if index not in skipped_indices]
    return Landmarks.from_specimens(specimens, source_name)


def format_landmark_files(path: Path, landmarks: Landmarks) -> dict[Path, str]:
    """Return the text of each file that `write_landmarks` writes, keyed by path."""
    suffix = next((suffix for suffix in WRITABLE_LANDMARK_SUFFIXES if path.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise InputError(f"{path}: landmarks are written to the suffixes {', '.join(WRITABLE_LANDMARK_SUFFIXES)}")
    if suffix in _COLLECTION_FORMATTERS:
        return {path: _COLLECTION_FORMATTERS[suffix](landmarks)}
    if len(landmarks.specimens) == 1:
        paths = [path]
    else:
        output_directory = path.parent / path.name[: -len(suffix)]
        paths = [output_directory / f"{name}{suffix}" for name in make_unique_file_names(landmarks.specimen_names)]
    specimens = landmarks.specimens if suffix == ".pts" else map(_pad_specimen_to_3d, landmarks.specimens)
    return dict(zip(paths, map(_SPECIMEN_FORMATTERS[suffix], specimens), strict=True))


def make_unique_file_names(specimen_names: Sequence[str]) -> list[str]:
    """Return portable file names that are unique ignoring case. If any collide, all get a numeric prefix."""
    names = list(map(sanitise_file_name, specimen_names))
    if len({name.casefold() for name in names}) == len(names):
        return names
    digit_count = len(str(len(names)))
    return [f"{index + 1:0{digit_count}}_{name}" for index, name in enumerate(names)]


@validate_arguments()
def write_landmarks(
    path: str | os.PathLike[str], landmarks: Landmarks, inputs: Sequence[str | os.PathLike[str]] = ()
) -> list[Path]:
    """Write the format of the suffix of `path`, atomically, and return the written paths. Never overwrite `inputs`.

    If the format stores one specimen and there are several, `skulls.pp` stands for `skulls/<specimen>.pp`.
    """
    texts = format_landmark_files(Path(path), landmarks)
    write_text_outputs({Path(path): texts}, map(Path, inputs))
    return list(texts)


def _pad_specimen_to_3d(specimen: Specimen) -> Specimen:
    return replace(specimen, points=pad_to_3d(specimen.points), curves=tuple(map(pad_to_3d, specimen.curves)))
