"""Placement of examples that stand on feet or wheels on one floor, from which Procrustes alignment moves them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ..arrays import Array, freeze_fields, normalise_vectors
from ..geometry.closest import build_kdtree
from ..geometry.mesh import Mesh
from ..geometry.similarity import Similarity
from ..geometry.support import Support, compute_relative_heights, find_soles, find_support, get_axis_vector
from .example import Example
from .parameters import FLOOR


@dataclass(frozen=True, eq=False)
class Floor:
    """The plane `points @ normal == height`, in a model's frame. The (3,) `normal` is a coordinate direction."""

    normal: Array
    height: float

    def __post_init__(self) -> None:
        freeze_fields(self, "normal")

    def compute_heights(self, points: Array) -> Array:
        """Return the (...) signed distances of (..., 3) `points` above the floor."""
        return points @ self.normal - self.height

    def compute_contact_offset(self, points: Array) -> Array:
        """Return the (3,) translation that brings the lowest of (N, 3) `points` to the floor."""
        return -self.compute_heights(points).min() * self.normal

    def find_slider_limit(self, vertices: Array, offsets: Array, max_value: float) -> float:
        """Return the largest value, up to `max_value`, at which (V, 3) `vertices + value * offsets` do not sink."""
        values = np.arange(FLOOR.min_slider_limit, max_value + 1e-9, FLOOR.slider_limit_step)
        heights = self.compute_heights(vertices) + np.outer(values, offsets @ self.normal)
        is_sunk = heights.min(axis=1) < -FLOOR.max_penetration * np.ptp(heights, axis=1)
        return float(values[max(is_sunk.argmax() - 1, 0)]) if is_sunk.any() else max_value


def place_on_floor(
    template: Mesh, examples: Sequence[Example], base: int, up: str
) -> tuple[tuple[Example, ...], Floor | None]:
    """Return the aligned `examples` upright on the floor of example `base`, or unchanged and None if they have none.

    Their `registered` vertices do not change. `up` is the up axis of the base.
    """
    supports = _find_supports(template, examples, base, up)
    if not supports:
        return tuple(examples), None
    reference = base if base in supports else max(supports, key=lambda index: supports[index].score)
    reference_normal = supports[reference].normal
    reference_vertices = examples[reference].registered
    soles = find_soles(template.with_vertices(reference_vertices), reference_normal)
    # A base that is rotated, unlike the others, is turned upright.
    is_declared = np.mean([support.is_declared for support in supports.values()]) >= 0.5
    normal = get_axis_vector(up) if is_declared else reference_normal
    has_level_base = reference == base and normal @ reference_normal > 0
    floor = Floor(normal, float((reference_vertices @ normal).min()) if has_level_base else 0.0)

    family_up = reference_normal @ examples[reference].pose.rotation
    grounded_examples = []
    for index, example in enumerate(examples):
        if index in supports and example.posed_match is None:
            example_up = supports[index].normal @ example.pose.rotation
        else:
            example_up = _estimate_up_direction(example, soles, family_up)
        rotation = Rotation.align_vectors(normal, family_up)[0] * Rotation.align_vectors(family_up, example_up)[0]
        grounded_examples.append(_move_to_floor(example, rotation.as_matrix(), template.vertex_areas, floor))
    return _align_soles(grounded_examples, base, soles, floor), floor


