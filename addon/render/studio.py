"""The default scene: a camera, lights and a ground plane around a model, which is normalised to the origin."""

from typing import Any, NamedTuple

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...core.arrays import Array, normalise_vectors
from ...core.geometry.colour import to_linear
from ...core.geometry.placement import compute_ground_transforms, find_extreme_points
from ...core.geometry.precision import compute_local_origin
from ...core.rendering.sequence import Timeline
from ...core.rendering.settings import parse_hex_colour
from ...core.rendering.view import View, find_flat_axis, fit_view, sweep_turntable
from ..scene.arrays import transform_points
from ..scene.hierarchy import find_armature, get_surface_hierarchy, has_animated_rig
from ..scene.read import read_world_positions
from ..scene.working_space import convert_to_working_space
from .cameras import add_camera
from .keyframes import add_turntable_keyframes, animate_property
from .request import RenderRequest
from .shading_modes import create_solid_material


class _SunLight(NamedTuple):
    """A sun light. `direction` points towards it in view coordinates: right, up, and towards the viewer."""

    name: str
    direction: tuple[float, float, float]
    strength: float
    angle_degrees: float
    casts_shadow: bool


_KEY_LIGHT = _SunLight("Key", (-0.46, 0.72, 0.52), 2.2, 28, casts_shadow=True)
# Casts no shadow, since it would overlap the key light's.
_RIM_LIGHT = _SunLight("Rim", (0.75, 0.45, -0.45), 0.9, 45, casts_shadow=False)
_AMBIENT_STRENGTH = 0.42
# Makes the ground match the background colour under Workbench's studio light.
_WORKBENCH_EXPOSURE_STOPS = 0.63
_STUDIO_SIZE = 2
_GROUND_HALF_WIDTH = 200
# The maximum number of evenly spaced frames at which the shape is evaluated for framing.
_MAX_SAMPLED_FRAMES = 400


def build_studio(scene: Any, obj: Any, request: RenderRequest) -> View:
    """Build the studio in `scene`, which contains only the model, and return the view in the coordinates of `obj`."""
    settings = request.image_settings
    # Blender composes transforms in single precision, so the studio's could not cancel a survey's offset.
    if not obj.parent and compute_local_origin(transform_points(obj.matrix_world, np.array(obj.bound_box))).any():
        obj.location = (0, 0, 0)
        scene.view_layers[0].update()
    object_to_world = np.array(obj.matrix_world)
    shapes = _sample_extreme_points(scene, obj, request)
    world_points = np.concatenate(shapes)
    model_size = float(np.ptp(world_points, axis=0).max()) or _STUDIO_SIZE
    # A saved scene keeps the model's units, so that its object can be appended to another.
    size = model_size if request.save_scene else _STUDIO_SIZE
    world_to_studio = _compute_normalisation(world_points, size / model_size)
    object_to_studio = world_to_studio @ object_to_world
    shapes = [transform_points(world_to_studio, shape) for shape in shapes]
    is_flat = find_flat_axis(world_points, request.is_wireframe) is not None and not request.sequence.turntable
    view = request.view.apply_transform(object_to_studio) if request.view else None
    is_seen_from_above = view.rotation[2, 2] > 0.02 if view else settings.elevation > 1
    has_ground = settings.ground and is_seen_from_above and not is_flat

    parent_empty = add_parent_empty(scene, obj, Matrix(world_to_studio.tolist()))
    # An action places the feet itself: a raised one must not tilt the body.
    if has_ground and request.timeline and not view and not has_animated_rig(obj):
        shapes = _animate_ground_contact(parent_empty, shapes, request.timeline)
    framed_points = find_extreme_points(np.concatenate(shapes))
    if request.sequence.turntable:
        add_turntable_keyframes(parent_empty, *request.frame_range, request.sequence.loop)
        framed_points = sweep_turntable(framed_points)
    resolution = (scene.render.resolution_x, scene.render.resolution_y)
    view = view or fit_view(framed_points, settings, resolution, request.is_wireframe)
    add_camera(scene, view)

    background_colour = convert_to_working_space(to_linear(np.array(parse_hex_colour(settings.background))))
    ground_radiance = 1.0 if is_flat else _AMBIENT_STRENGTH + _add_sun_lights(scene, view)
    _add_world(scene, background_colour, 1.0 if is_flat else _AMBIENT_STRENGTH)
    if has_ground and (scene.render.engine == "CYCLES" or not settings.transparent):
        # With this albedo, the ground has the background colour wherever it is not in shadow.
        ground = _add_ground(scene, background_colour / ground_radiance)
        ground.scale *= size / _STUDIO_SIZE
        ground.is_shadow_catcher = settings.transparent
    if is_flat:
        _disable_specular_reflection(obj)
        scene.cycles.use_denoising = False  # Uniform light causes no noise, and denoising would blur detail.
    _configure_workbench_shading(scene, obj, view, is_flat)
    scene.view_settings.view_transform = "Standard"
    scene.render.dither_intensity = 0
    return view.apply_transform(np.linalg.inv(object_to_studio))


