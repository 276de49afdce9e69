"""Speed and accuracy of the landmark tools: `python scripts/benchmarks/landmarks.py [procrustes] [image] [classes]`."""

import argparse
import json
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import procrustes
from threadpoolctl import threadpool_limits

from morphwright.core.arrays import Array, compute_norms
from morphwright.core.geometry.similarity import solve_orthogonal_procrustes
from morphwright.core.landmarks.classify import METHODS, classify_specimens
from morphwright.core.landmarks.images import iterate_pixel_map, warp_image
from morphwright.core.landmarks.specimens import Landmarks
from morphwright.core.landmarks.spline import fit_spline
from morphwright.core.landmarks.superimpose import superimpose

HEIGHT = 3000
WIDTH = 4000


def time_call[T](function: Callable[[], T], repeat_count: int = 3) -> tuple[T, float]:
    """Return the result of `function`, and its minimum CPU time in seconds."""
    durations = []
    for _ in range(repeat_count):
        start = time.process_time()
        result = function()
        durations.append(time.process_time() - start)
    return result, min(durations)


def compute_morphwright_mean(shapes: Array) -> Array:
    return superimpose(Landmarks.of(shapes)).mean


def compute_ktch_mean(shapes: Array) -> Array:
    from ktch.landmark import GeneralizedProcrustesAnalysis

    aligned = GeneralizedProcrustesAnalysis(n_dim=shapes.shape[2]).fit_transform(shapes.reshape(len(shapes), -1))
    return np.reshape(aligned, shapes.shape).mean(axis=0)


def benchmark_procrustes(options: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)
    shape_count = options.shapes
    for dimension in (2, 3):
        shapes = rng.normal(size=(100, dimension)) + 0.1 * rng.normal(size=(shape_count, 100, dimension))
        shapes = shapes @ solve_orthogonal_procrustes(rng.normal(size=(shape_count, dimension, dimension)))
        shapes = shapes * rng.uniform(0.5, 2, (shape_count, 1, 1)) + rng.normal(size=(shape_count, 1, dimension))
        mean, seconds = time_call(partial(compute_morphwright_mean, shapes))
        print(f"Procrustes analysis of {shape_count:,} shapes of 100 points in {dimension}D: {seconds:.3f} s")
        compute_ktch_mean(shapes[:5])  # Exclude the import from the timing.
        ktch_mean, ktch_seconds = time_call(partial(compute_ktch_mean, shapes), 1)
        distance = procrustes(mean, ktch_mean)[2] ** 0.5
        ratio = ktch_seconds / seconds
        print(f"  ktch: {ktch_seconds:.2f} s, {ratio:.1f} times as long; the means are {distance:.0e} apart")


def benchmark_image_warp(options: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)
    for shift in (10, 60):
        target = rng.uniform(0, 1, (100, 2)) * [WIDTH, HEIGHT]
        source = target + rng.normal(0, shift, target.shape)
        reference_spline = RBFInterpolator(target, source, kernel="thin_plate_spline")
        max_error = 0.0
        for rows, x, y in iterate_pixel_map(fit_spline(target, source), HEIGHT, WIDTH):
            # Test every pixel near a landmark, where the curvature is highest, and 1% of the others.
            pixels = np.stack(np.meshgrid(np.arange(WIDTH), np.arange(rows.start, rows.stop)), axis=-1)
            sample_mask = rng.random(x.shape) < 0.01
            for point in target[np.abs(target[:, 1] - rows.start) < 50]:
                sample_mask |= (np.abs(pixels - point) < 32).all(axis=-1)
            errors = compute_norms(np.stack([x, y], axis=-1)[sample_mask] - reference_spline(pixels[sample_mask]))
            max_error = max(max_error, errors.max(initial=0))
        print(
            f"12 megapixels, 100 landmarks moved by {shift} pixels: at most {max_error:.3f} pixels from scipy's spline"
        )
        for dtype, channel_count in (("uint8", 3), ("float32", 4)):
            image = rng.integers(0, 256, (HEIGHT, WIDTH, channel_count), np.uint8).astype(dtype)
            seconds = time_call(partial(warp_image, image, source, target))[1]
            print(f"  {channel_count} channels of {dtype}: {seconds:.2f} s")


def benchmark_classification(options: argparse.Namespace) -> None:
    """Print the number of correct leave-one-out classifications by each method, for each dataset's first label."""
    if not options.data:
        print("Classes: skipped; give --data or set MORPHWRIGHT_DATA")
        return
    for path in sorted((options.data / "landmarks").glob("*.json")):
        dataset = json.loads(path.read_text(encoding="utf-8"))
        for label_name, values in list(dataset["labels"].items())[:1]:
            landmarks = Landmarks.of(dataset["coords"])
            labels = list(map(str, values))
            scores = []
            for method in METHODS:
                ranking = classify_specimens(landmarks, labels, method, leave_one_out=True)
                scores.append(f"{method} {np.trace(ranking.compute_confusion_matrix(labels))}")
            print(f"{path.stem} by {label_name}, of {len(labels)}:", ", ".join(scores))


def main() -> None:
    benchmarks = {
        "procrustes": benchmark_procrustes,
        "image": benchmark_image_warp,
        "classes": benchmark_classification,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(benchmarks), help=", ".join(benchmarks))
    parser.add_argument("--shapes", type=int, default=10_000)
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("MORPHWRIGHT_DATA"), help="the directory with landmarks/*.json"
    )
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.parts:
            benchmarks[name](options)


if __name__ == "__main__":
    main()
