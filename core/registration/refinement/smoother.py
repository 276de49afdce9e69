"""Prefactorised Laplacian smoothing of vertex updates."""

from dataclasses import dataclass

from scipy import sparse
from scipy.sparse.linalg import SuperLU

from ...arrays import Array
from ...geometry.clean import clean_mesh
from ...geometry.closest import SurfaceIndex
from ...geometry.laplacian import compute_cotangent_weights, factorise_screened_poisson
from ...geometry.mesh import Mesh
from ...geometry.simplify import detail_levels, simplify
from ...geometry.surface_points import SurfacePoints, sample_surface
from ...settings import WarpSettings
from ..constraints import Controls
from ..template_surface import TemplateSurface
from .parameters import SMOOTHER


@dataclass(frozen=True, eq=False)
class LaplacianSmoother:
    """Solves `(M + width**2 L) x = b` on a mesh of v vertices, for its mass matrix M and Laplacian L.

    Attributes:
        samples: N surface samples, with their (N, v) `sample_matrix` and (N,) `data_weights`.
        factorisation: of the system on the mesh, or on a decimated copy with u vertices.
        prolongation: (v, u) from that copy to the mesh, if there is one.
    """

    samples: SurfacePoints
    sample_matrix: sparse.csr_array
    data_weights: Array
    factorisation: SuperLU
    prolongation: sparse.csr_array | None
    width: float

    def solve_system(self, rhs: Array) -> Array:
        """Return the (v, D) solution for (v, D) `rhs`."""
        if self.prolongation is None:
            return self.factorisation.solve(rhs)
        return self.prolongation @ self.factorisation.solve(self.prolongation.T @ rhs)


def build_smoothers(
    surface: TemplateSurface, settings: WarpSettings, controls: Controls
) -> tuple[LaplacianSmoother, LaplacianSmoother]:
    """Return the coarse and the fine smoother of the active mesh."""
    mesh = surface.mesh
    triangles = Mesh(mesh.vertices, mesh.faces)
    if settings.cut_level:
        decimated = detail_levels(triangles, settings.cut_level)[-1].mesh
    else:
        decimated = simplify(triangles, SMOOTHER.max_face_count, evenness=0.1)
    domain = surface.active
    prolongation = None
    if decimated is not triangles:
        domain = clean_mesh(decimated)
        closest_points = SurfaceIndex(domain.mesh).find_closest_points(mesh.vertices, 2)[0]
        prolongation = closest_points.build_interpolation_matrix(domain.mesh)
    weights = compute_cotangent_weights(domain.mesh, domain.component_labels, settings.extra_springs)

    def build_smoother(width: float, sample_count: int) -> LaplacianSmoother:
        samples = sample_surface(mesh, sample_count)
        return LaplacianSmoother(
            samples,
            samples.build_interpolation_matrix(mesh),
            controls.compute_data_weights(surface, samples.interpolate_positions(mesh)),
            factorise_screened_poisson(weights, domain.mesh.vertex_areas, width * settings.smoothness),
            prolongation,
            width,
        )

    return (
        build_smoother(SMOOTHER.coarse_width, SMOOTHER.sample_count // 2),
        build_smoother(SMOOTHER.fine_width, max(SMOOTHER.sample_count, len(domain.mesh.vertices))),
    )
