"""Selection and refinement of the reference (the base): the example whose topology a model takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy.spatial.distance import cdist, pdist

from ..arrays import Array, compute_norms
from ..errors import InputError
from ..geometry.backdrop import SubjectSequence
from ..geometry.clean import clean_mesh
from ..geometry.closest import sample_farthest_points
from ..geometry.image_mesh import detect_image_grid
from ..geometry.mesh import Mesh
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.refine import refine_to_edge_length
from ..geometry.surface_points import sample_surface
from ..registration.constraints import Controls, count_pins
from ..registration.pipeline import estimate_uncovered_fraction
from ..registration.template import Template
from .parameters import REFERENCE
from .parts.candidates import PartCandidates
from .parts.parameters import DETECTION


@dataclass(frozen=True, eq=False)
class _ShapeDescriptor:
    """Quantiles of the D2 shape distribution (Osada et al.), and a factor of 1 or more for poor mesh quality."""

    d2_quantiles: Array
    penalty: float
    pin_count: int
    is_rigged: bool
    part_count: int


def select_reference(examples: Sequence[Mesh], may_be_rigged: Sequence[bool] | None = None) -> int:
    """Return the index of the most typical example, preferring clean, closed, slender, uniformly coloured quad meshes.

    If it covers the other examples poorly in a trial registration, the next candidates are tried too. Only the
    examples with the most pins are eligible, because a pin that the base lacks has no effect. Of those, only the
    rigged ones are, if there are any. An example for which `may_be_rigged` is false is not read to look for a rig.
    """
    indices = _select_candidates(examples, may_be_rigged)
    examples = SubjectSequence(examples, is_reported=False)
    descriptors = {index: descriptor for index in indices if (descriptor := _compute_descriptor(examples[index]))}
    if not descriptors:
        raise InputError(f"{examples[0].name}: has no faces, and nor have the others; the base must be a surface")
    candidates = list(descriptors)
    max_pin_count = max(descriptor.pin_count for descriptor in descriptors.values())
    quantiles = np.stack([descriptor.d2_quantiles for descriptor in descriptors.values()])
    mean_distances = cdist(quantiles, quantiles).mean(axis=1) + REFERENCE.min_descriptor_distance
    penalties = np.array([descriptor.penalty for descriptor in descriptors.values()])
    # A sign or a spoiler that few examples have is best left to become an attachment.
    part_counts = np.array([descriptor.part_count for descriptor in descriptors.values()])
    penalties *= 1 + np.clip(part_counts - np.median(part_counts), 0, 1) * DETECTION.reference_penalty
    scores = dict(zip(candidates, mean_distances * penalties, strict=True))
    eligible = [index for index in candidates if descriptors[index].pin_count == max_pin_count]
    eligible = [index for index in eligible if descriptors[index].is_rigged] or eligible
    best, *alternatives = sorted(eligible, key=scores.__getitem__)
    max_score = REFERENCE.pruning_score_ratio * scores[best]
    alternatives = [index for index in alternatives[: REFERENCE.alternative_count] if scores[index] < max_score]
    if not alternatives:
        return best

    target_count = min(REFERENCE.validation_target_count + 1, len(candidates))
    target_indices = [candidates[row] for row in sample_farthest_points(quantiles, target_count)]
    best_fraction = _validate_candidate(examples, best, target_indices)
    for index in alternatives:
        if best_fraction <= REFERENCE.max_uncovered_fraction:
            break
        fraction = _validate_candidate(examples, index, target_indices)
        if fraction < REFERENCE.uncovered_ratio * best_fraction:
            best = index
            best_fraction = fraction
    return best


def _select_candidates(examples: Sequence[Mesh], may_be_rigged: Sequence[bool] | None) -> list[int]:
    """Return the indices of a uniform subset of `examples`, and of the first rigged example that it omits."""
    indices = np.unique(np.linspace(0, len(examples) - 1, REFERENCE.max_candidate_count).round().astype(int)).tolist()
    possible_indices = range(len(examples)) if may_be_rigged is None else np.flatnonzero(may_be_rigged).tolist()
    rigged_indices = (index for index in possible_indices if index not in indices and examples[index].skeleton)
    return sorted([*indices, *islice(rigged_indices, 1)])


def _validate_candidate(examples: Sequence[Mesh], candidate: int, target_indices: list[int]) -> float:
    """Return the mean fraction of the targets that example `candidate` leaves uncovered."""
    template = Template(replace(examples[candidate], pins=None))
    indices = [index for index in target_indices if index != candidate][: REFERENCE.validation_target_count]
    return float(np.mean([estimate_uncovered_fraction(template, examples[index]) for index in indices] or 0))


def _compute_descriptor(mesh: Mesh) -> _ShapeDescriptor | None:
    if not len(mesh.faces):
        return None
    cleaned = clean_mesh(mesh)
    cloud = OrientedPointCloud.from_samples(cleaned.mesh, sample_surface(cleaned.mesh, 3000))
    distances = pdist(cloud.points[::5])
    neighbours = cloud.tree.query(cloud.points, [2, 3, 4])[1]
    # The base's colour pattern would show through in every other example.
    colour_variation = compute_norms(cloud.colours[neighbours] - cloud.colours[:, None]).mean()
    irregular_edge_fraction = (cleaned.edges.face_counts != 2).mean()
    quad_fraction = (mesh.polygons.corner_counts == 4).mean()
    penalty = (1 + 10 * colour_variation) * (1 + 0.5 * len(cleaned.notes)) * (1 + 20 * irregular_edge_fraction)
    penalty *= max(1, len(mesh.vertices) / REFERENCE.max_preferred_vertex_count) ** 0.5 * (1.5 - 0.5 * quad_fraction)
    # A limb shrinks more readily than it grows, so a slender base covers more than a compact one.
    penalty *= cleaned.mesh.face_areas.sum() / distances.mean() ** 2
    quantiles = np.quantile(distances / distances.mean(), np.linspace(0.05, 0.99, 16))
    part_count = PartCandidates.from_mesh(mesh, cleaned).is_distinct.sum()
    return _ShapeDescriptor(quantiles, float(penalty), count_pins(mesh), mesh.skeleton is not None, int(part_count))


def refine_reference(base: Mesh, controls: Controls, *, is_textured: bool = False) -> tuple[Mesh, Controls]:
    """Subdivide a coarse `base`, and its `controls`, so that it can take other shapes. An image mesh is unchanged.

    Vertex colours need finer edges than shape does, unless the model `is_textured`.
    """
    lengths = REFERENCE.uncoloured_edge_lengths if base.colours is None else REFERENCE.coloured_edge_lengths
    lengths = REFERENCE.textured_edge_lengths if is_textured else lengths
    threshold, max_edge_length = np.multiply(lengths, base.diagonal)
    max_vertex_count = REFERENCE.max_refined_vertex_count
    if detect_image_grid(base) or 2 * len(base.vertices) > max_vertex_count or _compute_edge_length(base) <= threshold:
        return base, controls
    skeleton = base.skeleton
    base, prolongation = refine_to_edge_length(base, max_edge_length, max_vertex_count)
    base = replace(base, skeleton=skeleton and skeleton.interpolate_vertices(prolongation))
    if base.colours is not None and np.ptp(base.colours, axis=0).max() < 1e-3:
        # Only per-corner colours can hold the other examples' sharp colour borders.
        base = replace(base, colours=np.tile(base.colours[0], (len(base.polygons.corner_vertices), 1)))
    weights = (None if values is None else prolongation @ values for values in (controls.mask, controls.stiffness))
    return base, Controls(*weights)


def _compute_edge_length(mesh: Mesh) -> float:
    """Return the area-weighted mean of each triangle's median edge length."""
    corners = mesh.vertices[mesh.faces]
    medians = np.median(compute_norms(corners - np.roll(corners, 1, axis=1)), axis=1)
    return float(np.nansum(medians * mesh.face_areas) / np.nansum(mesh.face_areas))
