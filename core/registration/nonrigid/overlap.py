"""The overlap of a template with a partial target, which alone may have correspondences."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, compute_norms
from ...geometry.boundary import BoundarySamples
from ...geometry.closest import build_kdtree
from ...geometry.point_cloud import OrientedPointCloud
from .parameters import OVERLAP


@dataclass(frozen=True, eq=False)
class Overlap:
    """The parts of a source and a target that have counterparts.

    Attributes:
        source_indices: the source points that the target has.
        target_boundary: the target's boundary without its cuts, which are where the source continues.
    """

    source_indices: Array
    target_boundary: BoundarySamples


def find_overlap(
    source: OrientedPointCloud, target: OrientedPointCloud, boundary: BoundarySamples, spacing: float
) -> Overlap:
    """Return the overlap of an aligned `source` with a `target` that has this `boundary` and point `spacing`.

    A source point is missing if its closest target point is on the boundary, and is itself closest to a distant one.
    """
    radius = OVERLAP.radius * spacing
    sources = source.embed_with_normals(OVERLAP.normal_scale)
    targets = target.embed_with_normals(OVERLAP.normal_scale)
    closest = build_kdtree(targets).query(sources, eps=0.5)[1]
    returned = build_kdtree(sources).query(targets, eps=0.5)[1][closest]
    is_on_boundary = np.isfinite(boundary.tree.query(target.points, distance_upper_bound=radius)[0])
    is_missing = is_on_boundary[closest] & (compute_norms(source.points - source.points[returned]) > radius)
    cut_tree = build_kdtree(target.points[np.unique(closest[is_missing])])
    is_kept = np.isinf(cut_tree.query(boundary.points, distance_upper_bound=radius)[0])
    kept_boundary = BoundarySamples(boundary.points[is_kept], boundary.conormals[is_kept], boundary.lengths[is_kept])
    return Overlap(np.flatnonzero(~is_missing), kept_boundary)


def is_partial(
    source: OrientedPointCloud, target: OrientedPointCloud, boundary: BoundarySamples, spacing: float
) -> bool:
    """Return whether `target` lacks a substantial part of `source`. The arguments are those of `find_overlap`."""
    if not len(boundary):
        return False
    overlap_area = source.areas[find_overlap(source, target, boundary, spacing).source_indices].sum()
    return bool(overlap_area < (1 - OVERLAP.min_missing_fraction) * source.areas.sum())
