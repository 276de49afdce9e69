"""The file browser, and resolution of the paths that it returns."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import BoolProperty, CollectionProperty, StringProperty

# Each of these dictionaries holds `define_properties` arguments that the file browser reads or sets.
INPUT_FILE_PROPERTIES = {"filepath": StringProperty(subtype="FILE_PATH")}
OUTPUT_FILE_PROPERTIES = {**INPUT_FILE_PROPERTIES, "check_existing": BoolProperty(default=True, options={"HIDDEN"})}
DIRECTORY_PROPERTIES = {"directory": StringProperty(subtype="DIR_PATH")}
MULTI_FILE_PROPERTIES = {
    "files": CollectionProperty(type=bpy.types.OperatorFileListElement, options={"HIDDEN", "SKIP_SAVE"}),
    "filter_glob": StringProperty(options={"HIDDEN"}),
}


def open_file_browser(operator: Any, context: Any, default_filepath: str = "") -> set[Any]:
    """Open the file browser from `operator.invoke`. Blender calls `operator.execute` on confirmation."""
    if default_filepath:
        operator.filepath = default_filepath
    context.window_manager.fileselect_add(operator)
    return {"RUNNING_MODAL"}


def resolve_user_path(blender_path: str) -> Path:
    """Return `blender_path` as an absolute path. While the .blend file is unsaved, // is the home directory."""
    base_directory = None if bpy.data.is_saved else str(Path.home())
    return Path(bpy.path.abspath(blender_path, start=base_directory)).absolute()
