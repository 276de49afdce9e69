"""Multi-start similarity ICP: the rotation, scale, translation and handedness of a whole or partial target."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ...arrays import Array, compute_norms, cross, dot
from ...geometry.closest import build_kdtree, sample_farthest_points
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.similarity import Similarity, compute_normalisation, solve_orthogonal_procrustes
from .parameters import ICP, PATCHES
from .patches import Patches


@dataclass(frozen=True, eq=False)
class AlignmentCandidate:
    """A transform from the target to the working frame, and its mean residual in RMS radii of the target."""

    transform: Similarity
    cost: float


class MultiStartIcp:
    """Aligns targets to a `reference` of about a thousand points, which is centred and has an RMS radius of 1."""

    def __init__(self, reference: OrientedPointCloud) -> None:
        self._reference = reference
        self._oriented_tree = build_kdtree(reference.embed_with_normals(ICP.normal_scale))
        # The coarse search has hundreds of starts, so its nearest points come from a lookup grid.
        self._grid_origin = reference.points.min(axis=0) - ICP.grid_margin
        self._cell_size = (reference.points.max(axis=0) + ICP.grid_margin - self._grid_origin) / ICP.grid_resolution
        cells = np.indices((ICP.grid_resolution,) * 3).reshape(3, -1).T
        self._grid = reference.tree.query(self._grid_origin + (cells + 0.5) * self._cell_size, eps=0.3)[1]

    def search_starts(self, target: OrientedPointCloud) -> list[Similarity]:
        """Return the best distinct transforms of each handedness, from a coarse search over all orientations."""
        normalisation = compute_normalisation(target.points, target.areas)
        target = target.transform(normalisation)
        matrices = self._generate_orientations(target)
        matrices, translations, costs = self._iterate_icp(
            _select_spread_points(target, ICP.coarse_point_count),
            matrices,
            np.zeros((len(matrices), 3)),
            ICP.coarse_iteration_count,
            point_to_plane=False,
        )
        indices = _select_distinct(matrices, translations, costs, ICP.starts_per_handedness, ICP.min_start_distance)
        return [normalisation.compose(_to_similarity(matrices[index], translations[index])) for index in indices]

    def search_partial_starts(self, target: OrientedPointCloud) -> list[Similarity]:
        """As `search_starts`, for a `target` that may be any part of the reference, by successive halving.

        Its centroid and size say little, so each start is refined along the surface and in scale before it is ranked.
        """
        normalisation = compute_normalisation(target.points, target.areas)
        target = target.transform(normalisation)
        orientations = PATCHES.large_part_scale * self._generate_orientations(target)
        matrices, translations = self._patches.generate_starts(target)
        matrices = np.concatenate([matrices, orientations])
        translations = np.concatenate([translations, np.zeros((len(orientations), 3))])
        for point_count, iteration_count, kept_count in PATCHES.search_rounds:
            matrices, translations, costs = self._iterate_icp(
                _select_spread_points(target, point_count), matrices, translations, iteration_count, allow_scaling=True
            )
            indices = _select_distinct(matrices, translations, costs, kept_count, PATCHES.min_start_distance)
            matrices = matrices[indices]
            translations = translations[indices]
        return [normalisation.compose(transform) for transform in map(_to_similarity, matrices, translations)]

    def refine_candidates(
        self, target: OrientedPointCloud, starts: Sequence[Similarity], *, allow_scaling: bool
    ) -> list[AlignmentCandidate]:
        """Run point-to-plane ICP from each of `starts`, for a `target` of a few hundred points."""
        matrices = np.stack([start.scale * start.rotation for start in starts])
        translations = np.stack([start.offset for start in starts])
        subset = target.select(slice(None, None, 3))
        matrices, translations, costs = self._iterate_icp(
            subset, matrices, translations, ICP.pruning_iteration_count, allow_scaling=allow_scaling
        )
        is_kept = (costs < ICP.pruning_cost_ratio * costs.min()) | (np.arange(len(costs)) == 0)
        matrices[is_kept], translations[is_kept], costs[is_kept] = self._iterate_icp(
            target, matrices[is_kept], translations[is_kept], ICP.final_iteration_count, allow_scaling=allow_scaling
        )
        return list(map(AlignmentCandidate, map(_to_similarity, matrices, translations), costs.tolist()))

    @cached_property
    def is_chiral(self) -> bool:
        """Whether the reference clearly differs from its mirror image."""
        cloud = self._reference.voxel_downsample(self._reference.estimate_spacing(ICP.point_count))
        starts = [start for start in self.search_starts(cloud) if start.is_reflection]
        identity, *reflections = self.refine_candidates(cloud, [Similarity(), *starts], allow_scaling=False)
        return min(reflection.cost for reflection in reflections) > ICP.chirality_cost_ratio * identity.cost

    def _generate_orientations(self, target: OrientedPointCloud) -> Array:
        """Return (S, 3, 3) rotations and reflections, relative to the principal axes, for a normalised `target`."""
        reference_axes, target_axes = (
            np.linalg.eigh(cloud.points.T @ (cloud.points * cloud.areas[:, None]))[1]
            for cloud in (self._reference, target)
        )
        rotations = np.concatenate([Rotation.create_group(group).as_matrix() for group in "OI"])
        return reference_axes @ np.concatenate([rotations, -rotations]) @ target_axes.T

    @cached_property
    def _patches(self) -> Patches:
        return Patches.from_cloud(self._reference)

    def _find_nearest(self, points: Array, normals: Array, *, use_normals: bool) -> Array:
        if use_normals:
            return self._oriented_tree.query(np.concatenate([points, ICP.normal_scale * normals], axis=2), eps=3)[1]
        cells = np.clip((points - self._grid_origin) / self._cell_size, 0, ICP.grid_resolution - 1).astype(np.intp)
        return self._grid.take(cells @ [ICP.grid_resolution**2, ICP.grid_resolution, 1])

    def _iterate_icp(
        self,
        target: OrientedPointCloud,
        matrices: Array,
        translations: Array,
        iteration_count: int,
        *,
        point_to_plane: bool = True,
        allow_scaling: bool = False,
    ) -> tuple[Array, Array, Array]:
        """Run robust ICP for S starts at once. Return the updated `matrices` and `translations`, and (S,) costs."""
        reference = self._reference
        area_weights = target.areas / target.areas.sum()
        centroid = area_weights @ target.points
        centred = target.points - centroid
        radius = np.sqrt(area_weights @ dot(centred, centred))
        translations = translations + matrices @ centroid
        scales = np.abs(np.linalg.det(matrices)) ** (1 / 3)
        min_scales, max_scales = (factor * scales for factor in ICP.scale_range)
        rotations = matrices / scales[:, None, None]
        for iteration in itertools.count():
            rotated = centred @ (scales[:, None, None] * rotations).mT
            points = rotated + translations[:, None]
            normals = target.normals @ rotations.mT
            nearest = self._find_nearest(points, normals, use_normals=point_to_plane)
            residuals = reference.points.take(nearest, axis=0) - points
            reference_normals = reference.normals.take(nearest, axis=0)
            plane_distances = dot(residuals, reference_normals)
            squares = plane_distances**2 + ICP.point_cost_weight * dot(residuals, residuals)
            squares /= (scales[:, None] * radius) ** 2
            if iteration == iteration_count:
                break
            weights = area_weights / (1 + squares / (4 * (squares @ area_weights)[:, None] + 1e-12))
            if point_to_plane:
                step = _solve_point_to_plane_step(rotated, residuals, reference_normals, weights, allow_scaling)
                rotations = Rotation.from_rotvec(step[:, :3]).as_matrix() @ rotations
                translations = translations + step[:, 3:6]
                scales = np.clip(scales * np.exp(step[:, 6]), min_scales, max_scales)
            else:
                increments, translations = _solve_point_to_point_step(rotated, points + residuals, weights)
                rotations = increments @ rotations
        squares += 2 * ICP.normal_scale**2 * (1 - dot(normals, reference_normals)) / 4
        if target.colours.size and reference.colours.size:
            differences = reference.colours[nearest] - target.colours
            differences -= (area_weights @ differences)[:, None]
            squares += ICP.colour_scale**2 * dot(differences, differences) / 4
        matrices = scales[:, None, None] * rotations
        return matrices, translations - matrices @ centroid, np.sqrt(squares) @ area_weights


def _to_similarity(matrix: Array, translation: Array) -> Similarity:
    scale = float(abs(np.linalg.det(matrix)) ** (1 / 3))
    return Similarity(matrix / scale, scale, translation)


def _select_spread_points(cloud: OrientedPointCloud, point_count: int) -> OrientedPointCloud:
    subset = cloud.select(sample_farthest_points(cloud.points, min(point_count, len(cloud.points))))
    return replace(subset, areas=np.ones(len(subset.points)))


def _select_distinct(matrices: Array, translations: Array, costs: Array, count: int, min_distance: float) -> list[int]:
    """Return the indices of up to `count` best transforms of each handedness that are `min_distance` apart."""
    determinants = np.linalg.det(matrices)
    rotations = matrices / np.abs(determinants[:, None, None]) ** (1 / 3)
    indices = []
    for handedness in (1, -1):
        order = np.argsort(costs)
        order = order[handedness * determinants[order] > 0]
        for _ in range(count):
            if len(order):
                indices.append(int(order[0]))
                distances = np.linalg.norm(rotations[order] - rotations[order[0]], axis=(1, 2))
                distances += compute_norms(translations[order] - translations[order[0]])
                order = order[distances > min_distance]
    return indices


def _solve_point_to_point_step(sources: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    """Return the (S, 3, 3) rotations and (S, 3) translations that best map (S, N, 3) `sources` to `targets`."""
    weights = (weights / weights.sum(axis=1, keepdims=True))[:, :, None]
    source_centroids = (weights * sources).sum(axis=1)
    target_centroids = (weights * targets).sum(axis=1)
    rotations = solve_orthogonal_procrustes((weights * (targets - target_centroids[:, None])).mT @ sources)
    return rotations, target_centroids - np.einsum("nab,nb->na", rotations, source_centroids)


def _solve_point_to_plane_step(
    points: Array, residuals: Array, normals: Array, weights: Array, allow_scaling: bool
) -> Array:
    """Return (S, 7) linearised steps (rotation vector, translation, log scale) for (S, N, 3) centred `points`."""

    def compute_jacobian(directions: Array) -> Array:
        # Residuals count relative to the scale, as in the cost. Otherwise shrinking would lower them.
        scale_derivatives = dot(points + residuals, directions)[:, :, None]
        return np.concatenate([cross(points, directions), directions, scale_derivatives], axis=2)

    jacobian = compute_jacobian(normals)
    weighted_jacobian = (jacobian * weights[:, :, None]).mT
    inertia = dot(weights, dot(points, points))
    diagonal = [inertia] * 3 + [weights.sum(axis=1)] * 3 + [inertia if allow_scaling else 1e9 * inertia]
    damping = ICP.point_step_weight * np.stack(diagonal, axis=1)
    rhs = weighted_jacobian @ dot(residuals, normals)[:, :, None]
    rhs += ICP.point_step_weight * (weights[:, None] @ compute_jacobian(residuals)).mT
    return np.linalg.solve(weighted_jacobian @ jacobian + damping[:, :, None] * np.eye(7), rhs)[:, :, 0]
