"""The deformation of a whole template that follows from that of its skin."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Array, compute_norms, dot
from ..geometry.closest import build_kdtree
from ..geometry.displacement_transfer import transfer_displacements
from ..geometry.similarity import Similarity
from .local_similarity import LocalSimilarities
from .parameters import PARTS, SURFACE_FIT
from .parts import RigidPart, TemplateParts

_SUPPORT_VERTEX_COUNT = 8
_MAX_RETRACTION_STEP_COUNT = 40
# The scale of each retraction step, which resolves penetrations on opposite sides.
_RETRACTION_SCALE = 0.995


@dataclass(frozen=True, eq=False)
class TemplateDeformation:
    """A map from the v welded vertices of `parts` to (v, 3) `vertices`.

    Attributes:
        matrices: (v, 3, 3) the local rotation and scale.
        transforms: that of each rigid part.
    """

    parts: TemplateParts
    vertices: Array
    matrices: Array
    transforms: tuple[Similarity, ...]

    @classmethod
    def from_skin(cls, parts: TemplateParts, vertices: Array) -> Self:
        """Extend the skin's rows of (v, 3) `vertices` to the rigid parts and the sheets."""
        rest = parts.mesh.vertices
        vertices = vertices.copy()
        skin = np.flatnonzero(parts.is_skin)
        similarities = LocalSimilarities(rest[skin], parts.skin_weights[skin][:, skin], SURFACE_FIT.similarity_weight)
        matrices = np.zeros((len(rest), 3, 3))
        matrices[skin] = similarities.fit_matrices(vertices[skin])
        transforms = tuple(_fit_part(parts, part, vertices) for part in parts.rigid_parts)
        for part, transform in zip(parts.rigid_parts, transforms, strict=True):
            matrix = transform.scale * transform.rotation
            matrices += part.contact_weights[:, None, None] * (matrix - matrices)
            matrices[part.vertex_indices] = matrix
            vertices[part.vertex_indices] = transform(rest[part.vertex_indices])
        sheets = np.flatnonzero(~parts.is_skin & ~parts.is_rigid)
        ranks = range(1, min(_SUPPORT_VERTEX_COUNT, len(skin)) + 1)
        distances, neighbours = build_kdtree(rest[skin]).query(rest[sheets], ranks)
        neighbours = skin[neighbours]
        weights = 1 / np.maximum(distances, 1e-9 * parts.mesh.diagonal) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        offsets = np.einsum("nkab,nkb->nka", matrices[neighbours], rest[sheets, None] - rest[neighbours])
        vertices[sheets] = np.einsum("nk,nka->na", weights, vertices[neighbours] + offsets)
        matrices[sheets] = np.einsum("nk,nkab->nab", weights, matrices[neighbours])
        return cls(parts, vertices, matrices, transforms)

    def transform_offsets(self, offsets: Array) -> Array:
        """Return the (V, 3) `offsets` of the source's vertices, rotated and scaled like the surface around each."""
        return np.einsum("nab,nb->na", self.matrices[self.parts.nearest_welded_indices], offsets)

    def transform_parts(self, vertices: Array) -> TemplateParts:
        """Return the parts with the deformed (v, 3) `vertices` as their rest shape, and with the moved rigid parts."""
        rigid_parts = tuple(
            replace(part, centre=transform(part.centre), radius=transform.scale * part.radius)
            for part, transform in zip(self.parts.rigid_parts, self.transforms, strict=True)
        )
        return replace(self.parts.with_vertices(vertices), rigid_parts=rigid_parts)

    def deform_points(self, points: Array) -> Array:
        """Return the new positions of (N, 3) `points`, such as joints. Those inside a rigid part move with it."""
        if not len(points):
            return points
        rest = self.parts.mesh
        deformed = points + transfer_displacements(rest, (self.vertices - rest.vertices)[None], points)[0]
        for part, transform in zip(self.parts.rigid_parts, self.transforms, strict=True):
            is_inside = compute_norms(points - part.centre) < part.radius
            deformed[is_inside] = transform(points[is_inside])
        return deformed


def _fit_part(parts: TemplateParts, part: RigidPart, vertices: Array) -> Similarity:
    """Return the transform with which `part` follows the skin at (v, 3) `vertices`, and stays under it."""
    rest = parts.mesh
    transform = part.fit_transform(rest, vertices, parts.is_visible)
    if part.is_eyeball:  # The fit has kept the eyelids on it.
        return transform
    cover = np.flatnonzero(parts.is_visible & (part.distances < 1))
    points = rest.vertices[part.vertex_indices]
    distances, nearest = build_kdtree(points).query(rest.vertices[cover])
    depths = dot(rest.vertices[cover] - points[nearest], rest.vertex_normals[cover])
    is_above = depths > 0.7 * distances
    cover = cover[is_above]
    points = points[nearest[is_above]]
    min_depths = PARTS.min_depth_fraction * transform.scale * depths[is_above]
    normals = rest.vertex_normals[cover] @ transform.rotation.T
    for _ in range(_MAX_RETRACTION_STEP_COUNT if len(cover) else 0):
        deficits = min_depths - dot(vertices[cover] - transform(points), normals)
        worst = deficits.argmax()
        if deficits[worst] < 1e-3 * part.radius:
            break
        centre = transform(part.centre) - deficits[worst] * normals[worst]
        transform = replace(transform, scale=_RETRACTION_SCALE * transform.scale)
        transform = replace(transform, offset=transform.offset + centre - transform(part.centre))
    return transform
