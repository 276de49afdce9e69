"""The options that name one drawing per orthographic view, shared by `sketch fit` and `sketch predict`."""

import argparse
from pathlib import Path

from .....core.errors import InputError

# The viewing direction of each view, with Z up.
VIEW_DIRECTIONS = {"front": "+Y", "side": "-X", "top": "-Z", "back": "-Y", "left": "+X", "bottom": "+Z"}


def add_view_options(parser: argparse.ArgumentParser) -> None:
    for view, direction in VIEW_DIRECTIONS.items():
        parser.add_argument(f"--{view}", type=Path, metavar="IMAGE", help=f"the view along {direction}, if Z is up")


def get_drawing_paths(options: argparse.Namespace) -> dict[str, Path]:
    """Return the image path of each view that was passed. At least one is required."""
    drawing_paths = {view: getattr(options, view) for view in VIEW_DIRECTIONS if getattr(options, view)}
    if not drawing_paths:
        raise InputError("at least one drawing is required, such as --front A.png")
    return drawing_paths
