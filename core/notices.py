"""One-line messages about an operation that succeeds, such as what it set aside or could not keep."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_handler: ContextVar[Callable[[str], None]] = ContextVar("handler", default=logging.getLogger("morphwright").warning)


def report_notice(message: str) -> None:
    """Report `message`, of the form "<file or object>: <text>". Outside `collect_notices`, it is a logged warning."""
    _handler.get()(message)


@contextmanager
def collect_notices() -> Iterator[dict[str, None]]:
    """Yield an ordered set that receives the notices of the block."""
    notices: dict[str, None] = {}
    token = _handler.set(notices.setdefault)
    try:
        yield notices
    finally:
        _handler.reset(token)
