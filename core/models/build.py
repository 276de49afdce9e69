"""Builds a model from examples of unrelated topology: registration, PCA, and bootstrap rounds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from ..arguments import validate_arguments, validate_index, validate_up_axis
from ..errors import InputError
from ..geometry.backdrop import SubjectSequence
from ..geometry.creases import mark_sharp_creases
from ..geometry.mesh import Mesh
from ..geometry.parts import get_parts
from ..geometry.rest_pose import RestPoseSequence
from ..jobs.runners import Runner, local_runner
from ..limits import check_model_size
from ..progress import ProgressCallback, Status, ignore_progress, make_subprogress
from ..registration.constraints import Controls
from ..registration.identity import has_same_topology
from ..registration.template import Template
from ..settings import BuildSettings, WarpSettings
from .bootstrap import count_classic_modes, is_comparable, make_classic_guide, make_mean_guide
from .checkpoint import (
    compute_example_checksum,
    count_finished_rounds,
    find_saved_base,
    keep_user_changes,
    record_first_round,
    record_next_round,
    record_settings,
    restore_checkpoint,
)
from .family_marks import align_family_marks
from .family_routes import reroute_examples
from .model import MorphableModel
from .outliers import find_outliers
from .parameters import BOOTSTRAP
from .parts.assembly import add_model_parts
from .pca_model import compute_pca_model
from .pose import resolve_pose_setting
from .reference import refine_reference, select_reference
from .register_example import register_example, reregister_example
from .textures import SurveyedExamples, bake_model_textures, copy_model_textures, has_detailed_materials
from .update import recompute_model

# The fraction of the first round's progress that precedes the routes through other examples.
_DIRECT_FRACTION = 0.7

# The fraction of the progress that precedes the bake.
_TEXTURED_REGISTRATION_END = 0.7

# The fractions of the registration's progress that matching the parts and aligning the colour marks take.
_PARTS_FRACTION = 0.1
_MARKS_FRACTION = 0.1


@validate_arguments(up=validate_up_axis)
def build_model(
    examples: Sequence[Mesh],
    base: int | None = None,
    settings: BuildSettings = BuildSettings(),
    warp_settings: WarpSettings = WarpSettings(),
    controls: Controls = Controls(),
    up: str | None = None,
    jobs: int | None = 1,
    progress: ProgressCallback = ignore_progress,
    *,
    runner: Runner | None = None,
    resume: MorphableModel | None = None,
    checkpoint: Callable[[MorphableModel], None] | None = None,
) -> MorphableModel:
    """Register one base mesh to every example, in any pose and units, and compute the modes of variation.

    Args:
        examples: meshes or point clouds. They are accessed one at a time, so the sequence may be lazy.
            A floor or backdrop is removed from each.
        base: index of the example whose topology the model takes. By default, the most typical clean one, which
            is rigged if any is. A rigged base is registered in its rest pose.
        controls: weights on the base's vertices.
        up: the axis of the base that points up: "X", "Y" or "Z". By default, that of its `frame`, or else Z.
        jobs: the number of processes, or None for as many as are useful.
        runner: runs the registrations, in place of `jobs` local processes.
        resume: a model that the same build passed to `checkpoint`, which is called after each round, or a
            finished model. Its registrations are reused only if no input or setting that they depend on has changed.
    """
    _validate_examples(examples, base)
    progress(Status(0, "Choosing the base"))
    if base is None and resume:
        base = find_saved_base(resume, examples)
    base = select_reference(examples) if base is None else int(base) % len(examples)
    examples = RestPoseSequence(examples, base)
    if controls.mask is not None or controls.stiffness is not None:
        controls = controls.restrict_to_subject(examples[base])
    examples = SurveyedExamples(SubjectSequence(examples))
    template = _make_template(examples, base, settings, warp_settings, controls)
    check_model_size("the model", len(examples), len(template.mesh.vertices))
    up = up or template.mesh.frame.up or "Z"
    settings = resolve_pose_setting(settings, template.mesh)
    recorded_settings = record_settings(settings, warp_settings, controls)
    registration_end = _TEXTURED_REGISTRATION_END if template.is_textured else 1
    bake_progress = make_subprogress(progress, registration_end, 1, "Baking textures")
    marks_start = (1 - _MARKS_FRACTION) * registration_end
    marks_progress = make_subprogress(progress, marks_start, registration_end)
    parts_start = marks_start - _PARTS_FRACTION * registration_end
    parts_progress = make_subprogress(progress, parts_start, marks_start)
    progress = make_subprogress(progress, 0, parts_start)
    with nullcontext(runner) if runner else local_runner(jobs) as runner:
        model = restore_checkpoint(resume, examples, base, template.mesh, recorded_settings) if resume else None
        if model is None:
            round_progress = make_subprogress(progress, 0, _estimate_progress(settings, 0))
            model = _run_first_round(examples, base, template, settings, runner, round_progress)
        while True:
            model = replace(model, up=up, settings={**model.settings, **recorded_settings})
            if resume:
                model = keep_user_changes(model, resume)
            round_index = count_finished_rounds(model)
            if get_parts(model.mean) or _is_finished(model, settings, round_index):
                if settings.parts and not get_parts(model.mean) and not model.settings.get("edited"):
                    model = add_model_parts(model, template, examples, settings.refine, runner, parts_progress)
                model = align_family_marks(model, template, examples, runner, marks_progress)
                model = recompute_model(model, model.examples)
                # After an edit, the model's examples no longer pair with `examples`.
                if resume and model.settings.get("edited"):
                    return copy_model_textures(model, resume)
                shapes = [example.vertices for example in model.examples]
                model = replace(model, mean=mark_sharp_creases(model.mean, shapes[base], shapes))
                return bake_model_textures(model, examples, settings.texture_size, runner, bake_progress)
            if checkpoint:
                checkpoint(model)
            start, end = (_estimate_progress(settings, index) for index in (round_index, round_index + 1))
            round_progress = make_subprogress(progress, start, end, f"Round {round_index + 2}")
            model = _run_bootstrap_round(model, examples, template, settings, runner, round_progress)


def _validate_examples(examples: Sequence[Mesh], base: int | None) -> None:
    if len(examples) < 2:
        raise InputError(f"{examples[0].name if len(examples) else 'no input'}: a model needs at least two examples")
    check_model_size("the model", len(examples))
    if base is not None:
        validate_index("base", base, len(examples))


def _make_template(
    examples: Sequence[Mesh], base: int, settings: BuildSettings, warp_settings: WarpSettings, controls: Controls
) -> Template:
    """Return the base as a template, refined unless the next few examples share its topology."""
    mesh = examples[base]
    is_textured = settings.texture_size != 0 and has_detailed_materials(mesh)
    template = Template(mesh, warp_settings, controls, is_textured=is_textured, aligns_marks=False)
    others = (examples[(base + offset) % len(examples)] for offset in range(1, min(len(examples), 4)))
    if not settings.refine or all(has_same_topology(template, other) for other in others):
        return template
    mesh, controls = refine_reference(template.mesh, controls, is_textured=is_textured)
    return replace(template, mesh=mesh, controls=controls)


def _estimate_progress(settings: BuildSettings, round_count: int) -> float:
    """Return the fraction done after `round_count` bootstrap rounds. The classic schedule's length is unknown."""
    return (round_count + 1) / (1 + settings.rounds if settings.fraction is None else round_count + 4)