def add_parent_empty(scene: Any, obj: Any, transform: Any) -> Any:
    """Parent `obj` to a new empty at the origin, apply the world-space matrix `transform`, and return the empty."""
    parent_empty = _add_object(scene, "Stand", None)
    # The armature must be transformed too, or it would deform the object about the wrong joint positions.
    objects = set(filter(None, (obj, find_armature(obj))))
    roots = [member for member in objects if member.parent not in objects]
    for root in roots:
        parent_to_world = root.matrix_world @ root.matrix_basis.inverted_safe()
        root.parent = parent_empty
        root.parent_type = "OBJECT"
        root.matrix_parent_inverse = transform @ parent_to_world
    return parent_empty


def _compute_normalisation(points: Array, scale: float) -> Array:
    """Return the (4, 4) matrix that multiplies (N, 3) `points` by `scale`, centred in X and Y and resting on Z = 0."""
    lower = points.min(axis=0)
    upper = points.max(axis=0)
    matrix = np.diag([scale, scale, scale, 1])
    matrix[:3, 3] = -scale * np.append((lower + upper)[:2] / 2, lower[2])
    return matrix


def _animate_ground_contact(parent_empty: Any, shapes: list[Array], timeline: Timeline) -> list[Array]:
    """Animate `parent_empty` so that the shape at each keyframe rests on the ground, and return `shapes` so moved."""
    transforms = compute_ground_transforms(shapes)
    frames = timeline.keyframe_numbers
    keyframe_transforms = transforms[: len(frames)]
    tilt_angles = np.array([Matrix(transform.rotation.tolist()).to_euler()[:2] for transform in keyframe_transforms])
    heights = np.array([transform.offset[2] for transform in keyframe_transforms])
    tangents = None if timeline.tangents is None else np.zeros_like(heights)
    animate_property(parent_empty, "location", frames, heights, tangents, index=2)
    for axis in range(2):
        animate_property(parent_empty, "rotation_euler", frames, tilt_angles[:, axis], tangents, index=axis)
    return [transform(shape) for transform, shape in zip(transforms, shapes, strict=True)]


def _sample_extreme_points(scene: Any, obj: Any, request: RenderRequest) -> list[Array]:
    """Return the world-space extreme points at each keyframe, then at evenly spaced frames: paths may be curved."""
    timeline = request.timeline
    frames = timeline.keyframe_numbers.tolist() if timeline else []
    if not timeline or 1 < len(frames) < timeline.frame_count:
        sampled_frames = np.unique(np.linspace(*request.frame_range, _MAX_SAMPLED_FRAMES).round())
        stride = 3 if timeline else 1
        frames += sampled_frames[::stride].astype(int).tolist()
    parts = get_surface_hierarchy(obj)
    shapes = []
    for frame in frames:
        scene.frame_set(frame)
        points = read_world_positions(parts)
        if request.image_settings.box:
            evaluated_parts = [part.evaluated_get(bpy.context.evaluated_depsgraph_get()) for part in parts]
            corners = [transform_points(part.matrix_world, np.array(part.bound_box)) for part in evaluated_parts]
            points = np.concatenate(corners)
        shapes.append(find_extreme_points(points[np.isfinite(points).all(axis=1)]))
    scene.frame_set(request.frame_range[0])
    return shapes


