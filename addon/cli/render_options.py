"""The image options and the summary that `render` and `morph` share."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from ...core.rendering.settings import PictureSettings
from .options import add_settings_options, read_settings


def add_image_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--frames",
        type=_parse_frame_range,
        metavar="FIRST:LAST",
        help="render only this frame range, to divide a sequence between machines",
    )
    parser.add_argument("--size", type=_parse_image_size, metavar="WxH", help="the width and height in pixels")
    add_settings_options(parser, PictureSettings, "image")


def read_image_settings(options: argparse.Namespace, defaults: PictureSettings) -> PictureSettings:
    if options.size:
        options.width, options.height = options.size
    return read_settings(options, defaults)


def print_render_outputs(output_path: Path, written_paths: Sequence[Path]) -> None:
    if not written_paths:
        print(f"These frames are done. {output_path} is made by the run that finds them all.")
    elif len(written_paths) == 1:
        print(written_paths[0])
    else:
        print(f"{len(written_paths)} pictures: {written_paths[0]} to {written_paths[-1]}")


def _parse_frame_range(text: str) -> tuple[int | None, int | None]:
    """Parse `FIRST:LAST`, where an omitted bound gives None, or a single frame number."""
    match = re.fullmatch(r"(\d*):(\d*)|(\d+)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"expected FIRST:LAST, such as 1:50, got {text!r}")
    first = match[3] or match[1]
    last = match[3] or match[2]
    return int(first) if first else None, int(last) if last else None


def _parse_image_size(text: str) -> tuple[int, int]:
    """Parse `WIDTHxHEIGHT`, or the side length of a square."""
    match = re.fullmatch(r"(\d+)(?:[x,:](\d+))?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"expected WIDTHxHEIGHT, such as 1280x720, got {text!r}")
    return int(match[1]), int(match[2] or match[1])
