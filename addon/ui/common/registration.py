"""The declaration of what one module adds to Blender."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import bpy


@dataclass(frozen=True, kw_only=True)
class Registration:
    """The classes, properties and callbacks that a module registers with Blender.

    Attributes:
        classes: operators, panels, lists, menus and property groups, in registration order.
        pointer_properties: (ID type, property name, property group) for state stored on a scene or an object.
        overlays: functions that draw over each 3D view, in pixel coordinates.
        menu_entries: (menu class, draw function) to append.
        app_handlers: (list in `bpy.app.handlers`, callback) to append.
        on_unregister: releases the module's other resources, before its classes are unregistered.
    """

    classes: tuple[type[Any], ...]
    pointer_properties: tuple[tuple[type, str, type[bpy.types.PropertyGroup]], ...] = ()
    overlays: tuple[Callable[[], None], ...] = ()
    menu_entries: tuple[tuple[Any, Callable[[Any, Any], None]], ...] = ()
    app_handlers: tuple[tuple[Any, Callable[..., None]], ...] = ()
    on_unregister: Callable[[], None] | None = None

    def register(self, cleanup_stack: ExitStack) -> None:
        """Register each item, and push its inverse onto `cleanup_stack`."""
        for cls in self.classes:
            bpy.utils.register_class(cls)
            cleanup_stack.callback(bpy.utils.unregister_class, cls)
        for id_type, name, group_class in self.pointer_properties:
            setattr(id_type, name, bpy.props.PointerProperty(type=group_class))
            cleanup_stack.callback(delattr, id_type, name)
        for draw_overlay in self.overlays:
            handler = bpy.types.SpaceView3D.draw_handler_add(draw_overlay, (), "WINDOW", "POST_PIXEL")
            cleanup_stack.callback(bpy.types.SpaceView3D.draw_handler_remove, handler, "WINDOW")
        for container, callback in self.menu_entries + self.app_handlers:
            container.append(callback)
            cleanup_stack.callback(container.remove, callback)
        if self.on_unregister:
            cleanup_stack.callback(self.on_unregister)
