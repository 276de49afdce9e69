"""What is read from the formats that Blender imports."""

import base64
import json
import os
import signal
import sys
from dataclasses import replace

import DracoPy
import numpy as np
import pytest
from PIL import Image
from scenes import create_coloured_model, create_material, create_textured_material, get_world_positions, select_objects
from scipy.spatial import KDTree
from shapes import create_blob

from morphwright.addon.files import import_process
from morphwright.addon.files.meshes import read_mesh, up_axis, write_mesh
from morphwright.addon.files.source_files import read_materials
from morphwright.core.errors import InputError
from morphwright.core.geometry.colour import to_linear, to_srgb
from morphwright.core.notices import collect_notices

RED = (200, 40, 40)
TRIANGLE_OBJ = "mtllib skin.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nusemtl skin\nf 1/1 2/2 3/3\n"


def add_cube(bpy, x=0, collection=None):
    bpy.ops.mesh.primitive_cube_add(size=1, location=(x, 0, 0))
    obj = bpy.context.object
    if collection:
        bpy.context.scene.collection.objects.unlink(obj)
        collection.objects.link(obj)
    return obj


def add_collection(bpy, **properties):
    collection = bpy.data.collections.new("Collection")
    bpy.context.scene.collection.children.link(collection)
    for name, value in properties.items():
        setattr(collection, name, value)
    return collection


def save_blend(bpy, path, **options):
    bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True, **options)
    return path


def list_cube_positions(mesh):
    return sorted(mesh.vertices.reshape(-1, 8, 3).mean(axis=1)[:, 0].round().tolist())


def list_srgb_colours(mesh):
    return sorted(set(map(tuple, (255 * to_srgb(mesh.colours)).round().astype(int).tolist())))


def write_texture(path, colour=RED):
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (2, 2), colour).save(path)
    return path


def link_texture(bpy, material, path, input_name="Base Color"):
    tree = material.node_tree
    node = tree.nodes.new("ShaderNodeTexImage")
    node.image = bpy.data.images.load(str(path))
    tree.links.new(node.outputs["Color"], tree.nodes["Principled BSDF"].inputs[input_name])
    return node


def test_blend_is_read_as_it_renders(blender, tmp_path):
    layer_collections = blender.context.view_layer.layer_collection.children
    add_cube(blender, 1).hide_viewport = True
    add_cube(blender, 2).hide_set(True)
    collection = add_collection(blender)
    add_cube(blender, 3, collection)
    collection.hide_viewport = True
    add_cube(blender, 4, add_collection(blender))
    layer_collections[-1].hide_viewport = True
    array = add_cube(blender, 5).modifiers.new("", "ARRAY")
    array.show_viewport = False
    add_cube(blender, 7).modifiers.new("", "ARRAY").show_render = False
    instanced = blender.data.collections.new("Instanced")
    add_cube(blender, 9, instanced).hide_viewport = True
    add_cube(blender, -1, instanced).hide_render = True
    blender.ops.object.collection_instance_add(collection="Instanced")

    add_cube(blender, -2).hide_render = True
    add_cube(blender, -3, add_collection(blender, hide_render=True))
    add_cube(blender, -4, add_collection(blender))
    layer_collections[-1].exclude = True
    add_cube(blender, -5).is_shadow_catcher = True
    blender.context.object.name = "Ground"
    blender.ops.curve.primitive_bezier_circle_add()
    blender.ops.mesh.primitive_circle_add()
    path = save_blend(blender, tmp_path / "a.blend")
    with collect_notices() as notices:
        mesh = read_mesh(path)
    assert list_cube_positions(mesh) == [1, 2, 3, 4, 5, 6, 7, 9]
    assert list(notices) == [f"{path}: set aside Ground, a shadow catcher"]

    from morphwright.addon.scene.read import object_to_mesh
    from morphwright.addon.workflows.sources import MeshSource

    # Baking and rig transfer rely on the imported objects having the vertex order of the mesh.
    with MeshSource("a", path=path).open_objects() as source:
        assert np.array_equal(object_to_mesh(source.objects).vertices, mesh.vertices)


