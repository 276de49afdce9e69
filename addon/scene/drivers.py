"""Drivers of arithmetic expressions, which Blender evaluates without Python, and so with auto-run of scripts off."""

from collections.abc import Iterable, Sequence
from string import ascii_letters
from typing import Any

type DriverSource = tuple[Any, str]
"""A datablock, and the data path of one of its values."""
type DriverRow = tuple[str, Sequence[DriverSource]]
"""An expression, and the sources of its variables a, b, c, ..."""

# An expression has at most 255 characters.
_TERMS_PER_EXPRESSION = 18
_MIN_COEFFICIENT = 1e-5


def get_key_source(key: Any) -> DriverSource:
    """Return the source for the value of a shape key. A path through the object would create a dependency cycle."""
    return key.id_data, key.path_from_id("value")


def get_property_path(name: str, index: int | None = None) -> str:
    """Return the data path of the custom property `name`, or of its element `index`."""
    import bpy

    return f'["{bpy.utils.escape_identifier(name)}"]' + ("" if index is None else f"[{index}]")


def add_driver(owner: Any, data_path: str, expression: str, sources: Sequence[DriverSource], index: int = -1) -> None:
    """Drive a property of `owner` with `expression`, in which the variables a, b, c, ... are the `sources`."""
    curve = owner.driver_add(data_path, index)
    curve.keyframe_points.clear()
    for modifier in list(curve.modifiers):
        curve.modifiers.remove(modifier)
    driver = curve.driver
    for variable in list(driver.variables):
        driver.variables.remove(variable)
    for name, (datablock, source_path) in zip(ascii_letters, sources, strict=False):
        variable = driver.variables.new()
        variable.name = name
        target = variable.targets[0]
        target.id_type = datablock.id_type
        target.id = datablock
        target.data_path = source_path
        # A deleted source is 0, and does not disable the driver.
        target.use_fallback_value = True
    driver.type = "SUM" if expression == "a" else "SCRIPTED"
    driver.expression = expression


def add_driven_array(obj: Any, name: str, rows: Sequence[DriverRow]) -> list[DriverSource]:
    """Add the custom property `name`, with an element for each expression and its sources. Return the elements."""
    obj[name] = [0.0] * len(rows)
    for index, (expression, sources) in enumerate(rows):
        add_driver(obj, get_property_path(name), expression, sources, index)
    return [(obj, get_property_path(name, index)) for index in range(len(rows))]


def add_linear_array(
    obj: Any, name: str, sources: Sequence[DriverSource], matrix: Iterable[Iterable[float]], constants: Iterable[float]
) -> list[DriverSource]:
    """As `add_driven_array`, for the elements `matrix @ sources + constants`."""
    rows = [
        [(value, source) for value, source in zip(row, sources, strict=True) if abs(value) > _MIN_COEFFICIENT]
        for row in matrix
    ]
    # Long rows are summed in chunks, in further properties.
    depth = 0
    while max(map(len, rows)) > _TERMS_PER_EXPRESSION:
        depth += 1
        chunks_by_row = [
            [row[start : start + _TERMS_PER_EXPRESSION] for start in range(0, len(row), _TERMS_PER_EXPRESSION)]
            for row in rows
        ]
        chunk_sums = [_format_sum(chunk, 0) for chunks in chunks_by_row for chunk in chunks]
        elements = iter(add_driven_array(obj, f"{name}_{depth}", chunk_sums))
        rows = [[(1.0, next(elements)) for _ in chunks] for chunks in chunks_by_row]
    return add_driven_array(obj, name, [_format_sum(row, value) for row, value in zip(rows, constants, strict=True)])


def _format_sum(terms: list[tuple[float, DriverSource]], constant: float) -> DriverRow:
    products = (f"{value:+.6f}*{name}" for name, (value, _) in zip(ascii_letters, terms, strict=False))
    return f"{constant:.6f}" + "".join(products), [source for _, source in terms]


def remove_driven_properties(obj: Any, prefix: str) -> None:
    """Remove the custom properties of `obj` whose names start with `prefix`, and their drivers."""
    drivers = obj.animation_data.drivers if obj.animation_data else []
    for curve in [curve for curve in drivers if curve.data_path.startswith(f'["{prefix}')]:
        drivers.remove(curve)
    for name in [name for name in obj.keys() if name.startswith(prefix)]:  # noqa: SIM118
        del obj[name]
