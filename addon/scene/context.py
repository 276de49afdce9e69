"""Accessors for the members of `bpy.context` that are never None when Morphwright runs, and the selection."""

from collections.abc import Iterable
from typing import Any

import bpy


def get_current_scene() -> Any:
    return bpy.context.scene


def get_view_layer() -> Any:
    return bpy.context.view_layer


def select_objects(objects: Iterable[Any], active_object: Any) -> None:
    """Select only `objects`, and make `active_object`, which may be None, the active one."""
    view_layer = get_view_layer()
    for selected in list(view_layer.objects.selected):
        selected.select_set(False)
    for obj in objects:
        obj.select_set(True)
    view_layer.objects.active = active_object
