"""The bones and skin weights of a rigged mesh."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from ..arrays import Array, concatenate_ranges, freeze_fields

if TYPE_CHECKING:
    from scipy import sparse


@dataclass(frozen=True, eq=False)
class Skeleton:
    """B bones, and their weights on V vertices with up to I influences each, in the frame in which a mesh was read.

    Attributes:
        names: of the bones. A parent precedes its children.
        parents: (B,) bone indices, or -1 for a root.
        endpoints: (B, 2, 3) each bone's head and tail in the rest pose.
        rest_vertices: (V, 3) the mesh in the rest pose.
        bone_indices: (V, I) the bones that deform each vertex.
        weights: (V, I) their weights. A row sums to 1, or to 0 if no bone deforms the vertex.
        posed_vertices: (V, 3) the mesh as it was read, if that was in another pose.
    """

    names: tuple[str, ...]
    parents: Array
    endpoints: Array
    rest_vertices: Array
    bone_indices: Array
    weights: Array
    posed_vertices: Array | None = None

    def __post_init__(self) -> None:
        freeze_fields(self, "parents", "endpoints", "rest_vertices", "bone_indices", "weights", "posed_vertices")

    @property
    def weight_matrix(self) -> "sparse.csr_array":
        """(V, B) the skin weights."""
        from scipy import sparse

        rows, columns = np.nonzero(self.weights)
        entries = (self.weights[rows, columns], (rows, self.bone_indices[rows, columns]))
        return sparse.csr_array(entries, shape=(len(self.weights), len(self.names)))

    def apply_transform(self, matrix: Array) -> Self:
        """Return the skeleton in another frame, given the 4 x 4 `matrix` to it."""
        linear = matrix[:3, :3].T
        offset = matrix[:3, 3]
        return replace(
            self,
            endpoints=self.endpoints @ linear + offset,
            rest_vertices=self.rest_vertices @ linear + offset,
            posed_vertices=None if self.posed_vertices is None else self.posed_vertices @ linear + offset,
        )

    def select_vertices(self, is_kept: Array) -> Self:
        """Return the skeleton of the vertices in the (V,) mask `is_kept`."""
        return replace(
            self,
            rest_vertices=self.rest_vertices[is_kept],
            bone_indices=self.bone_indices[is_kept],
            weights=self.weights[is_kept],
            posed_vertices=None if self.posed_vertices is None else self.posed_vertices[is_kept],
        )

    def interpolate_vertices(self, prolongation: "sparse.csr_array") -> Self:
        """Return the skeleton of a refined mesh in the rest pose, given its (N, V) `prolongation` matrix."""
        bone_indices, weights = pack_weights(prolongation @ self.weight_matrix)
        rest_vertices = prolongation @ self.rest_vertices
        return replace(
            self, rest_vertices=rest_vertices, bone_indices=bone_indices, weights=weights, posed_vertices=None
        )


def pack_weights(matrix: "sparse.csr_array") -> tuple[Array, Array]:
    """Return the `bone_indices` and the normalised `weights` of a `Skeleton`, for a (V, B) `matrix`."""
    counts = np.diff(matrix.indptr)
    rows = np.repeat(np.arange(len(counts)), counts)
    columns = concatenate_ranges(np.zeros_like(counts), counts)
    bone_indices = np.zeros((len(counts), counts.max(initial=1)), np.int32)
    weights = np.zeros(bone_indices.shape, np.float32)
    bone_indices[rows, columns] = matrix.indices
    weights[rows, columns] = matrix.data
    return bone_indices, weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
