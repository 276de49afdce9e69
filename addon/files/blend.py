"""Writing new objects to a `.blend`, without modifying the open file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import bpy

from ..scene.dependencies import list_external_files
from ..scene.frame_rate import use_rig_frame_rate
from ..scene.hierarchy import compute_world_bounds
from ..scene.materials import use_original_names
from ..scene.node_trees import list_images
from ..session import override_scene, suppress_output, use_temporary_data
from .integrity import detect_write_errors


@contextmanager
def create_blend_file(path: Path, metres_per_unit: float = 1) -> Iterator[None]:
    """Write the objects that the block creates to `path`, with their images packed, and then remove them."""
    # Only `save_as_mainfile` stores a window layout. It saves all of the open file, which must therefore be empty.
    is_empty_file = bpy.app.background and len(bpy.data.scenes) == 1 and not bpy.data.scenes[0].objects
    with suppress_output(), use_temporary_data(), ExitStack() as stack:
        scene: Any = bpy.context.scene if is_empty_file else bpy.data.scenes.new("Scene")
        stack.callback(setattr, scene.unit_settings, "scale_length", scene.unit_settings.scale_length)
        scene.unit_settings.scale_length = metres_per_unit
        with override_scene(scene):
            yield
            scene.view_layers[0].update()
            with (
                _use_packed_images(scene),
                use_original_names(scene.objects),
                use_rig_frame_rate(scene),
                detect_write_errors(path),
            ):
                if is_empty_file:
                    _frame_viewports(scene)
                    options: dict[str, Any] = {"copy": True, "compress": True, "relative_remap": False}
                    bpy.ops.wm.save_as_mainfile(filepath=str(path.absolute()), **options)
                else:
                    is_rigged = any(obj.type == "ARMATURE" for obj in scene.objects)
                    actions = [action for action in bpy.data.actions if is_rigged and action.use_fake_user]
                    bpy.data.libraries.write(str(path), {scene, *actions}, compress=True)


@contextmanager
def _use_packed_images(scene: Any) -> Iterator[None]:
    """In the block, replace the external images of `scene` with packed copies. The originals may be the user's."""
    materials = {slot.material for obj in scene.objects for slot in obj.material_slots if slot.material}
    with ExitStack() as stack:
        for image in {image for material in materials for image in list_images(material.node_tree)}:
            if list_external_files(image):
                copy = image.copy()
                pack_image(copy)
                if not image.library:
                    name = image.name
                    stack.callback(setattr, image, "name", name)
                    stack.callback(setattr, copy, "name", copy.name)
                    image.name = f"{name} original"
                    copy.name = name
                image.user_remap(copy)
                stack.callback(copy.user_remap, image)
        yield


def pack_image(image: Any) -> None:
    """Pack `image` if its external files exist, and record the path to which it would be unpacked."""
    paths = list_external_files(image)
    if paths and all(path.is_file() for path in paths):
        image.pack()
        image.filepath_raw = f"//textures/{bpy.path.basename(image.filepath)}"


def _frame_viewports(scene: Any) -> None:
    """Centre each 3D viewport on the mesh objects, scale its clipping range to their size, and show their colours."""
    mesh_objects = [obj for obj in scene.objects if obj.type == "MESH"]
    colour_type = "VERTEX" if mesh_objects[0].data.color_attributes else "MATERIAL"
    lower, upper = compute_world_bounds(mesh_objects)
    diagonal = (upper - lower).length or 1
    screens: Any = bpy.data.screens
    for space in (space for screen in screens for area in screen.areas for space in area.spaces):
        if space.type == "VIEW_3D":
            space.region_3d.view_location = (lower + upper) / 2
            space.region_3d.view_distance = 1.8 * diagonal
            space.clip_start = diagonal / 200
            space.clip_end = diagonal * 500
            space.shading.color_type = colour_type
