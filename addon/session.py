"""Running Blender as a library: starting it, suppressing its output, and leaving the open file unchanged."""

import atexit
import ctypes
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from .installation import format_install_instruction, is_bpy_installed

if TYPE_CHECKING:
    import bpy


def start_blender() -> None:
    """Import bpy, unless it is loaded, with an empty file and a temporary profile instead of the user's."""
    if "bpy" in sys.modules:
        return
    check_bpy_installed()
    profile_directory = tempfile.mkdtemp(prefix="morphwright-profile-")
    os.environ["BLENDER_USER_RESOURCES"] = profile_directory
    atexit.register(shutil.rmtree, profile_directory, ignore_errors=True)
    try:
        reset_session()
    except ImportError as error:
        raise InputError(f"bpy: cannot be loaded ({error}); docs/installing.md lists the libraries it needs") from error


def check_bpy_installed() -> None:
    if not is_bpy_installed():
        raise InputError(
            f"Python {sys.version_info.major}.{sys.version_info.minor}: Blender's module bpy is not installed; "
            f"{format_install_instruction()}"
        )


def reset_session() -> None:
    """Replace the open file with an empty one. Unlike `read_factory_settings`, this keeps extensions working."""
    with suppress_output():
        import bpy

        bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)


@contextmanager
def suppress_output() -> Iterator[None]:
    """Discard stdout and stderr in the block, from both Python and Blender's native code."""
    _flush_streams()
    with open(os.devnull, "w", encoding="utf-8") as null_file:  # noqa: PTH123
        saved_descriptors = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved_descriptors:
                os.dup2(null_file.fileno(), descriptor)
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                yield
        finally:
            _flush_streams()
            for descriptor, saved_descriptor in saved_descriptors.items():
                os.dup2(saved_descriptor, descriptor)
                os.close(saved_descriptor)


def _flush_streams() -> None:
    """Flush the output buffers of Python and of the C runtime."""
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)


@contextmanager
def use_temporary_data(keep: Collection[Any] = ()) -> Iterator[None]:
    """Remove the datablocks that the block creates, except those that `keep` contains when it ends.

    The items of `keep` are datablocks, or names of `bpy.data` collections such as "images".
    """
    start_blender()
    import bpy

    collection_names = {item.identifier for item in bpy.data.bl_rna.properties if item.type == "COLLECTION"}
    # Shape keys are removed with their meshes, and `all_ids` duplicates the other collections.
    collection_names -= {"shape_keys", "all_ids"}

    def collect_datablocks() -> set[bpy.types.ID]:
        return {datablock for name in collection_names.difference(keep) for datablock in getattr(bpy.data, name)}

    existing_datablocks = collect_datablocks()
    try:
        yield
    finally:
        bpy.data.batch_remove(list(collect_datablocks().difference(existing_datablocks, keep)))


@contextmanager
def use_temporary_scene(keep: Collection[Any] = ()) -> Iterator["bpy.types.Scene"]:
    """Yield a new scene as the context's scene, inside `suppress_output` and `use_temporary_data(keep)`."""
    start_blender()
    import bpy

    with suppress_output(), use_temporary_data(keep):
        scene = bpy.data.scenes.new("Morphwright")
        with override_scene(scene):
            yield scene


@contextmanager
def override_scene(scene: "bpy.types.Scene", view_layer: Any = None) -> Iterator[None]:
    """Make operators and `bpy.context` use `scene` and `view_layer` (default: its first) in the block."""
    import bpy

    view_layer = view_layer or scene.view_layers[0]
    # Some importers use the window's scene and ignore the context override.
    window = bpy.context.window
    saved_state = window and (window.scene, window.view_layer)
    if window:
        window.scene = scene
        window.view_layer = view_layer
    try:
        with bpy.context.temp_override(scene=scene, view_layer=view_layer):
            yield
    finally:
        if window and saved_state:
            window.scene, window.view_layer = saved_state
