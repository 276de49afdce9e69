"""The settings of a build, and their presets."""

import dataclasses
from typing import Any

import bpy
from bl_operators.presets import AddPresetBase
from bpy.props import EnumProperty

from ....core.settings import BuildSettings, WarpSettings
from ..common.base import Operator, define_properties
from ..common.layout import open_subsection
from ..common.registration import Registration
from ..common.settings_groups import draw_setting
from .state import BuildSettingsGroup, WarpSettingsGroup

_GROUP_CLASSES = {"warp": WarpSettingsGroup, "build": BuildSettingsGroup}
# Preset name: (tooltip, the settings that differ from their defaults).
_PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "Default": ("The default settings, which suit most shapes", {}),
    "Quick Look": ("Build faster, with lower accuracy", {"iterations": 2, "rounds": 0}),
    "Stiff": ("Resist deformation of the base more strongly: for noisy scans and hard surfaces", {"stiffness": 3}),
    "Shape Only": ("Ignore colour in registration: for examples with unrelated colours", {"colour_weight": 0}),
    "Real Sizes": ("Include scale in the modes: for examples in the same unit", {"keep_size": True}),
}


@define_properties(
    preset=EnumProperty(name="Preset", items=[(name, name, tooltip) for name, (tooltip, _) in _PRESETS.items()])
)
class MORPHWRIGHT_OT_use_preset(Operator):
    bl_idname = "morphwright.use_preset"
    bl_label = "Use Preset"
    bl_options = {"UNDO"}
    preset: str

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        return _PRESETS[properties.preset][0]

    def run_operation(self, context: Any) -> None:
        overrides = _PRESETS[self.preset][1]
        for group_name, group_class in _GROUP_CLASSES.items():
            group = getattr(context.scene.morphwright, group_name)
            for name in group_class.__annotations__:
                group.property_unset(name)
                if name in overrides:
                    setattr(group, name, overrides[name])
        MORPHWRIGHT_MT_presets.bl_label = self.preset


class MORPHWRIGHT_MT_presets(bpy.types.Menu):
    bl_label = "Presets"
    preset_subdir = "morphwright"
    preset_operator = "script.execute_preset"

    def draw(self: Any, context: Any) -> None:
        for name in _PRESETS:
            self.layout.operator("morphwright.use_preset", text=name).preset = name
        if bpy.utils.preset_paths(self.preset_subdir):
            self.layout.separator()
            self.draw_preset(context)


class MORPHWRIGHT_OT_save_preset(AddPresetBase, bpy.types.Operator):  # type: ignore[misc]
    """Save these settings as a user preset, or remove the active preset"""

    bl_idname = "morphwright.save_preset"
    bl_label = "Save Preset"
    preset_menu = MORPHWRIGHT_MT_presets.__name__
    preset_subdir = MORPHWRIGHT_MT_presets.preset_subdir
    preset_defines = ["state = bpy.context.scene.morphwright"]
    preset_values = [
        f"state.{group_name}.{name}"
        for group_name, group_class in _GROUP_CLASSES.items()
        for name in group_class.__annotations__
    ]


def draw_build_settings(layout: Any, context: Any) -> None:
    """Draw the presets, and the settings of a build and of every registration."""
    state = context.scene.morphwright
    row = layout.row(align=True)
    row.menu(MORPHWRIGHT_MT_presets.__name__, text=MORPHWRIGHT_MT_presets.bl_label)
    row.operator("morphwright.save_preset", text="", icon="ADD")
    row.operator("morphwright.save_preset", text="", icon="REMOVE").remove_active = True
    layout.use_property_split = True
    layout.use_property_decorate = False
    layout.prop(state, "jobs")
    sections = (("Model", state.build, BuildSettings), ("Matching", state.warp, WarpSettings))
    for title, group, settings_class in sections:
        if body := open_subsection(layout, title, is_open=settings_class is BuildSettings):
            for setting in dataclasses.fields(settings_class):
                draw_setting(body, group, setting.name)


REGISTRATION = Registration(classes=(MORPHWRIGHT_OT_use_preset, MORPHWRIGHT_MT_presets, MORPHWRIGHT_OT_save_preset))
