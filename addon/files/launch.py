"""The entry point of a subprocess, for Python with bpy or for Blender: `launch.py -- MODULE FUNCTION WORK_DIRECTORY`.

It imports the package by path, since an extension's module name exists only where the extension is enabled.
"""

import importlib
import importlib.util
import sys
from pathlib import Path

_PACKAGE_NAME = "morphwright_subprocess"


def main() -> None:
    module_name, function_name, work_directory = sys.argv[-3:]
    spec = importlib.util.spec_from_file_location(_PACKAGE_NAME, Path(__file__).parents[2] / "__init__.py")
    assert spec
    sys.modules[_PACKAGE_NAME] = importlib.util.module_from_spec(spec)
    getattr(importlib.import_module(f"{_PACKAGE_NAME}.{module_name}"), function_name)(Path(work_directory))


if __name__ == "__main__":
    main()
