"""The pivot, orientation and scale of each part, as functions of a mesh's vertices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .closest import SurfaceIndex
from .mesh import Mesh, Part
from .parts import (
    COLLAPSED_SCALE,
    compute_area_weights,
    compute_contact_weights,
    compute_minimal_rotation,
    find_revolution_axis,
    get_parts,
    label_part_vertices,
    select_surface,
)

# A shape has a part if that has at least this fraction of its largest size in any shape.
_MIN_PRESENT_SCALE = 20 * COLLAPSED_SCALE
# The relative singular value below which the shapes of a part count as linearly dependent.
_SHAPE_RANK_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class PartFrame:
    """The local frame of a part of P vertices. Its pivot and its scale are linear in the vertices.

    Attributes:
        label: the part's `PART_INDEX`.
        vertex_indices: (P,) its rows in the mesh.
        pivot_weights: (P,) with a sum of 1.
        rotation: (3, 3) from the local axes to those of the mesh. A round part's axis is one of its local axes.
        full_shape: (P, 3) its mean offsets from the pivot, in the shapes that have it.
        scale_weights: (P, 3) the linear functional that is 1 for each of those shapes.
        is_present: (N,) whether each shape has it.
    """

    part: Part
    label: int
    vertex_indices: Array
    pivot_weights: Array
    rotation: Array
    full_shape: Array
    scale_weights: Array
    is_present: Array

    def decompose_vertices(self, vertices: Array) -> tuple[Array, Array, float]:
        """Return the (3,) pivot, the (P, 3) offsets from it and the scale, for (V, 3) positions or displacements."""
        points = vertices[self.vertex_indices]
        pivot = self.pivot_weights @ points
        offsets = points - pivot
        return pivot, offsets, float(np.vdot(self.scale_weights, offsets))

    def set_scale(self, vertices: Array, scale: float) -> None:
        """Give the part `scale` about its pivot in the (V, 3) `vertices`, with the shape that it has in a scene."""
        pivot, offsets, old_scale = self.decompose_vertices(vertices)
        shape = offsets + (1 - old_scale) * self.full_shape
        vertices[self.vertex_indices] = pivot + max(scale, COLLAPSED_SCALE) * shape


def compute_part_frames(mesh: Mesh, shapes: Sequence[Array] = ()) -> tuple[PartFrame, ...]:
    """Return the frame of each part of `mesh` that has vertices. `shapes` are the (V, 3) examples of its model."""
    labels = label_part_vertices(mesh)
    return tuple(
        _compute_part_frame(mesh, shapes, labels, label)
        for label in range(1, len(get_parts(mesh)) + 1)
        if (labels == label).any()
    )


def _compute_part_frame(mesh: Mesh, shapes: Sequence[Array], labels: Array, label: int) -> PartFrame:
    part = get_parts(mesh)[label - 1]
    indices = np.flatnonzero(labels == label)
    *sizes, own_size = (np.linalg.norm(np.ptp(vertices[indices], axis=0)) for vertices in (*shapes, mesh.vertices))
    is_present = np.array(sizes) >= _MIN_PRESENT_SCALE * max([*sizes, own_size])
    owners = [shapes[index] for index in np.flatnonzero(is_present).tolist()] or [mesh.vertices]
    reference = Mesh(owners[0] if part.is_optional else mesh.vertices, mesh.faces)
    surface = select_surface(reference, labels == label)
    pivot_weights = compute_area_weights(surface)
    if part.is_optional:
        pivot_weights = compute_contact_weights(surface, SurfaceIndex(select_surface(reference, labels == 0)))
    offsets = np.stack([vertices[indices] - pivot_weights @ vertices[indices] for vertices in owners])
    full_shape = offsets.mean(axis=0)
    rows = offsets.reshape(len(owners), -1)
    scale_weights = np.linalg.lstsq(rows, np.ones(len(rows)), rcond=_SHAPE_RANK_TOLERANCE)[0].reshape(-1, 3)
    scale_weights /= max(float(np.vdot(scale_weights, full_shape)), np.finfo(float).tiny)
    rotation = np.eye(3)
    if axis := find_revolution_axis(surface):
        nearest = np.abs(axis.direction).argmax()
        rotation = compute_minimal_rotation(np.sign(axis.direction[nearest]) * rotation[nearest], axis.direction)
    return PartFrame(part, label, indices, pivot_weights, rotation, full_shape, scale_weights, is_present)


def collapse_inverted_parts(vertices: Array, frames: Sequence[PartFrame]) -> None:
    """In the (V, 3) `vertices` of an instance, collapse each optional part whose scale is negative."""
    for frame in frames:
        if frame.part.is_optional and frame.decompose_vertices(vertices)[2] < 0:
            frame.set_scale(vertices, 0)
