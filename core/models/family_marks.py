"""Aligns the colour marks of a model's examples with each other, including marks that the base lacks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..geometry.mesh import Mesh
from ..geometry.parts import label_part_vertices
from ..jobs.runners import Runner
from ..progress import ProgressCallback, make_subprogress
from ..registration.marks.matching import find_common_marks, pair_marks
from ..registration.result import RegistrationMethod
from ..registration.template import Template
from .checkpoint import has_aligned_marks, record_mark_alignment
from .model import MorphableModel
from .parts.body import BodySequence
from .register_example import align_example_marks, detect_example_marks

# The fraction of the progress that detection takes.
_DETECTION_FRACTION = 0.25
_SLIDING_METHODS = (RegistrationMethod.SURFACE, RegistrationMethod.GLOBAL)


def align_family_marks(
    model: MorphableModel, template: Template, meshes: Sequence[Mesh], runner: Runner, progress: ProgressCallback
) -> MorphableModel:
    """Return `model` with its examples slid along `meshes`, so that a mark has the same vertices in all of them.

    Parts do not slide. The modes must be computed again.
    """
    examples = list(model.examples)
    colour_weight = template.settings.colour_weight
    can_slide = [example.fit.method in _SLIDING_METHODS for example in examples]
    # The base, and any example with its topology, keeps its vertices. So those come first, and define the positions.
    indices = [index for index, example in enumerate(examples) if example.colours is not None]
    indices.sort(key=can_slide.__getitem__)
    if not colour_weight or len(indices) < 2 or not can_slide[indices[-1]] or has_aligned_marks(model):
        return model
    meshes = BodySequence(meshes, model)
    is_part = label_part_vertices(model.mean)[: len(template.mesh.vertices)] > 0
    mask = is_part * 1.0 if template.controls.mask is None else np.maximum(template.controls.mask, is_part)
    template = replace(template, controls=replace(template.controls, mask=mask)) if is_part.any() else template
    tasks = ({"mesh": meshes[index], "example": examples[index]} for index in indices)
    detection_progress = make_subprogress(progress, 0, _DETECTION_FRACTION)
    results = runner.map(detect_example_marks, {"template": template}, tasks, len(indices), detection_progress)
    marks = dict(zip(indices, results, strict=True))
    references = find_common_marks(list(marks.values()), colour_weight)

    indices = [index for index in indices if can_slide[index] and pair_marks(references, marks[index], colour_weight)]
    tasks = ({"mesh": meshes[index], "previous": examples[index], "marks": marks[index]} for index in indices)
    shared_arguments = {"template": template, "mean": replace(model.mean, texture_blend=None), "references": references}
    sliding_progress = make_subprogress(progress, _DETECTION_FRACTION, 1)
    aligned = runner.map(align_example_marks, shared_arguments, tasks, len(indices), sliding_progress)
    for index, example in zip(indices, list(aligned), strict=True):
        examples[index] = example
    return replace(model, examples=tuple(examples), settings=record_mark_alignment(model))
