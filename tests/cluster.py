"""A Dask scheduler and workers in separate processes, bound only to the loopback address."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def start_dask_cluster(directory, worker_count=2):
    """Yield the scheduler's address, its process and the worker processes. Each runs in a separate subdirectory."""
    processes = []

    def start_process(*arguments):
        work_directory = directory / f"dask-{len(processes)}"
        work_directory.mkdir()
        with (work_directory / "log").open("w") as log:
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK_OPTIONS]
            processes.append(subprocess.Popen(command, cwd=work_directory, stdout=log, stderr=log))

    try:
        scheduler_path = directory / "scheduler.json"
        start_process("scheduler", "--port", "0", "--scheduler-file", str(scheduler_path))
        while not (scheduler_path.exists() and scheduler_path.read_text().endswith("}")):
            assert processes[0].poll() is None, (directory / "dask-0" / "log").read_text()
            time.sleep(0.05)
        address = json.loads(scheduler_path.read_text())["address"]
        for _ in range(worker_count):
            start_process("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", ".")
        yield address, processes[0], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
