"""Render the README's animation from the demo model: `python scripts/make_morph_gif.py demo/creatures.blend`."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from PIL import Image

from morphwright.addon.cli import run_cli
from morphwright.core.datasets.creatures import TROT_CYCLE_FRAMES

# Each creature is shown for one second, which is then one cycle of the trot.
FPS = TROT_CYCLE_FRAMES
BACKGROUND_COLOUR = "d9e2ec"
RENDER_OPTIONS = (
    f"--size 400x320 --samples 6 --fps {FPS} --seconds 0.6 --hold 0.4 --azimuth 50 --background {BACKGROUND_COLOUR}"
)


def save_looping_copy(model_path: Path, output_path: Path) -> None:
    """Save the `.blend` at `model_path` without the first cycle of its trot, which starts from rest."""
    bpy.ops.wm.open_mainfile(filepath=str(model_path.absolute()), use_scripts=False)
    strip: Any = bpy.data.actions["Trot"].layers[0].strips[0]
    for curve in strip.channelbags[0].fcurves:
        for keyframe in curve.keyframe_points:
            keyframe.co_ui.x -= TROT_CYCLE_FRAMES
    bpy.ops.wm.save_as_mainfile(filepath=str(output_path), copy=True)


def read_quantised_frame(path: Path) -> Image.Image:
    pixels = np.array(Image.open(path).convert("RGB"))
    # Residual denoiser noise in the background would dominate the file size.
    background = list(bytes.fromhex(BACKGROUND_COLOUR))
    pixels[np.abs(pixels.astype(int) - background).max(axis=2) <= 2] = background
    return Image.fromarray(pixels).quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1)


def save_gif(frame_directory: Path) -> None:
    frames = [read_quantised_frame(path) for path in sorted(frame_directory.glob("*.png"))]
    output_path = Path(__file__).parents[1] / "docs" / "images" / "morph.gif"
    frames[0].save(output_path, save_all=True, append_images=frames[1:], duration=1000 // FPS, loop=0, optimize=True)
    print(f"{output_path}: {output_path.stat().st_size / 1e6:.2f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, "model.blend")
        save_looping_copy(Path(sys.argv[1]), model_path)
        exit_code = run_cli(["render", str(model_path), "-o", f"{directory}/frame.png", *RENDER_OPTIONS.split()])
        if exit_code:
            sys.exit(exit_code)
        save_gif(Path(directory))


if __name__ == "__main__":
    main()
