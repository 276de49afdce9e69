"""`morphwright demo`: build and illustrate models of generated creatures and birds."""

import argparse
from dataclasses import replace
from pathlib import Path

from ..options import Subparsers, add_runner_options, create_runner
from ..progress import show_terminal_progress

_INTERPOLATED_EXAMPLE_PAIRS = ((0, 3), (1, 2), (2, 5))
_BIRDS_PROGRESS_FRACTION = 0.4
_CONTACT_SHEET_STEMS = ("examples", "modes", "blends", "random")


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "demo", help="build models of generated animals: .blend files with sliders, and images"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    add_runner_options(parser)
    parser.set_defaults(handler=run_demo)


def run_demo(options: argparse.Namespace) -> None:
    from ....core.datasets.birds import BIRDS, create_bird_meshes
    from ....core.filesystem import atomic_directory, validate_output_paths
    from ....core.models.build import build_model
    from ....core.models.sampling import draw_samples
    from ....core.models.summary import summarise_model
    from ....core.progress import make_subprogress
    from ....core.rendering.contact_sheet import build_mode_rows, render_contact_sheet
    from ....core.rendering.interpolation import interpolate_examples
    from ...files.images import write_image
    from ...files.meshes import write_mesh
    from ...files.models import save_model
    from ...installation import format_install_instruction, is_bpy_installed
    from ...session import start_blender

    has_blender = is_bpy_installed()
    if has_blender:
        start_blender()  # Fail before the build if Blender cannot start.
        from ...workflows.demo_creatures import MODEL_FILENAME, list_creature_filenames, write_creature_demo
    filenames = [
        *(f"examples/{bird.name}.ply" for bird in BIRDS),
        *(f"{stem}.png" for stem in _CONTACT_SHEET_STEMS),
        "birds.npz",
        *(["birds.blend", *list_creature_filenames()] if has_blender else []),
    ]
    validate_output_paths([], [], [options.output / filename for filename in filenames])
    with atomic_directory(options.output) as staging_directory:
        birds = create_bird_meshes()
        with show_terminal_progress() as progress, create_runner(options) as runner:
            birds_end = _BIRDS_PROGRESS_FRACTION if has_blender else 1
            model = build_model(birds, runner=runner, progress=make_subprogress(progress, 0, birds_end))
            if has_blender:
                creature_progress = make_subprogress(progress, birds_end, 1)
                creature_model = write_creature_demo(staging_directory, runner, creature_progress)
        for bird in birds:
            write_mesh(staging_directory / "examples" / f"{bird.name}.ply", bird)
        save_model(staging_directory / "birds.npz", model)
        if has_blender:
            save_model(staging_directory / "birds.blend", model)
        column_count = len(birds)
        interpolation_rows = [
            list(interpolate_examples(model, start_index, end_index, column_count))
            for start_index, end_index in _INTERPOLATED_EXAMPLE_PAIRS
        ]
        random_instances = [sample.create_mesh(model) for sample in draw_samples(model, column_count, seed=1)]
        contact_sheets = ([birds], build_mode_rows(model), interpolation_rows, [random_instances])
        for stem, rows in zip(_CONTACT_SHEET_STEMS, contact_sheets, strict=True):
            write_image(staging_directory / f"{stem}.png", render_contact_sheet(rows))
    print(summarise_model(replace(model, settings={})))
    if has_blender:
        print(f"\n{summarise_model(replace(creature_model, settings={}))}")
        print(f"\nOpen {options.output / MODEL_FILENAME} in Blender, move its shape keys and play its animation.")
        print("birds.blend and the pictures lie beside it.")
    else:
        print(f"\nWrote birds.npz, the examples and the images to {options.output}.")
        print(f"birds.blend needs Blender's module bpy, as do the creatures; {format_install_instruction()}")
