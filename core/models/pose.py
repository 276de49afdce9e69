"""Applies `BuildSettings.pose`: brings the posed examples into the base's pose, and notes that in their fits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..articulation.detection import PoseDetector
from ..articulation.rest_shape import RestShape
from ..articulation.segmentation import segment_shape
from ..articulation.unposing import unpose_shape
from ..geometry.mesh import Mesh
from ..registration.result import RegistrationMethod
from ..settings import BuildSettings
from .example import Example

_UNPOSED_NOTE_PREFIX = "pose removed"
_AT_REST_NOTE = "already in the base's pose"


def resolve_pose_setting(settings: BuildSettings, base: Mesh) -> BuildSettings:
    """Return `settings` with "auto" replaced: poses are removed if `base` has a rig, which can pose the result."""
    if settings.pose != "auto":
        return settings
    return replace(settings, pose="remove" if base.skeleton else "keep")


def is_unposed(example: Example) -> bool:
    """Return whether the `vertices` of `example` have been brought into the base's pose."""
    return example.posed_match is not None and any(note.startswith(_UNPOSED_NOTE_PREFIX) for note in example.fit.notes)


def describe_pose_removal(examples: Sequence[Example]) -> str:
    """Return a phrase such as "pose removed from 3 examples", or "" if none of `examples` is unposed."""
    count = sum(map(is_unposed, examples))
    return f"{_UNPOSED_NOTE_PREFIX} from {count} example{'s' * (count > 1)}" if count else ""


def apply_pose_setting(
    template: Mesh, examples: Sequence[Example], base: int, settings: BuildSettings
) -> list[Example]:
    """Return `examples`, which have the vertices of `template`, in the poses that the modes are computed from.

    An example's result depends only on it and the base, so one that has been examined is not examined again.
    """
    has_images = any(example.fit.method is RegistrationMethod.IMAGE for example in examples)
    if settings.pose != "remove" or has_images or not len(template.faces):
        return [_record_note(example.restore_pose()) for example in examples]
    results = [example if is_unposed(example) else example.restore_pose() for example in examples]
    indices = [
        index
        for index, example in enumerate(results)
        if index != base and not is_unposed(example) and _AT_REST_NOTE not in example.fit.notes
    ]
    if not indices:
        return results
    rest = RestShape(replace(template.with_vertices(examples[base].registered), frame=examples[base].frame))
    detector = PoseDetector(rest)
    for index in indices:
        example = results[index]
        is_posed = detector.is_posed(example.vertices)
        results[index] = _unpose_example(rest, example) if is_posed else _record_note(example, _AT_REST_NOTE)
    return results


def _unpose_example(rest: RestShape, example: Example) -> Example:
    labels = segment_shape(rest, example.vertices)
    unposed = replace(example, vertices=unpose_shape(rest, example.vertices, labels), posed_match=example.registered)
    source = "the rig" if rest.bone_labels is not None else "the match"
    return _record_note(unposed, f"{_UNPOSED_NOTE_PREFIX} ({len(np.unique(labels))} segments of {source})")


def _record_note(example: Example, *notes: str) -> Example:
    """Return `example` with `notes` in place of any earlier note on its pose."""
    others = (note for note in example.fit.notes if not note.startswith((_UNPOSED_NOTE_PREFIX, _AT_REST_NOTE)))
    return replace(example, fit=replace(example.fit, notes=(*others, *notes)))
