"""Progress reporting and cancellation for long-running functions."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from .arrays import Array
else:
    Array = Any  # The command line imports this module even for commands that must not load numpy.


@dataclass(frozen=True)
class Status:
    """A progress report. `fraction` runs from 0 to 1.

    During registration, `preview_vertices` (V, 3) is the deformed template in the frame of the target `target_name`.
    """

    fraction: float
    label: str = ""
    target_name: str = ""
    preview_vertices: Array | None = None


class ProgressCallback(Protocol):
    """Called at each step of an operation. It cancels the operation by raising `Cancelled`."""

    def __call__(self, status: Status, /) -> None: ...


def ignore_progress(status: Status, /) -> None:
    """Do nothing. This is the default `ProgressCallback`."""


def make_subprogress(progress: ProgressCallback, start: float, end: float, label: str = "") -> ProgressCallback:
    """Return a callback that maps fractions to `start`..`end` of `progress`. A non-empty `label` replaces labels."""
    return lambda status: progress(
        replace(status, fraction=start + (end - start) * status.fraction, label=label or status.label)
    )


def format_remaining_time(fraction: float, elapsed_seconds: float) -> str:
    """Return an estimate such as "2 min left", or "" if `fraction` or `elapsed_seconds` is too small to extrapolate."""
    if fraction < 0.02 or elapsed_seconds < 1:
        return ""
    seconds = elapsed_seconds * (1 - fraction) / fraction
    return f"{seconds:.0f} s left" if seconds < 100 else f"{seconds / 60:.0f} min left"
