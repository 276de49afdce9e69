"""Print the path of a CPython interpreter of the given version, and download one through uv if none is installed.

    python scripts/find_python.py 3.13

This runs before the virtual environment exists, so it uses only the standard library of Python 3.9.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

IS_WINDOWS = sys.platform == "win32"
EXECUTABLE_SUFFIX = ".exe" if IS_WINDOWS else ""
PROBE_TIMEOUT_SECONDS = 30
# Prints the path behind any shim or virtual environment. Free-threaded builds cannot load bpy's wheel.
PROBE_SCRIPT = """
import sys, sysconfig
is_standard_build = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
if is_standard_build and "%d.%d" % sys.version_info[:2] == sys.argv[1]:
    sys.stdout.buffer.write(sys._base_executable.encode(sys.getfilesystemencoding(), "surrogateescape"))
"""


class DownloadError(Exception):
    """uv could not be installed, or could not provide the interpreter."""


def probe_interpreter(command: list[str], version: str) -> Path | None:
    """Return the executable that `command` starts, or None unless it is a working CPython `version`."""
    try:
        process = subprocess.run(
            [*command, "-I", "-c", PROBE_SCRIPT, version],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PROBE_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return Path(os.fsdecode(process.stdout)) if process.stdout else None


def list_pyenv_interpreters(version: str) -> list[Path]:
    """Return pyenv's interpreters for `version`, newest first. Their shims work only while that version is active."""
    default_root = Path("~/.pyenv/pyenv-win" if IS_WINDOWS else "~/.pyenv").expanduser()
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or default_root)
    directories = sorted(
        (pyenv_root / "versions").glob(f"{version}*"),
        key=lambda directory: [int(digits) for digits in re.findall(r"\d+", directory.name)],
        reverse=True,
    )
    return [directory / ("python.exe" if IS_WINDOWS else "bin/python") for directory in directories]


def iterate_candidate_commands(version: str) -> Iterator[list[str]]:
    """Yield the commands that may start Python `version`, in order of preference."""
    for name in (f"python{version}", "python3", "python"):
        # Try every directory, because a failing shim can shadow a working interpreter.
        for directory in os.get_exec_path():
            yield [str(Path(directory, name + EXECUTABLE_SUFFIX).absolute())]
    if IS_WINDOWS:
        yield ["py", f"-{version}"]
    for path in list_pyenv_interpreters(version):
        yield [str(path)]


def find_installed_interpreter(version: str) -> Path | None:
    """Return the first installed interpreter of `version`, or None."""
    for command in iterate_candidate_commands(version):
        interpreter = probe_interpreter(command, version)
        if interpreter:
            return interpreter
    return None


def run_download_step(description: str, *command: str | Path) -> str:
    """Run `command` and return its stdout. On failure, raise `DownloadError` with the last line of its output."""
    try:
        process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        raise DownloadError(f"{description} failed ({error})") from error
    if process.returncode:
        lines = (process.stderr.strip() or process.stdout.strip() or f"exit code {process.returncode}").splitlines()
        raise DownloadError(f"{description} failed ({lines[-1].strip()})")
    return process.stdout.strip()


def install_uv(environment_directory: Path) -> Path:
    """Install uv from the package index into a new virtual environment, and return its executable."""
    scripts_directory = environment_directory / ("Scripts" if IS_WINDOWS else "bin")
    python = scripts_directory / f"python{EXECUTABLE_SUFFIX}"
    run_download_step("creating an environment for uv", sys.executable, "-m", "venv", environment_directory)
    run_download_step("installing uv", python, "-m", "pip", "install", "--disable-pip-version-check", "uv")
    return scripts_directory / f"uv{EXECUTABLE_SUFFIX}"


def download_interpreter(version: str) -> Path:
    """Return uv's interpreter of `version`. uv stores it in its data directory, so it outlives a temporary uv."""
    # Leave the user's PATH directories and the Windows registry unchanged.
    os.environ.update(UV_PYTHON_INSTALL_BIN="0", UV_PYTHON_INSTALL_REGISTRY="0")
    with tempfile.TemporaryDirectory(prefix="morphwright-uv-") as temporary_directory:
        uv = shutil.which("uv") or install_uv(Path(temporary_directory))
        run_download_step("downloading it with uv", uv, "python", "install", version)
        return Path(run_download_step("locating uv's copy", uv, "python", "find", "--system", version))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("version", help="major and minor version, such as 3.13")
    version = parser.parse_args().version
    try:
        interpreter = find_installed_interpreter(version) or download_interpreter(version)
    except DownloadError as error:
        parser.exit(2, f"Python {version}: not found, and {error}. Install it, and add it to PATH\n")
    sys.stdout.buffer.write(os.fsencode(interpreter) + b"\n")


if __name__ == "__main__":
    main()
