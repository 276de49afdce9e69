"""Options that supply per-example attributes, shared by `sliders` and `report`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import InputError

if TYPE_CHECKING:
    from ...core.arrays import Array
    from ...core.models.model import MorphableModel


def add_attribute_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("attributes")
    group.add_argument("--attributes", type=Path, metavar="CSV", help="a table: each example's name, then its values")
    group.add_argument("--columns", nargs="+", default=(), metavar="NAME", help="use only these columns")
    group.add_argument("--classes", nargs="+", default=(), metavar="NAME", help="numeric columns that are categorical")


def read_attribute_options(
    options: argparse.Namespace, model: "MorphableModel", formula: str | None = None
) -> "dict[str, Array]":
    """Return the selected columns of `--attributes` by name, each with one value per example of `model`.

    Without `--columns`, a `formula` selects the columns that it uses.
    """
    from ...core.formats.tables.attribute_table import read_attributes

    if not options.attributes:
        if options.columns or options.classes:
            raise InputError("--columns and --classes require --attributes")
        return {}
    example_names = [example.name for example in model.examples]
    return read_attributes(options.attributes, example_names, options.columns, options.classes, formula)
