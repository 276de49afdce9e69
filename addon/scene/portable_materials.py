"""Conversion of materials to what every exporter understands: one Principled BSDF, fed directly by image files."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.geometry.colour import to_srgb
from ...core.geometry.mesh import Mesh
from ...core.geometry.shaders import FIRST_UDIM_TILE
from ...core.geometry.texels import build_texel_map
from .arrays import get_array, get_builtin_attribute, set_attribute
from .dependencies import list_external_files
from .images import create_image
from .materials import COLOUR_ATTRIBUTE, add_colour_attribute_node, copy_material, list_colour_attributes
from .node_trees import inline_node_groups, list_images, list_upstream_nodes
from .read import read_polygon_data
from .shading import evaluate_surface_colours, find_colour_socket
from .textures import TextureCache, read_image_file

_BLENDING_NODE_TYPES = ("MIX", "MIX_RGB", "VECT_MATH")
_PORTABLE_NODE_TYPES = ("TEX_IMAGE", "TEX_COORD", "UVMAP", "MAPPING", "VERTEX_COLOR", "ATTRIBUTE", "RGB", "VALUE")
_MIN_BAKED_SIZE = 256
_MAX_BAKED_SIZE = 2048
_SUFFIXES_BY_SIGNATURE = {b"\x89PN": ".png", b"\xff\xd8\xff": ".jpg"}


def make_materials_portable(data: Any, image_directory: Path, *, is_gltf: bool = False) -> list[str]:
    """Replace the materials of the mesh datablock `data` with portable copies, and return what those omit.

    Their images are files in `image_directory`, named after their content so that no two outputs can conflict.
    glTF also has unlit materials, and the product of a texture and a colour.
    """
    omissions: list[str] = []
    for slot, material in enumerate(data.materials):
        if material and material.node_tree:
            material = copy_material(material)
            data.materials[slot] = material
            inline_node_groups(material)
            omissions += _remove_missing_images(material.node_tree)
    for slot, material in enumerate(data.materials):
        if material and (socket := find_colour_socket(material)):
            if not (is_gltf and socket.node.type in ("EMISSION", "BACKGROUND", "MIX_SHADER", "OUTPUT_MATERIAL")):
                socket = _ensure_principled_shader(socket)
            omissions += _simplify_colour_input(data, slot, socket, is_gltf)
    _split_udim_tiles(data, image_directory)
    for material in filter(None, data.materials):
        for node in material.node_tree.nodes if material.node_tree else ():
            if getattr(node, "image", None) and Path(node.image.filepath).parent != image_directory:
                node.image = _copy_image_to_file(node.image, FIRST_UDIM_TILE, image_directory)
    return omissions


def share_portable_materials(originals: Mapping[Any, Sequence[Any]]) -> None:
    """Give mesh datablocks one material where they had one of `originals`, and its portable copies are alike."""
    shared_materials: dict[tuple[Any, ...], Any] = {}
    for data, materials in originals.items():
        for slot, (original, copy) in enumerate(zip(materials, data.materials, strict=False)):
            if copy:
                inputs = frozenset([*list_images(copy.node_tree), *list_colour_attributes(copy)])
                data.materials[slot] = shared_materials.setdefault((original, inputs), copy)


def find_colour_image_path(material: Any) -> Path | None:
    """Return the file of the image that a portable `material` shows on the untransformed UV map, if it has one."""
    nodes = list_upstream_nodes(material and find_colour_socket(material))
    if not nodes or not getattr(nodes[0], "image", None) or any(node.type == "MAPPING" for node in nodes):
        return None
    return Path(nodes[0].image.filepath)


def _remove_missing_images(tree: Any) -> list[str]:
    """Remove the nodes whose image file is missing, and return a description of each such file."""
    descriptions = []
    for node in [node for node in tree.nodes if getattr(node, "image", None)]:
        if missing_paths := [path for path in list_external_files(node.image) if not path.is_file()]:
            descriptions.append(f"missing texture {missing_paths[0]}")
            tree.nodes.remove(node)
    return descriptions


def _ensure_principled_shader(socket: Any) -> Any:
    """Make a Principled BSDF with the colour of `socket` the material's only shader, and return its colour input."""
    tree = socket.id_data
    shader = socket.node
    if shader.type != "BSDF_PRINCIPLED":
        shader = tree.nodes.new("ShaderNodeBsdfPrincipled")
        if socket.type == "RGBA":
            shader.inputs["Base Color"].default_value = socket.default_value
        for link in socket.links:
            tree.links.new(link.from_socket, shader.inputs["Base Color"])
        for output in (node for node in tree.nodes if node.type == "OUTPUT_MATERIAL"):
            tree.links.new(shader.outputs[0], output.inputs["Surface"])
    return shader.inputs["Base Color"]


