"""Reading the `Skeleton` of rigged objects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...core.geometry.mesh import Mesh
from ...core.geometry.skeleton import Skeleton, pack_weights
from .arrays import transform_points
from .bones import get_skin_bone_names, list_own_bones, read_endpoints, read_parent_indices
from .hierarchy import find_armature
from .read import iterate_evaluated_meshes, read_world_positions
from .rig import use_rest_pose


def add_skeleton(mesh: Mesh, objects: Sequence[Any]) -> Mesh:
    """Return `mesh`, which `object_to_mesh` read from `objects`, with the skeleton of their first armature, if any."""
    rig = next(filter(None, map(find_armature, objects)), None)
    if not rig or not (bones := list_own_bones(rig)):
        return mesh
    skin_names = get_skin_bone_names(rig)
    indices = {skin_names.get(bone.name, bone.name): index for index, bone in enumerate(bones)}
    indices = {name: index for name, index in indices.items() if rig.data.bones[name].use_deform}
    with use_rest_pose(objects):
        rest_vertices = read_world_positions(list(objects))
        blocks = [
            _read_weights(owner, data, indices if find_armature(owner.original) == rig else {}, len(bones))
            for owner, data, _ in iterate_evaluated_meshes(list(objects))
        ]
    skeleton = Skeleton(
        tuple(bone.name for bone in bones),
        read_parent_indices(bones),
        transform_points(rig.matrix_world, read_endpoints(bones)),
        rest_vertices,
        *pack_weights(sparse.vstack(blocks, format="csr")),
        posed_vertices=None if np.array_equal(rest_vertices, mesh.vertices) else mesh.vertices,
    )
    return replace(mesh, skeleton=skeleton)


def _read_weights(owner: Any, data: Any, bone_indices: dict[str, int], bone_count: int) -> sparse.csr_array:
    """Return the (V, `bone_count`) weights of the mesh datablock `data`. `bone_indices` is by vertex group name."""
    columns = {group.index: bone_indices[group.name] for group in owner.vertex_groups if group.name in bone_indices}
    entries = [
        (membership.weight, vertex.index, columns[membership.group])
        for vertex in (data.vertices if columns else ())
        for membership in vertex.groups
        if membership.group in columns
    ]
    weights, *coordinates = np.reshape(entries, (-1, 3)).T
    return sparse.csr_array((weights, np.array(coordinates, int)), shape=(len(data.vertices), bone_count))
