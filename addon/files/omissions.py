"""What each format cannot store, and the notice that lists it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ...core.formats.mesh.ply import compute_vertex_uvs, needs_face_uvs
from ...core.geometry.mesh import Mesh
from ...core.geometry.provenance import SourceFeature
from ...core.models.model import MorphableModel
from ...core.notices import report_notice
from .suffixes import GLTF_SUFFIXES, USD_SUFFIXES

_COLOURS = "colours"
_UVS = "UVs"
_POLYGONS = "polygons"
_VERTEX_VALUES = "per-vertex values"
_SPACE = "RAS coordinate tag"
_UNITS = "unit scale"
_COLOUR_MODES = "colour modes"
_EXAMPLES = "examples"
_NAMED_SLIDERS = "named sliders"

_BLENDER_FEATURES = (SourceFeature.DRIVERS, SourceFeature.MODIFIERS)
_DEFORMATION = (
    SourceFeature.RIG,
    SourceFeature.VERTEX_GROUPS,
    SourceFeature.SHAPE_KEYS,
    SourceFeature.ATTACHMENTS,
    SourceFeature.KEY_ANIMATION,
    *_BLENDER_FEATURES,
)
_TRIANGLE_FORMAT_OMISSIONS = (*SourceFeature, _UVS, _POLYGONS, _VERTEX_VALUES)
_XDRAW_OMISSIONS = (*_TRIANGLE_FORMAT_OMISSIONS, _SPACE, _UNITS, _EXAMPLES, _NAMED_SLIDERS)
_STATISMO_OMISSIONS = (*_XDRAW_OMISSIONS, _COLOURS, _COLOUR_MODES)
_SCENE_OMISSIONS = (SourceFeature.VERTEX_GROUPS, *_BLENDER_FEATURES, _SPACE, _COLOUR_MODES)
_OMISSIONS_BY_SUFFIX: dict[str, tuple[str, ...]] = {
    ".ply": (SourceFeature.MATERIALS, *_DEFORMATION),
    ".obj": (*_DEFORMATION, _VERTEX_VALUES),
    ".stl": (*_TRIANGLE_FORMAT_OMISSIONS, _COLOURS),
    ".tm": _XDRAW_OMISSIONS,
    ".mm": _XDRAW_OMISSIONS,
    ".h5": _STATISMO_OMISSIONS,
    ".json": _STATISMO_OMISSIONS,
    ".fbx": (*_SCENE_OMISSIONS, _VERTEX_VALUES),
    **dict.fromkeys(GLTF_SUFFIXES, (*_SCENE_OMISSIONS, _VERTEX_VALUES)),
    **dict.fromkeys(USD_SUFFIXES, _SCENE_OMISSIONS),
    ".blend": (SourceFeature.MODIFIERS, _SPACE),
}


def list_mesh_omissions(mesh: Mesh, suffix: str) -> list[str]:
    """Return the data of `mesh` and of its source that the format `suffix` cannot store."""
    layout = mesh.layout
    is_present = {
        _COLOURS: mesh.colours is not None,
        _UVS: bool(layout and layout.get_uv_map() is not None),
        _POLYGONS: bool(layout and np.any(layout.corner_counts > 3)),
        _VERTEX_VALUES: bool(mesh.vertex_data),
        # Slicer takes a file without a tag as LPS.
        _SPACE: mesh.frame.space == "RAS",
        _UNITS: mesh.frame.metres_per_unit not in (None, 1),
    }
    contents = [*(mesh.source.features if mesh.source else ()), *filter(is_present.get, is_present)]
    return [item for item in contents if item in _OMISSIONS_BY_SUFFIX.get(suffix, ())]


def list_ply_omissions(mesh: Mesh, texture_names: Sequence[str]) -> list[str]:
    """As `list_mesh_omissions`, for a PLY file that `write_ply` wrote with `texture_names`."""
    omissions = list_mesh_omissions(mesh, ".ply")
    if needs_face_uvs(mesh, texture_names) and np.any(mesh.polygons.corner_counts > 3):
        omissions.append(_POLYGONS)
    if any(texture_names):
        return [item for item in omissions if item != SourceFeature.MATERIALS]
    if mesh.get_texture_blend() or (mesh.source and SourceFeature.TEXTURES in mesh.source.features):
        omissions.append(SourceFeature.TEXTURES)
    if mesh.layout and mesh.layout.get_uv_map() is not None and compute_vertex_uvs(mesh) is None:
        omissions.append(_UVS)
    return omissions


def list_model_omissions(model: MorphableModel, suffix: str) -> list[str]:
    """Return the data of `model` and of its source that the exchange format `suffix` cannot store."""
    is_present = {
        _COLOUR_MODES: model.colour_modes is not None,
        _EXAMPLES: bool(model.examples),
        _NAMED_SLIDERS: bool(model.sliders),
    }
    omissions = [item for item in is_present if is_present[item] and item in _OMISSIONS_BY_SUFFIX[suffix]]
    return omissions + list_mesh_omissions(model.mean, suffix)


def report_omissions(paths: Sequence[Path], omissions: Iterable[str]) -> None:
    """Report in one line that the files `paths`, of one format, lack `omissions`, if there are any."""
    if items := list(dict.fromkeys(omissions)):
        subject = paths[0].name + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        listing = " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
        report_notice(f"{subject}: written without the {listing}; docs/exchange.md lists what each format stores")
