"""The entry point of a worker process: `python -m core.jobs.worker WORK_DIRECTORY`.

Each newline on standard input requests a run of the call in the work directory. The process exits when that input
closes, so it never outlives its parent.
"""

import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import JobError, MorphwrightError
from ..filesystem import wrap_write_errors
from ..notices import collect_notices
from ..progress import Status
from ..serialisation import read_archive, write_archive
from .call import CallExecutor
from .parent import listen_to_parent
from .protocol import ARGUMENTS_FILENAME, CALL_FILENAME, OUTCOME_FILENAME, STATUS_FILENAME, SerialisedError

_MIN_STATUS_INTERVAL_SECONDS = 0.1


def _write_atomically(path: Path, value: Any) -> None:
    temporary_path = path.with_suffix(".part")
    write_archive(temporary_path, value)
    temporary_path.replace(path)


def serve_requests(work_directory: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    requests = listen_to_parent(work_directory)
    executor = CallExecutor()
    call_path = work_directory / CALL_FILENAME
    last_status_time = 0.0

    def report_status(status: Status) -> None:
        nonlocal last_status_time
        if time.monotonic() - last_status_time > _MIN_STATUS_INTERVAL_SECONDS:
            last_status_time = time.monotonic()
            with suppress(PermissionError):  # Raised on Windows while the parent reads the previous status.
                _write_atomically(work_directory / STATUS_FILENAME, status)

    while True:
        requests.get()
        try:
            if call_path.exists():
                executor.load_call(read_archive(call_path))
                call_path.unlink()
            with collect_notices() as notices:
                value = executor.run_call(read_archive(work_directory / ARGUMENTS_FILENAME), report_status)
            outcome = {"value": value, "notices": list(notices)}
        except MorphwrightError as error:
            outcome = {"error": SerialisedError.from_error(error)}
        except MemoryError:
            outcome = {"error": SerialisedError.from_error(JobError("a worker process ran out of memory"))}
        except Exception as error:
            traceback.print_exc()
            outcome = {"error": SerialisedError.from_error(JobError(f"a worker process failed: {error!r}"))}
        try:
            with wrap_write_errors(work_directory.parent):
                _write_atomically(work_directory / OUTCOME_FILENAME, outcome)
        except MorphwrightError as error:  # This replaces the partial file, so it fits on a full disk.
            _write_atomically(work_directory / OUTCOME_FILENAME, {"error": SerialisedError.from_error(error)})


if __name__ == "__main__":
    serve_requests(Path(sys.argv[1]))
