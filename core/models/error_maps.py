"""Coloured meshes that visualise an example's registration error."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, compute_norms
from ..geometry.colour import to_linear
from ..geometry.mesh import Mesh
from ..geometry.subdivide import subdivide_mesh
from ..geometry.topology import find_edges
from .model import MorphableModel

SATURATION_DISTANCE = 0.01
"""The fraction of the diagonal that is shown in red."""
SATURATION_STRETCH = 2.0
"""The edge length ratio, or its inverse, that is shown in red."""
DOUBT_COLOUR = (1.0, 0.0, 1.0)
"""Magenta, which is not on the colour ramp."""

_COLOUR_RAMP = np.array([[0.2, 0.4, 0.85], [0.3, 0.8, 0.75], [0.98, 0.88, 0.25], [0.88, 0.12, 0.1]])
_CHECKER_CELLS_PER_DIAGONAL = 22
_MAX_CHECKER_VERTICES = 200_000


def make_distance_map(model: MorphableModel, index: int) -> Mesh:
    """Return example `index`, from blue to red by its distance to the input surface, with its doubtful region."""
    example = model.examples[index]
    distances = np.zeros(len(model.mean.vertices)) if example.distances is None else example.distances
    mesh = _apply_colour_ramp(_get_posed_mesh(model, index), distances / SATURATION_DISTANCE)
    if example.doubtful is None:
        return mesh
    return replace(mesh, colours=np.where(example.doubtful[:, None], DOUBT_COLOUR, np.asarray(mesh.colours)))


def make_stretch_map(model: MorphableModel, index: int) -> Mesh:
    """Return example `index`, coloured from blue to red by the change in its edge lengths from the base's."""
    edges = find_edges(model.mean.faces).vertices
    base_lengths, lengths = (
        compute_norms(np.subtract(*example.posed_vertices[edges.T]))
        for example in (model.examples[model.base], model.examples[index])
    )
    epsilon = 1e-6 * model.mean.diagonal
    vertex_count = len(model.mean.vertices)
    log_ratios = np.log((lengths + epsilon) / (base_lengths + epsilon))
    squares = np.repeat((log_ratios - np.average(log_ratios, weights=base_lengths)) ** 2, 2)
    degrees = np.maximum(np.bincount(edges.ravel(), minlength=vertex_count), 1)
    rms = np.sqrt(np.bincount(edges.ravel(), squares, vertex_count) / degrees)
    return _apply_colour_ramp(_get_posed_mesh(model, index), rms / np.log(SATURATION_STRETCH))


def make_checker_pair(model: MorphableModel, index: int) -> tuple[Mesh, Mesh]:
    """Return the base and example `index`, subdivided, with the same checker colours at corresponding points."""
    base = model.example(model.base)
    example_vertices = model.examples[index].posed_vertices
    while 4 * len(base.vertices) <= _MAX_CHECKER_VERTICES:
        base, prolongation = subdivide_mesh(base)
        example_vertices = prolongation @ example_vertices
    coordinates = (base.vertices - base.vertices.min(axis=0)) / model.mean.diagonal
    parity = np.floor(_CHECKER_CELLS_PER_DIAGONAL * coordinates + 0.37).sum(axis=1, keepdims=True) % 2
    hues = 0.55 + 0.45 * coordinates / np.maximum(coordinates.max(axis=0), 1e-9)
    base = replace(base, colours=to_linear(hues * (0.65 + 0.35 * parity)))
    return base, replace(base.with_vertices(example_vertices), name=model.examples[index].name)


def _get_posed_mesh(model: MorphableModel, index: int) -> Mesh:
    return model.example(index).with_vertices(model.examples[index].posed_vertices)


def _apply_colour_ramp(mesh: Mesh, values: Array) -> Mesh:
    stops = np.linspace(0, 1, len(_COLOUR_RAMP))
    colours = np.stack([np.interp(values, stops, channel) for channel in _COLOUR_RAMP.T], axis=1)
    return replace(mesh, colours=to_linear(colours))
