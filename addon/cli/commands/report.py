"""`morphwright report`: write an HTML report on a model."""

import argparse
from dataclasses import replace
from pathlib import Path

from ..attribute_options import add_attribute_options, read_attribute_options
from ..options import Subparsers, add_up_axis_option, parse_positive_int
from ..progress import show_terminal_progress


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("report", help="write an HTML page of images and statistics on a model")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="PAGE.html",
        help="PAGE-scores.csv and PAGE-anova.csv are written beside it",
    )
    parser.add_argument("--modes", type=parse_positive_int, metavar="N", help="show at most N modes (default: 30)")
    add_up_axis_option(parser, "the up axis in the images")
    add_attribute_options(parser)
    parser.add_argument(
        "--formula",
        metavar="TERMS",
        help='the Procrustes ANOVA, such as "log(size) + species * site" (default: the sum of the attributes)',
    )
    parser.set_defaults(handler=run_report)


def run_report(options: argparse.Namespace) -> None:
    from ....core.filesystem import validate_output_paths
    from ....core.report.page import DEFAULT_MODE_COUNT, list_table_paths, write_report
    from ...files.models import load_model
    from ...files.suffixes import validate_suffix

    validate_suffix(options.output, (".html", ".htm"))
    table_paths = list_table_paths(options.output)
    validate_output_paths([options.output], filter(None, [options.model, options.attributes]), table_paths)
    model = load_model(options.model)
    model = replace(model, up=options.up or model.up)
    attributes = read_attribute_options(options, model, options.formula)
    mode_count = options.modes or DEFAULT_MODE_COUNT
    with show_terminal_progress() as progress:
        write_report(
            options.output, model, attributes, options.model.stem, mode_count, progress, formula=options.formula
        )
    print(options.output)
    if model.examples:
        print(*table_paths, sep="\n")