def test_panel_sets_aside_floors_and_objects_that_do_not_render(addon):
    from morphwright.addon.ui.common.example_sources import get_example_source

    first = add_cube(addon, 0)
    second = add_cube(addon, 2)
    add_cube(addon, 1).parent = first
    add_cube(addon, -1, add_collection(addon, hide_render=True)).parent = first
    catcher = add_cube(addon, -2)
    catcher.parent = first
    catcher.is_shadow_catcher = True
    addon.ops.mesh.primitive_plane_add(size=30, location=(0, 0, -0.5))
    select_objects(addon, addon.context.object, first, second)
    addon.ops.morphwright.add_selected()
    examples = addon.context.scene.morphwright.examples
    assert [item.object for item in examples] == [first, second]
    assert list_cube_positions(get_example_source(examples[0]).load_mesh()) == [0, 1]


@pytest.mark.parametrize("collection_name", ["objects", "collections", "meshes", "materials"])
def test_missing_linked_library_is_named(blender, tmp_path, collection_name):
    add_cube(blender, 0, add_collection(blender)).data.materials.append(create_material(blender, "Red", (1, 0, 0)))
    library_path = save_blend(blender, tmp_path / "library.blend")
    blender.ops.wm.read_homefile(use_empty=True)
    with blender.data.libraries.load(str(library_path), link=True) as (source, target):
        setattr(target, collection_name, getattr(source, collection_name))
    (datablock,) = getattr(target, collection_name)
    add_cube(blender, 2)
    obj = add_cube(blender, 4)
    match collection_name:
        case "objects":
            blender.context.scene.collection.objects.link(datablock)
        case "collections":
            blender.context.scene.collection.children.link(datablock)
        case "meshes":
            obj.data = datablock
        case "materials":
            obj.data.materials.append(datablock)
    path = save_blend(blender, tmp_path / "a.blend")
    assert len(read_mesh(path).vertices) == (24 if collection_name in ("objects", "collections") else 16)
    library_path.unlink()
    with pytest.raises(InputError, match=r"a\.blend: the linked library .*library\.blend is missing"):
        read_mesh(path)


@pytest.mark.parametrize("suffix", [".blend", ".gltf", ".fbx", ".usda", ".obj"])
def test_missing_colour_texture_is_named(blender, tmp_path, suffix):
    material = create_material(blender, "Skin", (1, 1, 1))
    add_cube(blender).data.materials.append(material)
    link_texture(blender, material, write_texture(tmp_path / "maps/skin.png"))
    link_texture(blender, material, write_texture(tmp_path / "maps/rough.png"), "Roughness")
    path = tmp_path / f"a{suffix}"
    operator, options = {
        ".blend": (blender.ops.wm.save_as_mainfile, {"copy": True}),
        ".gltf": (blender.ops.export_scene.gltf, {"export_format": "GLTF_SEPARATE", "export_keep_originals": True}),
        ".fbx": (blender.ops.export_scene.fbx, {}),
        ".usda": (blender.ops.wm.usd_export, {"export_textures_mode": "KEEP"}),
        ".obj": (blender.ops.wm.obj_export, {}),
    }[suffix]
    operator(filepath=str(path), **options)
    (tmp_path / "maps/rough.png").unlink()
    assert list_srgb_colours(read_mesh(path)) == [RED]
    (tmp_path / "maps").rename(tmp_path / "Textures")
    assert list_srgb_colours(read_mesh(path)) == [RED]
    (tmp_path / "Textures/skin.png").unlink()
    with pytest.raises(InputError, match=rf"a\{suffix}: the texture .*skin\.png is missing"):
        read_mesh(path)
    assert read_mesh(path, needs_colours=False).colours is None


def test_missing_material_library_is_named_only_if_it_gives_the_colours(tmp_path):
    path = tmp_path / "a.obj"
    path.write_text(TRIANGLE_OBJ)
    with pytest.raises(InputError, match=r"a\.obj: the material library skin\.mtl is missing"):
        read_mesh(path)
    for text in (
        TRIANGLE_OBJ.replace("usemtl skin\n", ""),
        TRIANGLE_OBJ.replace("usemtl skin", "usemtl None"),
        TRIANGLE_OBJ.replace(" 0\nv", " 0 1 0 0\nv", 3),
    ):
        path.write_text(text)
        assert len(read_mesh(path).faces) == 1
    path.write_text(TRIANGLE_OBJ.replace("skin.mtl", "C:\\scans\\Skin.MTL"))
    (tmp_path / "skin.mtl").write_text("newmtl skin\nKd 1 0 0\n")
    assert list_srgb_colours(read_mesh(path)) == [(255, 0, 0)]


