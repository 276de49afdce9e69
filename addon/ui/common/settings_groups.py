"""Property groups generated from the settings dataclasses of the core."""

import dataclasses
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, IntProperty, StringProperty

from ....core.settings import get_setting_type

# The labels of the settings whose names are not an artist's terms.
_LABELS = {
    "rounds": "Extra Passes",
    "fraction": "Classic Schedule",
    "keep_size": "Real Sizes",
    "modes": "Max Variations",
    "variance": "Variety Kept",
    "refine": "Subdivide Base",
    "keep_outliers": "Keep Odd Examples",
    "parts": "Separate Parts",
    "floor": "Stand on the Floor",
    "deviations": "Strength",
    "azimuth": "Camera Angle",
    "elevation": "Camera Height",
}


def create_settings_group(settings_class: Any, initial_values: dict[str, Any] | None = None) -> Any:
    """Return a property group class with one property per field of `settings_class`.

    A field whose default is None also gets a `use_<name>` checkbox. If it is numeric, its property starts at
    `initial_values[name]`, or else at its lower bound.
    """
    properties = {}
    settings: Any = dataclasses.fields(settings_class)
    for setting in settings:
        value_type = get_setting_type(setting)
        label = _LABELS.get(setting.name, setting.name.replace("_", " ").title())
        common_options: Any = {"name": label, "description": setting.metadata["help"], "options": set()}
        if value_type is str and "choices" not in setting.metadata:
            properties[setting.name] = StringProperty(default=setting.default or "", **common_options)
        elif value_type is str:
            items = [(choice, choice.title(), "") for choice in setting.metadata["choices"]]
            properties[setting.name] = EnumProperty(items=items, default=setting.default, **common_options)
        elif value_type is bool:
            properties[setting.name] = BoolProperty(default=setting.default, **common_options)
        else:
            minimum, maximum = (value_type(min(bound, 1e9)) for bound in setting.metadata["range"])
            default = (initial_values or {}).get(setting.name, minimum) if setting.default is None else setting.default
            create_property: Any = IntProperty if value_type is int else FloatProperty
            properties[setting.name] = create_property(default=default, min=minimum, max=maximum, **common_options)
        if setting.default is None:
            properties[f"use_{setting.name}"] = BoolProperty(
                name=label, description="Set this value manually", options=set()
            )
    return type(f"Morphwright{settings_class.__name__}", (bpy.types.PropertyGroup,), {"__annotations__": properties})


def read_settings(group: Any, settings_class: Any) -> Any:
    """Return the `settings_class` instance with the values of `group`. A field is None if its `use_<name>` is off."""
    values = {}
    for setting in dataclasses.fields(settings_class):
        value = getattr(group, setting.name) if getattr(group, f"use_{setting.name}", True) else None
        # Blender stores float32, in which 0.01 is slightly less than a lower bound of 0.01.
        values[setting.name] = float(f"{value:.6g}") if isinstance(value, float) else value
    return settings_class(**values)


def draw_setting(layout: Any, group: Any, name: str) -> None:
    """Draw the property `name` of `group`, preceded by its `use_<name>` checkbox if it has one."""
    if not hasattr(group, f"use_{name}"):
        layout.prop(group, name)
        return
    row = layout.row(heading=group.bl_rna.properties[name].name)
    row.prop(group, f"use_{name}", text="")
    value_row = row.row()
    value_row.active = getattr(group, f"use_{name}")
    value_row.prop(group, name, text="")
