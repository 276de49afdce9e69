"""Bakes each example's materials into one UV layout of its model."""

import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..arrays import Array
from ..baking.maps import bake_maps
from ..baking.sampling import CHANNEL_DEFAULTS, list_textures, open_encoded_image
from ..baking.texture_set import TextureSet, encode_texture_set
from ..baking.unwrap import GENERATED_UV_NAME, add_generated_layout, find_bakeable_tiles
from ..errors import InputError
from ..geometry.mesh import Mesh
from ..geometry.parts import label_part_vertices
from ..geometry.provenance import SourceFeature
from ..geometry.shaders import TINT_PREFIX, ShaderTerm
from ..geometry.submesh import select_vertices
from ..geometry.texels import TexelMap, rasterise_uv_tile
from ..jobs.runners import Runner
from ..notices import report_notice
from ..progress import ProgressCallback, ignore_progress, make_subprogress
from ..registration.result import RegistrationMethod
from .example import Example
from .model import MorphableModel, TextureLayout
from .parts.body import remove_attachments
from .parts.textures import copy_part_textures, expand_optional_parts

# The fraction of the unit square that the base's own UVs must cover.
_MIN_UV_COVERAGE = 0.25
_OFFSET_TINT = f"{TINT_PREFIX}offsets"
_MIN_AUTOMATIC_SIZE = 512
_MAX_AUTOMATIC_SIZE = 2048
# The size for examples with plain materials only.
_PLAIN_MATERIAL_SIZE = 1024
# The automatic size is halved while all examples together would have more texels.
_MAX_TOTAL_TEXELS = 16 * 2048**2


@dataclass(frozen=True)
class _Appearance:
    """The checksums of a mesh's images, the longest side of any, and whether it uses several materials."""

    image_checksums: tuple[int, ...]
    image_size: int
    has_several_materials: bool

    @property
    def is_detailed(self) -> bool:
        return bool(self.image_checksums) or self.has_several_materials


def _describe_appearance(mesh: Mesh) -> _Appearance:
    contents = [content for texture in list_textures(mesh) for content in texture.tiles]
    try:
        image_size = max((max(open_encoded_image(content).size) for content in contents), default=0)
    except OSError as error:
        raise InputError(f"{mesh.name}: has a texture that cannot be decoded") from error
    slots = mesh.polygons.face_data.get("material_index", np.zeros(1)) if mesh.layout else np.zeros(1)
    has_several_materials = mesh.colours is not None and bool((slots != slots[:1]).any())
    return _Appearance(tuple(zlib.crc32(content.data) for content in contents), image_size, has_several_materials)


def has_detailed_materials(mesh: Mesh) -> bool:
    """Return whether `mesh` has textures or several materials."""
    return _describe_appearance(mesh).is_detailed


class SurveyedExamples(Sequence[Mesh]):
    """`meshes`, whose materials are noted as they are read, so that no file is read again only to inspect them."""

    def __init__(self, meshes: Sequence[Mesh]) -> None:
        self._meshes = meshes
        self._appearances: dict[int, _Appearance] = {}

    def __len__(self) -> int:
        return len(self._meshes)

    def __getitem__(self, index: Any) -> Any:
        mesh = self._meshes[index]
        if index not in self._appearances:
            self._appearances[index] = _describe_appearance(mesh)
        return mesh

    def get_appearance(self, index: int) -> _Appearance:
        return self._appearances.get(index) or _describe_appearance(self[index])


def bake_model_textures(
    model: MorphableModel, meshes: SurveyedExamples, size: int | None, runner: Runner, progress: ProgressCallback
) -> MorphableModel:
    """Return `model` with the textures of `meshes`, its examples, unless their vertex colours show all that differs.

    `size` is the texels a side, 0 for no textures, or None to derive it from the examples.
    """
    examples = [replace(example, textures={}) for example in model.examples]
    model = replace(model, examples=tuple(examples))
    indices = [index for index, example in enumerate(examples) if example.colours is not None]
    if size == 0 or len(examples) < 2:
        return model
    appearances = {index: meshes.get_appearance(index) for index in indices}
    if not _needs_textures(model, appearances):
        return model
    model = _add_texture_layout(model, size or _select_size(appearances.values()))
    return _bake_examples(model, indices, meshes.__getitem__, runner, progress)


