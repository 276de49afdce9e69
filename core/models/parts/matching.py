"""Decides, for one registered example, which parts it shares with the base, which it lacks, and which it adds."""

from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import chain

import numpy as np

from ...arrays import Array
from ...geometry.colour_sampling import transfer_vertex_colours
from ...geometry.mesh import Mesh
from ...geometry.parts import select_surface
from ...progress import ProgressCallback, Status, ignore_progress
from ...registration.pipeline import register_target
from ...registration.result import RegistrationMethod
from ...registration.template import Template
from ..example import Example
from .body import register_body
from .candidates import PartCandidates
from .fitting import PartFit, compute_centroid, fit_part, pair_parts
from .parameters import MATCHING
from .presence import find_attachments, is_part_absent
from .uncovered import find_uncovered_extremities

# A smaller part, as a fraction of the area, keeps its affine fit.
_MIN_WARPED_AREA = 0.01


class PartState(IntEnum):
    """What an example has in place of a part of the base."""

    UNMATCHED = 0
    """The part keeps its registration: it is welded to the example, hidden in it, or articulated."""
    MATCHED = 1
    ABSENT = 2


@dataclass(frozen=True, eq=False)
class BaseParts:
    """The K loose parts of a base.

    Attributes:
        vertices: (V, 3) the base in the model's frame.
        labels: (V,) 0 for the body, and from 1 for the parts.
        is_removable: (K,) whether an example may lack each. A scan does not show whether it has teeth.
        protrusion_vertices: (N,) a vertex near the tip of each of the base's welded protrusions.
    """

    vertices: Array
    labels: Array
    is_removable: Array
    protrusion_vertices: Array


@dataclass(frozen=True, eq=False)
class ExampleParts:
    """An `example` with its parts matched, their (K,) `PartState`, and its `attachments` in the model's frame."""

    example: Example
    states: Array
    attachments: tuple[Mesh, ...] = ()


def match_example_parts(
    template: Template,
    base: BaseParts,
    allows_attachments: bool,
    example: Example,
    mesh: Mesh,
    progress: ProgressCallback = ignore_progress,
) -> ExampleParts:
    """Match the parts of `base` to those of `mesh`, on which `example` lies. Absent parts are not yet collapsed."""
    progress(Status(0, f"Matching the parts of {mesh.name}"))
    rest = Mesh(base.vertices, template.mesh.faces)
    masks = [base.labels == label for label in range(1, len(base.is_removable) + 1)]
    states = np.full(len(masks), PartState.UNMATCHED)
    if example.fit.method is RegistrationMethod.IDENTITY:
        states[[_is_affine_image(base.vertices[mask], example.vertices[mask]) for mask in masks]] = PartState.MATCHED
        return ExampleParts(example, states)
    if example.fit.method is RegistrationMethod.IMAGE or not len(mesh.faces):
        return ExampleParts(example, states)

    candidates = PartCandidates.from_mesh(mesh)
    matches = _match_candidates(template, base, masks, example, candidates)
    # The user's mask keeps a part from following the example.
    is_masked = np.array(
        [template.controls.mask is not None and template.controls.mask[mask].mean() > 0.5 for mask in masks], bool
    )
    states[list(matches)] = PartState.MATCHED
    groups: list[list[int]] = []
    if allows_attachments:
        for index in np.flatnonzero(base.is_removable & ~is_masked & (states == PartState.UNMATCHED)).tolist():
            if is_part_absent(rest, base.labels, masks[index], example, candidates):
                states[index] = PartState.ABSENT
        matched_indices = [candidate for candidate, _ in matches.values()]
        indices = sorted(set(range(candidates.count)).difference(matched_indices))
        is_free = np.r_[True, states == PartState.UNMATCHED][base.labels]
        registered = select_surface(Mesh(example.registered, rest.faces), is_free)
        tips = example.registered[base.protrusion_vertices]
        free_rest = select_surface(rest, is_free)
        groups, needs_registration = find_attachments(candidates, indices, registered, free_rest.face_areas, tips)
        excluded_indices = [*matched_indices, *chain(*groups)]
        if extremities := find_uncovered_extremities(candidates, excluded_indices, registered, free_rest):
            groups += [[candidates.count + offset] for offset in range(len(extremities))]
            candidates = replace(candidates, protrusions=(*candidates.protrusions, *extremities))
            needs_registration = True
        is_absent = np.r_[False, states == PartState.ABSENT][base.labels]
        if needs_registration or is_absent.any():
            remainder = candidates.remove_candidates(list(chain(*groups)))
            example = register_body(template, is_absent, candidates.cleaned.mesh, remainder, example, progress)

    to_model = example.pose.inverse()
    attachments = [candidates.extract_candidates(group) for group in groups]
    attachments = [attachment.with_vertices(to_model(attachment.vertices)) for attachment in attachments]
    if example.pose.is_reflection:
        attachments = [attachment.reverse_winding() for attachment in attachments]
    part_vertices = [(masks[index], fit.vertices) for index, (_, fit) in matches.items() if not is_masked[index]]
    return ExampleParts(_replace_parts(template.mesh, example, mesh, part_vertices), states, tuple(attachments))


