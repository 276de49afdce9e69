"""Adding, replacing and excluding examples without rebuilding the model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arguments import require_shape, validate_arguments, validate_index
from ..arrays import Array, dot, freeze_array
from ..errors import InputError
from ..geometry.backdrop import remove_backdrop
from ..geometry.closest import SurfaceIndex
from ..geometry.mesh import Mesh
from ..geometry.parts import remove_added_parts, select_surface
from ..limits import check_model_size
from ..progress import ProgressCallback, ignore_progress, make_subprogress
from ..registration.constraints import Controls
from ..registration.pipeline import measure_registration
from ..registration.template import Template
from ..settings import BuildSettings, WarpSettings
from .checkpoint import record_edit, record_inclusion
from .example import Example
from .model import MorphableModel, compute_shape_weights
from .parts.assembly import add_example_parts
from .parts.textures import copy_part_textures, expand_optional_parts
from .pca_model import compute_pca_model
from .pose import apply_pose_setting
from .register_example import move_example_vertices, record_metrics, register_example
from .size import differs_only_in_size
from .textures import bake_added_example, has_detailed_materials, start_model_textures


def recompute_model(model: MorphableModel, examples: Sequence[Example], base: int | None = None) -> MorphableModel:
    """Return the model of `examples`, under the settings that `model` was built with."""
    settings = BuildSettings(**model.settings.get("build", {}))
    base = model.base if base is None else base
    keep_size = settings.keep_size or model.includes_scale
    convert_units = settings.keep_size and settings.convert_units
    examples = apply_pose_setting(model.mean, examples, base, settings)
    up = model.up if settings.floor else None
    result = compute_pca_model(model.mean, examples, base, keep_size=keep_size, convert_units=convert_units, up=up)
    if (convert_units and not len(result.modes)) or (not keep_size and differs_only_in_size(result)):
        result = compute_pca_model(model.mean, examples, base, keep_size=True, up=up)
    if settings.fraction is not None and settings.fraction > 1:
        result = _use_examples_as_modes(result)
    result = result.truncate(settings.modes, settings.variance)
    # A slider's colour offsets no longer apply if the examples lost their colours.
    colour_shape = getattr(result.mean.colours, "shape", None)
    sliders = tuple(
        slider if getattr(slider.colours, "shape", None) == colour_shape else replace(slider, colours=None)
        for slider in model.sliders
    )
    texture_layout = model.texture_layout if any(example.textures for example in examples) else None
    return replace(result, up=model.up, settings=model.settings, sliders=sliders, texture_layout=texture_layout)


def _update_model(model: MorphableModel, examples: Sequence[Example], base: int | None = None) -> MorphableModel:
    """As `recompute_model`, but each mode takes the sign of its predecessor, so that no animation is inverted."""
    result = recompute_model(model, examples, base)
    if (model.settings.get("build", {}).get("fraction") or 0) > 1:
        return result  # Each mode leads to an example, so its sign is not arbitrary.
    count = min(len(model.modes), len(result.modes))
    products = np.einsum("kvi,kvi,v->k", model.modes[:count], result.modes[:count], model.mean.vertex_areas)
    signs = np.ones((len(result.modes), 1, 1), np.float32)
    signs[np.flatnonzero(products < 0)] = -1
    colour_modes = None if result.colour_modes is None else signs * result.colour_modes
    return replace(result, modes=freeze_array(signs * result.modes, copy=False), colour_modes=colour_modes)


def _use_examples_as_modes(model: MorphableModel) -> MorphableModel:
    """Return the model whose mean is the base, and whose modes are the other examples' offsets from it."""
    base = model.example(model.base)
    others = [model.example(index) for index in np.flatnonzero(model.included).tolist() if index != model.base]
    offsets = np.stack([other.vertices - base.vertices for other in others])
    modes = freeze_array(offsets.astype(np.float32), copy=False)
    colour_modes = None
    if model.colour_modes is not None:
        colour_modes = (np.array([other.colours for other in others]) - base.colours).astype(np.float32)
    rows = modes.reshape(len(modes), -1)
    variances = dot(rows, rows * compute_shape_weights(base))
    total = float(variances.sum())
    return replace(model, mean=base, modes=modes, colour_modes=colour_modes, variances=variances, total_variance=total)


