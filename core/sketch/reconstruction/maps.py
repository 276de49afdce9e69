"""The network's inputs (line images) and outputs (maps of a shape from the 12 vertices of an icosahedron).

Both are in the network's frame: Blender's axes, with the shape's bounding box centred within the unit ball.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array
from ...geometry.camera import UP_AXIS_ROTATIONS, VIEW_DIRECTIONS, Camera, compute_view_rotation
from ...geometry.mesh import Mesh
from ...geometry.raster import rasterise_mesh
from ..drawing import Drawing, splat_points

_GOLDEN_RATIO = (1 + 5**0.5) / 2
ICOSAHEDRON_VERTICES = np.array(
    [np.roll([0, a, b * _GOLDEN_RATIO], shift) for shift in range(3) for a in (-1, 1) for b in (-1, 1)]
)
_POINTS_PER_PIXEL = 2


@dataclass(frozen=True, eq=False)
class MultiViewMaps:
    """Depth, normal and mask images of S x S pixels from 12 views.

    Attributes:
        depth: (12, S, S) from -1 to 1, increasing away from the viewer.
        normals: (12, S, S, 3) unit vectors in each camera's frame: right, up and towards the viewer.
        mask: (12, S, S) foreground probability.
    """

    depth: Array
    normals: Array
    mask: Array


def create_map_cameras(map_size: int) -> list[Camera]:
    """Return the 12 orthographic cameras, each of which frames the unit ball."""
    return [
        Camera(compute_view_rotation(direction), np.zeros(3), map_size / 2, (map_size, map_size))
        for direction in ICOSAHEDRON_VERTICES
    ]


def render_maps(mesh: Mesh, map_size: int) -> MultiViewMaps:
    """Render the ground-truth maps of `mesh`, which is in the network's frame."""
    shape = (len(ICOSAHEDRON_VERTICES), map_size, map_size)
    maps = MultiViewMaps(np.zeros(shape, np.float32), np.zeros((*shape, 3), np.float32), np.zeros(shape, np.float32))
    for view_index, camera in enumerate(create_map_cameras(map_size)):
        raster = rasterise_mesh(mesh, camera)
        mask = raster.mask
        maps.mask[view_index] = mask
        maps.depth[view_index, mask] = raster.depth[mask] / camera.scale
        maps.normals[view_index, mask] = raster.compute_normals(raster.compute_surface_points()) @ camera.rotation.T
    return maps


def transform_to_network_frame(mesh: Mesh, views: Sequence[str], up: str = "Z") -> Mesh:
    """Rotate `mesh` to Z up, centre it, and scale it by the extents that are observable in `views`."""
    vertices = mesh.vertices @ UP_AXIS_ROTATIONS[up].T
    corners = vertices[mesh.faces]
    lower_bound = corners.min(axis=(0, 1))
    upper_bound = corners.max(axis=(0, 1))
    scale = _compute_normalising_scale(upper_bound - lower_bound, views)
    return mesh.with_vertices((vertices - (lower_bound + upper_bound) / 2) * scale)


def _get_image_axes(view: str) -> Array:
    """Return the (2,) indices of the world axes along the width and height of `view`."""
    return np.abs(compute_view_rotation(VIEW_DIRECTIONS[view])[:2]).argmax(axis=1)


def _compute_normalising_scale(extent: Array, views: Sequence[str]) -> float:
    """Return the scale that fits a box of (3,) `extent` into the unit ball, using only the axes that `views` show."""
    observed_axes = np.unique([_get_image_axes(view) for view in views])
    # A shorter diagonal leaves a margin for an unobserved axis.
    target_diagonal = 2.0 if len(observed_axes) == 3 else 1.6
    return target_diagonal / float(np.linalg.norm(extent[observed_axes]))


def normalise_drawings(drawings: Mapping[str, Drawing]) -> dict[str, Drawing]:
    """Centre `drawings` and scale them to the network's frame. Their common axes determine their relative scales."""
    # Least squares over 3 log extents and one log scale per drawing: log extent - log scale = log width or height.
    design_matrix = np.zeros((len(drawings), 2, 3 + len(drawings)))
    for index, view in enumerate(drawings):
        design_matrix[index, [0, 1], _get_image_axes(view)] = 1
        design_matrix[index, :, 3 + index] = -1
    log_sizes = np.log([np.maximum(drawing.extent, 0.01 * drawing.extent.max()) for drawing in drawings.values()])
    solution = np.exp(np.linalg.lstsq(design_matrix.reshape(log_sizes.size, -1), log_sizes.ravel())[0])
    scales = solution[3:] * _compute_normalising_scale(solution[:3], list(drawings))
    return {
        view: replace(drawing, points=(drawing.points - drawing.centre) * scale)
        for (view, drawing), scale in zip(drawings.items(), scales, strict=True)
    }


def rasterise_drawings(drawings: Mapping[str, Drawing], image_size: int) -> Array:
    """Return (views, image_size, image_size) line coverage from 0 to 1, normalised and at a uniform stroke width."""
    line_images = []
    for drawing in normalise_drawings(drawings).values():
        points = drawing.grid_subsample(2 / image_size / _POINTS_PER_PIXEL).points
        line_images.append(splat_points((points[:, ::-1] + 1) * image_size / 2, (image_size, image_size)))
    return np.minimum(np.array(line_images, np.float32) / (1.5 * _POINTS_PER_PIXEL), 1)
