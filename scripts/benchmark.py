"""Measure registration accuracy, time and peak memory on suites with known correspondence, optionally beside peers.

A suite is a directory with meshes 00.ply, 01.ply ... and markers.npz (the same points on each, under the keys 00,
01 ..., NaN where missing). Each program runs in its own process, on one thread. Times include file I/O and the
template's preprocessing, but not imports. Needs Linux.

  Marker     mean distance of a transferred marker from its true position, in % of the template's diagonal
  Surface    symmetric mean distance between the registered template and the target, in the same unit
  Folds      % of the template's smooth edges that are folded over
  Geodesic   marker error along the target's surface, times 100 over the square root of its area
  Failures   number of pairs whose geodesic error exceeds 15
  Errors     number of pairs on which a peer raised an exception; the other columns exclude them
  Speed      the first peer's seconds per pair, divided by this program's
  MB         peak memory of the program's main process
"""

import argparse
import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.transform import Rotation

from morphwright.core.arrays import Array, compute_norms
from morphwright.core.formats.mesh.ply import read_ply, write_ply
from morphwright.core.geometry.clean import find_first_equal_rows
from morphwright.core.geometry.closest import SurfaceIndex, build_kdtree, compute_surface_distance
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.similarity import Similarity, compute_normalisation
from morphwright.core.geometry.subdivide import subdivide_mesh
from morphwright.core.geometry.topology import find_edges, label_components
from morphwright.core.registration.refinement.foldovers import find_folded_edges
from morphwright.core.registration.template import Template

PEERS = ("meshmonk", "pyfmaps")
PEER_SCRIPT = Path(__file__).resolve().parent / "benchmarks" / "peers.py"
MIN_PEER_VERTEX_COUNT = 3000
# The template's RMS radius in the peers' input. MeshMonk's defaults assume a face in millimetres.
PEER_RMS_RADIUS = 60
# A geodesic error above this means a wrong limb or a flipped body.
FAILURE_THRESHOLD = 15
# The approximate number of markers per pair whose geodesic error is computed.
GEODESIC_MARKER_COUNT = 100
MIN_GEODESIC_FACE_COUNT = 8000
# The longest step of a path between two components, as a fraction of the square root of the surface area.
MAX_COMPONENT_GAP = 0.015
COLUMNS = (
    "Suite",
    "Program",
    "Marker, first 5",
    "Surface, first 5",
    "Folds, first 5",
    "Marker, all",
    "Geodesic, all",
    "Failures",
    "Errors",
    "Seconds",
    "Seconds per pair",
    "Speed",
    "MB",
)


@dataclass(frozen=True)
class Suite:
    """A template, its targets, and the (M, 3) true `markers` of each, keyed by file stem."""

    template_path: Path
    target_paths: list[Path]
    markers: dict[str, Array]


@dataclass(frozen=True)
class Measurement:
    """The cost of one program on one suite. `errors` has a message for each target stem on which it raised."""

    seconds: float
    peak_megabytes: float
    errors: dict[str, str] = field(default_factory=dict)


# A program writes the registered template of each target to the directory, under the target's filename.
type Program = Callable[[Suite, Path], Measurement]


def load_suite(directory: Path, template_index: int, target_count: int | None) -> Suite:
    """Return the suite with mesh `template_index` as its template, and the first `target_count` others as targets."""
    template_path = directory / f"{template_index:02}.ply"
    markers_path = directory / "markers.npz"
    for path in (template_path, markers_path):
        if not path.is_file():
            raise SystemExit(f"{path}: no such file")
    target_paths = [path for path in sorted(directory.glob("[0-9][0-9].ply")) if path != template_path]
    return Suite(template_path, target_paths[:target_count], dict(np.load(markers_path)))


def rotate_targets(suite: Suite, output_directory: Path) -> Suite:
    """Write each target rotated about its centroid, by a uniform random rotation that its file number seeds."""
    markers = dict(suite.markers)
    for path in suite.target_paths:
        mesh = read_ply(path)
        rotation = Rotation.random(rng=int(path.stem)).as_matrix()
        centroid = mesh.vertices.mean(axis=0)
        transform = Similarity(rotation, offset=centroid - rotation @ centroid)
        write_ply(output_directory / path.name, mesh.with_vertices(transform(mesh.vertices)))
        markers[path.stem] = transform(markers[path.stem])
    return Suite(suite.template_path, [output_directory / path.name for path in suite.target_paths], markers)


