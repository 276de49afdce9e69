"""Which objects of a scene a render shows."""

from collections.abc import Collection, Iterator
from typing import Any

import bpy

from ...core.notices import report_notice
from .context import get_view_layer
from .hierarchy import SURFACE_TYPES, has_surface


def apply_render_visibility(datablocks: Collection[Any]) -> None:
    """Make the viewport, which is all that Python can evaluate, show what a render shows.

    This modifies the objects and collections among `datablocks`, so never pass the user's.
    """
    view_layer = get_view_layer()
    for datablock in datablocks:
        is_object = isinstance(datablock, bpy.types.Object)
        if isinstance(datablock, bpy.types.Collection) or (is_object and has_surface(datablock)):
            datablock.hide_viewport = datablock.hide_render
        if is_object:
            datablock.show_instancer_for_viewport = datablock.show_instancer_for_render
            for modifier in datablock.modifiers:
                modifier.show_viewport = modifier.show_render
    for layer_collection in iterate_layer_collections(view_layer.layer_collection):
        layer_collection.hide_viewport = False
    view_layer.update()
    for obj in view_layer.objects:
        obj.hide_set(False, view_layer=view_layer)
    view_layer.update()


def iterate_layer_collections(root: Any) -> Iterator[Any]:
    """Yield `root` and its descendants, except those that are disabled in renders or inside one that is."""
    if not root.collection.hide_render:
        yield root
        for child in root.children:
            yield from iterate_layer_collections(child)


def list_rendered_objects() -> list[Any]:
    """Return the objects that a render shows, after `apply_render_visibility`.

    An object with edges but no faces, such as a bone shape or a path, is omitted if another object has faces.
    """
    view_layer = get_view_layer()
    objects = [obj for obj in view_layer.objects if obj.visible_get(view_layer=view_layer) and not obj.hide_render]
    objects = [obj for obj in objects if not obj.parent or obj.parent.instance_type not in ("VERTS", "FACES")]
    depsgraph = bpy.context.evaluated_depsgraph_get()
    wires = {obj for obj in objects if _is_wire(obj.evaluated_get(depsgraph))}
    solids = [obj for obj in objects if obj not in wires]
    return solids if any(map(has_surface, solids)) else objects


def _is_wire(evaluated: Any) -> bool:
    if evaluated.type not in SURFACE_TYPES or evaluated.is_instancer:
        return False
    try:
        data = evaluated.data if evaluated.type == "MESH" else evaluated.to_mesh()
        return bool(data and len(data.edges) and not len(data.polygons))
    finally:
        evaluated.to_mesh_clear()


def is_seen_by_camera(obj: Any) -> bool:
    """Return False for a shadow catcher, a holdout, and an object that only lights or shadows others."""
    if obj.is_shadow_catcher or not obj.visible_camera:
        return False
    return not obj.is_holdout and not obj.holdout_get() and not obj.indirect_only_get()


def remove_unseen_objects(objects: Collection[Any], name: object = None) -> list[Any]:
    """Return `objects` without the surfaces that the camera does not see, unless it sees none.

    Given the `name` of their file or example, report those surfaces.
    """
    unseen = [obj for obj in objects if has_surface(obj) and not is_seen_by_camera(obj)]
    seen = [obj for obj in objects if obj not in unseen]
    if not any(map(has_surface, seen)):
        return list(objects)
    for obj in unseen if name else ():
        reason = "a shadow catcher" if obj.is_shadow_catcher else "which the camera does not see"
        report_notice(f"{name}: set aside {obj.name}, {reason}")
    return seen
