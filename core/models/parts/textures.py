"""Keeps the look of an optional part in the textures of the examples that lack it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...baking.sampling import encode_texture
from ...baking.texture_set import TextureSet, decode_texture
from ...geometry.mesh import Mesh
from ...geometry.parts import label_part_vertices, select_surface
from ...geometry.texels import TexelMap, rasterise_uv_tile
from ..model import MorphableModel
from .footprints import find_footprint_replacements


def expand_optional_parts(model: MorphableModel, mesh: Mesh) -> Mesh:
    """Return `mesh`, a shape of `model`, with every optional part at its full size."""
    vertices = mesh.vertices.copy()
    for frame in model.part_frames:
        if frame.part.is_optional:
            frame.set_scale(vertices, 1)
    return mesh.with_vertices(vertices)


def copy_part_textures(model: MorphableModel, indices: Sequence[int]) -> MorphableModel:
    """Give the examples `indices` the texels of each part that they lack, from an example that has it.

    A part then keeps its colours while it grows, and under any coat. The surface under it takes those around it.
    """
    frames = [frame for frame in model.part_frames if frame.part.is_optional]
    layout = model.texture_layout
    if not frames or not layout or not (texels := rasterise_uv_tile(model.mean, layout.size, layout.uv_name)):
        return model
    vertex_labels = label_part_vertices(model.mean)
    labels = vertex_labels[model.mean.faces[texels.points.face_indices, 0]]
    has_textures = np.array([bool(example.textures) for example in model.examples])
    patches = []
    for frame in frames:
        for owner_index in np.flatnonzero(frame.is_present & has_textures)[:1].tolist():
            mask = labels == frame.label
            textures = model.examples[owner_index].textures
            patches.append((frame, mask, {name: _read_texels(textures, name, texels)[mask] for name in textures}))
    examples = list(model.examples)
    for index in indices:
        shape = Mesh(examples[index].posed_vertices, model.mean.faces)
        present_frames = (frame for frame in frames if frame.part.is_added and frame.is_present[index])
        attachments = [select_surface(shape, vertex_labels == frame.label) for frame in present_frames]
        source_rows = _replace_footprints(shape, attachments, texels, np.flatnonzero(labels == 0))
        textures = dict(examples[index].textures)
        for channel in textures:
            original = _read_texels(textures, channel, texels)
            levels = original[source_rows]
            for frame, mask, values in patches:
                if not frame.is_present[index] and channel in values:
                    levels[mask] = values[channel]
            if not np.array_equal(levels, original):
                textures[channel] = encode_texture(levels[texels.nearest_point_indices])
        examples[index] = replace(examples[index], textures=textures)
    return replace(model, examples=tuple(examples))


def _replace_footprints(shape: Mesh, attachments: list[Mesh], texels: TexelMap, body_rows: Array) -> Array:
    """Return (N,) the texel to copy to each of `texels`: itself, unless it is in `body_rows` under an attachment."""
    source_rows = np.arange(len(texels.points.face_indices))
    points = texels.points.select_points(body_rows).interpolate_positions(shape) if attachments else np.zeros((0, 3))
    for attachment in attachments:
        rows, replacements = find_footprint_replacements(points, attachment)
        source_rows[body_rows[rows]] = body_rows[replacements]
    return source_rows


def _read_texels(textures: TextureSet, channel: str, texels: TexelMap) -> Array:
    """Return the (N, k) levels at `texels` of the `channel` of `textures`."""
    image = decode_texture(textures[channel], channel, texels.mask.shape)
    levels = np.empty((len(texels.points.face_indices), image.shape[2]), image.dtype)
    levels[texels.nearest_point_indices[texels.mask]] = image[texels.mask]
    return levels
