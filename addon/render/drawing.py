"""A vector drawing of an object in its current state."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...core.errors import InputError
from ...core.rendering.settings import PictureSettings
from ...core.rendering.vector_drawing import write_vector_drawing
from ...core.rendering.view import View, fit_view, is_wireframe
from ..scene.hierarchy import get_surface_hierarchy
from ..scene.read import object_to_mesh


def write_object_drawing(obj: Any, path: Path, settings: PictureSettings, view: View | None = None) -> View:
    """Write `obj` as SVG or PostScript, and return the view used. Both views are in the local coordinates of `obj`."""
    mesh = object_to_mesh(get_surface_hierarchy(obj))
    # In a scene that no window displays, only the evaluated object has an up-to-date `matrix_world`.
    object_to_world = np.array(obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).matrix_world)
    points = mesh.vertices[np.isfinite(mesh.vertices).all(axis=1)]
    if not len(mesh.faces):
        raise InputError(f"{obj.name}: has no faces to draw")
    if settings.box:  # Frame the eight corners of the bounding box.
        points = np.where(list(np.ndindex(2, 2, 2)), points.max(axis=0), points.min(axis=0))
    wireframe = is_wireframe(mesh)
    if wireframe:
        settings = replace(settings, outlines=True)
    if view:
        world_view = view.apply_transform(object_to_world)
    else:
        world_view = fit_view(points, settings, settings.resolve_size(), wireframe)
    write_vector_drawing(path, mesh, world_view, settings)
    return world_view.apply_transform(np.linalg.pinv(object_to_world))
