"""Decides from a registration which parts of the base an example lacks, and which of its own the base lacks."""

import numpy as np

from ...arrays import Array, compute_norms
from ...geometry.closest import SurfaceIndex
from ...geometry.mesh import Mesh
from ...geometry.parts import select_surface
from ...geometry.surface_points import sample_surface
from ..example import Example
from .candidates import PartCandidates
from .fitting import compute_centroid
from .parameters import DETECTION, MATCHING
from .uncovered import find_uncovered_shells

# The base is registered again if it covers more of an attachment, or if a larger one has lowered its fit's coverage.
_MIN_COVERED_FRACTION = 0.02
_MIN_SIGNIFICANT_AREA = 0.015
# A piece joins a touching attachment whose area is at least this many times its own, as a sign's letters do.
_DETAIL_AREA_RATIO = 6
# The distance from the body, in diagonals of a part, beyond which only the part explains the example's surface.
_EXCLUSIVE_DISTANCE = 0.08


def is_part_absent(rest: Mesh, labels: Array, is_part: Array, example: Example, candidates: PartCandidates) -> bool:
    """Return whether the example is observed around the (V,) vertices `is_part`, and the body explains all of it."""
    registered = Mesh(example.vertices, rest.faces)
    rest_part = select_surface(rest, is_part)
    body_index = SurfaceIndex(select_surface(registered, labels == 0))
    if example.guessed is not None:
        nearest = body_index.find_closest_points(example.vertices[is_part])[0]
        if example.guessed[labels == 0][body_index.mesh.faces[nearest.face_indices]].mean() > 0.5:
            return False
    surface = candidates.cleaned.mesh
    surface = Mesh(example.pose.inverse()(surface.vertices), surface.faces)
    points = sample_surface(surface, MATCHING.sample_count).interpolate_positions(surface)
    part = select_surface(registered, is_part)
    points = points[np.linalg.norm(points - compute_centroid(part), axis=1) < max(part.diagonal, rest_part.diagonal)]
    if not len(points):
        return True
    is_on_part = is_part[rest.faces[SurfaceIndex(registered).find_closest_points(points)[0].face_indices, 0]]
    is_far = body_index.find_closest_points(points)[1] > _EXCLUSIVE_DISTANCE * rest_part.diagonal
    exclusive_area = (is_on_part & is_far).sum() * surface.face_areas.sum() / MATCHING.sample_count
    return bool(exclusive_area < MATCHING.max_exclusive_ratio * rest_part.face_areas.sum())


def find_attachments(
    candidates: PartCandidates, indices: list[int], registered: Mesh, rest_areas: Array, protrusion_tips: Array
) -> tuple[list[list[int]], bool]:
    """Return the groups of the candidates `indices` that the base lacks, and whether to register it without them.

    `registered` is the base on the example, and `rest_areas` (F,) are those of its faces before the registration.
    `protrusion_tips` (N, 3) are where the base's own welded protrusions lie.
    """
    if not indices:
        return [], False
    mesh = candidates.cleaned.mesh
    total_area = mesh.face_areas.sum()
    coverage, surplus = candidates.measure_coverage(indices, registered, rest_areas)
    is_loose = np.arange(candidates.count) < candidates.loose_count
    max_surplus = np.where(is_loose, MATCHING.max_surplus_ratio, MATCHING.max_welded_surplus_ratio)
    is_unreached = candidates.is_exposed & (coverage < MATCHING.max_unreached_coverage)
    is_unreached &= candidates.areas >= MATCHING.min_unreached_area * total_area
    is_shell = find_uncovered_shells(candidates, indices, registered)
    is_extra = is_unreached | is_shell | (candidates.is_removable & (surplus < max_surplus))
    # A mirror that is larger than the base's is still its counterpart.
    for index in np.flatnonzero(is_extra & ~is_loose).tolist():
        surface = candidates.surfaces[index]
        is_extra[index] = (compute_norms(protrusion_tips - compute_centroid(surface)) > surface.diagonal / 2).all()
    groups = _group_details(candidates, indices, is_extra)
    if not groups:
        return [], False
    # A piece that touches nothing is debris. One that the base does not approach would float beside the model.
    for surface in (candidates.remove_candidates([index for group in groups for index in group]), registered):
        surface_index = SurfaceIndex(surface)
        distances = [_compute_min_distance(candidates.surfaces[group[0]], surface_index) for group in groups]
        groups = [
            group
            for group, distance in zip(groups, distances, strict=True)
            if distance <= MATCHING.max_distance * mesh.diagonal
        ]
    is_significant = (coverage > _MIN_COVERED_FRACTION) | (candidates.areas > _MIN_SIGNIFICANT_AREA * total_area)
    # Without a limb of an assembled figure there would be a gap, but a shell has a surface under it.
    is_significant &= is_shell | (not candidates.is_assembled)
    return groups, any(is_significant[group[0]] for group in groups)


def _group_details(candidates: PartCandidates, indices: list[int], is_extra: Array) -> list[list[int]]:
    """Return a group for each of the candidates `indices` in the mask `is_extra`, with the small ones on it."""
    max_distance = 2 * DETECTION.contact_distance * candidates.cleaned.mesh.diagonal
    groups: list[tuple[SurfaceIndex, list[int]]] = []
    for index in sorted(indices, key=lambda index: -candidates.areas[index]):
        surface = candidates.surfaces[index]
        for surface_index, group in groups:
            is_detail = _DETAIL_AREA_RATIO * candidates.areas[index] <= candidates.areas[group[0]]
            if is_detail and _compute_min_distance(surface, surface_index) <= max_distance:
                group.append(index)
                break
        else:
            if is_extra[index]:
                groups.append((SurfaceIndex(surface), [index]))
    return [group for _, group in groups]


def _compute_min_distance(mesh: Mesh, other_index: SurfaceIndex) -> float:
    return float(other_index.find_closest_points(mesh.vertices)[1].min())
