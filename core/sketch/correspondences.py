"""Nearest-neighbour correspondences between the contours of a mesh and the lines of a drawing."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms, dot, normalise_vectors
from ..geometry.closest import build_kdtree
from ..geometry.surface_points import SurfacePoints
from .contours import POINT_SPACING_PIXELS, Contours
from .drawing import Drawing

# Drawings are scaled to this extent for fitting.
FIGURE_SIZE_PIXELS = 300
# Height and width of the image in which a scaled drawing is centred.
IMAGE_SHAPE = (400, 400)
_RAY_DIRECTIONS = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(16) * np.pi / 8])
# Weight of a constraint on an interior line, relative to one on the silhouette.
_INTERIOR_WEIGHT = 0.5
# Ratio of the assumed noise to the RMS residual. It exceeds 1 because neighbouring residuals are correlated.
_NOISE_TO_RESIDUAL_RATIO = 4.0
_MIN_RMS_RESIDUAL_PIXELS = 0.3


@dataclass(frozen=True, eq=False)
class ContourConstraints:
    """N point-to-line constraints in image space.

    Attributes:
        surface_points: the constrained points of the mesh.
        directions: (N, 2) the direction along which each projection is constrained.
        residuals: (N,) the target displacement along that direction, in pixels.
        weights: (N,) from 0 to 1.
    """

    surface_points: SurfacePoints
    directions: Array
    residuals: Array
    weights: Array

    @property
    def rms_residual(self) -> float:
        """The weighted RMS of `residuals`."""
        return float(np.sqrt(self.weights @ self.residuals**2 / (self.weights.sum() + 1e-9)))

    @property
    def noise_std(self) -> float:
        """The standard deviation assumed for each constraint, in pixels."""
        return _NOISE_TO_RESIDUAL_RATIO * max(self.rms_residual, _MIN_RMS_RESIDUAL_PIXELS)


def compute_outward_directions(drawing: Drawing) -> Array:
    """Return (N, 2) outward normals for the points that are visible from outside the figure, and 0 for the others.

    Visibility is tested with 16 bundles of parallel rays. Unlike a flood fill, this tolerates gaps in the outline.
    """
    ray_count = len(_RAY_DIRECTIONS)
    heights = _RAY_DIRECTIONS @ drawing.points.T
    lateral_offsets = (_RAY_DIRECTIONS[:, ::-1] * [1, -1]) @ drawing.points.T
    bins = ((lateral_offsets - lateral_offsets.min()) / (2 * POINT_SPACING_PIXELS)).astype(int)
    bins = bins * ray_count + np.arange(ray_count)[:, None]
    max_heights = np.full(bins.max() + 1, -np.inf)
    np.maximum.at(max_heights, bins.ravel(), heights.ravel())
    incidence_cosines = np.abs(_RAY_DIRECTIONS @ drawing.normals.T)
    is_visible = (heights > max_heights[bins] - 3 * POINT_SPACING_PIXELS) & (incidence_cosines > 0.45)
    signed_visibility = dot(is_visible.T @ _RAY_DIRECTIONS, drawing.normals) / 2.5
    return drawing.normals * np.clip(signed_visibility, -1, 1)[:, None]


def _compute_descriptors(drawing: Drawing) -> Array:
    """Return (N, 4) descriptors: the line orientation as a doubled angle, and the outward direction."""
    x, y = drawing.normals.T
    return np.column_stack([0.7 * (x * x - y * y), 1.4 * x * y, compute_outward_directions(drawing)])


class DrawingTarget:
    """A drawing with its descriptors, in the pixel coordinates of the camera that views the mesh."""

    def __init__(self, drawing: Drawing) -> None:
        self.drawing = drawing.grid_subsample(POINT_SPACING_PIXELS)
        self._descriptors = _compute_descriptors(self.drawing)

    def compute_constraints(self, contours: Contours, search_radius: float) -> ContourConstraints:
        """Return constraints that move `contours` to the drawn lines within about `search_radius` pixels.

        Every drawn point is matched to a contour. In the other direction only the silhouette is matched, because
        drawings often omit interior lines.
        """
        source = contours.drawing
        target = self.drawing
        silhouette_indices = np.flatnonzero(contours.silhouette_mask)
        if not len(silhouette_indices):
            no_points = contours.surface_points.select_points(silhouette_indices)
            return ContourConstraints(no_points, np.zeros((0, 2)), np.zeros(0), np.zeros(0))
        candidate_indices = np.flatnonzero(contours.silhouette_mask | (not target.is_filled))
        source_features = np.hstack([source.points, search_radius * _compute_descriptors(source)])
        target_features = np.hstack([target.points, search_radius * self._descriptors])
        forward_distances, forward_indices = build_kdtree(target_features).query(source_features[silhouette_indices])
        backward_distances, backward_indices = build_kdtree(source_features[candidate_indices]).query(target_features)
        source_indices = np.concatenate([silhouette_indices, candidate_indices[backward_indices]])
        target_indices = np.concatenate([forward_indices, np.arange(len(target_features))])
        distances = np.concatenate([forward_distances, backward_distances])

        source_normals = source.normals[source_indices]
        target_normals = target.normals[target_indices]
        signs = np.sign(dot(source_normals, target_normals))
        aligned_normals = source_normals * signs[:, None]
        directions = normalise_vectors(target_normals + aligned_normals)
        residuals = dot(target.points[target_indices] - source.points[source_indices], directions)
        weights = (1 + (distances / search_radius) ** 2 / 2) ** -2
        weights *= np.where(contours.silhouette_mask[source_indices], 1, _INTERIOR_WEIGHT)
        return ContourConstraints(contours.surface_points.select_points(source_indices), directions, residuals, weights)

    def compute_chamfer_distance(self, contours: Contours) -> float:
        """Return the mean distance in pixels from silhouette to drawing, and from outer drawn lines to `contours`."""
        if not contours.silhouette_mask.any():
            return float(FIGURE_SIZE_PIXELS)
        source_points = contours.drawing.points
        target_points = self.drawing.points
        forward_distances = build_kdtree(target_points).query(source_points[contours.silhouette_mask])[0]
        backward_distances = build_kdtree(source_points).query(target_points)[0]
        outline_weights = compute_norms(self._descriptors[:, 2:]) + 1e-6
        return float(forward_distances.mean() + np.average(backward_distances, weights=outline_weights)) / 2
