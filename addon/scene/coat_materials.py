"""Static materials for each example's coat, which an export holds in unused material slots."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...core.geometry.shaders import TextureBlend
from .arrays import truncate_name
from .materials import get_original_name, set_original_name
from .texture_materials import assign_blended_textures

# On a mesh datablock: the names of its coats, and the number of material slots that it and then each coat occupies.
_COATS_PROPERTY = "morphwright_coats"


def add_coat_materials(objects: Sequence[Any], blends: Mapping[str, TextureBlend]) -> None:
    """Append to the slots of each of `objects` a copy of its materials with the textures of each named coat."""
    slots = {obj.data: list(obj.data.materials) for obj in objects}
    originals = list(dict.fromkeys(material for materials in slots.values() for material in materials))
    # One conversion serves all objects, as each blends and encodes the images.
    scratch_data = objects[0].data.copy()
    for name, blend in blends.items():
        scratch_data.materials.clear()
        for material in originals:
            scratch_data.materials.append(material)
        assign_blended_textures(scratch_data, blend)
        copies = dict(zip(originals, scratch_data.materials, strict=True))
        for material in copies.values():
            set_original_name(material, truncate_name(f"{name} {get_original_name(material)}".strip()))
        for data, materials in slots.items():
            for material in materials:
                data.materials.append(copies[material])
    for data in slots:
        data[_COATS_PROPERTY] = {"names": list(blends), "slot_count": len(slots[data])}


def iterate_coat_materials(data: Any) -> Iterator[tuple[str, int, Any]]:
    """Yield each coat's name, a used slot of the mesh datablock `data`, and the material that replaces its own."""
    if coats := data.get(_COATS_PROPERTY):
        for index, name in enumerate(coats["names"], start=1):
            for slot in range(coats["slot_count"]):
                yield name, slot, data.materials[index * coats["slot_count"] + slot]
