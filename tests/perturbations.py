"""Simulated scan defects. Most functions take a mesh and a random generator, and return the perturbed mesh."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.transform import Rotation

from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.similarity import Similarity
from morphwright.core.geometry.surface_points import sample_surface


def sample_random_transform(mesh, rng, scale=1.0, mirrored=False):
    """Return a similarity with a random rotation and a translation of up to 20 diagonals along each axis."""
    rotation = Rotation.random(rng=rng).as_matrix() * [-1 if mirrored else 1, 1, 1]
    return Similarity(rotation, scale, scale * mesh.diagonal * rng.uniform(-20, 20, 3))


def transform_mesh(mesh, transform):
    faces = mesh.faces[:, ::-1] if transform.is_reflection else mesh.faces
    return Mesh(transform(mesh.vertices), faces, mesh.colours, mesh.name)


def make_triangle_soup(mesh, rng):
    corners = mesh.vertices[rng.permutation(mesh.faces)].reshape(-1, 3)
    return Mesh(corners, np.arange(len(corners)).reshape(-1, 3))


def randomise_winding(mesh, rng):
    return Mesh(mesh.vertices, np.where(rng.random((len(mesh.faces), 1)) < 0.5, mesh.faces, mesh.faces[:, ::-1]))


def reverse_winding(mesh, rng):
    return Mesh(mesh.vertices, mesh.faces[:, ::-1])


def add_duplicate_and_degenerate_faces(mesh, rng):
    count = len(mesh.faces) // 10
    duplicates = rng.permutation(mesh.faces)[:count]
    edges = rng.permutation(mesh.faces)[:count, :2]
    collinear_faces = np.c_[edges, len(mesh.vertices) + np.arange(count)]
    vertices = np.r_[mesh.vertices, mesh.vertices[edges].mean(axis=1)]
    faces = np.r_[mesh.faces, duplicates[::2], duplicates[1::2, ::-1], duplicates[:, [0, 0, 1]], collinear_faces]
    return Mesh(vertices, faces)


def add_non_manifold_vertices(mesh, rng):
    shared_indices = rng.choice(len(mesh.vertices), 50, replace=False)
    added_vertices = mesh.vertices[shared_indices, None] + rng.normal(0, 0.004 * mesh.diagonal, (50, 2, 3))
    faces = np.c_[shared_indices, len(mesh.vertices) + np.arange(100).reshape(-1, 2)]
    return Mesh(np.r_[mesh.vertices, added_vertices.reshape(-1, 3)], np.r_[mesh.faces, faces])


def add_outlier_components(mesh, rng):
    triangles = mesh.diagonal * (rng.normal(0, 10, (30, 1, 3)) + rng.normal(0, 0.02, (30, 3, 3)))
    faces = len(mesh.vertices) + np.arange(90).reshape(-1, 3)
    return Mesh(np.r_[mesh.vertices, mesh.vertices[0] + triangles.reshape(-1, 3)], np.r_[mesh.faces, faces])


def set_non_finite_vertices(mesh, rng):
    vertices = mesh.vertices.copy()
    vertices[rng.choice(len(vertices), 20), rng.choice(3, 20)] = rng.choice([np.nan, np.inf], 20)
    return Mesh(vertices, mesh.faces)


def add_noise(mesh, rng):
    """Add Gaussian noise along the normals, with a standard deviation of 0.1% of the diagonal: 0.4 mm on a head."""
    offsets = rng.normal(0, 0.001 * mesh.diagonal, (len(mesh.vertices), 1))
    return Mesh(mesh.vertices + offsets * mesh.vertex_normals, mesh.faces)


def sample_point_cloud(mesh, rng):
    return Mesh(rng.permutation(sample_surface(mesh, 60_000).interpolate_positions(mesh))[:20_000])


def remove_vertices(mesh, vertex_mask):
    """Return `mesh` without the vertices in `vertex_mask` and their faces."""
    used_indices, faces = np.unique(mesh.faces[~vertex_mask[mesh.faces].any(axis=1)], return_inverse=True)
    return Mesh(mesh.vertices[used_indices], faces.reshape(-1, 3), name=mesh.name)


def cut_holes(mesh, rng):
    centres = rng.permutation(sample_surface(mesh, 100).interpolate_positions(mesh))[:8]
    radius = 0.06 * np.sqrt(mesh.face_areas.sum())
    return remove_vertices(mesh, np.linalg.norm(mesh.vertices[:, None] - centres, axis=2).min(axis=1) < radius)


def crop_mesh(mesh, rng):
    """Remove a quarter of the area with a random plane."""
    direction = rng.normal(size=3)
    threshold = np.quantile(sample_surface(mesh, 2000).interpolate_positions(mesh) @ direction, 0.75)
    return remove_vertices(mesh, mesh.vertices @ direction > threshold)


def rotate_limb(mesh, tip_direction, joint_distance, axis, degrees=45):
    """Rotate about `axis` the limb that extends furthest in `tip_direction`.

    The joint lies at the geodesic distance `joint_distance` from the tip.
    """
    starts = mesh.faces.ravel()
    ends = np.roll(mesh.faces, 1, axis=1).ravel()
    graph = sparse.csr_array((np.linalg.norm(mesh.vertices[starts] - mesh.vertices[ends], axis=1), (starts, ends)))
    tip_index = np.argmax(mesh.vertices @ tip_direction)
    relative_distances = dijkstra(graph, directed=False, indices=tip_index) / joint_distance
    joint = mesh.vertices[np.abs(relative_distances - 1) < 0.05].mean(axis=0)
    angles = np.radians(degrees) * np.clip((1.12 - relative_distances) / 0.24, 0, 1)
    return mesh.with_vertices(joint + Rotation.from_rotvec(np.outer(angles, axis)).apply(mesh.vertices - joint))
