"""Conversion between the linear Rec. 709 colours of a `Mesh` and the working colour space of the open file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from mathutils import Color

from ...core.arrays import Array

_is_converting = ContextVar("is_converting", default=True)


@contextmanager
def disable_colour_conversion() -> Iterator[None]:
    """Leave colours in Rec. 709 in the block. Exporters write the values as they are, whatever the working space."""
    token = _is_converting.set(False)
    try:
        yield
    finally:
        _is_converting.reset(token)


def convert_from_working_space(colours: Array) -> Array:
    """Return (..., 3) `colours` of the working space, such as ACEScg, in linear Rec. 709."""
    return _convert_colours(colours, Color.from_scene_linear_to_rec709_linear)


def convert_to_working_space(colours: Array) -> Array:
    """Return (..., 3) linear Rec. 709 `colours`, or differences of colours, in the working space."""
    return _convert_colours(colours, Color.from_rec709_linear_to_scene_linear)


def _convert_colours(colours: Array, convert_colour: Callable[[Color], Any]) -> Array:
    matrix = np.array([convert_colour(Color(row)) for row in np.eye(3).tolist()])
    if not _is_converting.get() or np.array_equal(matrix, np.eye(3)):
        return colours
    return colours @ matrix.astype(colours.dtype)
