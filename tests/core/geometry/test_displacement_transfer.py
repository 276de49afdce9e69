"""Interpolation of a mesh's vertex displacements at points off its surface."""

import numpy as np
from shapes import create_blob

from morphwright.core.geometry.displacement_transfer import transfer_displacements


def test_transfer_from_a_coarse_mesh_to_a_fine_one_is_continuous_and_accurate():
    coarse = create_blob(0, 150)
    fine = create_blob(0, 6000)
    points = fine.vertices + 0.05 * fine.vertex_normals
    displacements = transfer_displacements(coarse, 0.2 * np.sin(coarse.vertices)[None], points)[0]
    starts, ends = fine.faces[:, :2].T
    edge_lengths = np.linalg.norm(points[starts] - points[ends], axis=1)
    gradients = np.linalg.norm(displacements[starts] - displacements[ends], axis=1) / edge_lengths
    assert gradients.max() < 0.3  # The exact field has a Lipschitz constant of 0.2.
    assert np.abs(displacements - 0.2 * np.sin(points)).mean() < 0.005
