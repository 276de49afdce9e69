"""The interpreter search and the launcher, run as subprocesses with a temporary PATH and home directory."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stub executables are shell scripts")

ROOT = Path(__file__).parents[2]
BASE_PYTHON = Path(sys._base_executable).resolve()
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
NONEXISTENT_VERSION = "3.99"
FAILING_SHIM = "echo 'pyenv: command not found' >&2; exit 127"


def write_shell_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def link_interpreter(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(BASE_PYTHON)
    return path


def assert_one_line_error(process, *expected_fragments, exit_code=2):
    assert (process.returncode, process.stdout) == (exit_code, ""), process.stderr
    assert len(process.stderr.splitlines()) == 1, process.stderr
    for fragment in expected_fragments:
        assert fragment in process.stderr


@pytest.fixture
def run_isolated(tmp_path):
    """Return a function that runs a command offline, with only `tmp_path`/shims and `tmp_path`/bin on PATH."""

    def run(*command, cwd=tmp_path, **variables):
        environment = {
            "PATH": f"{tmp_path / 'shims'}:{tmp_path / 'bin'}",
            "HOME": tmp_path,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            **variables,
        }
        return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture
def find_python(run_isolated):
    def run(version, **variables):
        return run_isolated(sys.executable, ROOT / "scripts" / "find_python.py", version, **variables)

    return run


@pytest.fixture
def run_launcher(run_isolated, tmp_path):
    """Return a function that runs scripts/run in the checkout, with `tmp_path`/environment as VENV."""
    link_interpreter(tmp_path / "bin" / "python3")
    (tmp_path / "bin" / "dirname").symlink_to(shutil.which("dirname"))

    def run(*command, **variables):
        return run_isolated("scripts/run", *command, cwd=ROOT, VENV=tmp_path / "environment", **variables)

    return run


@pytest.fixture
def installed_environment(tmp_path):
    """An empty virtual environment that is stamped as up to date."""
    directory = tmp_path / "environment"
    venv.create(directory, symlinks=True)
    shutil.copy(ROOT / "pyproject.toml", directory / "installed-pyproject.toml")
    return directory


@pytest.mark.parametrize("name", [f"python{VERSION}", "python3", "python"])
def test_interpreter_on_path_is_found_behind_a_failing_shim(find_python, tmp_path, name):
    write_shell_script(tmp_path / "shims" / name, FAILING_SHIM)
    expected = link_interpreter(tmp_path / "bin" / name)
    assert find_python(VERSION).stdout == f"{expected}\n"


def test_working_shim_is_resolved_to_its_interpreter(find_python, tmp_path):
    expected = link_interpreter(tmp_path / "directory with spaces" / "python")
    write_shell_script(tmp_path / "shims" / "python3", f'exec "{expected}" "$@"')
    assert find_python(VERSION).stdout == f"{expected}\n"


@pytest.mark.parametrize("root_name", [".pyenv", "custom"])
def test_newest_inactive_pyenv_version_is_found(find_python, tmp_path, root_name):
    write_shell_script(tmp_path / "shims" / f"python{VERSION}", FAILING_SHIM)
    versions_directory = tmp_path / root_name / "versions"
    link_interpreter(versions_directory / f"{VERSION}.9" / "bin" / "python")
    expected = link_interpreter(versions_directory / f"{VERSION}.10" / "bin" / "python")
    (versions_directory / f"{VERSION}.11").mkdir()  # An interrupted installation.
    variables = {} if root_name == ".pyenv" else {"PYENV_ROOT": tmp_path / root_name}
    assert find_python(VERSION, **variables).stdout == f"{expected}\n"


def test_uv_is_used_if_every_installed_interpreter_has_another_version(find_python, tmp_path):
    link_interpreter(tmp_path / "bin" / f"python{NONEXISTENT_VERSION}")
    write_shell_script(tmp_path / "bin" / "uv", 'echo "$*" >> uv.log; echo /managed/python')
    assert find_python(NONEXISTENT_VERSION).stdout == "/managed/python\n"
    assert (tmp_path / "uv.log").read_text().splitlines() == ["python install 3.99", "python find --system 3.99"]


def test_failed_uv_installation_is_reported_in_one_line(find_python):
    assert_one_line_error(find_python(NONEXISTENT_VERSION), "Python 3.99: not found", "installing uv failed")


def test_failed_download_is_reported_in_one_line(run_launcher, tmp_path):
    write_shell_script(tmp_path / "bin" / "uv", "echo 'error: download' >&2; echo '  cause: offline' >&2; exit 1")
    assert_one_line_error(run_launcher("pytest", PYTHON=NONEXISTENT_VERSION), "Python 3.99", "(cause: offline)")
    assert not (tmp_path / "environment").exists()


def test_invalid_python_variable_is_reported_in_one_line(run_launcher):
    assert_one_line_error(run_launcher("pytest", PYTHON="missing/python"), "missing/python", "PYTHON")


def test_launcher_passes_arguments_and_exit_code(run_launcher, installed_environment):
    process = run_launcher("python", "-c", "import sys; print(sys.prefix, sys.argv[1:]); sys.exit(7)", "a b", "")
    assert (process.returncode, process.stdout) == (7, f"{installed_environment} ['a b', '']\n")
    assert_one_line_error(run_launcher("missing"), "missing: command not found", exit_code=127)


def test_launcher_starts_if_python_version_file_breaks_the_shim(run_launcher, installed_environment, tmp_path):
    shim = f'[ -e .python-version ] && exit 1; exec "{BASE_PYTHON}" "$@"'
    write_shell_script(tmp_path / "shims" / "python3", shim)
    assert run_launcher("python", "-c", "print('started')").stdout == "started\n"


def test_environment_that_the_launcher_did_not_install_is_not_replaced(run_launcher, tmp_path):
    configuration_path = tmp_path / "environment" / "pyvenv.cfg"
    write_shell_script(tmp_path / "environment" / "bin" / "python", "echo 3.8")
    configuration_path.write_text("version = 3.8.0\n")
    process = run_launcher("pytest", PYTHON=VERSION)
    assert process.returncode == 2
    assert f"is not a Python {VERSION} environment" in process.stderr
    assert configuration_path.read_text() == "version = 3.8.0\n"
