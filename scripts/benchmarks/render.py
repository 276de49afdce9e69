"""Compare a model's default video with that of another version: `python scripts/benchmarks/render.py MODEL BASELINE`.

BASELINE is a directory that contains the other version's checkout, named `morphwright`. Further options are passed to
`morphwright render`. Each version renders the video, which is timed, and then a few PNG frames, which are compared.
Those lie in the first two holds of a tour, where both versions show the same shape.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

COMPARED_FRAMES = "1:1", "25:25"


def time_render(package_parent: Path, arguments: list[str]) -> tuple[float, float]:
    """Run `morphwright render` from the checkout in `package_parent`, and return its wall and CPU seconds."""
    command = [str(Path(sys.executable).with_name("morphwright")), "render", *arguments]
    wall_start = time.monotonic()
    cpu_start = get_child_cpu_seconds()
    subprocess.run(command, check=True, capture_output=True, env={**os.environ, "PYTHONPATH": str(package_parent)})
    return time.monotonic() - wall_start, get_child_cpu_seconds() - cpu_start


def get_child_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    model, baseline, *options = sys.argv[1:]
    durations = []
    images = []
    for package_parent in (Path(__file__).absolute().parents[3], Path(baseline).absolute()):
        with tempfile.TemporaryDirectory() as directory:
            durations.append(time_render(package_parent, [model, "-o", f"{directory}/morph.mp4", *options]))
            for frames in COMPARED_FRAMES:
                time_render(package_parent, [model, "-o", f"{directory}/frame.png", *options, "--frames", frames])
            images.append(np.array([Image.open(path) for path in sorted(Path(directory).glob("*.png"))], float))
    for name, seconds, baseline_seconds in zip(("clock", "CPU"), *durations, strict=True):
        print(f"{name:5} {seconds:6.1f} s, baseline {baseline_seconds:6.1f} s: {seconds / baseline_seconds:.0%}")
    differences = np.abs(images[0] - images[1])
    psnr = 10 * np.log10(255**2 / np.mean(differences**2))
    print(f"pixels differ by {differences.mean():.2f} of 255 levels on average; PSNR {psnr:.1f} dB")


if __name__ == "__main__":
    main()
