"""Task execution on a Dask cluster. All data goes over Dask's connections, so no shared filesystem is needed."""

import asyncio
import io
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from itertools import islice
from typing import Any

from ..arguments import require_range, validate_arguments
from ..errors import InputError, JobError, MorphwrightError
from ..progress import ProgressCallback, Status, ignore_progress
from ..serialisation import deserialise, read_archive, write_archive
from .call import Call, CallExecutor
from .runners import Arguments, Runner

_POLL_INTERVAL_SECONDS = 0.005
# The longest wait for a task between progress reports.
_WAIT_TIMEOUT_SECONDS = 0.5
# Enough submitted tasks to keep every thread busy while a slow task blocks the ordered results.
_TASKS_PER_THREAD = 4
_CLIENT_LOGGERS = tuple(map(logging.getLogger, ("distributed.batched", "distributed.client", "distributed.core")))


class _ThreadState(threading.local):
    """The executor of one Dask worker thread, and the id of the call that it has loaded."""

    def __init__(self) -> None:
        self.executor = CallExecutor()
        self.call_id: str | None = None


_thread_state = _ThreadState()


class ClusterRunner(Runner):
    """Runs tasks on the workers of the Dask scheduler at `address`. Workers may join and leave at any time."""

    @validate_arguments(timeout=require_range(0))
    def __init__(self, address: str, timeout: float = 10) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(f"{address}: a cluster requires Dask; install the pip extra [cluster]") from None
        if not address.strip():  # Dask would start a local cluster.
            raise InputError("the scheduler's address is empty")
        self._address = address
        try:
            # A `Client` that fails to connect leaks a thread. The caller's thread may have a running event loop.
            with ThreadPoolExecutor(1) as executor:
                executor.submit(asyncio.run, _check_connection(address, timeout)).result()
            self._client = Client(address, timeout=timeout, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"{address}: no Dask scheduler responds at this address ({error})") from error
        except ImportError as error:  # `Client` raises it if the scheduler's package versions are incompatible.
            raise JobError(f"{address}: the scheduler rejects this machine's package versions ({error})") from error
        for logger in _CLIENT_LOGGERS:
            logger.addFilter(self._should_log)

    def _should_log(self, record: logging.LogRecord) -> bool:
        """Drop Dask's tracebacks of a lost connection, which `map` reports as a `JobError`."""
        is_connection_error = record.exc_info and isinstance(record.exc_info[1], OSError)
        return self._client.status == "running" and not is_connection_error

    def map[Result](
        self,
        function: Callable[..., Result],
        shared_arguments: Arguments,
        task_arguments: Iterable[Arguments],
        task_count: int,
        progress: ProgressCallback = ignore_progress,
    ) -> Iterator[Result]:
        call = Call.from_function(function, shared_arguments)
        call_id = f"{call.function_name}-{uuid.uuid4().hex}"
        client_version = version("morphwright")
        unsubmitted_tasks = enumerate(task_arguments)
        # Unlike scattered data, a task's result can be recomputed by the scheduler after its worker dies.
        call_future = self._submit_task(f"shared-{call_id}", 0, bytes, _serialise_to_bytes(call))
        futures: list[Any] = []
        try:
            for index in range(task_count):
                while True:
                    with self._wrap_cluster_errors():
                        thread_count = sum(self._client.nthreads().values())
                    progress(Status(index / task_count, "" if thread_count else "Waiting for a Dask worker"))
                    free_slot_count = max(0, _TASKS_PER_THREAD * max(thread_count, 1) - len(futures))
                    for task_index, arguments in islice(unsubmitted_tasks, free_slot_count):
                        key = f"{call_id}-{task_index}"
                        payload = call_id, client_version, call_future, _serialise_to_bytes(arguments)
                        futures.append(self._submit_task(key, task_index, run_serialised_task, *payload))
                    if _wait_for_future(futures[0]):
                        break
                with self._wrap_cluster_errors(f"example {index + 1}"):
                    serialised_result = futures[0].result()
                del futures[0]
                progress(Status((index + 1) / task_count))
                yield deserialise(call.type_hints["return"], _read_tree(serialised_result))
        finally:
            # Dask runs a task for as long as its future is referenced, and a traceback can hold that reference.
            for future in (*futures, call_future):
                future.release()

    def _submit_task(self, key: str, task_index: int, function: Callable[..., bytes], *arguments: Any) -> Any:
        import dask

        # Dask would warn about each large scan, and advise reading it on the worker, which needs a shared filesystem.
        no_size_warning = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
        with self._wrap_cluster_errors(), dask.config.set(no_size_warning):
            # Dask counts a worker's death against every task queued on it, and by default runs those in any order.
            # With priorities in index order, the first task that it abandons is the one that killed the workers.
            return self._client.submit(function, *arguments, key=key, priority=-task_index)

    @contextmanager
    def _wrap_cluster_errors(self, task_name: str = "a task") -> Iterator[None]:
        """Convert any error other than a `MorphwrightError` to `JobError`."""
        from distributed import KilledWorker

        try:
            yield
        except MorphwrightError:
            raise
        except KilledWorker as error:
            raise JobError(f"{task_name}: its workers died repeatedly; they may have run out of memory") from error
        except Exception as error:
            is_connected = self._client.status == "running"
            cause = f"the cluster failed: {error!r}" if is_connected else "the connection to the scheduler was lost"
            raise JobError(f"{self._address}: {cause}") from error

    def close(self) -> None:
        self._client.close()
        for logger in _CLIENT_LOGGERS:
            logger.removeFilter(self._should_log)


def _wait_for_future(future: Any) -> bool:
    """Return whether `future` completes within `_WAIT_TIMEOUT_SECONDS`.

    The timeout of `Future.result` would also abort the download, so a large result would never arrive.
    """
    deadline = time.monotonic() + _WAIT_TIMEOUT_SECONDS
    while not future.done() and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
    return future.done()


async def _check_connection(address: str, timeout: float) -> None:
    from distributed import Security
    from distributed.comm import connect

    connection = await connect(address, timeout, **Security().get_connection_args("client"))
    await connection.close()


def run_serialised_task(
    call_id: str, client_version: str, serialised_call: bytes, serialised_arguments: bytes
) -> bytes:
    """Run one task on a Dask worker. Each thread keeps its last call, with the caches of the shared arguments."""
    if _thread_state.call_id != call_id:
        worker_version = version("morphwright")
        if worker_version != client_version:
            raise JobError(
                f"a Dask worker: expected Morphwright {client_version}, got {worker_version}; "
                "install the same version on every machine"
            )
        _thread_state.executor.load_call(_read_tree(serialised_call))
        _thread_state.call_id = call_id
    return _serialise_to_bytes(_thread_state.executor.run_call(_read_tree(serialised_arguments), ignore_progress))


def _serialise_to_bytes(value: Any) -> bytes:
    stream = io.BytesIO()
    write_archive(stream, value)
    return stream.getvalue()


def _read_tree(data: bytes) -> Any:
    return read_archive(io.BytesIO(data))
