"""Baking a scan onto a wrapped template: one set of maps for each material and UDIM tile."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..baking.maps import bake_maps
from ..baking.sampling import ShaderSampler, encode_texture, get_shaders, list_textures
from ..baking.unwrap import GENERATED_UV_NAME, add_generated_layout, find_bakeable_tiles
from ..geometry.closest import SurfaceIndex, build_kdtree
from ..geometry.colour import to_srgb, to_uint8
from ..geometry.mesh import Mesh
from ..geometry.shaders import FIRST_UDIM_TILE, UDIM_TILES_PER_ROW
from ..geometry.surface_points import SurfacePoints, sample_surface
from ..geometry.texels import TexelMap, rasterise_uv_tile
from ..progress import ProgressCallback, Status, ignore_progress, make_subprogress
from .parameters import TEXTURES

_SCAN_SAMPLE_COUNT = 2000


@dataclass(frozen=True, eq=False)
class BakedMaterial:
    """The scan's appearance on the polygons at `polygon_indices`, which share a material.

    Attributes:
        tile_numbers: the UDIM number of each image of a map. A single image repeats over all tiles.
        maps: by channel of `bake_maps`, the bytes of a PNG file for each tile.
        constants: the scan's roughness and metallic, where it has no texture for them.
        displacement_scale: the length of the range of the displacement map, whose midlevel is 0.5.
        corner_uvs: (C, 2) for all of the mesh's corners: the layout of `maps`, unless that is the first UV map.
    """

    polygon_indices: Array
    tile_numbers: list[int]
    maps: dict[str, list[Array]]
    constants: dict[str, float]
    displacement_scale: float
    corner_uvs: Array | None


def bake_materials(
    mesh: Mesh,
    is_skin: Array,
    is_visible: Array,
    scan: Mesh,
    texture_size: int,
    progress: ProgressCallback = ignore_progress,
) -> list[BakedMaterial]:
    """Bake `scan` for each material of `mesh`, which lies on it. The (V,) masks are as in `WrapResult`.

    Components under the skin, and materials without a counterpart on the scan, are left out.
    """
    layout = mesh.polygons
    baker = _Baker(mesh, is_visible, scan, texture_size)
    is_skin_face = is_skin[mesh.faces[:, 0]]
    face_polygons = layout.corner_polygon_indices[layout.triangles[:, 0]]
    slots = layout.face_data.get("material_index", np.zeros(len(layout.corner_counts), int))[face_polygons]
    coverage = baker.surface_weights[mesh.faces].mean(axis=1)
    face_masks = [is_skin_face & (slots == slot) for slot in np.unique(slots[is_skin_face])]
    face_masks = [mask for mask in face_masks if mesh.face_areas[mask] @ (coverage[mask] - TEXTURES.min_coverage) > 0]
    return [
        baker.bake_material(
            mask,
            np.unique(face_polygons[mask]),
            make_subprogress(progress, index / len(face_masks), (index + 1) / len(face_masks)),
        )
        for index, mask in enumerate(face_masks)
    ]


class _Baker:
    def __init__(self, mesh: Mesh, is_visible: Array, scan: Mesh, texture_size: int) -> None:
        self._mesh = mesh
        self._scan = scan
        self._texture_size = texture_size
        self._constants: dict[str, float] = {}
        self._channels = [] if scan.colours is None else ["colour"]
        if len(scan.faces):
            distances = SurfaceIndex(scan).find_closest_points(mesh.vertices)[1]
            samples = sample_surface(scan, _SCAN_SAMPLE_COUNT)
            self._channels += ["normal", "displacement"]
            for name in ("roughness", "metallic"):
                if list_textures(scan, [name]):
                    self._channels.append(name)
                elif any(name in shader for shader in get_shaders(scan)):
                    self._constants[name] = float(np.median(ShaderSampler(scan).sample_channels(samples, [name])[name]))
        else:
            distances = build_kdtree(scan.vertices).query(mesh.vertices)[0]
        self._displacement_scale = 2 * TEXTURES.fade_distances[1] * mesh.diagonal
        # (V,) weights of the scan's colour, and of its geometry, which does not apply inside a cavity.
        self._colour_weights = np.interp(distances / mesh.diagonal, TEXTURES.fade_distances, (1, 0))
        self.surface_weights = self._colour_weights * is_visible
        # Displacement would part the rims of lids and lips from their cavities, and lift the lids off the eyeballs.
        cavity_distances = build_kdtree(mesh.vertices[~is_visible]).query(mesh.vertices)[0] / mesh.diagonal
        self._displacement_weights = self.surface_weights * np.interp(cavity_distances, TEXTURES.rim_distances, (0, 1))

    def bake_material(self, face_mask: Array, polygon_indices: Array, progress: ProgressCallback) -> BakedMaterial:
        mesh = self._mesh
        min_coverage = TEXTURES.min_uv_area * mesh.face_areas[face_mask].sum() / mesh.face_areas.sum()
        face_areas = mesh.face_areas * (TEXTURES.cavity_weight + self.surface_weights[mesh.faces].mean(axis=1))
        uv_name = ""
        if not (tiles := find_bakeable_tiles(mesh, mesh.polygons.get_uv_map(), face_mask, face_areas, min_coverage)):
            mesh = add_generated_layout(mesh, self._texture_size, face_mask, face_areas)
            uv_name = GENERATED_UV_NAME
            tiles = [(0, 0)]
        maps: dict[str, list[Array]] = {}
        tile_numbers = []
        for index, tile in enumerate(tiles):
            tile_progress = make_subprogress(progress, index / len(tiles), (index + 1) / len(tiles))
            tile_progress(Status(0, f"Baking {self._scan.name}"))
            if self._channels and (texels := rasterise_uv_tile(mesh, self._texture_size, uv_name, tile, face_mask)):
                tile_numbers.append(FIRST_UDIM_TILE + tile[0] + UDIM_TILES_PER_ROW * tile[1])
                for name, content in self._bake_tile(mesh, texels, tile_progress).items():
                    maps.setdefault(name, []).append(content)
        corner_uvs = mesh.polygons.corner_data[uv_name] if uv_name and maps else None
        return BakedMaterial(polygon_indices, tile_numbers, maps, self._constants, self._displacement_scale, corner_uvs)

    def _bake_tile(self, mesh: Mesh, texels: TexelMap, progress: ProgressCallback) -> dict[str, Array]:
        if len(self._scan.faces):
            maps = bake_maps(mesh, texels, self._scan, self._channels, progress)
            weights = self._interpolate_weights(texels.points, self.surface_weights)
            tangential = maps["normal"][:, :2] * weights
            heights = np.sqrt(np.maximum(1 - (tangential**2).sum(axis=1), 0))
            maps["normal"] = 0.5 + 0.5 * np.column_stack([tangential, heights])
            weights = self._interpolate_weights(texels.points, self._displacement_weights)
            maps["displacement"] = 0.5 + maps["displacement"] * weights / self._displacement_scale
        else:
            nearest_indices = build_kdtree(self._scan.vertices).query(texels.points.interpolate_positions(mesh))[1]
            maps = {"colour": np.asarray(self._scan.colours)[nearest_indices]}
        if "colour" in maps:
            maps["colour"] = to_srgb(self._fill_unobserved(texels.points, maps["colour"]))
        return {name: _encode_map(name, values, texels.nearest_point_indices) for name, values in maps.items()}

    def _interpolate_weights(self, points: SurfacePoints, weights: Array) -> Array:
        return points.interpolate_values(self._mesh.faces, weights[:, None].astype(np.float32))

    def _fill_unobserved(self, points: SurfacePoints, colours: Array) -> Array:
        """Fade the (N, 3) `colours`, far from the scan, to the template's texture, or else to their mean."""
        weights = self._interpolate_weights(points, self._colour_weights)
        far = np.flatnonzero(weights[:, 0] < 0.999)
        if list_textures(self._mesh, ["colour"]):
            fill = ShaderSampler(self._mesh).sample_channels(points.select_points(far), ["colour"])["colour"]
        else:
            fill = np.average(colours, axis=0, weights=weights[:, 0] + 1e-9)
        colours[far] = fill + weights[far] * (colours[far] - fill)
        return colours


def _encode_map(name: str, values: Array, point_indices: Array) -> Array:
    """Return the bytes of a PNG file whose pixels are the rows (H, W) `point_indices` of (N, k) `values` in [0, 1]."""
    levels = np.round(np.clip(values, 0, 1) * 65535).astype(np.uint16) if name == "displacement" else to_uint8(values)
    return encode_texture(levels[point_indices])
