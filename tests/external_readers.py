"""Reading written meshes with other projects' code: trimesh, pygltflib, OpenUSD, ufbx and Blender itself."""

import io
import zipfile
from dataclasses import dataclass, field

import numpy as np
import pygltflib
import trimesh
from PIL import Image

Y_TO_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
"""For row vectors."""


@dataclass
class FileContents:
    """What a reader finds. `vertices` (N, 3) are in metres and Z up, if the format declares its unit and up axis.

    `uvs` (N, 2) belong to `vertices`. `textures` holds the (H, W, 3) uint8 pixels of the colour textures.
    """

    vertices: np.ndarray
    uvs: np.ndarray | None = None
    textures: list = field(default_factory=list)
    bone_count: int = 0
    key_names: list = field(default_factory=list)
    action_count: int = 0


def read_externally(bpy, path):
    """Return the `FileContents` of `path`. This may replace Blender's open file."""
    if path.suffix in (".blend", ".fbx"):
        return _read_with_blender(bpy, path)
    if path.suffix.startswith(".usd"):
        bpy.utils.expose_bundled_modules()
        return _read_with_openusd(path)
    return _read_with_trimesh(path)


def _decode_image(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))


def _read_with_trimesh(path):
    scene = trimesh.load_scene(path, process=False)
    gltf = pygltflib.GLTF2().load(path) if path.suffix in (".glb", ".gltf") else None
    # trimesh applies all node transforms, but glTF ignores that of a skinned mesh.
    skinned_nodes = [node.name for node in gltf.nodes if node.skin is not None] if gltf else []
    parts = [
        (scene.geometry[scene.graph[node][1]], np.eye(4) if node in skinned_nodes else scene.graph[node][0])
        for node in scene.graph.nodes_geometry
    ]
    contents = FileContents(np.vstack([trimesh.transform_points(mesh.vertices, matrix) for mesh, matrix in parts]))
    if all(getattr(mesh.visual, "uv", None) is not None for mesh, _ in parts):
        contents.uvs = np.vstack([mesh.visual.uv for mesh, _ in parts])
    materials = [getattr(mesh.visual, "material", None) for mesh, _ in parts]
    images = [getattr(item, "baseColorTexture", None) or getattr(item, "image", None) for item in materials]
    # trimesh gives a material without a texture a placeholder of 2 by 2 pixels.
    contents.textures = [np.asarray(image.convert("RGB")) for image in images if image and image.width > 2]
    if gltf:
        contents.vertices = contents.vertices @ Y_TO_Z_UP
        contents.bone_count = sum(len(skin.joints) for skin in gltf.skins)
        contents.key_names = [name for mesh in gltf.meshes for name in mesh.extras.get("targetNames", [])]
        contents.action_count = len(gltf.animations)
    return contents


def _read_with_openusd(path):
    from pxr import Usd, UsdGeom, UsdShade, UsdSkel

    stage = Usd.Stage.Open(str(path))
    prims = list(stage.Traverse())
    vertices = []
    uvs = []
    for mesh in (UsdGeom.Mesh(prim) for prim in prims if prim.IsA(UsdGeom.Mesh)):
        matrix = np.array(mesh.ComputeLocalToWorldTransform(Usd.TimeCode.EarliestTime()))
        points = np.array(mesh.GetPointsAttr().Get(), float) @ matrix[:3, :3] + matrix[3, :3]
        vertices.append(points[np.array(mesh.GetFaceVertexIndicesAttr().Get())])
        if primvar := UsdGeom.PrimvarsAPI(mesh).GetPrimvar("st"):
            uvs.append(np.array(primvar.ComputeFlattened(Usd.TimeCode.EarliestTime())))
    rotation = Y_TO_Z_UP if UsdGeom.GetStageUpAxis(stage) == "Y" else np.eye(3)
    contents = FileContents(np.vstack(vertices) @ rotation * UsdGeom.GetStageMetersPerUnit(stage))
    contents.uvs = np.vstack(uvs) if uvs else None
    for shader in (UsdShade.Shader(prim) for prim in prims if prim.IsA(UsdShade.Shader)):
        source = shader.GetInput("diffuseColor") and shader.GetInput("diffuseColor").GetConnectedSource()
        if source and (file_input := source[0].GetInput("file")):
            name = file_input.Get().path.removeprefix("./")
            is_archive = path.suffix == ".usdz"
            content = zipfile.ZipFile(path).read(name) if is_archive else (path.parent / name).read_bytes()
            contents.textures.append(_decode_image(content))
    skeletons = [UsdSkel.Skeleton(prim) for prim in prims if prim.IsA(UsdSkel.Skeleton)]
    # Blender gives blend shapes without a rig a skeleton with the placeholder "joint1".
    contents.bone_count = sum(joint != "joint1" for item in skeletons for joint in item.GetJointsAttr().Get())
    contents.key_names = [prim.GetName() for prim in prims if prim.IsA(UsdSkel.BlendShape)]
    animations = [UsdSkel.Animation(prim) for prim in prims if prim.IsA(UsdSkel.Animation)]
    contents.action_count = sum(item.GetRotationsAttr().GetNumTimeSamples() > 1 for item in animations)
    return contents


def _read_with_blender(bpy, path):
    """The FBX importer is the ufbx library, which shares no code with the exporter."""
    if path.suffix == ".blend":
        bpy.ops.wm.open_mainfile(filepath=str(path), use_scripts=False)
    else:
        bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        bpy.ops.wm.fbx_import(filepath=str(path))
    objects = [obj for obj in bpy.context.scene.objects if obj.type == "MESH"]
    vertices = []
    for obj in objects:
        matrix = np.array(obj.matrix_world, float)
        points = np.array([obj.data.vertices[loop.vertex_index].co for loop in obj.data.loops], float)
        vertices.append(points @ matrix[:3, :3].T + matrix[:3, 3])
    contents = FileContents(np.vstack(vertices) * bpy.context.scene.unit_settings.scale_length)
    if objects[0].data.uv_layers:
        contents.uvs = np.array([item.vector for obj in objects for item in obj.data.uv_layers[0].uv])
    for image in bpy.data.images:
        # Only packed images count: the file must be self-contained.
        contents.textures += [_decode_image(packed.packed_file.data) for packed in image.packed_files]
    armatures = {obj.find_armature() for obj in objects if obj.vertex_groups} - {None}
    contents.bone_count = sum(bone.use_deform for armature in armatures for bone in armature.data.bones)
    contents.key_names = objects[0].data.shape_keys.key_blocks.keys()[1:] if objects[0].data.shape_keys else []
    contents.action_count = len(bpy.data.actions)
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    return contents
