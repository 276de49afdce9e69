"""A model object's coat sliders: custom properties that give any shape the colours and textures of an example.

The panel calls this module on each redraw, so it does not import numpy.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from .drivers import DriverSource, add_linear_array, get_property_path, remove_driven_properties
from .sliders import SliderRecord, get_model_summary

_COAT_PREFIX = "Coat: "
_TOTAL_PROPERTY = "morphwright_coat_total"
# A property's name has at most 63 bytes.
_MAX_LABEL_BYTES = 48


def get_coat_names(examples: Iterable[SliderRecord]) -> list[str]:
    """Return the name of the coat property of each of `examples`. It does not change when a shape key is renamed."""
    counts: Counter[str] = Counter()
    names = []
    for example in examples:
        label = example.source.replace("\\", "/").rpartition("/")[2]
        label = label.encode(errors="replace")[:_MAX_LABEL_BYTES].decode(errors="ignore")
        counts[label] += 1
        names.append(_COAT_PREFIX + label + (f" ({counts[label]})" if counts[label] > 1 else ""))
    return names


def has_coats(obj: Any) -> bool:
    return _TOTAL_PROPERTY in obj


def add_coat_sliders(obj: Any, names: list[str]) -> tuple[list[DriverSource], DriverSource]:
    """Give `obj` exactly the coat properties `names`, keeping existing values. Return them, and their sum."""
    values = {name: obj.get(name, 0.0) for name in names}
    remove_coat_sliders(obj, names)
    for name, value in values.items():
        obj[name] = value
        obj.id_properties_ui(name).update(
            min=0.0, max=1.0, soft_min=0.0, soft_max=1.0, description="Weight of this example's colours, on any shape"
        )
    sources = [(obj, get_property_path(name)) for name in names]
    return sources, add_linear_array(obj, _TOTAL_PROPERTY, sources, [[1.0] * len(names)], [0.0])[0]


def remove_coat_sliders(obj: Any, kept_names: Iterable[str] = ()) -> None:
    remove_driven_properties(obj, _TOTAL_PROPERTY)
    for name in {name for name in obj.keys() if name.startswith(_COAT_PREFIX)} - set(kept_names):  # noqa: SIM118
        del obj[name]


def set_coat(obj: Any, example_index: int | None) -> None:
    """Give the model object `obj` the coat of one example or, for None, let its colours follow its shape."""
    for index, name in enumerate(get_coat_names(get_model_summary(obj).examples)):
        if name in obj:
            obj[name] = float(index == example_index)
    obj.update_tag()
