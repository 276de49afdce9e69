"""Line drawings as oriented 2D point sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Array, compute_norms, expand_ranges, normalise_vectors
from ..errors import InputError

# Strokes are resampled at this many points along the longer side of their bounding box.
_SAMPLES_PER_EXTENT = 400


@dataclass(frozen=True, eq=False)
class Drawing:
    """N roughly evenly spaced points on the centre lines of a drawing, with x right and y down, in any unit.

    Attributes:
        points: (N, 2).
        normals: (N, 2) unit normals of the lines, of either sign.
        name: the file or object, for error messages.
        is_filled: whether the lines are the boundary of a filled silhouette, which has no interior lines.
    """

    points: Array
    normals: Array
    name: str = "drawing"
    is_filled: bool = False

    @classmethod
    def of_strokes(cls, strokes: Sequence[Array], name: str = "strokes") -> Self:
        """Create a drawing from (P, 2) polylines, ignoring non-finite and zero-length segments."""
        stroke_segments = [np.stack([stroke[:-1], stroke[1:]], axis=1) for stroke in strokes]
        segments = np.concatenate([np.zeros((0, 2, 2)), *stroke_segments])
        segments = segments[np.isfinite(segments).all(axis=(1, 2))]
        segments = segments[(segments[:, 0] != segments[:, 1]).any(axis=1)]
        if not len(segments):
            raise InputError(f"{name}: has no strokes of non-zero length")
        starts = segments[:, 0]
        vectors = segments[:, 1] - starts
        spacing = np.ptp(segments.reshape(-1, 2), axis=0).max() / _SAMPLES_PER_EXTENT
        interval_counts = np.ceil(2 * compute_norms(vectors) / spacing)
        segment_indices, sample_indices = expand_ranges(0 * interval_counts, interval_counts)
        fractions = sample_indices / interval_counts[segment_indices]
        points = starts[segment_indices] + vectors[segment_indices] * fractions[:, None]
        return cls(points, compute_segment_normals(vectors[segment_indices]), name).grid_subsample(spacing)

    @property
    def centre(self) -> Array:
        """The (2,) centre of the bounding box."""
        return (self.points.min(axis=0) + self.points.max(axis=0)) / 2

    @property
    def extent(self) -> Array:
        """The (2,) width and height of the bounding box."""
        return np.ptp(self.points, axis=0)

    def grid_subsample(self, spacing: float) -> Self:
        """Return the drawing with one point per grid cell of side `spacing`."""
        indices = select_first_per_cell(self.points, spacing)
        return replace(self, points=self.points[indices], normals=self.normals[indices])


def compute_segment_normals(segment_vectors: Array) -> Array:
    """Return the (N, 2) unit normals of (N, 2) `segment_vectors`."""
    return normalise_vectors(segment_vectors[:, ::-1] * [1.0, -1.0])


def select_first_per_cell(points: Array, spacing: float) -> Array:
    """Return the index of the first of the (N, 2) `points` in each grid cell of side `spacing`."""
    x, y = np.floor(points / spacing).astype(np.int64).T
    return np.unique((x << 32) + y, return_index=True)[1]


def splat_points(coordinates: Array, grid_shape: Sequence[int], values: Array | float = 1.0) -> Array:
    """Accumulate `values` at (N, D) `coordinates` on a grid, multilinearly over the 2 ** D nearest cell centres."""
    corner_offsets = np.array(list(np.ndindex((2,) * len(grid_shape))))[:, None]
    corners = np.floor(coordinates - 0.5) + corner_offsets
    contributions = (1 - np.abs(corners + 0.5 - coordinates)).prod(axis=2) * values
    cells = corners.astype(int)
    is_in_grid = ((cells >= 0) & (cells < grid_shape)).all(axis=2)
    flat_indices = np.ravel_multi_index(cells[is_in_grid].T, grid_shape)
    return np.bincount(flat_indices, contributions[is_in_grid], np.prod(grid_shape)).reshape(grid_shape)
