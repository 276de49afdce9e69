"""Export of a model as a mesh with named morph targets, in glTF, FBX or USD."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.arguments import require_range, validate_arguments
from ...core.arrays import Array
from ...core.errors import InputError
from ...core.formats.gltf_document import COLOUR_TARGET_PREFIX
from ...core.geometry.provenance import SourceFile
from ...core.geometry.shaders import TextureBlend
from ...core.models.example import get_example_label
from ...core.models.model import MorphableModel
from ...core.ownership import MODEL_PRODUCER, use_producer
from ..scene.sliders import MODEL_PROPERTY, find_keys, get_model_summary, get_shape_keys
from ..session import use_temporary_data
from .omissions import list_model_omissions, report_omissions
from .polygon_budget import apply_polygon_budget
from .source_files import open_source_data
from .suffixes import GLTF_SUFFIXES, USD_SUFFIXES, validate_suffix

if TYPE_CHECKING:
    from ..scene.source_data import SourceData

MORPH_TARGET_SUFFIXES = (".fbx", *GLTF_SUFFIXES, *USD_SUFFIXES)
MAX_DEFAULT_EXAMPLES = 32
"""The number of examples up to which each has a morph target by default."""


@validate_arguments(max_faces=require_range(1))
def export_model(
    path: str | os.PathLike[str],
    model: MorphableModel,
    *,
    examples: bool | None = None,
    max_faces: int | None = None,
    names: Sequence[str | None] = (),
    materials: dict[str, Any] | None = None,
) -> None:
    """Write the mean shape with a morph target for each mode and named slider, in at most `max_faces` triangles.

    With `examples`, which is the default for up to 32, each example has a target and a coat too. A weight of 1 is one
    standard deviation. The materials, rig, shape keys and slider names are those of the model's source, unless
    `materials` replace them or `names` rename the leading targets.
    """
    validate_suffix(Path(path), MORPH_TARGET_SUFFIXES)
    with open_source_data(model.mean.source) as source_data:
        if materials is not None:
            source_data = replace(source_data, materials=materials, layout=None)
        _write_morph_targets(Path(path), model, source_data, examples, max_faces, names)


def export_object(
    path: str | os.PathLike[str], obj: Any, *, examples: bool | None = None, max_faces: int | None = None
) -> None:
    """As `export_model`, for a model object."""
    from ..scene.models import object_to_model
    from ..scene.source_data import list_model_features, read_model_source_data

    validate_suffix(Path(path), MORPH_TARGET_SUFFIXES)
    model = object_to_model(obj)
    model = replace(model, mean=replace(model.mean, source=SourceFile("", list_model_features(obj))))
    with use_temporary_data():
        _write_morph_targets(Path(path), model, read_model_source_data(obj), examples, max_faces, ())


@use_producer(MODEL_PRODUCER)
def _write_morph_targets(
    path: Path,
    model: MorphableModel,
    source_data: "SourceData",
    examples: bool | None,
    max_faces: int | None,
    names: Sequence[str | None],
) -> None:
    from ..scene.actions import share_key_action
    from ..scene.coat_materials import add_coat_materials
    from ..scene.joint_targets import store_joint_targets
    from ..scene.models import compute_model_to_local
    from ..scene.part_sliders import copy_key_names, write_part_sliders
    from ..scene.parts import get_model_objects
    from ..scene.results import create_model_object
    from ..scene.rig import freeze_rig
    from ..scene.shape_keys import rename_keys
    from .blender_export import create_scene_file

    if not len(model.mean.faces):
        raise InputError(f"{path}: morph targets need a model with faces")
    if examples is None:
        examples = len(model.examples) <= MAX_DEFAULT_EXAMPLES
    is_gltf = path.suffix.lower() in GLTF_SUFFIXES
    model, source_data = apply_polygon_budget(model, source_data, max_faces)
    colour_targets = _compute_colour_targets(model, examples) if is_gltf else {}
    source_data = replace(source_data, attributes=source_data.attributes | colour_targets)
    # The base's rig is fitted through the base example.
    kept_examples = model.examples if examples else model.examples[model.base : model.base + 1]
    # Without a texture layout, the mean keeps its own blend of the textures.
    base = model.base if examples else 0
    shape_model = replace(model, colour_modes=None, texture_layout=None, examples=kept_examples, base=base)
    coats = _get_coats(model) if examples else {}
    with create_scene_file(path, model.mean.frame) as omissions:
        obj = create_model_object(shape_model, path.stem, source_data, has_colour_modes=model.colour_modes is not None)
        write_part_sliders(obj, shape_model, compute_model_to_local(obj, shape_model), is_live=False)
        is_rigged = bool(source_data.deformation and source_data.deformation.rig)
        if is_rigged:
            freeze_rig(obj)
        if not examples:
            _remove_example_keys(obj)
        rename_keys(get_shape_keys(obj), names)
        copy_key_names(obj)
        share_key_action(obj)
        if is_rigged and is_gltf:
            store_joint_targets(obj)
        if coats:
            add_coat_materials(get_model_objects(obj), coats)
        del obj.data[MODEL_PROPERTY]
    if coats or colour_targets:
        model = replace(model, colour_modes=None)
    report_omissions([path], list_model_omissions(model, path.suffix.lower()) + omissions)


def _remove_example_keys(obj: Any) -> None:
    for key in find_keys(obj, get_model_summary(obj).examples):
        for child in obj.children:
            child.shape_key_remove(child.data.shape_keys.key_blocks[key.name])
        obj.shape_key_remove(key)


def _get_coats(model: MorphableModel) -> dict[str, TextureBlend]:
    """Return the textures of each example that has any, by the name of its shape key."""
    coats: dict[str, TextureBlend] = {}
    for index, example in enumerate(model.examples if model.texture_blend else ()):
        if example.textures and (blend := model.example(index).texture_blend):
            label = get_example_label(example.name)
            coats[f"{label} ({index + 1})" if label in coats else label] = blend
    return coats


def _compute_colour_targets(model: MorphableModel, examples: bool) -> dict[str, tuple[str, Array]]:
    """Return each target's colour offsets, as `SourceData.attributes`, if the model shows vertex colours that vary."""
    colours = model.mean.colours
    if colours is None or model.colour_modes is None or model.texture_blend:
        return {}
    offsets = [*model.colour_modes, *(slider.colours for slider in model.sliders)]
    offsets += [item.colours if item.colours is None else item.colours - colours for item in model.examples if examples]
    domain = "CORNER" if model.mean.has_corner_colours else "POINT"
    return {
        f"{COLOUR_TARGET_PREFIX}{index}": (domain, values.astype(np.float32))
        for index, values in enumerate(offsets)
        if values is not None
    }