def _bake_examples(
    model: MorphableModel,
    indices: Sequence[int],
    get_mesh: Callable[[int], Mesh],
    runner: Runner,
    progress: ProgressCallback,
) -> MorphableModel:
    examples = list(model.examples)
    shared_arguments = {"mean": replace(model.mean, texture_blend=None), "layout": model.texture_layout}

    def make_task(index: int) -> dict[str, Any]:
        mesh = get_mesh(index)
        body = remove_attachments(mesh, model, index)
        return {"example": examples[index], "mesh": mesh, "body": None if body is mesh else body}

    try:
        results = list(
            runner.map(bake_example_textures, shared_arguments, map(make_task, indices), len(indices), progress)
        )
    finally:
        _rasterise_layout.cache_clear()
    for index, textures in zip(indices, results, strict=True):
        examples[index] = replace(examples[index], textures=textures)
    return copy_part_textures(replace(model, examples=tuple(examples)), indices)


def start_model_textures(model: MorphableModel, index: int, mesh: Mesh, progress: ProgressCallback) -> MorphableModel:
    """Return `model`, which has no textures, with them if its new example `index`, registered to `mesh`, needs them.

    The other examples are baked from their vertex colours, and from the shaders of the mean.
    """
    size = model.settings.get("build", {}).get("texture_size")
    if size == 0 or model.examples[index].colours is None or not has_detailed_materials(mesh):
        return model
    source = model.mean.source
    if source and SourceFeature.TEXTURES in source.features and not model.mean.shaders:
        report_notice(f"{mesh.name}: is not baked, as the textures of the base are not loaded; build the model again")
        return model
    meshes = {
        other_index: mesh if other_index == index else _reconstruct_example_mesh(model, example)
        for other_index, example in enumerate(model.examples)
        if example.colours is not None
    }
    appearances = {other_index: _describe_appearance(other) for other_index, other in meshes.items()}
    if not _needs_textures(model, appearances):
        return model
    model = _add_texture_layout(model, size or _select_size(appearances.values()))
    return _bake_examples(model, list(meshes), meshes.__getitem__, Runner(), progress)


def _reconstruct_example_mesh(model: MorphableModel, example: Example) -> Mesh:
    """Return `example` in its own frame, with the base's shaders, plus its difference in colour from the base."""
    mesh = replace(model.mean.with_vertices(example.registered), colours=example.colours, source=None)
    base_colours = model.examples[model.base].colours
    if base_colours is not None and example.colours is not None and list_textures(mesh, ["colour"]):
        layout = mesh.polygons
        offsets = example.colours - base_colours
        offsets = offsets if mesh.has_corner_colours else offsets[layout.corner_vertices]
        term = ShaderTerm(np.ones(3), tints=(_OFFSET_TINT,))
        shaders = {
            name: shader | {"colour": (*shader["colour"], term)} if "colour" in shader else shader
            for name, shader in mesh.shaders.items()
        }
        layout = replace(layout, corner_data={**layout.corner_data, _OFFSET_TINT: offsets})
        mesh = replace(mesh, layout=layout, shaders=shaders)
    return mesh.reverse_winding() if example.pose.is_reflection else mesh


def _needs_textures(model: MorphableModel, appearances: dict[int, _Appearance]) -> bool:
    """Return whether the `appearances` of the coloured examples, by index, differ in more than vertex colours show."""
    if not any(appearance.is_detailed for appearance in appearances.values()):
        return False
    checksums = {appearance.image_checksums for appearance in appearances.values()}
    if len(checksums) > 1 or model.base not in appearances:
        return True
    have_same_vertices = all(example.fit.method is RegistrationMethod.IDENTITY for example in model.examples)
    return model.colour_modes is not None and (any(checksums) or not have_same_vertices)