def test_missing_gltf_buffer_and_usd_reference_are_named(blender, tmp_path):
    write_mesh(tmp_path / "a.gltf", create_blob(1, 50))
    (tmp_path / "a.bin").unlink()
    with pytest.raises(InputError, match=r"a\.gltf: the buffer file a\.bin is missing"):
        read_mesh(tmp_path / "a.gltf")
    (tmp_path / "a.usda").write_text('#usda 1.0\ndef Cube "a" {}\ndef "b" (references = @hat.usda@) {}\n')
    with pytest.raises(InputError, match=r"a\.usda: the referenced file .*hat\.usda is missing"):
        read_mesh(tmp_path / "a.usda")


def test_udim_texture_in_a_node_group_is_sampled(blender, tmp_path):
    from morphwright.addon.scene.read import object_to_mesh

    material = create_material(blender, "Skin", (1, 1, 1))
    group = blender.data.node_groups.new("Group", "ShaderNodeTree")
    group.interface.new_socket("Colour", in_out="OUTPUT", socket_type="NodeSocketColor")
    texture = group.nodes.new("ShaderNodeTexImage")
    group.links.new(texture.outputs["Color"], group.nodes.new("NodeGroupOutput").inputs[0])
    node = material.node_tree.nodes.new("ShaderNodeGroup")
    node.node_tree = group
    material.node_tree.links.new(node.outputs[0], material.node_tree.nodes["Principled BSDF"].inputs["Base Color"])
    write_texture(tmp_path / "skin.1002.png", (0, 0, 255))
    blender.ops.image.open(filepath=str(write_texture(tmp_path / "skin.1001.png")), use_udim_detecting=True)
    (texture.image,) = blender.data.images
    objects = [add_cube(blender, x) for x in (0, 2)]
    for obj in objects:
        obj.data.materials.append(material)
    for item in objects[1].data.uv_layers[0].uv:
        item.vector.x += 1
    for is_packed in (False, True):
        assert [list_srgb_colours(object_to_mesh(obj)) for obj in objects] == [[RED], [(0, 0, 255)]], is_packed
        texture.image.pack()
        (tmp_path / "skin.1002.png").unlink(missing_ok=True)
    assert len(blender.data.images) == 1


def test_working_colour_space_is_honoured(blender, tmp_path):
    from mathutils import Color

    from morphwright.addon.scene.read import object_to_mesh

    blender.ops.wm.set_working_color_space(working_space="ACEScg")
    red = Color(np.divide(RED, 255)).from_srgb_to_scene_linear()
    objects = [add_cube(blender, x) for x in range(4)]
    objects[0].data.materials.append(create_material(blender, "Plain", red))
    objects[1].data.materials.append(create_textured_material(blender, "Texture", np.tile(RED, (2, 2, 1)) / 255))
    objects[2].data.color_attributes.new("Colour", "FLOAT_COLOR", "POINT").data.foreach_set("color", [*red, 1] * 8)
    byte_attribute = objects[3].data.color_attributes.new("Colour", "BYTE_COLOR", "POINT")
    byte_attribute.data.foreach_set("color_srgb", [*np.divide(RED, 255), 1] * 8)
    assert list_srgb_colours(object_to_mesh(objects)) == [RED]
    assert list_srgb_colours(read_mesh(save_blend(blender, tmp_path / "a.blend"))) == [RED]


def test_new_objects_and_exports_keep_their_colours_in_any_working_space(blender, tmp_path):
    from morphwright.addon.scene.models import model_to_object
    from morphwright.addon.scene.read import object_to_mesh

    blender.ops.wm.set_working_color_space(working_space="ACEScg")
    model = create_coloured_model()
    obj = model_to_object(model, "Model")
    obj.data.shape_keys.key_blocks["Mode 1"].value = 1
    assert np.allclose(object_to_mesh(obj).vertex_colours, model.instance([1]).vertex_colours, atol=2e-3)
    mesh = replace(model.mean, colours=np.tile(to_linear(np.divide(RED, 255)), (len(model.mean.vertices), 1)))
    for suffix in (".glb", ".obj", ".blend"):
        write_mesh(tmp_path / f"a{suffix}", mesh)
        assert list_srgb_colours(read_mesh(tmp_path / f"a{suffix}")) == [RED], suffix


