"""The list of examples, and the operators that edit it."""

import re
from pathlib import Path
from typing import Any

import bpy
from bpy.props import BoolProperty, StringProperty

from ....core.errors import InputError
from ...scene.context import get_current_scene
from ...scene.hierarchy import find_root_objects, get_surface_hierarchy, has_surface
from ...scene.parts import PART_PROPERTY
from ...scene.sliders import is_model
from ..common.base import ItemList, Operator, define_properties, remove_items
from ..common.browser import DIRECTORY_PROPERTIES, MULTI_FILE_PROPERTIES, open_file_browser, resolve_user_path
from ..common.registration import Registration
from ..common.text import draw_paragraph

# The names that Blender and exporters give to objects by default.
_DEFAULT_NAME_PATTERN = re.compile(
    r"(\w*armature|(meta)?rig|skeleton|root(node)?|empty|cube|plane|cylinder|mesh|object)[\d._]*", re.IGNORECASE
)


def add_example_item(name: str, **source: Any) -> Any:
    """Return the list item for the `object`, `collection` or `path` in `source`, and add it if it is missing.

    A new item is called `name`, with a number appended if that name is in use.
    """
    state = get_current_scene().morphwright
    for item in state.examples:
        if all(getattr(item, property_name) == value for property_name, value in source.items()):
            return item
    candidate_names = (name if number == 1 else f"{name} {number}" for number in range(1, len(state.examples) + 2))
    unique_name = next(candidate for candidate in candidate_names if candidate not in state.examples)
    item = state.examples.add()
    item.name = unique_name
    for property_name, value in source.items():
        setattr(item, property_name, value)
    state.example_index = len(state.examples) - 1
    return item


def add_example_object(root: Any) -> Any:
    """Return the list item for `root` and its children. A default name gives way to that of the largest mesh."""
    surfaces = sorted(get_surface_hierarchy(root), key=lambda obj: -obj.dimensions.length)
    names = (obj.name for obj in (root, *surfaces[:1]) if not _DEFAULT_NAME_PATTERN.fullmatch(obj.name))
    return add_example_item(next(names, root.name), object=root)


def ensure_example_item(name: str) -> Any:
    """Return the list item for the model example `name`. If it is missing, add the object or file of that name."""
    scene = get_current_scene()
    if item := scene.morphwright.examples.get(name):
        return item
    if obj := scene.objects.get(name):
        return add_example_item(name, object=obj)
    for path in (Path(name), Path(bpy.path.abspath("//")) / name):
        if path.is_file():
            return add_example_item(name, path=str(path.absolute()))
    raise InputError(f"{name}: is not in this scene or on disk; add it to the examples under that name")


def get_selected_examples(context: Any) -> list[Any]:
    """Return the root objects of the selection, except a floor, a model's parts, and those that contain a model."""
    from ...scene.backdrops import remove_backdrop_objects

    objects = (obj for obj in context.selected_objects if not any(map(is_model, get_surface_hierarchy(obj))))
    objects = (obj for obj in objects if not (PART_PROPERTY in obj and is_model(obj.parent)))
    return remove_backdrop_objects(find_root_objects(objects))


class MORPHWRIGHT_OT_add_selected(Operator):
    """Add each selected object, together with its children, as an example"""

    bl_idname = "morphwright.add_selected"
    bl_label = "Add Selected"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return "" if context.selected_objects else "Select the objects first"

    def run_operation(self, context: Any) -> None:
        if not (objects := get_selected_examples(context)):
            raise InputError("selection: contains no surface, or only models")
        for obj in objects:
            add_example_object(obj)


@define_properties(
    collection=StringProperty(
        name="Collection", description="Leave empty to use the active collection", options={"SKIP_SAVE"}
    )
)
class MORPHWRIGHT_OT_add_collection(Operator):
    """Add each object and each sub-collection of the active collection as an example"""

    bl_idname = "morphwright.add_collection"
    bl_label = "Add Collection"
    collection: str

    def run_operation(self, context: Any) -> None:
        from ...scene.backdrops import remove_backdrop_objects

        collection = bpy.data.collections.get(self.collection) if self.collection else context.collection
        if not collection:
            raise InputError(f"{self.collection}: no collection has this name")
        child_collections = [child for child in collection.children if any(map(has_surface, child.all_objects))]
        objects = [
            obj for obj in find_root_objects(collection.objects) if not any(map(is_model, get_surface_hierarchy(obj)))
        ]
        if not child_collections and not objects:
            raise InputError(f"{collection.name}: contains no surface; select a collection in the Outliner first")
        for child in child_collections:
            add_example_item(child.name, collection=child)
        for obj in remove_backdrop_objects(objects):
            add_example_object(obj)


