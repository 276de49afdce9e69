"""Random instances for crowds: blends of the examples, or draws from the model's Gaussian."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..arguments import require_range, validate_arguments
from ..arrays import Array, compute_norms
from ..errors import InputError
from ..geometry.intersections import estimate_colliding_fraction, label_face_components
from ..geometry.mesh import Mesh
from ..geometry.part_frames import PartFrame
from .model import MorphableModel
from .parameters import SAMPLING

DISTRIBUTIONS = ("auto", "blends", "gaussian", "clusters")


@dataclass(frozen=True, eq=False)
class Sample:
    """The (J,) `coefficients` of an instance, and the index of the example whose `coat` it has, if any."""

    coefficients: Array
    coat: int | None = None

    def create_mesh(self, model: MorphableModel, named: Mapping[str, float] | None = None) -> Mesh:
        """As `MorphableModel.instance`, but on the floor, and with each optional part whole or hidden."""
        mesh = model.instance(self.coefficients, named)
        for frame in model.part_frames:
            if frame.part.is_optional:
                mesh = model.scale_part(mesh, frame.part.name, float(self.has_part(model, frame)))
        # Contact with the floor is linear in the coefficients only until an extrapolation inverts a leg.
        if floor := model.floor:
            heights = floor.compute_heights(mesh.vertices)
            if abs(heights.min()) > SAMPLING.floor_tolerance * np.ptp(heights):
                mesh = mesh.with_vertices(mesh.vertices + floor.compute_contact_offset(mesh.vertices))
        return mesh if self.coat is None else model.apply_coat(mesh, self.coat)

    def has_part(self, model: MorphableModel, frame: PartFrame) -> bool:
        """Return whether the instance shows an optional part of `model`, which is otherwise hidden."""
        return frame.decompose_vertices(model.mean.vertices + model.compute_offsets(self.coefficients)[0])[2] > 0.5


@validate_arguments(count=require_range(0), seed=require_range(0))
def draw_samples(
    model: MorphableModel, count: int = 1, seed: int | None = None, *, distribution: str = "auto", spread: float = 1
) -> list[Sample]:
    """Return `count` random samples, whose deviations from the mean are multiplied by `spread`.

    The `distribution` "blends" mixes two examples, with the coat of one. "gaussian" and "clusters" are those of
    `MorphableModel.sample`. For "auto", see `select_distribution`.
    """
    distribution = select_distribution(model, distribution)
    if distribution == "blends":
        return _draw_blends(model, count, np.random.default_rng(seed), spread)
    return [Sample(spread * row) for row in model.sample(count, seed, clusters=distribution == "clusters")]


def select_distribution(model: MorphableModel, distribution: str) -> str:
    """Return `distribution`, or for "auto" the one that suits `model`.

    That is "blends", unless it has no examples, no faces, or so many examples that its Gaussian is no extrapolation.
    """
    if distribution not in DISTRIBUTIONS:
        raise InputError(f"distribution: expected one of {', '.join(DISTRIBUTIONS)}, got {distribution!r}")
    example_count = int(model.included.sum())
    if distribution == "blends" and example_count < 2:
        raise InputError(f"{model.mean.name}: the model holds no examples to blend; use the Gaussian distribution")
    if distribution != "auto":
        return distribution
    has_few_examples = 1 < example_count < SAMPLING.min_gaussian_example_count
    return "blends" if has_few_examples and len(model.mean.faces) else "gaussian"


def list_sample_names(count: int) -> list[str]:
    """Return "sample_001" and so on, with enough digits to sort in order."""
    return [f"sample_{index + 1:0{max(3, len(str(count)))}}" for index in range(count)]


def _draw_blends(model: MorphableModel, count: int, rng: np.random.Generator, spread: float) -> list[Sample]:
    """Return blends of a dominant example and a partner, which is more likely if it is similar.

    So that a crowd varies, each example is dominant in turn, and a blend takes the less used of its two coats.
    """
    indices = np.flatnonzero(model.included)
    points = model.scores[indices] * np.sqrt(np.diag(model.shape_gram))
    has_coats = model.colour_modes is not None or bool(model.texture_blend)
    find_max_weight = _make_weight_limiter(model)
    coat_counts: Counter[int] = Counter()
    samples: list[Sample] = []
    while len(samples) < count:
        for row in rng.permutation(len(indices))[: count - len(samples)]:
            others = np.delete(indices, row)
            distances = compute_norms(np.delete(points, row, axis=0) - points[row])
            affinities = np.exp(-((distances / (np.median(distances) or 1)) ** 2))
            dominant = int(indices[row])
            candidates = rng.choice(others, SAMPLING.partner_trial_count, p=affinities / affinities.sum()).tolist()
            partner = next((index for index in candidates if find_max_weight(dominant, index)), dominant)
            weight = find_max_weight(dominant, partner) * rng.uniform(SAMPLING.min_weight_fraction, 1)
            coefficients = (1 - weight) * model.scores[dominant] + weight * model.scores[partner]
            coat = min((dominant, partner), key=coat_counts.__getitem__)
            coat_counts[coat] += 1
            is_coloured = has_coats and model.examples[coat].colours is not None
            samples.append(Sample(spread * coefficients, coat if is_coloured else None))
    return samples


def _make_weight_limiter(model: MorphableModel) -> Callable[[int, int], float]:
    """Return a function of two example indices: the largest weight of the second that gives no self-intersection."""
    face_components = label_face_components(model.mean)

    @cache
    def has_collision(first: int, second: int, weight: float) -> bool:
        shapes = model.mean.vertices + model.compute_offsets(model.scores[[first, second]])[0]
        blend = Mesh((1 - weight) * shapes[0] + weight * shapes[1], model.mean.faces)
        return estimate_colliding_fraction(blend, list(shapes), face_components) > SAMPLING.max_colliding_fraction

    def find_max_weight(dominant: int, partner: int) -> float:
        max_weight = 0.0
        # Limbs may pass through each other and separate again, so the search stops at the first collision.
        for weight in SAMPLING.tested_weights:
            blend = (dominant, partner, weight) if dominant < partner else (partner, dominant, 1 - weight)
            if len(model.mean.faces) and has_collision(*blend):
                break
            max_weight = weight
        return max_weight

    return find_max_weight
