"""Gives a model its parts, from the matches of each example."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...geometry.mesh import Mesh
from ...geometry.part_frames import PartFrame
from ...geometry.parts import (
    assign_parts,
    get_parts,
    label_part_vertices,
    remove_added_parts,
    select_surface,
)
from ...geometry.similarity import fit_similarity
from ...geometry.submesh import select_vertices
from ...geometry.topology import find_edges, label_components
from ...jobs.runners import Runner
from ...notices import report_notice
from ...progress import ProgressCallback
from ...registration.result import RegistrationMethod
from ...registration.template import Template
from ..example import Example
from ..model import MorphableModel
from ..slider import NamedSlider
from .attachments import Attachment, append_attachments, append_meshes, share_attachments
from .candidates import PartCandidates
from .matching import BaseParts, ExampleParts, PartState, match_example_parts
from .names import create_named_parts
from .parameters import MATCHING


def add_model_parts(
    model: MorphableModel,
    template: Template,
    meshes: Sequence[Mesh],
    allows_attachments: bool,
    runner: Runner,
    progress: ProgressCallback,
) -> MorphableModel:
    """Return `model`, whose examples are `template` on `meshes`, with its parts. Its modes must be computed again.

    Without `allows_attachments`, it keeps the vertices of `template`, and no part is optional.
    """
    # Refinement would make an artist's tessellation look like a scanner's.
    candidates = PartCandidates.from_mesh(meshes[model.base])
    keeps_vertices = all(example.fit.method is RegistrationMethod.IDENTITY for example in model.examples)
    if not candidates.loose_count and (keeps_vertices or not allows_attachments):
        return model
    labels = _label_refined_vertices(template, candidates.label_source_vertices())
    is_removable = candidates.may_be_absent[: candidates.loose_count]
    base = BaseParts(model.examples[model.base].vertices, labels, is_removable, candidates.find_protrusion_tips())
    indices = [index for index in range(len(meshes)) if index != model.base]
    shared_arguments = {"template": template, "base": base, "allows_attachments": allows_attachments}
    tasks = ({"example": model.examples[index], "mesh": meshes[index]} for index in indices)
    results = list(runner.map(match_example_parts, shared_arguments, tasks, len(indices), progress))
    states = np.array([result.states for result in results])
    is_part = 2 * (states != PartState.UNMATCHED).sum(axis=0) >= len(states)
    is_optional = (states == PartState.ABSENT).any(axis=0)
    is_part |= is_optional
    if not is_part.any() and not any(result.attachments for result in results):
        return model
    results.insert(model.base, ExampleParts(model.examples[model.base], np.zeros(len(is_part), int)))

    base_mesh = model.example(model.base)
    labels = np.r_[0, np.cumsum(is_part) * is_part][base.labels]
    examples = [_collapse_absent_parts(result, base_mesh, base.labels) for result in results]
    attachments = _collect_attachments(results, base_mesh, labels == 0)
    parts = create_named_parts(candidates.source, labels, is_optional[is_part], [item.mesh for item in attachments])
    added_labels = np.arange(labels.max() + 1, len(parts) + 1)
    labels = np.r_[labels, np.repeat(added_labels, [len(item.mesh.vertices) for item in attachments])]
    mean = assign_parts(append_meshes(model.mean, attachments), labels, parts)
    return replace(
        model,
        mean=mean,
        modes=np.zeros((0, *mean.vertices.shape), np.float32),
        variances=np.zeros(0),
        colour_modes=None,
        examples=tuple(append_attachments(item, index, attachments, base_mesh) for index, item in enumerate(examples)),
        sliders=tuple(_extend_slider(slider, attachments, base_mesh, mean) for slider in model.sliders),
    )


def add_example_parts(
    model: MorphableModel, template: Template, example: Example, mesh: Mesh, progress: ProgressCallback
) -> tuple[MorphableModel, Example]:
    """Return `model`, and a new `example` with its parts. It is `template` on `mesh`, in any frame.

    The model's vertices are fixed, so an attachment that is new to it is omitted and reported.
    """
    parts = list(get_parts(model.mean))
    if not parts:
        return model, example
    base_mesh = remove_added_parts(model.example(model.base))
    labels = label_part_vertices(base_mesh)
    candidates = PartCandidates.from_mesh(base_mesh)
    is_accessory = np.r_[False, candidates.may_be_absent][candidates.label_source_vertices()]
    is_removable = np.bincount(labels, is_accessory)[1:] > 0
    is_removable |= np.array([part.is_optional for part in parts if not part.is_added], bool)
    base = BaseParts(base_mesh.vertices, labels, is_removable, candidates.find_protrusion_tips())
    to_model = fit_similarity(example.vertices, base.vertices, base_mesh.vertex_areas)
    example = replace(example, vertices=to_model(example.vertices), pose=to_model.inverse().compose(example.pose))
    attachments = [_restore_attachment(model, frame, labels == 0) for frame in model.part_frames if frame.part.is_added]
    result = match_example_parts(
        template, base, model.settings.get("build", {}).get("refine", True), example, mesh, progress
    )
    if share_attachments(attachments, result.attachments, 0, base_mesh.with_vertices(result.example.vertices)):
        report_notice(f"{mesh.name}: has a part that the model lacks; build the model again to keep it")
    for index in np.flatnonzero(result.states == PartState.ABSENT).tolist():
        parts[index] = replace(parts[index], is_optional=True)
    mean = assign_parts(model.mean, label_part_vertices(model.mean), tuple(parts))
    example = append_attachments(_collapse_absent_parts(result, base_mesh, labels), 0, attachments, base_mesh)
    return replace(model, mean=mean), example


def _label_refined_vertices(template: Template, labels: Array) -> Array:
    """Return the (V,) labels of the vertices of `template`, from the `labels` of those that preceded refinement."""
    components = label_components(find_edges(template.mesh.faces).vertices, len(template.mesh.vertices))
    component_labels = np.zeros(components.max() + 1, int)
    np.maximum.at(component_labels, components[: len(labels)], labels)
    return component_labels[components]


def _restore_attachment(model: MorphableModel, frame: PartFrame, is_body: Array) -> Attachment:
    """Return the attachment for an added part of `model`, from the first example that has it."""
    owner = model.example(int(frame.is_present.argmax()))
    mesh = select_vertices(owner, label_part_vertices(owner) == frame.label)
    return Attachment.from_mesh(mesh, remove_added_parts(owner), is_body)


def _collapse_absent_parts(result: ExampleParts, base: Mesh, labels: Array) -> Example:
    """Return the example of `result`. The parts of `base` that it lacks are collapsed, and keep their colours."""
    example = result.example
    for label in 1 + np.flatnonzero(result.states == PartState.ABSENT):
        is_part = labels == label
        vertices = example.vertices.copy()
        attachment = Attachment.from_mesh(select_surface(base, is_part), base, labels == 0)
        vertices[is_part] = attachment.compute_vertices(vertices)
        colours = example.colours
        if colours is not None:
            rows = is_part[base.polygons.corner_vertices] if base.has_corner_colours else is_part
            colours = np.where(rows[:, None], np.asarray(base.colours), colours)
        example = replace(example, vertices=vertices, colours=colours)
    return example


def _collect_attachments(results: Sequence[ExampleParts], base: Mesh, is_body: Array) -> list[Attachment]:
    """Return the distinct attachments of `results`: at most `max_attachment_count`, the largest ones."""
    attachments: list[Attachment] = []
    for index, result in enumerate(results):
        shape = Mesh(result.example.vertices, base.faces)
        for mesh in share_attachments(attachments, result.attachments, index, shape):
            attachments.append(Attachment.from_mesh(mesh, shape, is_body))
            attachments[-1].shapes[index] = mesh
    by_area = sorted(attachments, key=lambda item: -item.mesh.face_areas.sum())
    for name in dict.fromkeys(item.mesh.name for item in by_area[MATCHING.max_attachment_count :]):
        report_notice(f"{name}: its smallest parts are omitted; a model adds at most {MATCHING.max_attachment_count}")
    return [item for item in attachments if item in by_area[: MATCHING.max_attachment_count]]


def _extend_slider(slider: NamedSlider, attachments: Sequence[Attachment], base: Mesh, mean: Mesh) -> NamedSlider:
    """Return a saved `slider` for the vertices of `mean`. It moves each attachment with its anchor."""
    offsets = slider.offsets[: len(base.vertices)]
    blocks = [np.tile(item.anchor_weights @ offsets, (len(item.mesh.vertices), 1)) for item in attachments]
    colours = None
    if slider.colours is not None and base.colours is not None and mean.colours is not None:
        colours = np.pad(slider.colours[: len(base.colours)], [(0, len(mean.colours) - len(base.colours)), (0, 0)])
    return replace(slider, offsets=np.vstack([offsets, *blocks]).astype(offsets.dtype), colours=colours)