def _select_size(appearances: Collection[_Appearance]) -> int:
    image_size = max(appearance.image_size for appearance in appearances)
    example_count = len(appearances)
    size = _MAX_AUTOMATIC_SIZE if image_size else _PLAIN_MATERIAL_SIZE
    # A generated layout is packed less tightly than an artist's, so it needs twice the size.
    while size > _MIN_AUTOMATIC_SIZE and (0 < 4 * image_size <= size or example_count * size**2 > _MAX_TOTAL_TEXELS):
        size //= 2
    return size


def _add_texture_layout(model: MorphableModel, size: int) -> MorphableModel:
    base = expand_optional_parts(model, model.example(model.base))
    layout = base.polygons
    uv_name = next((name for name, values in layout.corner_data.items() if values.shape[1] == 2), "")
    all_faces = np.ones(len(base.faces), bool)
    if find_bakeable_tiles(base, layout.get_uv_map(uv_name), all_faces, base.face_areas, _MIN_UV_COVERAGE) != [(0, 0)]:
        squared_areas = np.zeros(len(base.faces))
        for example in model.examples:
            squared_areas += base.with_vertices(example.vertices).face_areas ** 2
        uv_name = GENERATED_UV_NAME
        layout = add_generated_layout(base, size, all_faces, np.sqrt(squared_areas / len(model.examples))).polygons
    return replace(model, mean=replace(model.mean, layout=layout), texture_layout=TextureLayout(uv_name, size))


def copy_model_textures(model: MorphableModel, saved: MorphableModel) -> MorphableModel:
    """Return `model`, which has the examples of `saved`, with the layout of their textures."""
    return replace(model, mean=replace(model.mean, layout=saved.mean.layout), texture_layout=saved.texture_layout)


def bake_example_textures(
    mean: Mesh,
    layout: TextureLayout,
    example: Example,
    mesh: Mesh,
    progress: ProgressCallback = ignore_progress,
    body: Mesh | None = None,
) -> TextureSet:
    """Return the textures of `example`, which is `mean` registered to `mesh`.

    `body` is `mesh` without its attachments. The model's body is baked from it, so that hair leaves no print there.
    """
    if example.colours is None:
        return {}
    registered = replace(mean.with_vertices(example.posed_vertices), colours=example.colours, shaders={}, source=None)
    texels = _rasterise_layout(mean, layout)

    def bake_source(source: Mesh, start: float, end: float) -> dict[str, Array]:
        scan = registered
        if len(source.faces):
            scan = source.with_vertices(example.pose.inverse()(source.vertices))
            scan = scan.reverse_winding() if np.linalg.det(example.pose.matrix) < 0 else scan
            scan = select_vertices(scan, np.isfinite(scan.vertices).all(axis=1))
        source_progress = make_subprogress(progress, start, end)
        return bake_maps(registered, texels, scan, CHANNEL_DEFAULTS, source_progress, casts_rays=True)

    maps = bake_source(mesh, 0, 1 if body is None else 0.5)
    if body is not None:
        is_body = label_part_vertices(mean)[mean.faces[texels.points.face_indices, 0]] == 0
        for channel, values in bake_source(body, 0.5, 1).items():
            maps[channel][is_body] = values[is_body]
    return encode_texture_set(maps, texels)


def bake_added_example(model: MorphableModel, example: Example, mesh: Mesh, progress: ProgressCallback) -> Example:
    """Return `example`, which is registered to `mesh`, with its textures if `model` has any."""
    if not model.texture_layout:
        return example
    try:
        return replace(
            example, textures=bake_example_textures(model.mean, model.texture_layout, example, mesh, progress)
        )
    finally:
        _rasterise_layout.cache_clear()


@lru_cache(maxsize=1)
def _rasterise_layout(mean: Mesh, layout: TextureLayout) -> TexelMap:
    texels = rasterise_uv_tile(mean, layout.size, layout.uv_name)
    if not texels:
        raise InputError(f"texture size: {layout.size} is too small for {mean.name}")
    return texels
