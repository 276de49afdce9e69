"""Input loading and output writing for the `landmarks` actions."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from .....core.errors import InputError
from .....core.formats.landmarks import list_landmark_files, read_landmarks
from .....core.formats.text import write_text_outputs
from .....core.geometry.mesh import Mesh
from .....core.landmarks.outlines import add_outline_points
from .....core.landmarks.specimens import Landmarks

# The landmark indices along each curve.
type Curves = tuple[tuple[int, ...], ...]


def load_landmark_inputs(options: argparse.Namespace, mesh: Mesh | None = None) -> tuple[Landmarks, Curves, Landmarks]:
    """Return the preprocessed landmarks, the curves of their outline points, and the landmarks before `--drop`.

    The indices in LIST options refer to the landmarks before `--drop`.
    """
    all_landmarks = read_landmarks(options.files, mesh, skip=options.skip, keep_negatives=options.keep_negatives)
    if unscaled := all_landmarks.unscaled_specimen_names:
        print_note(f"{len(unscaled)} specimens, such as {unscaled[0]}, have no SCALE, so their sizes are in pixels")
    polylines = [all_landmarks.parse_landmark_indices(index_list) for index_list in options.wireframe]
    all_landmarks = all_landmarks.with_wireframe_lines(polylines)
    landmarks = drop_landmarks(all_landmarks, options)
    outline_curves: Curves = ()
    if options.outline_points:
        landmarks, outline_curves = add_outline_points(landmarks, options.outline_points)
    return landmarks, outline_curves, all_landmarks


def get_dropped_indices(all_landmarks: Landmarks, options: argparse.Namespace) -> list[int]:
    """Return the 0-based indices of the landmarks that `--drop` lists."""
    return [index for index_list in options.drop for index in all_landmarks.parse_landmark_indices(index_list)]


def drop_landmarks(all_landmarks: Landmarks, options: argparse.Namespace) -> Landmarks:
    if not options.drop:
        return all_landmarks
    return all_landmarks.remove_landmarks(get_dropped_indices(all_landmarks, options))


def list_input_files(*paths: Path | None) -> list[Path]:
    """Return `paths` with each directory expanded to its landmark files, and without None."""
    return list_landmark_files([path for path in paths if path])


def write_outputs(outputs: Iterable[tuple[Path, dict[Path, str]]], input_paths: Iterable[Path]) -> None:
    """Write all of `outputs` or none. Each is the path of an option, and the texts that it stands for, by path."""
    texts_by_output: dict[Path, dict[Path, str]] = {}
    for output, texts in outputs:
        if texts_by_output.setdefault(output, texts) is not texts:
            raise InputError(f"{output}: would be written twice; give the outputs different names")
    write_text_outputs(texts_by_output, input_paths)


def print_note(message: str) -> None:
    print("note:", message, file=sys.stderr)
