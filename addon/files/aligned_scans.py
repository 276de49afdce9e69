"""Export of the examples' original scans, aligned with the model and otherwise unchanged."""

import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from ...core.arguments import validate_arguments
from ...core.errors import InputError
from ...core.filesystem import atomic_directory, validate_output_paths
from ...core.formats.tables.names import match_names
from ...core.formats.tables.table import write_table
from ...core.geometry.mesh import Mesh
from ...core.geometry.provenance import SourceFeature
from ...core.geometry.similarity import Similarity
from ...core.models.example import get_example_label
from ...core.models.model import MorphableModel
from ...core.models.scan_alignment import align_scan, check_scan_matches, compute_scan_transform
from ...core.notices import report_notice
from ...core.ownership import use_producer
from ...core.progress import ProgressCallback, Status, ignore_progress
from .discovery import expand_mesh_paths
from .mesh_writer import WRITE_MESH_SUFFIXES, MeshWriter
from .meshes import read_mesh
from .registered import make_example_stems
from .suffixes import validate_suffix

SCANS_GROUP = "scans"
_TRANSFORMS_FILENAME = "transforms.csv"
_MAX_LISTED_NAMES = 5
_SCALE_TOLERANCE = 1e-6


@validate_arguments()
def export_aligned_scans(
    output_directory: str | os.PathLike[str],
    model: MorphableModel,
    scans: Sequence[str | os.PathLike[str]] = (),
    *,
    suffix: str | None = None,
    keep_size: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Write each example's original scan in the model's frame, and a table of the transforms.

    Args:
        scans: files or directories that are named after the examples. The default is the paths of the build.
        suffix: the output format. The default is that of each scan, or PLY if it cannot be written.
        keep_size: whether to keep each scan's size and units, in place of scaling it as the model does.
    """
    output_directory = Path(output_directory)
    scan_paths = find_scan_paths(model, [Path(path) for path in scans])
    validate_output_paths([], scan_paths.values(), list_aligned_scan_paths(output_directory, model, scan_paths, suffix))
    filenames = _make_filenames(model, scan_paths, suffix)
    transforms = {index: compute_scan_transform(model, index, keep_size=keep_size) for index in scan_paths}
    with use_producer("export"), atomic_directory(output_directory, group=SCANS_GROUP) as staging_directory:
        written_count = 0
        for output_suffix in dict.fromkeys(filename.suffix for filename in filenames.values()):
            with MeshWriter() as writer:
                for index in (index for index in filenames if filenames[index].suffix == output_suffix):
                    progress(Status(written_count / len(filenames), "Writing the scans"))
                    scan = _read_scan(scan_paths[index], model, index)
                    aligned_scan = align_scan(model, scan, transforms[index], keep_size=keep_size)
                    writer.write_mesh(staging_directory / filenames[index], aligned_scan)
                    written_count += 1
        _write_transforms(staging_directory / _TRANSFORMS_FILENAME, filenames, scan_paths, transforms)
    _report_transforms(model, filenames, transforms)


def _read_scan(path: Path, model: MorphableModel, index: int) -> Mesh:
    """Return the scan of example `index` as the build read it: a rigged base may have been in its rest pose."""
    scan = read_mesh(path)
    try:
        check_scan_matches(model, index, scan)
    except InputError:
        if index != model.base or not scan.source or SourceFeature.RIG not in scan.source.features:
            raise
        scan = read_mesh(path, at_rest=True)
        check_scan_matches(model, index, scan)
    return scan


def find_scan_paths(model: MorphableModel, scans: Sequence[Path]) -> dict[int, Path]:
    """Return the scan of each example that has one, by index. See `export_aligned_scans` for `scans`."""
    names = [example.name for example in model.examples]
    if not names:
        raise InputError(f"{model.mean.name}: the model has no examples to write")
    if not scans:
        if missing_names := [name for name in names if not Path(name).is_file()]:
            raise InputError(f"{missing_names[0]}: no such file; give the scans or their directory with --from")
        return dict(enumerate(map(Path, names)))
    if missing_paths := [path for path in scans if not path.exists()]:
        raise InputError(f"{missing_paths[0]}: no such file")
    # A directory lists one file for each stem, which may not be the one that the build read.
    filenames = [PureWindowsPath(name).name for name in names]
    same_name_paths = [path / name for path in scans for name in filenames if (path / name).is_file()]
    candidates = list(dict.fromkeys([*same_name_paths, *expand_mesh_paths(scans)]))
    scan_paths = {}
    for index, matches in enumerate(match_names(names, list(map(str, candidates)))):
        paths = [candidates[match] for match in matches]
        paths = [path for path in paths if path.name == filenames[index]] or paths
        if len(paths) > 1:
            raise InputError(f"{names[index]}: matches both {paths[0]} and {paths[1]}; give only one")
        if paths:
            scan_paths[index] = paths[0]
    if not scan_paths:
        raise InputError(f"{scans[0]}: no scan is named after an example, such as {get_example_label(names[0])!r}")
    return scan_paths


def list_aligned_scan_paths(
    output_directory: Path, model: MorphableModel, scan_paths: dict[int, Path], suffix: str | None
) -> list[Path]:
    """Return the paths that `export_aligned_scans` writes, apart from materials and textures."""
    filenames = [*_make_filenames(model, scan_paths, suffix).values(), Path(_TRANSFORMS_FILENAME)]
    return [output_directory / filename for filename in filenames]


def _make_filenames(model: MorphableModel, scan_paths: dict[int, Path], suffix: str | None) -> dict[int, Path]:
    if suffix is not None:
        suffix = validate_suffix(Path(f"scan.{suffix.lstrip('.')}"), WRITE_MESH_SUFFIXES)
    stems = make_example_stems(model)
    filenames = {}
    for index, path in scan_paths.items():
        default_suffix = path.suffix.lower() if path.suffix.lower() in WRITE_MESH_SUFFIXES else ".ply"
        filenames[index] = Path(stems[index] + (suffix or default_suffix))
    return filenames


def _write_transforms(
    path: Path, filenames: dict[int, Path], scan_paths: dict[int, Path], transforms: dict[int, Similarity]
) -> None:
    """Write for each scan the first three rows of the matrix that maps its coordinates to the model's frame."""
    header = ["file", "source", "scale", "mirrored", *(f"m{row}{column}" for row, column in np.ndindex(3, 4))]
    rows = [
        [filenames[index], scan_paths[index], transform.scale, int(transform.is_reflection), *transform.matrix[:3].flat]
        for index, transform in transforms.items()
    ]
    write_table(path, header, rows)


def _report_transforms(model: MorphableModel, filenames: dict[int, Path], transforms: dict[int, Similarity]) -> None:
    """Report the scans that were reflected, scaled or not found."""
    labels = [get_example_label(example.name) for example in model.examples]
    mirrored_names = [str(filenames[index]) for index, transform in transforms.items() if transform.is_reflection]
    scaled_names = [
        str(filenames[index]) for index in transforms if abs(transforms[index].scale - 1) > _SCALE_TOLERANCE
    ]
    missing_names = [label for index, label in enumerate(labels) if index not in filenames]
    for names, message in (
        (mirrored_names, "written as a mirror image, as in the model"),
        (scaled_names, "scaled as in the model; --keep-size keeps each scan's size"),
        (missing_names, "not written, as no scan has that name"),
    ):
        if names:
            remainder = f" and {len(names) - _MAX_LISTED_NAMES} more" if len(names) > _MAX_LISTED_NAMES else ""
            report_notice(f"{', '.join(names[:_MAX_LISTED_NAMES])}{remainder}: {message}")
