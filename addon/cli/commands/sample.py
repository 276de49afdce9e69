"""`morphwright sample`: write instances of a model."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ....core.errors import InputError
from ....core.limits import MAX_VERTICES, check_limit
from ....core.progress import Status
from ..options import Subparsers, add_format_option, parse_positive_int, read_format_suffix
from ..progress import show_terminal_progress

if TYPE_CHECKING:
    from ....core.geometry.mesh import Mesh
    from ....core.models.model import MorphableModel
    from ....core.models.sampling import Sample

_MAX_INSTANCE_COUNT = 100_000
_COEFFICIENTS_FILENAME = "coefficients.csv"
_COAT_COLUMN = "coat"


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("sample", help="write random or specified instances of a model")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="a directory, or one mesh file for all instances",
    )
    group = parser.add_mutually_exclusive_group()
    group.add_argument("-n", "--count", type=parse_positive_int, metavar="N", help="N instances (default: 1)")
    group.add_argument(
        "--coefficients", type=float, nargs="*", metavar="X", help="the first sliders' values; none gives the mean"
    )
    group.add_argument("--table", type=Path, metavar="CSV", help="one instance per row of slider values")
    parser.add_argument("--between", nargs=2, metavar="EXAMPLE", help="interpolate two examples in N equal steps")
    parser.add_argument("--coat", metavar="EXAMPLE", help="give every instance this example's colours and textures")
    parser.add_argument(
        "--part",
        type=_parse_slider_assignment,
        action="append",
        default=[],
        metavar="NAME=SCALE",
        help="show (1) or hide (0) an optional part, such as a spoiler, on every instance",
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")
    parser.add_argument("--spread", type=float, default=1, metavar="X", help="scale random values by X (default: 1)")
    distributions = parser.add_mutually_exclusive_group()
    distributions.add_argument(
        "--distribution",
        choices=("blends", "gaussian"),
        default="auto",
        help="mix two examples, or draw every slider (default: blends, unless the model has many examples)",
    )
    distributions.add_argument(
        "--clusters",
        action="store_const",
        const="clusters",
        dest="distribution",
        help="draw every slider, near the clusters of the examples",
    )
    parser.add_argument("--action", metavar="NAME", help="the one action that rigged instances play (default: all)")
    parser.add_argument(
        "--set",
        type=_parse_slider_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a named slider, in its own units; without --count, on the mean",
    )
    add_format_option(parser)
    parser.set_defaults(handler=run_sample)


def _parse_slider_assignment(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=NUMBER, got {text!r}") from None


def run_sample(options: argparse.Namespace) -> None:
    from ....core.filesystem import atomic_directory, validate_output_paths
    from ....core.models.sampling import list_sample_names
    from ...files.mesh_writer import WRITE_MESH_SUFFIXES, MeshWriter
    from ...files.models import load_model

    instance_count = options.count or 1
    if options.seed < 0:
        raise InputError(f"--seed: expected a non-negative integer, got {options.seed}")
    if instance_count > _MAX_INSTANCE_COUNT:
        raise InputError(f"--count: expected at most {_MAX_INSTANCE_COUNT}, got {instance_count}")
    model = load_model(options.model)
    output_path = options.output
    is_single_file = output_path.suffix.lower() in WRITE_MESH_SUFFIXES and not output_path.is_dir()
    if is_single_file:
        # Drawing the samples takes long, so a refusal precedes it. A table's length is checked below.
        check_limit(output_path, instance_count * len(model.mean.vertices), MAX_VERTICES, "vertices")
    if options.between:
        samples = []
        meshes: Iterator[Mesh] = _interpolate_named_examples(options, model)
    else:
        samples = _select_samples(options, model)
        instance_count = len(samples)
        meshes = (sample.create_mesh(model, dict(options.set)) for sample in samples)
    if options.coat:
        coat_index = _find_example_index(options.coat, options.model, model)
        meshes = (model.apply_coat(mesh, coat_index) for mesh in meshes)
        samples = [replace(sample, coat=coat_index) for sample in samples]
    for name, scale in options.part:
        meshes = map(partial(model.scale_part, name=name, scale=scale), meshes)

    names = list_sample_names(instance_count)
    input_paths = [path for path in (options.model, options.table) if path]
    if is_single_file:
        validate_output_paths([output_path], input_paths)
        check_limit(output_path, instance_count * len(model.mean.vertices), MAX_VERTICES, "vertices")
        with MeshWriter(is_registered=instance_count == 1, action=options.action) as writer:
            if instance_count > 1:
                writer.write_crowd(output_path, dict(zip(names, meshes, strict=True)), floor=model.floor)
            else:
                writer.write_mesh(output_path, next(meshes))
    else:
        suffix = read_format_suffix(options)
        filenames = [name + suffix for name in names]
        table_filenames = [_COEFFICIENTS_FILENAME] if samples else []
        validate_output_paths([], input_paths, [output_path / name for name in (*filenames, *table_filenames)])
        with (
            atomic_directory(output_path, group="sample") as staging_directory,
            show_terminal_progress() as progress,
            MeshWriter(is_registered=True, action=options.action) as writer,
        ):
            for index, mesh in enumerate(meshes):
                progress(Status(index / instance_count, "Writing"))
                writer.write_mesh(staging_directory / filenames[index], mesh)
            if samples:
                _write_sample_table(staging_directory / _COEFFICIENTS_FILENAME, filenames, samples, model)
    print(output_path)


def _select_samples(options: argparse.Namespace, model: "MorphableModel") -> list["Sample"]:
    """Return the samples of --table, of --coefficients, or of a random draw."""
    import numpy as np

    from ....core.models.sampling import Sample, draw_samples

    if options.table:
        return _read_sample_table(options.table, options.model, model)
    if options.coefficients is not None or (options.set and not options.count):
        return [Sample(np.array(options.coefficients or [], float))]
    return draw_samples(
        model, options.count or 1, options.seed, distribution=options.distribution, spread=options.spread
    )


def _write_sample_table(path: Path, filenames: list[str], samples: list["Sample"], model: "MorphableModel") -> None:
    from ....core.formats.tables.table import write_table

    header = ["name", *(f"mode {index + 1}" for index in range(len(samples[0].coefficients)))]
    rows = [[filename, *sample.coefficients] for filename, sample in zip(filenames, samples, strict=True)]
    if any(sample.coat is not None for sample in samples):
        header.append(_COAT_COLUMN)
        for row, sample in zip(rows, samples, strict=True):
            row.append("" if sample.coat is None else model.examples[sample.coat].name)
    write_table(path, header, rows)


def _read_sample_table(path: Path, model_path: Path, model: "MorphableModel") -> list["Sample"]:
    """Return a sample for each row. A column that names an example or a named slider is an error, not a mode."""
    from ....core.formats.tables.table import read_table
    from ....core.models.example import get_example_label
    from ....core.models.sampling import Sample
    from ....core.rendering.sequence import SliderSet, read_slider_table

    mode_count = len(model.modes)
    names = [f"Mode {index + 1}" for index in range(mode_count)]
    names += [slider.name for slider in model.sliders] + [get_example_label(example.name) for example in model.examples]
    values = read_slider_table(path, SliderSet(tuple(names), tuple(model.shares), ()), _MAX_INSTANCE_COUNT)
    for name, column in zip(names[mode_count:], values.T[mode_count:], strict=True):
        if column.any():
            raise InputError(
                f"{path}: column {name!r} is not a mode; use --set for a slider, or --between for examples"
            )
    table = read_table(path)
    coat_column = table.find_column(_COAT_COLUMN)
    coat_names = [""] * len(values) if coat_column is None else table.get_column(coat_column)
    if len(coat_names) != len(values):
        raise InputError(f"{path}: has a column {_COAT_COLUMN!r}, so every row needs a slider value")
    coats = {name: _find_example_index(name, model_path, model) for name in dict.fromkeys(coat_names) if name}
    return [Sample(row[:mode_count], coats.get(name)) for row, name in zip(values, coat_names, strict=True)]


def _interpolate_named_examples(options: argparse.Namespace, model: "MorphableModel") -> Iterator["Mesh"]:
    """Return `--count` meshes that interpolate the two examples of `--between`."""
    from ....core.rendering.interpolation import interpolate_examples

    if options.table or options.set or options.coefficients is not None:
        raise InputError("--between: cannot be combined with --table, --set or --coefficients")
    start_index, end_index = (_find_example_index(name, options.model, model) for name in options.between)
    return interpolate_examples(model, start_index, end_index, options.count or 1)


def _find_example_index(name: str, model_path: Path, model: "MorphableModel") -> int:
    from ....core.formats.tables.names import match_names

    example_names = [example.name for example in model.examples]
    matching_indices = match_names([name], example_names)[0]
    if len(matching_indices) != 1:
        choices = ", ".join(example_names) or "it has none"
        raise InputError(f"{name}: must name one example of {model_path} ({choices})")
    return matching_indices[0]
