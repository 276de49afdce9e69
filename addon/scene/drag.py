"""Dragging a vertex of a model object, in the world frame."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.models.posterior import Drag
from .models import compute_model_to_world, object_to_model
from .parts import convert_to_model_indices
from .sliders import get_mode_keys


class VertexDrag:
    """A drag of `vertex_index` from the current shape of `obj`, with the vertices `fixed_indices` constrained."""

    def __init__(self, obj: Any, vertex_index: int, fixed_indices: Iterable[int] = ()) -> None:
        model = object_to_model(obj)
        self._keys = get_mode_keys(obj)
        self._initial_coefficients = [key.value for key in self._keys]
        self._world_to_model = np.linalg.pinv(compute_model_to_world(obj, model)[:3, :3])
        limits = [min(-key.slider_min, key.slider_max) for key in self._keys]
        handle_indices = [*(index for index in fixed_indices if index != vertex_index), vertex_index]
        self._drag = Drag(model, convert_to_model_indices(obj, handle_indices), self._initial_coefficients, limits)

    def move_by(self, offset: ArrayLike, free_direction: ArrayLike = (0, 0, 0)) -> None:
        """Set the sliders that move the vertex by `offset` from its start, unconstrained along `free_direction`."""
        model_offset = self._world_to_model @ np.asarray(offset)
        model_direction = self._world_to_model @ np.asarray(free_direction)
        self._set_coefficients(self._drag.to(self._drag.grabbed + model_offset, model_direction))

    def restore_sliders(self) -> None:
        self._set_coefficients(self._initial_coefficients)

    def _set_coefficients(self, coefficients: Iterable[float]) -> None:
        for key, value in zip(self._keys, coefficients, strict=True):
            key.value = value
