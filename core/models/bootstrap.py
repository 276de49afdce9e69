"""Guides for the bootstrap rounds, which register each example again with what the family shows.

The first registrations have unobserved tangential errors, so a full model of them would only reinforce those errors.
Three things in them are reliable: the mean shape, which lacks the base's peculiarities; the modes' components along
the normals; and the residual statistics, which set the prior's length scale.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Array, dot
from ..registration.guide import Guide
from ..registration.nonrigid.prior import LearnedPrior
from ..registration.nonrigid.schedule import REFERENCE_STATISTICS, ResidualStatistics
from ..registration.result import RegistrationMethod
from ..registration.template import Template
from .example import Example
from .model import MorphableModel
from .parameters import BOOTSTRAP
from .pca_model import compute_pca_model


def is_comparable(example: Example) -> bool:
    """Return whether `example` counts for the mean guide. The mean of different poses is no valid shape."""
    return example.included and example.fit.method is not RegistrationMethod.GLOBAL


def make_mean_guide(template: Template, model: MorphableModel) -> Guide:
    """Return the mean of a `model` whose base is `template`, with a prior that is learned from it."""
    if any(example.included and not is_comparable(example) for example in model.examples):
        examples = [replace(example, included=is_comparable(example)) for example in model.examples]
        model = compute_pca_model(template.mesh, examples, model.base)
    rows = [example.fit.residual_statistics for example in model.examples if example.included]
    statistics = ResidualStatistics(*np.median([row for row in rows if row], axis=0).tolist())
    normal_displacement_modes = dot(model.modes[: BOOTSTRAP.normal_mode_count], model.mean.vertex_normals)
    variance = (normal_displacement_modes**2).sum(axis=0) @ model.mean.vertex_areas / model.mean.vertex_areas.sum()
    # Distinctive features that lie far apart really move, and a stiff or normal-only prior would explain that away.
    midpoint = BOOTSTRAP.ambiguity_midpoint * REFERENCE_STATISTICS.feature_displacement_score
    ambiguity = 1 / (1 + (statistics.feature_displacement_score / midpoint) ** 4)
    normal_displacement_modes = normal_displacement_modes.T * np.sqrt(
        ambiguity * BOOTSTRAP.normal_mode_variance / max(variance, 1e-300)
    )
    return Guide(
        template.with_rest_shape(model.mean, LearnedPrior(ambiguity, normal_displacement_modes.astype(np.float32))),
        statistics,
    )


def make_classic_guide(
    template: Template, model: MorphableModel, example_index: int, fraction: float, round_index: int
) -> Guide:
    """Return the guide of Shelton's schedule: the example's projection onto the modes of that round."""
    mode_count = count_classic_modes(model.variances, fraction if fraction <= 1 else 0, round_index)
    projection = model.instance(model.scores[example_index, :mode_count])
    return Guide(template.with_rest_shape(projection), REFERENCE_STATISTICS)


def count_classic_modes(variances: Array, fraction: float, round_index: int) -> int:
    """Return the modes that a round uses. Each adds those above `fraction` of the largest remaining variance."""
    mode_count = 0
    for _ in range(round_index + 1):
        if mode_count < len(variances):
            mode_count = int((variances >= min(fraction, 1) * variances[mode_count]).sum())
    return mode_count
