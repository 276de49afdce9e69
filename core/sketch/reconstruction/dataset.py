"""Training data for the network: a directory with one sample file per shape."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...geometry.camera import VIEW_DIRECTIONS, Camera, compute_view_rotation
from ...geometry.mesh import Mesh
from ..ink import find_drawing
from .line_rendering import render_line_drawing
from .maps import rasterise_drawings, render_maps, transform_to_network_frame

SAMPLE_SUFFIX = ".sample.npz"
_FORMAT_VERSION = 1
_MIN_DRAWING_SIZE_PIXELS = 256


@dataclass(frozen=True, eq=False)
class TrainingSamples:
    """The network inputs and targets of N shapes, at a map size of S pixels.

    Attributes:
        views: the names of the drawn views.
        line_images: (N, views, 2 S, 2 S) uint8 line images, with 0 for background and 255 for lines.
        maps: (N, 12, 5, S, S) int8 depth, three normal components and mask, each multiplied by 127.
    """

    views: tuple[str, ...]
    line_images: Array
    maps: Array

    @classmethod
    def from_batches(cls, batches: Sequence["TrainingSamples"]) -> Self:
        """Concatenate `batches`, which must have the same views and map size."""
        line_images = np.concatenate([batch.line_images for batch in batches])
        maps = np.concatenate([batch.maps for batch in batches])
        return cls(batches[0].views, line_images, maps)


def create_training_sample(
    mesh: Mesh, views: Sequence[str] = ("front", "side"), map_size: int = 64, up: str = "Z", seed: int = 0
) -> tuple[TrainingSamples, dict[str, Array]]:
    """Return the sample of `mesh`, and its jittered drawings as greyscale images by view."""
    if map_size % 16 or not 16 <= map_size <= 512:
        raise InputError(f"size: expected a multiple of 16 from 16 to 512, got {map_size}")
    if not mesh.face_areas.sum() > 0:
        raise InputError(f"{mesh.name}: has no surface to draw")
    mesh = transform_to_network_frame(mesh, views, up)
    rng = np.random.default_rng(seed)
    image_size = max(_MIN_DRAWING_SIZE_PIXELS, 2 * map_size)
    cameras = {
        view: Camera.from_points(mesh.vertices, compute_view_rotation(VIEW_DIRECTIONS[view]), (image_size, image_size))
        for view in views
    }
    images = {view: render_line_drawing(mesh, camera, rng) for view, camera in cameras.items()}
    drawings = {view: find_drawing(image, f"{mesh.name}, {view} view") for view, image in images.items()}
    line_images = np.rint(255 * rasterise_drawings(drawings, 2 * map_size)).astype(np.uint8)
    maps = render_maps(mesh, map_size)
    map_channels = np.stack([np.clip(maps.depth, -1, 1), *np.moveaxis(maps.normals, 3, 0), maps.mask], axis=1)
    quantised_maps = np.rint(127 * map_channels).astype(np.int8)
    return TrainingSamples(tuple(views), line_images[None], quantised_maps[None]), images


def write_samples(path: Path, samples: TrainingSamples) -> None:
    # These keywords are the stored keys. They must not follow a renaming of the fields.
    np.savez_compressed(
        path, version=_FORMAT_VERSION, views=samples.views, pages=samples.line_images, maps=samples.maps
    )


def read_samples(directory: Path) -> TrainingSamples:
    """Read and concatenate the sample files in `directory`, sorted by name."""
    paths = sorted(directory.glob(f"*{SAMPLE_SUFFIX}"))
    if not paths:
        raise InputError(f"{directory}: contains no {SAMPLE_SUFFIX} files; create them with `sketch dataset`")
    batches = [_read_sample_file(path) for path in paths]
    first_batch = batches[0]
    for path, batch in zip(paths, batches, strict=True):
        if batch.views != first_batch.views or batch.maps.shape[1:] != first_batch.maps.shape[1:]:
            raise InputError(
                f"{path}: expected {_describe_layout(first_batch)} as in {paths[0].name}, got {_describe_layout(batch)}"
            )
    return TrainingSamples.from_batches(batches)


def _describe_layout(samples: TrainingSamples) -> str:
    return f"views {list(samples.views)} and map shape {samples.maps.shape[1:]}"


def _read_sample_file(path: Path) -> TrainingSamples:
    try:
        with np.load(path, allow_pickle=False) as archive:
            version = archive["version"]
            samples = TrainingSamples(tuple(archive["views"].tolist()), archive["pages"], archive["maps"])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: is truncated or is not a sample file") from error
    if version != _FORMAT_VERSION:
        raise InputError(f"{path}: expected sample format version {_FORMAT_VERSION}, got {version}")
    return samples
