"""The point cloud, outside any scene, whose Geometry Nodes compute the helper bones' matrices from the sliders.

It needs one driver per slider. A driver per coordinate of each bone would cost several times as much as the skinning.

With B bones and an identity for the roots, it has N = B + 1 points per block. Each slider, after a constant term, has
three blocks of vectors in the bones' own frames: the head's offset, the direction, and a vector whose length is the
scale. Their weighted sum gives a similarity G per bone. A skin bone takes its inverse. A fit bone takes
X inverse(G of the parent) Y G Z, with the constant changes of frame that the first three blocks also hold.
"""

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array, compute_norms
from ...core.geometry.retargeting import MIN_SCALE
from .arrays import set_array, set_attribute
from .bones import FIT_PREFIX, HELPER_PROPERTY, SKIN_PREFIX, read_parent_indices
from .drivers import add_driver, get_key_source
from .node_trees import add_node
from .skeleton_fit import SkeletonFit, list_scale_constraints
from .stretch_drivers import add_stretch_drivers, remove_stretch_drivers

# On an armature object: its point cloud object, which this reference keeps in the file.
_CLOUD_PROPERTY = "morphwright_joints"


def attach_joint_cloud(rig: Any, fit: SkeletonFit, keys: Sequence[Any]) -> None:
    """Make the helper bones of `rig` follow `keys`. `fit` has a constant change of shape, then one for each key."""
    detach_joint_cloud(rig)
    bones = [rig.data.bones[name] for name in fit.names]
    vectors = _compute_vectors(rig, bones, fit)
    cloud = _create_cloud(f"{rig.name} Joints", bones, vectors.reshape(-1, 3))
    modifier = cloud.modifiers.new("Joints", "NODES")
    modifier.node_group = _create_node_tree(cloud.name, len(bones) + 1, len(keys))
    sockets = [item for item in modifier.node_group.interface.items_tree if item.socket_type == "NodeSocketFloat"]
    for socket, key in zip(sockets, keys, strict=True):
        sources = [get_key_source(key), (key.id_data, key.path_from_id("mute"))]
        add_driver(getattr(modifier.properties.inputs, socket.identifier), "value", "a*(1-b)", sources)
    rig[_CLOUD_PROPERTY] = cloud
    for index, bone in enumerate(bones):
        if fit.roles.takes_limb_scale[index]:
            add_stretch_drivers(rig.pose.bones[bone.name], keys, vectors[:, 1, index], vectors[:, 2, index, 1])
        skin_bones = [child for child in bone.children if child.get(HELPER_PROPERTY) == SKIN_PREFIX]
        for helper in (_get_fit_bone(bone), *skin_bones):
            if HELPER_PROPERTY in helper:
                _constrain_helper(rig.pose.bones[helper.name], cloud, index)


def detach_joint_cloud(rig: Any) -> None:
    """Remove the point cloud of `rig`, if it has one, unless a copy of `rig` uses it too."""
    datablocks = list_joint_datablocks(rig)
    remove_stretch_drivers(rig)
    rig.pop(_CLOUD_PROPERTY, None)
    if datablocks and not datablocks[0].users:
        bpy.data.batch_remove(datablocks)


def list_joint_datablocks(rig: Any) -> list[Any]:
    """Return the point cloud object of `rig`, its data and its node tree, or nothing."""
    cloud = rig.get(_CLOUD_PROPERTY)
    return [cloud, cloud.data, cloud.modifiers[0].node_group] if cloud else []


def _get_fit_bone(bone: Any) -> Any:
    """Return the fit bone of `bone`, or `bone` itself if the user has since added or reparented it."""
    return bone.parent if bone.parent and bone.parent.get(HELPER_PROPERTY) == FIT_PREFIX else bone


def _constrain_helper(helper: Any, cloud: Any, index: int) -> None:
    constraint = next(iter(helper.constraints), None) or helper.constraints.new("GEOMETRY_ATTRIBUTE")
    constraint.target = cloud
    constraint.attribute_name = helper.bone[HELPER_PROPERTY]
    constraint.data_type = "FLOAT4X4"
    constraint.sample_index = index
    constraint.mix_mode = "AFTER_FULL"
    constraint.mix_loc = constraint.mix_rot = constraint.mix_scl = True


def _create_cloud(name: str, bones: list[Any], vectors: Array) -> Any:
    rest_matrices = np.array([*(bone.matrix_local for bone in bones), np.eye(4)])
    helper_matrices = np.array([*(_get_fit_bone(bone).matrix_local for bone in bones), np.eye(4)])
    parents = np.r_[read_parent_indices(bones), -1] % len(rest_matrices)
    parent_matrices = rest_matrices[parents]
    frames = np.linalg.solve(
        np.concatenate([helper_matrices, parent_matrices, rest_matrices]),
        np.concatenate([parent_matrices, rest_matrices, helper_matrices]),
    )
    data: Any = bpy.data.pointclouds.new(name)
    data.resize(len(vectors))
    set_attribute(data, "position", "FLOAT_VECTOR", "POINT", vectors)
    set_attribute(data, "parent", "INT", "POINT", np.resize(parents, len(vectors)))
    # Blender stores matrices by columns.
    frame_values = np.resize(frames.transpose(0, 2, 1), (len(vectors), 4, 4))
    set_array(data.attributes.new("frame", "FLOAT4X4", "POINT").data, "value", frame_values)
    cloud = bpy.data.objects.new(name, data)
    # Appending the rig to another file puts its dependencies in the scene.
    cloud.hide_viewport = cloud.hide_render = True
    return cloud


