"""Conversion of the scene's pins and control vertex groups to the arrays that registration takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...scene.context import get_current_scene
from ...scene.parts import get_model_objects, read_vertex_indices
from ..common.example_sources import get_example_objects, get_example_source
from .pins import get_pin_position

if TYPE_CHECKING:
    from ....core.arrays import Array
    from ....core.geometry.mesh import Mesh
    from ....core.registration.constraints import Controls
    from ...workflows.sources import MeshSource


def get_control_group_names(objects: Sequence[Any]) -> tuple[str, str]:
    """Return the names of the mask and stiffness vertex groups. A name is "" if none of `objects` has that group."""
    return _find_group_name(objects, "mask"), _find_group_name(objects, "stiffness")


def _find_group_name(objects: Sequence[Any], property_name: str) -> str:
    for obj in objects:
        group_name = getattr(obj.morphwright, property_name)
        if group_name in obj.vertex_groups:
            return group_name
    return ""


def read_template(source: "MeshSource") -> tuple["Mesh", "Controls"]:
    """Return the mesh of `source` as it is posed, which its pins lie on, and its mask and stiffness weights."""
    from ....core.registration.constraints import Controls

    group_names = get_control_group_names(source.objects)
    mesh = source.load_mesh(groups=group_names)
    return replace(mesh, vertex_data={}), Controls(*map(mesh.vertex_data.get, group_names))


def get_base_source(name: str) -> "MeshSource | None":
    """Return the source of a model's base, the example `name`, if that is in the scene."""
    item = get_current_scene().morphwright.examples.get(name)
    return get_example_source(item) if item and get_example_objects(item) else None


def attach_scene_pins(mesh: "Mesh", source: "MeshSource", other_objects: Sequence[Any]) -> "Mesh":
    """Return `mesh` with the `pins` of `read_scene_pins`, or unchanged if no pin links it to `other_objects`."""
    import numpy as np

    positions = read_scene_pins(source, other_objects)
    return mesh if np.isnan(positions).all() else replace(mesh, pins=positions)


def read_scene_pins(source: "MeshSource", other_objects: Sequence[Any]) -> "Array":
    """Return an (L, 3) row per scene pin, in the frame of `source`: NaN unless it links that to `other_objects`."""
    import numpy as np

    other_objects = [member for obj in other_objects for member in get_model_objects(obj)]
    pins = get_current_scene().morphwright.pins
    positions = np.full((len(pins), 3), np.nan)
    for index, pin in enumerate(pins):
        for endpoint, opposite in ((pin.first, pin.second), (pin.second, pin.first)):
            links_other_object = opposite.object in other_objects and opposite.object not in source.objects
            if endpoint.object in source.objects and links_other_object:
                positions[index] = source.transform_to_local(np.array(get_pin_position(endpoint)))
    return positions


def read_model_controls(obj: Any) -> "Controls":
    """Return the mask and stiffness weights on the vertices of the model `obj`."""
    from ....core.registration.constraints import Controls
    from ...scene.part_data import read_model_group_weights

    group_names = get_control_group_names([obj])
    weights = read_model_group_weights(obj, group_names)
    return Controls(*map(weights.get, group_names))


def read_model_pins(obj: Any, vertices: "Array", base_source: "MeshSource | None" = None) -> "Array":
    """Return the (L, 3) scene pins on the model `obj` with (V, 3) `vertices`, and on `base_source` in its frame.

    The rows of other pins are NaN.
    """
    import numpy as np

    pins = get_current_scene().morphwright.pins
    members = get_model_objects(obj)
    positions = np.full((len(pins), 3), np.nan)
    for index, pin in enumerate(pins):
        for endpoint in (pin.first, pin.second):
            if endpoint.object in members and max(endpoint.vertices) < len(endpoint.object.data.vertices):
                rows = read_vertex_indices(endpoint.object)[list(endpoint.vertices)]
                positions[index] = endpoint.weights[:] @ vertices[rows]
            elif base_source and endpoint.object in base_source.objects:
                positions[index] = base_source.transform_to_local(np.array(get_pin_position(endpoint)))
    return positions
