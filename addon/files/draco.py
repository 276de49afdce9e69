"""Draco decoding for the glTF importer of the bpy module, whose wheel lacks the decoder that Blender ships."""

from importlib import import_module
from typing import Any


def install_draco_decoder() -> None:
    """Make the glTF importer decode with DracoPy."""
    importer: Any = import_module("io_scene_gltf2.blender.imp.mesh")
    importer.decode_primitive = _decode_primitive


def _decode_primitive(gltf: Any, primitive: Any) -> None:
    """Point the accessors of `primitive` to new buffers with its decoded indices and attributes."""
    import DracoPy

    extension = primitive.extensions["KHR_draco_mesh_compression"]
    binary_data = import_module("io_scene_gltf2.io.imp.gltf2_io_binary").BinaryData
    buffer_view_class = import_module("io_scene_gltf2.io.com.gltf2_io").BufferView
    component_type_class = import_module("io_scene_gltf2.io.com.constants").ComponentType
    decoded = DracoPy.decode(bytes(binary_data.get_buffer_view(gltf, extension["bufferView"])))
    arrays = {
        primitive.attributes[name]: decoded.get_attribute_by_unique_id(unique_id)["data"]
        for name, unique_id in extension["attributes"].items()
    }
    if primitive.indices is not None:
        arrays[primitive.indices] = decoded.faces.ravel()
    for accessor_index, values in arrays.items():
        accessor = gltf.data.accessors[accessor_index]
        data = values.astype(component_type_class.to_numpy_dtype(accessor.component_type)).tobytes()
        buffer_index = max(len(gltf.data.buffers), *gltf.buffers) + 1
        gltf.buffers[buffer_index] = data
        accessor.buffer_view = len(gltf.data.buffer_views)
        accessor.count = len(values)
        gltf.data.buffer_views.append(buffer_view_class.from_dict({"buffer": buffer_index, "byteLength": len(data)}))
