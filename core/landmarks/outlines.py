"""Resampling of outlines: equally spaced semi-landmarks between the landmarks that lie on a curve."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arguments import require_range, validate_arguments, validate_points
from ..arrays import Array, compute_norms, dot, normalise_vectors
from ..errors import InputError
from .specimens import Landmarks

# A landmark within this fraction of the outline's length lies on the outline.
_MAX_ANCHOR_DISTANCE_FRACTION = 0.015
# The largest distance between the endpoints of a closed outline, as a fraction of its length.
_MAX_ENDPOINT_DISTANCE_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class Polyline:
    """A piecewise linear curve through (M, D) `points`, parameterised by arc length."""

    points: Array

    @cached_property
    def arc_lengths(self) -> Array:
        """(M,) the arc length at each of `points`."""
        return np.concatenate([[0], np.cumsum(compute_norms(np.diff(self.points, axis=0)))])

    @property
    def length(self) -> float:
        return float(self.arc_lengths[-1])

    def interpolate_points(self, arc_lengths: Array) -> Array:
        """Return the (N, D) points at (N,) `arc_lengths`."""
        return np.stack([np.interp(arc_lengths, self.arc_lengths, axis) for axis in self.points.T], axis=1)

    def project_points(self, points: Array) -> tuple[Array, Array]:
        """Return the (N,) arc lengths of the closest points to (N, D) `points`, and the (N,) distances to them."""
        directions = normalise_vectors(np.diff(self.points, axis=0))
        offsets = points[:, None] - self.points[:-1]
        projections = np.clip(dot(offsets, directions), 0, np.diff(self.arc_lengths))
        distances = compute_norms(offsets - projections[..., None] * directions)
        point_indices = np.arange(len(points))
        segment_indices = distances.argmin(axis=1)
        arc_lengths = self.arc_lengths[segment_indices] + projections[point_indices, segment_indices]
        return arc_lengths, distances[point_indices, segment_indices]


@validate_arguments(outline=validate_points, anchors=validate_points, count=require_range(0))
def points_between(outline: Array, anchors: Array, count: int, *, closed: bool = False) -> Array:
    """Return (S, count, D) equally spaced points on the S arcs of the (M, D) `outline` between (A, D) `anchors`.

    If `closed`, the arcs follow the direction of `outline`, and the last arc ends at the first anchor.
    """
    polyline = _build_polyline(outline, closed)
    anchor_positions = polyline.project_points(anchors)[0]
    if not closed:
        spans = np.diff(anchor_positions)
    elif len(anchor_positions) > 1:
        spans = np.diff(anchor_positions, append=anchor_positions[0]) % polyline.length
    else:
        spans = np.array([polyline.length])
    positions = anchor_positions[: len(spans), None] + spans[:, None] * np.arange(1, count + 1) / (count + 1)
    if closed:
        positions %= polyline.length
    return polyline.interpolate_points(positions.ravel()).reshape(len(spans), count, outline.shape[1])


@validate_arguments(count=require_range(0))
def add_outline_points(landmarks: Landmarks, count: int) -> tuple[Landmarks, tuple[tuple[int, ...], ...]]:
    """Add `count` landmarks on each arc of each specimen's `curves`. Also return the landmark indices of each arc.

    The landmarks that lie on an outline divide it into arcs. An endpoint without a landmark is added as one.
    """
    outline_count = _count_outlines(landmarks)
    points = landmarks.points
    names = list(landmarks.landmark_names)
    arcs = []
    for outline_index in range(outline_count):
        outline_name = f"outline {outline_index + 1}"
        outlines = [specimen.curves[outline_index] for specimen in landmarks.specimens]
        is_closed = 2 * sum(map(_is_closed_outline, outlines)) > len(outlines)
        outlines = _orient_outlines(outlines, landmarks.points, is_closed)
        anchor_indices, free_endpoints = _find_anchors(outlines, landmarks.points, is_closed)
        for endpoint in free_endpoints:
            anchor_indices.insert(len(anchor_indices) if endpoint else 0, points.shape[1])
            endpoint_positions = np.stack([outline[endpoint][None] for outline in outlines])
            points = np.concatenate([points, endpoint_positions], axis=1)
            names.append(f"{outline_name} {'end' if endpoint else 'start'}")
        samples = []
        for index, (outline, anchors) in enumerate(zip(outlines, points[:, anchor_indices], strict=True)):
            if np.isnan(anchors).any():
                raise InputError(f"{landmarks.describe_specimen(index)} has a missing landmark on {outline_name}")
            samples.append(points_between(outline, anchors, count, closed=is_closed))
        arc_count = len(samples[0])
        for arc_index in range(arc_count):
            start = points.shape[1] + arc_index * count
            next_anchor_index = anchor_indices[(arc_index + 1) % len(anchor_indices)]
            arcs.append((anchor_indices[arc_index], *range(start, start + count), next_anchor_index))
        names += [f"{outline_name} point {index + 1}" for index in range(arc_count * count)]
        points = np.concatenate([points, np.stack(samples).reshape(len(points), -1, points.shape[2])], axis=1)
    specimens = [
        replace(specimen, points=specimen_points, names=tuple(names), curves=())
        for specimen, specimen_points in zip(landmarks.specimens, points, strict=True)
    ]
    return Landmarks(tuple(specimens), landmarks.source).with_wireframe_lines(arcs), tuple(arcs)


def _count_outlines(landmarks: Landmarks) -> int:
    """Return the number of outlines per specimen. Raise unless every specimen has that many of non-zero length."""
    outline_count = max(len(specimen.curves) for specimen in landmarks.specimens)
    if not outline_count:
        raise InputError(f"{landmarks.source}: has no outlines (CURVES= or OUTLINES= in a tps file, or Slicer curves)")
    for index, specimen in enumerate(landmarks.specimens):
        valid_count = sum(len(curve) > 1 and Polyline(curve).length > 0 for curve in specimen.curves)
        if valid_count < outline_count:
            raise InputError(
                f"{landmarks.describe_specimen(index)} has {valid_count} valid outlines; expected {outline_count}"
            )
    return outline_count


def _build_polyline(outline: Array, is_closed: bool) -> Polyline:
    return Polyline(np.vstack([outline, outline[:1]]) if is_closed else outline)


def _is_closed_outline(outline: Array) -> bool:
    polyline = Polyline(outline)
    endpoint_distance = compute_norms(outline[0] - outline[-1])
    return bool(
        endpoint_distance <= 1.5 * np.diff(polyline.arc_lengths).max()
        and endpoint_distance < _MAX_ENDPOINT_DISTANCE_FRACTION * polyline.length
    )


def _orient_outlines(outlines: list[Array], points: Array, is_closed: bool) -> list[Array]:
    """Reverse the `outlines` whose direction opposes the majority. `points` are the (N, P, D) landmarks."""
    descriptors = np.array(
        [
            _compute_direction_descriptor(outline, specimen_points, is_closed)
            for outline, specimen_points in zip(outlines, points, strict=True)
        ]
    )
    if not descriptors.size:
        return outlines
    agreement = descriptors @ np.linalg.svd(descriptors, full_matrices=False)[2][0]
    agreement *= np.sign(np.sign(agreement).sum()) or np.sign(agreement.sum())
    # Reverse an outline only if its disagreement is comparable to the median magnitude.
    reversed_mask = agreement < -0.5 * max(np.median(np.abs(agreement)), 0 if is_closed else 0.2)
    return [
        outline[::-1] if is_reversed else outline for outline, is_reversed in zip(outlines, reversed_mask, strict=True)
    ]


def _compute_direction_descriptor(outline: Array, points: Array, is_closed: bool) -> Array:
    """Return a vector that changes sign when `outline` is reversed. `points` are the specimen's (P, D) landmarks."""
    polyline = Polyline(outline)
    if not is_closed:
        # How much closer each landmark is to one half of the outline than to the other.
        samples = polyline.interpolate_points(np.linspace(0, polyline.length, 8))
        distances = compute_norms(points[:, None] - samples)
        descriptor = distances[:, :4].sum(axis=1) - distances[:, 4:].sum(axis=1)
        return np.nan_to_num(descriptor) / polyline.length
    # The signed area of the outline. In 3D, it is projected onto the plane of each pair of centred landmarks.
    products = outline.T @ np.roll(outline, -1, axis=0)
    descriptor = products - products.T
    if len(points) > 2 and points.shape[1] > 2:
        centred = np.nan_to_num(points - np.nanmean(points, axis=0))
        descriptor = centred @ descriptor @ centred.T
    return np.nan_to_num(descriptor).ravel() / polyline.length ** (2 * outline.shape[1] - 2)


