"""Layout elements that the sidebar's sections share."""

from typing import Any


def open_subsection(layout: Any, title: str, *, is_open: bool = False, icon: str = "NONE", variant: str = "") -> Any:
    """Draw a collapsible header, and return the layout of its body, or None while it is collapsed.

    Blender stores whether it is open separately for each `title` and `variant`.
    """
    header, body = layout.panel(f"morphwright_{title}{variant}", default_closed=not is_open)
    header.label(text=title, icon=icon)
    return body


def draw_main_button(layout: Any, operator_id: str, icon: str, text: str | None = None) -> None:
    """Draw the large button of a section's main operator."""
    row = layout.row()
    row.scale_y = 1.4
    row.operator(operator_id, text=text, icon=icon)
