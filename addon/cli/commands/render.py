"""`morphwright render`: render a model, a mesh or a brender script."""

import argparse
import sys
from pathlib import Path

from ....core.errors import InputError
from ....core.rendering.settings import PictureSettings, SequenceSettings
from ..options import Subparsers, add_settings_options, add_up_axis_option, format_option_name, read_settings
from ..progress import show_terminal_progress
from ..render_options import add_image_options, print_render_outputs, read_image_settings


def add_parser(subparsers: Subparsers) -> None:
    summary = "render a model as a video, frames, a contact sheet or a vector drawing"
    parser = subparsers.add_parser("render", help=summary)
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model, a mesh, or a brender script (.render)")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="PATH",
        help=".mp4, .png or .ppm frames, a .svg, .ps or .eps drawing, or a .blend that is ready to render; "
        "for a script, the directory for its images",
    )
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--table", type=Path, metavar="CSV", help="interpolate these rows of slider values")
    group.add_argument("--coefficients", type=float, nargs="*", metavar="X", help="a still, with the first modes at X")
    parser.add_argument(
        "--scene",
        type=Path,
        nargs="?",
        const=True,
        metavar="BLEND",
        help="use the scene, camera and lights of this file, or of MODEL, instead of the studio",
    )
    parser.add_argument("--view", type=Path, metavar="FILE", help="use a saved view (.json or .view)")
    parser.add_argument("--save-view", type=Path, metavar="FILE", help="save the view that was used")
    add_up_axis_option(parser, "the up axis (default: that of the file)")
    add_settings_options(parser, SequenceSettings, "sequence")
    add_image_options(parser)
    parser.set_defaults(handler=run_render)


def run_render(options: argparse.Namespace) -> None:
    is_script = options.model.suffix.lower() == ".render"
    written_paths = _render_script(options) if is_script else _render_model(options)
    print_render_outputs(options.output, written_paths)


def _render_script(options: argparse.Namespace) -> list[Path]:
    from ....core.formats.xdraw.script import read_script
    from ....core.rendering.brender import run_script
    from ...files.meshes import read_mesh

    for destination, value in vars(options).items():
        if value is not None and destination not in ("model", "output", "handler"):
            raise InputError(
                f"{options.model}: {format_option_name(destination)} does not apply to a script, "
                "which defines all its settings"
            )
    with show_terminal_progress() as progress:
        script = read_script(options.model, read_mesh)
        return run_script(script, options.output or Path(), lambda message: print(message, file=sys.stderr), progress)


def _render_model(options: argparse.Namespace) -> list[Path]:
    from ....core.rendering.view_file import read_view
    from ...session import start_blender

    if not options.output:
        raise InputError(f"{options.model}: --output is required, such as -o morph.mp4")
    view, default_image_settings = read_view(options.view) if options.view else (None, PictureSettings())
    sequence_settings = read_settings(options, SequenceSettings())
    image_settings = read_image_settings(options, default_image_settings)
    start_blender()
    from ...render.files import render_file

    with show_terminal_progress() as progress:
        return render_file(
            options.model,
            options.output,
            sequence_settings,
            image_settings,
            table=options.table,
            coefficients=options.coefficients,
            view=view,
            save_view=options.save_view,
            scene=options.model if options.scene is True else options.scene,
            frames=options.frames,
            up=options.up,
            progress=progress,
        )
