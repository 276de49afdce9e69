"""`morphwright export`: write a model, its registered examples or their scans in exchange formats."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from ....core.errors import InputError
from ..options import Subparsers, add_max_faces_option, parse_positive_int
from ..progress import show_terminal_progress


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("export", help="write a model, or its examples, for other programs")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="morph targets (.glb .gltf .fbx .usd .usda .usdc .usdz), Statismo (.h5 .h5.json), .npz or .blend",
    )
    parser.add_argument(
        "--examples",
        action=argparse.BooleanOptionalAction,
        help="write a morph target and a coat per example (default: for up to 32 examples)",
    )
    add_max_faces_option(parser)
    parser.add_argument("--registered", type=Path, metavar="DIR", help="write each example in the model's topology")
    parser.add_argument("--aligned", action="store_true", help="write --registered meshes in the model's frame")
    parser.add_argument("--particles", type=Path, metavar="DIR", help="write ShapeWorks particles")
    parser.add_argument(
        "--points", type=parse_positive_int, metavar="N", help="particles per example (default: all vertices)"
    )
    group = parser.add_argument_group("original scans")
    group.add_argument("--scans", type=Path, metavar="DIR", help="write each example's own scan in the model's frame")
    group.add_argument(
        "--from",
        dest="scan_paths",
        type=Path,
        nargs="+",
        default=(),
        metavar="SCAN",
        help="the scans or their directory (default: the paths that build was given)",
    )
    group.add_argument("--format", metavar="SUFFIX", help="the mesh format, such as obj (default: that of each scan)")
    group.add_argument("--keep-size", action="store_true", help="keep each scan's size and units")
    parser.set_defaults(handler=run_export)


def run_export(options: argparse.Namespace) -> None:
    from ....core.filesystem import atomic_directory, validate_output_paths
    from ....core.formats.model.particles import list_particle_paths
    from ...files.aligned_scans import SCANS_GROUP, export_aligned_scans, find_scan_paths, list_aligned_scan_paths
    from ...files.models import MODEL_SUFFIXES, load_model, save_model
    from ...files.morph_targets import MORPH_TARGET_SUFFIXES, export_model
    from ...files.registered import (
        PARTICLES_GROUP,
        REGISTERED_GROUP,
        export_particles,
        export_registered,
        list_registered_paths,
        make_example_stems,
    )
    from ...files.suffixes import validate_suffix

    output_paths = [path for path in (options.output, options.registered, options.particles, options.scans) if path]
    if not output_paths:
        raise InputError("one of -o, --registered, --particles and --scans is required (see morphwright export --help)")
    if not options.scans and (options.scan_paths or options.format or options.keep_size):
        raise InputError("--from, --format and --keep-size require --scans")
    if options.max_faces and not options.output:
        raise InputError("--max-faces requires -o")
    if options.output:
        validate_suffix(options.output, (*MORPH_TARGET_SUFFIXES, *MODEL_SUFFIXES))
    model = load_model(options.model)
    derived_paths = list_registered_paths(options.registered, model) if options.registered else []
    if options.particles:
        derived_paths += list_particle_paths(options.particles, make_example_stems(model))
    scan_paths = find_scan_paths(model, options.scan_paths) if options.scans else {}
    if options.scans:
        derived_paths += list_aligned_scan_paths(options.scans, model, scan_paths, options.format)
    validate_output_paths(filter(None, [options.output]), [options.model, *scan_paths.values()], derived_paths)
    # The staging directories are committed only after every output has been written.
    with ExitStack() as stack:
        if options.registered:
            registered_directory = stack.enter_context(atomic_directory(options.registered, group=REGISTERED_GROUP))
            export_registered(registered_directory, model, aligned=options.aligned)
        if options.particles:
            particles_directory = stack.enter_context(atomic_directory(options.particles, group=PARTICLES_GROUP))
            export_particles(particles_directory, model, options.points)
        if options.scans:
            scans_directory = stack.enter_context(atomic_directory(options.scans, group=SCANS_GROUP))
            with show_terminal_progress() as progress:
                export_aligned_scans(
                    scans_directory,
                    model,
                    options.scan_paths,
                    suffix=options.format,
                    keep_size=options.keep_size,
                    progress=progress,
                )
        if options.output and options.output.suffix.lower() in MORPH_TARGET_SUFFIXES:
            export_model(options.output, model, examples=options.examples, max_faces=options.max_faces)
        elif options.output:
            save_model(options.output, model, max_faces=options.max_faces)
    print(*output_paths, sep="\n")
