"""Conversion between Blender cameras and `View`."""

from dataclasses import replace
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.rendering.view import View

_SENSOR_SIZE_MM = 24
# The distance of an orthographic camera from its target, in view radii.
_ORTHOGRAPHIC_DISTANCE = 50


def add_camera(scene: Any, view: View) -> None:
    """Add a camera for the world-space `view`, and make it the active camera of `scene`."""
    camera_data: Any = bpy.data.cameras.new("Camera")
    scene.camera = bpy.data.objects.new("Camera", camera_data)
    scene.collection.objects.link(scene.camera)
    distance = view.distance or _ORTHOGRAPHIC_DISTANCE * view.radius
    scene.camera.location = view.target + distance * view.rotation[2]
    scene.camera.rotation_euler = Matrix(view.rotation.T.tolist()).to_euler()
    # `view.radius` refers to the shorter side of the image.
    camera_data.sensor_fit = "VERTICAL" if scene.render.resolution_x >= scene.render.resolution_y else "HORIZONTAL"
    camera_data.type = "PERSP" if view.distance else "ORTHO"
    camera_data.ortho_scale = 2 * view.radius
    camera_data.sensor_width = _SENSOR_SIZE_MM
    camera_data.sensor_height = _SENSOR_SIZE_MM
    camera_data.lens = _SENSOR_SIZE_MM / 2 * distance / view.radius
    camera_data.clip_start = distance / 50
    camera_data.clip_end = distance * 100


def compute_camera_view(camera: Any, obj: Any) -> View:
    """Return the view of `camera`, an object of the context's scene, in the local coordinates of `obj`."""
    camera_to_world = np.array(camera.matrix_world.normalized())
    position = camera_to_world[:3, 3]
    backward = camera_to_world[:3, 2]
    distance = abs(float((position - compute_world_centre(obj)) @ backward)) or 1.0
    frustum_corners = np.array(camera.data.view_frame(scene=bpy.context.scene))
    radius = float(np.ptp(frustum_corners[:, :2], axis=0).min()) / 2
    view = View(camera_to_world[:3, :3].T, position - distance * backward, radius)
    if camera.data.type != "ORTHO":
        view = replace(view, radius=radius * distance / abs(frustum_corners[0, 2]), distance=distance)
    return view.apply_transform(np.linalg.pinv(np.array(obj.matrix_world)))


def compute_world_centre(obj: Any) -> Array:
    """Return the (3,) centre of the bounding box of `obj`, in world coordinates."""
    local_centre = np.mean(obj.bound_box, axis=0)
    return (np.array(obj.matrix_world) @ [*local_centre, 1])[:3]