def _find_supports(template: Mesh, examples: Sequence[Example], base: int, up: str) -> dict[int, Support]:
    """Return, by index, the supports that agree on the up direction. It is empty if the family does not stand."""
    if not len(template.faces):
        return {}

    def find_example_supports(indices: Sequence[int]) -> dict[int, Support]:
        supports = {}
        for index in indices:
            frame = examples[index].frame
            frame = replace(frame, up=up) if frame.up == examples[base].frame.up else frame
            if support := find_support(Mesh(examples[index].registered, template.faces, frame=frame)):
                supports[index] = support
        return supports

    def select_agreeing(supports: dict[int, Support]) -> dict[int, Support]:
        directions = np.array([support.normal @ examples[index].pose.rotation for index, support in supports.items()])
        agreements = directions @ directions.T > np.cos(FLOOR.max_tilt)
        best_row = agreements[(agreements @ [support.score for support in supports.values()]).argmax()]
        return {index: supports[index] for index, agrees in zip(supports, best_row, strict=True) if agrees}

    voter_indices = sorted({base, *range(0, len(examples), 1 + len(examples) // FLOOR.max_voter_count)})
    supports = find_example_supports(voter_indices)
    supports = supports and select_agreeing(supports)
    min_count = len(voter_indices) / 2
    # Posed examples do not rest level, so a base on legs needs fewer others, and none if its floor is at the origin.
    if (support := supports.get(base)) and support.has_legs:
        # An unposed example stands as the base does.
        has_unposed = any(example.posed_match is not None for example in examples)
        min_count = 1 if support.is_at_origin or has_unposed else max(2, min_count / 2)
    if len(supports) < min_count:
        return {}
    return select_agreeing(supports | find_example_supports(sorted(set(range(len(examples))) - set(voter_indices))))


def _estimate_up_direction(example: Example, soles: Sequence[Array], family_up: Array) -> Array:
    """Return the (3,) up direction, in the model's frame, of an example that does not rest level in its own."""
    points = example.vertices / np.ptp(example.vertices @ family_up)
    cosines = example.pose.rotation @ family_up
    axis_index = np.abs(cosines).argmax()
    file_up = np.sign(cosines[axis_index]) * example.pose.rotation[axis_index]
    if example.posed_match is None and file_up @ family_up > np.cos(FLOOR.max_tilt):
        # Coplanar soles that are not level show a rotated file. Otherwise the example is in another pose.
        sole_points = points[np.concatenate(soles)]
        variances, axes = np.linalg.eigh(np.cov(sole_points.T, bias=True))
        if variances[0] > FLOOR.max_sole_residual**2 or abs(axes[:, 0] @ file_up) > np.cos(FLOOR.max_level_tilt):
            return file_up
    direction = family_up
    for _ in range(FLOOR.levelling_iteration_count):
        heights: Array = points @ direction
        contact_indices = [int(sole[int(heights[sole].argmin())]) for sole in soles]
        contacts: Array = points[contact_indices]
        contacts -= contacts.mean(axis=0)
        heights = contacts @ direction
        left, spreads, axes = np.linalg.svd(contacts - np.outer(heights, direction), full_matrices=False)
        # Across a narrow stance the feet give the tilt less precisely than the alignment does.
        is_wide = spreads > FLOOR.min_stance_radius * np.sqrt(len(soles))
        slope = (heights @ left[:, is_wide] / spreads[is_wide]) @ axes[is_wide]
        direction = normalise_vectors(direction - slope)
    return direction if direction @ family_up > np.cos(FLOOR.max_tilt) else family_up


def _move_to_floor(example: Example, rotation: Array, vertex_areas: Array, floor: Floor) -> Example:
    """Return `example` under the (3, 3) `rotation` about its centroid, and then translated onto `floor`."""
    centroid = np.average(example.vertices, axis=0, weights=vertex_areas)
    transform = Similarity(rotation, offset=centroid - rotation @ centroid)
    transform = transform.compose(Similarity(offset=floor.compute_contact_offset(transform(example.vertices))))
    return replace(example, vertices=transform(example.vertices), pose=transform.inverse().compose(example.pose))


def _align_soles(examples: Sequence[Example], base: int, soles: Sequence[Array], floor: Floor) -> tuple[Example, ...]:
    """Return `examples` with the same vertices of each foot on `floor`, so that those of any blend are on it too.

    A foot that is raised is left alone, and so is the base, which must remain similar to its source.
    """
    base_vertices = examples[base].vertices
    base_heights = compute_relative_heights(base_vertices, floor.normal)
    radius = FLOOR.falloff_radius * np.ptp(base_vertices @ floor.normal)
    heights = np.array([compute_relative_heights(example.vertices, floor.normal) for example in examples])
    drops = np.zeros_like(heights)
    for sole in soles:
        lowest = sole[base_heights[sole] < base_heights[sole].min() + FLOOR.sole_thickness]
        clearances = heights[:, lowest] - base_heights[lowest]
        clearances[clearances.min(axis=1) > FLOOR.max_sole_clearance] = 0
        max_clearances = clearances.max(axis=0)
        is_anchor = max_clearances < max_clearances.min() + FLOOR.sole_thickness
        distances = build_kdtree(base_vertices[lowest[is_anchor]]).query(base_vertices, distance_upper_bound=radius)[0]
        falloff = (1 - np.minimum(distances / radius, 1) ** 2) ** 2
        drops = np.maximum(drops, np.outer(clearances[:, is_anchor].max(axis=1), falloff))
    results = []
    for example, drop in zip(examples, np.minimum(drops, heights), strict=True):
        if drop.max() > FLOOR.negligible_drop:
            offsets = np.outer(drop, np.ptp(example.vertices @ floor.normal) * floor.normal)
            example = replace(example, vertices=example.vertices - offsets, posed_match=example.registered)
        results.append(example)
    return tuple(results)
