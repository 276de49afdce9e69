"""A wrap's template as objects: reading their shape, keys and joints, and giving them those of the result.

These functions modify the objects, which must be copies or imports.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...core.arrays import Array
from ...core.baking.sampling import list_textures
from ...core.baking.tangents import SHARP_ANGLE
from ...core.errors import InputError
from ...core.geometry.mesh import Mesh
from ...core.geometry.similarity import Similarity
from ...core.wrapping.pipeline import WrapResult
from ...core.wrapping.textured_wrap import WrapTemplate
from .arrays import get_array, set_array, transform_points
from .context import get_view_layer
from .duplicates import apply_generating_modifiers
from .hierarchy import find_armature
from .read import object_to_mesh, read_world_positions
from .rig import freeze_rig, is_rig_live
from .shape_keys import offset_vertices, read_key_positions, read_rest_positions
from .skeleton_fit import UP_PROPERTY, fit_skeleton, get_up_direction, level_transform, write_rest_poses
from .sliders import MODEL_PROPERTY, get_shape_keys, is_model


def list_mesh_objects(objects: Sequence[Any]) -> list[Any]:
    return [obj for obj in objects if obj.type == "MESH" and len(obj.data.vertices)]


def read_wrap_template(objects: Sequence[Any], name: str, groups: Sequence[str] = ()) -> WrapTemplate:
    """Return the template that `objects` form, in the world frame. The vertex groups `groups` become `vertex_data`.

    Its joints are the origin of each object, each followed by the heads and tails of its bones.
    """
    mesh_objects = list_mesh_objects(objects)
    if not mesh_objects:
        raise InputError(f"{name}: has no mesh")
    with _use_rest_state(objects):
        mesh = object_to_mesh(mesh_objects, name, groups=groups)
        if len(mesh.vertices) != sum(len(obj.data.vertices) for obj in mesh_objects):
            raise InputError(f"{name}: has instances; make them real")
        key_names = list(dict.fromkeys(key.name for obj in mesh_objects for key in get_shape_keys(obj)))
        key_offsets = np.zeros((len(key_names), len(mesh.vertices), 3), np.float32)
        for obj, rows in iterate_vertex_ranges(mesh_objects):
            rest_positions = read_rest_positions(obj)
            for key in get_shape_keys(obj):
                offsets = read_key_positions(key) - rest_positions
                key_offsets[key_names.index(key.name), rows] = offsets @ np.array(obj.matrix_world)[:3, :3].T
        joints = np.concatenate([transform_points(obj.matrix_world, _read_joints(obj)) for obj in objects])
    has_colour_data = bool(list_textures(mesh, ["colour"])) or any(obj.data.color_attributes for obj in mesh_objects)
    return WrapTemplate(mesh, key_names, key_offsets, joints, has_colour_data)


def iterate_vertex_ranges(mesh_objects: Sequence[Any]) -> Iterator[tuple[Any, slice]]:
    """Yield each object with the range of its vertices in the joined mesh."""
    start = 0
    for obj in mesh_objects:
        yield obj, slice(start, start + len(obj.data.vertices))
        start += len(obj.data.vertices)


def deform_template(objects: Sequence[Any], template: WrapTemplate, result: WrapResult, to_world: Similarity) -> None:
    """Give `objects`, from which `template` could be read, the shape of `result`, which `to_world` transforms.

    The similarity goes into the objects' transforms, so that actions, drivers and modifiers keep their units.
    """
    mesh_objects = list_mesh_objects(objects)
    with _use_rest_state(objects):
        if sum(len(obj.data.vertices) for obj in mesh_objects) != len(template.mesh.vertices):
            raise InputError(f"{template.mesh.name}: was edited during registration; nothing was changed")
        matrix = Matrix(result.pose.compose(to_world).matrix.tolist())
        positions = to_world(result.mesh.vertices)
        if rigs := [obj for obj in objects if obj.type == "ARMATURE"]:
            matrix = level_transform(matrix.transposed()[2].xyz, Vector(positions.mean(axis=0).tolist())) @ matrix
        for rig in rigs:
            # The scan may not be upright.
            rig.data[UP_PROPERTY] = get_up_direction(rig, rig.matrix_world)
        _transform_roots(objects, matrix)
        # The vertices of `template` may be in the frame of its file, and `_write_origin` may move a rig.
        vertices = read_world_positions(mesh_objects)
        rig_vertices = {rig: transform_points(rig.matrix_world.inverted_safe(), vertices) for rig in rigs}
        joint_counts = [len(_read_joints(obj)) for obj in objects]
        joints = dict(zip(objects, np.split(to_world(result.joints), np.cumsum(joint_counts)[:-1]), strict=True))
        for obj in sorted(objects, key=_count_ancestors):
            if obj.type == "ARMATURE":
                _write_bones(obj, joints[obj][1:], template.mesh.with_vertices(rig_vertices[obj]), positions)
            else:
                _write_origin(obj, joints[obj][0])
        for obj, rows in iterate_vertex_ranges(mesh_objects):
            to_local = np.linalg.inv(np.array(obj.matrix_world)) @ to_world.matrix
            offsets = dict(zip(template.key_names, result.key_offsets[:, rows], strict=True))
            _write_shape(obj, transform_points(to_local, result.mesh.vertices[rows]), offsets, to_local[:3, :3])


@contextmanager
def _use_rest_state(objects: Sequence[Any]) -> Iterator[None]:
    """Apply the generating modifiers, and suspend the others and the armatures' poses in the block."""
    for obj in list_mesh_objects(objects):
        if obj.data.users > 1 + obj.data.use_fake_user:
            obj.data = obj.data.copy()
        obj.show_only_shape_key = False
        if is_model(obj) and is_rig_live(obj):
            freeze_rig(obj)
        apply_generating_modifiers(obj)
        # A normal map on flat faces would show their edges as soon as the surface moves.
        if not get_array(obj.data.polygons, "use_smooth", bool).any():
            obj.data.shade_smooth()
            obj.data.set_sharp_from_angle(angle=SHARP_ANGLE)
    modifiers = [modifier for obj in objects for modifier in obj.modifiers if modifier.show_viewport]
    armatures = {obj.data for obj in objects if obj.type == "ARMATURE" and obj.data.pose_position == "POSE"}

    def set_suspended(is_suspended: bool) -> None:
        for modifier in modifiers:
            modifier.show_viewport = not is_suspended
        for armature in armatures:
            armature.pose_position = "REST" if is_suspended else "POSE"
        get_view_layer().update()

    set_suspended(True)
    yield
    set_suspended(False)


