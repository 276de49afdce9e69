"""Finds the marks of a target, in the coordinates of the template that is registered to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from ...arrays import Array, compute_norms, normalise_vectors, segment_sum
from ...geometry.closest import SurfaceIndex, build_kdtree
from ...geometry.mesh import Mesh
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.surface_points import SurfacePoints, sample_surface
from ...geometry.topology import compute_edge_keys
from .colour_lookup import ColourLookup
from .parameters import DETECTION, SEGMENTATION
from .segmentation import compute_region_colours, segment_colours


@dataclass(frozen=True, eq=False)
class Mark:
    """A small region that differs in colour from its surroundings, on the template at rest in the working frame.

    Attributes:
        centre, normal, colour: (3,) means over the region. The colour is sRGB.
        contrast: the length of its mean colour difference from the adjacent regions.
        ellipse: (3, 3) the square root of its covariance.
        border_points, border_directions: (B, 3) points on its border, and unit vectors that point out of it.
        border_colours: (B, 3) at those points.
    """

    centre: Array
    normal: Array
    colour: Array
    contrast: float
    ellipse: Array
    border_points: Array
    border_directions: Array
    border_colours: Array


def stack_field(marks: Sequence[Mark], field_name: str) -> Array:
    """Return the array of one fixed-size field of all `marks`."""
    return np.array([getattr(mark, field_name) for mark in marks])


def compute_ellipse(covariance: Array) -> Array:
    """Return the symmetric square root of a (3, 3) `covariance`."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.abs(variances)) @ axes.T


@dataclass(frozen=True, eq=False)
class MarkDetector:
    """The N samples of a template's active `mesh`, of v vertices, at which every target's colours are compared.

    Only the faces of the vertices that may slide, in the (v,) mask `is_free`, are sampled.
    """

    mesh: Mesh
    is_free: Array

    @cached_property
    def index(self) -> SurfaceIndex:
        return SurfaceIndex(self.mesh)

    @cached_property
    def _samples(self) -> SurfacePoints:
        # Small faces are sampled more densely, since artists model details with them.
        areas = self.mesh.face_areas
        density = self.is_free[self.mesh.faces].any(axis=1) / np.sqrt(areas + 0.1 * areas.mean())
        return sample_surface(self.mesh, SEGMENTATION.sample_count, density)

    @cached_property
    def _cloud(self) -> OrientedPointCloud:
        faces = self._samples.face_indices
        points = self._samples.interpolate_positions(self.mesh)
        areas = self.mesh.face_areas[faces] / np.bincount(faces)[faces]
        return OrientedPointCloud(points, self.mesh.face_normals[faces], areas, points[:, :0])

    @cached_property
    def _edges(self) -> Array:
        """(E, 2) the undirected nearest-neighbour graph of the samples."""
        embedding = self._cloud.embed_with_normals(0.7 * np.sqrt(self._cloud.areas.mean()))
        neighbours = build_kdtree(embedding).query(embedding, range(2, 2 + SEGMENTATION.neighbour_count))[1]
        sample_count = len(embedding)
        keys = np.unique(compute_edge_keys(np.arange(sample_count)[:, None], neighbours, sample_count))
        return np.stack(np.divmod(keys, sample_count), axis=1)

    def detect_marks(self, vertices: Array, target: ColourLookup) -> tuple[Mark, ...]:
        """Return the marks of `target`, on which the (v, 3) `vertices` lie. Both are in the working frame."""
        if not self.is_free.any():
            return ()
        registered = Mesh(vertices, self.mesh.faces)
        offsets = DETECTION.viewpoint_height * registered.face_normals[self._samples.face_indices]
        viewpoints = self._samples.interpolate_positions(registered) + offsets
        colours, distances = target.sample_colours(viewpoints)
        edges = self._edges[(distances < DETECTION.max_distance)[self._edges].all(axis=1)]
        labels = segment_colours(colours, edges)
        region_colours = compute_region_colours(labels, colours, self._cloud.areas)
        crossings = edges[labels[edges[:, 0]] != labels[edges[:, 1]]]
        crossings = np.vstack([crossings, crossings[:, ::-1]])
        inner_labels, outer_labels = labels[crossings].T
        differences = region_colours[inner_labels] - region_colours[outer_labels]
        crossing_counts = np.maximum(np.bincount(inner_labels, minlength=len(region_colours)), 1)
        # The signed differences cancel for a piece of a blurred border, whose colour lies between its neighbours'.
        contrasts = compute_norms(segment_sum(inner_labels, differences, len(region_colours))) / crossing_counts
        mark_labels = self._select_regions(labels, contrasts)
        if not len(mark_labels):
            return ()

        is_border = np.isin(inner_labels, mark_labels) & (compute_norms(differences) > DETECTION.min_contrast / 2)
        crossings = crossings[is_border]
        fractions = target.locate_borders(viewpoints[crossings.T], region_colours[labels[crossings.T]])
        end_weights = np.stack([1 - fractions, fractions])[..., None]
        inner, outer = end_points = self._cloud.points[crossings.T]
        points = (end_weights * end_points).sum(axis=0)
        border_colours = (end_weights * colours[crossings.T]).sum(axis=0)
        borders = OrientedPointCloud(points, normalise_vectors(outer - inner), np.ones(len(points)), border_colours)
        return tuple(
            _describe_mark(
                self._cloud.select(labels == label),
                region_colours[label],
                float(contrasts[label]),
                borders.select(inner_labels[is_border] == label),
            )
            for label in mark_labels
        )

    def _select_regions(self, labels: Array, contrasts: Array) -> Array:
        """Return the labels of the marks, the most conspicuous first."""
        areas = np.bincount(labels, self._cloud.areas)
        is_mark = (np.bincount(labels) >= DETECTION.min_sample_count) & (contrasts > DETECTION.min_contrast)
        is_mark &= areas < DETECTION.max_area_fraction * areas.sum()
        normal_sums = segment_sum(labels, self._cloud.normals * self._cloud.areas[:, None], len(areas))
        is_mark &= compute_norms(normal_sums) > DETECTION.min_normal_length * areas
        order = np.argsort(-contrasts * np.sqrt(areas), kind="stable")
        return order[is_mark[order]][: DETECTION.max_mark_count]


def _describe_mark(region: OrientedPointCloud, colour: Array, contrast: float, crossings: OrientedPointCloud) -> Mark:
    """`crossings` are the points at which graph edges leave `region`, with the edges' directions as normals."""
    weights = region.areas / region.areas.sum()
    ellipse = compute_ellipse(np.cov(region.points.T, aweights=weights, bias=True))
    spacing = min(DETECTION.border_spacing, 1.5 * np.linalg.norm(ellipse))
    border = crossings.voxel_downsample(spacing)
    # An edge crosses the border at any angle, so the directions are averaged over a longer stretch than the points.
    is_aligned = border.normals @ border.normals.T > -0.2
    kernel = np.exp(-cdist(border.points, border.points, "sqeuclidean") / (1.5 * spacing) ** 2) * is_aligned
    directions = normalise_vectors((kernel * border.areas) @ border.normals)
    centre = weights @ region.points
    return Mark(centre, weights @ region.normals, colour, contrast, ellipse, border.points, directions, border.colours)
