"""Benchmark model fitting, shape completion and dragging: `python scripts/benchmarks/match.py SUITE`.

SUITE is a directory of numbered, roughly aligned PLY files. The first `--examples` are the training set, and the others
the test set. Every target gets a random pose and scale. Distances are computed with libigl.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import igl
import numpy as np
from scipy.spatial.transform import Rotation

from morphwright.addon.files.examples import MeshFiles
from morphwright.addon.session import start_blender
from morphwright.core.arrays import Array, compute_norms
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.similarity import Similarity
from morphwright.core.geometry.simplify import simplify
from morphwright.core.geometry.surface_points import sample_surface
from morphwright.core.models.build import build_model
from morphwright.core.models.fitting.fit_model import MatchResult
from morphwright.core.models.model import MorphableModel

RNG = np.random.default_rng(0)


def match_in_random_pose(model: MorphableModel, mesh: Mesh) -> tuple[MatchResult, Similarity, float]:
    """Fit `model` to `mesh` under a random similarity. Return the result, the similarity and the CPU seconds."""
    pose = Similarity(Rotation.random(rng=RNG).as_matrix(), 10 ** RNG.uniform(-2, 2), RNG.random(3))
    target = mesh.with_vertices(pose(mesh.vertices))
    start = time.process_time()
    result = model.match(target)
    return result, pose, time.process_time() - start


def find_closest_faces(points: Array, mesh: Mesh) -> tuple[Array, Array]:
    """Return the (N,) distances from `points` to `mesh`, and the indices of the closest faces."""
    squared_distances, face_indices, _ = igl.point_mesh_squared_distance(
        points, mesh.vertices.astype(float), mesh.faces.astype(int)
    )
    return np.sqrt(squared_distances), face_indices


def benchmark_coefficient_recovery(model: MorphableModel) -> None:
    for name, resample_mesh in {
        "instances": lambda mesh: mesh,
        "simplified to 6,000 faces": lambda mesh: simplify(mesh, 6000),
        "as 5,000 points": lambda mesh: Mesh(sample_surface(mesh, 5000).interpolate_positions(mesh)),
    }.items():
        errors = []
        for expected in model.sample(10, seed=1):
            actual = match_in_random_pose(model, resample_mesh(model.instance(expected)))[0].coefficients
            errors.append(np.abs(actual - expected))
        print(f"{name}: the largest error of a slider is {np.max(errors):.4f}")


def benchmark_speed(model: MorphableModel, test_meshes: list[Mesh]) -> None:
    # A copy of the model has no cached data.
    uncached_seconds = np.median([match_in_random_pose(replace(model), mesh)[2] for mesh in test_meshes])
    runs = [match_in_random_pose(model, mesh) for mesh in test_meshes]
    cached_seconds = np.median([seconds for _, _, seconds in runs])
    mean_distance = np.mean([result.fit.distance for result, _, _ in runs])
    warped_count = sum(result.is_warped for result, _, _ in runs)
    print(f"unseen: {cached_seconds:.2f} CPU s, and {uncached_seconds:.2f} for a model's first match")
    print(f"  distance {mean_distance:.3%}, {warped_count} warped")


def benchmark_completion(
    model: MorphableModel, template: Mesh, test_meshes: list[Mesh], direction: Array, name: str
) -> None:
    """Remove the 30% of each surface that is furthest along `direction`, and measure the error of its completion."""
    rows = []
    z_scores = []
    for mesh in test_meshes:
        face_order = np.argsort(mesh.vertices[mesh.faces].mean(axis=1) @ direction)
        retained_count = np.searchsorted(mesh.face_areas[face_order].cumsum(), 0.7 * mesh.face_areas.sum())
        retained_indices = np.sort(face_order[:retained_count])
        retained = Mesh(mesh.vertices, mesh.faces[retained_indices])
        removed_indices = np.sort(face_order[retained_count:])
        removed = Mesh(mesh.vertices, mesh.faces[removed_indices])
        result, pose, seconds = match_in_random_pose(model, retained)
        completed = result.mesh.with_vertices(pose.inverse()(result.mesh.vertices))
        points = sample_surface(removed, 2000).interpolate_positions(removed)
        distances, face_indices = find_closest_faces(points, completed)
        template_error = find_closest_faces(points, template)[0].mean()
        seam_points = mesh.vertices[np.intersect1d(retained.faces, removed.faces)]
        seam_error = find_closest_faces(seam_points, completed)[0].mean() / mesh.diagonal
        rows.append((distances.mean(), template_error, seam_error, seconds))
        z_scores.append(distances * pose.scale / result.uncertainty[completed.faces[face_indices]].mean(axis=1))
    errors, template_errors, seam_errors, durations = np.transpose(rows)
    coverage = " ".join(f"{np.mean(np.array(z_scores) < bound):5.0%}" for bound in (1, 2))
    ratios = f"{errors.sum() / template_errors.sum():6.2f} {max(errors / template_errors):6.2f}"
    print(f"{name:4} {ratios} {seam_errors.mean():7.3%} {coverage} {np.median(durations):6.2f}", flush=True)


def benchmark_drag(vertex_count: int = 50_000, mode_count: int = 50) -> None:
    """Time one mouse move: the solve, the slider update, and Blender's evaluation of the shape keys."""
    start_blender()
    from morphwright.addon.scene.context import get_view_layer
    from morphwright.addon.scene.drag import VertexDrag
    from morphwright.addon.scene.models import model_to_object

    unit_sphere = sphere(vertex_count)
    modes = 0.02 * np.sin(unit_sphere.vertices @ RNG.normal(0, 3, (mode_count, 3, 3))).astype(np.float32)
    obj = model_to_object(MorphableModel(unit_sphere, modes, np.ones(mode_count), mode_count))
    drag = VertexDrag(obj, 0, range(1000, 6000, 1000))
    durations = []
    for step in range(1, 51):
        start = np.array([time.perf_counter(), time.process_time()])
        drag.move_by((0.001 * step, 0, 0))
        get_view_layer().update()
        durations.append([time.perf_counter(), time.process_time()] - start)
    evaluated_position = obj.evaluated_get(get_view_layer().depsgraph).data.vertices[0].co
    error = compute_norms(np.array(evaluated_position) - unit_sphere.vertices[0] - (0.05, 0, 0))
    wall_ms, cpu_ms = 1000 * np.median(durations, axis=0)
    print(
        f"drag: {wall_ms:.1f} ms ({cpu_ms:.1f} of CPU) at {vertex_count:,} vertices and {mode_count} modes, "
        f"off by {error:.1g}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--examples", type=int, default=20)
    parser.add_argument("--model", type=Path, help="load the model of those examples from this file")
    options = parser.parse_args()
    meshes = list(MeshFiles(sorted(options.suite.glob("*.ply"))))
    training_meshes = meshes[: options.examples]
    test_meshes = meshes[options.examples :]
    model = MorphableModel.load(options.model) if options.model else build_model(training_meshes, base=0)
    print(f"{len(model.mean.vertices):,} vertices, {len(model.modes)} modes, {len(test_meshes)} unseen meshes")
    benchmark_coefficient_recovery(model)
    benchmark_speed(model, test_meshes)
    print("30% cropped: the distance to the result over that to the first mesh; the gap at the cut;")
    print("the fraction of the removed surface within 1 and 2 standard deviations")
    print("cut    mean  worst     gap     1     2  CPU s")
    for axis, direction in zip("XYZ", np.eye(3), strict=True):
        benchmark_completion(model, training_meshes[0], test_meshes, direction, f"+{axis}")
        benchmark_completion(model, training_meshes[0], test_meshes, -direction, f"-{axis}")
    benchmark_drag()


if __name__ == "__main__":
    main()
