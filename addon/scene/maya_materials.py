"""Materials that Blender has imported from an OBJ file of Maya's.

Maya writes each material's opacity as `Tf`, with `Ni 1`. Blender reads that as transmission without refraction, so
that opaque materials are invisible, and transparent ones, such as eyelash cards, are opaque.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import get_builtin_attribute
from .materials import copy_material

_DEFAULT_IOR = 1.5


def correct_maya_opacity(mesh_objects: Sequence[Any], *, copies_materials: bool) -> None:
    """Turn transmission into alpha in the materials of `mesh_objects`, if it makes most of their polygons invisible."""
    invisible_count = 0
    for obj in mesh_objects:
        shaders = [_find_unrefracting_shader(slot.material) for slot in obj.material_slots]
        is_invisible = [bool(shader) and shader.inputs["Transmission Weight"].default_value == 1 for shader in shaders]
        if any(is_invisible):
            slot_indices = get_builtin_attribute(obj.data, "material_index", len(obj.data.polygons))
            invisible_count += np.take(is_invisible, slot_indices, mode="clip").sum()
    if 2 * invisible_count <= sum(len(obj.data.polygons) for obj in mesh_objects):
        return
    slots = [slot for obj in mesh_objects for slot in obj.material_slots if _find_unrefracting_shader(slot.material)]
    originals = [slot.material for slot in slots]
    corrected = {item: copy_material(item) if copies_materials else item for item in dict.fromkeys(originals)}
    for material in corrected.values():
        inputs = _find_unrefracting_shader(material).inputs
        material.diffuse_color[3] = inputs["Alpha"].default_value = inputs["Transmission Weight"].default_value
        inputs["Transmission Weight"].default_value = 0
        inputs["IOR"].default_value = _DEFAULT_IOR
    for slot, original in zip(slots, originals, strict=True):
        slot.material = corrected[original]


def _find_unrefracting_shader(material: Any) -> Any:
    """Return the Principled BSDF of `material` if its IOR is 1, and its transmission is a constant."""
    for node in material.node_tree.nodes if material and material.node_tree else ():
        if node.type == "BSDF_PRINCIPLED" and node.inputs["IOR"].default_value == 1:
            return None if node.inputs["IOR"].links or node.inputs["Transmission Weight"].links else node
    return None
