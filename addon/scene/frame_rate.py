"""The frame rate for which an armature's actions were made, which a file written with that armature keeps."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

FRAME_RATE_PROPERTY = "morphwright_frame_rate"
"""The custom property of a copied armature object that holds the `read_frame_rate` of its source's scene."""


def read_frame_rate(scene: Any) -> tuple[float, float]:
    """Return the numerator and the denominator of the frames per second of `scene`."""
    return float(scene.render.fps), scene.render.fps_base


@contextmanager
def use_rig_frame_rate(scene: Any) -> Iterator[None]:
    """Give `scene` the frame rate of its first copied armature, if it has one, in the block."""
    saved_rate = read_frame_rate(scene)
    rates = (obj[FRAME_RATE_PROPERTY] for obj in scene.objects if FRAME_RATE_PROPERTY in obj)
    _write_frame_rate(scene, *next(rates, saved_rate))
    try:
        yield
    finally:
        _write_frame_rate(scene, *saved_rate)


def _write_frame_rate(scene: Any, numerator: float, denominator: float) -> None:
    scene.render.fps = int(numerator)
    scene.render.fps_base = denominator
