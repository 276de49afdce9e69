"""How many worker processes this machine's cores and memory allow."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ..serialisation import serialise

# The peak memory of a worker is at most this, plus this many times the size of a task's arrays.
_BASE_WORKER_BYTES = 300_000_000
_WORKER_BYTES_PER_ARGUMENT_BYTE = 40
# The limit of a Linux container. It holds "max" if there is none.
_CONTAINER_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")


def count_affordable_workers(arguments: dict[str, Any]) -> int:
    """Return one worker for each core, or as many as fit in memory when each runs a task with these `arguments`."""
    available_bytes = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        available_bytes = min(available_bytes, int(_CONTAINER_LIMIT_PATH.read_bytes()))
    argument_bytes = sum(array.nbytes for array in serialise(arguments)[1].values())
    worker_bytes = _BASE_WORKER_BYTES + _WORKER_BYTES_PER_ARGUMENT_BYTE * argument_bytes
    return min(os.process_cpu_count() or 1, available_bytes // worker_bytes)
