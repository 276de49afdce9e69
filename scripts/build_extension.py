#!/usr/bin/env python3
"""Build the Blender extension: one zip per platform, with the wheels that Blender lacks, checked by its validator.

scripts/run scripts/build_extension.py -o dist [--platform linux-x64]
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE_NAMES = ("__init__.py", "LICENSE", "addon", "core")
# Blender bundles numpy and cattrs. These versions must accept numpy 2.3, which Blender 5.2 has.
BUNDLED_REQUIREMENTS = ("scipy==1.18.1", "pillow==13.1.0", "psutil==7.2.2")
MAX_ZIP_BYTES = 100_000_000


@dataclass(frozen=True)
class WheelTarget:
    """pip's platform tag for one of Blender's platforms, and the Python versions that Blender has there."""

    platform_tag: str
    python_versions: tuple[str, ...] = ("3.13",)


WHEEL_TARGETS = {
    # Linux distributions build Blender with their own, newer Python.
    "linux-x64": WheelTarget("manylinux_2_28_x86_64", ("3.13", "3.14")),
    "windows-x64": WheelTarget("win_amd64"),
    "windows-arm64": WheelTarget("win_arm64"),
    "macos-arm64": WheelTarget("macosx_12_0_arm64"),
}


def download_wheels(target: WheelTarget, output_directory: Path) -> None:
    """Download `BUNDLED_REQUIREMENTS` for each Python version of `target`."""
    pip_download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    for python_version in target.python_versions:
        options = ["--platform", target.platform_tag, "--python-version", python_version]
        subprocess.run([*pip_download, *options, "--dest", output_directory, *BUNDLED_REQUIREMENTS], check=True)


def run_extension_tool(*arguments: str | Path) -> None:
    """Run the script behind `blender --command extension`, which ships with bpy and does not import it."""
    tool_path = next(file.locate() for file in metadata.files("bpy") or () if file.name == "blender_ext.py")
    subprocess.run([sys.executable, str(tool_path), *arguments], check=True)


def stage_extension(platform: str, manifest_text: str, staging_directory: Path) -> None:
    """Create `staging_directory` with the sources, the wheels for `platform`, and a manifest that lists them."""
    staging_directory.mkdir()
    for name in SOURCE_NAMES:
        copy_function = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy_function(ROOT / name, staging_directory / name)
    wheel_directory = staging_directory / "wheels"
    download_wheels(WHEEL_TARGETS[platform], wheel_directory)
    wheel_paths = sorted(f"./wheels/{path.name}" for path in wheel_directory.iterdir())
    # In TOML, top-level keys must precede the first table.
    platform_keys = f"platforms = {json.dumps([platform])}\nwheels = {json.dumps(wheel_paths)}\n"
    (staging_directory / "blender_manifest.toml").write_text(platform_keys + manifest_text, encoding="utf-8")


def build_extension(platform: str, output_directory: Path) -> Path:
    """Build and validate the zip for `platform`, and return its path."""
    manifest_text = (ROOT / "blender_manifest.toml").read_text(encoding="utf-8")
    manifest = tomllib.loads(manifest_text)
    output_path = output_directory / f"{manifest['id']}-{manifest['version']}-{platform}.zip"
    with tempfile.TemporaryDirectory() as temporary_directory:
        staging_directory = Path(temporary_directory, "source")
        zip_path = Path(temporary_directory, output_path.name)
        stage_extension(platform, manifest_text, staging_directory)
        run_extension_tool("build", "--source-dir", staging_directory, "--output-filepath", zip_path)
        run_extension_tool("validate", zip_path)
        byte_count = zip_path.stat().st_size
        if byte_count > MAX_ZIP_BYTES:
            sys.exit(f"{zip_path.name}: expected at most {MAX_ZIP_BYTES:,} bytes, got {byte_count:,}")
        output_directory.mkdir(parents=True, exist_ok=True)
        shutil.move(zip_path, output_path)
    return output_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--platform", choices=WHEEL_TARGETS, action="append", help="default: all")
    options = parser.parse_args()
    for platform in options.platform or WHEEL_TARGETS:
        print(build_extension(platform, options.output))


if __name__ == "__main__":
    main()
