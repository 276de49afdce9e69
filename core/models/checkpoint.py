"""The record in `MorphableModel.settings` that lets a build resume. Its keys are stored in model files."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, astuple, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..geometry.backdrop import get_subject
from ..geometry.mesh import Mesh
from ..geometry.parts import get_parts, remove_added_parts
from ..registration.constraints import Controls
from ..settings import BuildSettings, WarpSettings
from .example import get_example_label
from .model import MorphableModel
from .pca_model import compute_pca_model

# The distance, in diagonals, up to which two copies of a base are equal. A stored one has been transformed twice.
_BASE_TOLERANCE = 1e-5


def record_settings(settings: BuildSettings, warp_settings: WarpSettings, controls: Controls) -> dict[str, Any]:
    controls_checksum = _compute_checksum(controls.mask, controls.stiffness)
    return {"build": asdict(settings), "warp": asdict(warp_settings), "controls": controls_checksum}


def record_first_round(example_checksums: list[int]) -> dict[str, Any]:
    return {"rounds_done": 0, "fingerprints": example_checksums}


def record_next_round(model: MorphableModel) -> dict[str, Any]:
    return {**model.settings, "rounds_done": count_finished_rounds(model) + 1}


def record_mark_alignment(model: MorphableModel) -> dict[str, Any]:
    return {**model.settings, "marks_round": count_finished_rounds(model)}


def has_aligned_marks(model: MorphableModel) -> bool:
    """Return whether the colour marks were aligned after the last round, or the user has edited the examples since."""
    return model.settings.get("marks_round") == count_finished_rounds(model) or bool(model.settings.get("edited"))


def record_edit(model: MorphableModel, example_name: str) -> MorphableModel:
    """Return `model` with the record that the user added, replaced or removed this example after the build."""
    return replace(model, settings={**model.settings, "edited": [*model.settings.get("edited", []), example_name]})


def record_inclusion(model: MorphableModel, example_name: str, included: bool) -> MorphableModel:
    """Return `model` with the record that the user included or excluded this example."""
    inclusions = [*model.settings.get("inclusions", []), [example_name, included]]
    return replace(model, settings={**model.settings, "inclusions": inclusions})


def count_finished_rounds(model: MorphableModel) -> int:
    """Return the number of bootstrap rounds that `model` has had."""
    return model.settings["rounds_done"]


def compute_example_checksum(mesh: Mesh) -> int:
    """Return a checksum of all that registration reads from `mesh`. Its colours include those of its textures."""
    checksum = _compute_checksum(mesh.vertices, mesh.faces, mesh.colours, mesh.pins)
    return zlib.crc32(repr(astuple(mesh.frame)).encode(), checksum)


def select_saved_model(output: MorphableModel, checkpoint: MorphableModel | None) -> MorphableModel:
    """Return the later `checkpoint`, unless it lacks something that the user added to the finished `output`."""
    output_changes = _list_user_changes(output)
    if checkpoint is None or (any(output_changes) and output_changes != _list_user_changes(checkpoint)):
        return output
    return checkpoint


def _list_user_changes(model: MorphableModel) -> list[Any]:
    sliders = [(slider.name, _compute_checksum(slider.offsets)) for slider in model.sliders]
    return [sliders, model.settings.get("edited"), model.settings.get("inclusions")]


def find_saved_base(saved: MorphableModel, examples: Sequence[Mesh]) -> int | None:
    """Return the index in `examples` of the base of `saved`, by its name or else its vertices, or None."""
    if not saved.examples:
        return None
    for index in sorted(range(len(examples)), key=lambda index: index != saved.base):
        mesh = get_subject(examples[index])
        if mesh.name == saved.examples[saved.base].name or has_base_vertices(saved, mesh):
            return index
    return None


def has_base_vertices(saved: MorphableModel, mesh: Mesh) -> bool:
    """Return whether the base of `saved` starts with the vertices of `mesh`. Refinement only appends vertices."""
    if not saved.examples:
        return False
    return _are_vertices_equal(saved.examples[saved.base].registered[: len(mesh.vertices)], mesh.vertices)


def has_same_base(saved: MorphableModel, base_mesh: Mesh) -> bool:
    """Return whether `saved` has the vertices, triangles and frame that a model with this base has."""
    if not saved.examples:
        return False
    saved_base = remove_added_parts(saved.mean.with_vertices(saved.examples[saved.base].registered))
    has_same_faces = np.array_equal(saved_base.faces, base_mesh.faces)
    return has_same_faces and _are_vertices_equal(saved_base.vertices, base_mesh.vertices)


def restore_checkpoint(
    saved: MorphableModel, examples: Sequence[Mesh], base: int, base_mesh: Mesh, recorded_settings: dict[str, Any]
) -> MorphableModel | None:
    """Return the untruncated model to resume from, or None if the examples must be registered again.

    Raise `InputError` if the build would lose something that the user added to `saved`.
    """
    remedy = "to discard that, build without resuming"
    if saved.sliders and not has_same_base(saved, base_mesh):
        raise InputError(
            f"{base_mesh.name}: is not the base for which the saved model has the slider {saved.sliders[0].name}; "
            f"{remedy}"
        )
    change = _find_change(saved, examples, base, base_mesh, recorded_settings)
    if edited_names := saved.settings.get("edited"):
        # Its examples no longer pair with `examples`, so it can have no further rounds.
        change = change or _find_changed_setting(saved.settings["build"], recorded_settings["build"], "rounds")
        if change:
            raise InputError(
                f"{edited_names[0]}: was added, removed or redone after the build, and {change} has changed since; "
                f"{remedy}"
            )
    elif change:
        return None
    registered = [example.restore_pose() for example in saved.examples]
    if get_parts(mean := saved.mean):
        base_mesh = replace(base_mesh, vertices=mean.vertices, faces=mean.faces, colours=None, layout=mean.layout)
    return replace(compute_pca_model(base_mesh, registered, saved.base), settings=saved.settings)


def keep_user_changes(model: MorphableModel, saved: MorphableModel) -> MorphableModel:
    """Return `model` with the named sliders of `saved`, and its user's choice of the examples to include."""
    model = replace(model, sliders=saved.sliders)
    if not (inclusions := saved.settings.get("inclusions")):
        return model
    examples = list(model.examples)
    for name, included in inclusions:
        indices = [index for index, example in enumerate(examples) if example.name == name]
        # The same file may now be given by another path.
        label = get_example_label(name)
        indices = indices or [
            index for index, example in enumerate(examples) if get_example_label(example.name) == label
        ]
        if len(indices) == 1:
            examples[indices[0]] = replace(examples[indices[0]], included=included)
    result = compute_pca_model(model.mean, examples, model.base)
    return replace(result, up=model.up, sliders=saved.sliders, settings={**model.settings, "inclusions": inclusions})


