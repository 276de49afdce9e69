"""The progress bar of the active job. It is above all sections, so it stays visible when the selection changes."""

from typing import Any

from ..common.base import LAB_TAB, Panel
from ..common.jobs import active_jobs, draw_progress
from ..common.registration import Registration


class ProgressPanel(Panel):
    bl_label = "Progress"
    bl_options = {"HIDE_HEADER"}
    bl_order = 0

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(active_jobs)

    def draw(self, context: Any) -> None:
        draw_progress(self.ui)


class MORPHWRIGHT_PT_progress(ProgressPanel):
    pass


class MORPHWRIGHT_PT_lab_progress(ProgressPanel):
    bl_category = LAB_TAB


REGISTRATION = Registration(classes=(MORPHWRIGHT_PT_progress, MORPHWRIGHT_PT_lab_progress))
