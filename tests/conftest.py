import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

# These must be set before bpy and numpy load: a temporary Blender profile, and one thread per test process.
os.environ["BLENDER_USER_RESOURCES"] = tempfile.mkdtemp(prefix="morphwright-tests-")
atexit.register(shutil.rmtree, os.environ["BLENDER_USER_RESOURCES"], ignore_errors=True)
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def use_one_core():
    """The tests occupy every core, so commands start workers only when asked to.

    This is a fixture because `pytest -n auto` reads the same variable at its start.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHON_CPU_COUNT", "1")
        patch.setattr(os, "process_cpu_count", lambda: 1)
        yield


@pytest.fixture(scope="session")
def dataset_directory():
    """The directory of public benchmark suites that MORPHWRIGHT_DATA names."""
    directory = os.environ.get("MORPHWRIGHT_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("MORPHWRIGHT_DATA does not name the directory of public benchmark suites")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def executable_path():
    """The path of the installed console script."""
    return shutil.which("morphwright", path=Path(sys.executable).parent)


@pytest.fixture(scope="session")
def run_executable(executable_path):
    """A function that runs the console script in a subprocess, asserts the exit `code`, and returns the result."""

    def run_command(*arguments, code=0, cwd=None):
        command = [executable_path, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)
        assert result.returncode == code, result.stdout + result.stderr
        if code == 2:
            assert len(result.stderr.splitlines()) == 1, result.stderr
        return result

    return run_command


@pytest.fixture
def run_cli(capfd):
    """A function that runs a command in this process, which is faster, asserts success, and returns its stdout."""
    from morphwright.addon import cli

    def run_command(*arguments):
        exit_code = cli.run_cli(list(map(str, arguments)))
        captured = capfd.readouterr()
        assert exit_code == 0, captured.err
        return captured.out

    return run_command


@pytest.fixture
def run_expecting_error(capfd, tmp_path):
    """A function that runs a command in this process and returns its stderr.

    It asserts exit code 2, a one-line message, empty stdout, and that `tmp_path` is unchanged.
    """
    from morphwright.addon import cli

    def snapshot_files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def run_command(*arguments):
        files_before = snapshot_files()
        exit_code = cli.run_cli(list(map(str, arguments)))
        captured = capfd.readouterr()
        assert (exit_code, len(captured.err.splitlines()), captured.out) == (2, 1, ""), captured
        assert snapshot_files() == files_before
        return captured.err

    return run_command


@pytest.fixture
def blender():
    """The module bpy, with an empty file open."""
    import bpy

    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    return bpy


@pytest.fixture
def addon(blender):
    """The module bpy, with an empty file open and Morphwright enabled."""
    from morphwright import register, unregister

    register()
    yield blender
    unregister()
