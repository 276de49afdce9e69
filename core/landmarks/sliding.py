"""Sliding semi-landmarks: points whose position along a curve or surface is arbitrary, and is fitted to the mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array, dot, freeze_array, iterate_batches, normalise_vectors
from ..errors import InputError
from ..geometry.closest import SurfaceIndex, build_kdtree
from ..geometry.mesh import Mesh
from ..progress import ProgressCallback, Status, ignore_progress
from ..statistics.procrustes import solve_generalised_procrustes
from .outlines import Polyline
from .spline import bending_matrix

SLIDING_CRITERIA = ("bending", "procrustes")
_ITERATION_COUNT = 5
_NEIGHBOUR_COUNT = 7
_MATRIX_ELEMENTS_PER_BATCH = 100_000
_LINE_SEARCH_STEP_SIZES = (1, 0.5, 0.25, 0.1)
# Regularises the directions of zero bending energy, along which points would otherwise drift.
_DAMPING = 1e-4


@dataclass(frozen=True, eq=False)
class Sliding:
    """The landmarks that slide, by zero-based index.

    Attributes:
        curves: the indices in order along each curve. The first and last are fixed, and are equal for a closed curve.
        surface: the indices of the landmarks that slide on a surface, in 3D.
        meshes: each specimen's surface. Without them, a point stays in the plane fitted to its nearest neighbours.
        criterion: what is minimised: the "bending" energy from the mean, or the "procrustes" distance to it.
    """

    curves: tuple[tuple[int, ...], ...] = ()
    surface: tuple[int, ...] = ()
    meshes: tuple[Mesh, ...] = ()
    criterion: str = "bending"

    @cached_property
    def dof_landmark_indices(self) -> Array:
        """(F,) the landmark of each degree of freedom: one per curve point, followed by two per surface point."""
        curve_indices = [index for curve in self.curves for index in curve[1:-1]]
        return freeze_array(np.array([*curve_indices, *self.surface, *self.surface], int), copy=False)


def slide_semilandmarks(
    points: Array,
    sliding: Sliding,
    *,
    reflect: bool = False,
    name: str = "landmarks",
    progress: ProgressCallback = ignore_progress,
) -> Array:
    """Slide the semi-landmarks of complete (N, P, D) `points`. Each specimen stays in its original frame."""
    _validate_sliding(points, sliding, name)
    batches = list(iterate_batches(len(points), max(_MATRIX_ELEMENTS_PER_BATCH // points.shape[1] ** 2, 1)))
    solvers = [_SlidingSolver(points[batch], sliding, sliding.meshes[batch]) for batch in batches]
    for iteration in range(_ITERATION_COUNT):
        points = np.concatenate([solver.points for solver in solvers])
        alignment = solve_generalised_procrustes(points, allow_reflection=reflect)
        mean = alignment.mean
        metric = bending_matrix(mean, name) if sliding.criterion == "bending" else np.eye(len(mean)) - 1 / len(mean)
        # The targets are the least-squares fits of the mean to each specimen.
        scales = alignment.scales * np.tensordot(alignment.aligned_shapes, mean) / np.vdot(mean, mean)
        targets = mean @ alignment.rotations * scales[:, None, None] + alignment.centres[:, None]
        for batch_index, (batch, solver) in enumerate(zip(batches, solvers, strict=True)):
            progress(Status((iteration + batch_index / len(solvers)) / _ITERATION_COUNT, "Sliding"))
            solver.run_iteration(targets[batch], metric)
    return np.concatenate([solver.points for solver in solvers])


def _validate_sliding(points: Array, sliding: Sliding, name: str) -> None:
    specimen_count, landmark_count, dimensions = points.shape
    sliding_indices = sliding.dof_landmark_indices[: len(sliding.dof_landmark_indices) - len(sliding.surface)].tolist()
    all_indices = [index for indices in (*sliding.curves, sliding.surface) for index in indices]
    if sliding.criterion not in SLIDING_CRITERIA:
        cause = f"criterion {sliding.criterion!r} is not one of {', '.join(SLIDING_CRITERIA)}"
    elif any(len(curve) < 3 for curve in sliding.curves):
        cause = f"a curve requires at least 3 landmarks, got {min(map(len, sliding.curves))}"
    elif not sliding_indices:
        cause = "no curve or surface landmarks are specified"
    elif len(set(sliding_indices)) < len(sliding_indices):
        cause = "a landmark may slide on only one curve or surface"
    elif not all(0 <= index < landmark_count for index in all_indices):
        cause = f"a landmark index is out of range for {landmark_count} landmarks"
    elif sliding.surface and dimensions != 3:
        cause = f"sliding on a surface requires 3D landmarks, got {dimensions}D"
    elif len(sliding.meshes) not in (0, specimen_count):
        cause = f"expected {specimen_count} meshes, one per specimen, got {len(sliding.meshes)}"
    else:
        return
    raise InputError(f"{name}: cannot slide: {cause}")


def _compute_energies(residuals: Array, metric: Array) -> Array:
    """Return (B,) quadratic forms of (B, P, D) `residuals` under the (P, P) `metric`."""
    return (residuals * (metric @ residuals)).sum(axis=(1, 2))


class _SlidingSolver:
    """The (B, P, D) `points` of a batch of specimens, with the curves and surfaces that constrain them."""

    def __init__(self, points: Array, sliding: Sliding, meshes: tuple[Mesh, ...]) -> None:
        batch_size, landmark_count, dimensions = points.shape
        self.points = points
        self._sliding = sliding
        self._surface_landmarks = list(sliding.surface)
        # Each polyline concatenates one curve of all specimens. A specimen is confined to its range of arc length.
        self._polylines = [Polyline(np.concatenate(points[:, list(curve)])) for curve in sliding.curves]
        self._arc_lengths = [polyline.arc_lengths.reshape(batch_size, -1).copy() for polyline in self._polylines]
        self._surfaces = [SurfaceIndex(mesh) for mesh in meshes] if self._surface_landmarks else []
        # (B, 2, S, D) two tangent vectors for each of the S surface landmarks.
        self._tangent_bases = np.zeros((batch_size, 2, 0, dimensions))
        if self._surface_landmarks:
            neighbour_count = min(_NEIGHBOUR_COUNT, landmark_count)
            neighbours = np.stack(
                [
                    shape[build_kdtree(shape).query(shape[self._surface_landmarks], neighbour_count)[1]]
                    for shape in points
                ]
            )
            principal_axes = np.linalg.svd(neighbours - neighbours.mean(axis=2, keepdims=True))[2]
            self._tangent_bases = principal_axes[:, :, :2].swapaxes(1, 2)
        # A zero step projects the surface landmarks onto the meshes.
        zero_steps = np.zeros((batch_size, len(sliding.dof_landmark_indices)))
        self.points = self._apply_steps(np.arange(batch_size), zero_steps)[0]

    def run_iteration(self, targets: Array, metric: Array) -> None:
        """Take a damped Gauss-Newton step toward (B, P, D) `targets` under the (P, P) `metric`, with backtracking."""
        dof_indices = self._sliding.dof_landmark_indices
        tangents = self._update_tangents()
        residuals = self.points - targets
        hessians = metric[np.ix_(dof_indices, dof_indices)] * (tangents @ tangents.swapaxes(1, 2))
        hessians += (_DAMPING * np.median(np.diag(metric)) or 1) * np.eye(len(dof_indices))
        gradients = dot((metric @ residuals)[:, dof_indices], tangents)
        steps = -np.linalg.solve(hessians, gradients[..., None])[..., 0]
        initial_energies = _compute_energies(residuals, metric)
        pending_indices = np.arange(len(targets))
        for step_size in _LINE_SEARCH_STEP_SIZES:
            points, arc_lengths = self._apply_steps(pending_indices, step_size * steps[pending_indices])
            energies = _compute_energies(points - targets[pending_indices], metric)
            is_improved = energies < initial_energies[pending_indices]
            for current, candidate in zip([self.points, *self._arc_lengths], [points, *arc_lengths], strict=True):
                current[pending_indices[is_improved]] = candidate[is_improved]
            pending_indices = pending_indices[~is_improved]
            if not len(pending_indices):
                return

    def _update_tangents(self) -> Array:
        """Update the tangent bases from the meshes. Return the (B, F, D) unit tangents of the F degrees of freedom."""
        points = self.points
        for surface, shape, bases in zip(self._surfaces, points, self._tangent_bases, strict=False):
            face_indices = surface.find_closest_points(shape[self._surface_landmarks])[0].face_indices
            normals = surface.mesh.face_normals[face_indices]
            bases[:] = np.linalg.svd(normals[:, None])[2][:, 1:].swapaxes(0, 1)
        chords = (points[:, list(curve[2:])] - points[:, list(curve[:-2])] for curve in self._sliding.curves)
        return np.hstack([*map(normalise_vectors, chords), *self._tangent_bases.swapaxes(0, 1)])

    def _apply_steps(self, specimen_indices: Array, steps: Array) -> tuple[Array, list[Array]]:
        """Return copies of the points and per-curve arc lengths of (C,) `specimen_indices` after (C, F) `steps`."""
        points = self.points[specimen_indices]
        curve_arc_lengths = [arc_lengths[specimen_indices] for arc_lengths in self._arc_lengths]
        start = 0
        for curve, polyline, arc_lengths in zip(self._sliding.curves, self._polylines, curve_arc_lengths, strict=True):
            interior = arc_lengths[:, 1:-1]
            stop = start + len(curve) - 2
            # Sorting preserves the order of the points along the curve.
            stepped = interior + steps[:, start:stop]
            clipped = np.clip(stepped, arc_lengths[:, :1], arc_lengths[:, -1:])
            interior[:] = np.sort(clipped)
            points[:, list(curve[1:-1])] = polyline.interpolate_points(interior.ravel()).reshape(*interior.shape, -1)
            start = stop
        bases = self._tangent_bases[specimen_indices]
        points[:, self._surface_landmarks] += (steps[:, start:].reshape(*bases.shape[:3], 1) * bases).sum(axis=1)
        if self._surfaces:
            for shape, specimen_index in zip(points, specimen_indices, strict=True):
                surface = self._surfaces[specimen_index]
                closest_points = surface.find_closest_points(shape[self._surface_landmarks])[0]
                shape[self._surface_landmarks] = closest_points.interpolate_positions(surface.mesh)
        return points, curve_arc_lengths
