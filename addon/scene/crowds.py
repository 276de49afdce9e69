"""A crowd in the scene: static copies of a model object, with plain rigs, which share their data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.geometry.placement import compute_grid_transforms, find_extreme_points
from ...core.models.sampling import Sample
from .coats import get_coat_names, set_coat
from .context import get_view_layer
from .copies import copy_evaluated_meshes, create_copy_objects
from .crowd_actions import find_rig_action, get_assigned_action, play_with_offsets
from .duplicates import duplicate_objects
from .hierarchy import find_armature
from .models import object_to_model
from .parts import PART_PROPERTY, SWITCH_PROPERTY, get_model_objects, get_part_objects
from .read import read_world_positions
from .rig import create_plain_rigs, use_rest_pose
from .sliders import get_model_summary, get_slider_keys, set_sliders
from .texture_sliders import read_weight_properties

# The distance between the model and the crowd, as a fraction of the crowd's diagonal.
_MARGIN = 0.1


def create_crowd(obj: Any, samples: Sequence[Sample], count: int, spacing: float, action_name: str = "") -> list[Any]:
    """Return `count` copies of the model object `obj`, in a grid beside it and on its floor.

    Each shows one of `samples`, and shares its meshes and bones with the other copies of that sample. The rigs play
    the action `action_name`, or else that of the model's rig, with offset timing.
    """
    rig = find_armature(obj)
    if action_name and not rig:
        raise InputError(f"{obj.name}: has no rig to play {action_name}")
    action = find_rig_action(rig, action_name) if action_name else rig and get_assigned_action(rig)
    with use_rest_pose([obj]):
        model_points = read_world_positions(get_model_objects(obj))
        hierarchies = _create_variants(obj, samples)
    shapes = [find_extreme_points(read_world_positions(hierarchy)) for hierarchy in hierarchies]
    if rig:
        rigs = create_plain_rigs(obj, [hierarchy[0] for hierarchy in hierarchies])
        hierarchies = [[*hierarchy, plain_rig] for hierarchy, plain_rig in zip(hierarchies, rigs, strict=True)]

    # A shuffle keeps the copies of one sample out of one column.
    repeated_indices = np.random.default_rng(0).permutation(count - len(samples)) % len(samples)
    hierarchies += [duplicate_objects(hierarchies[index], is_linked=True) for index in repeated_indices]
    shapes += [shapes[index] for index in repeated_indices]
    if action:
        play_with_offsets([hierarchy[-1] for hierarchy in hierarchies], action)
    is_upright = bool(rig or object_to_model(obj).floor)
    matrices = _compute_grid_matrices(shapes, model_points, spacing, is_upright=is_upright)
    for hierarchy, matrix in zip(hierarchies, matrices, strict=True):
        if rig:
            # An action may animate the armature's own location.
            parent_to_world = rig.matrix_world @ rig.matrix_basis.inverted_safe()
            hierarchy[-1].delta_location += parent_to_world.to_3x3().inverted_safe() @ matrix.translation
        else:
            hierarchy[0].matrix_basis = matrix @ hierarchy[0].matrix_basis
    get_view_layer().update()
    return [hierarchy[0] for hierarchy in hierarchies]


def _create_variants(obj: Any, samples: Sequence[Sample]) -> list[list[Any]]:
    """Return, for each of `samples`, a static copy of `obj` with the same transform, followed by its children."""
    model = object_to_model(obj)
    frames = {frame.label: frame for frame in model.part_frames}
    # A part that the user has switched on or off stays so.
    optional_parts = [part for part in get_part_objects(obj) if part.get(SWITCH_PROPERTY) == 0]
    evaluations = []
    with _restore_sliders(obj, optional_parts):
        # Link no object inside this loop: Blender would re-evaluate the sliders' keyframes.
        for sample in samples:
            set_sliders(obj, sample.coefficients, keep_named=True)
            set_coat(obj, sample.coat)
            for part in optional_parts:
                part[SWITCH_PROPERTY] = 1.0 if sample.has_part(model, frames[part[PART_PROPERTY]]) else -1.0
                part.update_tag()
            evaluations.append((copy_evaluated_meshes(obj), read_weight_properties(obj)))
    hierarchies = []
    for meshes, texture_weights in evaluations:
        hierarchies.append(create_copy_objects(meshes))
        # The copies share the model's blending materials, so that they need no images of their own.
        for copy in get_model_objects(hierarchies[-1][0]):
            copy.id_properties_ensure().update(texture_weights)
    return hierarchies


@contextmanager
def _restore_sliders(obj: Any, parts: Sequence[Any]) -> Iterator[None]:
    """Restore the sliders and the coats of the model object `obj`, and the switches of its `parts`, after the block."""
    keys = get_slider_keys(obj)
    key_states = [(key.slider_min, key.slider_max, key.value) for key in keys]
    properties = [(obj, name, obj[name]) for name in get_coat_names(get_model_summary(obj).examples) if name in obj]
    properties += [(part, SWITCH_PROPERTY, part[SWITCH_PROPERTY]) for part in parts]
    try:
        yield
    finally:
        for key, state in zip(keys, key_states, strict=True):
            key.slider_min, key.slider_max, key.value = state
        for owner, name, value in properties:
            owner[name] = value
            owner.update_tag()


def _compute_grid_matrices(
    shapes: Sequence[Array], model_points: Array, spacing: float, *, is_upright: bool
) -> list[Matrix]:
    """Return the matrices that arrange the (N, 3) `shapes` beside (V, 3) `model_points`. All are in the world frame."""
    # Far from the world origin, levelling about that would also translate the copies.
    pivot = np.append(model_points[:, :2].mean(axis=0), model_points[:, 2].min())
    transforms = compute_grid_transforms([points - pivot for points in shapes], "Z", spacing, is_upright=is_upright)
    grid = np.concatenate([transform(points - pivot) for transform, points in zip(transforms, shapes, strict=True)])
    offset = model_points[:, 0].max() - pivot[0] - grid[:, 0].min() + _MARGIN * np.linalg.norm(np.ptp(grid, axis=0))
    to_world = Matrix.Translation(np.add(pivot, (offset, 0, 0)).tolist())
    to_pivot = Matrix.Translation((-pivot).tolist())
    return [to_world @ Matrix(transform.matrix.tolist()) @ to_pivot for transform in transforms]
