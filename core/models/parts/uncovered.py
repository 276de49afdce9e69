"""Finds what a registered base leaves uncovered: loose shells such as hair, and welded extremities such as ears."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from ...arrays import Array, compute_norms, dot
from ...geometry.clean import CleanedMesh, weld_vertices
from ...geometry.closest import SurfaceIndex, build_kdtree
from ...geometry.mesh import Mesh
from ...geometry.topology import label_components
from .candidates import PartCandidates
from .parameters import DETECTION, UNCOVERED
from .protrusions import Protrusion, flatten_region


def find_uncovered_shells(candidates: PartCandidates, indices: Collection[int], registered: Mesh) -> Array:
    """Return (K,) whether each candidate is a loose layer over the body whose outline the `registered` base misses.

    Only `indices` are tested. A glove or a shoe with no surface under it is a limb, and so no shell.
    """
    mesh = candidates.cleaned.mesh
    is_shell = np.isin(np.arange(candidates.count), [index for index in indices if index < candidates.loose_count])
    is_shell &= candidates.is_exposed & candidates.is_small
    is_shell &= candidates.areas >= UNCOVERED.min_area * mesh.face_areas.sum()
    if not is_shell.any():
        return is_shell
    cloud, labels = candidates.visible_samples
    counts = np.bincount(labels, minlength=candidates.count + 1)[1:] + 1

    def compute_fractions(is_selected: Array) -> Array:
        return np.bincount(labels, is_selected, candidates.count + 1)[1:] / counts

    distances = SurfaceIndex(registered).find_closest_points(cloud.points)[1]
    is_shell &= compute_fractions(distances > UNCOVERED.shell_distance * mesh.diagonal) >= UNCOVERED.min_shell_fraction
    if not is_shell.any():
        return is_shell
    remainder = candidates.remove_candidates(np.flatnonzero(is_shell).tolist())
    closest, distances = SurfaceIndex(remainder).find_closest_points(cloud.points)
    is_layered = dot(remainder.face_normals[closest.face_indices], cloud.normals) > UNCOVERED.min_layer_cosine
    is_layered &= distances < UNCOVERED.max_layer_distance * mesh.diagonal
    return is_shell & (compute_fractions(is_layered) >= UNCOVERED.min_layered_fraction)


def find_uncovered_extremities(
    candidates: PartCandidates, excluded_indices: Collection[int], registered: Mesh, rest: Mesh
) -> list[Protrusion]:
    """Return the slender regions whose ends the `registered` base does not reach, cut at their roots.

    They share no vertex with the candidates `excluded_indices`. Surface beyond the base's boundary is no extremity,
    and neither is one that has a counterpart in `rest`, the base before the registration.
    """
    mesh = candidates.cleaned.mesh
    tip_distance = UNCOVERED.tip_distance * mesh.diagonal
    # The distance to the vertices is a cheap upper bound, which most scans stay within.
    if build_kdtree(registered.vertices).query(mesh.vertices)[0].max() < tip_distance:
        return []
    surface_index = SurfaceIndex(registered)
    cloud, labels = candidates.visible_samples
    points = cloud.points[~np.isin(labels - 1, list(excluded_indices))]
    if not len(points) or surface_index.find_closest_points(points)[1].max() < tip_distance:
        return []
    closest, distances = surface_index.find_closest_points(mesh.vertices)
    is_excluded = candidates.mask_vertices(excluded_indices)
    is_uncovered = (distances > UNCOVERED.region_distance * mesh.diagonal) & ~is_excluded
    edges = candidates.cleaned.edges.vertices
    regions = label_components(edges[is_uncovered[edges].all(axis=1)], len(distances))
    is_beyond = _mask_boundary_faces(rest)[closest.face_indices]
    tip_regions = np.unique(regions[is_uncovered & (distances >= tip_distance)])
    areas = np.bincount(regions, mesh.vertex_areas)
    is_accepted = np.bincount(regions, mesh.vertex_areas * is_beyond) < UNCOVERED.max_beyond_fraction * areas
    is_accepted &= areas >= UNCOVERED.min_area / UNCOVERED.max_growth * mesh.face_areas.sum()
    centres = registered.vertices[registered.faces].mean(axis=1)
    covered_faces = SurfaceIndex(mesh).find_closest_points(centres)[0].face_indices
    extremities = []
    for region in sorted(tip_regions[is_accepted[tip_regions]], key=lambda region: -areas[region]):
        is_member_face = _grow_to_root(candidates.cleaned, regions == region, is_excluded)
        if is_member_face is None or _has_counterpart(is_member_face[covered_faces], rest):
            continue
        extremity = flatten_region(mesh, is_member_face)
        if extremity and _is_elongated(mesh, extremity):
            # One more ring of faces overlaps the body, which only approximates the cut.
            is_excluded_face = is_excluded[mesh.faces].any(axis=1)
            is_extended = np.isin(mesh.faces, mesh.faces[is_member_face]).any(axis=1) & ~is_excluded_face
            extremities.append(replace(extremity, is_member_face=is_extended))
            is_excluded[mesh.faces[is_extended]] = True
    return extremities


def _is_elongated(mesh: Mesh, extremity: Protrusion) -> bool:
    """Return whether `extremity` is longer than its footprint's diameter, unlike a panel with a deep vent."""
    footprint = extremity.flattened_positions
    length = compute_norms(mesh.vertices[extremity.interior_indices] - footprint).max()
    is_border = np.bincount(mesh.faces[extremity.is_member_face].ravel(), minlength=len(mesh.vertices)) > 0
    is_border[extremity.interior_indices] = False
    border = mesh.vertices[is_border]
    return bool(length > 2 * compute_norms(border - border.mean(axis=0)).max())


