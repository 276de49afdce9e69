"""Write benchmark suites that are harder than the public ones, in the same layout.

    python scripts/benchmarks/hard_suites.py OUT [SUITE ...]

`OUT/shells` has skull-like shapes with thin double walls, inner plates, openings and fine ridges. Each is meshed on a
grid of its own, so that no vertex lies at its true match. For each SUITE, `OUT/noisy-SUITE` has its meshes with
scanner noise and holes.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from morphwright.addon.files.meshes import read_mesh, write_mesh
from morphwright.core.arrays import Array, compute_norms
from morphwright.core.geometry.isosurface import mesh_implicit_surface
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.surface_points import sample_surface

SHELL_COUNT = 8
MARKER_COUNT = 1000
HALF_THICKNESS = 0.018
CELL_SIZE = 0.02
# The wavelength and the RMS displacement of each octave of the variation between shells.
OCTAVES = ((4.0, 0.07), (1.5, 0.03), (0.6, 0.01), (0.25, 0.003))
# In diagonals.
NOISE_STD = 0.0007
HOLE_RADIUS = 0.025
HOLE_COUNT = 8


def compute_shell_distances(points: Array) -> Array:
    """Return approximate signed distances of (N, 3) `points` to the mean shell, which is symmetric in x."""
    points = np.c_[np.abs(points[:, 0]), points[:, 1:]]
    x, y, z = points.T

    def compute_ellipsoid_distances(centre: list[float], radii: list[float]) -> Array:
        offsets = (points - centre) / radii
        norms = compute_norms(offsets)
        return norms * (norms - 1) / (compute_norms(offsets / radii) + 1e-9)

    cranium = compute_ellipsoid_distances([0, 0.05, -0.4], [0.45, 0.33, 0.52])
    snout = compute_ellipsoid_distances([0, -0.03, 0.4], [0.19, 0.2, 0.62])
    bulla = compute_ellipsoid_distances([0.27, -0.24, -0.55], [0.14, 0.12, 0.17])
    outer = np.minimum.reduce([cranium, snout, bulla])
    ridges = 0.012 * np.exp(-((np.sin(7 * z + 9 * x * x) / 0.2) ** 2))
    wall = np.abs(outer) - HALF_THICKNESS - ridges
    septum = np.maximum.reduce([x - HALF_THICKNESS, outer, 0.1 - z])
    palate = np.maximum.reduce([np.abs(y + 0.05 + 0.04 * np.sin(14 * z)) - HALF_THICKNESS, outer, -0.1 - z])
    arch = np.hypot(np.hypot(x - 0.18, (z - 0.05) / 1.3) - 0.3, (y + 0.08) / 1.8) - 0.025
    solid = np.minimum.reduce([wall, septum, palate, np.maximum(arch, -outer)])
    for *centre, radius in ([0, -0.05, -0.92, 0.15], [0, 0, 1.02, 0.12], [0.22, 0.08, 0.1, 0.1]):
        solid = np.maximum(solid, radius - compute_norms(points - centre))
    return solid


def mesh_shell(seed: int) -> Mesh:
    """Return the mean shell, meshed on a randomly rotated grid."""
    rotation = Rotation.random(rng=seed).as_matrix()
    bound = np.full(3, 1.1)
    mesh = mesh_implicit_surface(lambda points: compute_shell_distances(points @ rotation), -bound, bound, CELL_SIZE)
    return Mesh(mesh.vertices @ rotation, mesh.faces)


def deform_points(points: Array, seed: int) -> Array:
    """Return (N, 3) `points` under a random Fourier field."""
    rng = np.random.default_rng(seed)
    wave_count = 24
    deformed = points.copy()
    for wavelength, amplitude in OCTAVES:
        frequencies = rng.normal(size=(3, wave_count)) * 2 * np.pi / (wavelength * np.sqrt(3))
        waves = np.sin(points @ frequencies + rng.uniform(0, 2 * np.pi, wave_count))
        deformed += waves @ rng.normal(size=(wave_count, 3)) * amplitude * np.sqrt(2 / (3 * wave_count))
    return deformed


def write_shells(directory: Path) -> None:
    directory.mkdir(parents=True)
    reference = mesh_shell(SHELL_COUNT)
    markers = sample_surface(reference, MARKER_COUNT).interpolate_positions(reference)
    for index in range(SHELL_COUNT):
        mesh = mesh_shell(index)
        write_mesh(directory / f"{index:02}.ply", mesh.with_vertices(deform_points(mesh.vertices, index)))
    arrays = {f"{index:02}": deform_points(markers, index) for index in range(SHELL_COUNT)}
    np.savez(directory / "markers.npz", allow_pickle=False, **arrays)


def write_noisy_suite(suite: Path, directory: Path) -> None:
    directory.mkdir(parents=True)
    shutil.copyfile(suite / "markers.npz", directory / "markers.npz")
    for index, path in enumerate(sorted(suite.glob("[0-9][0-9].ply"))):
        rng = np.random.default_rng(index)
        mesh = read_mesh(path)
        noise = rng.normal(0, NOISE_STD * mesh.diagonal, (len(mesh.vertices), 1))
        faces = mesh.faces
        # The template has no holes, so that every marker has a face.
        for centre in rng.choice(mesh.vertices, HOLE_COUNT if index else 0):
            faces = faces[compute_norms(mesh.vertices[faces[:, 0]] - centre) > HOLE_RADIUS * mesh.diagonal]
        write_mesh(directory / path.name, Mesh(mesh.vertices + noise * mesh.vertex_normals, faces))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("suites", type=Path, nargs="*")
    options = parser.parse_args()
    write_shells(options.output_directory / "shells")
    for suite in options.suites:
        write_noisy_suite(suite, options.output_directory / f"noisy-{suite.name}")


if __name__ == "__main__":
    main()
