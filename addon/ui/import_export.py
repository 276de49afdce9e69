"""File > Import and Export entries for xdraw files and the other surface formats that Blender does not read."""

from dataclasses import replace
from typing import Any

import bpy
from bpy.props import StringProperty

from ..scene.sliders import is_model
from .common.base import Operator, define_properties, get_mesh_poll_error, get_mode_poll_error
from .common.browser import (
    INPUT_FILE_PROPERTIES,
    MULTI_FILE_PROPERTIES,
    OUTPUT_FILE_PROPERTIES,
    open_file_browser,
    resolve_user_path,
)
from .common.registration import Registration
from .common.viewport import show_model_colours


@define_properties(**INPUT_FILE_PROPERTIES, **MULTI_FILE_PROPERTIES)
class MORPHWRIGHT_OT_import_surface(Operator):
    """Import a .mm model with its sliders, or a surface: .tm, pen strokes, VTK, OFF, Inventor, VRML or an image"""

    bl_idname = "morphwright.import_surface"
    bl_label = "Import Surface"
    bl_options = {"UNDO"}
    filepath: str
    filter_glob: str
    files: Any

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return get_mode_poll_error(context)

    def invoke(self, context: Any, event: Any) -> set[Any]:
        from ..files.meshes import BLENDER_SUFFIXES, SURFACE_SUFFIXES

        self.filter_glob = ";".join(f"*{suffix}" for suffix in SURFACE_SUFFIXES if suffix not in BLENDER_SUFFIXES)
        return open_file_browser(self, context)

    def run_operation(self, context: Any) -> None:
        from ...core.formats.xdraw.mm import read_mm
        from ...core.geometry.mesh import Mesh
        from ..files.meshes import read_mesh, up_axis
        from ..files.source_files import read_materials
        from ..scene.models import model_to_object
        from ..scene.write import mesh_to_object, rotate_to_z_up, select_single_object

        active_path = resolve_user_path(self.filepath)
        paths = [active_path.parent / file.name for file in self.files if file.name] or [active_path]
        contents = [read_mm(path) if path.suffix.lower() == ".mm" else read_mesh(path) for path in paths]
        for path, content in zip(paths, contents, strict=True):
            if isinstance(content, Mesh):
                obj = mesh_to_object(content, path.stem, read_materials(path))
                rotate_to_z_up(obj, up_axis(path))
            else:
                obj = model_to_object(replace(content, up=up_axis(path)), path.stem)
                show_model_colours(context, obj)
            select_single_object(obj)


@define_properties(
    **OUTPUT_FILE_PROPERTIES,
    filter_glob=StringProperty(default="*.tm;*.mm", options={"HIDDEN"}),
)
class MORPHWRIGHT_OT_export_xdraw(Operator):
    """Export the active object with Y up: its evaluated mesh as .tm, or its mean and modes as .mm"""

    bl_idname = "morphwright.export_xdraw"
    bl_label = "Export for xdraw"
    bl_options: Any = set()
    filepath: str

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return get_mesh_poll_error(context)

    def invoke(self, context: Any, event: Any) -> set[Any]:
        obj = context.active_object
        return open_file_browser(self, context, bpy.path.clean_name(obj.name) + (".mm" if is_model(obj) else ".tm"))

    def run_operation(self, context: Any) -> None:
        from ...core.formats.xdraw.mm import write_mm
        from ...core.geometry.camera import UP_AXIS_ROTATIONS
        from ..files.meshes import write_mesh
        from ..files.suffixes import validate_suffix
        from ..scene.arrays import transform_points
        from ..scene.models import compute_model_to_world, object_to_model
        from ..scene.read import object_to_mesh

        obj = context.active_object
        path = resolve_user_path(self.filepath)
        y_up_rotation = UP_AXIS_ROTATIONS["Y"]
        if validate_suffix(path, (".tm", ".mm")) == ".mm" and is_model(obj):
            model = object_to_model(obj)
            model_to_world = compute_model_to_world(obj, model)
            mean = model.mean.with_vertices(transform_points(model_to_world, model.mean.vertices) @ y_up_rotation)
            modes = model.modes @ model_to_world[:3, :3].T @ y_up_rotation
            write_mm(path, replace(model, mean=mean, modes=modes))
        else:
            mesh = object_to_mesh(obj)
            write_mesh(path, mesh.with_vertices(mesh.vertices @ y_up_rotation))


def _draw_import_entry(menu: Any, context: Any) -> None:
    text = "xdraw, VTK, OFF, Inventor, VRML (.tm/.mm/.vtk/.off/.iv/.wrl)"
    menu.layout.operator(MORPHWRIGHT_OT_import_surface.bl_idname, text=text)


def _draw_export_entry(menu: Any, context: Any) -> None:
    menu.layout.operator(MORPHWRIGHT_OT_export_xdraw.bl_idname, text="xdraw (.tm/.mm)")


REGISTRATION = Registration(
    classes=(MORPHWRIGHT_OT_import_surface, MORPHWRIGHT_OT_export_xdraw),
    menu_entries=(
        (bpy.types.TOPBAR_MT_file_import, _draw_import_entry),
        (bpy.types.TOPBAR_MT_file_export, _draw_export_entry),
    ),
)
