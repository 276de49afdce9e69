"""`morphwright posterior`: condition a model on vertex positions."""

import argparse
from pathlib import Path

from ....core.errors import InputError
from ..options import Subparsers


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("posterior", help="condition a model on the positions of selected vertices")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="a model file for the posterior model, or a mesh file for its most likely shape",
    )
    for option, help_text in (
        ("--place", "constrain a vertex to the position X Y Z"),
        ("--pull", "constrain a vertex to the offset X Y Z from the mean"),
    ):
        parser.add_argument(
            option, nargs=4, type=float, action="append", default=[], metavar=("VERTEX", "X", "Y", "Z"), help=help_text
        )
    parser.add_argument(
        "--hold",
        nargs="+",
        type=int,
        action="extend",
        default=[],
        metavar="VERTEX",
        help="constrain these vertices to their mean positions",
    )
    parser.add_argument(
        "--noise", type=float, metavar="X", help="the standard deviation of the constraints, in the model's units"
    )
    parser.set_defaults(handler=run_posterior)


def run_posterior(options: argparse.Namespace) -> None:
    import numpy as np

    from ....core.arrays import compute_norms
    from ....core.filesystem import validate_output_paths
    from ....core.models.posterior import evaluate_at_handles
    from ...files.mesh_writer import WRITE_MESH_SUFFIXES
    from ...files.meshes import write_mesh
    from ...files.models import MODEL_SUFFIXES, load_model, save_model
    from ...files.suffixes import validate_suffix

    # Rows of (vertex, x, y, z): the absolute positions of --place, then offsets from the mean.
    hold_rows = [[vertex_index, 0, 0, 0] for vertex_index in options.hold]
    constraints = np.array([*options.place, *options.pull, *hold_rows], float)
    if not len(constraints) or not np.isfinite(constraints).all() or (constraints[:, 0] % 1).any():
        raise InputError("expected --place, --pull or --hold, with integer vertex indices and finite coordinates")
    suffix = validate_suffix(options.output, tuple(sorted({*MODEL_SUFFIXES, *WRITE_MESH_SUFFIXES})))
    validate_output_paths([options.output], [options.model])
    model = load_model(options.model)
    vertex_indices = constraints[:, 0].astype(int)
    target_positions = constraints[:, 1:]
    mean_positions = evaluate_at_handles(model, vertex_indices)[0]
    absolute_count = len(options.place)
    target_positions[absolute_count:] += mean_positions[absolute_count:]
    posterior = model.posterior(vertex_indices, target_positions, options.noise)
    if suffix in MODEL_SUFFIXES:
        save_model(options.output, posterior)
    else:
        write_mesh(options.output, posterior.mean, is_registered=True)
    max_residual = compute_norms(posterior.mean.vertices[vertex_indices] - target_positions).max()
    max_coefficient = np.abs(model.coefficients(posterior.mean)).max(initial=0)
    print(f"the furthest vertex is off by {max_residual:.3g}; the largest slider is at {max_coefficient:.2f}")
