"""Fixtures that install the extension zip in a Blender executable: MORPHWRIGHT_BLENDER, or else `blender` on PATH."""

import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

SCENARIO_DIRECTORY = Path(__file__).parent
SCREEN_WIDTH = 1440
SCREEN_HEIGHT = 900
PROCESS_TIMEOUT_SECONDS = 1500
XWD_COLOUR_ENTRY_BYTES = 12


@pytest.fixture(scope="session")
def run_blender(tmp_path_factory):
    """Return a function that runs Blender and checks its exit code, in a temporary profile with the extension."""
    executable = shutil.which(os.environ.get("MORPHWRIGHT_BLENDER", "blender"))
    if not executable or sys.platform != "linux":
        pytest.skip("needs Linux, and a Blender executable in MORPHWRIGHT_BLENDER or on PATH")
    directory = tmp_path_factory.mktemp("extension")
    profile_directory = directory / "profile"
    profile_directory.mkdir()

    def run(*arguments, cwd=directory, command_prefix=(), expected_exit_code=0):
        environment = {**os.environ, "BLENDER_USER_RESOURCES": str(profile_directory)}
        command = list(map(str, [*command_prefix, executable, *arguments]))
        process = subprocess.run(
            command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=PROCESS_TIMEOUT_SECONDS
        )
        assert process.returncode == expected_exit_code, process.stdout + process.stderr
        return process

    build_script = SCENARIO_DIRECTORY.parents[1] / "scripts" / "build_extension.py"
    subprocess.run([sys.executable, build_script, "-o", directory, "--platform", "linux-x64"], check=True)
    run("--command", "extension", "install-file", "-r", "user_default", "-e", next(directory.glob("*.zip")))
    return run


@pytest.fixture
def run_gui_scenario(run_blender, tmp_path):
    """Return a function that runs a scenario script under Xvfb, in `tmp_path`, and returns the scenario's result."""
    if not shutil.which("xvfb-run"):
        pytest.skip("needs xvfb-run")

    def run(script_name):
        for name in ("input_driver.py", script_name):
            shutil.copy(SCENARIO_DIRECTORY / name, tmp_path)
        server_options = f"-screen 0 {SCREEN_WIDTH}x{SCREEN_HEIGHT}x24 -nocursor -fbdir {tmp_path}"
        xvfb_command = ("xvfb-run", "-a", "-s", server_options)
        options = ("--enable-event-simulate", "-p", 0, 0, SCREEN_WIDTH, SCREEN_HEIGHT, "--python-exit-code", 1)
        process = run_blender(*options, "--python", tmp_path / script_name, cwd=tmp_path, command_prefix=xvfb_command)
        if screenshot_directory := os.environ.get("MORPHWRIGHT_SCREENSHOTS"):
            convert_screenshots(tmp_path, Path(screenshot_directory))
        result = json.loads((tmp_path / "result.json").read_text())
        assert "error" not in result, result["error"]
        output = process.stdout + process.stderr
        assert "Traceback" not in output, output
        return result

    return run


def convert_screenshots(input_directory, output_directory):
    """Convert Xvfb's framebuffer dumps (XWD) to JPEG images for the manual."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for path in input_directory.glob("*.xwd"):
        dump = path.read_bytes()
        header = struct.unpack_from(">20I", dump)
        header_size = header[0]
        image_size = header[4:6]
        row_stride = header[12]
        colour_count = header[19]
        pixels = dump[header_size + XWD_COLOUR_ENTRY_BYTES * colour_count :]
        image = Image.frombytes("RGB", image_size, pixels, "raw", "BGRX", row_stride)
        image.save(output_directory / f"tutorial_{path.stem}.jpg", quality=88, subsampling=0)
