"""Select the initial alignment. Prefer no rotation, rescaling or reflection unless it clearly lowers the cost."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

import numpy as np
from scipy.spatial.transform import Rotation

from ...arrays import Array, compute_norms
from ...geometry.boundary import BoundarySamples
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.sampled_surface import SampledSurface
from ...geometry.similarity import Similarity, compute_normalisation, fit_similarity
from ..nonrigid.overlap import is_partial
from ..template import Template
from .icp import AlignmentCandidate
from .parameters import ICP, SELECTION

_get_cost = attrgetter("cost")


def estimate_initial_alignment(
    template: Template, target: SampledSurface, compute_trial_cost: Callable[[SampledSurface], float]
) -> tuple[SampledSurface, Similarity]:
    """Return `target` in the working frame, with notes on its alignment, and the transform that put it there.

    `compute_trial_cost` scores an aligned target, and breaks ties between candidates. It is infinite
    for a target that is out of reach of non-rigid ICP.
    """
    normalisation = compute_normalisation(target.cloud.points, target.cloud.areas)
    cloud = target.cloud.subsample(6000)
    cloud = cloud.voxel_downsample(cloud.estimate_spacing(ICP.point_count))
    # Only an open target can be partial, and then its centroid and size are unreliable.
    may_be_partial = target.boundary.lengths.sum() * normalisation.scale > SELECTION.min_partial_boundary_length
    source_landmarks, target_landmarks = find_shared_landmarks(template, target)

    def refine_starts(
        cloud: OrientedPointCloud, starts: list[Similarity], *, allow_scaling: bool = False
    ) -> list[AlignmentCandidate]:
        candidates = template.icp.refine_candidates(cloud, starts, allow_scaling=allow_scaling)
        return [_add_landmark_cost(candidate, source_landmarks, target_landmarks) for candidate in candidates]

    # The first candidate always starts from the input pose.
    starts = [normalisation]
    if template.settings.align:
        starts += template.icp.search_starts(cloud)
        if len(target_landmarks) >= 3 and np.ptp(target_landmarks, axis=0).any():
            starts.append(fit_similarity(target_landmarks, source_landmarks))
            starts.append(fit_similarity(target_landmarks, source_landmarks, allow_reflection=True))
    candidates = refine_starts(cloud, starts)
    best = _select_handedness(template, candidates)

    if may_be_partial:
        shortlist = [candidates[0], *sorted(candidates[1:], key=_get_cost)[: SELECTION.rescaled_candidate_count]]
        # A partial target is often still in the frame of the mesh that it was cut from.
        min_scale, max_scale = SELECTION.same_frame_scale_range
        source_normalisation = template.surface.normalisation
        is_same_frame = min_scale < source_normalisation.scale / normalisation.scale < max_scale
        starts = [source_normalisation] * is_same_frame + [candidate.transform for candidate in shortlist]
        needs_search = template.settings.align and _seems_partial(template, cloud, target.boundary, best, candidates[0])
        if needs_search:
            starts += template.icp.search_partial_starts(cloud)
        rescaled = refine_starts(cloud, starts, allow_scaling=True)
        rescaled.insert(0, min(rescaled[: 1 + is_same_frame], key=_get_cost))
        best_rescaled = _select_handedness(template, rescaled)
        if best_rescaled.cost < SELECTION.rescaling_cost_ratio * best.cost:
            best = best_rescaled
            candidates = rescaled
        elif needs_search:
            candidates.append(best_rescaled)
    best = _select_by_trial_cost(
        _select_finalists(template, best, candidates),
        candidates[0],
        lambda transform: compute_trial_cost(target.transform(transform)),
    )

    # The winding of a flat or concave sheet does not determine its outside.
    if _compute_mean_normal_length(cloud) > 0.5:
        (flipped,) = refine_starts(replace(cloud, normals=-cloud.normals), [normalisation])
        if flipped.cost < SELECTION.flipped_normals_cost_ratio * best.cost:
            target = target.flip_normals()
            best = flipped
    notes = target.notes + describe_transform(best.transform.compose(template.surface.normalisation.inverse()))
    return replace(target.transform(best.transform), notes=notes), best.transform


def describe_transform(transform: Similarity) -> tuple[str, ...]:
    """Return notes on a reflection, a large rotation and a large scale."""
    degrees = 0 if transform.is_reflection else np.degrees(Rotation.from_matrix(transform.rotation).magnitude())
    notes = {
        "mirrored": transform.is_reflection,
        f"turned by {degrees:.0f} degrees": degrees > 20,
        f"scaled by {transform.scale:.3g}": not 2 / 3 < transform.scale < 1.5,
    }
    return tuple(note for note, applies in notes.items() if applies)


def find_shared_landmarks(template: Template, target: SampledSurface) -> tuple[Array, Array]:
    """Return the (L, 3) landmarks that both have: the template's in the working frame, the target's in its own."""
    if not template.landmarks or target.pins is None:
        return np.zeros((0, 3)), np.zeros((0, 3))
    target_landmarks = target.pins[template.landmarks.pin_indices]
    is_present = np.isfinite(target_landmarks).all(axis=1)
    return template.landmarks.points[is_present], target_landmarks[is_present]


def _add_landmark_cost(candidate: AlignmentCandidate, sources: Array, targets: Array) -> AlignmentCandidate:
    if not len(sources):
        return candidate
    mean_distance = float(compute_norms(candidate.transform(targets) - sources).mean())
    return replace(candidate, cost=candidate.cost + SELECTION.landmark_weight * mean_distance)


def _select_handedness(template: Template, candidates: list[AlignmentCandidate]) -> AlignmentCandidate:
    """Return the best proper rotation, unless a reflection is clearly better."""
    best_proper = min((candidate for candidate in candidates if not candidate.transform.is_reflection), key=_get_cost)
    best = min(candidates, key=_get_cost)
    ratio = best.cost / max(best_proper.cost, 1e-12)
    if ratio < SELECTION.reflection_cost_ratio:
        return best
    return best if ratio < SELECTION.chiral_reflection_cost_ratio and template.icp.is_chiral else best_proper


def _seems_partial(
    template: Template,
    cloud: OrientedPointCloud,
    boundary: BoundarySamples,
    best: AlignmentCandidate,
    input_pose: AlignmentCandidate,
) -> bool:
    """Return whether a target's `cloud` is open unlike `template`, or `best` leaves part of that uncovered."""
    level = template.pyramid[0]
    difference = abs(_compute_mean_normal_length(cloud) - _compute_mean_normal_length(level.cloud))
    if difference > SELECTION.partial_mean_normal_difference and not _are_equivalent(best, input_pose):
        return True
    aligned = cloud.transform(best.transform)
    spacing = max(aligned.estimate_spacing(ICP.point_count), level.spacing)
    return is_partial(level.cloud, aligned, boundary.transform(best.transform), spacing)


