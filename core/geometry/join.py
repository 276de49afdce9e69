"""Mesh concatenation."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array, freeze_array
from .mesh import Mesh, PolygonData

DEFAULT_GREY = 0.8


def join_meshes(meshes: Sequence[Mesh], name: str) -> Mesh:
    """Concatenate `meshes` without welding. Materials are merged by name, and missing attributes are filled with 0."""
    layouts = [mesh.polygons for mesh in meshes]
    vertex_counts = [len(mesh.vertices) for mesh in meshes]
    corner_counts = [len(layout.corner_vertices) for layout in layouts]
    materials = tuple(dict.fromkeys(material for layout in layouts for material in layout.materials or ("",)))
    face_data = [
        {**layout.face_data, "material_index": _remap_material_indices(layout, materials)} for layout in layouts
    ]
    joined_layout = PolygonData(
        corner_counts=np.concatenate([layout.corner_counts for layout in layouts]),
        corner_vertices=_join_indices([layout.corner_vertices for layout in layouts], vertex_counts),
        triangles=_join_indices([layout.triangles for layout in layouts], corner_counts),
        edges=_join_indices([layout.edges for layout in layouts], vertex_counts),
        corner_data=_join_attributes([layout.corner_data for layout in layouts], corner_counts),
        face_data=_join_attributes(face_data, [len(layout.corner_counts) for layout in layouts]),
        edge_data=_join_attributes([layout.edge_data for layout in layouts], [len(layout.edges) for layout in layouts]),
        materials=materials if any(materials) else (),
    )
    vertex_data = _join_attributes([mesh.vertex_data for mesh in meshes], vertex_counts)
    vertices = freeze_array(np.concatenate([mesh.vertices for mesh in meshes]), copy=False)
    return Mesh(vertices, joined_layout.faces, _join_colours(meshes), name, joined_layout, vertex_data=vertex_data)


def _remap_material_indices(layout: PolygonData, materials: tuple[str, ...]) -> Array:
    """Return the (P,) index in `materials` of each polygon's material."""
    index_map = np.array([materials.index(material) for material in layout.materials or ("",)], np.int32)
    return index_map.take(layout.face_data.get("material_index", np.zeros(len(layout.corner_counts), int)), mode="clip")


def _join_indices(index_arrays: list[Array], element_counts: list[int]) -> Array:
    """Concatenate `index_arrays`, each offset by the sum of the preceding `element_counts`."""
    offsets = np.cumsum([0, *element_counts[:-1]]).tolist()
    return np.concatenate([indices + offset for indices, offset in zip(index_arrays, offsets, strict=True)])


def _join_attributes(tables: list[dict[str, Array]], row_counts: list[int]) -> dict[str, Array]:
    prototypes = {name: values for table in tables for name, values in table.items()}
    return {
        name: np.concatenate(
            [
                table[name] if name in table else np.zeros((row_count, *prototype.shape[1:]), prototype.dtype)
                for table, row_count in zip(tables, row_counts, strict=True)
            ]
        )
        for name, prototype in prototypes.items()
    }


def _join_colours(meshes: Sequence[Mesh]) -> Array | None:
    if all(mesh.colours is None for mesh in meshes):
        return None
    is_per_corner = any(mesh.has_corner_colours for mesh in meshes)
    blocks = []
    for mesh in meshes:
        colours = np.full(mesh.vertices.shape, DEFAULT_GREY) if mesh.colours is None else mesh.colours
        if is_per_corner and not mesh.has_corner_colours:
            colours = colours[mesh.polygons.corner_vertices]
        blocks.append(colours)
    return np.concatenate(blocks)
