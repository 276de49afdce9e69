"""Registers each posed or dissimilar example again, through the similar examples that the base reached more easily."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..geometry.mesh import Mesh
from ..jobs.runners import Runner
from ..progress import ProgressCallback, make_subprogress
from ..registration.initialisation.parameters import ROUTES
from ..registration.result import RegistrationMethod
from ..registration.routes import Route, compute_intrinsic_descriptor
from ..registration.template import Template
from .example import Example
from .register_example import reroute_example


def reroute_examples(
    template: Template,
    meshes: Sequence[Mesh],
    examples: Sequence[Example],
    base: int,
    runner: Runner,
    progress: ProgressCallback,
) -> list[Example]:
    """Return the `examples` of `meshes`, with those that needed a global match registered through others."""
    examples = list(examples)
    indices = [index for index, example in enumerate(examples) if example.fit.method is RegistrationMethod.GLOBAL]
    if not indices or len(examples) < 3:
        return examples
    tasks = ({"mesh": meshes[index]} for index in range(len(meshes)))
    descriptor_progress = make_subprogress(progress, 0, 0.1)
    descriptors = np.stack(list(runner.map(compute_intrinsic_descriptor, {}, tasks, len(meshes), descriptor_progress)))
    distortions = np.array([example.fit.distortion for example in examples])

    def make_task(index: int) -> dict[str, Any]:
        others = [
            Route(meshes[other], examples[other].registered, examples[other].pose, examples[other].fit)
            for other in _select_intermediates(index, base, descriptors, distortions)
        ]
        return {"mesh": meshes[index], "previous": examples[index], "others": others}

    route_progress = make_subprogress(progress, 0.1, 1)
    results = runner.map(reroute_example, {"template": template}, map(make_task, indices), len(indices), route_progress)
    for index, example in zip(indices, list(results), strict=True):
        examples[index] = example
    return examples


def _select_intermediates(index: int, base: int, descriptors: Array, distortions: Array) -> list[int]:
    """Return the examples that are most like example `index`, among those whose match is about as reliable or more."""
    is_candidate = distortions < ROUTES.max_distortion_ratio * distortions[index]
    is_candidate[[index, base]] = False
    order = np.argsort(np.linalg.norm(descriptors - descriptors[index], axis=1), kind="stable")
    return order[is_candidate[order]][: ROUTES.route_count].tolist()
