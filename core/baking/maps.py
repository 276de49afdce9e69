"""Baking a scan's material channels and geometry onto the texels of a mesh that is registered to it."""

from collections.abc import Collection

import numpy as np

from ..arrays import Array, dot, iterate_batches, normalise_vectors
from ..geometry.mesh import Mesh
from ..geometry.texels import TexelMap
from ..progress import ProgressCallback, Status, ignore_progress, make_subprogress
from .projection import project_texels
from .ray_casting import cast_normal_rays
from .sampling import CHANNEL_DEFAULTS, ShaderSampler, list_textures
from .tangents import compute_corner_normals, compute_corner_tangents, orthonormalise_frames

CHANNELS = (*CHANNEL_DEFAULTS, "displacement")
_TEXELS_PER_BATCH = 30_000
# A baked normal fades to the mesh's own between these cosines, beyond which it belongs to another side of the scan.
_NORMAL_FADE_COSINES = (0.35, 0.6)


def bake_maps(
    mesh: Mesh,
    texels: TexelMap,
    scan: Mesh,
    channels: Collection[str] = CHANNELS,
    progress: ProgressCallback = ignore_progress,
    *,
    casts_rays: bool = False,
) -> dict[str, Array]:
    """Return, for each of `channels`, (N, k) float32 values of `scan` at the `texels` of `mesh`, which lies on it.

    "colour" is linear. "normal" is a unit vector in the tangent space of `mesh`, and combines the scan's geometry with
    its normal maps. "displacement" is the distance to the scan along the normal, in the units of `mesh`.
    A texel takes the closest point of `scan` or, with `casts_rays`, the outermost one along its normal.
    """
    scan_points = project_texels(mesh, texels, scan, make_subprogress(progress, 0, 0.5))
    if casts_rays and scan_points is not texels.points:
        scan_points = cast_normal_rays(mesh, texels.points, scan, scan_points)
    sampler = ShaderSampler(scan, max(texels.mask.shape))
    normal_textures = list_textures(scan, ["normal"]) if "normal" in channels else []
    sampled_channels = [name for name in CHANNEL_DEFAULTS if name in channels and (name != "normal" or normal_textures)]
    has_geometry = "normal" in channels or "displacement" in channels
    if has_geometry:
        frames = _compute_corner_frames(mesh, mesh.polygons.get_uv_map(texels.uv_name), welds_seams=False)
        scan_uvs = scan.polygons.get_uv_map(normal_textures[0].uv_name) if normal_textures else None
        scan_frames = _compute_corner_frames(scan, scan_uvs, welds_seams=True)
    texel_count = len(scan_points.face_indices)
    maps = {name: np.empty((texel_count, len(CHANNEL_DEFAULTS.get(name, [0]))), np.float32) for name in channels}
    for batch in iterate_batches(texel_count, _TEXELS_PER_BATCH):
        progress(Status(0.5 + 0.5 * batch.start / texel_count, f"Baking {scan.name}"))
        points = texels.points.select_points(batch)
        target_points = scan_points.select_points(batch)
        values = sampler.sample_channels(target_points, sampled_channels)
        if has_geometry:
            axes = orthonormalise_frames(points.interpolate_values(mesh.polygons.triangles, frames))
        if "displacement" in channels:
            offsets = target_points.interpolate_positions(scan) - points.interpolate_positions(mesh)
            values["displacement"] = dot(offsets, axes[2])[:, None]
        if "normal" in channels:
            normals = target_points.interpolate_values(scan.polygons.triangles, scan_frames)
            if scan_uvs is not None:
                x, y, z = np.hsplit(2 * values["normal"] - 1, 3)
                tangents, bitangents, normals = orthonormalise_frames(normals)
                normals = x * tangents + y * bitangents + z * normals
            values["normal"] = _convert_to_tangent_space(normalise_vectors(normals), axes)
        for name in channels:
            maps[name][batch] = values[name]
    return maps


def _compute_corner_frames(mesh: Mesh, uvs: Array | None, *, welds_seams: bool) -> Array:
    """Return the (C, 7) argument of `orthonormalise_frames` or, without `uvs`, only the (C, 3) normals."""
    normals = compute_corner_normals(mesh, welds_seams=welds_seams)
    frames = normals if uvs is None else np.hstack([compute_corner_tangents(mesh, uvs, normals), normals])
    return frames.astype(np.float32)


def _convert_to_tangent_space(normals: Array, axes: tuple[Array, Array, Array]) -> Array:
    """Return (N, 3) `normals` in the frames `axes`. The winding of the scan does not matter."""
    x, y, z = (dot(normals, axis) for axis in axes)
    low, high = _NORMAL_FADE_COSINES
    scales = np.sign(z) * np.clip((np.abs(z) - low) / (high - low), 0, 1)
    x *= scales
    y *= scales
    squared_z: Array = 1 - x * x - y * y
    z = np.sqrt(squared_z.clip(0))
    return np.stack([x, y, z], axis=1)
