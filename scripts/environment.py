"""Run a command in the project's virtual environment, which is first created or updated if necessary.

scripts/run and scripts/run.cmd start this with any Python, so it uses only the standard library of Python 3.9.

Environment variables:
    PYTHON  The interpreter of a new environment: a version such as 3.15, a command or a path.
            Default: the version in .python-version.
    VENV    The directory of the environment. Default: .venv in the checkout.
"""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[1]
PYPROJECT_PATH = ROOT / "pyproject.toml"
# The only Python version that bpy is built for.
BPY_PYTHON_VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
# A copy of pyproject.toml, written into the environment after a successful installation.
STAMP_NAME = "installed-pyproject.toml"
# The libraries that bpy links to, and EGL for the Workbench and EEVEE engines.
BPY_DEBIAN_PACKAGES = (
    "libgl1",
    "libegl1",
    "libx11-6",
    "libxext6",
    "libxfixes3",
    "libxi6",
    "libxrender1",
    "libxkbcommon0",
    "libsm6",
    "libice6",
)


def exit_with_error(message: str, exit_code: int = 2) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(exit_code)


def run_setup_command(*command: str | Path) -> None:
    """Run `command` with its output on stderr, so that stdout carries only the user's command. Exit on failure."""
    try:
        exit_code = subprocess.call(command, stdout=sys.stderr)
    except OSError as error:
        exit_with_error(f"{command[0]}: cannot be run ({error.strerror})")
    if exit_code:
        exit_with_error(f"{' '.join(map(str, command))}: failed with exit code {exit_code}")


def capture_output(*command: str | Path) -> str:
    """Return the stdout of `command`, or "" if it cannot be run or fails."""
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def get_python_version(python: str | Path) -> str:
    """Return the "major.minor" version of `python`, or "" if it does not run."""
    return capture_output(python, "-c", "import sys; print('%d.%d' % sys.version_info[:2])")


def get_environment_python(environment_directory: Path) -> Path:
    return environment_directory / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def install_debian_packages(packages: Sequence[str]) -> None:
    """Install those of `packages` that are missing. Do nothing on a system without apt."""
    if not shutil.which("apt-get"):
        return
    missing_packages = [
        package
        for package in packages
        if "ok installed" not in capture_output("dpkg-query", "--show", "--showformat=${Status}", package)
    ]
    if not missing_packages:
        return
    print(f"Installing system packages: {' '.join(missing_packages)}", file=sys.stderr)
    sudo = ["sudo"] if os.geteuid() else []
    apt_get = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    run_setup_command(*apt_get, "update")
    run_setup_command(*apt_get, "install", "--yes", "--no-install-recommends", *missing_packages)


def select_interpreter() -> str:
    """Return the interpreter that PYTHON specifies, by default one of `BPY_PYTHON_VERSION`."""
    specification = os.environ.get("PYTHON") or BPY_PYTHON_VERSION
    if not re.fullmatch(r"\d+\.\d+", specification):
        return specification
    command = [sys.executable, str(ROOT / "scripts" / "find_python.py"), specification]
    process = subprocess.run(command, stdout=subprocess.PIPE)
    if process.returncode:
        sys.exit(process.returncode)  # find_python.py has printed the cause.
    return os.fsdecode(process.stdout.strip())


def create_environment(environment_directory: Path, python: str, version: str) -> None:
    """Create a virtual environment. Replace an existing one only if this script installed it."""
    is_replaceable = (environment_directory / STAMP_NAME).exists()
    if (environment_directory / "pyvenv.cfg").exists() and not is_replaceable:
        existing_version = get_python_version(get_environment_python(environment_directory))
        if existing_version != version:
            exit_with_error(f"{environment_directory}: is not a Python {version} environment; delete it, or set VENV")
    if not capture_output(python, "-m", "ensurepip", "--version"):
        install_debian_packages([f"python{version}-venv"])
    run_setup_command(python, "-m", "venv", *(["--clear"] if is_replaceable else []), environment_directory)


def update_environment(environment_directory: Path) -> None:
    """Install the checkout and its development tools, unless pyproject.toml is unchanged since the last time."""
    stamp_path = environment_directory / STAMP_NAME
    environment_python = get_environment_python(environment_directory)
    pyproject = PYPROJECT_PATH.read_bytes()
    is_installed = stamp_path.exists() and environment_python.exists()
    if is_installed and stamp_path.read_bytes() == pyproject:
        return
    python = select_interpreter()
    version = get_python_version(python)
    if not version:
        exit_with_error(f"{python}: is not a working Python interpreter; correct or unset PYTHON")
    print(f"Setting up {environment_directory} with Python {version}", file=sys.stderr)
    if not is_installed or get_python_version(environment_python) != version:
        create_environment(environment_directory, python, version)
    if version == BPY_PYTHON_VERSION:
        install_debian_packages(BPY_DEBIAN_PACKAGES)
    pip_options = ["--quiet", "--disable-pip-version-check"]
    run_setup_command(environment_python, "-m", "pip", "install", *pip_options, "--editable", f"{ROOT}[dev]")
    stamp_path.write_bytes(pyproject)


def execute_command(environment_directory: Path, command: list[str]) -> NoReturn:
    """Run `command` with the environment first on PATH, and exit with its exit code."""
    python = get_environment_python(environment_directory)
    os.environ["PATH"] = os.pathsep.join([str(python.parent), *os.get_exec_path()])
    if command[0].endswith(".py"):  # Windows does not read shebang lines.
        command = [str(python), *command]
    executable = shutil.which(command[0])
    if not executable:
        exit_with_error(f"{command[0]}: command not found", 127)
    if sys.platform == "win32":
        # Windows has no exec. Ctrl+C reaches the child directly, so wait for its exit code.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([executable, *command[1:]]))
    # Python ignores these signals, and the command would inherit that.
    for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signal_number, signal.SIG_DFL)
    os.execv(executable, [executable, *command[1:]])


def main() -> None:
    command = sys.argv[1:]
    if not command:
        exit_with_error("usage: scripts/run COMMAND [ARGUMENT ...]")
    environment_directory = Path(os.environ.get("VENV") or ROOT / ".venv").absolute()
    update_environment(environment_directory)
    execute_command(environment_directory, command)


if __name__ == "__main__":
    main()
