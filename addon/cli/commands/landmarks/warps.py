"""The `landmarks` actions that apply a thin-plate spline: `warp` and `morph`."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from .....core.arrays import Array
from .....core.errors import InputError
from .....core.filesystem import atomic_directory, validate_output_paths
from .....core.formats.landmarks import LANDMARK_SUFFIXES, read_landmarks, read_specimens, write_landmarks
from .....core.formats.landmarks.pins import to_mesh_frame
from .....core.formats.tables.names import match_names
from .....core.formats.text import write_text
from .....core.landmarks.grids import grid_picture
from .....core.landmarks.images import get_pixel_coordinates, morph_images, warp_image
from .....core.landmarks.specimens import Landmarks, Specimen
from .....core.landmarks.spline import ThinPlateSpline, fit_spline, warp_mesh
from ....files.images import WRITE_IMAGE_SUFFIXES, read_image, write_image
from ....files.meshes import read_mesh, write_mesh
from ....files.suffixes import validate_suffix
from ...progress import show_terminal_progress


def run_warp(options: argparse.Namespace) -> None:
    if bool(options.input) != bool(options.output):
        raise InputError("INPUT and --output require each other (see morphwright landmarks warp --help)")
    output_paths = [path for path in (options.output, options.grid) if path]
    validate_output_paths(output_paths, filter(None, [options.source, options.target, options.input]))
    pair_name = f"{options.source} and {options.target}"
    specimens = [
        _select_specimen(options, options.source, options.source_name, "--from"),
        _select_specimen(options, options.target, options.target_name, "--to"),
    ]
    source, target = Landmarks.from_specimens(specimens, pair_name).specimens
    spline = fit_spline(source.points, target.points, options.smoothing, pair_name)
    grid_svg = ""
    if options.grid:
        validate_suffix(options.grid, (".svg",))
        caption = f"{source.name} to {target.name}: bending energy {spline.bending_energy:.4g}"
        y_down = (options.origin or target.space) == "top"
        grid_svg = grid_picture(
            {caption: source.points}, target.points, source.wireframe, options.smoothing, y_down=y_down, name=pair_name
        )
    if options.input:
        suffix = options.input.suffix.lower()
        if suffix in WRITE_IMAGE_SUFFIXES:
            _warp_image_file(options, source, target)
        elif suffix in LANDMARK_SUFFIXES:
            _warp_landmark_file(options, source, spline)
        else:
            _warp_mesh_file(options, source, target, spline)
    if grid_svg:
        write_text(options.grid, grid_svg)
    print(f"bending energy {spline.bending_energy:.6g}")


def _warp_image_file(options: argparse.Namespace, source: Specimen, target: Specimen) -> None:
    validate_suffix(options.output, WRITE_IMAGE_SUFFIXES)
    image = read_image(options.input)
    source_points = _get_validated_pixel_coordinates(options, source, options.input, image)
    target_points = get_pixel_coordinates(target, len(image), options.origin)
    with show_terminal_progress() as progress:
        warped_image = warp_image(
            image, source_points, target_points, options.smoothing, name=str(options.target), progress=progress
        )
    write_image(options.output, warped_image)


def _warp_landmark_file(options: argparse.Namespace, source: Specimen, spline: ThinPlateSpline) -> None:
    landmarks = read_landmarks(options.input, keep_negatives=options.keep_negatives)
    input_dimension = landmarks.points.shape[2]
    source_dimension = source.points.shape[1]
    if input_dimension != source_dimension:
        raise InputError(
            f"{options.input}: expected {source_dimension}D landmarks as in {options.source}, got {input_dimension}D"
        )
    specimens = (specimen.convert_to_space(source.space) for specimen in landmarks.specimens)
    warped_specimens = tuple(
        replace(specimen, points=spline(specimen.points), curves=tuple(map(spline, specimen.curves)))
        for specimen in specimens
    )
    write_landmarks(options.output, Landmarks(warped_specimens, landmarks.source))


def _warp_mesh_file(options: argparse.Namespace, source: Specimen, target: Specimen, spline: ThinPlateSpline) -> None:
    mesh = read_mesh(options.input)
    if source.points.shape[1] == 3:  # Refit the spline in the frame and units of the mesh.
        source_on_mesh = to_mesh_frame(options.source, source, mesh, strict=False)
        target_points = target.convert_to_space(source_on_mesh.space).points
        target_points = target_points * (source_on_mesh.scale or 1) / (source.scale or 1)
        spline = fit_spline(source_on_mesh.points, target_points, options.smoothing)
    with show_terminal_progress() as progress:
        warped_mesh = warp_mesh(spline, mesh, progress)
    write_mesh(options.output, warped_mesh)


def run_morph(options: argparse.Namespace) -> None:
    if len(options.landmarks) > 2:
        raise InputError(f"--landmarks: expected 1 or 2 files, got {len(options.landmarks)}")
    filenames = [f"{index + 1:04}.png" for index in range(options.frames)]
    validate_output_paths([], [*options.photos, *options.landmarks], [options.output / name for name in filenames])
    source_path, target_path = options.photos
    pair_name = " and ".join(map(str, options.landmarks))
    specimens = [
        _select_specimen(options, options.landmarks[0], source_path.name),
        _select_specimen(options, options.landmarks[-1], target_path.name),
    ]
    source, target = Landmarks.from_specimens(specimens, pair_name).specimens
    source_image = read_image(source_path)
    target_image = read_image(target_path)
    source_points = _get_validated_pixel_coordinates(options, source, source_path, source_image)
    target_points = _get_validated_pixel_coordinates(options, target, target_path, target_image)
    with show_terminal_progress() as progress, atomic_directory(options.output, group="morph") as staging_directory:
        frames = morph_images(
            source_image,
            target_image,
            source_points,
            target_points,
            options.frames,
            options.smoothing,
            name=pair_name,
            progress=progress,
        )
        for filename, frame in zip(filenames, frames, strict=True):
            write_image(staging_directory / filename, frame)
    print(f"{options.frames} frames in {options.output}")


def _select_specimen(options: argparse.Namespace, path: Path, name: str | None, option_name: str = "") -> Specimen:
    """Return the only specimen in `path`, or the one whose name or image filename is `name`.

    `option_name` is the option that supplies `name`; specimen names then take precedence. Without it, `name` is the
    filename of a photo, and image filenames take precedence.
    """
    specimens = read_specimens(path, keep_negatives=options.keep_negatives)
    if len(specimens) == 1 and not (option_name and name):
        return specimens[0]
    if not name:
        raise InputError(f"{path}: has {len(specimens)} specimens; select one with {option_name} NAME")
    name_matches = match_names([name], [specimen.name for specimen in specimens])[0]
    image_matches = match_names([name], [specimen.image for specimen in specimens])[0]
    indices = (name_matches or image_matches) if option_name else (image_matches or name_matches)
    if len(indices) != 1:
        raise InputError(f"{path}: expected 1 specimen named {name}, got {len(indices)}")
    return specimens[indices[0]]


def _get_validated_pixel_coordinates(
    options: argparse.Namespace, specimen: Specimen, image_path: Path, image: Array
) -> Array:
    """Return the (K, 2) pixel coordinates of `specimen`, of which at least half must lie inside `image`."""
    height, width = image.shape[:2]
    points = get_pixel_coordinates(specimen, height, options.origin)
    is_outside = ((points < -1) | (points > [width, height])).any(axis=1)
    if 2 * is_outside.sum() > np.isfinite(points[:, 0]).sum():
        raise InputError(f"{image_path}: most landmarks of {specimen.name} lie outside its {width} by {height} pixels")
    return points
