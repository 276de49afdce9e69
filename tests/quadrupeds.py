"""Procedural quadrupeds of one topology, which stand on z = 0."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from morphwright.core.geometry.join import join_meshes
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.provenance import CoordinateFrame
from morphwright.core.geometry.similarity import fit_similarity
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model
from morphwright.core.models.update import recompute_model
from morphwright.tests.boxes import create_bar

# The lengths of the legs and of the neck.
PROPORTIONS = [(1.2, 1.0), (0.4, 0.2), (0.9, 1.8), (0.6, 0.6), (1.5, 0.4)]
COATS = [(0.4, 0.2, 0.1), (0.9, 0.5, 0.5), (0.9, 0.8, 0.6), (0.1, 0.1, 0.1), (0.5, 0.5, 0.5)]


def create_quadruped(index):
    """Return quadruped `index`. Its soles slope, so another vertex of them is the lowest in every other one."""
    leg_length, neck_length = PROPORTIONS[index]
    bar = create_bar([0, 0.5, 1])
    column = (bar.vertices[:, [1, 2, 0]] - [0.5, 0.3, 0]) * [0.2, 0.3, 1]
    leg = column * [1, 1, leg_length + 0.2]
    leg[:4, 2] = 0.025 * (leg[:4, 0] * (-1) ** index > 0) * (index > 0)
    body = sphere(60)
    parts = [Mesh(body.vertices * [1.2, 0.6, 0.45] + [0, 0, leg_length + 0.35], body.faces)]
    parts += [Mesh(leg + np.array([x, y, 0]), bar.faces) for x in (-0.6, 0.6) for y in (-0.25, 0.25)]
    parts.append(Mesh(column * [2, 2, neck_length + 0.4] + [0.9, 0, leg_length + 0.4], bar.faces))
    mesh = join_meshes(parts, f"quadruped{index}")
    return replace(mesh, colours=np.tile(COATS[index], (len(mesh.vertices), 1)), frame=CoordinateFrame("Z"))


def displace_mesh(mesh):
    """Return `mesh` rotated, scaled and translated arbitrarily."""
    return mesh.with_vertices(3 * Rotation.from_rotvec([0.3, 0.2, 0.9]).apply(mesh.vertices) + [5, -2, 7])


def create_model(meshes, **build_settings):
    """Return the model of `meshes`, which have one topology, without registering them. The first is the base."""
    poses = [fit_similarity(meshes[0].vertices, mesh.vertices) for mesh in meshes]
    examples = [
        Example(mesh.name, pose.inverse()(mesh.vertices), mesh.colours, pose, frame=mesh.frame)
        for mesh, pose in zip(meshes, poses, strict=True)
    ]
    model = replace(compute_pca_model(meshes[0], examples), settings={"build": build_settings})
    return recompute_model(model, model.examples)


def create_quadruped_model():
    return create_model([create_quadruped(index) for index in range(len(PROPORTIONS))])