def test_commands_set_aside_the_floor_and_keep_the_shape_keys_of_the_subject(blender, run_cli, tmp_path):
    blender.ops.mesh.primitive_plane_add(size=30, location=(0, 0, -1))
    blender.ops.mesh.primitive_ico_sphere_add(subdivisions=2)
    obj = blender.context.object
    obj.shape_key_add(name="Basis")
    obj.shape_key_add(name="Smile").value = 0
    paths = [save_blend(blender, tmp_path / "a.blend")]
    obj.scale.x = 1.2
    paths.append(save_blend(blender, tmp_path / "b.blend"))
    run_cli("warp", *paths, "-o", tmp_path / "warped")
    assert np.allclose(read_mesh(tmp_path / "warped/b.ply").vertices, get_world_positions(obj), atol=1e-6)
    run_cli("build", *paths, "-o", tmp_path / "model.blend")
    blender.ops.wm.open_mainfile(filepath=str(tmp_path / "model.blend"))
    assert len(blender.context.active_object.data.vertices) == 42
    assert "Smile" in blender.context.active_object.data.shape_keys.key_blocks


def test_missing_texture_stops_only_the_commands_that_need_it(blender, run_cli, run_expecting_error, tmp_path):
    blender.ops.mesh.primitive_ico_sphere_add(subdivisions=2)
    write_mesh(tmp_path / "plain.ply", read_mesh(save_blend(blender, tmp_path / "plain.blend")))
    material = create_material(blender, "Skin", (1, 1, 1))
    blender.context.object.data.materials.append(material)
    link_texture(blender, material, write_texture(tmp_path / "skin.png"))
    path = save_blend(blender, tmp_path / "a.blend")
    (tmp_path / "skin.png").unlink()
    run_cli("warp", tmp_path / "plain.ply", path, "-o", tmp_path / "warped")
    build_arguments = ("build", tmp_path / "plain.ply", path, "-o", tmp_path / "model.npz")
    assert "skin.png is missing" in run_expecting_error(*build_arguments)
    assert "skin.png is missing" in run_expecting_error("render", path, "-o", tmp_path / "a.png")
    run_cli(*build_arguments, "--colour-weight", 0)


def test_materials_keep_the_names_of_the_file_if_the_open_file_has_them_too(blender, tmp_path):
    add_cube(blender).data.materials.append(create_material(blender, "Skin", (1, 0, 0)))
    path = save_blend(blender, tmp_path / "a.blend")
    assert read_mesh(path).polygons.materials == ("Skin",) == tuple(read_materials(path))


def format_ascii_fbx(axes, unit_centimetres):
    names = ("UpAxis", "UpAxisSign", "FrontAxis", "FrontAxisSign", "CoordAxis", "CoordAxisSign")
    properties = "".join(
        f'P: "{name}", "int", "Integer", "",{value}\n' for name, value in zip(names, axes, strict=True)
    )
    return f"""; FBX 7.5.0 project file
FBXHeaderExtension:  {{
FBXVersion: 7500
}}
GlobalSettings:  {{
Properties70:  {{
{properties}P: "UnitScaleFactor", "double", "Number", "",{unit_centimetres}
}}
}}
Objects:  {{
Geometry: 1, "Geometry::", "Mesh" {{
Vertices: *9 {{ a: 100,0,0,0,200,0,0,0,300 }}
PolygonVertexIndex: *3 {{ a: 0,1,-3 }}
}}
Model: 2, "Model::triangle", "Mesh" {{
}}
}}
Connections:  {{
C: "OO",2,0
C: "OO",1,2
}}
"""


@pytest.mark.parametrize(
    ("axes", "up"),
    [((1, 1, 2, 1, 0, 1), "Y"), ((2, 1, 1, -1, 0, 1), "Z"), ((2, 1, 1, 1, 0, -1), "Z")],
)
def test_ascii_fbx_keeps_its_axes_and_is_read_in_metres(tmp_path, axes, up):
    path = tmp_path / "a.fbx"
    path.write_text(format_ascii_fbx(axes, 1))
    assert np.allclose(read_mesh(path).vertices, np.diag([1, 2, 3]), atol=1e-6)
    assert up_axis(path) == up


