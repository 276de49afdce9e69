"""The sliders of a model object, and the JSON summary that describes them.

Panels call this module on each redraw, so it reads no whole mesh, and imports neither numpy nor cattrs.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ...core.errors import InputError

MODEL_PROPERTY = "morphwright"
"""The custom property that marks a mesh datablock as a model."""
COLOUR_MODIFIER = "Morphwright Colour"
TEXTURE_PROPERTY_PREFIX = "morphwright_texture_"
"""The prefix of the custom properties from which a model's materials read the weights of its textures."""
_FINGERPRINT_TOLERANCE = 1e-4


@dataclass(frozen=True)
class SliderRecord:
    """The metadata of a shape key that Morphwright created.

    Attributes:
        name: the key's name at creation.
        fingerprint: two vertex indices and their `compute_key_fingerprint`, which identify the key after a rename.
        source: the mode's number, from 1, or the name of the example or named slider.
        variance_ratio: a mode's explained variance ratio.
        fit: an example's `Fit`, by its stored keys.
        failed_checks: the checks that an example's fit failed.
        included: whether an example contributed to the modes.
        mean: the mean of a named slider's quantity.
        std: the standard deviation of a named slider's quantity.
        validation_summary: a named slider's validation summary.
    """

    name: str
    fingerprint: tuple[Any, ...]
    source: str
    variance_ratio: float = 0.0
    fit: dict[str, Any] | None = None
    failed_checks: tuple[str, ...] = ()
    included: bool = True
    mean: float = 0.0
    std: float = 1.0
    validation_summary: str = ""


@dataclass(frozen=True)
class ModelSummary:
    """A model's slider records by category, the index of its base example, and its vertex count."""

    modes: tuple[SliderRecord, ...]
    named: tuple[SliderRecord, ...]
    examples: tuple[SliderRecord, ...]
    base_index: int
    vertex_count: int

    @property
    def sliders(self) -> tuple[SliderRecord, ...]:
        return self.modes + self.named + self.examples


# Stored key -> field of `SliderRecord`. The keys are in saved `.blend` files, so they must never change.
_STORED_SLIDER_KEYS = {
    "name": "name",
    "probe": "fingerprint",
    "source": "source",
    "share": "variance_ratio",
    "fit": "fit",
    "faults": "failed_checks",
    "included": "included",
    "centre": "mean",
    "spread": "std",
    "predicted": "validation_summary",
}


def encode_summary(summary: ModelSummary) -> dict[str, Any]:
    """Return the tree that is stored as JSON for `summary`."""
    return {
        "modes": [_encode_slider(slider) for slider in summary.modes],
        "named": [_encode_slider(slider) for slider in summary.named],
        "examples": [_encode_slider(slider) for slider in summary.examples],
        "base": summary.base_index,
        "vertices": summary.vertex_count,
    }


def _encode_slider(slider: SliderRecord) -> dict[str, Any]:
    return {key: getattr(slider, field_name) for key, field_name in _STORED_SLIDER_KEYS.items()}


@lru_cache(maxsize=8)
def _parse_summary(text: str) -> ModelSummary:
    import json  # A module-level import would be a fifth of the add-on's registration time.

    tree = json.loads(text)
    return ModelSummary(
        modes=tuple(map(_decode_slider, tree["modes"])),
        named=tuple(map(_decode_slider, tree["named"])),
        examples=tuple(map(_decode_slider, tree["examples"])),
        base_index=tree["base"],
        vertex_count=tree["vertices"],
    )


def _decode_slider(tree: dict[str, Any]) -> SliderRecord:
    """Invert `_encode_slider`. Absent keys take their defaults."""
    fields: dict[str, Any] = {
        field_name: tuple(tree[key]) if isinstance(tree[key], list) else tree[key]
        for key, field_name in _STORED_SLIDER_KEYS.items()
        if key in tree
    }
    return SliderRecord(**fields)


