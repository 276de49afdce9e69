"""What a USD stage declares: its up axis, its unit, and the other files that it is composed of."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import bpy

from ...core.errors import InputError
from ..scene.shading import find_colour_socket
from .blender_operators import check_usd_support


def read_usd_up_axis(path: Path) -> str:
    stage = _open_stage(path)
    return str(stage.GetMetadata("upAxis"))


def declares_usd_unit(path: Path) -> bool:
    return bool(_open_stage(path).HasAuthoredMetadata("metersPerUnit"))


def check_usd_composition(path: Path) -> None:
    """Raise `InputError` if a sublayer, reference or payload cannot be opened. Blender would import the remainder."""
    for error in _open_stage(path, with_payloads=True).GetCompositionErrors():
        if match := re.match(r"Could not (?:open asset|load sublayer) @(.*?)@", str(error)):
            raise InputError(f"{path}: the referenced file {match[1]} is missing or corrupt")


def add_missing_usd_textures(path: Path, materials: Iterable[Any]) -> None:
    """Give each empty colour texture node of `materials`, which were imported from `path`, the file that it names.

    Blender forgets the name of a texture that it cannot open.
    """
    links = ((material, link) for material in materials for link in getattr(find_colour_socket(material), "links", ()))
    nodes = {material: link.from_node for material, link in links if getattr(link.from_node, "image", True) is None}
    asset_paths = _read_colour_textures(path) if nodes else {}
    for material, node in nodes.items():
        if asset_path := asset_paths.get(material.name.partition(".")[0]):
            node.image = bpy.data.images.new(Path(asset_path).name, 1, 1)
            node.image.source = "FILE"
            node.image.filepath = str(path.absolute().parent / asset_path)


def _read_colour_textures(path: Path) -> dict[str, str]:
    """Return the asset path of the diffuse texture of each material, by the material's name."""
    stage = _open_stage(path, with_payloads=True)
    from pxr import Usd, UsdShade

    asset_paths = {}
    for prim in stage.Traverse(Usd.TraverseInstanceProxies()):
        surface = prim.IsA(UsdShade.Material) and UsdShade.Material(prim).ComputeSurfaceSource()[0]
        colour_input = surface and surface.GetInput("diffuseColor")
        for output in colour_input.GetValueProducingAttributes() if colour_input else ():
            file_input = UsdShade.Shader(output.GetPrim()).GetInput("file")
            for attribute in file_input.GetValueProducingAttributes() if file_input else ():
                asset_paths[prim.GetName()] = getattr(attribute.Get(), "path", "")
    return asset_paths


def _open_stage(path: Path, *, with_payloads: bool = False) -> Any:
    check_usd_support(path)
    bpy.utils.expose_bundled_modules()
    from pxr import Tf, Usd

    try:
        return Usd.Stage.Open(str(path.absolute()), Usd.Stage.LoadAll if with_payloads else Usd.Stage.LoadNone)
    except Tf.ErrorException as error:
        raise InputError(f"{path}: is truncated, corrupt or not a valid {path.suffix} file") from error
