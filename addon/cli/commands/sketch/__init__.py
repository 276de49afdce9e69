"""`morphwright sketch`: the parsers of its actions, and dispatch to their handlers."""

import argparse
from pathlib import Path

from .....core.sketch.reconstruction.presets import TRAINING_PRESETS
from ...options import Subparsers, add_up_axis_option, parse_positive_int
from .views import VIEW_DIRECTIONS, add_view_options


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("sketch", help="reconstruct a shape from drawings or a photo")
    parser.set_defaults(handler=run_sketch)
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    _add_fit_parser(actions)
    _add_photo_parser(actions)
    _add_dataset_parser(actions)
    _add_train_parser(actions)
    _add_predict_parser(actions)


def run_sketch(options: argparse.Namespace) -> None:
    from . import actions

    handlers = {
        "fit": actions.run_fit,
        "photo": actions.run_photo,
        "dataset": actions.run_dataset,
        "train": actions.run_train,
        "predict": actions.run_predict,
    }
    handlers[options.action](options)


def _add_action_parser(
    actions: Subparsers, name: str, summary: str, output_metavar: str, output_help: str
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = actions.add_parser(name, help=summary, description=summary)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar=output_metavar, help=output_help)
    parser.set_defaults(action=name)
    return parser


def _add_fit_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(
        actions, "fit", "fit a model to drawings", "FILE", "a mesh, or a .blend with the sliders set"
    )
    parser.add_argument("model", type=Path, metavar="MODEL")
    add_view_options(parser)
    add_up_axis_option(parser, "the model's axis that is up in the drawings (default: its up axis)")
    parser.add_argument(
        "--bend", action="store_true", help="then deform the mesh to the strokes that the sliders cannot fit"
    )


def _add_photo_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(
        actions, "photo", "fit a model and a camera to a photo", "FILE", "a mesh, or a .blend that includes the camera"
    )
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("photo", type=Path, metavar="PHOTO")
    parser.add_argument("--points", type=Path, required=True, metavar="CSV", help="at least four rows of vertex, x, y")
    parser.add_argument("--outline", type=Path, metavar="IMAGE", help="a mask or tracing, of the photo's size")


def _add_dataset_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(
        actions, "dataset", "generate training data for the network", "DIR", "a directory that contains no samples"
    )
    parser.add_argument("sources", type=Path, nargs="*", metavar="MESH", help="meshes, or directories of them")
    parser.add_argument("--model", type=Path, help="use random instances of this model")
    parser.add_argument("--chairs", action="store_true", help="use generated chairs")
    parser.add_argument(
        "--count", type=parse_positive_int, metavar="N", help="the number of samples (default: one per mesh, or 500)"
    )
    parser.add_argument(
        "--views", nargs="+", choices=VIEW_DIRECTIONS, default=["front", "side"], help="default: front side"
    )
    parser.add_argument(
        "--size", type=parse_positive_int, default=64, metavar="N", help="the map width in pixels (default: 64)"
    )
    parser.add_argument("--seed", type=_parse_seed, default=0, metavar="N", help="the index of the first sample")
    add_up_axis_option(parser, "the up axis of the meshes (default: that of their file format, or of the model)")


def _add_train_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(actions, "train", "train the network", "WEIGHTS", "a .safetensors file")
    parser.add_argument("samples", type=Path, metavar="DIR")
    parser.add_argument("--preset", choices=TRAINING_PRESETS, default="small", help="default: small")
    parser.add_argument("--steps", type=parse_positive_int, metavar="N", help="override the preset's step count")
    parser.add_argument("--resume", action="store_true", help="resume from the checkpoint beside WEIGHTS")


def _add_predict_parser(actions: Subparsers) -> None:
    parser = _add_action_parser(actions, "predict", "predict a mesh from drawings with the network", "FILE", "a mesh")
    parser.add_argument("weights", type=Path, metavar="WEIGHTS")
    add_view_options(parser)
    add_up_axis_option(parser, "the up axis of the result (default: Z, or that of the model)")
    parser.add_argument("--model", type=Path, help="fit this model to the prediction, and write the fitted instance")
    parser.add_argument("--no-refine", action="store_true", help="do not deform the mesh to the drawn lines")


def _parse_seed(text: str) -> int:
    return 0 if text == "0" else parse_positive_int(text)
