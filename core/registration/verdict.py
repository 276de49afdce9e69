"""Completes a `Fit` with the evidence of the global match, and with the region that a poor fit is wrong in."""

from dataclasses import replace

import numpy as np

from ..arrays import Array, compute_norms
from ..geometry.closest import build_kdtree
from ..geometry.mesh import Mesh
from ..geometry.slicer_space import restore_target_points
from ..geometry.topology import label_components
from .parameters import DOUBT, METRICS
from .problem import RegistrationProblem
from .refinement.foldovers import find_folded_edges
from .result import Fit, RegistrationMethod
from .template_surface import TemplateSurface


def add_verdict(problem: RegistrationProblem, fit: Fit, vertices: Array, distances: Array) -> tuple[Fit, Array | None]:
    """Return the `fit` of (v, 3) active `vertices`, which have (v,) `distances` to the target, with all its fields.

    Also return the (v,) mask of its doubtful region, or None for a good fit.
    """
    fit = add_global_evidence(problem, fit)
    if not fit.faults:
        return fit, None
    is_doubtful = _find_doubtful_region(problem, vertices, distances)
    return replace(fit, doubtful_region=_describe_region(problem.template.surface, is_doubtful)), is_doubtful


def add_global_evidence(problem: RegistrationProblem, fit: Fit) -> Fit:
    """Return `fit` with the fields that come from the problem's global match, if it has one."""
    match = problem.global_match
    if not match:
        return fit
    fit = replace(fit, method=RegistrationMethod.GLOBAL, ambiguity=match.ambiguity, distortion=match.distortion)
    if not fit.is_ambiguous or match.alternative_pin is None:
        return fit
    source_point, target_point = match.alternative_pin
    template_point = problem.template.surface.normalisation.inverse()(source_point)
    return replace(fit, alternative_pin=(*template_point.tolist(), *target_point.tolist()))


def keep_evidence(fit: Fit, earlier_fit: Fit) -> Fit:
    """Return the `fit` of an edited registration, with the fields of `earlier_fit` that describe how it was found."""
    if earlier_fit.method not in (RegistrationMethod.SURFACE, RegistrationMethod.GLOBAL):
        return fit
    names = ("method", "notes", "ambiguity", "distortion", "alternative_pin")
    return replace(fit, **{name: getattr(earlier_fit, name) for name in names})


def restore_alternative_pin(fit: Fit, target: Mesh, space: str | None) -> Fit:
    """Return the `fit` to `convert_to_space(target, space)`, with its pin's target point in the frame of `target`."""
    if not (pin := fit.alternative_pin):
        return fit
    (target_point,) = restore_target_points(np.array([pin[3:]]), target, space).tolist()
    return replace(fit, alternative_pin=(*pin[:3], *target_point))


def _find_doubtful_region(problem: RegistrationProblem, vertices: Array, distances: Array) -> Array:
    """Return the (v,) mask of the largest patch of symptoms, at (v, 3) `vertices` with (v,) `distances`."""
    template = problem.template
    surface = template.surface
    rest = surface.mesh
    symptoms = _find_symptoms(problem, vertices, distances)
    scores = template.refinement_operators.smooth_vertex_values(symptoms[:, None])[:, 0]
    is_doubtful = scores >= scores.max() / 2
    edges = surface.edges.vertices
    labels = label_components(edges[is_doubtful[edges].all(axis=1)], len(vertices))
    return is_doubtful & (labels == np.bincount(labels, rest.vertex_areas * scores).argmax())


def _describe_region(surface: TemplateSurface, vertex_mask: Array) -> str:
    """Return the size and the position of the active vertices in the (v,) `vertex_mask`."""
    rest = surface.mesh
    weights = rest.vertex_areas * vertex_mask
    centroid = np.average(rest.vertices, axis=0, weights=weights + 1e-300)
    vertex = np.where(weights > 0, compute_norms(rest.vertices - centroid), np.inf).argmin()
    half_extents = np.ptp(rest.vertices, axis=0) / 2 + 1e-9
    coordinates = (rest.vertices[vertex] - rest.vertices.min(axis=0)) / half_extents - 1
    sides = [
        f"{'-+'[int(value > 0)]}{axis}" for axis, value in zip("XYZ", coordinates, strict=True) if abs(value) > 0.4
    ]
    position = f"on the {' '.join(sides)} side" if sides else "in the middle"
    fraction = max(weights.sum() / rest.vertex_areas.sum(), 0.01)
    return f"{fraction:.0%} of the surface {position}, around vertex {surface.active.welded_to_source[vertex]}"


def _find_symptoms(problem: RegistrationProblem, vertices: Array, distances: Array) -> Array:
    """Return (v,) how many of these apply: off the target, nearest to a missed part, stretched, folded."""
    template = problem.template
    rest = template.surface.mesh
    symptoms = (distances > METRICS.max_overlap_distance).astype(float)
    target_distances, nearest = build_kdtree(vertices).query(problem.target.downsampled_cloud.points, eps=0.5)
    symptoms[nearest[target_distances > DOUBT.min_missed_distance]] += 1
    area_ratios = (rest.with_vertices(vertices).vertex_areas + 1e-12) / (rest.vertex_areas + 1e-12)
    log_ratios: Array = np.log(area_ratios) / np.log(DOUBT.max_area_ratio)
    symptoms += np.minimum(log_ratios**2, 1)
    folded_faces = template.refinement_operators.smooth_face_pairs[find_folded_edges(template, vertices)]
    folded_vertices: Array = rest.faces[folded_faces]
    symptoms[folded_vertices] += 1
    return symptoms
