"""Gives a registration problem the alignment and the rest shape of a global match."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..geometry.clean import CleanedMesh
from ..geometry.mesh import Mesh
from ..geometry.sampled_surface import SampledSurface
from ..geometry.similarity import Similarity, fit_similarity
from .alignment.selection import describe_transform, find_shared_landmarks
from .initialisation.global_match import GlobalMatch, MatchTarget
from .initialisation.parameters import CANDIDATES, DEFORMATION
from .initialisation.surface_graph import SurfaceGraph
from .problem import RegistrationProblem
from .target import PreparedTarget


def build_surface_graph(cleaned: CleanedMesh, samples: SampledSurface) -> SurfaceGraph:
    """Return the graph of a mesh or a point cloud, whose `samples` are in its own frame."""
    return SurfaceGraph.from_mesh(cleaned) if samples.has_connectivity else SurfaceGraph.from_cloud(samples.cloud)


def match_globally(problem: RegistrationProblem, check_cancelled: Callable[[], None]) -> RegistrationProblem:
    """Return the problem with a global match. The target is tried mirrored too if its rigid alignment mirrors it."""
    template = problem.template
    samples = problem.target_samples
    graph = build_surface_graph(problem.cleaned_target, samples)
    graphs = [graph, graph.reflect_x()] if problem.target_to_working.is_reflection else [graph]
    landmarks = find_shared_landmarks(template, samples)
    targets = [MatchTarget(graph, samples.cloud, *landmarks) for graph in graphs]
    matches = [template.global_matcher.match_target(target, check_cancelled) for target in targets]
    is_mirrored = matches[-1].plan_cost < CANDIDATES.max_reflection_cost_ratio * matches[0].plan_cost
    return apply_global_match(problem, matches[is_mirrored], is_mirrored=is_mirrored)


def apply_global_match(problem: RegistrationProblem, match: GlobalMatch, *, is_mirrored: bool) -> RegistrationProblem:
    """Return the problem in which the template rests at the vertices of `match`."""
    template = problem.template
    surface = template.surface
    samples = problem.target_samples
    target_to_working = _fit_pose(surface.mesh, match.vertices, is_mirrored).inverse()
    notes = describe_transform(target_to_working.compose(surface.normalisation.inverse()))
    aligned = replace(samples.transform(target_to_working), notes=problem.cleaned_target.notes + notes)
    vertices = surface.normalisation.inverse()(surface.extend_to_source(target_to_working(match.vertices)))
    variant = template.with_rest_shape(template.mesh.with_vertices(vertices))
    # The parts are in place. At full weight, a similar colour on another part would pull them away again.
    settings = replace(template.settings, colour_weight=DEFORMATION.colour_factor * template.settings.colour_weight)
    return replace(
        problem,
        target=PreparedTarget.from_samples(template, aligned),
        aligned_samples=aligned,
        target_to_working=target_to_working,
        # A bent template has no mirror plane for the prior. The result is made symmetric afterwards.
        rest_variant=replace(variant, settings=replace(settings, symmetry="none")),
        global_match=match,
    )


def _fit_pose(rest: Mesh, vertices: Array, is_mirrored: bool) -> Similarity:
    """Return the transform from `rest` to its deformed (v, 3) `vertices`.

    A least-squares scale would shrink with every bent limb, so the scale is that of the areas.
    """
    scale = np.sqrt(rest.with_vertices(vertices).face_areas.sum() / rest.face_areas.sum())
    scaling = Similarity(np.diag([-1.0 if is_mirrored else 1, 1, 1]), float(scale))
    return scaling.compose(fit_similarity(scaling(rest.vertices), vertices, rest.vertex_areas, allow_scaling=False))
