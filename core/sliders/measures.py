"""Scalar measurements that are defined on every instance of a model."""

from collections.abc import Callable, Sequence

import numpy as np

from ..arguments import validate_arguments
from ..arrays import compute_norms, dot
from ..errors import InputError
from ..geometry.mesh import Mesh

Measure = Callable[[Mesh], float]


def make_extent_measure(axis: int) -> Measure:
    """Return a measure of the bounding-box extent along `axis` (0, 1 or 2)."""
    return lambda mesh: float(np.ptp(mesh.vertices[:, axis]))


def make_path_length_measure(vertex_indices: Sequence[int]) -> Measure:
    """Return a measure of the length of the polyline through `vertex_indices`."""
    return lambda mesh: float(compute_norms(np.diff(mesh.vertices[list(vertex_indices)], axis=0)).sum())


def compute_surface_area(mesh: Mesh) -> float:
    return float(mesh.face_areas.sum())


@validate_arguments()
def volume(mesh: Mesh) -> float:
    """Return the volume enclosed by `mesh`. An open boundary is closed by a cone to the surface centroid."""
    centroid = np.average(mesh.vertices, axis=0, weights=mesh.vertex_areas)
    return abs(float(dot(mesh.area_vectors, mesh.vertices[mesh.faces[:, 0]] - centroid).sum())) / 3


NAMED_MEASURES: dict[str, Measure] = {
    "x": make_extent_measure(0),
    "y": make_extent_measure(1),
    "z": make_extent_measure(2),
    "area": compute_surface_area,
    "volume": volume,
}


def parse_measure(text: str, mesh: Mesh) -> Measure:
    """Parse a key of `NAMED_MEASURES`, or the vertex indices of a path on `mesh`, such as "12,840"."""
    name = text.strip().lower()
    if name in NAMED_MEASURES:
        if not len(mesh.faces) and name in ("area", "volume"):
            raise InputError(f"{text}: the model has no faces")
        return NAMED_MEASURES[name]
    vertex_indices = parse_vertex_indices(text, mesh)
    if len(set(vertex_indices)) < 2:
        raise InputError(f"{text}: a path length requires at least two distinct vertices")
    return make_path_length_measure(vertex_indices)


def parse_measures(definitions: Sequence[Sequence[str]], mesh: Mesh) -> dict[str, Measure]:
    """Return measures by name, from (name, text) `definitions` with text as for `parse_measure`."""
    measures = {}
    for name, text in definitions:
        if name in measures or not name.strip():
            raise InputError(f"{name or text}: each measurement requires a unique, non-empty name")
        measures[name] = parse_measure(text, mesh)
    return measures


def parse_vertex_indices(text: str, mesh: Mesh) -> list[int]:
    """Parse vertex indices of `mesh` that are separated by commas or spaces, such as "12,840"."""
    tokens = text.replace(",", " ").split()
    if not tokens or not all(token.isdecimal() and int(token) < len(mesh.vertices) for token in tokens):
        raise InputError(f"{text!r}: expected vertex indices from 0 to {len(mesh.vertices) - 1}, such as 0,2")
    return [int(token) for token in tokens]
