"""The target-independent precomputation of the refinement, on a template's v active vertices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...arrays import Array, compute_norms, project_to_tangent_plane
from ...geometry.laplacian import compute_cotangent_weights
from ...settings import WarpSettings
from ..constraints import Controls
from ..template_surface import TemplateSurface
from .parameters import FOLDOVERS
from .smoother import LaplacianSmoother, build_smoothers


@dataclass(frozen=True, eq=False)
class RefinementOperators:
    surface: TemplateSurface
    settings: WarpSettings
    controls: Controls

    @cached_property
    def smoothers(self) -> tuple[LaplacianSmoother, LaplacianSmoother]:
        """The coarse smoother and the fine one."""
        return build_smoothers(self.surface, self.settings, self.controls)

    @cached_property
    def cotangent_weights(self) -> sparse.csr_array:
        """(v, v), without links between components."""
        return compute_cotangent_weights(self.surface.mesh, self.surface.active.component_labels, 0)

    @cached_property
    def smooth_face_pairs(self) -> Array:
        """(E, 2) the faces at each edge that is smooth at rest."""
        pairs = self.surface.active.edges.find_half_edge_pairs() // 3
        normals = self.surface.mesh.face_normals
        max_chord = 2 * np.sin(np.radians(FOLDOVERS.max_smooth_degrees) / 2)
        return pairs[compute_norms(normals[pairs[:, 0]] - normals[pairs[:, 1]]) < max_chord]

    def smooth_vertex_values(self, values: Array) -> Array:
        """Low-pass filter (v, D) `values` at the coarse width."""
        return self.smoothers[0].solve_system(values * self.surface.mesh.vertex_areas[:, None])

    def smooth_tangential_displacement(self, vertices: Array) -> Array:
        """Return (v, 3) `vertices` with half of their high-frequency tangential displacement removed."""
        rest = self.surface.mesh
        displacements = vertices - rest.vertices
        high_frequency = displacements - self.smooth_vertex_values(displacements)
        return vertices - project_to_tangent_plane(high_frequency, rest.with_vertices(vertices).vertex_normals) / 2
