"""Routes from the template to an example through other examples, and their consensus.

The template reaches a similar shape more reliably than a dissimilar one, and two routes rarely make the same mistake.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms
from ..geometry.clean import clean_mesh
from ..geometry.closest import build_kdtree
from ..geometry.mesh import Mesh
from ..geometry.sampled_surface import sample_mesh
from ..geometry.similarity import Similarity
from ..progress import ProgressCallback, ignore_progress
from .initialisation.global_match import GlobalMatch, GlobalMatcher, MatchTarget
from .initialisation.gromov_wasserstein import saturate_distances
from .initialisation.parameters import CANDIDATES, ROUTES
from .initialisation.surface_graph import SurfaceGraph
from .problem import RegistrationProblem
from .rest_shape import build_surface_graph
from .result import Fit
from .template import Template


@dataclass(frozen=True, eq=False)
class Route:
    """An example that the template has reached.

    Attributes:
        vertices: (V, 3) the template's, in the frame of `mesh`.
        pose: from the template's frame to that of `mesh`.
        fit: its distortion is 0 if the rigid alignment sufficed.
    """

    mesh: Mesh
    vertices: Array
    pose: Similarity
    fit: Fit


def compute_intrinsic_descriptor(mesh: Mesh, progress: ProgressCallback = ignore_progress) -> Array:
    """Return the leading spectrum of the geodesic distances on `mesh`, which shows its proportions and not its pose."""
    graph = _build_example_graph(mesh)
    source_count = len(graph.distances)
    roots = np.sqrt(np.bincount(graph.distances.argmin(axis=0), graph.areas, source_count))
    kernel = 1 - saturate_distances(graph.distances[:, :source_count])
    eigenvalues = np.linalg.eigvalsh(roots[:, None] * kernel * roots)[::-1]
    padded = np.pad(eigenvalues, (0, ROUTES.eigenvalue_count))[: ROUTES.eigenvalue_count]
    return np.log(np.maximum(padded, 1e-6))


def find_consensus(
    problem: RegistrationProblem, direct: Route, others: Sequence[Route], check_cancelled: Callable[[], None]
) -> GlobalMatch | None:
    """Return the median of the best supported group of agreeing routes, or None if that is `direct` alone."""
    template = problem.template
    samples = problem.target_samples
    graph = build_surface_graph(problem.cleaned_target, samples)
    matches = []
    distortions = [direct.fit.distortion]
    certainties = [1 - direct.fit.ambiguity]
    for other in others:
        is_mirrored = other.pose.is_reflection != direct.pose.is_reflection
        target = MatchTarget(graph.reflect_x() if is_mirrored else graph, samples.cloud, *np.zeros((2, 0, 3)))
        match = _build_route_matcher(template, other).match_target(target, check_cancelled)
        matches.append(match)
        distortions.append(float(np.linalg.norm([other.fit.distortion, match.distortion], ROUTES.norm_order)))
        certainties.append((1 - other.fit.ambiguity) * (1 - match.ambiguity))

    shapes = [template.surface.restrict_to_active(direct.vertices), *(match.vertices for match in matches)]
    normalised = graph.normalisation(np.stack(shapes))
    areas = template.surface.mesh.vertex_areas
    distances = compute_norms(normalised[:, None] - normalised) @ areas / areas.sum()
    agrees = distances < CANDIDATES.min_alternative_distance
    weights = (min(distortions) / np.array(distortions)) ** CANDIDATES.factor_count
    supports = agrees @ (weights * certainties) + 1e-12
    is_member = agrees[supports.argmax()]
    if not is_member[1:].any():
        return None
    ambiguity = float(supports[~is_member].max(initial=0) / supports.max())
    weights[1:] *= ROUTES.indirect_weight
    median = _compute_geometric_median(normalised[is_member], weights[is_member])
    distortion = float(np.array(distortions)[is_member].min())
    route = matches[(weights * is_member)[1:].argmax()]
    return GlobalMatch(
        graph.normalisation.inverse()(median), route.tip_points, route.tip_vertices, distortion, ambiguity
    )


def _build_example_graph(mesh: Mesh) -> SurfaceGraph:
    cleaned = clean_mesh(mesh)
    return build_surface_graph(cleaned, sample_mesh(cleaned))


def _build_route_matcher(template: Template, route: Route) -> GlobalMatcher:
    """Return a matcher from the example of `route`, which moves the template's active vertices along."""
    graph = _build_example_graph(route.mesh)
    mesh = template.surface.mesh.with_vertices(template.surface.restrict_to_active(route.vertices))
    normals = mesh.vertex_normals * (-1 if route.pose.is_reflection else 1)
    embedding = np.hstack([graph.normalisation(mesh.vertices), CANDIDATES.normal_scale * normals])
    vertex_nodes = build_kdtree(graph.embed_with_normals(CANDIDATES.normal_scale)).query(embedding)[1]
    settings = template.settings
    return GlobalMatcher(
        graph, mesh.vertices, vertex_nodes, search_rotations=settings.align, colour_weight=settings.colour_weight
    )


def _compute_geometric_median(shapes: Array, weights: Array) -> Array:
    """Return the (v, 3) weighted median of (R, v, 3) `shapes` at each vertex (Weiszfeld). Close ones are averaged."""
    median = shapes[weights.argmax()]
    for _ in range(ROUTES.median_iteration_count):
        factors = weights[:, None] / (compute_norms(shapes - median) ** 2 + ROUTES.averaging_distance**2)
        median = np.einsum("rv,rva->va", factors / factors.sum(axis=0), shapes)
    return median
