"""The `landmarks classify` action."""

import argparse

import numpy as np

from .....core.arrays import Array
from .....core.errors import InputError
from .....core.formats.cell_values import parse_class_labels
from .....core.formats.landmarks import LANDMARK_SUFFIXES, read_landmarks
from .....core.formats.landmarks.labels import read_labels, render_ranking_svgs
from .....core.formats.tables.table import format_csv
from .....core.geometry.mesh import Mesh
from .....core.landmarks.classify import Ranking, classify_specimens, train_on_model
from .....core.landmarks.outlines import add_outline_points
from .....core.landmarks.specimens import Landmarks
from .....core.models.model import MorphableModel
from .....core.progress import ProgressCallback, make_subprogress
from ....files.meshes import read_mesh
from ....files.models import MODEL_SUFFIXES, load_model
from ...progress import show_terminal_progress
from .io import drop_landmarks, list_input_files, load_landmark_inputs, print_note, write_outputs


def run_classify(options: argparse.Namespace) -> None:
    suffix = options.files[0].suffix.lower()
    is_model = suffix in MODEL_SUFFIXES and suffix not in LANDMARK_SUFFIXES
    ranking, labels = _classify_with_model(options) if is_model else _classify_with_landmarks(options)
    outputs = [(options.output, {options.output: _format_ranking_csv(ranking)})] if options.output else []
    if options.pictures:
        with show_terminal_progress() as progress:
            svg_texts = render_ranking_svgs(ranking, progress)
        outputs.append((options.pictures, {options.pictures / filename: text for filename, text in svg_texts.items()}))
    write_outputs(outputs, list_input_files(*options.files, *options.new, options.labels))
    if options.leave_one_out:
        if not all(labels):
            print_note(f"{labels.count('')} specimens have no class, and were left out")
        print(ranking.format_confusion_matrix([label for label in labels if label]))
    else:
        print(ranking)


def _format_ranking_csv(ranking: Ranking) -> str:
    """Return a table with one row per specimen: its name, then (class, score) pairs in rank order."""
    column_names = [f"{field} {rank + 1}" for rank in range(len(ranking.classes)) for field in ("class", "score")]
    rows = ([name, *sum(ranking.ranked(index), ())] for index, name in enumerate(ranking.specimen_names))
    return format_csv(["specimen", *column_names], rows)


def _classify_with_landmarks(options: argparse.Namespace) -> tuple[Ranking, list[str]]:
    """Train on landmark files, and return the ranking and the training labels."""
    landmarks, _, all_landmarks = load_landmark_inputs(options)
    embedded_labels = [specimen.labels for specimen in landmarks.specimens]
    labels = _resolve_labels(options, landmarks.specimen_names, embedded_labels)
    query_landmarks = _load_query_landmarks(options, all_landmarks) if options.new else None
    with show_terminal_progress() as progress:
        ranking = classify_specimens(
            landmarks,
            labels,
            options.method,
            query_landmarks=query_landmarks,
            leave_one_out=options.leave_one_out,
            reflect=options.reflect,
            progress=progress,
        )
    return ranking, labels


def _load_query_landmarks(options: argparse.Namespace, training_landmarks: Landmarks) -> Landmarks:
    """Read `--new`, preprocessed jointly with `training_landmarks` to get the same landmarks and outline points."""
    queries = read_landmarks(options.new, keep_negatives=options.keep_negatives)
    combined = Landmarks.from_specimens([*training_landmarks.specimens, *queries.specimens], queries.source)
    combined = drop_landmarks(combined, options)
    if options.outline_points:
        combined, _ = add_outline_points(combined, options.outline_points)
    return Landmarks(combined.specimens[len(training_landmarks.specimens) :], queries.source)


def _classify_with_model(options: argparse.Namespace) -> tuple[Ranking, list[str]]:
    """Train on the coefficients of a model's examples, and return the ranking and the training labels."""
    model_path = options.files[0]
    landmark_options = (options.files[1:], options.pictures, options.skip, options.drop, options.outline_points)
    if options.method != "lda" or any(landmark_options):
        raise InputError(
            f"{model_path}: a model must be the only FILE, requires --method lda, "
            "and does not support --pictures, --skip, --drop or --outline-points"
        )
    model = load_model(model_path)
    example_names = [example.name for example in model.examples]
    if not example_names:
        raise InputError(f"{model_path}: has no examples to train a classifier on")
    labels = _resolve_labels(options, example_names, [{}] * len(example_names))
    classifier = train_on_model(model, labels)
    if options.leave_one_out:
        return classifier.rank_leave_one_out(), labels
    if options.new:
        query_count = len(options.new)
        coefficient_rows = []
        with show_terminal_progress() as progress:
            for index, path in enumerate(options.new):
                subprogress = make_subprogress(progress, index / query_count, (index + 1) / query_count)
                mesh = read_mesh(path, needs_colours=model.mean.colours is not None)
                coefficient_rows.append(_estimate_coefficients(model, mesh, subprogress))
        return classifier.rank(coefficient_rows, [str(path) for path in options.new]), labels
    unlabelled_indices = [index for index, label in enumerate(labels) if not label]
    unlabelled_names = [example_names[index] for index in unlabelled_indices]
    return classifier.rank(model.scores[unlabelled_indices], unlabelled_names), labels


def _estimate_coefficients(model: MorphableModel, mesh: Mesh, progress: ProgressCallback) -> Array:
    """Project `mesh` onto the modes if it has the model's topology, and otherwise fit the model to it."""
    if np.array_equal(mesh.faces, model.mean.faces):
        return model.coefficients(mesh, align=True)
    return model.match(mesh, warp=False, progress=progress).coefficients


def _resolve_labels(
    options: argparse.Namespace, specimen_names: list[str], embedded_labels: list[dict[str, str]]
) -> list[str]:
    """Return each specimen's class, or "" if it is unlabelled.

    The classes come from `--labels`, or else from `embedded_labels`: the columns of the landmark file, per specimen.
    """
    if options.labels:
        labels = read_labels(options.labels, specimen_names, options.column, require_all=options.leave_one_out)
    else:
        column_names = list(embedded_labels[0])
        matching_columns = [name for name in column_names if name.casefold() == (options.column or name).casefold()]
        if len(matching_columns) != 1:
            hint = f", or --column and one of {', '.join(column_names)}" if column_names else ""
            raise InputError(f"{options.files[0]}: specify the classes with --labels CSV{hint}")
        labels = parse_class_labels([columns.get(matching_columns[0], "") for columns in embedded_labels])
    if all(labels) and not options.new and not options.leave_one_out:
        raise InputError(f"{options.files[0]}: every specimen has a class; pass --new FILE or --leave-one-out")
    return labels
