"""The Morph Shot section, for a selection of two or more objects."""

from typing import Any

from ..common.base import Panel
from ..common.layout import draw_main_button, open_subsection
from ..common.registration import Registration
from ..common.settings_groups import draw_setting
from ..common.text import draw_paragraph
from ..shot import list_stop_objects

_MAX_LISTED_NAMES = 4


class MORPHWRIGHT_PT_shot(Panel):
    bl_label = "Morph Shot"
    bl_order = 3

    @classmethod
    def poll(cls, context: Any) -> bool:
        return len(context.selected_objects) >= 2 and len(list_stop_objects(context)) >= 2

    def draw(self, context: Any) -> None:
        layout = self.ui
        names = [obj.name for obj in list_stop_objects(context)]
        names[_MAX_LISTED_NAMES:] = [f"{len(names) - _MAX_LISTED_NAMES} more"] * (len(names) > _MAX_LISTED_NAMES)
        draw_paragraph(layout, context, " \N{RIGHTWARDS ARROW} ".join(names))
        draw_main_button(layout, "morphwright.morph_shot", "RENDER_ANIMATION")
        layout.operator("morphwright.morph_to", text="Only Add a Shape Key", icon="SHAPEKEY_DATA")
        if body := open_subsection(layout, "Timing and Sweep"):
            for name in ("seconds", "hold", "easing", "sweep", "loop", "reorient"):
                draw_setting(body, context.scene.morphwright_shot, name)


REGISTRATION = Registration(classes=(MORPHWRIGHT_PT_shot,))
