"""The child's end of the pipe from its parent process."""

import os
import shutil
import threading
from pathlib import Path
from queue import SimpleQueue


def listen_to_parent(work_directory: Path) -> SimpleQueue[bytes]:
    """Return a queue of the bytes of standard input. At end of file, remove `work_directory` and exit the process."""
    # On Windows, importing numpy or scipy hangs while a thread blocks on standard input, so read from a duplicate.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests = SimpleQueue[bytes]()

    def read_requests() -> None:
        while request := os.read(pipe, 1):
            requests.put(request)
        shutil.rmtree(work_directory, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=read_requests, daemon=True).start()
    return requests
