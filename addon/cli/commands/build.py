"""`morphwright build`: learn a model from example meshes."""

import argparse
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from ....core.errors import InputError
from ....core.limits import check_model_size
from ....core.paths import is_same_file
from ....core.settings import BuildSettings
from ..options import (
    Subparsers,
    add_max_faces_option,
    add_settings_options,
    add_up_axis_option,
    create_runner,
    read_settings,
)
from ..progress import show_terminal_progress
from ..registration_options import add_registration_options, list_registration_inputs, read_controls, read_warp_settings

if TYPE_CHECKING:
    from ....core.models.model import MorphableModel


def add_parser(subparsers: Subparsers) -> None:
    summary = "learn a model with sliders from examples of any topology"
    parser = subparsers.add_parser("build", help=summary, description=summary)
    parser.add_argument(
        "examples",
        type=Path,
        nargs="+",
        metavar="EXAMPLE",
        help="mesh files in any pose, their directory, or a bootmodel file",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="MODEL",
        help="a .blend or .npz file, or morph targets in a .glb, .fbx or .usdz file",
    )
    parser.add_argument("--base", type=Path, metavar="FILE", help="the example that defines the model's topology")
    parser.add_argument(
        "--registered",
        type=Path,
        metavar="DIR",
        help="also write the base registered to each example; implies --no-refine",
    )
    add_up_axis_option(parser, "the base's up axis (default: that of its file format)")
    parser.add_argument(
        "--resume",
        action="store_true",
        help="reuse the valid registrations of a checkpoint or of MODEL, and keep what was added to MODEL",
    )
    add_max_faces_option(parser)
    add_settings_options(parser, BuildSettings, "model")
    add_registration_options(parser)
    parser.set_defaults(handler=run_build)


def run_build(options: argparse.Namespace) -> None:
    from ....core.filesystem import adopt_output, atomic_directory, remove_output, validate_output_paths
    from ....core.formats.xdraw.parameters import read_warp_parameters
    from ....core.geometry.rest_pose import restore_rest_pose
    from ....core.models.build import build_model
    from ....core.models.checkpoint import find_saved_base
    from ....core.models.reference import select_reference
    from ...files.discovery import expand_mesh_paths
    from ...files.examples import MeshFiles
    from ...files.mesh_writer import MeshWriter
    from ...files.meshes import up_axis
    from ...files.models import MODEL_SUFFIXES
    from ...files.morph_targets import MORPH_TARGET_SUFFIXES
    from ...files.polygon_budget import use_polygon_budget
    from ...files.registered import REGISTERED_GROUP, get_registered_mesh
    from ...files.suffixes import SCENE_SUFFIXES, validate_suffix
    from ...session import start_blender
    from ...workflows.resume import SavedBuild

    _apply_bootmodel_file(options)
    refine = options.registered is None and (not options.params or read_warp_parameters(options.params).adds_vertices)
    settings = read_settings(options, BuildSettings(refine=refine))
    example_paths, base_index = _include_base(expand_mesh_paths(options.examples), options.base)
    check_model_size(options.output, len(example_paths))
    if validate_suffix(options.output, (*MODEL_SUFFIXES, *MORPH_TARGET_SUFFIXES)) in (".blend", *MORPH_TARGET_SUFFIXES):
        start_blender()  # Fail before the build if Blender cannot start.
    checkpoint_path = options.output.with_name(f"{options.output.name}.unfinished.npz")
    registered_paths = [options.registered / f"{path.stem}.ply" for path in example_paths] if options.registered else []
    # --resume names the checkpoint, which may have been copied without its record. It is validated when it is loaded.
    derived_paths = registered_paths if options.resume else [*registered_paths, checkpoint_path]
    validate_output_paths([options.output], [*example_paths, *list_registration_inputs(options)], derived_paths)
    weights_path = options.mask or options.stiffness_map
    if base_index is None and weights_path:
        raise InputError(f"{weights_path}: per-vertex weights apply to one example; name it with --base")

    output = options.output
    saved_build = SavedBuild.from_files(output, checkpoint_path) if options.resume else SavedBuild(output)
    if options.resume and checkpoint_path.exists():
        adopt_output(checkpoint_path)
    staging = atomic_directory(options.registered, group=REGISTERED_GROUP) if registered_paths else nullcontext(Path())
    with (
        create_runner(options) as runner,
        staging as staging_directory,
        show_terminal_progress() as progress,
    ):
        meshes = MeshFiles(
            example_paths, options.pins, needs_colours=options.colour_weight != 0, template_index=base_index
        )
        if base_index is None and saved_build.model:
            base_index = find_saved_base(saved_build.model, meshes)
        if base_index is None:
            base_index = select_reference(meshes, [path.suffix.lower() in SCENE_SUFFIXES for path in example_paths])
        saved_build.validate_base(restore_rest_pose(meshes[base_index]))
        check_model_size(options.output, len(example_paths), len(meshes[base_index].vertices))
        meshes.validate_files()
        model = build_model(
            meshes,
            base_index,
            settings,
            read_warp_settings(options, meshes[base_index]),
            read_controls(options, meshes[base_index]),
            options.up or up_axis(example_paths[base_index]),
            progress=progress,
            runner=runner,
            resume=saved_build.model,
            checkpoint=lambda partial_model: _save_checkpoint(checkpoint_path, partial_model),
        )
        with MeshWriter(is_registered=True) as writer:
            for index, path in enumerate(registered_paths):
                writer.write_mesh(staging_directory / path.name, get_registered_mesh(model, index))
        with use_polygon_budget(model, options.max_faces) as model:
            saved_build.save_model(model)
    remove_output(checkpoint_path)
    _print_summary(options.output, model)


def _save_checkpoint(path: Path, model: "MorphableModel") -> None:
    from ....core.filesystem import atomic_path
    from ....core.models.schema import write_model

    with atomic_path(path, is_named=False) as staging_path:
        write_model(staging_path, model)


def _apply_bootmodel_file(options: argparse.Namespace) -> None:
    """If the only EXAMPLE is a bootmodel file, take the examples and the defaults of --params and --base from it."""
    from ....core.formats.xdraw.parameters import PARAMETERS_SUFFIX, read_bootmodel

    if len(options.examples) == 1 and options.examples[0].suffix.lower() == PARAMETERS_SUFFIX:
        bootmodel = read_bootmodel(options.examples[0])
        options.examples = list(bootmodel.surface_paths)
        options.params = options.params or bootmodel.parameters_path
        options.base = options.base or bootmodel.surface_paths[0]


def _include_base(example_paths: list[Path], base_path: Path | None) -> tuple[list[Path], int | None]:
    """Return `example_paths`, with `base_path` prepended if it is absent, and the index of the base."""
    if base_path is None:
        return example_paths, None
    for index, path in enumerate(example_paths):
        if is_same_file(path, base_path):
            return example_paths, index
    return [base_path, *example_paths], 0


def _print_summary(output_path: Path, model: "MorphableModel") -> None:
    from ....core.models.pose import describe_pose_removal

    for index, example in enumerate(model.examples):
        outlier_note = "" if example.included else "; LEFT OUT as unlike the others (--keep-outliers puts it back)"
        print(f"{Path(example.name).name}: {'the base' if index == model.base else example.fit}{outlier_note}")
    vertex_count = len(model.mean.vertices)
    counts = f"{output_path}: {len(model.modes)} sliders, {vertex_count} vertices, {model.included.sum()} examples"
    print("; ".join(filter(None, [counts, describe_pose_removal(model.examples)])))
