"""Decides whether a shape is posed.

A single mesh does not show whether an upright neck is a pose or its anatomy, but its limbs do. So a shape whose limbs
point as the rest shape's do, alike on both sides, is at rest, and the carriage of its neck and tail is part of its
shape. The tolerance grows with the difference in proportions, which also turns limbs.
"""

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from ..arrays import Array
from ..geometry.mesh import Mesh
from .moments import RegionMoments
from .parameters import DETECTION
from .rest_shape import Mirror, RestShape, build_membership_matrix


class PoseDetector:
    """Compares shapes with `rest` in a window around each of its P patches."""

    def __init__(self, rest: RestShape) -> None:
        self._rest = rest
        self._memberships = build_membership_matrix(rest.patch_labels)
        patches = RegionMoments.from_shape(rest, rest.mesh, self._memberships)
        self._areas = patches.areas / patches.areas.sum()
        centroids = patches.rest_centroids
        is_adjacent = (self._memberships @ rest.build_edge_matrix(rest.graph.weights) @ self._memberships.T) > 0
        distances = dijkstra(is_adjacent * (cdist(centroids, centroids) + 1e-6))
        self._windows = np.exp(-((distances / DETECTION.window_radius) ** 2))
        covariances = patches.combine_regions(self._windows).rest_covariances
        self._spreads = covariances / np.einsum("pii->p", covariances)[:, None, None]
        self._is_limb = np.ones(len(centroids), bool)
        if rest.mirror:
            offsets = rest.mirror.plane.compute_signed_distances(centroids) * self._areas
            min_offsets = DETECTION.min_limb_laterality * (self._windows @ np.abs(offsets))
            self._is_limb = np.abs(self._windows @ offsets) > min_offsets
            self._rest_asymmetries = self._measure_asymmetries(rest.mirror, rest.mesh, np.eye(3))

    def is_posed(self, vertices: Array) -> bool:
        """Return whether the shape with (V, 3) `vertices`, in any frame, is in another pose than the rest shape."""
        shape = self._rest.weld_shape(vertices)
        windows = self._measure_windows(shape)
        rotations = self._subtract_medoid(windows.rotations)
        tolerances = DETECTION.min_tolerance + DETECTION.tolerance_per_stretch * windows.log_stretches
        tolerances = np.minimum(tolerances, DETECTION.max_tolerance)
        excesses = self._compute_angles(rotations, np.eye(3)) / tolerances
        is_rotated = excesses > 1
        if mirror := self._rest.mirror:
            asymmetries = self._measure_asymmetries(mirror, shape, rotations)
            # The rest shape's own asymmetry, which an inexact mirror causes, is no evidence.
            asymmetries -= self._rest_asymmetries
            is_rotated |= asymmetries > DETECTION.asymmetry_tolerance_ratio * tolerances
        limb_area = self._areas @ (is_rotated & self._is_limb)
        axial_area = self._areas @ (excesses > DETECTION.axial_tolerance_ratio)
        return bool(limb_area > DETECTION.ignored_limb_area or axial_area > DETECTION.ignored_axial_area)

    def _measure_windows(self, shape: Mesh) -> RegionMoments:
        return RegionMoments.from_shape(self._rest, shape, self._memberships).combine_regions(self._windows)

    def _measure_asymmetries(self, mirror: Mirror, shape: Mesh, rotations: Array) -> Array:
        """Return (P,) the degrees between the `rotations` of the windows of `shape` and those of its mirror image."""
        mirrored = self._measure_windows(shape.with_vertices(mirror.reflect_shape(shape.vertices)))
        return self._compute_angles(rotations, self._subtract_medoid(mirrored.rotations))

    def _subtract_medoid(self, rotations: Array) -> Array:
        """Return the (P, 3, 3) `rotations` relative to the one that is nearest to the others, by area."""
        rows = rotations.reshape(-1, 9)
        return rotations[(cdist(rows, rows) @ self._areas).argmin()].T @ rotations

    def _compute_angles(self, first: Array, second: Array) -> Array:
        """Return (P,) the degrees between two rotations of each window's points. A thin limb's twist adds little."""
        differences = first - second
        chords = np.sqrt(np.einsum("pab,pbc,pac->p", differences, self._spreads, differences).clip(0, 4))
        return np.degrees(2 * np.arcsin(chords / 2))
