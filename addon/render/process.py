"""The parent's side of the render subprocess, which isolates engine crashes and keeps the UI responsive."""

import os
import subprocess
import sys
from collections.abc import Generator
from pathlib import Path

import bpy

from ...core.errors import InputError, JobError
from ..files import launch
from .request import ERROR_FILENAME, RenderRequest, Request, write_request

_GRAPHICS_DRIVER_KEYWORDS = ("egl", "opengl", "vulkan", "metal", "gpu")
_LOG_TAIL_LENGTH = 2000


def run_render_process(request: Request, work_directory: Path) -> Generator[None]:
    """Start the subprocess, yield while it runs, and yield once more. Closing the generator kills the subprocess."""
    write_request(work_directory, request)
    script = str(launch.__file__)
    environment = {**os.environ, **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(work_directory))}
    if bpy.app.binary_path:
        command = [bpy.app.binary_path, "--background", "--python-exit-code", "1", "--python", script]
    else:
        command = [sys.executable, "-P", script]
        profile_directory = work_directory / "profile"
        profile_directory.mkdir(exist_ok=True)
        environment["BLENDER_USER_RESOURCES"] = str(profile_directory)
    log_path = work_directory / "log"
    with log_path.open("wb") as log_file:
        process = subprocess.Popen(
            [*command, "--", "addon.render.worker", "execute_request", str(work_directory)],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,  # Only the parent receives Ctrl-C.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    try:
        while process.poll() is None:
            yield
        yield
    finally:
        process.kill()
        process.communicate()
    error_path = work_directory / ERROR_FILENAME
    if error_path.exists():
        raise InputError(f"Blender cannot render this: {error_path.read_text(encoding='utf-8')}")
    if process.returncode:
        raise _create_exit_error(request, process.returncode, log_path.read_text(encoding="utf-8", errors="replace"))


def _create_exit_error(request: Request, exit_code: int, log: str) -> Exception:
    """Return the error for a subprocess that exited with a non-zero `exit_code`."""
    if isinstance(request, RenderRequest) and _indicates_driver_failure(log):
        engine = request.image_settings.engine
        engine_name = "the scene's engine" if engine == "auto" else engine
        return InputError(
            f"{engine_name}: cannot run on this machine, which has no working graphics driver for it (on Linux, "
            "libegl1 installs one). Cycles on the CPU needs none: use --engine cycles --no-gpu"
        )
    return JobError.from_exit_code("the rendering process", exit_code, log)


def _indicates_driver_failure(log: str) -> bool:
    """Return whether `log` ends as it does without a graphics driver.

    Blender then aborts in native code, with no exception and no specific exit code, so its log is the only evidence.
    """
    log_tail = log[-_LOG_TAIL_LENGTH:].lower()
    return "Traceback" not in log and any(keyword in log_tail for keyword in _GRAPHICS_DRIVER_KEYWORDS)
