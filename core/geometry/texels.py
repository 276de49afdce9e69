"""The geometry of texture baking: the map from a template's texels to surface points on a scan."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

from ..arrays import Array, iterate_batches
from .camera import Camera
from .mesh import Mesh
from .raster import Raster, rasterise_mesh
from .surface_points import SurfacePoints

_TEXELS_PER_BATCH = 100_000
# The limit on the total UV area over the covered area. It allows mirrored halves to share texels.
_MAX_UV_OVERLAP = 2.5
# The fraction of a UV tile that must be covered. It excludes palette textures, which map whole faces to one texel.
_MIN_UV_COVERAGE = 0.03


@dataclass(frozen=True, eq=False)
class TexelMap:
    """A texture of H rows and W columns, top row first, of which a mesh's UV map covers N texels.

    Attributes:
        points: the surface points of the N texels.
        nearest_point_indices: (H, W) the nearest of those to each texel, which pads every UV island.
        uv_bounds: (2, 2) the minimum and maximum UV coordinates of the texture.
        mask: (H, W) true at the N texels.
        uv_name: the UV map, as in `PolygonData.get_uv_map`.
    """

    points: SurfacePoints
    nearest_point_indices: Array
    uv_bounds: Array
    mask: Array
    uv_name: str = ""


def build_texel_map(mesh: Mesh, texture_size: int) -> TexelMap | None:
    """Rasterise the mesh's first UV map at about `texture_size` texels a side. Return None if it cannot be baked."""
    layout = mesh.polygons
    uv = layout.get_uv_map()
    if uv is None or not np.isfinite(uv).all():
        return None
    min_uv = np.floor(uv.min(axis=0) + 1e-3)
    tile_counts = np.maximum(np.ceil(uv.max(axis=0) - 1e-3) - min_uv, 1)
    tile_size = int(texture_size * min(1, np.sqrt(2 / tile_counts.prod())))
    if not tile_size:
        return None
    uv_mesh = Mesh(np.column_stack([uv, np.zeros(len(uv))]), layout.triangles)
    image_shape = int(tile_counts[1] * tile_size), int(tile_counts[0] * tile_size)
    camera = Camera(np.eye(3), np.array([*(min_uv + tile_counts / 2), 0.0]), tile_size, image_shape)
    raster = rasterise_mesh(uv_mesh, camera)
    covered_count = int(raster.mask.sum())
    total_area = uv_mesh.face_areas.sum() * tile_size**2
    if covered_count < _MIN_UV_COVERAGE * tile_size**2 or total_area > _MAX_UV_OVERLAP * covered_count:
        return None
    return _create_texel_map(raster, np.stack([min_uv, min_uv + tile_counts]), np.arange(len(mesh.faces)))


def rasterise_uv_tile(
    mesh: Mesh, size: int, uv_name: str = "", tile: tuple[int, int] = (0, 0), face_mask: Array | None = None
) -> TexelMap | None:
    """Rasterise the unit square at the (u, v) `tile` of a UV map, at `size` texels a side. Return None if it is empty.

    The (F,) `face_mask` selects the triangles, such as those of one material.
    """
    uvs = mesh.polygons.get_uv_map(uv_name)
    if uvs is None:
        return None
    face_indices = np.arange(len(mesh.faces)) if face_mask is None else np.flatnonzero(face_mask)
    uv_mesh = Mesh(np.column_stack([np.nan_to_num(uvs), np.zeros(len(uvs))]), mesh.polygons.triangles[face_indices])
    raster = rasterise_mesh(uv_mesh, Camera(np.eye(3), np.array([*np.add(tile, 0.5), 0]), size, (size, size)))
    uv_bounds = np.array([tile, np.add(tile, 1)], float)
    return _create_texel_map(raster, uv_bounds, face_indices, uv_name) if raster.mask.any() else None


def _create_texel_map(raster: Raster, uv_bounds: Array, face_indices: Array, uv_name: str = "") -> TexelMap:
    """Return the texels of a `raster` in UV space, whose faces are the mesh's `face_indices`."""
    mask = raster.mask
    rows, columns = distance_transform_edt(~mask, return_distances=False, return_indices=True)
    point_indices = mask.cumsum(dtype=np.int32).reshape(mask.shape) - 1
    # The barycentric coordinates are affine in the texel's position. Blocks of rows bound the memory.
    x, y = raster.camera.project_points(raster.mesh.vertices)[:, :2].T.take(raster.mesh.faces.T, axis=1) - 0.5
    gradients = np.stack([y[2] - y[0], x[0] - x[2], y[0] - y[1], x[1] - x[0]])
    double_areas = gradients[0] * gradients[3] - gradients[1] * gradients[2]
    table = np.vstack([x[0], y[0], gradients / np.where(double_areas == 0, 1, double_areas)]).astype(np.float32)
    texel_indices = np.flatnonzero(mask)
    texel_faces = raster.face_indices.take(texel_indices)
    weights = np.empty((len(texel_faces), 3), np.float32)
    for batch in iterate_batches(len(texel_faces), _TEXELS_PER_BATCH):
        values = table.take(texel_faces[batch], axis=1)
        dy, dx = np.array(np.divmod(texel_indices[batch], mask.shape[1]), np.float32) - values[[1, 0]]
        u = values[2] * dx + values[3] * dy
        v = values[4] * dx + values[5] * dy
        weights[batch] = np.stack([1 - u - v, u, v], axis=1)
    points = SurfacePoints(face_indices.astype(np.int32)[texel_faces], weights)
    return TexelMap(points, point_indices[rows, columns], uv_bounds, mask, uv_name)
