"""A coarse graph of a surface with geodesic distances, independent of its meshing and its pose."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from ...arrays import Array, compute_norms, dot, normalise_vectors, segment_sum
from ...geometry.clean import CleanedMesh
from ...geometry.closest import build_kdtree, sample_farthest_points
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.similarity import Similarity, compute_normalisation
from ...geometry.surface_points import sample_surface
from ...geometry.topology import label_components
from ...geometry.visibility import find_occluded_points
from .extremities import Extremities, find_convexity_maxima, find_geodesic_maxima, locate_tips
from .parameters import EXTREMITIES, GRAPH


@dataclass(frozen=True, eq=False)
class SurfaceGraph:
    """N nodes, each with its geodesic Voronoi cell. The first S are the *sources*, in farthest-point order.

    Attributes:
        normalisation: from the surface's frame to that of `points`, which are centred with an RMS radius of 1.
        points, normals: (N, 3).
        colours: (N, 3) sRGB, or (N, 0) without colour.
        areas: (N,) fractions of the surface.
        masses: (N,) a measure that favours thin parts, with a sum of 1.
        spacing: the typical distance between nodes.
        adjacency: (N, N) 1 for neighbouring cells.
        distances: (S, N) geodesic distances from the sources, shortened on thick parts, with a mean of 1.
        vertex_nodes: (V,) the cell of each mesh vertex. It is empty for a point cloud.
        extremities: K tips, which are nodes.
        extremity_distances: (K, N) geodesic distances from them, in node spacings.
    """

    normalisation: Similarity
    points: Array
    normals: Array
    colours: Array
    areas: Array
    masses: Array
    spacing: float
    adjacency: sparse.csr_array
    distances: Array
    vertex_nodes: Array
    extremities: Extremities
    extremity_distances: Array

    @classmethod
    def from_mesh(cls, cleaned: CleanedMesh) -> "SurfaceGraph":
        """Paths follow the mesh, so limbs that merely touch are not joined. Separate components that touch are."""
        mesh = cleaned.mesh
        vertex_count = len(mesh.vertices)
        samples = sample_surface(mesh, GRAPH.sample_count)
        cloud = OrientedPointCloud.from_samples(mesh, samples)
        corners = mesh.faces[samples.face_indices]
        labels = cleaned.component_labels[corners[:, 0]]
        pairs = _find_neighbour_pairs(cloud.points)
        first_corners, second_corners = corners[pairs.T]
        is_adjacent = (first_corners[:, :, None] == second_corners[:, None]).any(axis=(1, 2))
        is_layered = np.not_equal(*labels[pairs.T]) & (dot(*cloud.normals[pairs.T]) > GRAPH.min_contact_cosine)
        pairs = pairs[is_adjacent | is_layered]
        corner_edges = np.c_[np.arange(len(corners)).repeat(3) + vertex_count, corners.ravel()]
        edges = np.concatenate([cleaned.edges.vertices, corner_edges, pairs + vertex_count])
        is_visible = np.ones(len(labels), bool)
        if np.bincount(labels).max() < GRAPH.max_layered_fraction * len(labels):
            is_visible = ~find_occluded_points(cloud, GRAPH.enclosed_visibility)
        points = np.concatenate([mesh.vertices, cloud.points])
        return cls._coarsen(
            points, edges, cloud.select(is_visible), vertex_count + np.flatnonzero(is_visible), vertex_count
        )

    @classmethod
    def from_cloud(cls, cloud: OrientedPointCloud) -> "SurfaceGraph":
        """Paths follow nearest neighbours in position and normal."""
        subset = cloud.subsample(GRAPH.sample_count)
        subset = replace(subset, areas=subset.areas * (cloud.areas.sum() / subset.areas.sum()))
        edges = _find_neighbour_pairs(subset.embed_with_normals(np.sqrt(subset.areas.mean())))
        return cls._coarsen(subset.points, edges, subset, np.arange(len(subset.points)), 0)

    @classmethod
    def _coarsen(
        cls, points: Array, edges: Array, samples: OrientedPointCloud, sample_indices: Array, vertex_count: int
    ) -> "SurfaceGraph":
        """Partition the dense graph of `points` and (E, 2) `edges` around some of its `samples`."""
        node_count = min(GRAPH.node_count, len(sample_indices))
        spacing = np.sqrt(samples.areas.sum() / node_count)
        embedding = samples.embed_with_normals(0.3 * spacing)
        seeds = sample_farthest_points(embedding, node_count)
        edges = _connect_components(points, edges, sample_indices)
        dense_graph = _build_length_matrix(points, *edges.T)
        nearest_seeds = dijkstra(dense_graph, False, sample_indices[seeds], True, min_only=True)[2]
        seed_to_node = np.zeros(len(points), int)
        seed_to_node[sample_indices[seeds]] = np.arange(node_count)
        cells = seed_to_node[nearest_seeds]
        cell_pairs = cells[edges]
        cell_pairs = cell_pairs[cell_pairs[:, 0] != cell_pairs[:, 1]]
        adjacency = sparse.csr_array((np.ones(len(cell_pairs), bool), cell_pairs.T), (node_count,) * 2)
        adjacency = (adjacency + adjacency.T).astype(float)
        areas = np.bincount(cells[sample_indices], samples.areas, node_count) / samples.areas.sum() + 1e-9
        normals = normalise_vectors(segment_sum(cells[sample_indices], samples.normals, node_count))
        normalisation = compute_normalisation(samples.points[seeds], areas)
        nodes = normalisation(samples.points[seeds])
        spacing *= normalisation.scale
        thickness = _estimate_thickness(nodes / spacing, normals, adjacency)

        source_count = min(GRAPH.source_count, node_count)
        order = _order_sources(np.hstack([nodes, 0.3 * spacing * normals]), 1 / thickness, source_count)
        nodes, normals, areas, thickness = (values[order] for values in (nodes, normals, areas, thickness))
        adjacency = adjacency[order][:, order]
        cells = np.argsort(order)[cells]
        two_rings = _build_two_ring_lengths(nodes / spacing, adjacency)
        metric = sparse.diags_array(thickness**-GRAPH.metric_exponent)
        distances = _compute_source_distances(metric @ two_rings + two_rings @ metric, source_count, areas)
        masses = areas * thickness**-GRAPH.thickness_exponent

        dense_graph = dense_graph * (normalisation.scale / spacing)
        node_indices = sample_indices[seeds[order]]
        maxima, lengths = find_geodesic_maxima(dense_graph, node_indices[(distances @ areas).argmin()])
        convex_nodes, heights = find_convexity_maxima(nodes / spacing, normals, build_ring_average(adjacency))
        maxima = np.r_[maxima, node_indices[convex_nodes]]
        tips = locate_tips(dense_graph, maxima, np.r_[lengths, heights], samples, sample_indices)
        # Each tip replaces its cell's node.
        tips = tips.select_tips(np.sort(np.unique(cells[sample_indices[tips.indices]], return_index=True)[1]))
        tip_nodes = cells[sample_indices[tips.indices]]
        nodes[tip_nodes] = normalisation(samples.points[tips.indices])
        return cls(
            normalisation,
            nodes,
            normals,
            samples.colours[seeds[order]],
            areas,
            masses / masses.sum(),
            float(spacing),
            adjacency,
            distances,
            cells[:vertex_count],
            replace(tips, indices=tip_nodes),
            dijkstra(two_rings, True, tip_nodes),
        )

    @property
    def has_limbs(self) -> bool:
        return bool((self.extremities.lengths > EXTREMITIES.min_limb_length).sum() >= EXTREMITIES.min_limb_count)

    def with_uniform_metric(self) -> "SurfaceGraph":
        """Return the graph with `distances` that ignore the thickness."""
        two_rings = _build_two_ring_lengths(self.points, self.adjacency)
        return replace(self, distances=_compute_source_distances(two_rings, len(self.distances), self.areas))

    def embed_with_normals(self, normal_scale: float) -> Array:
        return np.hstack([self.points, normal_scale * self.normals])

    def reflect_x(self) -> "SurfaceGraph":
        """Return the mirror image, whose `normalisation` is a reflection."""
        reflection = Similarity(np.diag([-1.0, 1, 1]))
        normalisation = self.normalisation.compose(reflection)
        extremities = replace(self.extremities, directions=reflection(self.extremities.directions))
        points = reflection(self.points)
        normals = reflection(self.normals)
        return replace(self, normalisation=normalisation, points=points, normals=normals, extremities=extremities)

    def find_nearest_nodes(self, points: Array) -> Array:
        """Return (L,) indices of the nodes nearest to (L, 3) `points`, which are in the graph's frame."""
        return cdist(points, self.points).argmin(axis=1)