def _find_anchors(outlines: list[Array], points: Array, is_closed: bool) -> tuple[list[int], list[int]]:
    """Return the indices of the landmarks on the outline, in arc order, and its endpoints (0, -1) that have none."""
    # Both are (N, P) fractions of each outline's length.
    positions, distances = np.zeros((2, *points.shape[:2]))
    for index, (outline, specimen_points) in enumerate(zip(outlines, points, strict=True)):
        polyline = _build_polyline(outline, is_closed)
        positions[index], distances[index] = np.divide(polyline.project_points(specimen_points), polyline.length)
    on_outline_counts = (distances < _MAX_ANCHOR_DISTANCE_FRACTION).sum(axis=0)
    anchor_indices = np.flatnonzero(on_outline_counts > np.isfinite(distances).sum(axis=0) / 2)
    if not len(anchor_indices):
        return [], [0] if is_closed else [0, -1]
    if is_closed:
        positions = (positions - positions[:, anchor_indices[:1]]) % 1
    anchor_positions = np.nanmedian(positions[:, anchor_indices], axis=0)
    free_endpoints = []
    if not is_closed and anchor_positions.min() > 2 * _MAX_ANCHOR_DISTANCE_FRACTION:
        free_endpoints.append(0)
    if not is_closed and anchor_positions.max() < 1 - 2 * _MAX_ANCHOR_DISTANCE_FRACTION:
        free_endpoints.append(-1)
    return anchor_indices[anchor_positions.argsort()].tolist(), free_endpoints
