"""What the import and the export through Blender's operators share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy

from ...core.errors import InputError

IDENTITY_AXES = {"forward_axis": "Y", "up_axis": "Z"}


def check_usd_support(path: Path) -> None:
    build_options: Any = bpy.app.build_options
    if not build_options.usd:
        raise InputError(f"{path}: this Blender was built without USD")


def run_operator(operator: Callable[..., Any], path: Path, **options: Any) -> None:
    """Run an import or export operator on `path`, and raise `RuntimeError` unless it finishes.

    Blender passes each exception of a Python operator to `sys.excepthook`, and raises `RuntimeError` instead.
    `KeyboardInterrupt` and `MemoryError` are re-raised, as the file does not cause them.
    """
    exception_types: list[type[BaseException]] = []
    saved_hook = sys.excepthook
    sys.excepthook = lambda exception_type, *_: exception_types.append(exception_type)
    try:
        result = operator(filepath=str(path.absolute()), **options)
    except RuntimeError as error:
        for fatal_type in (KeyboardInterrupt, MemoryError):
            if any(issubclass(exception_type, fatal_type) for exception_type in exception_types):
                raise fatal_type from error
        raise
    finally:
        sys.excepthook = saved_hook
    if result != {"FINISHED"}:
        raise RuntimeError("Blender cancelled the operation")
