"""Optional parts: each is full size in the examples that have it, and collapsed onto the body in the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from ...arrays import Array
from ...geometry.closest import SurfaceIndex
from ...geometry.colour_sampling import transfer_vertex_colours
from ...geometry.join import DEFAULT_GREY, join_meshes
from ...geometry.mesh import Mesh
from ...geometry.parts import COLLAPSED_SCALE, compute_contact_weights, select_surface
from ..example import Example
from .fitting import compute_centroid, fit_part, pair_parts
from .footprints import find_footprint_replacements
from .parameters import MATCHING


@dataclass(frozen=True, eq=False)
class Attachment:
    """An optional part of P vertices, on a base of V vertices.

    Attributes:
        mesh: the part in one example that has it, in the model's frame.
        anchor: (3,) the point at which it touches that example.
        anchor_weights: (V,) the vertices of the body that carry the anchor.
        anchor_offset: (3,) the anchor minus the weighted sum of those vertices.
        shapes: `mesh` with the vertices and colours of each example that has it, by that example's index.
    """

    mesh: Mesh
    anchor: Array
    anchor_weights: Array
    anchor_offset: Array
    shapes: dict[int, Mesh] = field(default_factory=dict)

    @classmethod
    def from_mesh(cls, mesh: Mesh, owner: Mesh, is_body: Array) -> "Attachment":
        """Return the attachment for `mesh`, which touches the (V,) vertices `is_body` of the base's shape `owner`."""
        body_index = SurfaceIndex(select_surface(owner, is_body))
        contact_weights = compute_contact_weights(mesh, body_index)
        interpolation = body_index.find_closest_points(mesh.vertices)[0].build_interpolation_matrix(body_index.mesh)
        weights = np.zeros(len(is_body))
        weights[is_body] = interpolation.T @ contact_weights
        anchor = contact_weights @ mesh.vertices
        return cls(mesh, anchor, weights, anchor - weights @ owner.vertices)

    def compute_vertices(self, base_vertices: Array, scale: float = COLLAPSED_SCALE) -> Array:
        """Return the (P, 3) vertices at `scale`, on the shape with the (V, 3) `base_vertices`."""
        anchor = self.anchor_weights @ base_vertices + self.anchor_offset
        return anchor + scale * (self.mesh.vertices - self.anchor)


def share_attachments(
    attachments: Sequence[Attachment], meshes: Sequence[Mesh], example_index: int, shape: Mesh
) -> list[Mesh]:
    """Record in `attachments` those of an example's `meshes` that are the same part, and return the others.

    `shape` is the base on that example.
    """
    predicted = [item.mesh.with_vertices(item.compute_vertices(shape.vertices, 1)) for item in attachments]
    shared_indices = set()
    for index, mesh_index in pair_parts(
        predicted, list(map(compute_centroid, predicted)), meshes, shape.diagonal
    ).items():
        source = predicted[index]
        target = meshes[mesh_index]
        fit = fit_part(source, target)
        if fit.residual <= MATCHING.shared_residuals[_are_alike(source, target)]:
            fitted = source.with_vertices(fit.vertices)
            colours = transfer_vertex_colours(fitted, target)
            attachments[index].shapes[example_index] = fitted if colours is None else replace(fitted, colours=colours)
            shared_indices.add(mesh_index)
    return [mesh for index, mesh in enumerate(meshes) if index not in shared_indices]


def _are_alike(first: Mesh, second: Mesh) -> bool:
    """Return whether two parts have about the same size and mean colour, unlike a taxi's sign and a light bar."""
    meshes = (first, second)
    colours = [compute_centroid(mesh, mesh.vertex_colours) for mesh in meshes if mesh.colours is not None]
    colour_difference = np.ptp(colours, axis=0).max() if colours else 0
    size_ratio = max(mesh.diagonal for mesh in meshes) / min(mesh.diagonal for mesh in meshes)
    return bool(
        colour_difference <= MATCHING.max_shared_colour_difference and size_ratio <= MATCHING.max_shared_size_ratio
    )


def _conform_attributes(mesh: Mesh, base: Mesh) -> Mesh:
    """Return `mesh` with only the attributes that `base` has, and with its colours on the same elements."""
    layout = mesh.polygons
    base_layout = base.polygons
    corner_data = {name: values for name, values in layout.corner_data.items() if name in base_layout.corner_data}
    if base_layout.get_uv_map() is not None and (uvs := layout.get_uv_map()) is not None:
        corner_data[next(iter(base_layout.corner_data))] = uvs
    face_names = ("material_index", *base_layout.face_data)
    face_data = {name: values for name, values in layout.face_data.items() if name in face_names}
    return replace(mesh, layout=replace(layout, corner_data=corner_data, face_data=face_data))


def _get_colour_rows(mesh: Mesh, base: Mesh) -> Array:
    """Return the colours of `mesh`, per corner if `base` has them so, and otherwise per vertex."""
    if base.has_corner_colours and mesh.has_corner_colours:
        return np.asarray(mesh.colours)
    colours = np.full(mesh.vertices.shape, DEFAULT_GREY) if mesh.vertex_colours is None else mesh.vertex_colours
    return colours[mesh.polygons.corner_vertices] if base.has_corner_colours else colours


def append_meshes(base: Mesh, attachments: Sequence[Attachment]) -> Mesh:
    """Return `base`, followed by the meshes of `attachments`. The bones of its anchor move each as a whole."""
    if not attachments:
        return base
    meshes = [attachment.mesh for attachment in attachments]
    joined = join_meshes([base, *(_conform_attributes(mesh, base) for mesh in meshes)], base.name)
    colours = base.colours
    if colours is not None:
        colours = np.vstack([colours, *(_get_colour_rows(mesh, base) for mesh in meshes)])
    skeleton = base.skeleton
    if skeleton:
        anchors = sparse.csr_array(np.stack([np.maximum(item.anchor_weights, 0) for item in attachments]))
        rows = np.repeat(np.arange(len(meshes)), [len(mesh.vertices) for mesh in meshes])
        prolongation = sparse.vstack([sparse.eye_array(len(base.vertices)), anchors[rows]], format="csr")
        skeleton = skeleton.interpolate_vertices(prolongation)
    return replace(
        base, vertices=joined.vertices, faces=joined.faces, colours=colours, layout=joined.layout, skeleton=skeleton
    )


def append_attachments(example: Example, index: int, attachments: Sequence[Attachment], base: Mesh) -> Example:
    """Return `example`, which has the vertices of `base` and this `index`, followed by those of `attachments`."""
    if not attachments:
        return example
    meshes = [
        item.shapes.get(index) or item.mesh.with_vertices(item.compute_vertices(example.vertices))
        for item in attachments
    ]
    blocks = [mesh.vertices for mesh in meshes]
    padding = (0, sum(map(len, blocks)))
    colours = example.colours
    if colours is not None:
        colours = np.vstack([colours, *(_get_colour_rows(mesh, base) for mesh in meshes)])
        points = example.vertices[base.polygons.corner_vertices] if base.has_corner_colours else example.vertices
        for mesh in (item.shapes[index] for item in attachments if index in item.shapes):
            rows, source_rows = find_footprint_replacements(points, mesh)
            colours[rows] = colours[source_rows]
    return replace(
        example,
        vertices=np.vstack([example.vertices, *blocks]),
        colours=colours,
        distances=None if example.distances is None else np.pad(example.distances, padding),
        guessed=None if example.guessed is None else np.pad(example.guessed, padding),
        doubtful=None if example.doubtful is None else np.pad(example.doubtful, padding),
    )
