"""Compare the network with nearest-neighbour retrieval and with model fitting, on held-out chairs.

    morphwright sketch dataset --chairs --count 2000 -o chairs
    morphwright sketch train chairs -o chairs.safetensors
    python scripts/benchmarks/sketch_network.py chairs chairs.safetensors chairs.npz

Each chair is drawn twice: by the renderer of the training data, and by tests/synthetic_sketches.py, whose style is not
in the training data. Distances are Chamfer distances in the network's frame, in percent of the ground truth's diagonal.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import ndimage

from morphwright.core.arrays import Array
from morphwright.core.datasets.chairs import generate_chair
from morphwright.core.geometry.closest import compute_surface_distance
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.models.build import build_model
from morphwright.core.models.model import MorphableModel
from morphwright.core.sketch.fit import fit_drawings
from morphwright.core.sketch.ink import find_drawing
from morphwright.core.sketch.reconstruction.dataset import create_training_sample, read_samples
from morphwright.core.sketch.reconstruction.fusion import fuse_maps, reconstruct_surface
from morphwright.core.sketch.reconstruction.maps import rasterise_drawings, render_maps, transform_to_network_frame
from morphwright.core.sketch.reconstruction.predict import predict_mesh, refine_mesh

sys.path.append(str(Path(__file__).parents[2] / "tests"))
import synthetic_sketches  # type: ignore[import-not-found]

FIRST_TEST_SEED = 1_000_000
MODEL_EXAMPLE_COUNT = 30
# Retrieval compares line images at each of these Gaussian blurs. The best result is the baseline.
BLUR_SIGMAS_PIXELS = (2, 4, 8)


def compute_retrieval_descriptors(line_images: Array, sigma: float) -> Array:
    """Blur, subsample and flatten (N, views, H, W) `line_images`."""
    blurred_images = ndimage.gaussian_filter(line_images.astype(np.float32), (0, 0, sigma, sigma))
    return blurred_images[..., ::2, ::2].reshape(len(line_images), -1)


def evaluate_methods(dataset_directory: Path, weights_path: Path, model: MorphableModel, test_count: int) -> None:
    samples = read_samples(dataset_directory)
    views = samples.views
    map_size = samples.maps.shape[-1]
    training_descriptors = {
        sigma: compute_retrieval_descriptors(samples.line_images, sigma) for sigma in BLUR_SIGMAS_PIXELS
    }

    def reconstruct_shapes(images: dict[str, Array]) -> dict[str, Mesh]:
        drawings = {view: find_drawing(image) for view, image in images.items()}
        unrefined_mesh = predict_mesh(weights_path, drawings, refine=False)
        meshes = {
            "network, unrefined": unrefined_mesh,
            "network": refine_mesh(unrefined_mesh, drawings),
            "model fit": transform_to_network_frame(fit_drawings(model, drawings).mesh, views),
        }
        line_images = 255 * rasterise_drawings(drawings, 2 * map_size)[None]
        for sigma, descriptors in training_descriptors.items():
            query = compute_retrieval_descriptors(line_images, sigma)
            nearest_seed = int(np.linalg.norm(descriptors - query, axis=1).argmin())
            meshes[f"retrieval at blur {sigma}"] = transform_to_network_frame(generate_chair(nearest_seed), views)
        return meshes

    # By drawing style and method.
    distances = defaultdict[str, dict[str, list[float]]](lambda: defaultdict(list))
    for seed in range(FIRST_TEST_SEED, FIRST_TEST_SEED + test_count):
        expected = transform_to_network_frame(generate_chair(seed), views)
        training_style_images = create_training_sample(generate_chair(seed), views, map_size, seed=seed)[1]
        training_style_meshes = reconstruct_shapes(training_style_images)
        training_style_meshes["true maps, fused"] = reconstruct_surface(fuse_maps(render_maps(expected, map_size)))
        unseen_style_images = {
            view: synthetic_sketches.render_sketch(expected, view, seed=2 * seed + view_index)
            for view_index, view in enumerate(views)
        }
        results = {"the training pen": training_style_meshes, "another hand": reconstruct_shapes(unseen_style_images)}
        for style, meshes in results.items():
            for method, mesh in meshes.items():
                distances[style][method].append(
                    100 * compute_surface_distance(mesh, expected, 3000) / expected.diagonal
                )
    print(
        f"{len(samples.maps)} chairs at {map_size} pixels, a model of {len(model.examples)}, and {test_count} held out"
    )
    for style, method_distances in distances.items():
        print(f"drawn by {style}")
        baseline = min(np.mean(values) for method, values in method_distances.items() if method.startswith("retrieval"))
        for method, values in method_distances.items():
            mean = np.mean(values)
            print(f"  {method:22} {mean:.3f} (most {max(values):.3f}), {mean / baseline:.2f} of retrieval")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("samples", type=Path, help="the output directory of `sketch dataset --chairs`, without --seed")
    parser.add_argument("weights", type=Path)
    parser.add_argument("model", type=Path, help=f"built from the first {MODEL_EXAMPLE_COUNT} chairs if it is missing")
    parser.add_argument("--count", type=int, default=50, help="the number of test chairs")
    options = parser.parse_args()
    if not options.model.exists():
        build_model([generate_chair(seed) for seed in range(MODEL_EXAMPLE_COUNT)]).save(options.model)
    evaluate_methods(options.samples, options.weights, MorphableModel.load(options.model), options.count)


if __name__ == "__main__":
    main()