def _compute_mean_normal_length(cloud: OrientedPointCloud) -> float:
    """Return 0 for a closed surface, and 1 for a flat one."""
    return float(np.linalg.norm(cloud.areas @ cloud.normals) / cloud.areas.sum())


def _select_finalists(
    template: Template, best: AlignmentCandidate, candidates: list[AlignmentCandidate]
) -> list[AlignmentCandidate]:
    """Return `best`, and the distinct `candidates` whose ICP cost is too near its own to decide between them."""
    input_pose = candidates[0]
    is_input_best = _are_equivalent(best, input_pose)

    def is_competitive(candidate: AlignmentCandidate) -> bool:
        if candidate.transform.is_reflection == best.transform.is_reflection:
            return not is_input_best and candidate.cost < SELECTION.candidate_cost_ratio * best.cost + 1e-3
        max_cost = SELECTION.handedness_cost_ratio * best.cost
        return _penalise_reflection(candidate.cost, candidate) < max_cost and template.icp.is_chiral

    finalists = [input_pose if is_input_best and best.cost > SELECTION.rotation_cost_ratio * input_pose.cost else best]
    for candidate in filter(is_competitive, [input_pose, *sorted(candidates, key=_get_cost)]):
        if not any(_are_equivalent(candidate, finalist) for finalist in finalists):
            finalists.append(candidate)
    return finalists[: SELECTION.max_candidate_count]


def _select_by_trial_cost(
    finalists: list[AlignmentCandidate], input_pose: AlignmentCandidate, compute_cost: Callable[[Similarity], float]
) -> AlignmentCandidate:
    """Return the finalist that fits best after a short non-rigid registration.

    Dissimilar shapes have about the same rigid residual upside down as upright, and mirrored as not.
    """
    if len(finalists) == 1:
        return finalists[0]
    costs: dict[AlignmentCandidate, float] = {}
    for finalist in finalists:
        # If the rigid best is out of reach, the shapes differ in pose, and global matching chooses more reliably.
        if not costs or costs[finalists[0]] < np.inf or finalist is input_pose:
            cost = finalist.cost * compute_cost(finalist.transform) / finalist.transform.scale
            costs[finalist] = _penalise_reflection(cost, finalist)
    best = min(costs, key=costs.__getitem__)
    # A mirror image lies in a plausible pose as often as not, so the input pose is no evidence of handedness.
    if not best.transform.is_reflection:
        for finalist, cost in costs.items():
            if _are_equivalent(finalist, input_pose) and SELECTION.trial_cost_ratio * cost < costs[best]:
                return finalist
    return best


def _penalise_reflection(cost: float, candidate: AlignmentCandidate) -> float:
    return cost / SELECTION.chiral_reflection_cost_ratio if candidate.transform.is_reflection else cost


def _are_equivalent(first: AlignmentCandidate, second: AlignmentCandidate) -> bool:
    relative = first.transform.inverse().compose(second.transform)
    min_trace = 1 + 2 * np.cos(np.radians(SELECTION.equivalence_degrees))
    return not relative.is_reflection and bool(
        np.trace(relative.rotation) > min_trace and compute_norms(relative.offset) < SELECTION.equivalence_distance
    )