def build_ring_average(adjacency: sparse.csr_array) -> sparse.csr_array:
    """Return the (N, N) matrix that averages over each node and its neighbours."""
    return sparse.diags_array(1 / (adjacency.sum(axis=1) + 1)) @ (adjacency + sparse.eye_array(adjacency.shape[0]))


def _find_neighbour_pairs(points: Array) -> Array:
    neighbours = build_kdtree(points).query(points, range(2, 2 + GRAPH.sample_neighbour_count))[1]
    return np.c_[np.arange(len(points)).repeat(neighbours.shape[1]), neighbours.ravel()]


def _build_length_matrix(points: Array, starts: Array, ends: Array) -> sparse.csr_array:
    lengths = compute_norms(points.take(starts, axis=0) - points.take(ends, axis=0))
    return sparse.csr_array((lengths + 1e-300, (starts, ends)), (len(points),) * 2)


def _build_two_ring_lengths(points: Array, adjacency: sparse.csr_array) -> sparse.csr_array:
    """Straight edges across two rings of cells keep the paths from zigzagging."""
    return _build_length_matrix(points, *(adjacency + adjacency @ adjacency).nonzero())


def _compute_source_distances(lengths: sparse.csr_array, source_count: int, areas: Array) -> Array:
    """Return `SurfaceGraph.distances` for (N, N) edge `lengths`."""
    distances = dijkstra(lengths, True, np.arange(source_count))
    source_areas = np.bincount(distances.argmin(axis=0), areas, source_count)
    return (distances / (source_areas @ distances @ areas)).astype(np.float32)


