"""Options for registration constraints and settings, shared by `warp` and `build`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.settings import WarpSettings
from .options import add_runner_options, add_settings_options, read_settings

if TYPE_CHECKING:
    from ...core.geometry.mesh import Mesh
    from ...core.registration.constraints import Controls


def add_registration_options(parser: argparse.ArgumentParser) -> None:
    add_runner_options(parser)
    group = parser.add_argument_group("constraints (to correct a poor fit)")
    add_pins_option(group, "landmark files named after their meshes, or directories of them")
    group.add_argument(
        "--mask",
        type=Path,
        metavar="FILE",
        help="regions to exclude from the fit: a weight from 0 to 1 per template vertex, "
        "as a table or as the vertex colours of a copy of the template",
    )
    group.add_argument("--stiffness-map", type=Path, metavar="FILE", help="regions to keep stiff, in --mask's format")
    group.add_argument("--params", type=Path, metavar="FILE", help="a warp parameter file of the 2002 tools")
    add_settings_options(parser, WarpSettings, "registration (advanced)")


def add_pins_option(parser: argparse._ActionsContainer, help_text: str) -> None:
    parser.add_argument("--pins", type=Path, nargs="+", default=[], metavar="PATH", help=help_text)


def list_registration_inputs(options: argparse.Namespace) -> list[Path]:
    """Return the input files that the registration options name."""
    from ...core.formats.landmarks import list_landmark_files

    return [
        *list_landmark_files(options.pins, include_outputs=True),
        *filter(None, (options.mask, options.stiffness_map, options.params)),
    ]


def read_warp_settings(options: argparse.Namespace, template: "Mesh") -> WarpSettings:
    """Return the settings of `--params`, or the defaults, overridden by the explicit options."""
    from ...core.formats.xdraw.parameters import read_warp_parameters

    defaults = WarpSettings()
    if options.params:
        defaults = read_warp_parameters(options.params).to_warp_settings(template.vertices)
    return read_settings(options, defaults)


def read_controls(options: argparse.Namespace, template: "Mesh") -> "Controls":
    """Return the per-vertex weights of `--mask` and `--stiffness-map`."""
    from ...core.registration.constraints import Controls
    from ..files.examples import read_vertex_values

    mask = read_vertex_values(options.mask, template) if options.mask else None
    stiffness = read_vertex_values(options.stiffness_map, template) if options.stiffness_map else None
    return Controls(mask, stiffness)
