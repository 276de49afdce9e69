"""Sliders that deform only one region of a model."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from ..arguments import require_range, validate_arguments
from ..arrays import Array, compute_norms
from ..errors import InputError
from ..geometry.closest import build_kdtree
from ..geometry.mesh import Mesh
from ..geometry.similarity import compute_centroid_and_radius
from ..geometry.topology import find_edges, label_components
from ..models.model import MorphableModel, compute_shape_weights
from ..models.slider import NamedSlider
from ..statistics.pca import compute_principal_axes, compute_weighted_gram

# The largest ratio of edge-path length to Euclidean distance on a planar mesh.
_MAX_PATH_STRETCH = np.sqrt(2)
_NEIGHBOUR_COUNT = 8


def compute_region_distances(mesh: Mesh, source_indices: ArrayLike) -> Array:
    """Return (V,) distances to the nearest of `source_indices`: Euclidean, or geodesic where that is much longer.

    Adjacent fingers are therefore distant, while seams and disconnected components are linked to their neighbours.
    """
    vertices = mesh.vertices
    vertex_count = len(vertices)
    edges = find_edges(mesh.faces).vertices
    component_labels = label_components(edges, vertex_count)
    if component_labels.any():
        neighbour_indices = build_kdtree(vertices).query(vertices, min(_NEIGHBOUR_COUNT, vertex_count))[1]
        query_indices = np.repeat(np.arange(vertex_count), neighbour_indices.shape[1])
        pairs = np.stack([query_indices, neighbour_indices.ravel()], axis=1)
        links_components = component_labels[pairs[:, 0]] != component_labels[pairs[:, 1]]
        edges = np.concatenate([edges, pairs[links_components]])
    lengths = compute_norms(vertices[edges[:, 0]] - vertices[edges[:, 1]]) + np.finfo(float).tiny
    graph = sparse.csr_array((lengths, (edges[:, 0], edges[:, 1])), (vertex_count, vertex_count))
    path_distances = dijkstra(graph, directed=False, indices=source_indices, min_only=True)
    euclidean_distances = build_kdtree(vertices[np.asarray(source_indices)]).query(vertices)[0]
    return np.maximum(euclidean_distances, np.where(np.isfinite(path_distances), path_distances / _MAX_PATH_STRETCH, 0))


@validate_arguments()
def region_weights(mesh: Mesh, vertices: ArrayLike, radius: float = 0.0, border: float | None = None) -> Array:
    """Return (V,) weights: 1 within `radius` of the indices `vertices`, then a quintic falloff of width `border`.

    `border` defaults to the RMS radius of the region, clamped to between 4% and 10% of the bounding-box diagonal.
    """
    indices = np.asarray(vertices, int).ravel()
    if not len(indices) or indices.min() < 0 or indices.max() >= len(mesh.vertices):
        raise InputError(f"region: expected vertex indices from 0 to {len(mesh.vertices) - 1}")
    if not 0 <= radius < np.inf:
        raise InputError(f"region: expected a finite radius of at least 0, got {radius}")
    if border is not None and not 0 < border < np.inf:
        raise InputError(f"region: expected a finite border above 0, got {border}")
    signed_distances = compute_region_distances(mesh, indices) - radius
    if border is None:
        region_radius = compute_centroid_and_radius(mesh.vertices[signed_distances <= 0])[1]
        border = float(np.clip(region_radius / mesh.diagonal, 0.04, 0.1)) * mesh.diagonal
    t = np.clip(1 - signed_distances / border, 0, 1)
    return t**3 * (10 - 15 * t + 6 * t**2)


@validate_arguments(count=require_range(1))
def region_sliders(model: MorphableModel, name: str, weights: Array, count: int = 3) -> tuple[NamedSlider, ...]:
    """Return the first `count` principal components of the region with (V,) `weights`, named "name 1", "name 2" etc.

    The mean translation of the region's border is subtracted, so the sliders change only the local shape.
    """
    if weights.shape != (len(model.mean.vertices),):
        raise InputError(f"weights: has shape {weights.shape}; expected ({len(model.mean.vertices)},)")
    modes = model.modes
    border_weights = weights * (1 - weights) * model.mean.vertex_areas
    if border_weights.any():
        border_translations = (border_weights / border_weights.sum()).astype(modes.dtype) @ modes
        modes = modes - border_translations[:, None]
    modes = modes * weights[:, None].astype(modes.dtype)
    gram = compute_weighted_gram(modes, compute_shape_weights(model.mean))
    directions = compute_principal_axes(gram)[1][:, :count]
    if not directions.size:
        raise InputError(f"{name}: the model does not vary in this region")
    region_modes = np.tensordot(directions.T.astype(modes.dtype), modes, 1)
    return tuple(NamedSlider(f"{name} {index + 1}", offsets) for index, offsets in enumerate(region_modes))