def _is_animated(obj: Any) -> bool:
    return bool(obj.animation_data and (obj.animation_data.action or obj.animation_data.nla_tracks))


def _count_ancestors(obj: Any) -> int:
    return 1 + _count_ancestors(obj.parent) if obj.parent else 0


def _transform_roots(objects: Sequence[Any], matrix: Any) -> None:
    """Apply `matrix` to the objects without a parent. If an action may set their transforms, a new parent holds it."""
    roots = [obj for obj in objects if not obj.parent]
    if any(map(_is_animated, roots)):
        parent = bpy.data.objects.new(f"{objects[0].name} Placement", None)
        roots[0].users_collection[0].objects.link(parent)
        for obj in roots:
            obj.parent = parent
        roots = [parent]
    for obj in roots:
        basis = matrix @ obj.matrix_basis
        obj.rotation_mode = "XYZ"
        obj.matrix_basis = basis
    get_view_layer().update()


def _read_joints(obj: Any) -> Array:
    bones = obj.data.bones if obj.type == "ARMATURE" else ()
    return np.array([(0, 0, 0), *(point for bone in bones for point in (bone.head_local, bone.tail_local))], float)


def _write_bones(rig: Any, joints: Array, local_surface: Mesh, positions: Array) -> None:
    """Move the bones of `rig`, which fit `local_surface`, to the world's (2 B, 3) `joints`, which fit `positions`."""
    to_local = np.linalg.inv(np.array(rig.matrix_world))
    vertex_offsets = transform_points(to_local, positions) - local_surface.vertices
    endpoint_offsets = transform_points(to_local, joints) - _read_joints(rig)[1:]
    fit = fit_skeleton(rig, local_surface, vertex_offsets[None], endpoint_offsets.reshape(1, -1, 2, 3))
    write_rest_poses([rig], fit)


def _write_origin(obj: Any, origin: Array) -> None:
    """Move the origin of `obj`, which may be the pivot of an eye, to the (3,) world position `origin`."""
    if not (_is_animated(obj) or find_armature(obj)):
        offset = origin - np.array(obj.matrix_world.translation)
        obj.matrix_world = Matrix.Translation(offset.tolist()) @ obj.matrix_world
        get_view_layer().update()


def _write_shape(obj: Any, positions: Array, key_offsets: dict[str, Array], matrix: Array) -> None:
    """Give `obj` the `key_offsets`, times the (3, 3) `matrix`, and (V, 3) `positions` at the keys' current values."""
    data = obj.data
    data.pop(MODEL_PROPERTY, None)
    set_array(data.vertices, "co", positions)
    # Unlike Blender's usual encoding of custom normals, free vectors do not follow the surface.
    if (normals := data.attributes.get("custom_normal")) and normals.data_type == "FLOAT_VECTOR":
        data.attributes.remove(normals)
    if data.shape_keys:
        set_array(data.shape_keys.reference_key.points, "co", positions)
        for key in get_shape_keys(obj):
            set_array(key.points, "co", positions + key_offsets[key.name] @ matrix.T)
        mix = obj.shape_key_add(from_mix=True)
        mixed_positions = read_key_positions(mix)
        obj.shape_key_remove(mix)
        offset_vertices(obj, positions - mixed_positions)
    data.update()
