"""A worker process, controlled without threads or blocking calls, so that a Blender timer can poll it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import JobError
from ..filesystem import wrap_write_errors
from ..notices import report_notice
from ..progress import Status
from ..serialisation import deserialise, read_archive, write_archive
from .call import Call
from .protocol import ARGUMENTS_FILENAME, CALL_FILENAME, OUTCOME_FILENAME, STATUS_FILENAME, SerialisedError

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")

_LOG_FILENAME = "log"
_CORE_COMMAND = (sys.executable, "-s", "-P", "-m", "core.jobs.worker")


def _build_environment() -> dict[str, str]:
    # An extension's wheels are only on Blender's `sys.path`, so pass their directories to the worker.
    specs = [find_spec(name) for name in ("numpy", "scipy", "cattrs", "PIL", "psutil")]
    library_directories = [Path(spec.origin).parents[1] for spec in specs if spec and spec.origin]
    python_path = os.pathsep.join(map(str, [Path(__file__).resolve().parents[2], *library_directories]))
    return {**os.environ, **SINGLE_THREAD_ENVIRONMENT, "PYTHONPATH": python_path}


class Worker:
    """A process that runs one function at a time: by default a core function, without importing bpy.

    Arguments and results must be values that `core.serialisation` supports, and the function's annotations give their
    types. A function with a `progress` parameter receives a callback, whose reports `pop_status` returns.

    Args:
        command: the program that serves the calls, if not `core.jobs.worker`. The work directory is appended to it.
        directory_variables: environment variables to set to the work directory.
    """

    def __init__(self, command: Sequence[str] = _CORE_COMMAND, directory_variables: Sequence[str] = ()) -> None:
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="morphwright-", ignore_cleanup_errors=True)
        self._work_directory = Path(self._temporary_directory.name)
        self._call: Call | None = None
        with (self._work_directory / _LOG_FILENAME).open("wb") as log:
            self._process = subprocess.Popen(
                [*command, str(self._work_directory)],
                env=_build_environment() | dict.fromkeys(directory_variables, str(self._work_directory)),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    def start_call(self, function: Callable[..., Any] | Call, /, **arguments: Any) -> None:
        """Start a task. A `Call` that is the same object as the previous one is not sent again."""
        with wrap_write_errors(self._work_directory.parent):
            if function is not self._call:
                self._call = function if isinstance(function, Call) else Call.from_function(function, {})
                write_archive(self._work_directory / CALL_FILENAME, self._call)
            write_archive(self._work_directory / ARGUMENTS_FILENAME, arguments)
        assert self._process.stdin
        with suppress(OSError):  # `get_result` reports a dead process.
            self._process.stdin.write(b"\n")

    @property
    def exit_code(self) -> int | None:
        """The exit code of the process, or None while it runs."""
        return self._process.poll()

    def is_done(self) -> bool:
        """Return whether the task has finished or the process has exited, so that `get_result` may be called."""
        return (self._work_directory / OUTCOME_FILENAME).exists() or self._process.poll() is not None

    def pop_status(self) -> Status | None:
        """Return the latest status, or None if there has been none since the previous call."""
        try:
            path = (self._work_directory / STATUS_FILENAME).replace(self._work_directory / "status-read")
        except OSError:
            return None
        return Status(**read_archive(path))

    def get_result(self) -> Any:
        """Return the value of the finished task, or raise its error."""
        path = self._work_directory / OUTCOME_FILENAME
        if not path.exists():
            log = (self._work_directory / _LOG_FILENAME).read_text(errors="replace")
            raise JobError.from_exit_code("a worker process", self._process.returncode, log)
        outcome = read_archive(path)
        path.unlink()
        (self._work_directory / STATUS_FILENAME).unlink(missing_ok=True)
        if "error" in outcome:
            raise SerialisedError(**outcome["error"]).to_error()
        for notice in outcome["notices"]:
            report_notice(notice)
        assert self._call
        return deserialise(self._call.type_hints["return"], outcome["value"])

    def close(self) -> None:
        """Kill the process, even during a task, and remove its work directory."""
        self._process.kill()
        self._process.communicate()
        self._temporary_directory.cleanup()
