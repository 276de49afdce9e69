"""`morphwright sliders`: add named sliders to a model."""

import argparse
from pathlib import Path

from ....core.errors import InputError
from ..attribute_options import add_attribute_options, read_attribute_options
from ..options import Subparsers, parse_positive_int

# As a fraction of the mean shape's diagonal.
_DEFAULT_RADIUS_FRACTION = 0.05


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("sliders", help="add sliders for attributes, measurements and regions to a model")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL", help="the model with its sliders")
    parser.add_argument(
        "--measure",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "QUANTITY"),
        help="a slider for x, y or z (the extent along that axis), area, volume, "
        "or the length along vertex indices such as 12,840",
    )
    add_attribute_options(parser)
    group = parser.add_argument_group("regions")
    group.add_argument(
        "--region",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VERTICES"),
        help="sliders that move only these vertices, such as 12,840, and the surface within --radius of them",
    )
    group.add_argument("--radius", type=float, metavar="X", help="in the model's units (default: 5%% of its diagonal)")
    group.add_argument("--border", type=float, metavar="X", help="the width of a region's falloff")
    group.add_argument(
        "--count", type=parse_positive_int, default=3, metavar="N", help="sliders per region (default: 3)"
    )
    parser.set_defaults(handler=run_sliders)


def run_sliders(options: argparse.Namespace) -> None:
    from ....core.filesystem import validate_output_paths
    from ....core.sliders.attributes import attribute_sliders
    from ....core.sliders.measures import parse_measures, parse_vertex_indices
    from ....core.sliders.regions import region_sliders, region_weights
    from ...files.models import load_model, save_model
    from ...files.suffixes import validate_suffix

    if not (options.attributes or options.measure or options.region):
        raise InputError("one of --attributes, --measure and --region is required (see morphwright sliders --help)")
    validate_suffix(options.output, (".blend", ".npz"))
    validate_output_paths([options.output], filter(None, [options.model, options.attributes]))
    model = load_model(options.model)
    attributes = read_attribute_options(options, model)
    measures = parse_measures(options.measure, model.mean)
    try:
        sliders = attribute_sliders(model, attributes, measures) if attributes or measures else ()
    except InputError as error:
        hint = "; --columns selects the columns to use" if attributes else ""
        raise InputError(f"{options.attributes or options.model}: {error}{hint}") from error
    radius = _DEFAULT_RADIUS_FRACTION * model.mean.diagonal if options.radius is None else options.radius
    for name, index_list in options.region:
        vertex_indices = parse_vertex_indices(index_list, model.mean)
        weights = region_weights(model.mean, vertex_indices, radius, options.border)
        sliders += region_sliders(model, name, weights, options.count)
    save_model(options.output, model.with_sliders(sliders))
    print(*sliders, sep="\n")
