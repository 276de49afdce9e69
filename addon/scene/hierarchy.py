"""Object hierarchies and their bounding boxes. Does not import numpy."""

from collections.abc import Iterable, Iterator
from typing import Any

import bpy
from mathutils import Vector

from .context import get_view_layer

SURFACE_TYPES = ("MESH", "CURVE", "SURFACE", "FONT", "META")


def has_surface(obj: Any) -> bool:
    return obj.type in SURFACE_TYPES or obj.instance_type != "NONE"


def is_reference_image(obj: Any) -> bool:
    """Return whether `obj` is an empty that displays an image."""
    return obj is not None and obj.type == "EMPTY" and obj.data is not None


def get_surface_hierarchy(root: Any) -> list[Any]:
    """Return the objects that have a surface, among `root` and its enabled descendants.

    If renders show the collection of `root`, the descendants in collections that they do not show are omitted.
    """
    descendants = list(filter(is_enabled, root.children_recursive))
    if descendants and root.users_scene:
        renderable = set(list_renderable_objects(root.users_scene[0].collection))
        descendants = [obj for obj in descendants if obj in renderable or root not in renderable]
    return [obj for obj in (root, *descendants) if has_surface(obj)]


def list_renderable_objects(collection: Any) -> list[Any]:
    """Return the objects of `collection`, and those of its descendants that are not disabled in renders."""
    children = (child for child in collection.children if not child.hide_render)
    objects = [*collection.objects, *(obj for child in children for obj in list_renderable_objects(child))]
    return list(dict.fromkeys(objects))


def is_enabled(obj: Any) -> bool:
    """Return whether `obj` is in a scene and enabled in both renders and viewports.

    Boolean cutters, deformation cages and custom bone shapes usually are not.
    """
    return not obj.hide_render and not obj.hide_viewport and bool(obj.users_scene)


def find_root_objects(objects: Iterable[Any]) -> list[Any]:
    """Return those of `objects` that have a surface in their hierarchy and no ancestor in `objects`, sorted by name."""
    # Panels call this on each redraw, and `children_recursive` visits every object of the file.
    candidates = set(objects)
    roots = (obj for obj in candidates if candidates.isdisjoint(_iterate_ancestors(obj)))
    return sorted((obj for obj in roots if has_surface(obj) or get_surface_hierarchy(obj)), key=lambda obj: obj.name)


def _iterate_ancestors(obj: Any) -> Iterator[Any]:
    while obj := obj.parent:
        yield obj


def find_armature(obj: Any) -> Any:
    """Return the armature object that deforms `obj`, or None."""
    armatures = (modifier.object for modifier in obj.modifiers if modifier.type == "ARMATURE" and modifier.object)
    return next(armatures, None)


def has_animated_rig(obj: Any) -> bool:
    """Return whether the armature of `obj` plays an action or an NLA track."""
    animation = getattr(find_armature(obj), "animation_data", None)
    if not animation:
        return False
    return bool(animation.action or (animation.use_nla and any(not track.mute for track in animation.nla_tracks)))


def compute_bounds_centre(objects: Iterable[Any]) -> Vector:
    """Return the centre of the bounding box of `objects`, in the world frame."""
    lower, upper = compute_world_bounds(objects)
    return (lower + upper) / 2


def compute_world_bounds(objects: Iterable[Any]) -> tuple[Vector, Vector]:
    """Return the minimum and maximum corners of the bounding box of `objects`, in the world frame."""
    get_view_layer().update()
    corners = [obj.matrix_world @ Vector(corner) for obj in objects for corner in obj.bound_box]
    axes = list(zip(*corners, strict=True))
    return Vector([min(axis) for axis in axes]), Vector([max(axis) for axis in axes])


def move_objects_beside(objects: list[Any], reference_objects: Iterable[Any], axis: int, side: int) -> None:
    """Translate parentless `objects` along `axis` to one `side` (1 or -1) of `reference_objects`, with a margin."""
    lower, upper = compute_world_bounds(objects)
    reference_lower, reference_upper = compute_world_bounds(reference_objects)
    margin = 0.15 * (upper - lower).length
    offset = reference_upper[axis] - lower[axis] + margin if side > 0 else reference_lower[axis] - upper[axis] - margin
    for obj in objects:
        obj.location[axis] += offset
    get_view_layer().update()


def list_root_objects(scene: Any) -> list[Any]:
    return [obj for obj in scene.objects if not obj.parent]


def scale_scene(scene: Any, scale: float) -> None:
    """Unless `scale` is 1, parent the scene to an empty with that scale. An action may animate the objects' own."""
    if scale != 1:
        root_objects = list_root_objects(scene)
        parent = bpy.data.objects.new("Units", None)
        parent.scale = (scale, scale, scale)
        scene.collection.objects.link(parent)
        for obj in root_objects:
            obj.parent = parent
