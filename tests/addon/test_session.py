import subprocess
import sys

import pytest

pytest.importorskip("bpy")

STARTUP_SCRIPTS = {
    "library": "from morphwright.addon.session import start_blender; start_blender(); import bpy",
    "operators": "import bpy, morphwright; morphwright.register()",
}
EXIT_WITH_BPY_REFERENCE = """
import atexit, threading, time
threading.Thread(target=lambda module: time.sleep(600), args=[bpy], daemon=True).start()
atexit.register(print, "atexit ran")
raise SystemExit(3)
"""


@pytest.mark.parametrize("entry_point", STARTUP_SCRIPTS)
def test_exit_code_is_preserved_while_a_thread_references_bpy(entry_point):
    process = subprocess.run(
        [sys.executable, "-c", STARTUP_SCRIPTS[entry_point] + EXIT_WITH_BPY_REFERENCE],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert process.returncode == 3 and "atexit ran" in process.stdout, process.stderr
