"""`morphwright info`: print a summary of a model."""

import argparse
from pathlib import Path

from ..options import Subparsers


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("info", help="print a model's modes, their variance and each example's fit")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.set_defaults(handler=run_info)


def run_info(options: argparse.Namespace) -> None:
    from ....core.models.summary import summarise_model
    from ...files.models import load_model

    print(summarise_model(load_model(options.model)))
