"""Converts one input mesh to an `Example`: the base's vertices and colours on it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..geometry.colour_borders import snap_to_colour_borders
from ..geometry.colour_sampling import transfer_vertex_colours
from ..geometry.mesh import Mesh
from ..progress import ProgressCallback, Status, ignore_progress
from ..registration.guide import Guide
from ..registration.marks.alignment import align_marks, detect_marks
from ..registration.marks.detection import Mark
from ..registration.pipeline import register_target, register_via_examples, register_via_guide
from ..registration.result import RegistrationMethod, WarpResult
from ..registration.routes import Route
from ..registration.template import Template
from .example import Example
from .parameters import BOOTSTRAP


def register_example(template: Template, mesh: Mesh, progress: ProgressCallback = ignore_progress) -> Example:
    """Return `mesh` as an example in the template's frame. See `warp` for the choice of method."""
    return _make_example(template, mesh, register_target(template, mesh, progress))


def reregister_example(
    template: Template,
    guide: Guide,
    blend_weight: float,
    mesh: Mesh,
    previous: Example,
    progress: ProgressCallback = ignore_progress,
) -> Example:
    """Register `mesh` again through `guide`. Return `previous` if the result is clearly worse."""
    result = register_via_guide(template, guide, mesh, previous.pose, previous.vertices, blend_weight, progress)
    ratio = BOOTSTRAP.rejection_ratio
    if result.fit.stretch > ratio * previous.fit.stretch or result.fit.distance > ratio * previous.fit.distance:
        return previous
    fit = replace(result.fit, notes=previous.fit.notes, residual_statistics=previous.fit.residual_statistics)
    return _make_example(template, mesh, replace(result, fit=fit))


def reroute_example(
    template: Template,
    mesh: Mesh,
    previous: Example,
    others: Sequence[Route],
    progress: ProgressCallback = ignore_progress,
) -> Example:
    """Register `mesh` again through `others`. Return `previous` if they add nothing, or if pins have decided it."""
    if not others or (template.landmarks and mesh.pins is not None):
        return previous
    direct = Route(mesh, previous.registered, previous.pose, previous.fit)
    result = register_via_examples(template, direct, others, progress)
    return _make_example(template, mesh, result) if result else previous


def detect_example_marks(
    template: Template, mesh: Mesh, example: Example, progress: ProgressCallback = ignore_progress
) -> tuple[Mark, ...]:
    """Return the colour marks of `mesh`, which `example` is registered to."""
    progress(Status(0, f"Finding the colour marks of {mesh.name}"))
    return detect_marks(template, mesh, example.registered[: len(template.mesh.vertices)], example.pose)


def align_example_marks(
    template: Template,
    mean: Mesh,
    references: Sequence[Mark],
    mesh: Mesh,
    previous: Example,
    marks: Sequence[Mark],
    progress: ProgressCallback = ignore_progress,
) -> Example:
    """Return `previous`, slid along `mesh` so that its `marks` lie at the `references`.

    The model's `mean` may have attachments after the vertices of `template`.
    """
    start, attachments = np.split(previous.registered, [len(template.mesh.vertices)])
    vertices = np.vstack([align_marks(template, mesh, start, previous.pose, references, marks, progress), attachments])
    return move_example_vertices(template, mean, mesh, previous, vertices)


def move_example_vertices(template: Template, mean: Mesh, mesh: Mesh, previous: Example, vertices: Array) -> Example:
    """Return `previous` with the match (V, 3) `vertices`, and with the colours of `mesh` where that differs."""
    has_slid = (vertices != previous.registered).any(axis=1)
    if not has_slid.any():
        return previous
    vertices, colours = _transfer_colours(template, mean.with_vertices(vertices), mesh)
    vertices = np.where(has_slid[:, None], previous.pose.inverse()(vertices), previous.posed_vertices)
    example = replace(previous, vertices=vertices, posed_match=None)
    if colours is None or previous.colours is None or colours.shape != previous.colours.shape:
        return example
    is_recoloured = np.zeros(len(colours), bool)
    is_recoloured[mean.face_colour_indices[has_slid[mean.faces].any(axis=1)]] = True
    return replace(example, colours=np.where(is_recoloured[:, None], colours, previous.colours))


def _make_example(template: Template, mesh: Mesh, result: WarpResult) -> Example:
    to_template = result.pose.inverse()
    if result.fit.method is RegistrationMethod.IDENTITY:
        colours = _copy_colours(result.mesh, mesh)
        return Example(mesh.name, to_template(result.mesh.vertices), colours, result.pose, result.fit, frame=mesh.frame)
    vertices, colours = _transfer_colours(template, result.mesh, mesh)
    example = Example(mesh.name, to_template(vertices), colours, result.pose, frame=mesh.frame)
    return record_metrics(example, result)


def record_metrics(example: Example, result: WarpResult, vertex_mask: Array | slice = slice(None)) -> Example:
    """Return `example` with the fit of `result`, whose rows are those in the (V,) `vertex_mask`. The others get 0."""
    arrays: dict[str, Any] = dict.fromkeys(("distances", "guessed", "doubtful"))
    for name in arrays:
        if (values := getattr(result, name)) is not None:
            arrays[name] = np.zeros(len(example.vertices), values.dtype)
            arrays[name][vertex_mask] = values
    return replace(example, fit=result.fit, **arrays)


def _transfer_colours(template: Template, registered: Mesh, mesh: Mesh) -> tuple[Array, Array | None]:
    """Return the vertices of `registered`, on the colour borders of `mesh` unless it is textured, and their colours."""
    if not template.is_textured:
        registered = registered.with_vertices(snap_to_colour_borders(registered, mesh))
    return registered.vertices, transfer_vertex_colours(registered, mesh)


def _copy_colours(registered: Mesh, mesh: Mesh) -> Array | None:
    """Return the colours of `mesh` for the rows of `registered`, which has the same vertices."""
    if mesh.colours is not None and registered.colours is not None and mesh.colours.shape == registered.colours.shape:
        corners = mesh.polygons.corner_vertices
        if not registered.has_corner_colours or np.array_equal(corners, registered.polygons.corner_vertices):
            return mesh.colours
    return transfer_vertex_colours(registered, mesh)
