"""Telling the floor of a scene from the examples that stand on it."""

from typing import Any

import numpy as np

from ...core.geometry.backdrop import find_subject_vertices
from ...core.geometry.join import join_meshes
from ...core.notices import report_notice
from .hierarchy import compute_world_bounds, get_surface_hierarchy
from .read import read_world_surface
from .visibility import is_seen_by_camera

# The meshes are read only if the largest hierarchy is this many times the size of the smallest.
_MIN_SIZE_RATIO = 1.5


def remove_backdrop_objects(roots: list[Any]) -> list[Any]:
    """Return the root objects `roots` without those that are only a shadow catcher, floor or backdrop to the others."""
    subjects = [root for root in roots if any(map(is_seen_by_camera, get_surface_hierarchy(root)))] or roots
    backdrops = _find_backdrop_objects(subjects)
    subjects = [root for root in subjects if root not in backdrops]
    for root in roots:
        if root not in subjects:
            report_notice(f"{root.name}: set aside as a floor, backdrop or shadow catcher")
    return subjects


def _find_backdrop_objects(roots: list[Any]) -> list[Any]:
    hierarchies = {root: [obj for obj in get_surface_hierarchy(root) if _is_visible_mesh(obj)] for root in roots}
    hierarchies = {root: objects for root, objects in hierarchies.items() if objects}
    sizes = [(upper - lower).length for lower, upper in map(compute_world_bounds, hierarchies.values())]
    if not sizes or max(sizes) <= _MIN_SIZE_RATIO * min(sizes):
        return []
    surfaces = [read_world_surface(objects) for objects in hierarchies.values()]
    is_subject = find_subject_vertices(join_meshes(surfaces, "examples"))
    masks = np.split(is_subject, np.cumsum([len(surface.vertices) for surface in surfaces[:-1]]))
    return [root for root, mask in zip(hierarchies, masks, strict=True) if not mask.any()]


def _is_visible_mesh(obj: Any) -> bool:
    return obj.type == "MESH" and obj.visible_get() and len(obj.data.vertices) > 0
