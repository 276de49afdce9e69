"""Conversion between a 3D viewport and a `View` in an object's local coordinates."""

from typing import Any

import numpy as np
from mathutils import Matrix

from ...core.rendering.view import View
from .cameras import compute_camera_view

# The longer side of the sensor of the camera that is equivalent to a 3D viewport.
_VIEWPORT_SENSOR_SIZE_MM = 72


def get_viewport_view(area: Any, obj: Any) -> View:
    """Return the view of the 3D viewport `area`, in the local coordinates of `obj`."""
    space = area.spaces.active
    region_3d = space.region_3d
    if region_3d.view_perspective == "CAMERA" and getattr(space.camera, "type", "") == "CAMERA":
        return compute_camera_view(space.camera, obj)
    distance = region_3d.view_distance
    world_view = View(
        rotation=np.array(region_3d.view_rotation.to_matrix()).T,
        target=np.array(region_3d.view_location),
        radius=distance * _compute_tan_half_fov(area),
        distance=distance if region_3d.is_perspective else None,
    )
    return world_view.apply_transform(np.linalg.pinv(np.array(obj.matrix_world)))


def set_viewport_view(area: Any, obj: Any, view: View) -> None:
    """Set the 3D viewport `area` to `view`, which is in the local coordinates of `obj`."""
    space = area.spaces.active
    region_3d = space.region_3d
    world_view = view.apply_transform(np.array(obj.matrix_world))
    if world_view.distance:
        space.lens *= _compute_tan_half_fov(area) * world_view.distance / world_view.radius
    region_3d.view_perspective = "PERSP" if world_view.distance else "ORTHO"
    region_3d.view_rotation = Matrix(world_view.rotation.T.tolist()).to_quaternion()
    region_3d.view_location = world_view.target
    region_3d.view_distance = world_view.radius / _compute_tan_half_fov(area)


def _compute_tan_half_fov(area: Any) -> float:
    """Return the tangent of half the field of view along the shorter side of `area`."""
    region = next(region for region in area.regions if region.type == "WINDOW")
    side_lengths = (max(region.width, 1), max(region.height, 1))
    return _VIEWPORT_SENSOR_SIZE_MM / 2 / area.spaces.active.lens * min(side_lengths) / max(side_lengths)
