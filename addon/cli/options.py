"""Options that several commands share."""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.settings import get_setting_type

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from ...core.jobs.runners import Runner

type Subparsers = argparse._SubParsersAction[Any]


def parse_positive_int(text: str) -> int:
    """Parse an argument that is a count."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def add_up_axis_option(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument("--up", type=str.upper, choices=("X", "Y", "Z"), help=help_text)


def add_max_faces_option(parser: argparse.ArgumentParser) -> None:
    help_text = "write the model with at most N triangles, chosen to fit all its examples"
    parser.add_argument("--max-faces", type=parse_positive_int, metavar="N", help=help_text)


def add_format_option(parser: argparse.ArgumentParser, help_text: str = "the mesh format, such as obj") -> None:
    parser.add_argument("--format", type=str.lower, default="ply", metavar="SUFFIX", help=f"{help_text} (default: ply)")


def read_format_suffix(options: argparse.Namespace) -> str:
    """Return the validated suffix of `--format`, with its leading dot."""
    from ..files.mesh_writer import WRITE_MESH_SUFFIXES
    from ..files.suffixes import validate_suffix

    return validate_suffix(Path(f"mesh.{options.format.lstrip('.')}"), WRITE_MESH_SUFFIXES)


def format_option_name(destination: str) -> str:
    """Return the option that sets the attribute `destination`, such as `--keep-size` for `keep_size`."""
    return f"--{destination.replace('_', '-')}"


def add_settings_options(parser: argparse.ArgumentParser, settings_class: Any, title: str) -> None:
    """Add a group named `title`, with one option per field of the dataclass `settings_class`."""
    group = parser.add_argument_group(title)
    for field in dataclasses.fields(settings_class):
        value_type = get_setting_type(field)
        keywords: dict[str, Any] = {"type": value_type, "choices": field.metadata.get("choices")}
        if value_type is bool:
            keywords = {"action": argparse.BooleanOptionalAction}
        elif value_type is str:
            keywords["type"] = str.lower
        else:
            keywords["metavar"] = "N" if value_type is int else "X"
        default_text = "" if field.default is None else f" (default: {field.default})"
        group.add_argument(format_option_name(field.name), help=field.metadata["help"] + default_text, **keywords)


def read_settings[Settings: DataclassInstance](options: argparse.Namespace, defaults: Settings) -> Settings:
    """Return `defaults`, overridden by the options of `add_settings_options` that were passed explicitly."""
    values = {field.name: getattr(options, field.name) for field in dataclasses.fields(defaults)}
    overrides = {name: value for name, value in values.items() if value is not None}
    return dataclasses.replace(defaults, **overrides)


def add_runner_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--jobs",
        type=parse_positive_int,
        metavar="N",
        help="use N processes (default: one for each core, if the job repays them and they fit in memory)",
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="use the workers of this Dask scheduler")


def create_runner(options: argparse.Namespace) -> "Runner":
    """Return the runner that `--jobs` or `--scheduler` selects."""
    from ...core.jobs.cluster import ClusterRunner
    from ...core.jobs.runners import local_runner

    return local_runner(options.jobs) if options.scheduler is None else ClusterRunner(options.scheduler)