def _has_counterpart(is_covering: Array, rest: Mesh) -> bool:
    """Return whether the (F,) faces `is_covering` of `rest` are an extremity too, as a hand with short fingers is."""
    cross_section = np.linalg.norm(rest.area_vectors[is_covering].sum(axis=0))
    return bool(rest.face_areas[is_covering].sum() > UNCOVERED.min_counterpart_slenderness * cross_section)


def _mask_boundary_faces(mesh: Mesh) -> Array:
    """Return (F,) whether each face touches the boundary. A seam between coincident vertices is no boundary."""
    representatives, _, edges = weld_vertices(mesh.vertices, mesh.faces)
    return np.isin(representatives[mesh.faces], edges.boundary_edges).any(axis=1)


def _grow_to_root(cleaned: CleanedMesh, is_seed: Array, is_excluded: Array) -> Array | None:
    """Return the (F,) mask of the extremity that ends in the (V,) vertices `is_seed`, or None if that is not slender.

    The region grows by geodesic distance, up to the (V,) vertices `is_excluded`. Its vector area is its cross-section,
    so the ratio of its area to that rises along the extremity, and falls where it widens into the body.
    """
    mesh = cleaned.mesh
    starts, ends = cleaned.edges.vertices.T
    lengths = compute_norms(mesh.vertices[starts] - mesh.vertices[ends])
    graph = sparse.csr_array((lengths, (starts, ends)), (len(is_seed), len(is_seed)))
    levels = dijkstra(graph, directed=False, indices=np.flatnonzero(is_seed), min_only=True)[mesh.faces].min(axis=1)
    order = np.argsort(levels, kind="stable")
    levels = levels[order]
    areas = np.cumsum(mesh.face_areas[order])
    cross_sections = compute_norms(np.cumsum(mesh.area_vectors[order], axis=0))
    is_valid = np.r_[levels[1:] > levels[:-1], False] & np.isfinite(levels)
    is_valid &= np.cumsum(is_excluded[mesh.faces[order]].any(axis=1)) == 0
    max_area = min(UNCOVERED.max_growth * areas[levels == 0][-1], DETECTION.max_part_area * areas[-1])
    is_valid &= (areas >= UNCOVERED.min_area * areas[-1]) & (areas <= max_area)
    ratios = is_valid * areas / np.maximum(cross_sections, areas / UNCOVERED.slenderness_range[1] + 1e-300)
    if ratios.max() < UNCOVERED.slenderness_range[0]:
        return None
    face_count = 1 + np.flatnonzero(ratios >= UNCOVERED.root_slenderness_fraction * ratios.max())[-1]
    return np.bincount(order[:face_count], minlength=len(order)) > 0
