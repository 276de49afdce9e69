"""The Make a Model section: the examples, Build, the review of the matches, and the settings."""

from typing import Any

from ...scene.sliders import get_model_summary, is_model
from ..build.build import count_examples
from ..build.edit_examples import draw_control_groups, draw_match_tools
from ..build.examples import draw_examples
from ..build.pins import draw_pin_tools
from ..build.review import draw_review, is_review_active
from ..build.settings import draw_build_settings
from ..common.base import Panel
from ..common.layout import draw_main_button, open_subsection
from ..common.registration import Registration
from ..common.text import draw_paragraph


def draw_pin_subsection(layout: Any, context: Any) -> None:
    if body := open_subsection(layout, "Pins and Masks"):
        draw_pin_tools(body, context)
        draw_control_groups(body, context)


def _draw_build(layout: Any, context: Any) -> None:
    draw_examples(layout, context)
    example_count = count_examples(context)
    source_label = "Examples" if context.scene.morphwright.examples else "Selected"
    text = f"Build from {example_count} {source_label}" if example_count > 1 else "Build Model"
    draw_main_button(layout, "morphwright.build", "SHAPEKEY_DATA", text)
    if body := open_subsection(layout, "Settings"):
        draw_build_settings(body, context)


def _draw_model_subsections(layout: Any, context: Any) -> None:
    if body := open_subsection(layout, "Examples"):
        _draw_build(body, context)
    examples = get_model_summary(context.active_object).examples
    has_poor_fit = any(slider.failed_checks for slider in examples)
    if examples and (body := open_subsection(layout, "Review and Fix", icon="ERROR" if has_poor_fit else "NONE")):
        draw_review(body, context)
        body.separator(type="LINE")
        draw_match_tools(body, context)


class MORPHWRIGHT_PT_make(Panel):
    bl_label = "Make a Model"
    bl_order = 1

    def draw(self, context: Any) -> None:
        layout = self.ui
        if is_model(context.active_object):
            _draw_model_subsections(layout, context)
            return
        if is_review_active(context.scene):
            layout.operator("morphwright.end_review", text="Hide the Review", icon="HIDE_ON")
        _draw_build(layout, context)
        draw_pin_subsection(layout, context)
        if len(context.selected_objects) < 2:
            hint = "Select a model to shape it, or two meshes for a morph shot or a wrap."
            draw_paragraph(layout, context, hint, "INFO")


REGISTRATION = Registration(classes=(MORPHWRIGHT_PT_make,))
