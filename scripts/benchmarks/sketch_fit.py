"""Measure the accuracy and speed of `sketch fit` on shapes outside the training set.

    python scripts/benchmarks/sketch_fit.py DATA MODELS [--suites NAME ...] [--network] [--each]

The last five shapes of each suite are held out, and drawn by tests/synthetic_sketches.py. Drawings determine neither
scale nor position, so each result is aligned to the ground truth by a similarity transform.
Distances are in percent of the ground truth's diagonal.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from morphwright.core.arrays import Array, dot
from morphwright.core.formats.mesh.ply import read_ply
from morphwright.core.geometry.closest import build_kdtree, compute_surface_distance
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.similarity import compute_normalisation
from morphwright.core.geometry.surface_points import sample_surface
from morphwright.core.models.build import build_model
from morphwright.core.models.model import MorphableModel
from morphwright.core.models.update import include_example
from morphwright.core.sketch.drawing import Drawing
from morphwright.core.sketch.fit import fit_drawings
from morphwright.core.sketch.ink import find_drawing
from morphwright.core.sketch.reconstruction.dataset import TrainingSamples, create_training_sample
from morphwright.core.sketch.reconstruction.predict import fit_model_to_prediction, predict_mesh
from morphwright.core.sketch.reconstruction.presets import TRAINING_PRESETS

sys.path.append(str(Path(__file__).parents[2] / "tests"))
import synthetic_sketches  # type: ignore[import-not-found]

UP_AXES = {"bodies": "Y", "faces": "Y", "femurs": "Z"}
HELD_OUT_COUNT = 5
TRAINING_SAMPLES_PER_MODEL = 150
TRAINING_STEP_COUNT = 2000
SURFACE_SAMPLE_COUNT = 3000
ICP_ITERATIONS = 10


def normalise_mesh(mesh: Mesh) -> Mesh:
    return mesh.with_vertices(compute_normalisation(mesh.vertices, mesh.vertex_areas)(mesh.vertices))


def compute_chamfer_distance(source: Mesh, target: Mesh) -> float:
    """Return the Chamfer distance in percent of the diagonal of `target`, after point-to-plane similarity ICP."""
    source = normalise_mesh(source)
    target = normalise_mesh(target)
    source_samples = sample_surface(source, SURFACE_SAMPLE_COUNT)
    target_samples = sample_surface(target, SURFACE_SAMPLE_COUNT)
    target_points = target_samples.interpolate_positions(target)
    target_tree = build_kdtree(target_points)
    all_indices = np.arange(SURFACE_SAMPLE_COUNT)
    vertices = source.vertices
    for _ in range(ICP_ITERATIONS):
        source_points = source_samples.interpolate_values(source.faces, vertices)
        source_indices = np.concatenate([all_indices, build_kdtree(source_points).query(target_points)[1]])
        target_indices = np.concatenate([target_tree.query(source_points)[1], all_indices])
        points = source_points[source_indices]
        normals = target.face_normals[target_samples.face_indices[target_indices]]
        jacobian = np.column_stack([np.cross(points, normals), normals, dot(points, normals)])
        residuals = dot(target_points[target_indices] - points, normals)
        step = np.linalg.solve(jacobian.T @ jacobian, jacobian.T @ residuals)
        vertices = Rotation.from_rotvec(step[:3]).apply(vertices) * (1 + step[6]) + step[3:6]
    distance = compute_surface_distance(source.with_vertices(vertices), target, SURFACE_SAMPLE_COUNT)
    return 100 * distance / target.diagonal


def load_or_build_model(suite_directory: Path, cache_directory: Path) -> MorphableModel:
    """Return the model of a suite without its held-out shapes."""
    path = cache_directory / f"{suite_directory.name}.npz"
    if not path.exists():
        build_model(read_suite(suite_directory)[:-HELD_OUT_COUNT], base=0, up=UP_AXES[suite_directory.name]).save(path)
    return MorphableModel.load(path)


def read_suite(suite_directory: Path) -> list[Mesh]:
    return [read_ply(path) for path in sorted(suite_directory.glob("*.ply"))]


def train_shared_network(models: list[MorphableModel], weights_path: Path) -> None:
    """Train one network on random instances of all `models`."""
    from morphwright.core.sketch.reconstruction.network.train import train_network

    samples = [
        create_training_sample(model.instance(model.sample(1, seed)), up=model.up, seed=seed)[0]
        for model in models
        for seed in range(TRAINING_SAMPLES_PER_MODEL)
    ]
    settings = replace(TRAINING_PRESETS["small"], step_count=TRAINING_STEP_COUNT)
    train_network(TrainingSamples.from_batches(samples), weights_path, settings)


def render_sketches(mesh: Mesh, up: str, style: str, shape_index: int) -> dict[str, Array]:
    return {
        view: synthetic_sketches.render_sketch(mesh, view, up, style, seed=2 * shape_index + view_index)
        for view_index, view in enumerate(synthetic_sketches.VIEW_AXES[up])
    }


def extract_drawings(images: dict[str, Array]) -> dict[str, Drawing]:
    return {view: find_drawing(image) for view, image in images.items()}


def evaluate_held_out(meshes: list[Mesh], model: MorphableModel, weights_path: Path | None) -> None:
    """Print the error of each method and baseline on the held-out `meshes`."""
    training_meshes = meshes[:-HELD_OUT_COUNT]
    test_meshes = meshes[-HELD_OUT_COUNT:]

    def compute_mean_error(predictions: list[Mesh]) -> float:
        pairs = zip(predictions, test_meshes, strict=True)
        return float(np.mean([compute_chamfer_distance(actual, expected) for actual, expected in pairs]))

    mean_shape_error = compute_mean_error([model.mean] * len(test_meshes))
    retrieval_error = np.mean(
        [min(compute_chamfer_distance(mesh, expected) for mesh in training_meshes) for expected in test_meshes]
    )
    match_error = compute_mean_error([model.instance(model.match(mesh).coefficients) for mesh in test_meshes])
    print(
        f"  mean shape {mean_shape_error:.3f}, closest example {retrieval_error:.3f}, matched in 3D {match_error:.3f}"
    )
    # The drawing style and the reconstruction function of each method.
    methods: dict[str, tuple[str, Callable[[dict[str, Drawing]], Mesh]]] = {
        "fit": ("lines", lambda drawings: fit_drawings(model, drawings).mesh),
        "fit, bent": ("lines", lambda drawings: fit_drawings(model, drawings, bend=True).mesh),
        "fit, filled": ("filled", lambda drawings: fit_drawings(model, drawings).mesh),
    }
    if weights_path:
        predict_shape = partial(predict_mesh, weights_path, up=model.up)
        methods["network"] = ("lines", predict_shape)
        methods["network, matched"] = (
            "lines",
            lambda drawings: model.instance(fit_model_to_prediction(model, predict_shape(drawings))),
        )
    for name, (style, reconstruct_shape) in methods.items():
        sketches = [render_sketches(mesh, model.up, style, index) for index, mesh in enumerate(test_meshes)]
        start = time.perf_counter()
        predictions = [reconstruct_shape(extract_drawings(images)) for images in sketches]
        seconds = (time.perf_counter() - start) / len(predictions)
        error = compute_mean_error(predictions)
        ratios = f"{error / mean_shape_error:.2f} of the mean's, {error / retrieval_error:.2f} of the closest's"
        print(f"  {name:17} {error:.3f}: {ratios}; {seconds:.2f} s", flush=True)


def evaluate_leave_one_out(meshes: list[Mesh], model: MorphableModel) -> None:
    """Print the error with each training example excluded from the PCA in turn, since the held-out set is small."""
    errors = []
    for index, expected in enumerate(meshes[:-HELD_OUT_COUNT]):
        reduced_model = include_example(model, index, False)
        drawings = extract_drawings(render_sketches(expected, model.up, "lines", HELD_OUT_COUNT + index))
        actual = fit_drawings(reduced_model, drawings).mesh
        errors.append([compute_chamfer_distance(mesh, expected) for mesh in (actual, reduced_model.mean)])
    error, mean_shape_error = np.mean(errors, axis=0)
    print(
        f"  fit, the other {len(errors)} in turn {error:.3f}: {error / mean_shape_error:.2f} of the mean's", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of the benchmark suites")
    parser.add_argument("models", type=Path, help="a cache directory for the models and weights")
    parser.add_argument("--suites", nargs="+", choices=UP_AXES, default=list(UP_AXES))
    parser.add_argument("--network", action="store_true", help="evaluate the network on the same drawings")
    parser.add_argument("--each", action="store_true", help="also run leave-one-out cross-validation")
    options = parser.parse_args()
    weights_path = options.models / "network.safetensors" if options.network else None
    if weights_path and not weights_path.exists():
        models = [load_or_build_model(options.data / name, options.models) for name in UP_AXES]
        train_shared_network(models, weights_path)
    for name in options.suites:
        print(name)
        meshes = read_suite(options.data / name)
        model = load_or_build_model(options.data / name, options.models)
        evaluate_held_out(meshes, model, weights_path)
        if options.each:
            evaluate_leave_one_out(meshes, model)


if __name__ == "__main__":
    main()
