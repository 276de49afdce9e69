"""The operators that write a model's report, and export and import its files."""

from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty

from ....core.errors import InputError
from ...scene.sliders import get_model_summary
from ..common.base import Operator, define_properties, get_mode_poll_error, get_model_poll_error
from ..common.browser import (
    DIRECTORY_PROPERTIES,
    INPUT_FILE_PROPERTIES,
    OUTPUT_FILE_PROPERTIES,
    open_file_browser,
    resolve_user_path,
)
from ..common.jobs import JobOperator, JobSteps, Task
from ..common.registration import Registration
from .named_sliders import read_table_attributes
from .sliders import ModelOperator

_EXPORT_FORMATS = [
    (".glb", "glTF", "A mesh with a morph target for each slider"),
    (".fbx", "FBX", "A mesh with a blend shape for each slider"),
    (".usdc", "USD", "A mesh with a blend shape for each slider"),
    (".npz", "Morphwright", "The complete model, for the command line and for Python"),
    (".h5.json", "Scalismo JSON", "The mean and the modes"),
    (".h5", "Statismo HDF5", "The mean and the modes. Needs h5py"),
]


@define_properties(**OUTPUT_FILE_PROPERTIES, show=BoolProperty(name="Open in Browser", default=True))
class MORPHWRIGHT_OT_report(JobOperator):
    """Write an HTML report with images and statistics of the model, and the attributes of its table if it has one"""

    bl_idname = "morphwright.report"
    bl_label = "Report"
    bl_options: Any = set()
    filepath: str
    show: bool

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return get_model_poll_error(context)

    def invoke(self, context: Any, event: Any) -> set[Any]:
        return open_file_browser(self, context, f"{bpy.path.clean_name(context.active_object.name)}.html")

    def execute(self, context: Any) -> set[Any]:
        return self.start_job(context)

    def iterate_steps(self, context: Any) -> JobSteps:
        from ....core.filesystem import validate_output_paths
        from ....core.report.page import list_table_paths, write_report
        from ...files.suffixes import validate_suffix
        from ...scene.models import object_to_model

        obj = context.active_object
        path = resolve_user_path(self.filepath)
        validate_suffix(path, (".html", ".htm"))
        table = obj.morphwright_use.table
        input_paths = [resolve_user_path(table)] if table else []
        validate_output_paths([path], input_paths, list_table_paths(path))
        model = object_to_model(obj)
        formula = obj.morphwright_use.formula.strip() or None
        attributes = read_table_attributes(obj, model, formula)
        arguments = {"path": path, "model": model, "attributes": attributes, "title": obj.name, "formula": formula}
        yield Task(write_report, arguments)
        self.report({"INFO"}, f"Wrote {path}")
        if self.show and not bpy.app.background:
            bpy.ops.wm.url_open(url=path.as_uri())


@define_properties(
    **OUTPUT_FILE_PROPERTIES,
    ending=EnumProperty(name="Format", items=_EXPORT_FORMATS, options={"HIDDEN"}),
    examples=BoolProperty(
        name="Examples Too",
        description="In glTF, FBX and USD, give each example a morph target and a coat",
        default=True,
    ),
    max_faces=IntProperty(name="Max Triangles", description="The polygon budget. 0 keeps all polygons", min=0),
)
class MORPHWRIGHT_OT_export_model(ModelOperator):
    """Write the model for another program. The file suffix selects the format"""

    bl_idname = "morphwright.export_model"
    bl_label = "Export Model"
    bl_options: Any = set()
    filepath: str
    ending: str
    examples: bool
    max_faces: int

    def invoke(self, context: Any, event: Any) -> set[Any]:
        from ...files.morph_targets import MAX_DEFAULT_EXAMPLES

        self.examples &= len(get_model_summary(context.active_object).examples) <= MAX_DEFAULT_EXAMPLES
        return open_file_browser(self, context, bpy.path.clean_name(context.active_object.name) + self.ending)

    def run_operation(self, context: Any) -> None:
        from ...files.models import MODEL_SUFFIXES, save_model_object
        from ...files.morph_targets import MORPH_TARGET_SUFFIXES, export_object
        from ...files.suffixes import validate_suffix

        obj = context.active_object
        path = resolve_user_path(self.filepath)
        model_suffixes = tuple(suffix for suffix in MODEL_SUFFIXES if suffix != ".blend")
        if validate_suffix(path, (*MORPH_TARGET_SUFFIXES, *model_suffixes)) in MORPH_TARGET_SUFFIXES:
            export_object(path, obj, examples=self.examples, max_faces=self.max_faces or None)
        else:
            save_model_object(path, obj, self.max_faces or None)
        self.report({"INFO"}, f"Wrote {path}")


