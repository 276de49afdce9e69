"""The Statistics section of the Lab tab: the report, and the registered examples for other software."""

from typing import Any

from ..common.base import LAB_TAB, ModelPanel
from ..common.registration import Registration


class MORPHWRIGHT_PT_statistics(ModelPanel):
    bl_label = "Statistics"
    bl_category = LAB_TAB
    bl_order = 20

    def draw(self, context: Any) -> None:
        column = self.ui.column(align=True)
        column.prop(context.active_object.morphwright_use, "table")
        column.prop(context.active_object.morphwright_use, "formula")
        self.ui.operator("morphwright.report", icon="FILE_TEXT")
        self.ui.operator_menu_enum("morphwright.export_examples", "kind", icon="FILE_FOLDER")


REGISTRATION = Registration(classes=(MORPHWRIGHT_PT_statistics,))
