"""Procedural shapes with ground-truth correspondence."""

import numpy as np

from morphwright.core.geometry.closest import SurfaceIndex
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.primitives import sphere
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model

BUMP_DIRECTIONS = np.array([[1, 0.2, 0.1], [-0.5, 0.8, 0.3], [0.1, -0.6, 0.8], [-0.3, -0.4, -0.9], [-0.9, -0.3, 0.2]])


def compute_blob_points(directions, seed):
    """Return the points at (N, 3) unit `directions` on blob `seed`: an ellipsoid with five distinct bumps."""
    rng = np.random.default_rng(seed)
    centres = BUMP_DIRECTIONS / np.linalg.norm(BUMP_DIRECTIONS, axis=1, keepdims=True)
    heights = np.array([0.6, 0.45, 0.35, 0.5, 0.25]) * rng.uniform(0.7, 1.3, 5)
    radii = 1 + np.exp((directions @ centres.T - 1) * [14, 20, 26, 9, 30]) @ heights
    points = directions * radii[:, None] * [1.3, 1, 0.8] * rng.uniform(0.88, 1.12, 3)
    return points + 0.06 * np.sin(1.5 * points[:, [1, 2, 0]] + rng.uniform(0, 6, 3))


def create_blob(seed, vertex_count=1500):
    """Return blob `seed` with `vertex_count` vertices. Different counts give unrelated triangulations."""
    unit_sphere = sphere(vertex_count)
    return Mesh(compute_blob_points(unit_sphere.vertices, seed), unit_sphere.faces, name=f"blob{seed}")


def compute_blob_error(vertices, seed):
    """Return the mean distance of registered `vertices` from the ground truth, as a fraction of the diagonal."""
    expected = create_blob(seed, len(vertices))
    return np.linalg.norm(vertices - expected.vertices, axis=1).mean() / expected.diagonal


def create_blob_model(example_count=8, vertex_count=600):
    """Return the model of blobs 0 to `example_count - 1` in ground-truth correspondence."""
    meshes = [create_blob(seed, vertex_count) for seed in range(example_count)]
    return compute_pca_model(meshes[0], [Example(mesh.name, mesh.vertices) for mesh in meshes])


def compute_distances_to_mesh(points, mesh):
    return SurfaceIndex(mesh).find_closest_points(points)[1]


def create_cross(vertex_count, arm_length, plane_axes):
    """Return a sphere with four arms, along the two `plane_axes`."""
    mesh = sphere(vertex_count)
    cosines = np.abs(mesh.vertices[:, plane_axes]).max(axis=1)
    return Mesh(mesh.vertices * (1 + arm_length * np.exp(14 * (cosines - 1)))[:, None], mesh.faces)
