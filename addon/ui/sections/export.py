"""The Export section: files for games, pictures and videos, and decimated copies."""

from typing import Any

from ...scene.hierarchy import get_surface_hierarchy
from ...scene.sliders import is_model
from ..common.base import Panel
from ..common.layout import open_subsection
from ..common.registration import Registration
from ..render import draw_render_controls


class MORPHWRIGHT_PT_export(Panel):
    bl_label = "Export"
    bl_order = 5

    @classmethod
    def poll(cls, context: Any) -> bool:
        obj = context.active_object
        return bool(obj and get_surface_hierarchy(obj))

    def draw(self, context: Any) -> None:
        layout = self.ui
        obj = context.active_object
        if is_model(obj):
            row = layout.row(align=True)
            row.operator_menu_enum("morphwright.export_model", "ending", text="Model", icon="EXPORT")
            row.operator("morphwright.export_crowd", text="Crowd", icon="COMMUNITY")
        if obj.type == "MESH":
            # Rendering is the next step for a morph shot.
            is_shot = not is_model(obj) and bool(obj.data.shape_keys and obj.data.shape_keys.animation_data)
            if body := open_subsection(layout, "Video or Picture", is_open=is_shot, variant="shot" * is_shot):
                draw_render_controls(body, context)
        if body := open_subsection(layout, "Lighter Copies"):
            body.operator("morphwright.detail_levels", icon="MOD_DECIM")


REGISTRATION = Registration(classes=(MORPHWRIGHT_PT_export,))
