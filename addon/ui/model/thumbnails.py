"""Thumbnails of a model's examples. A redraw only looks them up; a timer renders the missing ones, one per tick."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import bpy

from ....core.errors import MorphwrightError
from ...scene.sliders import MODEL_PROPERTY, is_model
from ..common.registration import Registration
from ..common.viewport import redraw_viewports

_SIZE_PIXELS = 96
_MAX_CACHED_MODELS = 8
_TICK_SECONDS = 0.01


class Thumbnail:
    """A square sRGB image, as an icon for layouts and as a texture for the viewport."""

    def __init__(self, preview: Any, pixels: Any) -> None:
        """Fill `preview` with the flat RGBA float32 `pixels`, which start at the bottom row."""
        preview.image_size = (_SIZE_PIXELS, _SIZE_PIXELS)
        preview.image_pixels_float.foreach_set(pixels)
        self.icon_id: int = preview.icon_id
        self.pixels = pixels

    @cached_property
    def texture(self) -> Any:
        import gpu

        buffer = gpu.types.Buffer("FLOAT", len(self.pixels), self.pixels)
        return gpu.types.GPUTexture((_SIZE_PIXELS, _SIZE_PIXELS), format="RGBA8", data=buffer)


class _ModelThumbnails:
    """The thumbnails of one stored model, by example name."""

    def __init__(self, cache_key: int) -> None:
        import bpy.utils.previews

        self.thumbnails: dict[str, Thumbnail] = {}
        self.previews = bpy.utils.previews.new()
        self.render_steps = self._iterate_render_steps(cache_key)

    def _iterate_render_steps(self, cache_key: int) -> Iterator[bool]:
        import numpy as np

        from ....core.rendering.contact_sheet import render_contact_sheet
        from ...scene.model_storage import load_stored_model

        obj = next((obj for obj in bpy.data.objects if _get_cache_key(obj) == cache_key), None)
        if not obj:
            _evict_model(cache_key)  # A redo can restore the model.
            return
        try:
            model = load_stored_model(obj)
        except MorphwrightError:
            return  # The operators report a damaged model.
        for index, example in enumerate(model.examples):
            image = render_contact_sheet([[model.example(index)]], model.up, _SIZE_PIXELS)
            image[..., :3] *= image[..., 3:]  # Blender draws icons with premultiplied alpha.
            pixels = np.ascontiguousarray(image[::-1], np.float32).ravel()
            self.thumbnails[example.name] = Thumbnail(self.previews.new(str(index)), pixels)
            yield True


_cache: dict[int, _ModelThumbnails] = {}


def _get_cache_key(obj: Any) -> int:
    """Return the `session_uid` of the stored model of `obj`, which changes with its examples, or 0 if it has none."""
    datablock = obj.data[MODEL_PROPERTY].get("model") if is_model(obj) else None
    return datablock.session_uid if datablock else 0


def get_thumbnail(obj: Any, example_name: str) -> Thumbnail | None:
    """Return the thumbnail of an example of the model `obj`, or None until the timer has rendered it."""
    cache_key = _get_cache_key(obj)
    if cache_key not in _cache:
        _cache[cache_key] = _ModelThumbnails(cache_key)
        if not bpy.app.timers.is_registered(render_next_thumbnail):
            bpy.app.timers.register(render_next_thumbnail, persistent=True)
    return _cache[cache_key].thumbnails.get(example_name)


def render_next_thumbnail() -> float | None:
    """Render one missing thumbnail, and return the timer's interval, or None if none is missing."""
    _trim_cache(_MAX_CACHED_MODELS)
    if not any(next(entry.render_steps, False) for entry in list(_cache.values())[::-1]):
        return None
    redraw_viewports()
    return _TICK_SECONDS


def _evict_model(cache_key: int) -> None:
    bpy.utils.previews.remove(_cache.pop(cache_key).previews)


def _trim_cache(max_size: int) -> None:
    while len(_cache) > max_size:
        _evict_model(next(iter(_cache)))


def _release_thumbnails() -> None:
    if bpy.app.timers.is_registered(render_next_thumbnail):
        bpy.app.timers.unregister(render_next_thumbnail)
    _trim_cache(0)


REGISTRATION = Registration(classes=(), on_unregister=_release_thumbnails)
