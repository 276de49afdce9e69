"""The triangle mesh type, and the polygon data that accompanies it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    compute_norms,
    concatenate_ranges,
    cross,
    freeze_array,
    freeze_fields,
    normalise_vectors,
    segment_sum,
)
from ..errors import InputError
from .provenance import CoordinateFrame, SourceFile
from .shaders import Shader, TextureBlend
from .skeleton import Skeleton
from .topology import reverse_corner_indices


@dataclass(frozen=True)
class Part:
    """A loose piece of a model, such as a wheel, which becomes an object of its own. See `core.geometry.parts`.

    Attributes:
        is_optional: whether some examples lack it. In those it is collapsed onto the body.
        is_added: whether the base lacks it. Its vertices then follow those of the base.
    """

    name: str
    is_optional: bool = False
    is_added: bool = False


@dataclass(frozen=True, eq=False)
class PolygonData:
    """The original topology and attributes of a mesh: P polygons with C corners in total.

    The algorithms use only triangles. This data is passed through so that results keep quads, UVs and materials.
    The arrays are read-only, as in `Mesh`.

    Attributes:
        corner_counts: (P,) the number of corners of each polygon.
        corner_vertices: (C,) the vertex index of each corner, in polygon order.
        triangles: (F, 3) corner indices, such that `corner_vertices[triangles]` are the mesh's faces.
        edges: (E, 2) vertex pairs: the edges that have `edge_data`, and loose edges (a wireframe).
        corner_data: (C, k) attributes by name, such as UV maps.
        face_data: (P,) attributes by name, such as `material_index`.
        edge_data: (E,) attributes by name, such as `sharp_edge`.
        materials: the names that `material_index` indexes.
        parts: those that `part_index` indexes, from 1. The body is 0.
    """

    corner_counts: Array
    corner_vertices: Array
    triangles: Array
    edges: Array = field(default_factory=lambda: np.zeros((0, 2), np.int32))
    corner_data: dict[str, Array] = field(default_factory=dict)
    face_data: dict[str, Array] = field(default_factory=dict)
    edge_data: dict[str, Array] = field(default_factory=dict)
    materials: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()

    def __post_init__(self) -> None:
        freeze_fields(
            self, "corner_counts", "corner_vertices", "triangles", "edges", "corner_data", "face_data", "edge_data"
        )

    @classmethod
    def from_polygons(cls, corner_counts: Array, corner_vertices: Array) -> Self:
        """Triangulate each polygon as a fan from its first corner."""
        triangle_counts = np.maximum(corner_counts - 2, 0)
        polygon_starts = np.cumsum(corner_counts) - corner_counts
        first_corners = np.repeat(polygon_starts, triangle_counts)
        second_corners = concatenate_ranges(polygon_starts + 1, triangle_counts)
        triangles = np.stack([first_corners, second_corners, second_corners + 1], axis=1)
        return cls(corner_counts, corner_vertices, freeze_array(triangles, copy=False))

    def reverse_winding(self) -> Self:
        """Return a copy with the corners of each polygon in the order of `reverse_corner_indices`."""
        order = reverse_corner_indices(self.corner_counts)
        return replace(
            self,
            corner_vertices=self.corner_vertices[order],
            triangles=order[self.triangles][:, ::-1],
            corner_data={name: values[order] for name, values in self.corner_data.items()},
        )

    def get_uv_map(self, name: str = "") -> Array | None:
        """Return the (C, 2) UV map `name`, or else the first one, or None."""
        uv_maps = {key: values for key, values in self.corner_data.items() if values.shape[1:] == (2,)}
        return uv_maps.get(name, next(iter(uv_maps.values()), None))

    @property
    def faces(self) -> Array:
        """(F, 3) vertex indices of the triangles."""
        return freeze_array(self.corner_vertices[self.triangles], copy=False)

    @property
    def corner_polygon_indices(self) -> Array:
        """(C,) the polygon index of each corner."""
        return np.repeat(np.arange(len(self.corner_counts)), self.corner_counts)


@dataclass(frozen=True, eq=False)
class Mesh:
    """A triangle mesh, or a point cloud if it has no faces, in the units and frame of its source.

    Its arrays are read-only, and a writable argument is copied. Use `with_vertices` or `dataclasses.replace` to derive
    another mesh. Nested lists are converted. A wrong shape or vertex index raises `InputError`.

    Attributes:
        vertices: (V, 3) positions.
        faces: (F, 3) vertex indices.
        colours: linear RGB from 0 to 1: (V, 3) per vertex, or (C, 3) per corner of `layout`, which keeps
            colour borders sharp.
        name: the file or object name, for messages.
        layout: the polygons, UVs and materials, if the source had any.
        pins: (L, 3) landmarks on the surface. Row i corresponds across meshes, and is NaN if missing.
        vertex_data: (V,) attributes by name, such as `guessed`, that are written with the mesh.
        frame: the up axis, units and Slicer coordinate system that are written with the mesh.
        source: the file from which a writer takes the materials, textures, rig and shape keys.
        shaders: by the names in `layout.materials`, what a bake samples.
        texture_blend: the textures of an instance of a model.
        skeleton: the bones and skin weights of its source. A mesh with another vertex count drops it.
        source_objects: the name and the vertex count of each object that was joined into it, in order.
    """

    vertices: Array
    faces: Array = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    colours: Array | None = None
    name: str = "mesh"
    layout: PolygonData | None = None
    pins: Array | None = None
    vertex_data: dict[str, Array] = field(default_factory=dict)
    frame: CoordinateFrame = field(default_factory=CoordinateFrame)
    source: SourceFile | None = None
    shaders: dict[str, Shader] = field(default_factory=dict)
    texture_blend: TextureBlend | None = None
    skeleton: Skeleton | None = None
    source_objects: tuple[tuple[str, int], ...] = ()

    def __post_init__(self) -> None:
        for name, dtype in (("vertices", float), ("faces", int), ("colours", float), ("pins", float)):
            values = getattr(self, name)
            if values is not None or name in ("vertices", "faces"):
                object.__setattr__(self, name, _convert_rows(values, dtype, f"{self.name}: {name}"))
        freeze_fields(self, "vertex_data")
        self._validate_sizes()
        if self.skeleton and len(self.skeleton.weights) != len(self.vertices):
            object.__setattr__(self, "skeleton", None)

    def _validate_sizes(self) -> None:
        vertex_count = len(self.vertices)
        for index in (self.faces.min(), self.faces.max()) if len(self.faces) else ():
            if not 0 <= index < vertex_count:
                raise InputError(f"{self.name}: faces has vertex index {index}, but there are {vertex_count} vertices")
        corner_count = len(self.layout.corner_vertices) if self.layout else self.faces.size
        if self.colours is not None and len(self.colours) not in (vertex_count, corner_count):
            raise InputError(
                f"{self.name}: colours has {len(self.colours)} rows; expected one per vertex ({vertex_count}) "
                f"or per corner ({corner_count})"
            )

    def with_vertices(self, vertices: Array) -> Self:
        """Return a copy with these (V, 3) `vertices`, and without `pins`."""
        return replace(self, vertices=vertices, pins=None)

    def reverse_winding(self) -> Self:
        """Return a copy whose faces point the other way. Each corner keeps its UVs and its colour."""
        polygons = self.polygons.reverse_winding()
        colours = self.colours
        if colours is not None and self.has_corner_colours:
            colours = colours[reverse_corner_indices(polygons.corner_counts)]
        mesh = replace(self, faces=polygons.faces, layout=self.layout and polygons)
        return mesh.with_textured_colours(colours, self.get_texture_blend())

    def with_provenance(self, original: "Mesh") -> Self:
        """Return a copy with the `frame` and the `source` of `original`, from which this mesh was derived."""
        return replace(self, frame=original.frame, source=original.source)

    def with_source(self, source: SourceFile | None) -> Self:
        """Return a copy with `source`, whose materials give this mesh's colours."""
        return replace(self, source=source and source.with_colours(len(self.vertices), self.vertex_colours))

    def get_texture_blend(self) -> TextureBlend | None:
        """Return `texture_blend`, unless the mesh has since been given other colours or has lost its UV map."""
        blend = self.texture_blend
        if not blend or blend.uv_name not in self.polygons.corner_data or self.colours is None:
            return None
        return blend if blend.colours is not None and np.array_equal(blend.colours, self.colours) else None

    def with_textured_colours(self, colours: Array | None, blend: TextureBlend | None) -> Self:
        """Return a copy with `colours`, and with the textures `blend` that correspond to them."""
        return replace(self, colours=colours, texture_blend=blend and replace(blend, colours=colours))

    @cached_property
    def polygons(self) -> PolygonData:
        """`layout`, or one polygon per triangle if that is None."""
        return self.layout or PolygonData.from_polygons(np.full(len(self.faces), 3), self.faces.ravel())

    @property
    def polygon_centres(self) -> Array:
        """(P, 3) the mean of each polygon's corners."""
        layout = self.polygons
        corner_positions = self.vertices[layout.corner_vertices]
        sums = segment_sum(layout.corner_polygon_indices, corner_positions, len(layout.corner_counts))
        return sums / layout.corner_counts[:, None]

    @property
    def has_corner_colours(self) -> bool:
        """Whether `colours` has a row per corner. If the corner and vertex counts are equal, it is per vertex."""
        return self.colours is not None and len(self.colours) != len(self.vertices)

    @property
    def face_colour_indices(self) -> Array:
        """(F, 3) the row of `colours` for each triangle corner."""
        return self.polygons.triangles if self.has_corner_colours else self.faces

    @cached_property
    def vertex_colours(self) -> Array | None:
        """(V, 3) colours. Corner colours are averaged at each vertex."""
        if self.colours is None or not self.has_corner_colours:
            return self.colours
        corner_vertices = self.polygons.corner_vertices
        corner_counts = np.maximum(np.bincount(corner_vertices, minlength=len(self.vertices)), 1)
        sums = segment_sum(corner_vertices, self.colours, len(self.vertices))
        return freeze_array(sums / corner_counts[:, None], copy=False)

    @cached_property
    def area_vectors(self) -> Array:
        """(F, 3) face normals scaled by the face areas."""
        a, b, c = self.vertices.take(self.faces.T, axis=0)
        return freeze_array(0.5 * cross(b - a, c - a), copy=False)

    @cached_property
    def face_areas(self) -> Array:
        """(F,) in squared units."""
        return freeze_array(compute_norms(self.area_vectors), copy=False)

    @cached_property
    def face_normals(self) -> Array:
        """(F, 3) unit vectors, or zero for degenerate faces."""
        return freeze_array(normalise_vectors(self.area_vectors), copy=False)

    @cached_property
    def vertex_areas(self) -> Array:
        """(V,) a third of the area of each vertex's faces, or 1 in a point cloud."""
        if not len(self.faces):
            return freeze_array(np.ones(len(self.vertices)), copy=False)
        corner_areas = np.repeat(self.face_areas / 3, 3)
        return freeze_array(np.bincount(self.faces.ravel(), corner_areas, len(self.vertices)), copy=False)

    @cached_property
    def vertex_normals(self) -> Array:
        """(V, 3) area-weighted unit normals, or zero for vertices without faces."""
        corner_area_vectors = np.repeat(self.area_vectors, 3, axis=0)
        sums = segment_sum(self.faces.ravel(), corner_area_vectors, len(self.vertices))
        return freeze_array(normalise_vectors(sums.astype(float, copy=False)), copy=False)

    @cached_property
    def diagonal(self) -> float:
        """The length of the bounding box's diagonal."""
        return float(np.linalg.norm(np.nanmax(self.vertices, axis=0) - np.nanmin(self.vertices, axis=0)))


def _convert_rows(values: ArrayLike, number_type: type, description: str) -> Array:
    """Return `values` as a read-only (N, 3) array of `number_type`, int or float. An array keeps its dtype."""
    try:
        array = freeze_array(values)
    except ValueError as error:
        raise InputError(f"{description} has rows of different lengths; expected shape (N, 3)") from error
    if array.shape == (0,):
        return freeze_array(np.zeros((0, 3), number_type), copy=False)
    if array.ndim != 2 or array.shape[1] != 3:
        raise InputError(f"{description} has shape {array.shape}; expected (N, 3)")
    if array.dtype.kind not in ("iu" if number_type is int else "iuf"):
        raise InputError(f"{description} has dtype {array.dtype}; expected {number_type.__name__}")
    return array if isinstance(values, np.ndarray) else freeze_array(array.astype(number_type), copy=False)
