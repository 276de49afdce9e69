"""Render docs/images/sketch.png: held-out shapes, their drawings, and the results of model fitting and of the network.

    python scripts/make_sketch_picture.py chairs.safetensors docs/images/sketch.png

The weights are those of scripts/benchmarks/sketch_network.py.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from morphwright.core.arrays import Array
from morphwright.core.datasets.birds import BIRDS, create_bird_mesh
from morphwright.core.datasets.chairs import generate_chair
from morphwright.core.geometry.camera import Camera, compute_view_rotation
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.raster import render_shaded_image
from morphwright.core.models.build import build_model
from morphwright.core.sketch.drawing import Drawing
from morphwright.core.sketch.fit import fit_drawings
from morphwright.core.sketch.ink import find_drawing
from morphwright.core.sketch.reconstruction.predict import predict_mesh

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import synthetic_sketches  # type: ignore[import-not-found]

EXAMPLE_COUNT = 24
FIRST_TEST_CHAIR_SEED = 1_000_000
ROW_COUNT = 4
TILE_SIZE = 190
HEADER_HEIGHT = 30
COLUMN_TITLES = ("front", "side", "model fit", "true shape", "front", "side", "network", "true shape")
BIRD_PARAMETER_NAMES = (
    "body_radius",
    "body_length",
    "body_angle",
    "neck_length",
    "head_radius",
    "beak_length",
    "tail_length",
    "tail_angle",
    "crest_length",
)


def generate_bird(seed: int) -> Mesh:
    """Generate a bird that takes each parameter from a randomly selected demo bird."""
    rng = np.random.default_rng(seed)
    parameters = {name: getattr(BIRDS[rng.integers(len(BIRDS))], name) for name in BIRD_PARAMETER_NAMES}
    return create_bird_mesh(replace(BIRDS[0], **parameters))


def render_tiles(ground_truth: Mesh, reconstruct_shape: Callable[[dict[str, Drawing]], Mesh]) -> list[Array]:
    """Return images of two drawings of `ground_truth`, of the shape reconstructed from them, and of `ground_truth`."""
    sketches = {
        view: synthetic_sketches.render_sketch(ground_truth, view, seed=seed, image_size=500)
        for seed, view in enumerate(("front", "side"), 1)
    }
    reconstruction = reconstruct_shape({view: find_drawing(image) for view, image in sketches.items()})
    rotation = compute_view_rotation((1.4, -1.2, 0.6))
    tiles = list(sketches.values())
    for mesh in (reconstruction, ground_truth):
        camera = Camera.from_points(mesh.vertices, rotation, (2 * TILE_SIZE, 2 * TILE_SIZE), 0.86)
        tiles.append(render_shaded_image(Mesh(mesh.vertices, mesh.faces), camera))
    return tiles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("weights", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    model = build_model([generate_bird(seed) for seed in range(EXAMPLE_COUNT)])
    figure = Image.new("RGB", (len(COLUMN_TITLES) * TILE_SIZE, HEADER_HEIGHT + ROW_COUNT * TILE_SIZE), "white")
    for column, title in enumerate(COLUMN_TITLES):
        position = ((column + 0.5) * TILE_SIZE, HEADER_HEIGHT / 2)
        ImageDraw.Draw(figure).text(position, title, "black", anchor="mm", font_size=18)
    for row in range(ROW_COUNT):
        bird = generate_bird(EXAMPLE_COUNT + row)
        chair = generate_chair(FIRST_TEST_CHAIR_SEED + row)
        tiles = render_tiles(bird, lambda drawings: fit_drawings(model, drawings).mesh)
        tiles += render_tiles(chair, lambda drawings: predict_mesh(options.weights, drawings))
        for column, pixels in enumerate(tiles):
            tile = Image.fromarray(np.rint(255 * pixels).astype(np.uint8)).resize((TILE_SIZE - 4, TILE_SIZE - 4))
            figure.paste(tile, (column * TILE_SIZE + 2, HEADER_HEIGHT + row * TILE_SIZE + 2), tile)
    figure.convert("L").save(options.output, optimize=True)


if __name__ == "__main__":
    main()
