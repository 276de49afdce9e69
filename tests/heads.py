"""A procedural head with an eye opening, an eyeball, teeth and a blink, for the tests of wrapping."""

from dataclasses import dataclass

import numpy as np

from morphwright.core.arrays import Array, compute_norms, normalise_vectors
from morphwright.core.geometry.join import join_meshes
from morphwright.core.geometry.mesh import Mesh, PolygonData
from morphwright.core.geometry.primitives import sphere

EYE_CENTRE = np.array([0, 0.0, 0.8])
EYE_RADIUS = 0.3
_LID_RADIUS = 0.33
# Half the longitude and latitude range of the eye opening, in radians.
_OPENING = np.array([0.16, 0.08])


@dataclass(frozen=True)
class Head:
    """`mesh`, the (V, 3) offsets of its blink, and the vertex indices of its parts. The lids pair by index."""

    mesh: Mesh
    blink: Array
    skin: Array
    eyeball: Array
    teeth: Array
    upper_lid: Array
    lower_lid: Array


def compute_skin_points(longitudes, latitudes):
    """Return points on an asymmetric ovoid that bulges over the eyeball."""
    x = np.sin(longitudes) * np.cos(latitudes)
    directions = np.stack([x, np.sin(latitudes), np.cos(longitudes) * np.cos(latitudes)], axis=-1)
    radii = 1 + 0.3 * directions[:, 1] ** 2
    for axis, height in (((0, -0.7, 0.7), 0.35), ((1, 0.2, 0), 0.4), ((-1, -0.3, -0.3), 0.2)):
        radii += height * np.exp(12 * (directions @ normalise_vectors(np.array(axis, float)) - 1))
    depths = directions @ EYE_CENTRE
    discriminants = depths**2 - EYE_CENTRE @ EYE_CENTRE + _LID_RADIUS**2
    lid_radii = np.where(discriminants > 0, depths + np.sqrt(np.abs(discriminants)), 0)
    return directions * np.maximum(radii, lid_radii)[:, None]


def create_head(step_count=20, opening_steps=(4, 2)):
    """Return a head whose grid has `opening_steps` cells, and `step_count` in all, from the eye to each border."""

    def create_axis(half_opening, opening_count, limit):
        outer = np.linspace(0, 1, step_count - opening_count + 1)[1:]
        outer = half_opening + (limit - half_opening) * (0.25 * outer + 0.75 * outer**2)
        return np.r_[-outer[::-1], np.linspace(-half_opening, half_opening, 2 * opening_count + 1), outer]

    axes = map(create_axis, _OPENING, opening_steps, (np.pi, 1.5))
    longitudes, latitudes = (values.ravel() for values in np.meshgrid(*axes))
    grid = np.arange(len(longitudes)).reshape(2 * step_count + 1, -1)
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=-1).reshape(-1, 4)
    is_inside = (np.abs(np.c_[longitudes, latitudes]) < _OPENING + 1e-9).all(axis=1)
    used, corners = np.unique(quads[~is_inside[quads].all(axis=1)].ravel(), return_inverse=True)
    longitudes = longitudes[used]
    latitudes = latitudes[used]
    layout = PolygonData.from_polygons(np.full(len(corners) // 4, 4), corners)
    skin = Mesh(compute_skin_points(longitudes, latitudes), layout.faces, layout=layout)
    shifts = np.interp(latitudes, [0.07, 0.08, 0.35], [0, 0.16, 0]) * np.interp(np.abs(longitudes), [0.16, 0.3], [1, 0])
    ball = sphere(150)
    parts = [skin, ball.with_vertices(EYE_CENTRE + EYE_RADIUS * ball.vertices)]
    parts.append(ball.with_vertices(ball.vertices * [0.3, 0.08, 0.12] + [0, -0.7, 0.6]))
    mesh = join_meshes(parts, "head")
    blink = np.zeros_like(mesh.vertices)
    blink[: len(used)] = compute_skin_points(longitudes, latitudes - shifts) - skin.vertices
    indices = np.split(np.arange(len(blink)), [len(used), len(used) + len(ball.vertices)])
    lids = (np.flatnonzero(is_inside[used] & np.isclose(latitudes, side * _OPENING[1])) for side in (1, -1))
    return Head(mesh, blink, *indices, *lids)


def change_identity(points):
    """Return (N, 3) `points` on a head of other proportions, size and position."""
    return 2 * (points * [1.1, 1.12, 0.95] + 0.04 * np.sin(2 * points[:, [1, 2, 0]])) + [5, 0, 0]


def create_scan():
    """Return a closed surface with the proportions of `change_identity`, and no inner parts."""
    ball = sphere(3000)
    x, y, z = ball.vertices.T
    return Mesh(change_identity(compute_skin_points(np.arctan2(x, z), np.arcsin(y))), ball.faces, name="scan")


def compute_lid_gap(head, vertices):
    """Return the greatest distance between opposite vertices of the lids, except at their corners."""
    return compute_norms(vertices[head.upper_lid] - vertices[head.lower_lid])[1:-1].max()
