"""Removes a target's interior surfaces that the template lacks, such as a floor inside a closed cabin.

By its colour, such a surface would attract a patch of the template's exterior, and dent it.
"""

import numpy as np

from ..geometry.closest import build_kdtree
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.visibility import find_occluded_points

# A point is enclosed if it is visible in less than this fraction of the views that it faces.
_ENCLOSED_VISIBILITY = 0.01
# In RMS radii: an enclosed point is kept this close to the exterior, as teeth are, or this close to the template.
_MAX_DEPTH = 0.06
_MAX_TEMPLATE_DISTANCE = 0.2
# The length that a unit difference in normal counts for.
_NORMAL_SCALE = 0.3


def remove_unmatched_interior(target: OrientedPointCloud, template: OrientedPointCloud) -> OrientedPointCloud:
    """Return the samples of `target`, except deeply enclosed ones with no similarly oriented `template` sample near."""
    is_enclosed = find_occluded_points(target, _ENCLOSED_VISIBILITY)
    if not is_enclosed.any():
        return target
    enclosed = target.select(is_enclosed)
    depths = build_kdtree(target.points[~is_enclosed]).query(enclosed.points, distance_upper_bound=_MAX_DEPTH)[0]
    template_tree = build_kdtree(template.embed_with_normals(_NORMAL_SCALE))
    embedding = enclosed.embed_with_normals(_NORMAL_SCALE)
    distances = template_tree.query(embedding, distance_upper_bound=_MAX_TEMPLATE_DISTANCE)[0]
    is_kept = ~is_enclosed
    is_kept[is_enclosed] = np.isfinite(depths) | np.isfinite(distances)
    return target.select(is_kept)
