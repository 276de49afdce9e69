"""Adding the result of a photo fit to the scene: a textured mesh and its camera."""

from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...core.arrays import Array
from ...core.baking.sampling import encode_texture
from ...core.geometry.colour_atlas import build_colour_atlas
from ...core.sketch.photo import PhotoFit
from ..scene.arrays import set_attribute, transform_points
from ..scene.materials import COLOUR_ATTRIBUTE, add_colour_attribute_node, ensure_colour_socket
from ..scene.packed_images import create_packed_image
from ..scene.write import create_object, mesh_to_object, set_mesh_to_world

_UV_MAP_NAME = "Photo"
# A polygon is textured if the photo has at least this weight in the colour of each corner.
_MIN_TEXTURED_WEIGHT = 0.5


def add_photo_fit(fit: PhotoFit, photo: Any, matrix: Array, name: str) -> tuple[Any, Any]:
    """Return a new mesh object, and a camera with the image `photo` as its background.

    The 4 x 4 `matrix` maps the model's frame to the world frame.
    """
    obj = mesh_to_object(fit.mesh, name, recolour=True)
    set_mesh_to_world(obj, matrix)
    set_attribute(obj.data, _UV_MAP_NAME, "FLOAT2", "CORNER", _compute_photo_uvs(fit))
    texture = create_packed_image(f"{name} unlit", encode_texture(fit.texture))
    for material in obj.data.materials:
        _add_photo_texture(material, texture)
    return obj, _add_camera(fit, photo, matrix, f"{name} camera")


def assign_photo_materials(obj: Any, fit: PhotoFit) -> None:
    """Replace the colours of `obj` with two plain textures, which every exporter can store.

    The polygons that the photo shows get `fit.texture`, and the others an atlas of their vertex colours.
    """
    data = obj.data
    mesh = fit.mesh
    polygons = mesh.polygons
    assert mesh.colours is not None
    corner_colours = mesh.colours if mesh.has_corner_colours else mesh.colours[polygons.corner_vertices]
    atlas, atlas_uvs = build_colour_atlas(polygons, corner_colours)
    is_hidden_corner = mesh.vertex_data["seen"][polygons.corner_vertices] < _MIN_TEXTURED_WEIGHT
    is_hidden = np.bincount(polygons.corner_polygon_indices, is_hidden_corner) > 0
    uvs = np.where(is_hidden[polygons.corner_polygon_indices, None], atlas_uvs, _compute_photo_uvs(fit))
    # Game engines use the first UV map, and OBJ stores only the active one.
    while data.uv_layers:
        data.uv_layers.remove(data.uv_layers[0])
    set_attribute(data, _UV_MAP_NAME, "FLOAT2", "CORNER", uvs)
    for name, values in polygons.corner_data.items():
        if name != _UV_MAP_NAME and values.shape[1:] == (2,):
            set_attribute(data, name, "FLOAT2", "CORNER", values)
    data.uv_layers.active = data.uv_layers[_UV_MAP_NAME]
    # Some viewers would multiply the textures by the vertex colours.
    data.attributes.remove(data.attributes[COLOUR_ATTRIBUTE])
    data.materials.clear()
    for name, pixels in (("Photo", fit.texture), ("Occluded", atlas)):
        material = bpy.data.materials.new(name)
        socket = ensure_colour_socket(material)
        texture_node = _add_texture_node(socket.id_data, create_packed_image(name, encode_texture(pixels)))
        socket.id_data.links.new(texture_node.outputs[0], socket)
        data.materials.append(material)
    set_attribute(data, "material_index", "INT", "FACE", is_hidden.astype(int))


def _compute_photo_uvs(fit: PhotoFit) -> Array:
    """Return the (C, 2) position in the photo of each corner."""
    pixel_positions = fit.camera.project_points(fit.mesh.vertices)[:, :2]
    uvs = pixel_positions / fit.camera.image_shape[::-1] * [1, -1] + [0, 1]
    return uvs[fit.mesh.polygons.corner_vertices]


def _add_texture_node(tree: Any, texture: Any) -> Any:
    """Return a new node of `tree` that shows `texture` on the photo's UV map."""
    uv_node = tree.nodes.new("ShaderNodeUVMap")
    uv_node.uv_map = _UV_MAP_NAME
    texture_node = tree.nodes.new("ShaderNodeTexImage")
    texture_node.image = texture
    texture_node.extension = "EXTEND"
    tree.links.new(uv_node.outputs[0], texture_node.inputs[0])
    return texture_node


def _add_photo_texture(material: Any, texture: Any) -> None:
    """Mix `texture`, which is more detailed, over the vertex colours where the surface is visible in the photo."""
    socket = ensure_colour_socket(material)
    tree = socket.id_data
    texture_node = _add_texture_node(tree, texture)
    visibility_node = tree.nodes.new("ShaderNodeAttribute")
    visibility_node.attribute_name = "seen"
    mix_node = tree.nodes.new("ShaderNodeMixRGB")
    colour_node = socket.links[0].from_node if socket.links else add_colour_attribute_node(socket, COLOUR_ATTRIBUTE)

    x, y = socket.node.location
    mix_node.location = x - 200, y
    visibility_node.location = x - 420, y + 250
    colour_node.location = x - 420, y + 50
    texture_node.location = x - 520, y - 100
    texture_node.inputs[0].links[0].from_node.location = x - 720, y - 200

    tree.links.new(visibility_node.outputs[2], mix_node.inputs[0])
    tree.links.new(colour_node.outputs[0], mix_node.inputs[1])
    tree.links.new(texture_node.outputs[0], mix_node.inputs[2])
    tree.links.new(mix_node.outputs[0], socket)


def _add_camera(fit: PhotoFit, photo: Any, model_to_world: Array, name: str) -> Any:
    camera = fit.camera
    camera_to_model = np.eye(4)
    camera_to_model[:3, :3] = camera.rotation.T
    location = transform_points(model_to_world, camera.target + camera.distance * camera.rotation[2])
    target_distance = float(np.linalg.norm(location - transform_points(model_to_world, camera.target)))
    data = bpy.data.cameras.new(name)
    data.sensor_width = 36
    data.lens = fit.focal_length_mm
    data.clip_start = target_distance / 100
    data.clip_end = target_distance * 100
    data.display_size = target_distance / 10
    data.show_background_images = True
    data.background_images.new().image = photo
    obj = create_object(data)
    obj.location = location
    obj.rotation_euler = Matrix((model_to_world @ camera_to_model).tolist()).to_euler()
    return obj


def set_scene_camera(scene: Any, camera: Any, fit: PhotoFit) -> None:
    """Make `scene` render through `camera` at the photo's resolution."""
    scene.camera = camera
    scene.render.resolution_y, scene.render.resolution_x = fit.camera.image_shape
    scene.render.pixel_aspect_x = 1
    scene.render.pixel_aspect_y = 1
