"""The objects or the file that an item of the example list refers to."""

from typing import TYPE_CHECKING, Any

from ....core.errors import InputError
from ...scene.context import get_current_scene, get_view_layer
from ...scene.hierarchy import get_surface_hierarchy, has_surface, is_enabled, list_renderable_objects
from ...scene.visibility import remove_unseen_objects
from .browser import resolve_user_path

if TYPE_CHECKING:
    from ...workflows.sources import MeshSource


def get_example_objects(item: Any) -> list[Any]:
    """Return the scene objects of an example: an empty list if it is a file or was deleted."""
    if item.collection:
        return [obj for obj in list_renderable_objects(item.collection) if has_surface(obj) and is_enabled(obj)]
    return get_surface_hierarchy(item.object) if item.object and item.object.users_scene else []


def find_example_item(obj: Any) -> Any:
    """Return the item of the example list that `obj` belongs to, or None."""
    return next((item for item in get_current_scene().morphwright.examples if obj in get_example_objects(item)), None)


def get_example_source(item: Any) -> "MeshSource":
    import numpy as np

    from ...workflows.sources import MeshSource

    get_view_layer().update()
    objects = remove_unseen_objects(get_example_objects(item), item.name)
    if item.path:
        local_to_world = np.array(item.object.matrix_world) if objects else np.eye(4)
        return MeshSource(item.name, tuple(objects), resolve_user_path(item.path), local_to_world)
    if not objects:
        raise InputError(f"{item.name}: was deleted or has no surface; remove it from the example list")
    return MeshSource.from_objects(item.name, objects, (item.object or objects[0]).matrix_world.translation)