@define_properties(**DIRECTORY_PROPERTIES, **MULTI_FILE_PROPERTIES)
class MORPHWRIGHT_OT_add_files(Operator):
    """Add mesh files as examples, without importing them. If no file is selected, add the entire directory"""

    bl_idname = "morphwright.add_files"
    bl_label = "Add Files"
    bl_options = {"UNDO"}
    directory: str
    files: Any

    def invoke(self, context: Any, event: Any) -> set[Any]:
        from ...files.meshes import SURFACE_SUFFIXES

        self.filter_glob = ";".join(f"*{suffix}" for suffix in SURFACE_SUFFIXES)
        return open_file_browser(self, context)

    def run_operation(self, context: Any) -> None:
        from ...files.discovery import list_mesh_files
        from ...files.meshes import SURFACE_SUFFIXES
        from ...files.suffixes import validate_suffix

        directory = resolve_user_path(self.directory)
        paths = [directory / file.name for file in self.files if file.name]
        for path in paths:
            validate_suffix(path, SURFACE_SUFFIXES)
        for path in paths or list_mesh_files(directory, exclude=[Path(bpy.data.filepath)]):
            add_example_item(path.stem, path=str(path))


@define_properties(everything=BoolProperty(name="All", options={"SKIP_SAVE"}))
class MORPHWRIGHT_OT_unlist_example(Operator):
    bl_idname = "morphwright.unlist_example"
    bl_label = "Remove from List"
    bl_options = {"UNDO"}
    everything: bool

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        return f"Remove {'all examples' if properties.everything else 'this example'} from the list. No data is deleted"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return "" if context.scene.morphwright.examples else "The list is empty"

    def run_operation(self, context: Any) -> None:
        remove_items(context.scene.morphwright, "examples", "example_index", self.everything)


class MORPHWRIGHT_UL_examples(ItemList):
    def draw_row(self, context: Any, layout: Any, item: Any, index: int) -> None:
        layout.prop(item, "use", text="")
        row = layout.row()
        row.active = item.use
        if item.path or item.collection:
            row.label(text=item.name, icon="FILE_3D" if item.path else "OUTLINER_COLLECTION", translate=False)
        elif item.object and item.object.users_collection:
            row.label(text=item.name, icon="OBJECT_DATA", translate=False)
        else:
            row.label(text=f"{item.name} (deleted)", icon="ERROR")
        row.prop(item, "is_base", text="", icon="SOLO_ON" if item.is_base else "SOLO_OFF", emboss=False)


def draw_examples(layout: Any, context: Any) -> None:
    """Draw the list of examples, and the buttons that edit it."""
    state = context.scene.morphwright
    row = layout.row(align=True)
    row.operator("morphwright.add_selected", text="Selected", icon="ADD")
    row.operator("morphwright.add_collection", text="Collection")
    row.operator("morphwright.add_files", text="Files...")
    if not state.examples:
        draw_paragraph(layout, context, "Add two or more shapes of one kind. Their topology may differ.")
        layout.operator("morphwright.add_demo")
        return
    row = layout.row()
    row_count = min(max(len(state.examples), 2), 6)
    row.template_list("MORPHWRIGHT_UL_examples", "", state, "examples", state, "example_index", rows=row_count)
    column = row.column(align=True)
    column.operator("morphwright.unlist_example", text="", icon="REMOVE")
    column.operator("morphwright.unlist_example", text="", icon="TRASH").everything = True
    base_name = next((item.name for item in state.examples if item.is_base and item.use), None)
    layout.label(text=f"Base: {base_name or 'chosen by Build'}", icon="SOLO_ON" if base_name else "SOLO_OFF")


REGISTRATION = Registration(
    classes=(
        MORPHWRIGHT_OT_add_selected,
        MORPHWRIGHT_OT_add_collection,
        MORPHWRIGHT_OT_add_files,
        MORPHWRIGHT_OT_unlist_example,
        MORPHWRIGHT_UL_examples,
    )
)
