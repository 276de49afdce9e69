"""`morphwright levels`: decimate a mesh to levels of detail."""

import argparse
from pathlib import Path

from ....core.settings import WarpSettings
from ..options import Subparsers, add_format_option, parse_positive_int, read_format_suffix
from ..progress import show_terminal_progress


def add_parser(subparsers: Subparsers) -> None:
    summary = "write detail levels of a mesh, each with its distance to the original"
    parser = subparsers.add_parser("levels", help=summary)
    parser.add_argument("mesh", type=Path, metavar="MESH")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--cut-level", type=float, metavar="X", help="the maximum distance to the mesh, as a fraction of its diagonal"
    )
    group.add_argument(
        "--faces", type=parse_positive_int, nargs="+", metavar="N", help="write levels with these face counts instead"
    )
    add_format_option(parser)
    parser.set_defaults(handler=run_levels)


def run_levels(options: argparse.Namespace) -> None:
    from ....core.filesystem import atomic_directory, validate_output_paths
    from ....core.geometry.simplify import detail_levels, select_level_face_counts
    from ...files.mesh_writer import MeshWriter
    from ...files.meshes import read_mesh

    cut_level = WarpSettings(cut_level=options.cut_level).cut_level  # Validates the range.
    suffix = read_format_suffix(options)
    mesh = read_mesh(options.mesh)
    max_level_count = 1 + len(select_level_face_counts(len(mesh.faces), options.faces))
    filenames = [f"{options.mesh.stem}_{index}{suffix}" for index in range(max_level_count)]
    validate_output_paths([], [options.mesh], [options.output / filename for filename in filenames])
    with show_terminal_progress() as progress:
        levels = detail_levels(mesh, cut_level, faces=options.faces, progress=progress)
    filenames = filenames[: len(levels)]
    with (
        atomic_directory(options.output, group=f"levels {options.mesh.stem}") as staging_directory,
        MeshWriter() as writer,
    ):
        for filename, level in zip(filenames, levels, strict=True):
            writer.write_mesh(staging_directory / filename, level.mesh)
    print(f"{'level':>5} {'faces':>9} {'distance':>9}  file")
    for index, (filename, level) in enumerate(zip(filenames, levels, strict=True)):
        print(f"{index:5} {len(level.mesh.faces):9} {level.distance:9.6f}  {options.output / filename}")
