"""Reading and writing models in every format. Blender starts only for a `.blend`, which stores a model object."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.arguments import require_range, validate_arguments
from ...core.errors import InputError
from ...core.formats.model.statismo import read_statismo, write_statismo
from ...core.formats.xdraw.mm import read_mm, write_mm
from ...core.geometry.provenance import SourceFeature, SourceFile
from ...core.models.archived_source import (
    describe_archived_source,
    read_model_with_source,
    write_model_with_blend,
    write_model_with_source,
)
from ...core.models.model import MorphableModel
from ...core.models.schema import write_model
from ...core.ownership import MODEL_PRODUCER, use_producer
from ..installation import is_bpy_installed
from ..session import use_temporary_data
from .import_process import import_model
from .meshes import read_mesh
from .omissions import list_model_omissions, report_omissions
from .polygon_budget import apply_polygon_budget, use_polygon_budget
from .source_files import open_source_data
from .suffixes import SCENE_SUFFIXES, validate_suffix

if TYPE_CHECKING:
    from ..scene.source_data import SourceData

# The reader and the writer of each format that does not need Blender.
_CODECS: dict[str, tuple[Callable[[Path], MorphableModel], Callable[[Path, MorphableModel], None]]] = {
    ".npz": (read_model_with_source, write_model),
    ".h5": (read_statismo, write_statismo),
    ".json": (read_statismo, write_statismo),
    ".mm": (read_mm, write_mm),
}
MODEL_SUFFIXES = (".blend", *_CODECS)
_SOURCE_SUFFIXES = (".ply", ".obj", *SCENE_SUFFIXES)


@validate_arguments()
def load_model(path: str | os.PathLike[str]) -> MorphableModel:
    """Return the model in a file. If a `.blend` has several, return that of the active object."""
    path = Path(path)
    suffix = validate_suffix(path, MODEL_SUFFIXES)
    return _CODECS[suffix][0](path) if suffix in _CODECS else import_model(path)


def import_model_object(path: Path, name: str, up: str | None = None) -> Any:
    """Return a new, selected object in the open file for the model in `path`, with its materials and rig."""
    from ..scene.results import create_model_object
    from ..scene.rig import list_rig_datablocks

    model = load_model(path)
    model = replace(model, up=up or model.up)
    kept_data: list[Any] = ["materials", "images", "node_groups", "actions", "texts"]
    with open_source_data(model.mean.source, kept_data) as source_data:
        obj = create_model_object(model, name, source_data)
        objects = (obj, *obj.children)
        kept_data += [datablock for member in objects for datablock in (member, member.data)]
        kept_data += list_rig_datablocks(obj)
    return obj


@use_producer(MODEL_PRODUCER)
@validate_arguments(max_faces=require_range(1))
def save_model(
    path: str | os.PathLike[str],
    model: MorphableModel,
    base_file: str | os.PathLike[str] | None = None,
    *,
    max_faces: int | None = None,
) -> None:
    """Write `model` atomically, with at most `max_faces` triangles.

    A `.blend` or a `.npz` also holds the materials, vertex groups, shape keys and rig of the model's source: the file
    that it was loaded from, or that of its base. `base_file` replaces that source.
    """
    path = Path(path)
    suffix = validate_suffix(path, MODEL_SUFFIXES)
    source = model.mean.source
    if base_file and not (source and Path(source.path) == Path(base_file).absolute()):
        source = _describe_source(Path(base_file))
    with use_polygon_budget(replace(model, mean=replace(model.mean, source=source)), max_faces) as written_model:
        _write_model_file(path, suffix, written_model)


def _write_model_file(path: Path, suffix: str, model: MorphableModel) -> None:
    source = model.mean.source
    if suffix == ".blend":
        with create_model_blend(path, model, source):
            pass
    elif suffix != ".npz":
        _CODECS[suffix][1](path, model)
        report_omissions([path], list_model_omissions(model, suffix))
        return
    elif source and _needs_import(source) and is_bpy_installed():
        with open_source_data(source) as source_data:
            _write_archive_with_source(path, model, source_data)
    else:
        write_model_with_source(path, model, source)
    _report_modifiers(path, source.features if source else ())


def _needs_import(source: SourceFile) -> bool:
    path = Path(source.path)
    return bool(source.features) and path.suffix.lower() != ".npz" and path.is_file()


def _report_modifiers(path: Path, features: tuple[SourceFeature, ...]) -> None:
    """Report the only one of `features` that a `.blend` or a `.npz` model is written without."""
    report_omissions([path], {SourceFeature.MODIFIERS}.intersection(features))


def save_model_object(path: Path, obj: Any, max_faces: int | None = None) -> None:
    """As `save_model`, for a model object and any format but `.blend`."""
    from ..scene.models import object_to_model
    from ..scene.source_data import list_model_features, read_model_source_data
    from ..scene.texture_tiles import add_painted_tiles

    model = add_painted_tiles(obj, object_to_model(obj))
    features = list_model_features(obj)
    if path.suffix.lower() != ".npz" or not features:
        save_model(path, replace(model, mean=replace(model.mean, source=SourceFile("", features))), max_faces=max_faces)
        return
    with use_temporary_data():
        _write_archive_with_source(path, *apply_polygon_budget(model, read_model_source_data(obj), max_faces))
    _report_modifiers(path, features)


@contextmanager
def create_model_blend(path: Path, model: MorphableModel, source: SourceFile | None) -> Iterator[Any]:
    """Yield an object for `model` with the data of `source`, and then write it to the `.blend` at `path`."""
    with open_source_data(source) as source_data:
        from ..scene.results import create_model_object
        from .blender_export import create_scene_file

        with create_scene_file(path, model.mean.frame):
            yield create_model_object(model, path.stem, source_data)


def _describe_source(path: Path) -> SourceFile | None:
    """Return the source for `path`, which is a model's file or a mesh's."""
    if path.suffix.lower() == ".npz":
        return describe_archived_source(path)
    if path.suffix.lower() == ".blend":
        with suppress(InputError):
            return import_model(path).mean.source
    return read_mesh(path, needs_colours=False).source if path.suffix.lower() in _SOURCE_SUFFIXES else None


def _write_archive_with_source(path: Path, model: MorphableModel, source_data: "SourceData") -> None:
    """Write a `.npz` that holds `source_data` as a `.blend` of the model without its sliders."""
    from ..scene.results import create_model_object
    from ..scene.source_data import list_source_features
    from .blender_export import create_scene_file

    base_examples = model.examples[model.base : model.base + 1]
    # The textures are stored once, with the model's arrays.
    mean_model = replace(model.truncate(0), mean=replace(model.mean, texture_blend=None), texture_layout=None)
    base_examples = tuple(replace(example, textures={}) for example in base_examples)
    mean_model = replace(mean_model, examples=base_examples, base=0, sliders=(), settings={}, inherited_textures=None)
    with tempfile.TemporaryDirectory(prefix="morphwright-") as directory, use_producer(""):
        blend_path = Path(directory) / "model.blend"
        with create_scene_file(blend_path, model.mean.frame):
            features = list_source_features([create_model_object(mean_model, "Model", source_data)])
        content = blend_path.read_bytes()
    write_model_with_blend(path, model, content, features)


def find_model_object(path: Path) -> Any:
    """Return the model object of the current scene, which was imported from `path`."""
    from ..scene.context import get_current_scene, get_view_layer
    from ..scene.sliders import MODEL_PROPERTY, is_model

    active_object = get_view_layer().objects.active
    if is_model(active_object):
        return active_object
    # Duplicates reference the same stored model, and count once.
    objects_by_model = {
        obj.data[MODEL_PROPERTY].get("model"): obj for obj in get_current_scene().objects if is_model(obj)
    }
    if not objects_by_model:
        raise InputError(f"{path}: contains no Morphwright model")
    if len(objects_by_model) > 1:
        raise InputError(f"{path}: contains several models; make one the active object and save the file")
    return objects_by_model.popitem()[1]
