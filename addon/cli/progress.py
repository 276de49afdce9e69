"""Progress output on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ...core.progress import ProgressCallback, Status, format_remaining_time

_TERMINAL_INTERVAL_SECONDS = 0.2
_LOG_INTERVAL_SECONDS = 30
_LINE_WIDTH = 79


@contextmanager
def show_terminal_progress() -> Iterator[ProgressCallback]:
    """Yield a throttled callback that rewrites one line in a terminal, or appends lines to a redirected stream."""
    is_terminal = sys.stderr.isatty()
    interval = _TERMINAL_INTERVAL_SECONDS if is_terminal else _LOG_INTERVAL_SECONDS
    start_time = time.monotonic()
    last_print_time = start_time
    label = ""

    def print_status(status: Status) -> None:
        nonlocal last_print_time, label
        now = time.monotonic()
        label = status.label or label
        if now - last_print_time < interval:
            return
        last_print_time = now
        line = f"{status.fraction:4.0%} {label}  {format_remaining_time(status.fraction, now - start_time)}"
        text = f"\r{line:<{_LINE_WIDTH}.{_LINE_WIDTH}}" if is_terminal else f"{line}\n"
        print(text, end="", file=sys.stderr, flush=True)

    try:
        yield print_status
    finally:
        if is_terminal and last_print_time > start_time:
            print(f"\r{' ' * _LINE_WIDTH}\r", end="", file=sys.stderr, flush=True)
