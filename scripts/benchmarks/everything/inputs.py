"""Generation of an input file of each type that Morphwright reads, in the current directory."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from morphwright.core.formats.landmarks import write_landmarks
from morphwright.core.formats.mesh.ply import write_ply
from morphwright.core.formats.tables.table import write_table
from morphwright.core.geometry.camera import VIEW_DIRECTIONS, Camera, compute_view_rotation
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.raster import render_shaded_image
from morphwright.core.landmarks.specimens import Landmarks
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model
from morphwright.core.png import encode_png
from morphwright.core.sketch.reconstruction.dataset import (
    SAMPLE_SUFFIX,
    TrainingSamples,
    create_training_sample,
    write_samples,
)
from morphwright.core.sketch.reconstruction.line_rendering import render_line_drawing
from morphwright.core.sketch.reconstruction.network.train import train_network
from morphwright.core.sketch.reconstruction.presets import TRAINING_PRESETS

from ..scale import create_blob

# These four are multiplied by the scale factor.
VERTEX_COUNT = 5000
SPECIMEN_COUNT = 100
PIXEL_COUNT = 400_000
SAMPLE_COUNT = 4

EXAMPLE_COUNT = 10
SCAN_COUNT = 3
LANDMARK_COUNT = 30
DRAWING_SIZE_PIXELS = 400


def describe_inputs(scale_factor: int) -> str:
    return (
        f"{scale_factor * VERTEX_COUNT:,} vertices in each of {SCAN_COUNT} scans "
        f"and in a model of {EXAMPLE_COUNT} examples, "
        f"{scale_factor * SPECIMEN_COUNT:,} specimens of {LANDMARK_COUNT} landmarks, "
        f"and images of {scale_factor * PIXEL_COUNT / 1e6:g} megapixels"
    )


def write_inputs(scale_factor: int) -> None:
    vertex_count = scale_factor * VERTEX_COUNT
    image_size = round((scale_factor * PIXEL_COUNT) ** 0.5)
    unit_sphere = sphere(vertex_count)
    meshes = [_create_coloured_blob(unit_sphere, seed) for seed in range(EXAMPLE_COUNT)]
    model = compute_pca_model(meshes[0], [Example(mesh.name, mesh.vertices, mesh.colours) for mesh in meshes])
    model.save("model.npz")
    write_table(Path("attributes.csv"), ["name", "weight"], ([mesh.name, mesh.face_areas.sum()] for mesh in meshes))
    write_landmarks("base.csv", Landmarks.of([meshes[0].vertices[:: vertex_count // LANDMARK_COUNT][:LANDMARK_COUNT]]))
    Path("scans").mkdir()
    for index in range(SCAN_COUNT):
        scan = _create_coloured_blob(sphere(vertex_count + 1 + index), EXAMPLE_COUNT + index)
        write_ply(Path(f"scans/{index}.ply"), scan)
    scan = _create_coloured_blob(sphere(vertex_count - 1), EXAMPLE_COUNT)
    write_ply(Path("part.ply"), Mesh(scan.vertices, scan.faces[scan.vertices[scan.faces[:, 0], 2] > -0.3]))
    _write_specimens(scale_factor * SPECIMEN_COUNT, image_size)
    _write_images(model.instance([1, -1]), image_size)
    _write_network(meshes[0], scale_factor * SAMPLE_COUNT)


def _create_coloured_blob(unit_sphere: Mesh, seed: int) -> Mesh:
    colours = 0.5 + 0.3 * np.sin(3 * unit_sphere.vertices + seed / 20)
    return replace(create_blob(unit_sphere, seed), colours=colours, name=f"shape{seed}")


def _write_specimens(specimen_count: int, image_size: int) -> None:
    """Write outlines of two classes in pixel coordinates, their labels, and the first two as separate files."""
    angles = np.linspace(0, 2 * np.pi, LANDMARK_COUNT, endpoint=False)
    class_indices = np.arange(specimen_count) % 2
    taper = 1 - 0.3 * class_indices[:, None] * np.cos(angles)
    x, y = np.broadcast_arrays(np.cos(angles), 0.6 * np.sin(angles) * taper)
    shapes = np.stack([x, y], axis=2) + np.random.default_rng(0).normal(0, 0.01, (specimen_count, LANDMARK_COUNT, 2))
    shapes = image_size * (0.5 + 0.4 * shapes)
    for filename, subset in {"leaves.tps": shapes, "a.tps": shapes[:1], "b.tps": shapes[1:2]}.items():
        write_landmarks(filename, Landmarks.of(subset))
    rows = ([name, ("oval", "egg")[class_index]] for name, class_index in enumerate(class_indices, 1))
    write_table(Path("labels.csv"), ["name", "class"], rows)


def _write_images(mesh: Mesh, image_size: int) -> None:
    """Write two line drawings, a photo, and the pixel positions of 12 front-facing vertices in that photo."""
    upsampling_indices = np.arange(image_size) * DRAWING_SIZE_PIXELS // image_size
    for view in ("front", "side"):
        rotation = compute_view_rotation(VIEW_DIRECTIONS[view])
        camera = Camera.from_points(mesh.vertices, rotation, (DRAWING_SIZE_PIXELS, DRAWING_SIZE_PIXELS))
        image = render_line_drawing(mesh, camera)[np.ix_(upsampling_indices, upsampling_indices)]
        Path(f"{view}.png").write_bytes(encode_png(np.dstack([image, image, image, np.ones_like(image)])))
    camera = Camera(compute_view_rotation((1, -2, 1)), np.zeros(3), image_size / 5, (image_size, image_size), 8.0)
    Path("photo.png").write_bytes(encode_png(render_shaded_image(mesh, camera, 1)))
    front_facing_indices = np.flatnonzero(mesh.vertex_normals @ camera.rotation[2] > 0.6)
    vertex_indices = np.random.default_rng(0).choice(front_facing_indices, 12, replace=False)
    pixels = camera.project_points(mesh.vertices[vertex_indices])[:, :2]
    write_table(Path("clicks.csv"), ["vertex", "x", "y"], np.c_[vertex_indices, pixels])


def _write_network(mesh: Mesh, sample_count: int) -> None:
    """Write `sample_count` copies of the sample of `mesh`, and a network that is overfitted to it."""
    Path("samples").mkdir()
    sample = create_training_sample(mesh, map_size=32)[0]
    write_samples(Path(f"samples/0{SAMPLE_SUFFIX}"), TrainingSamples.from_batches([sample] * sample_count))
    train_network(sample, Path("net.safetensors"), replace(TRAINING_PRESETS["tiny"], step_count=60, batch_size=1))
