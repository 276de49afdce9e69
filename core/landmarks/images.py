"""Thin-plate spline warping and morphing of images.

An image is (H, W) or (H, W, C), top row first. A point is (x, y), and the centre of the top left pixel is (0, 0).
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage, sparse

from ..arguments import require_shape, validate_arguments, validate_image, validate_points
from ..arrays import Array, compute_norms
from ..errors import InputError
from ..progress import ProgressCallback, Status, ignore_progress
from .specimens import Specimen
from .spline import ThinPlateSpline, fit_spline

_GRID_NODE_COUNT = 50_000
_PIXELS_PER_BAND = 32_000
# The spline is evaluated exactly in grid cells whose estimated interpolation error exceeds this.
_MAX_INTERPOLATION_ERROR_PIXELS = 0.1
# Bound on the error of cubic interpolation, per unit of fourth difference.
_ERROR_PER_FOURTH_DIFFERENCE = 0.05
# Bound on the error of cubic interpolation of r^2 log r, on a grid of spacing 1.
_ERROR_PER_KERNEL_WEIGHT = 0.3


def get_pixel_coordinates(specimen: Specimen, height: int, origin: str = "") -> Array:
    """Return the (P, 2) pixel coordinates of `specimen` in an image of `height` rows.

    `origin` is the edge from which the specimen's y is measured. It defaults to `specimen.space`, and then to "top".
    """
    if specimen.points.shape[1] == 3 and np.nan_to_num(specimen.points[:, 2]).any():
        raise InputError(f"{specimen.name}: has 3D landmarks; expected 2D landmarks for an image")
    points = specimen.remove_scale().points[:, :2]
    return points * [1, -1] + [0, height - 1] if (origin or specimen.space) == "bottom" else points


def convert_to_file_frame(specimen: Specimen, height: int, suffix: str) -> Specimen:
    """Convert pixel coordinates to the convention of the format `suffix`: y from the bottom in tps, else the top."""
    if suffix.lower() != ".tps":
        return specimen
    return replace(specimen, points=get_pixel_coordinates(specimen, height, "bottom"), space="bottom")


@validate_arguments(
    image=validate_image, source=validate_points, target=validate_points, size=require_shape((2,), (3,))
)
def warp_image(
    image: Array,
    source: Array,
    target: Array,
    smoothing: float = 0.0,
    size: tuple[int, ...] | None = None,
    *,
    name: str = "landmarks",
    progress: ProgressCallback = ignore_progress,
) -> Array:
    """Warp `image` so that the (P, 2) `source` points move to `target`, keeping its dtype. `size` is (height, width).

    Each output pixel is sampled through the spline from `target` to `source` (backward mapping), so there are no
    holes. Coordinates outside the image are clamped to its edge.
    """
    if image.ndim not in (2, 3) or min(image.shape[:2]) < 2 or np.shape(source)[1:] != (2,):
        raise InputError(
            f"{name}: expected 2D landmarks and an image of at least 2 by 2 pixels, got shapes {np.shape(source)} "
            f"and {image.shape}"
        )
    height, width = (size or image.shape)[:2]
    colours = image.reshape(image.shape[0] * image.shape[1], -1).astype(np.float32, copy=False)
    warped = np.empty((height, width, *image.shape[2:]), image.dtype)
    for rows, x, y in iterate_pixel_map(fit_spline(target, source, smoothing, name), height, width):
        progress(Status(rows.start / height, "Warping"))
        samples = _build_bilinear_matrix(x.ravel(), y.ravel(), image.shape[0], image.shape[1]) @ colours
        if image.dtype.kind != "f":
            np.rint(samples, out=samples)
        warped[rows] = samples.reshape(warped[rows].shape)
    return warped


@validate_arguments(
    first=validate_image, second=validate_image, first_points=validate_points, second_points=validate_points
)
def morph_images(
    first: Array,
    second: Array,
    first_points: Array,
    second_points: Array,
    frames: int,
    smoothing: float = 0.0,
    *,
    name: str = "landmarks",
    progress: ProgressCallback = ignore_progress,
) -> Iterator[Array]:
    """Yield `frames` images of a morph from `first` to `second`, with the shape and dtype of `first`.

    The image border stays fixed.
    """
    if frames < 2:
        raise InputError(f"frames: expected at least 2, got {frames}")
    if first.shape[2:] != second.shape[2:] or first.dtype != second.dtype or first_points.shape != second_points.shape:
        raise InputError(f"{name}: a morph requires two images with the same channels, data type and landmark count")
    unit_border = np.array([(x, y) for x in (0, 0.5, 1) for y in (0, 0.5, 1) if (x, y) != (0.5, 0.5)])
    first_extent = np.array(first.shape[1::-1]) - 1
    second_extent = np.array(second.shape[1::-1]) - 1
    # `second` keeps its aspect ratio, and is scaled to cover the frame as far as its landmarks stay inside.
    landmark_radius = np.nanmax(np.abs(second_points - second_extent / 2), axis=0, initial=0)
    landmark_extent = np.clip(2.1 * landmark_radius, 1, second_extent)
    scale = min((first_extent / second_extent).max(), (first_extent / landmark_extent).min())
    first_controls = np.vstack([first_points, unit_border * first_extent])
    second_controls = np.vstack([second_points, (unit_border - 0.5) * first_extent / scale + second_extent / 2])
    final_controls = (second_controls - second_extent / 2) * scale + first_extent / 2
    for fraction in np.linspace(0, 1, frames).tolist():
        progress(Status(fraction, "Morphing"))
        frame_controls = (1 - fraction) * first_controls + fraction * final_controls
        blended = np.zeros(first.shape, np.float32)
        for image, controls, weight in ((first, first_controls, 1 - fraction), (second, second_controls, fraction)):
            if weight:
                warped = warp_image(image, controls, frame_controls, smoothing, first.shape, name=name)
                blended += np.float32(weight) * warped
        yield np.asarray(blended if first.dtype.kind == "f" else np.rint(blended), first.dtype)


def iterate_pixel_map(spline: ThinPlateSpline, height: int, width: int) -> Iterator[tuple[slice, Array, Array]]:
    """Yield bands of rows with the x and y to which `spline` maps each pixel, accurate to 0.25 pixels.

    The spline is evaluated on a coarse grid and interpolated bicubically, except in cells where that is inaccurate.
    """
    spacing = max(round((height * width / _GRID_NODE_COUNT) ** 0.5), 1)
    cell_row_count = math.ceil(height / spacing)
    cell_column_count = math.ceil(width / spacing)
    # Two extra nodes on each side provide the fourth differences of every cell.
    node_x = spacing * np.arange(-2.0, cell_column_count + 3)
    node_y = spacing * np.arange(-2.0, cell_row_count + 3)
    nodes = spline(np.stack(np.meshgrid(node_x, node_y), axis=-1))
    inaccurate_mask = _find_inaccurate_cells(spline, nodes, spacing)
    cubic_weights = _compute_cubic_weights(spacing)
    windows = np.lib.stride_tricks.sliding_window_view(np.moveaxis(nodes, -1, 0)[:, 1:-1, 1:-1], 4, axis=2)
    # Interpolate along x here, and along y for each band.
    node_rows = (windows @ cubic_weights.T).reshape(2, cell_row_count + 3, -1)[..., :width].astype(np.float32)
    cubic_weights = cubic_weights.astype(np.float32)
    band_height = max(_PIXELS_PER_BAND // width, 1)
    for cell_row in range(cell_row_count):
        top = cell_row * spacing
        cell_height = min(spacing, height - top)
        exact_columns = np.flatnonzero(np.repeat(inaccurate_mask[cell_row], spacing)[:width])
        for start in range(0, cell_height, band_height):
            stop = min(start + band_height, cell_height)
            coordinates = cubic_weights[start:stop] @ node_rows[:, cell_row : cell_row + 4]
            if len(exact_columns):
                pixels = np.stack(np.meshgrid(exact_columns, np.arange(top + start, top + stop)), axis=-1)
                coordinates[:, :, exact_columns] = np.moveaxis(spline(pixels), -1, 0)
            yield slice(top + start, top + stop), coordinates[0], coordinates[1]


def _compute_cubic_weights(spacing: int) -> Array:
    """Return (spacing, 4) Lagrange weights of the nodes at -1, 0, 1 and 2, for equally spaced positions in [0, 1)."""
    return np.vander(np.arange(spacing) / spacing, 4) @ np.linalg.inv(np.vander([-1.0, 0, 1, 2]))


def _find_inaccurate_cells(spline: ThinPlateSpline, nodes: Array, spacing: int) -> Array:
    """Return a mask of the grid cells whose estimated error exceeds `_MAX_INTERPOLATION_ERROR_PIXELS`."""
    differences = compute_norms(np.diff(nodes, 4, axis=0))[:, 2:-2] + compute_norms(np.diff(nodes, 4, axis=1))[2:-2]
    errors = _ERROR_PER_FOURTH_DIFFERENCE * ndimage.maximum_filter(differences, 2)[1:, 1:]
    # The finite differences can miss the curvature peak at a landmark that lies between nodes.
    peak_errors = np.zeros(np.add(errors.shape, 2))
    columns, rows = (np.floor(spline.normalisation.inverse()(spline.centres) / spacing) + 1).T
    is_inside = (rows >= 0) & (rows < peak_errors.shape[0]) & (columns >= 0) & (columns < peak_errors.shape[1])
    normalised_spacing = spacing * spline.normalisation.scale
    kernel_errors = _ERROR_PER_KERNEL_WEIGHT * compute_norms(spline.weights) * normalised_spacing**2
    np.add.at(peak_errors, (rows[is_inside].astype(int), columns[is_inside].astype(int)), kernel_errors[is_inside])
    peak_errors = ndimage.convolve(peak_errors, np.outer([0.3, 1, 0.3], [0.3, 1, 0.3]))[1:-1, 1:-1]
    return (np.maximum(errors, peak_errors) > _MAX_INTERPOLATION_ERROR_PIXELS) & (spacing > 1)


def _build_bilinear_matrix(x: Array, y: Array, height: int, width: int) -> sparse.csr_array:
    """Return the (N, height * width) matrix that samples a flattened image bilinearly at (N,) `x` and `y`."""
    x = np.clip(x, 0, width - 1)
    y = np.clip(y, 0, height - 1)
    left = np.minimum(np.floor(x), width - 2)
    top = np.minimum(np.floor(y), height - 2)
    x -= left
    y -= top
    xy = x * y
    top_right_weights = x - xy
    weights = np.stack([1 - y - top_right_weights, top_right_weights, y - xy, xy], axis=1)
    top_left = top.astype(np.int32) * np.int32(width) + left.astype(np.int32)
    bottom_left = top_left + np.int32(width)
    pixel_indices = np.stack([top_left, top_left + 1, bottom_left, bottom_left + 1], axis=1)
    row_offsets = np.arange(0, weights.size + 1, 4, dtype=np.int32)
    return sparse.csr_array((weights.ravel(), pixel_indices.ravel(), row_offsets), (len(x), height * width))