def weld_and_subdivide(mesh: Mesh, *, min_vertex_count: int = 0, min_face_count: int = 0) -> Mesh:
    """Return the triangles of `mesh` with equal vertices merged, midpoint-subdivided to at least the given counts."""
    faces = find_first_equal_rows(mesh.vertices)[mesh.faces]
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    vertex_indices, faces = np.unique(faces, return_inverse=True)
    mesh = Mesh(mesh.vertices[vertex_indices], faces)
    while len(mesh.vertices) < min_vertex_count or len(mesh.faces) < min_face_count:
        mesh = subdivide_mesh(mesh)[0]
    return mesh


def measure_command(*arguments: object) -> Measurement:
    """Run the command line in this process, with its lazy imports done before the timer starts."""
    import morphwright.addon.files.models
    import morphwright.core.models.build  # noqa: F401
    from morphwright.addon.cli import run_cli

    start_time = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as stderr:
        if run_cli([str(argument) for argument in arguments]):
            raise RuntimeError(stderr.getvalue())
    seconds = time.perf_counter() - start_time
    peak_kilobytes = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return Measurement(seconds, peak_kilobytes / 1024)


def measure_warp(suite: Suite, output_directory: Path, *, options: tuple[str, ...] = ("--jobs", "1")) -> Measurement:
    return measure_command("warp", suite.template_path, *suite.target_paths, "-o", output_directory, *options)


def measure_build(suite: Suite, output_directory: Path, *, job_count: int) -> Measurement:
    model_path = output_directory.with_suffix(".npz")
    options = ["--base", suite.template_path, "-o", model_path, "--registered", output_directory, "--jobs", job_count]
    return measure_command("build", suite.template_path, *suite.target_paths, *options)


def write_peer_input(path: Path, mesh: Mesh, transform: Similarity) -> None:
    """Write the arrays that `PEER_SCRIPT` reads. `transform` must not rotate: it is not applied to the normals."""
    is_boundary = np.zeros(len(mesh.vertices), bool)
    is_boundary[find_edges(mesh.faces).boundary_edges] = True
    vertices = transform(mesh.vertices)
    np.savez(path, vertices=vertices, normals=mesh.vertex_normals, faces=mesh.faces, is_boundary=is_boundary)


def compute_peer_transform(mesh: Mesh) -> Similarity:
    """Return the transform that centres `mesh` and scales it to `PEER_RMS_RADIUS`."""
    return compute_normalisation(mesh.vertices).compose(Similarity(scale=PEER_RMS_RADIUS))


