"""The number of threads that a library call may use, where that does not change its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_thread_count = ContextVar("thread_count", default=1)


def get_thread_count() -> int:
    return _thread_count.get()


@contextmanager
def use_threads(thread_count: int) -> Iterator[None]:
    """Let the calls in the block use `thread_count` threads."""
    token = _thread_count.set(thread_count)
    try:
        yield
    finally:
        _thread_count.reset(token)
