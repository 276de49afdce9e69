"""Text in a panel, which Blender truncates instead of wrapping."""

import textwrap
from typing import Any

# In pixels at a UI scale of 1: a character's width, and the sidebar's tabs, padding and icon column.
_CHARACTER_WIDTH = 6.2
_MARGIN_WIDTH = 80
_MIN_LINE_LENGTH = 16


def draw_paragraph(layout: Any, context: Any, text: str, icon: str = "NONE") -> None:
    """Draw `text` in lines that fit the current region, with `icon` before the first."""
    width = context.region.width / context.preferences.system.ui_scale - _MARGIN_WIDTH
    column = layout.column(align=True)
    column.scale_y = 0.8 if icon == "NONE" else 1
    for line in textwrap.wrap(text, max(int(width / _CHARACTER_WIDTH), _MIN_LINE_LENGTH)):
        column.label(text=line, icon=icon, translate=False)
        icon = "NONE" if icon == "NONE" else "BLANK1"
