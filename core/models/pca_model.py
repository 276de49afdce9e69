"""Procrustes alignment and PCA of examples that are already in correspondence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import freeze_array
from ..errors import InputError
from ..geometry.mesh import Mesh
from ..geometry.similarity import Similarity, compute_centroid_and_radius, fit_similarity
from ..registration.result import RegistrationMethod
from ..statistics.pca import compute_principal_components
from ..statistics.procrustes import solve_generalised_procrustes
from .example import Example
from .floor import place_on_floor
from .model import MorphableModel, compute_colour_weights, compute_shape_weights
from .size import estimate_unit_scales, record_unit_scale

# Variation below this fraction of the diagonal is the rounding of 32-bit or six-digit coordinates.
_NOISE_STD = 2e-6
# Less than one level of an 8-bit colour.
_COLOUR_TOLERANCE = 1e-3


def align_examples(
    template: Mesh, examples: Sequence[Example], base: int = 0, *, keep_size: bool = False, convert_units: bool = False
) -> tuple[Example, ...]:
    """Align the examples by generalised Procrustes analysis, in the frame of example `base`.

    Each example's `registered` vertices are unchanged. With `convert_units`, sizes are compared in the base's units.
    """
    if any(example.fit.method is RegistrationMethod.IMAGE for example in examples):
        return tuple(examples)  # Images are aligned border to border, and must stay so.
    base_vertices = examples[base].registered
    areas = template.with_vertices(base_vertices).vertex_areas
    # A reflection is held in an example's pose, so the analysis needs none.
    unit_scales = estimate_unit_scales(examples, base, areas) if convert_units else np.ones(len(examples))
    examples = list(map(record_unit_scale, examples, unit_scales))
    scales = [example.pose.scale for example in examples] / unit_scales
    shapes = [example.vertices * scale for example, scale in zip(examples, scales, strict=True)]
    included_shapes = [shape for shape, example in zip(shapes, examples, strict=True) if example.included]
    mean = solve_generalised_procrustes(np.stack(included_shapes), areas, allow_scaling=not keep_size).mean
    centroid, radius = compute_centroid_and_radius(mean, areas)
    mean = (mean - centroid) * (1 if keep_size else compute_centroid_and_radius(base_vertices, areas)[1] / radius)
    mean = fit_similarity(mean, base_vertices, areas, allow_scaling=False)(mean)
    aligned = []
    for example, shape, scale in zip(examples, shapes, scales, strict=True):
        # The inverse of the fit of the mean to the example projects it into the tangent space at the mean.
        if keep_size:
            pose = fit_similarity(mean, shape, areas, allow_scaling=False)
            pose = pose.compose(Similarity(scale=float(1 / scale)))
        else:
            pose = fit_similarity(mean, example.vertices, areas)
        vertices = freeze_array(pose.inverse()(example.vertices), copy=False)
        aligned.append(replace(example, vertices=vertices, pose=pose.compose(example.pose)))
    return tuple(aligned)


def compute_pca_model(
    template: Mesh,
    examples: Sequence[Example],
    base: int = 0,
    *,
    keep_size: bool = False,
    convert_units: bool = False,
    up: str | None = None,
) -> MorphableModel:
    """Align examples that have the vertices of `template`, and compute their area-weighted shape and colour modes.

    With the base's `up` axis, examples that stand on something are placed on one floor.
    """
    if sum(example.included for example in examples) < 2:
        raise InputError(f"{examples[base].name}: a model needs at least two examples")
    examples = align_examples(template, examples, base, keep_size=keep_size, convert_units=convert_units)
    examples, floor = place_on_floor(template, examples, base, up) if up else (examples, None)
    included = [example for example in examples if example.included]
    rows = np.stack([example.vertices.ravel() for example in included])
    coordinate_count = rows.shape[1]
    colours = [example.colours for example in included if example.colours is not None]
    mean_colours = np.mean(colours, axis=0) if colours else None
    mean = template.with_vertices(rows.mean(axis=0).reshape(-1, 3))
    mean = replace(mean, colours=mean_colours, vertex_data={}, source_objects=())
    weights = compute_shape_weights(mean)

    has_colour_modes = any(np.abs(values - mean_colours).max() > _COLOUR_TOLERANCE for values in colours)
    if has_colour_modes:
        colour_rows = np.array([mean_colours if example.colours is None else example.colours for example in included])
        rows = np.hstack([rows, colour_rows.reshape(len(rows), -1)])
        weights = np.concatenate([weights, compute_colour_weights(mean)])

    components = compute_principal_components(rows, weights, _NOISE_STD * mean.diagonal)
    modes = freeze_array(components.modes.astype(np.float32), copy=False)
    shape_modes, colour_modes = np.hsplit(modes, [coordinate_count])
    return MorphableModel(
        mean=mean,
        modes=shape_modes.reshape(len(shape_modes), coordinate_count // 3, 3),
        variances=components.variances,
        total_variance=float(components.variances.sum()),
        colour_modes=colour_modes.reshape(len(colour_modes), -1, 3) if colour_modes.size else None,
        examples=examples,
        base=base,
        includes_scale=keep_size,
        floor=floor,
    )
