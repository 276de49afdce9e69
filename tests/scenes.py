"""Small Blender scenes and models for the tests of the add-on."""

from dataclasses import replace

import numpy as np
from shapes import compute_blob_points, create_blob

from morphwright.core.arrays import normalise_vectors
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model


def get_world_positions(obj):
    """Return the (V, 3) world positions of the vertices of `obj`, as Blender evaluates them."""
    import bpy

    evaluated = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
    return np.array([evaluated.matrix_world @ vertex.co for vertex in evaluated.data.vertices])


def get_evaluated_colours(obj):
    """Return the (N, 3) colour attribute of `obj`, as Blender evaluates it."""
    import bpy

    data = obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    return np.array([item.color[:3] for item in data.color_attributes["Colour"].data])


def list_datablock_names(bpy):
    collection_names = (
        "objects",
        "meshes",
        "materials",
        "images",
        "scenes",
        "texts",
        "collections",
        "node_groups",
        "libraries",
    )
    return {name: sorted(getattr(bpy.data, name).keys()) for name in collection_names}


def select_objects(bpy, *objects):
    """Select `objects`, and make the last one active."""
    for obj in bpy.context.scene.objects:
        obj.select_set(obj in objects)
    bpy.context.view_layer.objects.active = objects[-1]


def create_material(bpy, name, colour):
    material = bpy.data.materials.new(name)
    material.node_tree.nodes["Principled BSDF"].inputs["Base Color"].default_value = (*colour, 1)
    return material


def create_textured_material(bpy, name, pixels):
    """Return a material whose colour is a texture of (H, W, 3) sRGB `pixels`, bottom row first."""
    image = bpy.data.images.new(name, pixels.shape[1], pixels.shape[0])
    image.pixels = np.dstack([pixels, np.ones(pixels.shape[:2])]).ravel().tolist()
    image.pack()
    material = create_material(bpy, name, (1, 1, 1))
    tree = material.node_tree
    node = tree.nodes.new("ShaderNodeTexImage")
    node.image = image
    tree.links.new(node.outputs["Color"], tree.nodes["Principled BSDF"].inputs["Base Color"])
    return material


def create_cube(bpy):
    """Return a cube of quads with UVs, a red top, blue sides, a sharp edge, a seam and a crease."""
    bpy.ops.mesh.primitive_cube_add()
    obj = bpy.context.active_object
    for name, colour in (("Blue", (0, 0, 1)), ("Red", (1, 0, 0))):
        obj.data.materials.append(create_material(bpy, name, colour))
    obj.data.materials[1].node_tree.nodes["Principled BSDF"].inputs["Metallic"].default_value = 0.75
    for polygon in obj.data.polygons:
        polygon.material_index = polygon.normal.z > 0.5
    obj.data.edges[3].use_edge_sharp = True
    obj.data.edges[5].use_seam = True
    obj.data.attributes.new("crease_edge", "FLOAT", "EDGE").data[7].value = 0.5
    return obj


def create_quad_blob(bpy, seed, segments=24, location=(0, 0, 0)):
    """Return the blob for `seed`, with the quad topology of a UV sphere."""
    bpy.ops.mesh.primitive_uv_sphere_add(segments=segments, ring_count=segments * 3 // 4, location=location)
    obj = bpy.context.active_object
    obj.name = f"blob{seed}"
    directions = normalise_vectors(np.array([vertex.co for vertex in obj.data.vertices]))
    obj.data.vertices.foreach_set("co", compute_blob_points(directions, seed).ravel())
    obj.data.update()
    return obj


def create_rigged_blob(bpy):
    """Return blob 0, fully weighted to one bone, with a shape key Tall that scales Z by 1.5."""
    obj = create_quad_blob(bpy, 0, 28)
    rest_positions = get_world_positions(obj)
    bpy.ops.object.armature_add()
    obj.parent = bpy.context.active_object
    obj.modifiers.new("", "ARMATURE").object = obj.parent
    obj.vertex_groups.new(name="Bone").add(list(range(len(rest_positions))), 1, "REPLACE")
    obj.shape_key_add()
    key = obj.shape_key_add(name="Tall")
    key.value = 0
    key.data.foreach_set("co", (rest_positions * [1, 1, 1.5]).ravel())
    return obj


def create_model_from_mesh(mesh, example_count=4):
    """Return a model of `example_count` copies of `mesh`, with randomly scaled axes and brightness."""
    rng = np.random.default_rng(0)
    examples = [
        Example(f"e{index}", mesh.vertices * rng.uniform(0.7, 1.3, 3), mesh.colours * rng.uniform(0.5, 1))
        for index in range(example_count)
    ]
    return compute_pca_model(mesh, examples)


def create_coloured_model(vertex_count=300, example_count=4):
    meshes = [create_blob(seed, vertex_count) for seed in range(example_count)]
    meshes = [replace(mesh, colours=0.5 + 0.3 * np.sin(mesh.vertices + seed)) for seed, mesh in enumerate(meshes)]
    return compute_pca_model(meshes[0], [Example(mesh.name, mesh.vertices, mesh.colours) for mesh in meshes])