def _compute_vectors(rig: Any, bones: list[Any], fit: SkeletonFit) -> Array:
    """Return the (K, 3, N, 3) blocks of vectors."""
    axes = np.array([bone.matrix_local.to_3x3() for bone in bones])
    heads, tails = np.einsum("kbei,bij->ekbj", fit.endpoint_offsets, axes)
    stretches = (tails - heads) / compute_norms(fit.endpoints[:, 1] - fit.endpoints[:, 0])[:, None]
    limb_stretches = fit.limb_scale_offsets[:, None, None] * [0, 1, 0]
    # A bone does not take from its fit bone what it does not inherit.
    is_rotated = np.array([bone.use_inherit_rotation for bone in bones]) & ~fit.roles.keeps_direction
    is_scaled = np.array([not bone.inherit_scale.startswith("NONE") for bone in bones])
    is_scaled |= [bool(list_scale_constraints(rig.pose.bones[name])) for name in fit.names]
    vectors = np.zeros((len(heads), 3, len(bones) + 1, 3))
    vectors[:, 0, :-1] = heads
    vectors[:, 1, :-1] = stretches * is_rotated[:, None]
    vectors[:, 2, :-1] = np.where(fit.roles.takes_limb_scale[:, None], limb_stretches, stretches) * is_scaled[:, None]
    vectors[0, 1:, :, 1] += 1
    return vectors


def _create_node_tree(name: str, block_size: int, slider_count: int) -> Any:
    tree: Any = bpy.data.node_groups.new(name, "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    for number in range(1, slider_count + 1):
        tree.interface.new_socket(f"Slider {number}", socket_type="NodeSocketFloat")

    def add(node_type: str, *inputs: Any, **properties: Any) -> Any:
        """Return the first output of a new node. An input of None keeps its default."""
        values = {index: value for index, value in enumerate(inputs) if value is not None}
        return add_node(tree, node_type, len(tree.nodes), 0, values, **properties).outputs[0]

    def read_attribute(name: str, data_type: str) -> Any:
        return add("GeometryNodeInputNamedAttribute", name, data_type=data_type)

    def read_at_index(field: Any, data_type: str, indices: Any) -> Any:
        return add("GeometryNodeFieldAtIndex", field, indices, data_type=data_type)

    def store_attribute(geometry: Any, name: str, field: Any, data_type: str) -> Any:
        return add("GeometryNodeStoreNamedAttribute", geometry, None, name, field, data_type=data_type)

    geometry = add("NodeGroupInput")
    index = add("GeometryNodeInputIndex")
    slider_index = add("FunctionNodeIntegerMath", index, 3 * block_size, operation="DIVIDE")
    weight = add("GeometryNodeIndexSwitch", slider_index, 1.0, data_type="FLOAT")
    while len(weight.node.index_switch_items) <= slider_count:
        weight.node.index_switch_items.new()
    for number in range(1, slider_count + 1):
        tree.links.new(geometry.node.outputs[number], weight.node.inputs[number + 1])
    term = add("ShaderNodeVectorMath", add("GeometryNodeInputPosition"), weight, operation="MULTIPLY")
    row_index = add("FunctionNodeIntegerMath", index, 3 * block_size, operation="MODULO")
    total = add("GeometryNodeAccumulateField", term, row_index, data_type="FLOAT_VECTOR").node.outputs["Total"]
    geometry = store_attribute(geometry, "total", total, "FLOAT_VECTOR")
    geometry = add("GeometryNodeDeleteGeometry", geometry, slider_index)

    block_indices = [add("FunctionNodeIntegerMath", index, block * block_size, operation="ADD") for block in (1, 2)]
    head = read_attribute("total", "FLOAT_VECTOR")
    direction, stretch = (read_at_index(head, "FLOAT_VECTOR", indices) for indices in block_indices)
    rotation = add("FunctionNodeAlignRotationToVector", None, None, direction, axis="Y")
    length = add("ShaderNodeVectorMath", stretch, operation="LENGTH").node.outputs["Value"]
    scale = add("ShaderNodeMath", length, MIN_SCALE, operation="MAXIMUM")
    inverse = add("FunctionNodeInvertMatrix", add("FunctionNodeCombineTransform", head, rotation, scale))
    geometry = store_attribute(geometry, SKIN_PREFIX, inverse, "FLOAT4X4")

    # Reading the attribute is cheaper than evaluating its field again.
    inverse = read_attribute(SKIN_PREFIX, "FLOAT4X4")
    similarity = add("FunctionNodeInvertMatrix", inverse)
    product = read_attribute("frame", "FLOAT4X4")
    middle_frame, last_frame = (read_at_index(product, "FLOAT4X4", indices) for indices in block_indices)
    parent_inverse = read_at_index(inverse, "FLOAT4X4", read_attribute("parent", "INT"))
    for factor in (parent_inverse, middle_frame, similarity, last_frame):
        product = add("FunctionNodeMatrixMultiply", product, factor)
    add_node(
        tree, "NodeGroupOutput", len(tree.nodes), 0, {0: store_attribute(geometry, FIT_PREFIX, product, "FLOAT4X4")}
    )
    return tree
