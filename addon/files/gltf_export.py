"""Export of a temporary scene as glTF, which is Y up and in metres."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...core.formats.gltf_document import add_joint_targets, edit_document, link_colour_targets
from ...core.geometry.camera import UP_AXIS_ROTATIONS
from ...core.geometry.flat_shading import is_flat_shaded
from ..scene.actions import (
    add_action_strip,
    find_bone_slots,
    find_key_slots,
    get_frame_range,
    list_armatures,
    list_key_datablocks,
)
from ..scene.arrays import get_array
from ..scene.coat_materials import iterate_coat_materials
from ..scene.hierarchy import list_root_objects, scale_scene
from ..scene.joint_targets import read_joint_targets
from .blender_operators import run_operator


def export_gltf(path: Path, scene: Any, metres_per_unit: float) -> None:
    """Without a skin, only the nodes are transformed, so the vertices keep their frame."""
    armatures = list_armatures(scene)
    is_skinned = bool(armatures)
    # Of shape keys and of several armatures, the exporter writes only the actions that each one references.
    slots = {armature: find_bone_slots(armature) for armature in armatures if len(armatures) > 1}
    slots |= {keys: find_key_slots(keys) for keys in list_key_datablocks(scene)}
    for owner, owner_slots in slots.items():
        for action, slot in owner_slots.items():
            add_action_strip(owner, action, slot, get_frame_range(action)[0]).mute = True
    meshes = [obj.data for obj in scene.objects if obj.type == "MESH"]
    is_wireframe = not all(data.polygons for data in meshes)
    rotation = UP_AXIS_ROTATIONS["Y"].T
    for obj in () if is_skinned else list_root_objects(scene):
        obj.location = rotation @ np.array(obj.location)
        axes = np.round(rotation @ np.array(obj.rotation_euler.to_matrix()), 6)
        obj.rotation_euler = Matrix(axes.tolist()).to_euler()
    scale_scene(scene, metres_per_unit)
    with _use_material_variants(meshes):
        run_operator(
            bpy.ops.export_scene.gltf,
            path,
            export_format="GLB" if path.suffix.lower() == ".glb" else "GLTF_SEPARATE",
            export_yup=is_skinned,
            # Without normals a viewer shades flat, in every morphed shape, and polygons can share their vertices.
            export_normals=not _are_flat_with_keys(meshes),
            export_attributes=True,
            export_all_influences=True,
            # Otherwise the bake of each armature of a crowd evaluates all the others too.
            export_optimize_disable_viewport=len(armatures) > 1,
            export_all_vertex_colors=False,
            use_active_scene=True,
            use_mesh_edges=is_wireframe,
            use_mesh_vertices=is_wireframe,
        )
    if any(data.shape_keys for data in meshes):
        with edit_document(path) as document:
            link_colour_targets(document)
            for armature in armatures:
                if joint_targets := read_joint_targets(armature):
                    add_joint_targets(document, joint_targets, metres_per_unit * rotation)


def _are_flat_with_keys(meshes: list[Any]) -> bool:
    if not any(data.shape_keys for data in meshes):
        return False
    areas = np.concatenate([get_array(data.polygons, "area") for data in meshes])
    is_smooth = np.concatenate([get_array(data.polygons, "use_smooth", bool) for data in meshes])
    return is_flat_shaded(areas, ~is_smooth)


@contextmanager
def _use_material_variants(meshes: list[Any]) -> Iterator[None]:
    """Declare the coats of the datablocks `meshes` to the exporter, which reads their names from the first scene."""
    coats = [(data, *coat) for data in meshes for coat in iterate_coat_materials(data)]
    with ExitStack() as stack:
        if coats:
            context: Any = bpy.context
            preferences = context.preferences.addons["io_scene_gltf2"].preferences
            if not preferences.KHR_materials_variants_ui:
                preferences.KHR_materials_variants_ui = True
                stack.callback(setattr, preferences, "KHR_materials_variants_ui", False)
        indices: dict[str, int] = {}
        first_scene: Any = bpy.data.scenes[0]
        for data, name, slot, material in coats:
            variants = first_scene.gltf2_KHR_materials_variants_variants
            if name not in indices:
                indices[name] = len(variants)
                variant = variants.add()
                variant.variant_idx = indices[name]
                variant.name = name
                stack.callback(variants.remove, indices[name])
            mapping = data.gltf2_variant_mesh_data.add()
            mapping.material_slot_index = slot
            mapping.material = material
            mapping.variants.add().variant.variant_idx = indices[name]
        yield
