"""`morphwright match`: fit a model's pose and coefficients to targets."""

import argparse
import csv
from dataclasses import replace
from pathlib import Path

from ..options import Subparsers, add_format_option, add_runner_options, create_runner, read_format_suffix
from ..progress import show_terminal_progress
from ..registration_options import add_pins_option

_COEFFICIENTS_FILENAME = "coefficients.csv"
_POSES_FILENAME = "poses.csv"
_OUTPUT_GROUP = "match"


def add_parser(subparsers: Subparsers) -> None:
    summary = "fit a model's pose and slider values to each target, and complete its missing regions"
    parser = subparsers.add_parser("match", help=summary, description=summary)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument(
        "targets",
        type=Path,
        nargs="+",
        metavar="TARGET",
        help="meshes or point clouds, complete or partial, or their directory",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help=f"the directory for <target's stem>.ply, {_COEFFICIENTS_FILENAME} and {_POSES_FILENAME}",
    )
    parser.add_argument(
        "--warp",
        action=argparse.BooleanOptionalAction,
        help="then register the fitted shape non-rigidly to the target (default: only for a partial target)",
    )
    parser.add_argument("--no-align", action="store_true", help="the targets are already roughly in the model's frame")
    add_pins_option(parser, "landmark files named after the model or its base and the targets, or directories of them")
    add_format_option(parser)
    add_runner_options(parser)
    parser.set_defaults(handler=run_match)


def run_match(options: argparse.Namespace) -> None:
    from ....core.filesystem import atomic_directory, validate_output_paths
    from ....core.formats.landmarks import list_landmark_files
    from ....core.formats.tables.table import write_table
    from ....core.models.fitting.fit_model import fit_model
    from ....core.models.fitting.shape_space import ShapeSpace
    from ....core.ownership import hash_file
    from ...files.discovery import expand_mesh_paths
    from ...files.examples import MeshFiles
    from ...files.mesh_writer import MeshWriter
    from ...files.model_pins import read_match_pins
    from ...files.models import load_model

    target_paths = expand_mesh_paths(options.targets)
    suffix = read_format_suffix(options)
    filenames = [f"{path.stem}{suffix}" for path in target_paths]
    output_paths = [options.output / filename for filename in (*filenames, _COEFFICIENTS_FILENAME, _POSES_FILENAME)]
    pin_paths = list_landmark_files(options.pins, include_outputs=True)
    validate_output_paths([], [options.model, *target_paths, *pin_paths], output_paths)
    model = load_model(options.model)
    meshes = MeshFiles(target_paths, needs_colours=model.mean.colours is not None)
    model_digest = hash_file(options.model)
    meshes.validate_files()
    space = ShapeSpace.from_model(model)
    model_pins, *target_pins = read_match_pins(model, options.model.name, meshes, options.pins)
    shared_arguments = {"space": space.with_pins(model_pins), "warp": options.warp, "align": not options.no_align}
    coefficient_rows = []
    pose_rows = []
    summary_lines = []
    with (
        create_runner(options) as runner,
        atomic_directory(options.output, group=_OUTPUT_GROUP, source=model_digest) as staging_directory,
        show_terminal_progress() as progress,
        MeshWriter(is_registered=True) as writer,
    ):
        task_arguments = ({"target": replace(mesh, pins=pins)} for mesh, pins in zip(meshes, target_pins, strict=True))
        results = runner.map(fit_model, shared_arguments, task_arguments, len(filenames), progress)
        for path, filename, result in zip(target_paths, filenames, results, strict=True):
            writer.write_mesh(staging_directory / filename, result.mesh)
            coefficient_rows.append([filename, *result.coefficients])
            pose_rows.append([filename, *result.matrix[:3].ravel()])
            summary_lines.append(f"{path.name}: {result}")
        coefficient_header = ["name", *(f"mode {index + 1}" for index in range(len(model.modes)))]
        pose_header = ["name", *(f"m{row}{column}" for row in "123" for column in "1234")]
        for table_name, header, rows in (
            (_COEFFICIENTS_FILENAME, coefficient_header, coefficient_rows),
            (_POSES_FILENAME, pose_header, pose_rows),
        ):
            earlier_rows = _read_earlier_rows(options.output / table_name, model_digest, set(filenames))
            write_table(staging_directory / table_name, header, [*earlier_rows, *rows])
    print(*summary_lines, sep="\n")


def _read_earlier_rows(table_path: Path, model_digest: str, new_filenames: set[str]) -> list[list[object]]:
    """Return the rows of the meshes that earlier runs with the same model left beside `table_path`."""
    from ....core.formats.tables.rows import unescape_cell
    from ....core.ownership import OutputRecord, get_record_path, hash_regular_file

    record = OutputRecord.read(get_record_path(table_path.parent, _OUTPUT_GROUP))
    if not record or record.source != model_digest or hash_regular_file(table_path) != record.digests[table_path.name]:
        return []
    with table_path.open(encoding="utf-8", newline="") as file:
        rows_by_filename = {unescape_cell(name): values for name, *values in list(csv.reader(file))[1:]}
    return [
        [filename, *map(float, values)]
        for filename, values in rows_by_filename.items()
        if filename not in new_filenames
        and hash_regular_file(table_path.with_name(filename)) == record.digests.get(filename)
    ]
