"""A rod, and its exact curl, for tests of interpolated rotations."""

import numpy as np
import trimesh

from morphwright.core.geometry.mesh import Mesh


def create_rod() -> Mesh:
    """Return a closed rod of radius 0.03 along the X axis, from 0 to 1."""
    profile = [(0, 0), *((0.03, height) for height in np.linspace(0, 1, 31)), (0, 1)]
    rod = trimesh.creation.revolve(profile, sections=8)
    return Mesh(np.roll(rod.vertices, 1, axis=1), np.array(rod.faces), name="rod")


def curl_points(points: np.ndarray, degrees: float) -> np.ndarray:
    """Bend the X axis from 0 to 1 into an arc of `degrees` in the XY plane. The origin and its tangent are fixed."""
    radius = 1 / np.radians(degrees)
    x, y, z = points.T
    return np.column_stack([(radius - y) * np.sin(x / radius), radius - (radius - y) * np.cos(x / radius), z])