def is_model(obj: Any) -> bool:
    return obj is not None and obj.type == "MESH" and MODEL_PROPERTY in obj.data


def has_blended_textures(obj: Any) -> bool:
    return any(name.startswith(TEXTURE_PROPERTY_PREFIX) for name in obj.keys())  # noqa: SIM118


def get_model_summary(obj: Any) -> ModelSummary:
    return _parse_summary(obj.data[MODEL_PROPERTY]["summary"])


def get_shape_keys(obj: Any) -> list[Any]:
    """Return the shape keys of a mesh object, excluding the basis."""
    return obj.data.shape_keys.key_blocks[1:] if obj.data.shape_keys else []


def get_slider_keys(obj: Any) -> list[Any]:
    """Return the shape keys of all sliders of a model object, omitting deleted ones."""
    return [key for key in find_keys(obj, get_model_summary(obj).sliders) if key]


def find_keys(obj: Any, sliders: Iterable[SliderRecord]) -> list[Any]:
    """Return the shape key of each of `sliders`, found by name or else by fingerprint, or None if it was deleted."""
    key_blocks = obj.data.shape_keys.key_blocks if obj.data.shape_keys else {}
    original_names = {slider.name for slider in get_model_summary(obj).sliders}
    candidates = [key for key in get_shape_keys(obj) if key.name not in original_names]

    def find_renamed_key(slider: SliderRecord) -> Any:
        first_index, second_index, *expected = slider.fingerprint
        for key in candidates:
            if math.dist(compute_key_fingerprint(key, first_index, second_index), expected) < _FINGERPRINT_TOLERANCE:
                return key
        return None

    return [key_blocks.get(slider.name) or find_renamed_key(slider) for slider in sliders]


def compute_key_fingerprint(key: Any, first_index: int, second_index: int) -> tuple[float, float]:
    """Return the distances from the first vertex in `key` to the rest positions of both vertices.

    They are relative to the distance between those rest positions, so they are invariant under similarity transforms.
    """
    rest_points = key.id_data.reference_key.points
    if max(first_index, second_index) >= len(rest_points):
        return math.inf, math.inf
    displaced = key.points[first_index].co
    first_rest = rest_points[first_index].co
    second_rest = rest_points[second_index].co
    baseline = (first_rest - second_rest).length or 1
    return (displaced - first_rest).length / baseline, (displaced - second_rest).length / baseline


def get_mode_keys(obj: Any) -> list[Any]:
    """Return the shape key of each mode, in order."""
    return _require_keys(obj, get_model_summary(obj).modes)


def get_example_keys(obj: Any) -> list[Any]:
    """Return the shape key of each example, in order."""
    return _require_keys(obj, get_model_summary(obj).examples)


def _require_keys(obj: Any, sliders: tuple[SliderRecord, ...]) -> list[Any]:
    keys = find_keys(obj, sliders)
    if None in keys:
        raise InputError(f"{obj.name}: its shape key {sliders[keys.index(None)].name} was deleted")
    return keys


def get_slider_values(obj: Any) -> list[float]:
    """Return the mode coefficients, in standard deviations."""
    return [key.value for key in get_mode_keys(obj)]


def set_sliders(obj: Any, coefficients: Iterable[float] = (), *, keep_named: bool = False) -> None:
    """Set the leading modes to `coefficients`, and the other sliders to 0, except the named ones if `keep_named`.

    A slider's range is widened to include its value, up to Blender's limit of 10.
    """
    values = iter(coefficients)
    for key in get_mode_keys(obj):
        value = float(next(values, 0))
        if not key.slider_min <= value <= key.slider_max:
            key.slider_min = min(key.slider_min, -abs(value))
            key.slider_max = max(key.slider_max, abs(value))
        key.value = value
    summary = get_model_summary(obj)
    other_sliders = summary.examples if keep_named else summary.examples + summary.named
    for key in filter(None, find_keys(obj, other_sliders)):
        key.value = 0