def measure_peer(suite: Suite, output_directory: Path, *, peer: str, python: str, normalise: bool) -> Measurement:
    """Run `peer` under the interpreter `python`. Its time includes the file I/O and preprocessing done here for it.

    With `normalise`, each target is centred and scaled separately. Otherwise all share the template's transform.
    """
    input_directory = output_directory / "input"
    input_directory.mkdir(parents=True)
    start_time = time.perf_counter()
    template = read_ply(suite.template_path)
    peer_template = weld_and_subdivide(template, min_vertex_count=MIN_PEER_VERTEX_COUNT)
    template_transform = compute_peer_transform(peer_template)
    write_peer_input(input_directory / "template.npz", peer_template, template_transform)
    transforms = {}
    for path in suite.target_paths:
        target = weld_and_subdivide(read_ply(path), min_vertex_count=MIN_PEER_VERTEX_COUNT)
        transforms[path.stem] = compute_peer_transform(target) if normalise else template_transform
        write_peer_input(input_directory / f"{path.stem}.npz", target, transforms[path.stem])
    seconds = time.perf_counter() - start_time

    command = [python, "-I", str(PEER_SCRIPT), peer, str(input_directory), str(output_directory)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        raise SystemExit(f"{python}: {peer} exited with status {process.returncode}\n{process.stderr}")
    report = json.loads((output_directory / "report.json").read_text())

    start_time = time.perf_counter()
    peer_vertex_indices = build_kdtree(peer_template.vertices).query(template.vertices)[1]
    for path in suite.target_paths:
        if path.stem not in report["errors"]:
            vertices = np.load(output_directory / f"{path.stem}.npz")["vertices"][peer_vertex_indices]
            write_ply(output_directory / path.name, template.with_vertices(transforms[path.stem].inverse()(vertices)))
    seconds += time.perf_counter() - start_time
    return Measurement(seconds + report["seconds"], report["peak_megabytes"], report["errors"])


def measure_in_subprocess(program: Program, suite: Suite, output_directory: Path) -> Measurement:
    """Run `program` in a new process whose numerical libraries use one thread."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(program, suite, output_directory).result()


def build_distance_graph(mesh: Mesh) -> sparse.csr_array:
    """Return the (V, V) lengths of the steps that a geodesic path may take, for an undirected search.

    Steps span up to two edges, which reduces the overestimate of paths along edges, or cross a gap between components.
    """
    vertex_count = len(mesh.vertices)
    shape = (vertex_count, vertex_count)
    edges = find_edges(mesh.faces).vertices
    adjacency = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape)
    one_ring = adjacency + adjacency.T + sparse.eye_array(vertex_count)
    steps = np.column_stack(sparse.triu(one_ring @ one_ring, 1).nonzero())
    labels = label_components(edges, vertex_count)
    if labels.max() > 0:
        max_gap = MAX_COMPONENT_GAP * np.sqrt(mesh.face_areas.sum())
        close_pairs = build_kdtree(mesh.vertices).query_pairs(max_gap, output_type="ndarray")
        steps = np.vstack([steps, close_pairs[np.not_equal(*labels[close_pairs.T])]])
    starts, ends = mesh.vertices[steps.T]
    return sparse.csr_array((compute_norms(ends - starts), tuple(steps.T)), shape)


def compute_geodesic_error(target: Mesh, actual: Array, expected: Array) -> float:
    """Return the mean distance on `target` between the (M, 3) markers, in % of the square root of its area.

    The Euclidean distance is a lower bound, and is also used between disconnected components.
    """
    stride = max(len(expected) // GEODESIC_MARKER_COUNT, 1)
    surface = weld_and_subdivide(target, min_face_count=MIN_GEODESIC_FACE_COUNT)
    starts, ends = build_kdtree(surface.vertices).query(np.stack([expected[::stride], actual[::stride]]))[1]
    path_lengths = dijkstra(build_distance_graph(surface), directed=False, indices=starts)[np.arange(len(ends)), ends]
    distances = compute_norms(actual - expected)[::stride]
    np.maximum(distances, path_lengths, out=distances, where=np.isfinite(path_lengths))
    return float(100 * distances.mean() / np.sqrt(target.face_areas.sum()))


def compute_scores(suite: Suite, output_directory: Path, measurement: Measurement) -> Array:
    """Return (targets, 4) marker, surface, fold and geodesic errors in %. A pair that raised has a row of NaN."""
    mesh = read_ply(suite.template_path)
    template = Template(mesh)
    template_markers = suite.markers[suite.template_path.stem]
    is_on_template = np.isfinite(template_markers).all(axis=1)
    surface_points = SurfaceIndex(mesh).find_closest_points(template_markers[is_on_template])[0]
    scores = np.full((len(suite.target_paths), 4), np.nan)
    for index, path in enumerate(suite.target_paths):
        if path.stem in measurement.errors:
            continue
        target = read_ply(path)
        registered = mesh.with_vertices(read_ply(output_directory / path.name).vertices)
        target_markers = suite.markers[path.stem][is_on_template]
        is_on_target = np.isfinite(target_markers).all(axis=1)
        expected = target_markers[is_on_target]
        actual = surface_points.interpolate_positions(registered)[is_on_target]
        scores[index] = (
            100 * compute_norms(actual - expected).mean() / mesh.diagonal,
            100 * compute_surface_distance(registered, target) / mesh.diagonal,
            100 * find_folded_edges(template, template.surface.restrict_to_active(registered.vertices)).mean(),
            compute_geodesic_error(target, actual, expected),
        )
    return scores


def average_scores(scores: Array) -> Array:
    """Return the (4,) means of the rows of `scores` that have a result, or NaN if none has."""
    rows = scores[~np.isnan(scores).all(axis=1)]
    return rows.mean(axis=0) if len(rows) else np.full(4, np.nan)


def format_number(value: float, decimal_count: int) -> str:
    return "-" if np.isnan(value) else f"{value:.{decimal_count}f}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def benchmark_suite(suite_name: str, suite: Suite, programs: dict[str, Program]) -> None:
    """Print a table row for each of `programs`, and each peer's exceptions on stderr."""
    baseline_seconds = np.nan
    for name, program in programs.items():
        with tempfile.TemporaryDirectory() as temporary_directory:
            output_directory = Path(temporary_directory) / "registered"
            measurement = measure_in_subprocess(program, suite, output_directory)
            scores = compute_scores(suite, output_directory, measurement)
        for stem, message in measurement.errors.items():
            print(f"{suite_name}/{stem}.ply: {name} raised {message}", file=sys.stderr)
        pair_count = len(scores) - len(measurement.errors)
        pair_seconds = measurement.seconds / pair_count if pair_count else np.nan
        if name in PEERS and np.isnan(baseline_seconds):
            baseline_seconds = pair_seconds
        marker_error, _, _, geodesic_error = average_scores(scores)
        print_row(
            suite_name,
            name,
            *(format_number(value, 3) for value in average_scores(scores[:5])[:3]),
            format_number(marker_error, 3),
            format_number(geodesic_error, 2),
            np.count_nonzero(scores[:, 3] > FAILURE_THRESHOLD),
            len(measurement.errors),
            format_number(measurement.seconds, 1),
            format_number(pair_seconds, 2),
            format_number(baseline_seconds / pair_seconds, 1),
            format_number(measurement.peak_megabytes, 0),
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", type=Path, nargs="+", metavar="SUITE")
    parser.add_argument("--first", type=int, metavar="N", help="use only the first N targets (default: all)")
    parser.add_argument("--template", type=int, default=0, metavar="N", help="the template's file number (default: 0)")
    parser.add_argument("--rotate", action="store_true", help="apply a seeded random rotation to each target")
    parser.add_argument(
        "--build", action="store_true", help="also run warp on every core, and build with one job and with two"
    )
    parser.add_argument("--meshmonk-python", metavar="PYTHON", help="a Python 3.11 interpreter with meshmonk==0.3.0")
    parser.add_argument("--pyfmaps-python", metavar="PYTHON", help="a Python interpreter with pyfmaps==1.3.1")
    parser.add_argument(
        "--normalise", action="store_true", help="centre and scale each target for the peers, if it is not pre-aligned"
    )
    options = parser.parse_args()
    if options.first is not None and options.first < 1:
        parser.error(f"--first: expected at least 1, got {options.first}")
    for peer in PEERS:
        python = getattr(options, f"{peer}_python")
        if python and not shutil.which(python):
            parser.error(f"--{peer}-python: {python} is not an executable")
    return options


def select_programs(options: argparse.Namespace) -> dict[str, Program]:
    """Return the programs to measure, keyed by row label, peers first."""
    programs: dict[str, Program] = {}
    for peer in PEERS:
        python = getattr(options, f"{peer}_python")
        if python:
            programs[peer] = partial(measure_peer, peer=peer, python=python, normalise=options.normalise)
    programs["warp"] = measure_warp
    if options.build:
        programs["warp on every core"] = partial(measure_warp, options=())
        programs["build"] = partial(measure_build, job_count=1)
        programs["build with two jobs"] = partial(measure_build, job_count=2)
    return programs


def main() -> None:
    options = parse_options()
    programs = select_programs(options)
    print_row(*COLUMNS)
    print("|---" * len(COLUMNS) + "|")
    for directory in options.suites:
        suite = load_suite(directory, options.template, options.first)
        with tempfile.TemporaryDirectory() as rotated_directory:
            if options.rotate:
                suite = rotate_targets(suite, Path(rotated_directory))
            benchmark_suite(directory.name, suite, programs)


if __name__ == "__main__":
    main()