def _simplify_colour_input(data: Any, slot: int, socket: Any, is_gltf: bool) -> list[str]:
    """Link the colour `socket` of material `slot` to one image or to the colour attribute. Return what that omits."""
    tree = socket.id_data
    nodes = list_upstream_nodes(socket)
    image_nodes = [node for node in nodes if node.type == "TEX_IMAGE" and node.image]
    blending_nodes = [node for node in nodes if node.type in _BLENDING_NODE_TYPES]
    is_exact = all(node.type in _PORTABLE_NODE_TYPES + _BLENDING_NODE_TYPES for node in nodes)
    is_product = len(image_nodes) == 1 and all(getattr(node, "blend_type", "") == "MULTIPLY" for node in blending_nodes)
    if nodes and not image_nodes and COLOUR_ATTRIBUTE in data.attributes:
        tree.links.new(add_colour_attribute_node(socket, COLOUR_ATTRIBUTE).outputs["Color"], socket)
    elif image_nodes and nodes[0] != image_nodes[0] and not (is_gltf and is_exact and is_product):
        texture_node = image_nodes[0]
        size = min(max(max(node.image.size) for node in image_nodes), _MAX_BAKED_SIZE)
        if blending_nodes and (image := _bake_colour(data, slot, size)):
            texture_node = tree.nodes.new("ShaderNodeTexImage")
            texture_node.image = image
        elif blending_nodes:
            is_exact = False
            if COLOUR_ATTRIBUTE in list_colour_attributes(data.materials[slot]):
                texture_node = add_colour_attribute_node(socket, COLOUR_ATTRIBUTE)
        tree.links.new(texture_node.outputs["Color"], socket)
    return [] if is_exact else ["procedural or layered shading"]


def _bake_colour(data: Any, slot: int, size: int) -> Any:
    """Return an image of about `size` texels a side with the colour of material `slot`, or None for tiled UVs."""
    layout = read_polygon_data(data)
    triangle_slots = layout.face_data["material_index"][layout.corner_polygon_indices[layout.triangles[:, 0]]]
    layout = replace(layout, triangles=layout.triangles[triangle_slots == slot])
    mesh = Mesh(get_array(data.vertices, "co", width=3), layout.faces, layout=layout)
    texels = build_texel_map(mesh, max(size, _MIN_BAKED_SIZE)) if len(mesh.faces) else None
    if not texels or (texels.uv_bounds != [[0, 0], [1, 1]]).any():
        return None
    corners = layout.triangles[texels.points.face_indices]
    colours = evaluate_surface_colours(data, corners, texels.points.weights, TextureCache())
    assert colours is not None
    return create_image(to_srgb(colours).astype(np.float32)[texels.nearest_point_indices], "colour")


def _split_udim_tiles(data: Any, image_directory: Path) -> None:
    """Give the polygons of each UDIM tile their own material, which repeats that tile's images."""
    tiled_slots = [
        slot
        for slot, material in enumerate(data.materials)
        if material and any(image.source == "TILED" for image in list_images(material.node_tree))
    ]
    if not tiled_slots or not data.uv_layers:
        return
    layout = read_polygon_data(data)
    corner_uvs = np.nan_to_num(next(iter(layout.corner_data.values())))
    uv_sums = np.add.reduceat(corner_uvs, np.cumsum(layout.corner_counts) - layout.corner_counts)
    tile_coordinates: Array = np.floor(uv_sums / layout.corner_counts[:, None])
    polygon_tiles = FIRST_UDIM_TILE + tile_coordinates.astype(int) @ [1, 10]
    polygon_slots = get_builtin_attribute(data, "material_index", len(data.polygons))
    for slot in tiled_slots:
        material = data.materials[slot]
        in_slot = polygon_slots == slot
        for index, tile in enumerate(np.unique(polygon_tiles[in_slot]).tolist()):
            copy = copy_material(material)
            for node in list(copy.node_tree.nodes):
                if getattr(node, "image", None) and node.image.source == "TILED":
                    node.extension = "REPEAT"
                    has_tile = node.image.tiles.get(tile)
                    node.image = _copy_image_to_file(node.image, tile, image_directory) if has_tile else None
            if index:
                polygon_slots[in_slot & (polygon_tiles == tile)] = len(data.materials)
                data.materials.append(copy)
            else:
                data.materials[slot] = copy
    set_attribute(data, "material_index", "INT", "FACE", polygon_slots)


def _copy_image_to_file(image: Any, tile: int, directory: Path) -> Any:
    """Write `image`, or its UDIM `tile`, to a file in `directory`, and return a new image datablock for that file."""
    # The prefix of a relative path would be parsed as that of a network share.
    source_name = PureWindowsPath(image.filepath.removeprefix("//") or image.name)
    content = read_image_file(image, tile, directory)
    digest = hashlib.sha256(content).hexdigest()[:8]
    stem = re.sub(r"[^\w-]+", "_", source_name.stem.replace("<UDIM>", str(tile)), flags=re.ASCII)[:40]
    suffix = _SUFFIXES_BY_SIGNATURE.get(content[:3], source_name.suffix.lower())
    path = directory / f"{stem.removesuffix(f'-{digest}')}-{digest}{suffix}"
    path.write_bytes(content)
    copy: Any = bpy.data.images.load(str(path), check_existing=True)
    copy.colorspace_settings.name = image.colorspace_settings.name
    copy.alpha_mode = image.alpha_mode
    return copy
