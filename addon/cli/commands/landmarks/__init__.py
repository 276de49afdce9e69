"""`morphwright landmarks`: the parsers of its actions, and dispatch to their handlers."""

import argparse
from pathlib import Path

from ...options import Subparsers, add_up_axis_option, parse_positive_int

_OUTPUT_FORMATS_HELP = ".tps, .txt (Morphologika), .csv, .mrk.json, .fcsv, .pp or .pts"
_LANDMARK_LIST_HELP = "landmarks, by name or 1-based index, such as 1,5-9,2"


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("landmarks", help="align, model, warp and classify landmark configurations")
    parser.set_defaults(handler=run_landmarks)
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    _add_convert_parser(actions)
    _add_align_parser(actions)
    _add_model_parser(actions)
    _add_warp_parser(actions)
    _add_morph_parser(actions)
    _add_classify_parser(actions)
    _add_carry_parser(actions)


def run_landmarks(options: argparse.Namespace) -> None:
    """Import only the module that implements `options.action`, and call its handler."""
    match options.action:
        case "classify":
            from .classify import run_classify

            handlers = {"classify": run_classify}
        case "warp" | "morph":
            from .warps import run_morph, run_warp

            handlers = {"warp": run_warp, "morph": run_morph}
        case _:
            from .shapes import run_align, run_carry, run_convert, run_model

            handlers = {"convert": run_convert, "align": run_align, "model": run_model, "carry": run_carry}
    handlers[options.action](options)


def _add_action_parser(actions: Subparsers, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = actions.add_parser(name, help=summary, description=summary)
    parser.set_defaults(action=name)
    parser.add_argument(
        "--keep-negatives", action="store_true", help="in tps files, read -1 -1 as a position, not as missing"
    )
    return parser


def _add_output_option(parser: argparse.ArgumentParser, metavar: str, help_text: str, *, required: bool = True) -> None:
    parser.add_argument("-o", "--output", type=Path, required=required, metavar=metavar, help=help_text)


def _add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="landmark files, or directories of them")
    parser.add_argument("--skip", action="append", default=[], metavar="NAME", help="exclude this specimen")
    parser.add_argument(
        "--drop", action="append", default=[], metavar="LIST", help=f"exclude these {_LANDMARK_LIST_HELP}"
    )
    parser.add_argument(
        "--outline-points",
        type=parse_positive_int,
        metavar="N",
        help="add N equally spaced points between landmarks on outlines",
    )
    parser.add_argument(
        "--wireframe",
        action="append",
        default=[],
        metavar="LIST",
        help=f"draw a polyline through these {_LANDMARK_LIST_HELP}",
    )


def _add_reflect_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reflect", action="store_true", help="reflect specimens where that improves the fit")


def _add_superimposition_options(parser: argparse.ArgumentParser) -> None:
    _add_input_options(parser)
    _add_reflect_option(parser)
    parser.add_argument("--keep-mirrored", action="store_true", help="treat a mirror image as a different shape")
    parser.add_argument("--keep-size", action="store_true", help="do not scale the specimens to a common size")
    group = parser.add_argument_group("semi-landmarks")
    group.add_argument(
        "--curve",
        action="append",
        default=[],
        metavar="LIST",
        help=f"slide the interior points of the curve through these {_LANDMARK_LIST_HELP}",
    )
    group.add_argument(
        "--surface", action="append", default=[], metavar="LIST", help="slide these landmarks over the surface"
    )
    group.add_argument(
        "--meshes", type=Path, nargs="+", default=[], metavar="MESH", help="surfaces, named after their specimens"
    )
    group.add_argument(
        "--slide",
        type=str.lower,
        choices=("bending", "procrustes", "none"),
        default="bending",
        help="the criterion that sliding minimises; outline points slide too (default: bending)",
    )


def _add_spline_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--smoothing", type=float, default=0.0, metavar="X", help="0 interpolates exactly (default); 1 is stiff"
    )
    parser.add_argument(
        "--origin",
        type=str.lower,
        choices=("top", "bottom"),
        default="",
        help="the edge of a photo at which y is 0 (default: bottom for tps, else top)",
    )


