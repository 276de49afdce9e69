"""Morphwright's exception classes. Their messages are single lines for the user."""

from typing import Self


class MorphwrightError(Exception):
    """An expected failure, which is reported by its message without a traceback."""


class InputError(MorphwrightError, ValueError):
    """Invalid input. The message has the form "<file or object>: <cause>"."""


class JobError(MorphwrightError):
    """A worker process died or failed."""

    @classmethod
    def from_exit_code(cls, process_name: str, exit_code: int, log: str) -> Self:
        """Return the error for a process that exited without a result, quoting the last line of its `log`."""
        last_log_line = log.strip().rpartition("\n")[2]
        return cls(f"{process_name} died with code {exit_code}: {last_log_line or 'it may have run out of memory'}")


class Cancelled(MorphwrightError):
    """Raised by a progress callback to cancel the operation that called it."""


USER_ERRORS = (MorphwrightError, OSError, MemoryError)
"""The errors that are reported in one line. Any other is a bug, and keeps its traceback."""


def format_error(error: Exception) -> str:
    """Return the one-line message for an instance of `USER_ERRORS`."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return "ran out of memory" if isinstance(error, MemoryError) else str(error)