@pytest.mark.parametrize(("metadata", "scale"), [("metersPerUnit = 0.01", 1), ("metersPerUnit = 1", 100), ("", 100)])
def test_usd_is_read_in_metres_if_it_declares_a_unit(tmp_path, metadata, scale):
    (tmp_path / "a.usda").write_text(
        f'#usda 1.0\n(\n{metadata}\n)\ndef Mesh "a" {{\nint[] faceVertexCounts = [3]\n'
        "int[] faceVertexIndices = [0, 1, 2]\npoint3f[] points = [(100, 0, 0), (0, 200, 0), (0, 0, 300)]\n}\n"
    )
    assert np.allclose(read_mesh(tmp_path / "a.usda").vertices, scale * np.diag([1, 2, 3]), atol=1e-4)


def test_draco_gltf_is_decoded(tmp_path):
    blob = create_blob(1, 100)
    colours = np.tile(np.array([255, 0, 0], np.uint8), (len(blob.vertices), 1))
    data = DracoPy.encode(blob.vertices, blob.faces, quantization_bits=16, colors=colours)
    unique_ids = {item["attribute_type"]: item["unique_id"] for item in DracoPy.decode(data).attributes}
    compression = {"bufferView": 0, "attributes": {"POSITION": unique_ids[0], "COLOR_0": unique_ids[2]}}
    primitive = {"attributes": {"POSITION": 0, "COLOR_0": 1}, "indices": 2}
    document = {
        "asset": {"version": "2.0"},
        "extensionsUsed": ["KHR_draco_mesh_compression"],
        "extensionsRequired": ["KHR_draco_mesh_compression"],
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{**primitive, "extensions": {"KHR_draco_mesh_compression": compression}}]}],
        "accessors": [
            {"componentType": 5126, "count": len(colours), "type": "VEC3"},
            {"componentType": 5121, "count": len(colours), "type": "VEC3", "normalized": True},
            {"componentType": 5123, "count": blob.faces.size, "type": "SCALAR"},
        ],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "buffers": [{"byteLength": len(data), "uri": f"data:;base64,{base64.b64encode(data).decode()}"}],
    }
    (tmp_path / "a.gltf").write_text(json.dumps(document))
    mesh = read_mesh(tmp_path / "a.gltf")
    assert KDTree(blob.polygon_centres).query(mesh.polygon_centres)[0].max() < 1e-3
    assert len(mesh.faces) == len(blob.faces)
    assert list_srgb_colours(mesh) == [(255, 0, 0)]


def write_blend_with_vertex_index(bpy, path, index):
    """Write a cube of which one corner has the vertex `index`. Blender does not validate the meshes that it loads."""
    data = add_cube(bpy).data
    corner_vertices = np.array([loop.vertex_index for loop in data.loops], np.int32)
    contents = save_blend(bpy, path, compress=False).read_bytes()
    assert contents.count(corner_vertices.tobytes()) == 1
    path.write_bytes(contents.replace(corner_vertices.tobytes(), np.int32([index, *corner_vertices[1:]]).tobytes()))
    bpy.ops.wm.read_homefile(use_empty=True)


@pytest.mark.parametrize("index", [8, -1, 2**31 - 1])
def test_blend_with_an_invalid_index_is_rejected_by_every_reader(blender, run_expecting_error, capfd, tmp_path, index):
    path = tmp_path / "a.blend"
    write_blend_with_vertex_index(blender, path, index)
    capfd.readouterr()
    for command in ("info {}", "export {} -o {}.glb", "render {} -o {}.png", "levels {} -o {}.levels"):
        assert "corrupt" in run_expecting_error(*(word.format(path) for word in command.split()))
    with pytest.raises(InputError, match="corrupt"):
        read_materials(path)


@pytest.mark.skipif(sys.platform == "win32", reason="uses a POSIX signal")
def test_crash_is_blamed_on_the_file_only_in_a_new_process(tmp_path, monkeypatch):
    path = tmp_path / "a.obj"
    path.write_text(TRIANGLE_OBJ.replace("usemtl skin\n", ""))
    read_mesh(path)
    start_call = import_process.Worker.start_call
    remaining_crashes = [signal.SIGABRT] * 3

    def abort_and_start_call(worker, function, **arguments):
        if "path" in arguments and remaining_crashes:
            os.kill(worker._process.pid, remaining_crashes.pop())
        start_call(worker, function, **arguments)

    monkeypatch.setattr(import_process.Worker, "start_call", abort_and_start_call)
    with pytest.raises(InputError, match=r"a\.obj: is truncated or corrupt: Blender crashed"):
        read_mesh(path)
    monkeypatch.undo()
    assert len(read_mesh(path).faces) == 1