def _connect_components(points: Array, edges: Array, sample_indices: Array) -> Array:
    """Return `edges` plus the shortest link from each minor component to the one with the most samples."""
    labels = label_components(edges, len(points))
    is_main = labels == np.bincount(labels[sample_indices]).argmax()
    if is_main.all():
        return edges
    main_indices = np.flatnonzero(is_main)
    other_indices = np.flatnonzero(~is_main)
    distances, nearest = build_kdtree(points[main_indices]).query(points[other_indices], eps=0.2)
    order = np.argsort(distances, kind="stable")
    closest = order[np.unique(labels[other_indices[order]], return_index=True)[1]]
    return np.concatenate([edges, np.c_[other_indices[closest], main_indices[nearest[closest]]]])


def _estimate_thickness(points: Array, normals: Array, adjacency: sparse.csr_array) -> Array:
    """Return (N,) smoothed radii of the largest inscribed spheres. Lengths are in node spacings."""
    points = points.astype(np.float32)
    normals = normals.astype(np.float32)
    depths = dot(points, normals)[:, None] - normals @ points.T
    squared_norms = dot(points, points)
    squared_distances = squared_norms[:, None] + squared_norms - 2 * points @ points.T
    is_opposite = (depths > 0.01) & (normals @ normals.T < 0.3)
    radii = np.where(is_opposite, squared_distances / (2 * np.maximum(depths, 0.01)), np.inf).min(axis=1)
    average = build_ring_average(adjacency)
    return np.exp(average @ (average @ (average @ np.log(np.clip(radii, *GRAPH.thickness_range)))))


def _order_sources(points: Array, densities: Array, source_count: int) -> Array:
    """Return a permutation that starts with a farthest-point sample whose density follows (N,) `densities`."""
    scores = cdist(points, points, "sqeuclidean") * densities
    order = [int(compute_norms(points[:, :3]).argmax())]
    nearest_scores = np.full(len(points), np.inf)
    while len(order) < source_count:
        np.minimum(nearest_scores, scores[order[-1]], out=nearest_scores)
        nearest_scores[order[-1]] = -1
        order.append(int(nearest_scores.argmax()))
    return np.r_[order, np.setdiff1d(np.arange(len(points)), order)]
