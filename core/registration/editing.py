"""Local corrections of a finished registration that keep it on the target: pins, and relaxation.

Each costs time in proportion to the region that it moves, so that an interactive tool can call it.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from ..arrays import Array, compute_norms, dot, project_to_tangent_plane, segment_sum
from ..geometry.clean import clean_mesh
from ..geometry.closest import SurfaceIndex
from ..geometry.laplacian import factorise_screened_poisson, factorise_symmetric
from ..geometry.mesh import Mesh
from .marks.parameters import RefitParameters
from .marks.refit import refit_vertices
from .parameters import EDITING
from .refinement.foldovers import find_folded_edges
from .template import Template

# With the defaults, the vertices of a stroke would drift to the edges of the target's facets.
_PIN_REFIT = RefitParameters(iteration_count=1, damping_weight=0.5)
# The repair of new folds smooths the displacement, which would cancel the motion that opens the old ones.
_BRUSH_REFIT = replace(_PIN_REFIT, max_unfolding_pass_count=0)


class RegistrationEditor:
    """Edits `vertices`, the (v, 3) active vertices of `template` on `target`. All are in the working frame.

    The vertices in the (v,) mask `is_hidden` follow the others, and are not projected.
    """

    def __init__(self, template: Template, target: Mesh, vertices: Array, is_hidden: Array) -> None:
        self.vertices = vertices
        self._template = template
        self._rest = template.surface.mesh
        self._weights = template.refinement_operators.cotangent_weights
        self._is_hidden = is_hidden
        cleaned = clean_mesh(target)
        self._target = SurfaceIndex(cleaned.mesh)
        self._is_target_boundary = np.isin(np.arange(len(cleaned.mesh.vertices)), cleaned.edges.boundary_edges)
        indices = np.flatnonzero(~is_hidden)[:: 1 + len(vertices) // EDITING.sample_count]
        points, distances = self._target.find_closest_points(vertices[indices])
        cosines = dot(cleaned.mesh.face_normals[points.face_indices], self.mesh.vertex_normals[indices])
        # The winding of an open surface is arbitrary.
        self._normal_sign = -1 if cosines.sum() < 0 else 1
        self.is_on_target = bool(np.median(distances) < EDITING.max_median_distance)

    @property
    def mesh(self) -> Mesh:
        return Mesh(self.vertices, self._rest.faces)

    def move_pins(self, pin_matrix: sparse.csr_array, positions: Array) -> None:
        """Move the points that the (L, v) `pin_matrix` interpolates to (L, 3) `positions`, with their surroundings."""
        start = self.vertices
        distance = compute_norms(positions - pin_matrix @ start).max()
        if distance < EDITING.min_displacement:
            return
        radius = max(EDITING.pin_radius_factor * distance, EDITING.min_pin_radius)
        kernels = self._compute_kernels(pin_matrix, pin_matrix @ start, radius)
        interpolation = kernels @ np.linalg.pinv(pin_matrix @ kernels, rtol=EDITING.kernel_tolerance)
        has_moved = compute_norms(interpolation @ (positions - pin_matrix @ start)) > EDITING.min_displacement
        interpolation[~has_moved] = 0
        indices = np.flatnonzero(has_moved)
        masses = self.mesh.vertex_areas[indices] + 1e-9
        weights = self._weights[indices][:, indices]
        for width in EDITING.smoothing_widths:
            smoother = factorise_screened_poisson(weights, masses, width * distance)
            for _ in range(EDITING.projection_count):
                self.vertices = self.vertices + interpolation @ (positions - pin_matrix @ self.vertices)
                offsets, confidences = self._compute_target_offsets(indices, 2 * distance)
                smoothed = smoother.solve(np.c_[offsets, np.ones(len(indices))] * (masses * confidences)[:, None])
                steps = smoothed[:, :3] / np.maximum(smoothed[:, 3:], EDITING.min_confidence)
                self.vertices[indices] += steps
        self.vertices = self.vertices + interpolation @ (positions - pin_matrix @ self.vertices)
        self._finish_edit(start, has_moved, distance, _PIN_REFIT)
        # The projection has moved the pins slightly. This is the least motion of their corners that restores them.
        inverse = np.linalg.pinv((pin_matrix @ pin_matrix.T).toarray(), rtol=EDITING.corner_tolerance)
        self.vertices += pin_matrix.T @ (inverse @ (positions - pin_matrix @ self.vertices))

    def relax_region(self, centre: Array, radius: float, is_fixed: Array) -> None:
        """Slide the surface within `radius` of `centre` one step towards the template's proportions.

        The boundary and the vertices in the (v,) mask `is_fixed` stay.
        """
        start = self.vertices
        nearest = np.where(self._is_hidden, np.inf, compute_norms(start - centre)).argmin()
        point_matrix = sparse.csr_array(([1.0], ([0], [nearest])), (1, len(start)))
        falloffs = np.sqrt(self._compute_kernels(point_matrix, centre[None], radius)[:, 0])
        falloffs[is_fixed] = 0
        falloffs[self._template.surface.edges.boundary_edges] = 0
        has_moved = falloffs > 0
        if not has_moved.any():
            return
        patch = np.union1d(np.flatnonzero(has_moved), self._weights[has_moved].indices)
        is_free = has_moved[patch]
        is_folded = self._find_folded_vertices()
        laplacian, residuals = self._compute_spring_forces(patch, is_folded[patch])
        normals = self._target.mesh.face_normals[self._target.find_closest_points(start[has_moved], 3)[0].face_indices]
        forces = project_to_tangent_plane(residuals[is_free], normals)
        damping = sparse.eye_array(len(forces)) / len(patch)
        steps = factorise_symmetric(laplacian[is_free][:, is_free] + damping).solve(forces)
        steps = project_to_tangent_plane(steps, normals) * falloffs[has_moved, None]
        max_step = EDITING.max_relax_step * radius
        self.vertices = start.copy()
        steps *= EDITING.relax_rate
        self.vertices[has_moved] += steps * (max_step / np.maximum(compute_norms(steps), max_step))[:, None]
        self._finish_edit(start, has_moved, EDITING.max_relax_projection * radius, _BRUSH_REFIT)

    def _find_folded_vertices(self) -> Array:
        """Return the (v,) mask of the corners of the faces at a folded edge."""
        face_pairs = self._template.refinement_operators.smooth_face_pairs
        is_folded = np.zeros(len(self.vertices), bool)
        is_folded[self._rest.faces[face_pairs[find_folded_edges(self._template, self.vertices)]]] = True
        return is_folded

    def _compute_spring_forces(self, patch: Array, is_folded: Array) -> tuple[sparse.csr_array, Array]:
        """Return the (N, N) Laplacian of the vertices `patch`, and the (N, 3) forces of springs along its edges.

        The rest lengths are the template's, at the patch's mean scale. Such springs would hold a fold, so they shorten
        to 0, which gives a harmonic map, with the fraction of the (N,) mask `is_folded`.
        """
        weights = self._weights[patch][:, patch].tocoo()
        starts, ends = weights.coords
        rest_edges, edges = (
            points[patch[ends]] - points[patch[starts]] for points in (self._rest.vertices, self.vertices)
        )
        rest_lengths = compute_norms(rest_edges)
        lengths = compute_norms(edges) + 1e-12
        rest_lengths *= EDITING.rest_length_fraction * lengths.sum() / rest_lengths.sum()
        fold_fraction = min(is_folded.mean() / EDITING.max_fold_fraction, 1)
        rest_lengths *= 1 - fold_fraction
        tensions = weights.data * (1 - rest_lengths / lengths)
        forces = segment_sum(starts, tensions[:, None] * edges, len(patch))
        return sparse.diags_array(weights.sum(axis=1)) - weights.tocsr(), forces

    def _compute_kernels(self, point_matrix: sparse.csr_array, positions: Array, radius: float) -> Array:
        """Return (v, L) Wendland functions of the distance along the edges from the (L, 3) `positions`.

        The rows of the (L, v) `point_matrix` name the vertices next to each.
        """
        edges = self._template.surface.edges.vertices
        vertex_count = len(self.vertices)
        point_indices, corners = point_matrix.tocoo().coords
        # Each point is one more node, with directed edges to its corners.
        starts = np.concatenate([edges[:, 0], edges[:, 1], vertex_count + point_indices])
        ends = np.concatenate([edges[:, 1], edges[:, 0], corners])
        nodes = np.vstack([self.vertices, positions])
        lengths = compute_norms(nodes[starts] - nodes[ends]) + 1e-12
        graph = sparse.csr_array((lengths, (starts, ends)), (len(nodes), len(nodes)))
        distances = dijkstra(graph, indices=np.arange(vertex_count, len(nodes)), limit=radius)
        fractions = np.minimum(distances[:, :vertex_count].T / radius, 1)
        return (1 - fractions) ** 4 * (4 * fractions + 1)

    def _compute_target_offsets(self, indices: Array, max_distance: float) -> tuple[Array, Array]:
        """Return the (N, 3) offsets from the vertices `indices` to the target, and (N,) whether each is a match."""
        target = self._target.mesh
        points, distances = self._target.find_closest_points(self.vertices[indices], 3)
        cosines = self._normal_sign * dot(target.face_normals[points.face_indices], self.mesh.vertex_normals[indices])
        is_beyond = dot(points.weights, self._is_target_boundary[target.faces[points.face_indices]]) > 1 - 1e-6
        is_beyond &= points.weights.min(axis=1) < 1e-6
        # The normal of a folded vertex is meaningless.
        is_compatible = (cosines > 0) | self._find_folded_vertices()[indices]
        is_match = is_compatible & (distances < max_distance) & ~is_beyond & ~self._is_hidden[indices]
        return points.interpolate_positions(target) - self.vertices[indices], is_match

    def _finish_edit(self, start: Array, has_moved: Array, max_distance: float, parameters: RefitParameters) -> None:
        """Project the vertices in the (v,) mask `has_moved`, which were at (v, 3) `start`, onto the target."""
        indices = np.flatnonzero(has_moved)
        offsets, is_match = self._compute_target_offsets(indices, max_distance)
        self.vertices[indices] += offsets * is_match[:, None]
        if (is_visible := has_moved & ~self._is_hidden).any():
            self.vertices = refit_vertices(self._template, start, self.vertices, is_visible, self._target, parameters)
