"""The import process: a second Blender that reads files, so that a crash on a corrupt one does not end this process.

It starts on first use, and serves all later files. Importing this module does not import bpy.
"""

import atexit
import os
import sys
import threading
import time
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from typing import Any

from ...core.arrays import Array
from ...core.errors import InputError, JobError, MorphwrightError
from ...core.filesystem import collect_inputs, track_inputs
from ...core.formats.errors import wrap_read_errors
from ...core.geometry.mesh import Mesh
from ...core.jobs.call import Call
from ...core.jobs.process import Worker
from ...core.models.model import MorphableModel
from ...core.serialisation import deserialise
from ..session import check_bpy_installed, reset_session, start_blender
from . import launch

_POLL_INTERVAL_SECONDS = 0.002
# A corrupt file can also put Blender in an endless loop.
_BASE_TIMEOUT_SECONDS = 300
_TIMEOUT_SECONDS_PER_BYTE = 2e-6
# How long an unused import process is kept, if Blender has a window.
_IDLE_SECONDS = 30
# Still running, a Python error, and SIGKILL, which is how the system reclaims memory.
_NON_CRASH_EXIT_CODES = (None, 0, 1, -9)
_BLENDER_OPTIONS = ("--background", "--factory-startup", "--disable-autoexec", "--disable-crash-handler")
# The process must not touch the user's profile, or leave temporary files when it is killed.
_DIRECTORY_VARIABLES = ("BLENDER_USER_RESOURCES", "TMPDIR", "TEMP", "TMP")

_lock = threading.RLock()
# By process ID, since a forked process must not use the worker of its parent.
_workers: dict[int, Worker] = {}
# The material names of each file that was imported without a crash, by `_get_file_version`.
_verified_files: dict[tuple[Any, ...], list[str]] = {}


def import_mesh(path: Path, *, at_rest: bool, needs_colours: bool) -> Mesh:
    version = _get_file_version(path)
    tree, material_names = _run_task("read_mesh", path, at_rest, needs_colours)
    if material_names is not None:
        _verified_files[version] = material_names
    return deserialise(Mesh, tree)


def import_model(path: Path) -> MorphableModel:
    version = _get_file_version(path)
    tree, _verified_files[version] = _run_task("read_model", path)
    return deserialise(MorphableModel, tree)


def contains_model(path: Path) -> bool:
    """Return whether `path` is a readable `.blend` that stores a model."""
    try:
        return path.suffix.lower() == ".blend" and _run_task("contains_model", path)
    except InputError:  # Reading the file as an input reports the cause.
        return False


def read_import_rotation(path: Path) -> Array:
    """Return the (3, 3) matrix from the frame of `path` to that of its imported objects."""
    return _run_task("read_import_rotation", path)


def verify_import(path: Path) -> list[str]:
    """Raise `InputError` unless Blender can import `path`. Return the names that its materials have in the file."""
    version = _get_file_version(path)
    if version not in _verified_files:
        _verified_files[version] = _run_task("list_materials", path)
    return _verified_files[version]


def _get_file_version(path: Path) -> tuple[Any, ...]:
    check_bpy_installed()
    with wrap_read_errors(path):
        status = path.stat()
    return path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _run_task(function_name: str, path: Path, *arguments: Any) -> Any:
    """Return the serialised result of a function of `import_tasks`."""
    timeout = _BASE_TIMEOUT_SECONDS + _TIMEOUT_SECONDS_PER_BYTE * _get_file_version(path)[1]
    request = {"function_name": function_name, "directory": Path.cwd(), "path": path, "arguments": arguments}
    with _lock:
        # An earlier file may have corrupted the memory of a running process, so only a new one's crash counts.
        worker = _workers.get(os.getpid())
        if not worker or worker.exit_code is not None or (result := _call_worker(timeout, **request)) is None:
            _start_import_process()
            result = _call_worker(timeout, **request)
        _schedule_idle_stop()
    if result is None:
        raise InputError(f"{path}: is truncated or corrupt: Blender crashed while reading it")
    value, side_files = result
    track_inputs(map(Path, side_files))
    return value


def _start_import_process() -> None:
    stop_import_process()
    script = str(launch.__file__)
    binary_path = "bpy" in sys.modules and sys.modules["bpy"].app.binary_path
    command = [sys.executable, "-P", script]
    if binary_path:
        command = [binary_path, *_BLENDER_OPTIONS, "--python-use-system-env", "--python", script]
    worker = Worker([*command, "--", "addon.files.import_process", "serve_imports"], _DIRECTORY_VARIABLES)
    _workers[os.getpid()] = worker
    try:
        worker.start_call(_make_call("load_blender"))
        _wait_until_done(worker, _BASE_TIMEOUT_SECONDS)
        worker.get_result()
    except BaseException:
        stop_import_process()
        raise


def _call_worker(timeout: float, **request: Any) -> Any:
    """Return the result of `execute_task`, or None if the process crashed."""
    worker = _workers[os.getpid()]
    try:
        worker.start_call(_make_call("execute_task"), **request)
        if not _wait_until_done(worker, timeout):
            stop_import_process()
            raise InputError(f"{request['path']}: may be corrupt: Blender did not read it in {timeout:.0f} seconds")
        return worker.get_result()
    except InputError:
        raise
    except BaseException as error:
        exit_code = worker.exit_code
        stop_import_process()
        if isinstance(error, JobError) and exit_code not in _NON_CRASH_EXIT_CODES:
            return None
        raise


def _make_call(function_name: str) -> Call:
    return Call("..addon.files.import_process", function_name, {})


def _wait_until_done(worker: Worker, timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while not worker.is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_INTERVAL_SECONDS)
    return True


def _schedule_idle_stop() -> None:
    bpy = sys.modules.get("bpy")
    if bpy and not bpy.app.background:
        if bpy.app.timers.is_registered(stop_import_process):
            bpy.app.timers.unregister(stop_import_process)
        bpy.app.timers.register(stop_import_process, first_interval=_IDLE_SECONDS, persistent=True)


@atexit.register
def stop_import_process() -> None:
    if worker := _workers.pop(os.getpid(), None):
        worker.close()


# The remaining functions run in the import process.


def serve_imports(work_directory: Path) -> None:
    from ...core.jobs.worker import serve_requests

    # Windows cannot remove a directory that is the working directory of a process.
    os.chdir(work_directory.parent)
    serve_requests(work_directory)


def load_blender() -> None:
    start_blender()
    reset_session()


def execute_task(function_name: str, directory: Path, path: Path, arguments: list[Any]) -> Any:
    """Call a function of `import_tasks` in the working `directory`. Return its result and its side files."""
    function = getattr(import_module(".import_tasks", __package__), function_name)
    try:
        with chdir(directory), collect_inputs() as side_files:
            return function(path, *arguments), list(side_files.values())
    except (MorphwrightError, MemoryError):
        raise
    except Exception as error:  # Corrupt data, such as an index or a name, can fail any statement.
        raise InputError(f"{path}: is corrupt, or has data that cannot be read ({error!r:.150})") from error
