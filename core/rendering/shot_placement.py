"""Placement of a shot's meshes in one Z-up frame, in the poses and relative sizes that their files show."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..arrays import Array, compute_norms
from ..geometry.camera import UP_AXIS_ROTATIONS
from ..models.model import MorphableModel
from ..registration.result import RegistrationMethod

_QUARTER_TURNS = Rotation.from_euler("z", [[0], [90], [180], [270]], degrees=True).as_matrix().round()
_MIRROR = np.diag([-1.0, 1, 1])


def place_examples(model: MorphableModel, matches: list[Array], up: str | None, *, reorient: bool) -> list[Array]:
    """Return the (V, 3) `matches`, which are in the frames of the examples, upright and at the position of the first.

    An example keeps its orientation, except for quarter turns about the vertical that make it face as the first does.
    With `reorient`, it is rotated onto the first. `up` overrides the examples' up axes.
    """
    examples = model.examples
    # Meshes of one topology are poses of one object, whose rotation and travel are part of the shot.
    is_one_object = not reorient and all(example.fit.method is RegistrationMethod.IDENTITY for example in examples)
    to_z_up = [UP_AXIS_ROTATIONS[up or example.frame.up or "Z"] for example in examples]
    first_rotation = to_z_up[0] @ examples[0].pose.rotation
    shapes: list[Array] = []
    for example, match, upright_rotation in zip(examples, matches, to_z_up, strict=True):
        rotation = first_rotation @ (upright_rotation @ example.pose.rotation).T
        if is_one_object and np.linalg.det(rotation) > 0:
            rotation = np.eye(3)
        elif not reorient:
            rotation = _find_nearest_heading(rotation)
        # In a model that includes scale, that of a pose only converts units.
        scale = examples[0].pose.scale / example.pose.scale
        shape = match @ (scale * rotation @ upright_rotation).T
        shapes.append(shape + _compute_offset(shape, shapes[0], is_one_object) if shapes else shape)
    return shapes


def _find_nearest_heading(rotation: Array) -> Array:
    """Return the quarter turn about Z that is nearest to the (3, 3) `rotation`, with a reflection if that has one."""
    candidates = _QUARTER_TURNS if np.linalg.det(rotation) > 0 else _QUARTER_TURNS @ _MIRROR
    return candidates[np.einsum("kab,ab->k", candidates, rotation).argmax()]


def _compute_offset(shape: Array, reference: Array, is_one_object: bool) -> Array:
    """Return the (3,) translation that puts (V, 3) `shape` at the position of `reference`, and on its floor."""
    lower, upper = np.nanquantile([reference, shape], (0, 1), axis=1)
    offset = (lower[0] + upper[0] - lower[1] - upper[1]) / 2
    if is_one_object and compute_norms(offset) < compute_norms(upper - lower).max():
        return np.zeros(3)
    offset[2] = lower[0, 2] - lower[1, 2]
    return offset