@define_properties(
    **DIRECTORY_PROPERTIES,
    kind=EnumProperty(
        name="As",
        items=[
            (
                "REGISTERED",
                "Registered Meshes",
                "A PLY file for each example, with the model's topology, in its original frame",
            ),
            (
                "ALIGNED",
                "Aligned Meshes",
                "A PLY file for each example, with the model's topology, in the model's frame",
            ),
            ("PARTICLES", "ShapeWorks Particles", "Two .particles files for each example"),
        ],
    ),
    points=IntProperty(name="Particles", description="Particle count per example. 0 uses all vertices", min=0),
)
class MORPHWRIGHT_OT_export_examples(ModelOperator):
    """Write each of the model's examples to a directory"""

    bl_idname = "morphwright.export_examples"
    bl_label = "Export Examples"
    bl_options: Any = set()
    directory: str
    kind: str
    points: int

    def invoke(self, context: Any, event: Any) -> set[Any]:
        return open_file_browser(self, context)

    def run_operation(self, context: Any) -> None:
        from ...files.registered import export_particles, export_registered
        from ...scene.models import object_to_model

        if not self.directory:
            raise InputError("directory: expected the path of an output directory, got an empty string")
        model = object_to_model(context.active_object)
        output_directory = resolve_user_path(self.directory)
        if self.kind == "PARTICLES":
            export_particles(output_directory, model, self.points)
        else:
            export_registered(output_directory, model, aligned=self.kind == "ALIGNED")
        self.report({"INFO"}, f"Wrote {len(model.examples)} examples to {output_directory}")


@define_properties(
    **INPUT_FILE_PROPERTIES,
    filter_glob=StringProperty(default="*.npz;*.h5;*.json", options={"HIDDEN"}),
)
class MORPHWRIGHT_OT_import_model(Operator):
    """Open a model of Morphwright, Statismo or Scalismo, or a Basel Face Model, as an object with sliders"""

    bl_idname = "morphwright.import_model"
    bl_label = "Import Model"
    bl_options = {"UNDO"}
    filepath: str

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return get_mode_poll_error(context)

    def invoke(self, context: Any, event: Any) -> set[Any]:
        return open_file_browser(self, context)

    def run_operation(self, context: Any) -> None:
        from ...files.models import import_model_object
        from ...files.suffixes import validate_suffix

        path = resolve_user_path(self.filepath)
        validate_suffix(path, (".npz", ".h5", ".json"))
        import_model_object(path, path.stem.removesuffix(".h5"))


def _draw_import_entry(menu: Any, context: Any) -> None:
    menu.layout.operator("morphwright.import_model", text="Morphable Model (.npz/.h5/.h5.json)")


REGISTRATION = Registration(
    classes=(
        MORPHWRIGHT_OT_report,
        MORPHWRIGHT_OT_export_model,
        MORPHWRIGHT_OT_export_examples,
        MORPHWRIGHT_OT_import_model,
    ),
    menu_entries=((bpy.types.TOPBAR_MT_file_import, _draw_import_entry),),
)
