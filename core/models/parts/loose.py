"""Finds the loose parts of a mesh: groups of small connected components that touch each other."""

from functools import cache

import numpy as np
from scipy.spatial import KDTree

from ...arrays import Array, compute_norms
from ...geometry.clean import CleanedMesh
from ...geometry.closest import build_kdtree
from ...geometry.mesh import Mesh
from ...geometry.parts import RevolutionAxis, find_revolution_axis, select_surface
from ...geometry.surface_points import sample_surface
from ...geometry.topology import label_components
from .parameters import DETECTION

_CONTACT_SAMPLE_COUNT = 1000
# A hub cap or a nut lies within these multiples of its wheel's radius from the axis, and from the centre plane.
_RADIAL_MARGIN = 1.15
_AXIAL_MARGIN = 1.4
# A round component that is longer, in radii, is a ball.
_MIN_BALL_LENGTH = 1.7
# A round component with a smaller fraction of the area may be a rivet or a button of another part.
_MIN_TURNING_AREA = 0.001


def label_loose_parts(cleaned: CleanedMesh) -> Array:
    """Return a label for each vertex of `cleaned.mesh`: 0 for the body, and from 1 for the parts, largest first."""
    mesh = cleaned.mesh
    components = cleaned.component_labels
    if not len(mesh.faces) or not 0 < components.max() < DETECTION.max_component_count:
        return np.zeros(len(components), int)
    areas = np.bincount(components, mesh.vertex_areas) / mesh.vertex_areas.sum()
    groups = label_components(_find_contacts(mesh, components, areas), len(areas))
    group_areas = np.bincount(groups, areas)
    is_part = (group_areas > 0) & (group_areas <= DETECTION.max_part_area)
    is_part[groups[areas.argmax()]] = False
    if is_uniformly_tessellated(mesh):
        # An open piece of a scan is an island of the same surface.
        is_open = np.bincount(groups[components[cleaned.edges.boundary_edges[:, 0]]], minlength=len(is_part)) > 0
        is_part &= ~is_open
    # Rounding keeps mirrored parts in the order of their vertices.
    order = np.argsort(-group_areas.round(6), kind="stable")
    kept_groups = order[is_part[order]][: DETECTION.max_part_count]
    labels = np.zeros(len(group_areas), int)
    labels[kept_groups] = 1 + np.arange(len(kept_groups))
    return labels[groups[components]]


def is_uniformly_tessellated(mesh: Mesh) -> bool:
    """Return whether the faces of `mesh` are of about one size, as a scanner's are."""
    areas = mesh.face_areas[mesh.face_areas > 0]
    log_areas = np.log(areas)
    deviations = log_areas - np.average(log_areas, weights=areas)
    return bool(np.average(deviations**2, weights=areas) < DETECTION.max_uniform_spread**2)


def _find_contacts(mesh: Mesh, components: Array, areas: Array) -> Array:
    """Return (N, 2) pairs of components that belong to one part. A wheel or an eyeball stays free to turn."""
    order = np.argsort(-areas, kind="stable")[1:]
    areas = areas[order]
    surfaces = [select_surface(mesh, components == label) for label in order]
    axes = [find_revolution_axis(surface) for surface in surfaces]
    tolerance = DETECTION.contact_distance * mesh.diagonal
    lower = np.array([surface.vertices.min(axis=0) for surface in surfaces])
    upper = np.array([surface.vertices.max(axis=0) for surface in surfaces])
    is_near = ((lower <= upper[:, None] + tolerance) & (upper >= lower[:, None] - tolerance)).all(axis=2)
    near_pairs = np.argwhere(np.triu(is_near, 1)).tolist()
    pairs = [
        (index, other)
        for index, other in near_pairs
        if (axis := axes[index]) and _turns_with(surfaces[index], axis, surfaces[other], axes[other] is not None)
    ]
    is_turning = np.array([axis is not None for axis in axes]) & (areas >= _MIN_TURNING_AREA)
    for index, other in pairs:
        is_turning[other] |= is_turning[index]

    @cache
    def build_tree(index: int) -> KDTree:
        surface = surfaces[index]
        samples = sample_surface(surface, _CONTACT_SAMPLE_COUNT).interpolate_positions(surface)
        return build_kdtree(np.vstack([surface.vertices, samples]))

    for index, other in near_pairs:
        if not is_turning[index] and not is_turning[other] and areas[index] <= DETECTION.max_grouped_area:
            spacing = np.sqrt(surfaces[index].face_areas.sum() / _CONTACT_SAMPLE_COUNT)
            distances = build_tree(index).query(build_tree(other).data, distance_upper_bound=tolerance + spacing / 2)[0]
            if np.isfinite(distances).any():
                pairs.append((index, other))
    return order[np.array(pairs, int).reshape(-1, 2)]


def _turns_with(surface: Mesh, axis: RevolutionAxis, other: Mesh, is_other_round: bool) -> bool:
    """Return whether `other` lies within the outline of the round `surface`. An eyeball takes no eyelashes."""
    is_ball = np.ptp(surface.vertices @ axis.direction) >= _MIN_BALL_LENGTH * axis.radius
    heights, radial_offsets = axis.compute_coordinates(other.vertices)
    is_inside = compute_norms(radial_offsets).max() <= _RADIAL_MARGIN * axis.radius
    return bool(is_inside and np.abs(heights).max() <= _AXIAL_MARGIN * axis.radius and (is_other_round or not is_ball))