def _run_first_round(
    examples: Sequence[Mesh],
    base: int,
    template: Template,
    settings: BuildSettings,
    runner: Runner,
    progress: ProgressCallback,
) -> MorphableModel:
    checksums = []

    def generate_tasks() -> Iterator[dict[str, Any]]:
        for index in range(len(examples)):
            mesh = examples[index]
            checksums.append(compute_example_checksum(mesh))
            yield {"mesh": template.mesh if index == base else mesh}

    direct_progress = make_subprogress(progress, 0, _DIRECT_FRACTION)
    results = runner.map(register_example, {"template": template}, generate_tasks(), len(examples), direct_progress)
    registered = list(results)
    if settings.rounds:
        route_progress = make_subprogress(progress, _DIRECT_FRACTION, 1)
        registered = reroute_examples(template, examples, registered, base, runner, route_progress)
    model = compute_pca_model(template.mesh, registered, base)
    outliers = find_outliers(model.examples, model.mean.vertex_areas)
    if outliers.any() and not settings.keep_outliers:
        pairs = zip(model.examples, outliers, strict=True)
        registered = [replace(example, included=not is_outlier) for example, is_outlier in pairs]
        model = compute_pca_model(template.mesh, registered, base)
    return replace(model, settings=record_first_round(checksums))


def _find_improvable_examples(model: MorphableModel) -> list[int]:
    """Return the indices of the included examples whose non-rigid ICP began from a rigid alignment."""
    return [
        index for index, example in enumerate(model.examples) if example.included and example.fit.residual_statistics
    ]


def _is_finished(model: MorphableModel, settings: BuildSettings, round_count: int) -> bool:
    if not _find_improvable_examples(model) or not len(model.modes):
        return True
    if settings.fraction is None:
        return round_count >= settings.rounds or sum(map(is_comparable, model.examples)) < 3
    if not 0 < settings.fraction <= 1:
        return round_count >= 1
    mode_count = count_classic_modes(model.variances, settings.fraction, round_count - 1)
    return mode_count >= len(model.modes) or round_count >= len(model.examples)


def _run_bootstrap_round(
    model: MorphableModel,
    examples: Sequence[Mesh],
    template: Template,
    settings: BuildSettings,
    runner: Runner,
    progress: ProgressCallback,
) -> MorphableModel:
    round_index = count_finished_rounds(model)
    indices = _find_improvable_examples(model)
    shared_arguments: dict[str, Any] = {
        "template": template,
        "blend_weight": BOOTSTRAP.blend_weight / (round_index + 2),
    }
    if settings.fraction is None:
        progress(Status(0, "Learning from the family"))
        shared_arguments["guide"] = make_mean_guide(template, model)

    def make_task(index: int) -> dict[str, Any]:
        arguments: dict[str, Any] = {"mesh": examples[index], "previous": model.examples[index]}
        if settings.fraction is not None:
            arguments["guide"] = make_classic_guide(template, model, index, settings.fraction, round_index)
        return arguments

    registered = list(model.examples)
    results = runner.map(reregister_example, shared_arguments, map(make_task, indices), len(indices), progress)
    for index, example in zip(indices, results, strict=True):
        registered[index] = example
    return replace(compute_pca_model(template.mesh, registered, model.base), settings=record_next_round(model))