def _is_affine_image(rest: Array, vertices: Array) -> bool:
    offsets = rest - rest.mean(axis=0)
    target_offsets = vertices - vertices.mean(axis=0)
    errors = offsets @ np.linalg.lstsq(offsets, target_offsets)[0] - target_offsets
    return bool(np.sqrt(3 * np.mean(errors**2)) <= MATCHING.max_residual * np.linalg.norm(np.ptp(vertices, axis=0)))


def _match_candidates(
    template: Template, base: BaseParts, masks: list[Array], example: Example, candidates: PartCandidates
) -> dict[int, tuple[int, PartFit]]:
    """Return the candidate's index and the fit, by the index of each part in `masks` that has a counterpart."""
    to_model = example.pose.inverse()
    rest = Mesh(base.vertices, template.mesh.faces)
    shapes = [select_surface(rest, mask) for mask in masks]
    targets = [surface.with_vertices(to_model(surface.vertices)) for surface in candidates.surfaces]
    estimates = [example.vertices[mask] for mask in masks]
    centres = [compute_centroid(shape, estimate) for shape, estimate in zip(shapes, estimates, strict=True)]
    matches = {}
    for index, candidate in pair_parts(shapes, centres, targets, rest.diagonal).items():
        shape = shapes[index]
        target = targets[candidate]
        fit = fit_part(shape, target, estimates[index])
        is_rigid = fit.residual <= MATCHING.rigid_residual
        # A limb or a garment resembles many others, so only accessories and internal parts may differ in shape.
        are_accessories = base.is_removable[index] and candidates.is_removable[candidate]
        may_differ = fit.is_round or are_accessories or not candidates.is_exposed[candidate]
        if not is_rigid and (
            not may_differ or candidate >= candidates.loose_count or fit.residual > MATCHING.max_residual
        ):
            continue
        is_large = shape.face_areas.sum() >= _MIN_WARPED_AREA * rest.face_areas.sum()
        if is_large and are_accessories and not fit.is_round and not is_rigid:
            part_template = Template(shape.with_vertices(fit.vertices), replace(template.settings, align=False))
            fit = replace(fit, vertices=register_target(part_template, target).mesh.vertices)
        matches[index] = candidate, fit
    return matches


def _replace_parts(base: Mesh, example: Example, mesh: Mesh, part_vertices: list[tuple[Array, Array]]) -> Example:
    """Return `example` with the (P, 3) vertices of each (V,) mask in `part_vertices`, and the colours of `mesh`."""
    if not part_vertices:
        return example
    vertices = example.vertices.copy()
    is_replaced = np.zeros(len(vertices), bool)
    for mask, positions in part_vertices:
        vertices[mask] = positions
        is_replaced |= mask
    colours = example.colours
    if colours is not None:
        rows = is_replaced if len(colours) == len(vertices) else is_replaced[base.polygons.corner_vertices]
        part_colours = transfer_vertex_colours(base.with_vertices(example.pose(vertices)), mesh)
        colours = colours if part_colours is None else np.where(rows[:, None], part_colours, colours)
    guessed = None if example.guessed is None else example.guessed & ~is_replaced
    return replace(example, vertices=vertices, colours=colours, guessed=guessed)
