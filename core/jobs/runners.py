"""Mapping of one function over many tasks. Every runner yields the same results in the same order."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, Self

from ..arguments import require_range, validate_arguments
from ..progress import ProgressCallback, Status, ignore_progress, make_subprogress
from ..threads import use_threads
from .call import Call
from .process import Worker
from .resources import count_affordable_workers

Arguments = dict[str, Any]

_POLL_INTERVAL_SECONDS = 0.003
# Workers take about a second to start and to prepare a template, so less remaining work does not repay them.
_MIN_PARALLEL_SECONDS = 3.0


class Runner:
    """Runs tasks in this process. Subclasses run them in other processes, and must be used as context managers."""

    def map[Result](
        self,
        function: Callable[..., Result],
        shared_arguments: Arguments,
        task_arguments: Iterable[Arguments],
        task_count: int,
        progress: ProgressCallback = ignore_progress,
    ) -> Iterator[Result]:
        """Yield `function(**shared_arguments, **arguments)` for each of the `task_count` items of `task_arguments`.

        `task_arguments` is consumed lazily. `function` must be a top-level core function, as `Worker` describes.
        """
        takes_progress = "progress" in Call.from_function(function, {}).type_hints
        for index, arguments in enumerate(task_arguments):
            task_progress = make_subprogress(progress, index / task_count, (index + 1) / task_count)
            task_progress(Status(0))
            progress_argument = {"progress": task_progress} if takes_progress else {}
            yield function(**shared_arguments, **arguments, **progress_argument)

    def close(self) -> None:
        """Release the runner's processes or connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ProcessRunner(Runner):
    """Runs tasks in up to `process_count` worker processes."""

    def __init__(self, process_count: int) -> None:
        self._process_count = process_count
        self._workers: list[Worker] = []

    def map[Result](
        self,
        function: Callable[..., Result],
        shared_arguments: Arguments,
        task_arguments: Iterable[Arguments],
        task_count: int,
        progress: ProgressCallback = ignore_progress,
    ) -> Iterator[Result]:
        call = Call.from_function(function, shared_arguments)
        unstarted_tasks = enumerate(task_arguments)
        running_tasks: dict[Worker, int] = {}
        results: dict[int, Result] = {}

        def start_next_task(worker: Worker) -> None:
            if task := next(unstarted_tasks, None):
                task_index, arguments = task
                running_tasks[worker] = task_index
                worker.start_call(call, **arguments)

        while len(self._workers) < min(self._process_count, task_count):
            self._workers.append(Worker())
        for worker in self._workers[: self._process_count]:
            start_next_task(worker)
        for index in range(task_count):
            while index not in results:
                time.sleep(_POLL_INTERVAL_SECONDS)
                for worker, task_index in list(running_tasks.items()):
                    if worker.is_done():
                        results[task_index] = worker.get_result()
                        del running_tasks[worker]
                        start_next_task(worker)
                    elif task_index == index and (status := worker.pop_status()):
                        make_subprogress(progress, index / task_count, (index + 1) / task_count)(status)
            progress(Status((index + 1) / task_count))
            yield results.pop(index)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


class _WorkersNeededError(Exception):
    """Interrupts a task in this process, which a worker then runs from its start."""


class AutomaticRunner(ProcessRunner):
    """Runs tasks in this process, with threads, until their duration shows that workers would finish sooner."""

    def __init__(self) -> None:
        super().__init__(1)

    def map[Result](
        self,
        function: Callable[..., Result],
        shared_arguments: Arguments,
        task_arguments: Iterable[Arguments],
        task_count: int,
        progress: ProgressCallback = ignore_progress,
    ) -> Iterator[Result]:
        tasks = iter(task_arguments)
        start_time = time.monotonic()
        for index, arguments in enumerate(tasks):
            self._process_count = count_affordable_workers(shared_arguments | arguments)
            task_progress = make_subprogress(progress, index / task_count, (index + 1) / task_count)
            # Until the first task ends, its elapsed time is a lower bound on the duration of each.
            check_duration = partial(self._check_duration, start_time, (task_count - index - 1) / (index + 1))
            try:
                with use_threads(os.process_cpu_count() or 1):
                    (result,) = Runner.map(
                        self, function, shared_arguments, [arguments], 1, partial(check_duration, task_progress)
                    )
            except _WorkersNeededError:
                remaining_progress = make_subprogress(progress, index / task_count, 1)
                remaining_tasks = chain([arguments], tasks)
                yield from super().map(
                    function, shared_arguments, remaining_tasks, task_count - index, remaining_progress
                )
                return
            yield result

    def _check_duration(
        self, start_time: float, remaining_ratio: float, progress: ProgressCallback, status: Status
    ) -> None:
        """Report `status`, unless the remaining tasks, which take `remaining_ratio` times as long, need workers."""
        remaining_seconds = (time.monotonic() - start_time) * remaining_ratio
        is_worthwhile = remaining_seconds > (0 if self._workers else _MIN_PARALLEL_SECONDS)
        if is_worthwhile and self._process_count > 1:
            raise _WorkersNeededError
        progress(status)


@validate_arguments(jobs=require_range(1))
def local_runner(jobs: int | None) -> Runner:
    """Return a runner that uses `jobs` processes on this machine or, for None, as many as are useful and fit."""
    if jobs is None:
        return AutomaticRunner()
    return ProcessRunner(jobs) if jobs > 1 else Runner()
