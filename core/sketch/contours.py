"""Tracing of the visible feature lines of a mesh, sampled as barycentric surface points."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, compute_norms, dot, expand_ranges
from ..geometry.camera import Camera
from ..geometry.clean import weld_vertices
from ..geometry.mesh import Mesh
from ..geometry.raster import Raster, rasterise_mesh
from ..geometry.surface_points import SurfacePoints
from .drawing import Drawing, compute_segment_normals, select_first_per_cell

# Distance between consecutive samples of a line.
POINT_SPACING_PIXELS = 2.0
# Angle between adjacent face normals above which an edge is a crease.
_MIN_CREASE_ANGLE = np.radians(30)
# RGB distance between adjacent faces above which an edge is a colour boundary.
_MIN_COLOUR_DIFFERENCE = 0.15
# Distance to either side of a line at which the raster is tested for background.
_SILHOUETTE_OFFSET_PIXELS = 1.3


@dataclass(frozen=True, eq=False)
class Contours:
    """N visible samples of the feature lines of a mesh.

    Attributes:
        surface_points: the samples on the mesh.
        drawing: their projections and 2D line normals, in pixels.
        silhouette_mask: (N,) true for samples next to the background.
    """

    surface_points: SurfacePoints
    drawing: Drawing
    silhouette_mask: Array

    def reproject_points(self, mesh: Mesh, camera: Camera) -> "Contours":
        """Project the same surface points after a small change of `mesh` or `camera`; much faster than tracing."""
        points = camera.project_points(self.surface_points.interpolate_positions(mesh))[:, :2]
        return Contours(self.surface_points, Drawing(points, self.drawing.normals), self.silhouette_mask)


class ContourTracer:
    """Traces the occluding contours, boundaries, creases and colour boundaries of meshes with the faces of `mesh`.

    A half-edge index is `3 * face_index + corner_index`.
    """

    def __init__(self, mesh: Mesh) -> None:
        # Without welding, a seam of split vertices would be traced as a boundary.
        welded_indices, unique_face_mask, edges = weld_vertices(mesh.vertices, mesh.faces)
        half_edges = np.flatnonzero(unique_face_mask.repeat(3))
        self._half_edge_pairs = half_edges[edges.find_half_edge_pairs()]
        self._adjacent_faces = np.ascontiguousarray(self._half_edge_pairs.T // 3)
        # -1 where the two faces of an edge are wound inconsistently.
        start_vertices = welded_indices[mesh.faces].ravel()[self._half_edge_pairs.T]
        self._winding_signs = np.where(np.equal(*start_vertices), -1, 1)
        # Boundaries, non-manifold edges and colour boundaries are lines in every view and for every shape.
        self._static_half_edges = half_edges[edges.face_counts[edges.face_edge_indices.ravel()] != 2]
        if mesh.colours is not None:
            face_colours = mesh.colours[mesh.face_colour_indices].mean(axis=1)
            adjacent_colours = face_colours[self._adjacent_faces]
            colour_differences = compute_norms(adjacent_colours[0] - adjacent_colours[1])
            colour_boundaries = self._half_edge_pairs[colour_differences > _MIN_COLOUR_DIFFERENCE, 0]
            self._static_half_edges = np.concatenate([self._static_half_edges, colour_boundaries])

    def trace_contours(self, mesh: Mesh, camera: Camera) -> Contours:
        """Return the samples of the feature lines of `mesh` that are visible from `camera`."""
        projected_vertices = camera.project_points(mesh.vertices)
        face_indices, corners = np.divmod(self._find_feature_half_edges(mesh, projected_vertices), 3)
        next_corners = (corners + 1) % 3
        start_vertices = mesh.faces[face_indices, corners]
        starts = projected_vertices[start_vertices]
        end_vertices = mesh.faces[face_indices, next_corners]
        edge_vectors = projected_vertices[end_vertices] - starts
        lengths = compute_norms(edge_vectors[:, :2])

        sample_counts = np.ceil(np.minimum(lengths, 2 * max(camera.image_shape)) / POINT_SPACING_PIXELS - 0.01)
        edge_indices, sample_indices = expand_ranges(0 * sample_counts, sample_counts - 1)
        fractions = (sample_indices + 0.5) / sample_counts[edge_indices]
        samples = starts[edge_indices] + fractions[:, None] * edge_vectors[edge_indices]
        pixels = samples[:, :2]
        normals = compute_segment_normals(edge_vectors[edge_indices, :2])

        raster = rasterise_mesh(mesh, camera)
        silhouette_mask = _find_silhouette_points(raster, pixels, normals)
        is_in_image = ((pixels > 1) & (pixels < np.array(camera.image_shape[::-1]) - 1)).all(axis=1)
        is_visible = raster.is_visible(samples) & is_in_image
        # Keep one sample per grid cell, preferring the silhouette and then the longest edge.
        order = np.lexsort([-lengths[edge_indices], ~silhouette_mask])
        order = order[is_visible[order]]
        selected = order[select_first_per_cell(pixels[order], POINT_SPACING_PIXELS)]

        edge_indices = edge_indices[selected]
        fractions = fractions[selected, None]
        weights = (1 - fractions) * np.eye(3)[corners[edge_indices]] + fractions * np.eye(3)[next_corners[edge_indices]]
        surface_points = SurfacePoints(face_indices[edge_indices], weights)
        return Contours(surface_points, Drawing(pixels[selected], normals[selected]), silhouette_mask[selected])

    def _find_feature_half_edges(self, mesh: Mesh, projected_vertices: Array) -> Array:
        """Return one half-edge for each occluding contour edge, static edge and crease."""
        first_faces, second_faces = self._adjacent_faces
        x = projected_vertices[:, 0].take(mesh.faces.T)
        y = projected_vertices[:, 1].take(mesh.faces.T)
        is_clockwise = (x[1] - x[0]) * (y[2] - y[0]) > (x[2] - x[0]) * (y[1] - y[0])
        is_contour = (is_clockwise[first_faces] != is_clockwise[second_faces]) == (self._winding_signs > 0)
        cosines = dot(mesh.face_normals.take(first_faces, axis=0), mesh.face_normals.take(second_faces, axis=0))
        is_crease = ~is_contour & (cosines * self._winding_signs < np.cos(_MIN_CREASE_ANGLE))
        half_edges = self._half_edge_pairs[:, 0]
        return np.concatenate([half_edges[is_contour], self._static_half_edges, half_edges[is_crease]])


def _find_silhouette_points(raster: Raster, pixels: Array, normals: Array) -> Array:
    """Return an (N,) mask of the (N, 2) `pixels` that have background on either side along their `normals`."""
    offsets = np.array([-_SILHOUETTE_OFFSET_PIXELS, _SILHOUETTE_OFFSET_PIXELS])[:, None, None] * normals
    neighbours = np.floor(pixels + offsets).astype(int)
    neighbours = np.clip(neighbours, 0, np.array(raster.camera.image_shape[::-1]) - 1)
    columns, rows = np.moveaxis(neighbours, 2, 0)
    return (raster.face_indices[rows, columns] < 0).any(axis=0)
