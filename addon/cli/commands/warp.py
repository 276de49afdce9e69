"""`morphwright warp`: register one template to each of several targets."""

import argparse
from pathlib import Path

from ..options import Subparsers, add_format_option, create_runner, read_format_suffix
from ..progress import show_terminal_progress
from ..registration_options import add_registration_options, list_registration_inputs, read_controls, read_warp_settings


def add_parser(subparsers: Subparsers) -> None:
    summary = "register a template to targets of any topology"
    parser = subparsers.add_parser("warp", help=summary, description=summary)
    parser.add_argument("template", type=Path, metavar="TEMPLATE")
    parser.add_argument(
        "targets", type=Path, nargs="+", metavar="TARGET", help="meshes, point clouds or their directory"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the directory for <target's stem>.ply"
    )
    add_format_option(parser, "the mesh format, such as obj or blend, which keep the template's UVs and materials")
    add_registration_options(parser)
    parser.set_defaults(handler=run_warp)


def run_warp(options: argparse.Namespace) -> None:
    from ....core.filesystem import atomic_directory, validate_output_paths
    from ....core.registration.pipeline import prepare_template, register_target
    from ...files.discovery import expand_mesh_paths
    from ...files.examples import MeshFiles
    from ...files.mesh_writer import MeshWriter
    from ...files.meshes import BLENDER_SUFFIXES
    from ...session import start_blender

    target_paths = expand_mesh_paths(options.targets)
    mesh_paths = [options.template, *target_paths]
    suffix = read_format_suffix(options)
    filenames = [f"{path.stem}{suffix}" for path in target_paths]
    output_paths = [options.output / filename for filename in filenames]
    validate_output_paths([], [*mesh_paths, *list_registration_inputs(options)], output_paths)
    if suffix in BLENDER_SUFFIXES:
        start_blender()  # Fail before the registration if Blender cannot start.
    fit_metrics = []
    with (
        create_runner(options) as runner,
        atomic_directory(options.output) as staging_directory,
        show_terminal_progress() as progress,
        MeshWriter(is_registered=True) as writer,
    ):
        needs_colours = options.colour_weight != 0 and MeshFiles([options.template])[0].colours is not None
        meshes = MeshFiles(mesh_paths, options.pins, needs_colours=needs_colours, template_index=0)
        meshes.validate_files()
        template = prepare_template(
            meshes[0], read_warp_settings(options, meshes[0]), read_controls(options, meshes[0])
        )
        task_arguments = ({"target": meshes[index]} for index in range(1, len(meshes)))
        results = runner.map(register_target, {"template": template}, task_arguments, len(filenames), progress)
        for filename, result in zip(filenames, results, strict=True):
            writer.write_mesh(staging_directory / filename, result.mesh)
            fit_metrics.append(result.fit)
    for path, metrics in zip(target_paths, fit_metrics, strict=True):
        print(f"{path.name}: {metrics}")