def _find_change(
    saved: MorphableModel, examples: Sequence[Mesh], base: int, base_mesh: Mesh, recorded_settings: dict[str, Any]
) -> str | None:
    """Return the name of an input or setting that invalidates the registrations of `saved`, or None."""
    checksums = saved.settings.get("fingerprints", [])
    if len(checksums) != len(examples):
        return "the number of examples"
    if not has_same_base(saved, base_mesh) or (saved.base != base and "edited" not in saved.settings):
        return "the base"
    if saved.settings["controls"] != recorded_settings["controls"]:
        return "the mask or the stiffness map"
    build_settings = recorded_settings["build"]
    if build_settings["fraction"] is None and build_settings["rounds"] < count_finished_rounds(saved):
        return "the setting rounds"
    if change := _find_changed_setting(saved.settings["build"], build_settings, "keep_outliers", "fraction"):
        return change
    # Parts are matched after the last round, and change the vertices.
    names = ("rounds", "parts", "refine") if get_parts(saved.mean) else ()
    if change := _find_changed_setting(saved.settings["build"], build_settings, *names):
        return change
    if change := _find_changed_setting(saved.settings["warp"], recorded_settings["warp"], *recorded_settings["warp"]):
        return change
    labels = {get_example_label(name) for name in saved.settings.get("edited", [])}
    labels |= {get_example_label(example.name) for example in saved.examples}
    for index, checksum in enumerate(checksums):
        mesh = examples[index]
        if checksum != compute_example_checksum(mesh) or get_example_label(mesh.name) not in labels:
            return mesh.name
    return None


def _find_changed_setting(saved_values: dict[str, Any], values: dict[str, Any], *names: str) -> str | None:
    return next((f"the setting {name}" for name in names if saved_values.get(name) != values[name]), None)


def _are_vertices_equal(saved_vertices: Array, vertices: Array) -> bool:
    if saved_vertices.shape != vertices.shape:
        return False
    tolerance = _BASE_TOLERANCE * np.linalg.norm(np.ptp(saved_vertices, axis=0))
    # Non-finite `vertices`, which the model holds repaired, compare as equal.
    return not (np.abs(saved_vertices - vertices)[np.isfinite(vertices)] > tolerance).any()


def _compute_checksum(*arrays: Array | None) -> int:
    return zlib.crc32(b"".join(b"-" if values is None else values.tobytes() for values in arrays))
