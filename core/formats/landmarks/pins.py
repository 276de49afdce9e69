"""Reading landmark files as `Mesh.pins`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arguments import validate_arguments, validate_not_empty
from ...arrays import Array
from ...errors import InputError
from ...geometry.closest import SurfaceIndex, build_kdtree
from ...geometry.mesh import Mesh
from ...landmarks.names import are_matched_by_name, match_landmark_indices
from ...landmarks.specimens import LPS_RAS_SIGNS, SLICER_SPACES, Specimen
from ...notices import report_notice
from ..tables.names import match_names
from .files import list_landmark_files, read_specimens

# Limit on each landmark's distance to the surface, in bounding-box diagonals. One may lie in a hole or under the skin.
_MAX_DISTANCE = 0.1
# Limit on the median of those distances: the majority of landmarks lie on the surface.
_MAX_MEDIAN_DISTANCE = 0.03
# The mean distance, in bounding-box diagonals, up to which the file's declared frame is always accepted.
_DECLARED_FRAME_TOLERANCE = 0.002


def read_mesh_specimen(path: str | os.PathLike[str], mesh: Mesh) -> Specimen:
    """Return a file's specimen in the frame of `mesh`. If it has several, select the one named like `mesh`."""
    path = Path(path)
    specimens = read_specimens(path, mesh)
    if len(specimens) > 1:
        (indices,) = match_names([mesh.name], [specimen.name for specimen in specimens])
        if len(indices) != 1:
            raise InputError(f"{path}: has several specimens, and {len(indices)} of them are named {mesh.name}")
        specimens = [specimens[indices[0]]]
    return to_mesh_frame(path, specimens[0], mesh)


def read_pins(path: str | os.PathLike[str], mesh: Mesh) -> Array:
    """Return (L, 3) `Mesh.pins` in file order, with NaN for missing landmarks. `pin_meshes` also pairs by name."""
    return read_mesh_specimen(path, mesh).points


@validate_arguments(paths=validate_not_empty)
def pin_meshes(meshes: Sequence[Mesh], paths: Sequence[str | os.PathLike[str]]) -> list[Mesh]:
    """Return `meshes` with pins whose rows correspond, paired by landmark name if the files have names.

    `paths` are landmark files or directories. A mesh gets the file or specimen with its name, and no pins if there is
    none. If the names do not match and there is one file per mesh, the files are assigned in order.
    """
    explicit_paths = list(map(Path, paths))
    files = list_landmark_files(explicit_paths, include_outputs=True)  # They are selected by name.
    mesh_names = [mesh.name for mesh in meshes]
    file_matches = match_names(mesh_names, [file.name for file in files])
    is_in_order = all(file_indices in ([], [index]) for index, file_indices in enumerate(file_matches))
    if len(files) == len(meshes) and is_in_order:
        file_matches = [[index] for index in range(len(files))]
    assignments: dict[int, tuple[Path, Specimen]] = {}
    for mesh_index, file_indices in enumerate(file_matches):
        mesh_files = [files[index] for index in file_indices]
        if len(mesh_files) > 1:
            raise InputError(f"{mesh_names[mesh_index]}: both {mesh_files[0]} and {mesh_files[1]} have its name")
        if mesh_files:
            assignments[mesh_index] = mesh_files[0], read_mesh_specimen(mesh_files[0], meshes[mesh_index])
    assigned_file_indices = {file_indices[0] for file_indices in file_matches if file_indices}
    for file_index, file in enumerate(files):
        # Unmatched files in a directory are ignored: they may be other meshes' landmarks, or unrelated tables.
        if file_index in assigned_file_indices or file not in explicit_paths:
            continue
        specimens = read_specimens(file)
        specimen_matches = match_names(mesh_names, [specimen.name for specimen in specimens])
        if not any(specimen_matches):
            raise InputError(f"{file}: matches no mesh name; name it after its mesh, or give one file per mesh")
        for mesh_index, specimen_indices in enumerate(specimen_matches):
            if len(specimen_indices) > 1:
                raise InputError(f"{file}: has {len(specimen_indices)} specimens named {mesh_names[mesh_index]}")
            if specimen_indices:
                assignments[mesh_index] = file, to_mesh_frame(file, specimens[specimen_indices[0]], meshes[mesh_index])
    if not assignments:
        raise InputError(f"{explicit_paths[0]}: has no landmarks with the name of a mesh, such as {mesh_names[0]}")
    mesh_indices = sorted(assignments)
    pins = dict(zip(mesh_indices, _pair_landmarks([assignments[index] for index in mesh_indices]), strict=True))
    return [replace(mesh, pins=pins[index]) if index in pins else mesh for index, mesh in enumerate(meshes)]