def _add_convert_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(actions, "convert", "merge landmark files, and write them in another format")
    _add_input_options(parser)
    _add_output_option(parser, "FILE", _OUTPUT_FORMATS_HELP)
    parser.add_argument("--mesh", type=Path, help="the mesh that the points of a Wrap file refer to")
    parser.add_argument("--fill", action="store_true", help="write estimates for missing landmarks")


def _add_align_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(actions, "align", "Procrustes analysis: print centroid sizes and distances to the mean")
    _add_superimposition_options(parser)
    _add_output_option(parser, "FILE", f"the aligned shapes: {_OUTPUT_FORMATS_HELP}", required=False)
    parser.add_argument("--fill", action="store_true", help="write estimates for missing landmarks")
    parser.add_argument("--mean", type=Path, metavar="FILE", help="write the mean shape")
    parser.add_argument("--tangent", type=Path, metavar="CSV", help="write the coordinates in the tangent space")
    parser.add_argument("--distances", type=Path, metavar="CSV", help="write the pairwise Procrustes distances")


def _add_model_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(actions, "model", "build a point distribution model: sliders on a wireframe")
    _add_superimposition_options(parser)
    _add_output_option(parser, "MODEL", ".npz or .blend")
    add_up_axis_option(parser, "default: Y in 2D, Z in 3D")


def _add_warp_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(actions, "warp", "deform a photo, a mesh or points by a thin-plate spline")
    parser.add_argument("source", type=Path, metavar="SOURCE", help="the landmarks before the deformation")
    parser.add_argument("target", type=Path, metavar="TARGET", help="the landmarks after the deformation")
    parser.add_argument("input", type=Path, nargs="?", metavar="INPUT", help="an image, a mesh or a landmark file")
    _add_output_option(parser, "FILE", "the deformed INPUT", required=False)
    parser.add_argument("--grid", type=Path, metavar="SVG", help="draw the deformation grid")
    parser.add_argument("--from", dest="source_name", metavar="NAME", help="the specimen, if SOURCE has several")
    parser.add_argument("--to", dest="target_name", metavar="NAME", help="the specimen, if TARGET has several")
    _add_spline_options(parser)


def _add_morph_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(actions, "morph", "morph one photo into another, as a sequence of images")
    parser.add_argument("photos", type=Path, nargs=2, metavar="PHOTO")
    parser.add_argument(
        "--landmarks",
        type=Path,
        nargs="+",
        required=True,
        metavar="FILE",
        help="one file per photo, or one file whose specimens are named after the photos",
    )
    _add_output_option(parser, "DIR", "the directory for 0001.png, 0002.png and so on")
    parser.add_argument("--frames", type=parse_positive_int, default=24, metavar="N", help="default: 24")
    _add_spline_options(parser)


def _add_classify_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(actions, "classify", "assign shapes, or the examples of a model, to labelled classes")
    _add_input_options(parser)
    _add_reflect_option(parser)
    parser.add_argument("--labels", type=Path, metavar="CSV", help="each specimen's name, then its class")
    parser.add_argument("--column", metavar="NAME", help="the column of class labels, in CSV or else in FILE itself")
    parser.add_argument(
        "--method", type=str.lower, choices=("lda", "bending", "procrustes"), default="lda", help="default: lda"
    )
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--leave-one-out", action="store_true", help="cross-validate on the labelled specimens")
    group.add_argument(
        "--new",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="the files to classify (default: the unlabelled specimens)",
    )
    _add_output_option(parser, "CSV", "write every specimen's ranked classes", required=False)
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="draw the warp from each class to each specimen")


def _add_carry_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(actions, "carry", "transfer landmarks from a model's base to all its examples")
    parser.add_argument("model_file", type=Path, metavar="MODEL")
    parser.add_argument("file", type=Path, metavar="FILE", help="landmarks in the frame of the base example's file")
    _add_output_option(parser, "FILE", _OUTPUT_FORMATS_HELP)
    parser.add_argument("--on-mean", action="store_true", help="the landmarks lie on the model's mean instead")
