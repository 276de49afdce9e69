"""`morphwright morph`: a finished shot in which each mesh becomes the next."""

import argparse
from pathlib import Path

from ....core.errors import InputError
from ....core.paths import is_same_file
from ....core.rendering.settings import PictureSettings, ShotSettings
from ..options import (
    Subparsers,
    add_runner_options,
    add_settings_options,
    add_up_axis_option,
    create_runner,
    read_settings,
)
from ..progress import show_terminal_progress
from ..registration_options import add_pins_option
from ..render_options import add_image_options, print_render_outputs, read_image_settings


def add_parser(subparsers: Subparsers) -> None:
    summary = "morph meshes of any topology into each other, as a video, frames or an animated .blend"
    parser = subparsers.add_parser("morph", help=summary, description=summary)
    parser.add_argument(
        "meshes", type=Path, nargs="+", metavar="MESH", help="two or more, in order, or their directory"
    )
    output_help = ".mp4, .png or .ppm frames, or a .blend whose frame range plays the shot"
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=output_help)
    parser.add_argument("--base", type=Path, metavar="MESH", help="the mesh whose topology the shot has")
    add_pins_option(parser, "landmark files named after their meshes, or directories of them")
    add_up_axis_option(parser, "the up axis of every mesh (default: that of each file)")
    add_runner_options(parser)
    add_settings_options(parser, ShotSettings, "shot")
    add_image_options(parser)
    parser.set_defaults(handler=run_morph)


def run_morph(options: argparse.Namespace) -> None:
    from ...files.discovery import expand_mesh_paths
    from ...session import start_blender

    settings = read_settings(options, ShotSettings())
    image_settings = read_image_settings(options, PictureSettings())
    mesh_paths = [path for argument in options.meshes for path in expand_mesh_paths([argument])]
    base_index = options.base and _find_base_index(mesh_paths, options.base)
    start_blender()
    from ...render.shot_files import morph_files

    with create_runner(options) as runner, show_terminal_progress() as progress:
        result = morph_files(
            mesh_paths,
            options.output,
            settings,
            image_settings,
            base=base_index,
            pins=options.pins,
            up=options.up,
            frames=options.frames,
            runner=runner,
            progress=progress,
        )
    for path, fit in zip(mesh_paths, result.fits, strict=True):
        print(f"{path.name}: {fit}")
    print_render_outputs(options.output, result.paths)


def _find_base_index(mesh_paths: list[Path], base_path: Path) -> int:
    for index, path in enumerate(mesh_paths):
        if is_same_file(path, base_path):
            return index
    raise InputError(f"{base_path}: --base must name one of the meshes")
