"""The Wrap a Scan section, which fits the active mesh or model to the other selected objects."""

from typing import Any

from ...scene.sliders import is_model
from ..common.base import Panel
from ..common.layout import draw_main_button, open_subsection
from ..common.registration import Registration
from ..common.text import draw_paragraph
from ..match import get_selected_scans
from ..wrap import list_wrap_targets
from .make import draw_pin_subsection


def _list_scans(context: Any) -> list[Any]:
    obj = context.active_object
    if not obj or obj.type != "MESH":
        return []
    scans = set(get_selected_scans(context))
    return [target for target in list_wrap_targets(context) if target in scans]


class MORPHWRIGHT_PT_wrap(Panel):
    bl_label = "Wrap a Scan"
    bl_order = 4

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(_list_scans(context))

    def draw(self, context: Any) -> None:
        layout = self.ui
        obj = context.active_object
        scans = _list_scans(context)
        scan_label = scans[0].name if len(scans) == 1 else f"{len(scans)} objects"
        draw_paragraph(layout, context, f"{obj.name} takes the shape of {scan_label}")
        if is_model(obj):
            draw_main_button(layout, "morphwright.match", "SHAPEKEY_DATA", "Match the Sliders")
            row = layout.row()
            row.prop(obj.morphwright_use, "warp", text="")
            row.prop(obj.morphwright_use, "align")
        draw_main_button(layout, "morphwright.wrap", "MOD_SHRINKWRAP", "Wrap and Bake")
        layout.prop(context.scene.morphwright, "texture_size", text="Texture Size")
        if body := open_subsection(layout, "Without Baking"):
            body.operator("morphwright.warp", text="Warp a Copy", icon="MOD_WARP")
            body.operator("morphwright.transfer_shape_keys", icon="PASTEDOWN")
        draw_pin_subsection(layout, context)


REGISTRATION = Registration(classes=(MORPHWRIGHT_PT_wrap,))