def _add_object(scene: Any, name: str, data: Any) -> Any:
    obj = bpy.data.objects.new(name, data)
    scene.collection.objects.link(obj)
    return obj


def _compute_world_direction(light: _SunLight, view: View) -> Array:
    """Return the (3,) world-space unit vector towards `light`."""
    return normalise_vectors(np.array(light.direction)) @ view.rotation


def _add_sun_lights(scene: Any, view: View) -> float:
    """Add the sun lights relative to `view`, and return the radiance that they produce on a white diffuse ground."""
    ground_radiance = 0.0
    for light in (_KEY_LIGHT, _RIM_LIGHT):
        light_data: Any = bpy.data.lights.new(light.name, "SUN")
        light_data.energy = light.strength
        light_data.angle = np.radians(light.angle_degrees)
        light_data.use_shadow = light.casts_shadow
        light_data.use_shadow_jitter = light.casts_shadow
        direction = _compute_world_direction(light, view)
        light_object = _add_object(scene, light.name, light_data)
        light_object.rotation_euler = Vector(direction.tolist()).to_track_quat("Z").to_euler()
        ground_radiance += light.strength * max(direction[2], 0) / np.pi
    return ground_radiance


def _add_world(scene: Any, background_colour: Array, ambient_strength: float) -> None:
    """Add a world that emits uniform white light, but shows `background_colour` to camera rays."""
    scene.world = bpy.data.worlds.new("Studio")
    scene.world.color = background_colour
    tree = scene.world.node_tree
    light_path = tree.nodes.new("ShaderNodeLightPath")
    light_path.location = (-420, 300)
    mix = tree.nodes.new("ShaderNodeMixRGB")
    mix.location = (-200, 300)
    mix.inputs[1].default_value = (ambient_strength, ambient_strength, ambient_strength, 1)
    mix.inputs[2].default_value = (*background_colour, 1)
    background_node = next(node for node in tree.nodes if node.type == "BACKGROUND")
    tree.links.new(light_path.outputs["Is Camera Ray"], mix.inputs[0])
    tree.links.new(mix.outputs[0], background_node.inputs[0])
    scene.world.cycles.sampling_method = "NONE"


def _add_ground(scene: Any, albedo: Array) -> Any:
    """Add a diffuse ground plane just below Z = 0, and return its object."""
    mesh: Any = bpy.data.meshes.new("Ground")
    corner_signs = ((-1, -1), (1, -1), (1, 1), (-1, 1))
    corners = [(x * _GROUND_HALF_WIDTH, y * _GROUND_HALF_WIDTH, -1e-3) for x, y in corner_signs]
    mesh.from_pydata(corners, [], [range(4)])
    mesh.materials.append(create_solid_material("Ground", albedo, "ShaderNodeBsdfDiffuse"))
    ground = _add_object(scene, "Ground", mesh)
    ground.color = (*albedo, 1)
    return ground


def _disable_specular_reflection(obj: Any) -> None:
    """Preserve the colours of a flat image mesh: a reflection of the world would lighten its dark regions."""
    for slot in obj.material_slots:
        if not (slot.material and slot.material.node_tree):
            continue
        for node in slot.material.node_tree.nodes:
            if node.type == "BSDF_PRINCIPLED":
                node.inputs["Specular IOR Level"].default_value = 0


def _configure_workbench_shading(scene: Any, obj: Any, view: View, is_flat: bool) -> None:
    shading = scene.display.shading
    shading.light = "FLAT" if is_flat else "STUDIO"
    shading.show_shadows = not is_flat
    shading.shadow_intensity = 0.3
    shading.color_type = "VERTEX" if obj.data.color_attributes else "MATERIAL"
    if scene.render.engine == "BLENDER_WORKBENCH" and not is_flat:
        shading.studio_light = "paint.sl"
        shading.show_specular_highlight = False
        scene.view_settings.exposure = _WORKBENCH_EXPOSURE_STOPS
        scene.world.color = scene.world.color / 2**_WORKBENCH_EXPOSURE_STOPS
    x, y, z = _compute_world_direction(_KEY_LIGHT, view)
    scene.display.light_direction = (x, z, -y)  # Workbench stores this direction with Y up.
