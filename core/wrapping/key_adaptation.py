"""Adaptation of shape keys to a new rest shape, such that a key still closes the gaps that it closed."""

import numpy as np
from scipy import sparse

from ..arrays import Array, compute_norms, dot, normalise_vectors
from ..geometry.closest import build_kdtree
from ..geometry.laplacian import factorise_symmetric
from .deformation import TemplateDeformation
from .parameters import KEYS
from .parts import TemplateParts

_PAIR_CANDIDATE_COUNT = 12
# A gap that is still open lies beyond more of a vertex's own neighbours.
_SEAL_CANDIDATE_COUNT = 64
_MIN_CLOSED_PAIR_COUNT = 3
# A vertex takes part in a key if it moves by this fraction of the key's largest offset.
_MIN_RELATIVE_OFFSET = 0.02


def adapt_key(deformation: TemplateDeformation, rest: Array, deformed: Array, offsets: Array) -> Array:
    """Return a key's (V, 3) source `offsets`, for the welded shape `deformed` (v, 3) instead of `rest` (v, 3).

    Each offset is rotated and scaled with the surface. A smooth correction then restores the gaps that the key closes,
    such as that between the eyelids.
    """
    parts = deformation.parts
    adapted = deformation.transform_offsets(offsets)
    welded_offsets = offsets[parts.welded.welded_to_source]
    posed = rest + welded_offsets
    moving = _find_moving_skin(parts, welded_offsets)
    candidates = np.flatnonzero(parts.is_skin | parts.is_rigid)
    starts, ends = _find_closed_pairs(rest, posed, moving, candidates, KEYS.max_closed_gap_fraction)
    matrices = (deformation.matrices[starts] + deformation.matrices[ends]) / 2
    new_posed = deformed + adapted[parts.welded.welded_to_source]
    errors = np.einsum("nab,nb->na", matrices, posed[starts] - posed[ends]) - (new_posed[starts] - new_posed[ends])
    corrections = _correct_pairs(parts, welded_offsets, starts, ends, errors)
    return adapted + corrections[parts.nearest_welded_indices] * offsets.any(axis=1, keepdims=True)


def is_sealing_key(parts: TemplateParts, offsets: Array) -> bool:
    """Return whether the (v, 3) welded `offsets` close an opening of the skin completely, as a blink does."""
    rest = parts.mesh.vertices
    moving = _find_moving_skin(parts, offsets)
    starts, _ = _find_closed_pairs(
        rest, rest + offsets, moving, np.flatnonzero(parts.is_skin), KEYS.sealed_gap_fraction
    )
    return len(starts) >= max(_MIN_CLOSED_PAIR_COUNT, KEYS.min_sealed_fraction * len(moving))


def seal_openings(parts: TemplateParts, offsets: Array) -> Array:
    """Return the (v, 3) welded `offsets`, extended to close the openings of the skin that they mostly close."""
    for _ in range(KEYS.seal_iteration_count):
        offsets = _reduce_rim_gaps(parts, offsets)
    return offsets


def _reduce_rim_gaps(parts: TemplateParts, offsets: Array) -> Array:
    rest = parts.mesh.vertices
    posed = rest + offsets
    moving = _find_moving_skin(parts, offsets)
    skin = np.flatnonzero(parts.is_skin)
    starts, ends = _find_closed_pairs(rest, posed, moving, skin, KEYS.max_sealed_gap_fraction, _SEAL_CANDIDATE_COUNT)
    gap_vectors = posed[ends] - posed[starts]
    # Mutually nearest pairs lie on the rim of the opening.
    lengths = compute_norms(gap_vectors)
    min_lengths = np.full(len(rest), np.inf)
    np.minimum.at(min_lengths, np.r_[starts, ends], np.tile(lengths, 2))
    on_rim = lengths <= 1.1 * np.minimum(min_lengths[starts], min_lengths[ends])
    directions = normalise_vectors(offsets[starts] - offsets[ends])
    errors = directions * np.maximum(dot(gap_vectors, directions), 0)[:, None]
    return offsets + _correct_pairs(parts, offsets, starts[on_rim], ends[on_rim], errors[on_rim])


def _find_moving_skin(parts: TemplateParts, offsets: Array) -> Array:
    lengths = compute_norms(offsets)
    return np.flatnonzero((lengths > _MIN_RELATIVE_OFFSET * lengths.max()) & parts.is_skin)


def _find_closed_pairs(
    rest: Array,
    posed: Array,
    moving: Array,
    candidates: Array,
    max_gap_fraction: float,
    neighbour_count: int = _PAIR_CANDIDATE_COUNT,
) -> tuple[Array, Array]:
    """Pair each `moving` vertex with the nearest of `candidates` that is within `max_gap_fraction` of its rest gap."""
    ranks = range(1, min(neighbour_count, len(candidates)) + 1)
    distances, neighbours = build_kdtree(posed[candidates]).query(posed[moving], ranks)
    neighbours = candidates[neighbours]
    is_closed = distances < max_gap_fraction * compute_norms(rest[moving, None] - rest[neighbours])
    rows = np.flatnonzero(is_closed.any(axis=1))
    return moving[rows], neighbours[rows, is_closed[rows].argmax(axis=1)]


def _correct_pairs(parts: TemplateParts, offsets: Array, starts: Array, ends: Array, errors: Array) -> Array:
    """Return smooth (v, 3) corrections of a key's `offsets` that move `starts` by (N, 3) `errors` against `ends`."""
    identity = sparse.eye_array(len(offsets), format="csr")
    return spread_corrections(parts, compute_norms(offsets), identity[starts] - identity[ends], errors)


def spread_corrections(parts: TemplateParts, mobilities: Array, differences: sparse.csr_array, errors: Array) -> Array:
    """Return smooth (v, 3) corrections whose product with the (N, v) `differences` is about the (N, 3) `errors`.

    A vertex takes a share that grows with its value in the (v,) `mobilities`.
    """
    corrections = np.zeros((len(mobilities), 3))
    free = _find_moving_skin(parts, mobilities[:, None])
    if not len(errors) or not len(free):
        return corrections
    differences = differences[:, free]
    weights = parts.surface_weights[free]
    masses = KEYS.correction_damping * (mobilities.max() / mobilities[free]) ** 2
    system = sparse.diags_array(weights.sum(axis=1) + masses) - weights[:, free]
    system += KEYS.closure_weight * differences.T @ differences
    corrections[free] = factorise_symmetric(system).solve(KEYS.closure_weight * (differences.T @ errors))
    # Sheets, such as eyelashes, take the correction of the nearest skin.
    rest = parts.mesh.vertices
    sheets = np.flatnonzero((mobilities > 0) & ~parts.is_skin & ~parts.is_rigid)
    skin = np.flatnonzero(parts.is_skin)
    corrections[sheets] = corrections[skin[build_kdtree(rest[skin]).query(rest[sheets])[1]]]
    return corrections
