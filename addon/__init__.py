"""The user-facing layer: Blender's scene data, file I/O, rendering, panels and the command line.

The command line imports this package without Blender, so this module imports bpy only inside functions.
"""

from typing import Any

_cli_command_handles: list[Any] = []


def register() -> None:
    import bpy

    from . import ui

    ui.register()
    _cli_command_handles.append(bpy.utils.register_cli_command("morphwright", _run_command))


def unregister() -> None:
    import bpy

    from . import ui

    while _cli_command_handles:
        bpy.utils.unregister_cli_command(_cli_command_handles.pop())
    ui.unregister()


def _run_command(arguments: list[str]) -> int:
    from .cli import run_cli
    from .session import reset_session

    reset_session()
    return run_cli(arguments)
