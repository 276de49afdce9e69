"""`morphwright wrap`: wrap a production template onto scans, with its shape keys and rig, and bake their textures."""

import argparse
from pathlib import Path

from ....core.wrapping.parameters import DEFAULT_TEXTURE_SIZE
from ..options import Subparsers, create_runner, parse_positive_int
from ..progress import show_terminal_progress
from ..registration_options import add_registration_options, list_registration_inputs, read_controls, read_warp_settings


def add_parser(subparsers: Subparsers) -> None:
    summary = "wrap a template onto scans, keep its shape keys and rig, and bake the scans' textures"
    parser = subparsers.add_parser("wrap", help=summary, description=summary)
    parser.add_argument("template", type=Path, metavar="TEMPLATE")
    parser.add_argument("scans", type=Path, nargs="+", metavar="SCAN", help="meshes, point clouds or their directory")
    output_help = "a .blend or .glb file for one scan, or the directory for <scan's stem>.blend"
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=output_help)
    format_help = "the format in an output directory, such as glb (default: blend)"
    parser.add_argument("--format", type=str.lower, default="blend", metavar="SUFFIX", help=format_help)
    parser.add_argument(
        "--texture-size",
        type=parse_positive_int,
        default=DEFAULT_TEXTURE_SIZE,
        metavar="N",
        help=f"the width and height of each baked map and tile (default: {DEFAULT_TEXTURE_SIZE})",
    )
    parser.add_argument(
        "--curve",
        type=Path,
        nargs="+",
        action="append",
        default=[],
        metavar="FILE",
        help="pin a curve, such as a lid or a lip: a landmark file with its points in order for the template, then one "
        "for each scan. Repeat it for more curves",
    )
    add_registration_options(parser)
    parser.set_defaults(handler=run_wrap)


def run_wrap(options: argparse.Namespace) -> None:
    from ....core.filesystem import track_inputs
    from ...session import start_blender

    start_blender()
    from ...workflows.wrap import WrapFiles

    track_inputs(list_registration_inputs(options))
    files = WrapFiles(options.template, options.scans, options.output, options.format, options.pins, options.curve)
    settings = read_warp_settings(options, files.template.mesh)
    controls = read_controls(options, files.template.mesh)
    with create_runner(options) as runner, show_terminal_progress() as progress:
        fits = files.write_results(settings, controls, options.texture_size, runner, progress)
    for path, fit in zip(files.scan_paths, fits, strict=True):
        print(f"{path.name}: {fit}")