def _pair_landmarks(sources: list[tuple[Path, Specimen]]) -> list[Array]:
    """Return each specimen's points in a common row order, with NaN for the landmarks that it lacks."""
    specimens = [specimen for _, specimen in sources]
    counts = [len(specimen.points) for specimen in specimens]
    name_lists = [specimen.names for specimen in specimens]
    row_indices = match_landmark_indices(name_lists, counts)
    is_paired_by_name = are_matched_by_name(name_lists, counts)
    for (path, specimen), count in zip(sources, counts, strict=True):
        if count != counts[0] and not is_paired_by_name:
            raise InputError(
                f"{path}: {specimen.name} has {count} landmarks, but {specimens[0].name} has {counts[0]}; "
                "mark the missing landmarks, or give corresponding landmarks the same names"
            )
    is_unpaired = (np.array(row_indices) >= 0).sum(axis=0) < min(2, len(sources))
    for (path, specimen), indices in zip(sources, row_indices, strict=True):
        if unpaired_names := [specimen.names[index] for index in indices[is_unpaired] if index >= 0]:
            report_notice(f"{path}: no other mesh has the pins {', '.join(unpaired_names)}, so they have no effect")
    return [
        np.where(indices[:, None] < 0, np.nan, specimen.points[indices])
        for specimen, indices in zip(specimens, row_indices, strict=True)
    ]


def to_specimen_frame(path: str | Path, specimen: Specimen, mesh: Mesh) -> Mesh:
    """Return `mesh` in the frame of `specimen`, whose landmarks must lie on it. `path` is used in errors."""
    converted_specimen = to_mesh_frame(path, specimen, mesh)
    axis_signs = 1 if converted_specimen.space == specimen.space else LPS_RAS_SIGNS
    vertices = mesh.vertices * axis_signs * (specimen.scale or 1) / (converted_specimen.scale or 1)
    space = specimen.space if specimen.space in SLICER_SPACES else mesh.frame.space
    return replace(mesh.with_vertices(vertices), frame=replace(mesh.frame, space=space))


def to_mesh_frame(path: str | Path, specimen: Specimen, mesh: Mesh, *, strict: bool = True) -> Specimen:
    """Return `specimen` in the frame of `mesh`. With `strict`, raise unless it lies near the surface."""
    if specimen.points.shape[1] != 3:
        raise InputError(f"{path}: has 2D landmarks, which cannot lie on {mesh.name}")
    present_indices = np.flatnonzero(np.isfinite(specimen.points).all(axis=1))
    if not len(present_indices):
        raise InputError(f"{path}: all landmarks are missing")
    # An untagged mesh may be in LPS or RAS, and any in scaled or unscaled units. The distance selects the frame.
    specimen = specimen.convert_to_space(mesh.frame.space or specimen.space)
    candidates = [specimen, specimen.remove_scale()] if specimen.scale else [specimen]
    if specimen.space in SLICER_SPACES and not mesh.frame.space:
        other_space = SLICER_SPACES[specimen.space == "LPS"]
        candidates += [candidate.convert_to_space(other_space) for candidate in candidates]
    query_points = np.vstack([candidate.points[present_indices] for candidate in candidates])
    if len(mesh.faces):
        candidate_distances = SurfaceIndex(mesh).find_closest_points(query_points)[1]
    else:
        candidate_distances = build_kdtree(mesh.vertices).query(query_points)[0]
    candidate_distances = candidate_distances.reshape(len(candidates), -1) / mesh.diagonal
    mean_distances = candidate_distances.mean(axis=1)
    is_declared_frame_wrong = mean_distances[0] > max(2 * mean_distances.min(), _DECLARED_FRAME_TOLERANCE)
    best_index = mean_distances.argmin() if is_declared_frame_wrong else 0
    specimen = candidates[best_index]
    distances = candidate_distances[best_index]
    if strict and (distances.max() > _MAX_DISTANCE or np.median(distances) > _MAX_MEDIAN_DISTANCE):
        farthest_index = present_indices[distances.argmax()]
        name = specimen.names[farthest_index] if specimen.names else farthest_index + 1
        raise InputError(
            f"{path}: landmark {name} lies {distances.max():.0%} of the diagonal away from {mesh.name}; "
            "check that both have the same units and axes"
        )
    points = np.full_like(specimen.points, np.nan)
    points[present_indices] = specimen.points[present_indices]
    return replace(specimen, points=points)
