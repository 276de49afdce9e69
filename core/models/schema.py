"""The stored schema of a model: a `.npz` file, or the same tree inside a `.blend`.

Stored keys are independent of field names. To rename a field, edit its value in `STORED_KEYS`. To add or change a key,
increment `VERSION` and add a migration.
"""

import tokenize
import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import Any

from cattrs import Converter
from cattrs.errors import ForbiddenExtraKeysError
from cattrs.gen import make_dict_structure_fn, override

from ..errors import InputError
from ..filesystem import atomic_path
from ..geometry.mesh import Mesh, Part, PolygonData
from ..geometry.provenance import CoordinateFrame
from ..geometry.similarity import Similarity
from ..registration.result import Fit, RegistrationMethod
from ..serialisation import make_converter, read_archive, write_archive
from .example import Example
from .floor import Floor
from .model import InheritedTextures, MorphableModel, TextureLayout
from .slider import NamedSlider

FORMAT = "morphwright model"
VERSION = 4

# For each stored class: stored key -> field name. `Mesh.source` is not stored: a model file is its own source.
# Nor are `Mesh.shaders` and `Mesh.texture_blend`: the examples' `textures` replace them.
# Before version 3 there is no "frame", which is then unknown, and there are no textures.
STORED_KEYS: dict[type, dict[str, str]] = {
    MorphableModel: {
        "mean": "mean",
        "modes": "modes",
        "variances": "variances",
        "total_variance": "total_variance",
        "colour_modes": "colour_modes",
        "examples": "examples",
        "base": "base",
        "up": "up",
        "sized": "includes_scale",
        "settings": "settings",
        "sliders": "sliders",
        "texture_layout": "texture_layout",
        "inherited_textures": "inherited_textures",
        "floor": "floor",
    },
    Floor: {"normal": "normal", "height": "height"},
    InheritedTextures: {"sources": "sources", "mean_weights": "mean_weights", "mode_weights": "mode_weights"},
    TextureLayout: {"uv_name": "uv_name", "size": "size"},
    Mesh: {
        "vertices": "vertices",
        "faces": "faces",
        "colours": "colours",
        "name": "name",
        "layout": "layout",
        "pins": "pins",
        "vertex_data": "vertex_data",
        "frame": "frame",
    },
    CoordinateFrame: {"up": "up", "space": "space", "metres_per_unit": "metres_per_unit"},
    PolygonData: {
        "sizes": "corner_counts",
        "corners": "corner_vertices",
        "triangles": "triangles",
        "edges": "edges",
        "corner_data": "corner_data",
        "face_data": "face_data",
        "edge_data": "edge_data",
        "materials": "materials",
        "parts": "parts",
    },
    Part: {"name": "name", "is_optional": "is_optional", "is_added": "is_added"},
    Example: {
        "name": "name",
        "vertices": "vertices",
        "colours": "colours",
        "pose": "pose",
        "fit": "fit",
        "included": "included",
        "distances": "distances",
        "guessed": "guessed",
        "frame": "frame",
        "textures": "textures",
        "posed_match": "posed_match",
        "doubtful": "doubtful",
    },
    Similarity: {"rotation": "rotation", "scale": "scale", "offset": "offset"},
    Fit: {
        "distance": "distance",
        "coverage": "coverage",
        "folds": "folds",
        "stretch": "stretch",
        "guessed": "guessed",
        "corrections": "notes",
        "crumpled": "crumpled",
        "likeness": "residual_statistics",
        "method": "method",
        "ambiguity": "ambiguity",
        "distortion": "distortion",
        "alternative_pin": "alternative_pin",
        "doubtful_region": "doubtful_region",
    },
    NamedSlider: {
        "name": "name",
        "offsets": "offsets",
        "colours": "colours",
        "centre": "mean",
        "spread": "std",
        "predicted": "validation_summary",
    },
}

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, SyntaxError, tokenize.TokenError)
_CORRUPTION_ERRORS = (*_ZIP_ERRORS, ForbiddenExtraKeysError, AttributeError, LookupError, TypeError, ValueError)


def encode_fields(value: Any) -> Any:
    """Replace each dataclass of the schema in `value` by a dict with its stored keys."""
    if isinstance(value, tuple):
        return [encode_fields(item) for item in value]
    if keys := STORED_KEYS.get(type(value)):
        return {key: encode_fields(getattr(value, field_name)) for key, field_name in keys.items()}
    return value


def encode_model(model: MorphableModel) -> dict[str, Any]:
    """Return the versioned tree that is stored for `model`."""
    return {"format": FORMAT, "version": VERSION, "model": encode_fields(model)}


def decode_model(tree: Any, source: object) -> MorphableModel:
    """Return the model in a stored `tree`. `source` is its file or object, for error messages."""
    if not isinstance(tree, dict) or tree.get("format") != FORMAT or not isinstance(tree.get("version"), int):
        raise InputError(f"{source}: is not a Morphwright model")
    if tree["version"] > VERSION:
        raise InputError(
            f"{source}: has model format {tree['version']}, and this release reads up to {VERSION}; update Morphwright"
        )
    try:
        if tree["version"] < 2:
            _add_registration_methods(tree["model"])
        if tree["version"] < 3:
            _record_added_examples(tree["model"])
        return _get_converter().structure(tree["model"], MorphableModel)
    except (*_CORRUPTION_ERRORS, InputError) as error:
        raise InputError(f"{source}: the model is damaged ({error})") from error


def _add_registration_methods(model: dict[str, Any]) -> None:
    """Migrate from version 1, which recorded the registration method only in the text of the notes."""
    for example in model.get("examples", ()):
        fit = example.setdefault("fit", {})
        notes = fit.get("corrections", ())
        if "matched as a picture" in notes:
            fit["method"] = RegistrationMethod.IMAGE
        elif "kept its own vertices" in notes:
            fit["method"] = RegistrationMethod.IDENTITY
        elif notes or fit.get("distance") or fit.get("stretch"):
            fit["method"] = RegistrationMethod.SURFACE


def _record_added_examples(model: dict[str, Any]) -> None:
    """Migrate from version 2, in which only the count of the checksums shows that examples were added after a build."""
    settings = model.get("settings", {})
    examples = model.get("examples", ())
    if added_examples := examples[len(settings.get("fingerprints", examples)) :]:
        settings["edited"] = [example["name"] for example in added_examples]


@cache
def _get_converter() -> Converter:
    converter = make_converter()

    def make_hook(cls: type) -> Any:
        renames: dict[str, Any] = {field_name: override(rename=key) for key, field_name in STORED_KEYS[cls].items()}
        return make_dict_structure_fn(cls, converter, **renames)

    converter.register_structure_hook_factory(STORED_KEYS.__contains__, make_hook)
    return converter


def write_model(path: Path, model: MorphableModel) -> None:
    with atomic_path(path) as staging_path:
        write_archive(staging_path, encode_model(model))


def read_model(path: Path) -> MorphableModel:
    try:
        tree = read_archive(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except _CORRUPTION_ERRORS as error:
        raise InputError(f"{path}: is truncated, damaged or not a Morphwright model") from error
    return decode_model(tree, path)
