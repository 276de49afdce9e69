"""The UDIM tiles of a model's material, on which the user may have painted."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.baking.sampling import CHANNEL_DEFAULTS
from ...core.baking.texture_set import (
    MAX_BLEND_COUNT,
    TextureSet,
    append_mean_tile,
    overlay_paint,
    select_texture_basis,
)
from ...core.errors import InputError
from ...core.geometry.shaders import TextureBlend
from ...core.models.model import MorphableModel
from ...core.notices import report_notice
from .model_storage import load_stored_model
from .node_trees import list_upstream_nodes
from .texture_materials import find_blend_node
from .textures import read_image_files


def find_blend_group(obj: Any) -> Any:
    """Return the node group that blends the textures of `obj`, or None."""
    return next((node.node_tree for node in map(find_blend_node, obj.data.materials) if node), None)


def find_channel_images(group: Any) -> dict[str, Any]:
    """Return the image of each channel of the blending node `group`."""
    images = {}
    for socket in (socket for node in group.nodes if node.type == "GROUP_OUTPUT" for socket in node.inputs):
        nodes = (node for node in list_upstream_nodes(socket) if getattr(node, "image", None))
        if node := next(nodes, None):
            images[socket.name.lower()] = node.image
    return {channel: image for channel, image in images.items() if channel in CHANNEL_DEFAULTS}


def read_tiles(group: Any) -> list[TextureSet]:
    """Return the textures in each tile of the blending node `group`, with any unsaved painting."""
    tiles: dict[int, TextureSet] = {}
    for channel, image in find_channel_images(group).items():
        numbers = [tile.number for tile in image.tiles]
        try:
            with tempfile.TemporaryDirectory(prefix="morphwright-") as directory:
                contents = read_image_files(image, numbers, Path(directory))
        except OSError as error:
            raise InputError(f"the texture {error.filename} is missing") from error
        for number, content in zip(numbers, contents, strict=True):
            tiles.setdefault(number, {})[channel] = np.frombuffer(content, np.uint8)
    return [tiles[number] for number in sorted(tiles)]


def _read_painted_sources(
    obj: Any, stored_model: MorphableModel, model: MorphableModel
) -> tuple[tuple[TextureSet, ...], bool]:
    """Return the texture sources of `model`, with what is painted on the tiles of `obj`, whose model is `stored_model`.

    Also return whether that is all of the paint. Some has no counterpart if its example or the UVs have changed.
    """
    blend = model.texture_blend
    assert blend
    if not (group := find_blend_group(obj)) or not (stored_blend := stored_model.texture_blend):
        return blend.sources, True
    tiles = read_tiles(group)
    basis, weights = select_texture_basis(stored_blend.sources, max(len(tiles) - 1, MAX_BLEND_COUNT))
    originals = append_mean_tile([stored_blend.sources[index] for index in basis], stored_blend.shape_weights @ weights)
    stored_uvs = stored_model.mean.polygons.corner_data[stored_blend.uv_name]
    has_same_uvs = np.array_equal(stored_uvs, model.mean.polygons.corner_data[blend.uv_name])
    stored_names = _list_source_names(stored_model, stored_blend)
    indices_by_name = {name: index for index, name in enumerate(_list_source_names(model, blend)) if has_same_uvs}
    indices = [indices_by_name.get(stored_names[index]) for index in basis]
    sources = list(blend.sources)
    is_complete = len(tiles) == len(originals)
    for index, original, tile in zip([*indices, None], originals, tiles if is_complete else (), strict=False):
        if index is not None and sources[index]:
            sources[index] = overlay_paint(sources[index], original, tile)
        else:
            is_complete &= overlay_paint(original, original, tile) is original
    return tuple(sources), is_complete


def _list_source_names(model: MorphableModel, blend: TextureBlend) -> list[str]:
    return [example.name for example in model.examples] or list(map(str, range(len(blend.sources))))


def preserve_painted_tiles(obj: Any, model: MorphableModel) -> tuple[TextureSet, ...]:
    """Return the texture sources for `model`, which replaces the one that `obj` stores, with the user's paint.

    If some paint has no counterpart, the present images stay in the file.
    """
    sources, is_complete = _read_painted_sources(obj, load_stored_model(obj), model)
    if not is_complete:
        images = find_channel_images(find_blend_group(obj)).values()
        for image in images:
            image.use_fake_user = True
        names = ", ".join(image.name for image in images)
        report_notice(f"{obj.name}: some of its painted tiles no longer apply; they remain in the images {names}")
    return sources


def add_painted_tiles(obj: Any, model: MorphableModel) -> MorphableModel:
    """Return `model`, which `obj` stores, with the user's paint in its textures."""
    if not model.texture_blend:
        return model
    sources = _read_painted_sources(obj, model, model)[0]
    if model.inherited_textures:
        return replace(model, inherited_textures=replace(model.inherited_textures, sources=sources))
    pairs = zip(model.examples, sources, strict=True)
    return replace(model, examples=tuple(replace(example, textures=source) for example, source in pairs))