@validate_arguments(pins=require_shape((None, 3)))
def put_example(
    model: MorphableModel,
    mesh: Mesh,
    index: int | None = None,
    settings: WarpSettings | None = None,
    controls: Controls = Controls(),
    pins: Array | None = None,
    progress: ProgressCallback = ignore_progress,
) -> MorphableModel:
    """Return the model with `mesh` added, or registered in place of example `index`.

    `pins` (L, 3) lie on the base, in the base's own frame, and pair with `mesh.pins`. `controls` are on the model's
    vertices. By default, the settings are those that built the model.
    """
    _require_examples(model)
    index = None if index is None else _resolve_index(model, index)
    if index == model.base:
        raise InputError(f"{model.examples[index].name}: is the base, which the others are matched to")
    check_model_size("the model", len(model.examples) + (index is None), len(model.mean.vertices))
    base = replace(model.example(model.base), vertices=model.examples[model.base].registered, pins=pins)
    controls.validate_shapes(base)
    base = remove_added_parts(base)
    weights = (controls.mask, controls.stiffness)
    controls = Controls(*(None if values is None else values[: len(base.vertices)] for values in weights))
    settings = settings or WarpSettings(**model.settings.get("warp", {}))
    template = Template(base, settings, controls, is_textured=bool(model.texture_layout))
    examples = list(model.examples)
    index = len(examples) if index is None else index
    mesh = remove_backdrop(mesh)
    registration_end = 0.7 if model.texture_layout or has_detailed_materials(mesh) else 1
    parts_start = 0.9 * registration_end
    example = register_example(template, mesh, make_subprogress(progress, 0, parts_start))
    parts_progress = make_subprogress(progress, parts_start, registration_end)
    model, example = add_example_parts(model, template, example, mesh, parts_progress)
    example = bake_added_example(model, example, mesh, make_subprogress(progress, registration_end, 1))
    examples[index : index + 1] = [example]
    model = _update_model(record_edit(model, mesh.name), examples)
    if model.texture_layout:
        return copy_part_textures(model, [index])
    return start_model_textures(model, index, mesh, make_subprogress(progress, registration_end, 1))


def put_alternative_match(
    model: MorphableModel,
    mesh: Mesh,
    index: int,
    settings: WarpSettings | None = None,
    controls: Controls = Controls(),
    pins: Array | None = None,
    progress: ProgressCallback = ignore_progress,
) -> MorphableModel:
    """As `put_example`, with one more pin: the one that selects the other match of the ambiguous example `index`."""
    _require_examples(model)
    example = model.examples[_resolve_index(model, index)]
    if example.fit.alternative_pin is None:
        raise InputError(f"{example.name}: has no other match that is about as good")
    base_pin, mesh_pin = np.reshape(example.fit.alternative_pin, (2, 1, 3))
    if len(mesh.faces) and SurfaceIndex(mesh).find_closest_points(mesh_pin)[1][0] > 1e-3 * mesh.diagonal:
        raise InputError(f"{example.name}: has changed since it was registered; redo it first")
    if pins is not None and mesh.pins is not None:
        base_pin = np.vstack([pins, base_pin])
        mesh_pin = np.vstack([mesh.pins, mesh_pin])
    return put_example(model, replace(mesh, pins=mesh_pin), index, settings, controls, base_pin, progress)


def put_edited_match(model: MorphableModel, index: int, vertices: Array, mesh: Mesh) -> MorphableModel:
    """Return the model with the (V, 3) `vertices` of a `MatchEditor` as the match of example `index` on `mesh`.

    The example's fit, colours and textures are computed again.
    """
    example = model.examples[index]
    mesh = replace(remove_backdrop(mesh), pins=None)
    base = expand_optional_parts(model, model.mean.with_vertices(model.examples[model.base].posed_vertices))
    template = Template(base, is_textured=bool(model.texture_layout))
    example = move_example_vertices(template, model.mean, mesh, example, vertices)
    # A collapsed part would count as stretch.
    is_present = np.ones(len(vertices), bool)
    for frame in model.part_frames:
        is_present[frame.vertex_indices] = frame.is_present[index]
    template = Template(select_surface(base, is_present))
    result = measure_registration(template, mesh, example.registered[is_present], example.pose, example.fit)
    example = record_metrics(example, result, is_present)
    examples = list(model.examples)
    examples[index] = bake_added_example(model, example, mesh, ignore_progress)
    return copy_part_textures(_update_model(record_edit(model, example.name), examples), [index])


@validate_arguments()
def include_example(model: MorphableModel, index: int, included: bool = True) -> MorphableModel:
    """Return the model with example `index` included in its modes, or excluded from them."""
    _require_examples(model)
    index = _resolve_index(model, index)
    examples = list(model.examples)
    examples[index] = replace(examples[index], included=bool(included))
    return _update_model(record_inclusion(model, examples[index].name, bool(included)), examples)


@validate_arguments()
def remove_example(model: MorphableModel, index: int) -> MorphableModel:
    """Return the model without example `index`."""
    _require_examples(model)
    index = _resolve_index(model, index)
    if index == model.base:
        raise InputError(f"{model.examples[index].name}: is the base; it can be left out, but not removed")
    examples = model.examples[:index] + model.examples[index + 1 :]
    return _update_model(record_edit(model, model.examples[index].name), examples, model.base - (index < model.base))


def _resolve_index(model: MorphableModel, index: int) -> int:
    validate_index("index", index, len(model.examples))
    return int(index) % len(model.examples)


def _require_examples(model: MorphableModel) -> None:
    if not model.examples:
        raise InputError(f"{model.mean.name}: the model does not hold its examples, so they cannot be changed")
