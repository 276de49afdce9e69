"""The `landmarks` actions on sets of specimens: `convert`, `align`, `model` and `carry`."""

import argparse
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from .....core.errors import InputError
from .....core.filesystem import validate_output_paths
from .....core.formats.landmarks import read_mesh_specimen, write_landmarks
from .....core.formats.landmarks.files import format_landmark_files
from .....core.formats.landmarks.photos import convert_photo_origin
from .....core.formats.landmarks.pins import to_specimen_frame
from .....core.formats.tables.names import match_names
from .....core.formats.tables.table import format_csv
from .....core.geometry.mesh import Mesh
from .....core.landmarks.carry import carry_landmarks, get_reference_mesh
from .....core.landmarks.distribution import point_model
from .....core.landmarks.missing import estimate_missing
from .....core.landmarks.sliding import Sliding
from .....core.landmarks.specimens import Landmarks
from .....core.landmarks.superimpose import Superimposition, distance_matrix, superimpose
from .....core.ownership import use_producer
from ....files.meshes import read_mesh
from ....files.models import MODEL_SUFFIXES, load_model, save_model
from ....files.suffixes import validate_suffix
from ...progress import show_terminal_progress
from .io import get_dropped_indices, list_input_files, load_landmark_inputs, print_note, write_outputs

_PRINTED_MODE_COUNT = 5


def run_convert(options: argparse.Namespace) -> None:
    mesh = read_mesh(options.mesh) if options.mesh else None
    landmarks, _, _ = load_landmark_inputs(options, mesh)
    if options.fill:
        with show_terminal_progress() as progress:
            imputed_shapes = estimate_missing(landmarks, progress=progress)
        specimens = tuple(
            replace(specimen, points=points)
            for specimen, points in zip(landmarks.specimens, imputed_shapes, strict=True)
        )
        landmarks = Landmarks(specimens, landmarks.source)
    input_paths = list_input_files(*options.files, options.mesh)
    input_directories = {path.parent.resolve() for path in input_paths}
    landmarks = convert_photo_origin(landmarks, options.output.suffix, input_directories)
    # A specimen that is converted into another directory is an original there, not a duplicate.
    is_original = len(landmarks.specimens) == 1 and options.output.parent.resolve() not in input_directories
    with use_producer("") if is_original else nullcontext():
        write_landmarks(options.output, landmarks, input_paths)
    print(landmarks)


def run_align(options: argparse.Namespace) -> None:
    superimposition = _superimpose_inputs(options)
    landmarks = superimposition.landmarks
    specimen_names = landmarks.specimen_names
    outputs = []
    if options.output:
        shapes = superimposition.aligned_shapes
        if not options.fill:
            shapes = np.where(superimposition.imputed_mask[..., None], np.nan, shapes)
        outputs.append((options.output, format_landmark_files(options.output, landmarks.with_points(shapes))))
    if options.mean:
        mean_specimen = replace(landmarks.specimens[0], name="mean", labels={})
        mean_landmarks = Landmarks((mean_specimen,)).with_points(superimposition.mean[None])
        outputs.append((options.mean, format_landmark_files(options.mean, mean_landmarks)))
    if options.tangent:
        axis_names = "xyz"[: superimposition.mean.shape[1]]
        column_names = [f"{name} {axis}" for name in landmarks.landmark_names for axis in axis_names]
        rows = ([name, *row] for name, row in zip(specimen_names, superimposition.tangent.tolist(), strict=True))
        outputs.append((options.tangent, {options.tangent: format_csv(["specimen", *column_names], rows)}))
    if options.distances:
        with show_terminal_progress() as progress:
            distances = distance_matrix(superimposition, reflect=options.reflect, progress=progress)
        rows = ([name, *row] for name, row in zip(specimen_names, distances.tolist(), strict=True))
        outputs.append((options.distances, {options.distances: format_csv(["specimen", *specimen_names], rows)}))
    write_outputs(outputs, list_input_files(*options.files, *options.meshes))
    imputed_counts = superimposition.imputed_mask.sum(axis=1)
    summary_rows = zip(
        specimen_names, superimposition.sizes, superimposition.distances_to_mean, imputed_counts, strict=True
    )
    print(format_csv(["specimen", "centroid size", "distance to mean", "estimated"], summary_rows, "\n"), end="")


def run_model(options: argparse.Namespace) -> None:
    validate_suffix(options.output, MODEL_SUFFIXES)
    validate_output_paths([options.output], list_input_files(*options.files, *options.meshes))
    superimposition = _superimpose_inputs(options)
    model = point_model(superimposition, up=options.up)
    save_model(options.output, model)
    summary = f"{superimposition.landmarks}; {len(model.modes)} sliders"
    variance_ratios = ", ".join(f"{ratio:.1%}" for ratio in model.shares[:_PRINTED_MODE_COUNT])
    print(f"{summary}, the first with {variance_ratios}" if variance_ratios else summary)


def run_carry(options: argparse.Namespace) -> None:
    model = load_model(options.model_file)
    model = replace(model, mean=replace(model.mean, name=str(options.model_file)))
    surface = model.mean if options.on_mean else get_reference_mesh(model)
    landmarks = carry_landmarks(model, read_mesh_specimen(options.file, surface), surface)
    write_landmarks(options.output, landmarks, [options.model_file, options.file])
    for example in model.examples:
        if example.fit.faults:
            print_note(f"check the landmarks of {example.name}, whose fit is poor: {', '.join(example.fit.faults)}")
    print(landmarks)


def _superimpose_inputs(options: argparse.Namespace) -> Superimposition:
    """Run generalised Procrustes analysis on the inputs, with the sliding semi-landmarks that `options` define."""
    landmarks, outline_curves, all_landmarks = load_landmark_inputs(options)
    dropped_indices = np.unique(get_dropped_indices(all_landmarks, options))

    def parse_remaining_indices(index_list: str) -> tuple[int, ...]:
        """Parse a LIST of `all_landmarks`, and return its indices after `--drop`."""
        return tuple(
            index - int((dropped_indices < index).sum())
            for index in all_landmarks.parse_landmark_indices(index_list)
            if index not in dropped_indices
        )

    explicit_curves = tuple(map(parse_remaining_indices, options.curve))
    curves = outline_curves + explicit_curves
    surface_indices = tuple(index for index_list in options.surface for index in parse_remaining_indices(index_list))
    sliding = None
    if options.slide != "none" and (curves or surface_indices):
        sliding = Sliding(curves, surface_indices, _load_specimen_meshes(options, landmarks), options.slide)
    with show_terminal_progress() as progress:
        return superimpose(
            landmarks.with_wireframe_lines(explicit_curves),
            scale=not options.keep_size,
            reflect=options.reflect,
            keep_mirrored=options.keep_mirrored,
            sliding=sliding,
            progress=progress,
        )


def _load_specimen_meshes(options: argparse.Namespace, landmarks: Landmarks) -> tuple[Mesh, ...]:
    """Return one mesh of `--meshes` per specimen, matched by name and transformed to the specimen's frame."""
    if not options.meshes:
        return ()
    meshes = []
    matches = match_names(landmarks.specimen_names, [path.name for path in options.meshes])
    for specimen, mesh_indices in zip(landmarks.specimens, matches, strict=True):
        if len(mesh_indices) != 1:
            raise InputError(
                f"{landmarks.source}: expected 1 mesh named after specimen {specimen.name}, got {len(mesh_indices)}"
            )
        mesh = read_mesh(options.meshes[mesh_indices[0]], needs_colours=False)
        meshes.append(to_specimen_frame(landmarks.source, specimen, mesh))
    return tuple(meshes)
