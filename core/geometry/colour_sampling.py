"""Closest-point colour transfer between coincident surfaces."""

import numpy as np

from ..arrays import Array, compute_norms, cross, segment_sum
from .clean import clean_mesh, find_first_equal_rows
from .closest import SurfaceIndex, build_kdtree
from .mesh import Mesh
from .topology import roll_corner_indices

# Colours that differ by more than this in any channel lie on opposite sides of a border.
_BORDER_THRESHOLD = 0.04
# A border crosses a polygon if it cuts off more than this fraction.
_MIN_CROSSING_FRACTION = 0.2
# Three samples in a corner's region of its polygon, as weights of the corner, the next, the previous and the centre.
_CORNER_SAMPLE_WEIGHTS = np.array([[24, 2, 2, 4], [12, 8, 0, 12], [12, 0, 8, 12]]) / 32


def transfer_vertex_colours(mesh: Mesh, source: Mesh) -> Array | None:
    """Return the colours of `source` at the vertices of `mesh`, or at its corners if it has corner colours.

    A border along edges stays sharp. Where one crosses polygons, each vertex takes the area-weighted mean around it,
    which anti-aliases the border.
    """
    if source.colours is None:
        return None
    sampler = ColourSampler(clean_mesh(source).mesh)
    vertex_colours, source_faces = sampler.sample_colours(mesh.vertices)
    if not mesh.has_corner_colours and not source.has_corner_colours:
        return vertex_colours
    layout = mesh.polygons
    centres = mesh.polygon_centres
    corner_polygons = layout.corner_polygon_indices
    positions = mesh.vertices[layout.corner_vertices]
    colours = vertex_colours[layout.corner_vertices]
    next_corners = roll_corner_indices(layout.corner_counts, 1)
    previous_corners = roll_corner_indices(layout.corner_counts, -1)

    # A polygon within one source face contains no border. The others are supersampled if their colours differ.
    corner_source_faces = source_faces[layout.corner_vertices]
    spans_faces = np.bincount(corner_polygons, corner_source_faces != corner_source_faces[next_corners]) > 0
    centre_colours = np.zeros_like(centres)
    centre_colours[spans_faces] = sampler.sample_colours(centres[spans_faces])[0]
    has_border = np.bincount(corner_polygons, is_colour_border(colours, centre_colours[corner_polygons])) > 0
    corners = np.flatnonzero((spans_faces & has_border)[corner_polygons])
    polygons = corner_polygons[corners]
    control_points = np.stack(
        [positions[corners], positions[next_corners[corners]], positions[previous_corners[corners]], centres[polygons]],
        axis=1,
    )
    samples = (_CORNER_SAMPLE_WEIGHTS @ control_points).reshape(-1, 3)
    sample_colours = sampler.sample_colours(samples)[0].reshape(-1, len(_CORNER_SAMPLE_WEIGHTS), 3)
    reference_colours = centre_colours[polygons, None]
    is_across_border = is_colour_border(sample_colours, reference_colours)
    across_counts = np.bincount(polygons, is_across_border.mean(axis=1), len(centres))
    is_crossed = (across_counts > _MIN_CROSSING_FRACTION * layout.corner_counts)[corner_polygons]
    is_outlier = is_across_border & ~is_crossed[corners, None]
    colours[corners] = np.where(is_outlier[..., None], reference_colours, sample_colours).mean(axis=1)

    corner_areas = compute_norms(
        cross(centres[corner_polygons] - positions, positions[previous_corners] - positions[next_corners])
    )
    representatives = find_first_equal_rows(mesh.vertices)
    welded_vertices = representatives[layout.corner_vertices]
    sums = segment_sum(welded_vertices, np.c_[colours * corner_areas[:, None], corner_areas], len(mesh.vertices))
    colour_sums = sums[:, :3]
    area_sums = sums[:, 3:]
    mean_colours = np.divide(colour_sums, area_sums, out=vertex_colours, where=area_sums > 0)
    if not mesh.has_corner_colours:
        return mean_colours[representatives]
    is_averaged = np.bincount(welded_vertices, is_crossed)[welded_vertices, None] > 0
    return np.where(is_averaged, mean_colours[welded_vertices], colours)


class ColourSampler:
    """Closest-point colour lookup on a mesh or a point cloud."""

    def __init__(self, source: Mesh) -> None:
        self._source = source
        self._colours = np.asarray(source.colours)
        self._index = SurfaceIndex(source) if len(source.faces) else build_kdtree(source.vertices)

    def sample_colours(self, points: Array) -> tuple[Array, Array]:
        """Return the (N, 3) colours closest to (N, 3) `points`, and the (N,) indices of their faces or points."""
        if isinstance(self._index, SurfaceIndex):
            closest_points = self._index.find_closest_points(points, 3)[0]
            colours = closest_points.interpolate_values(self._source.face_colour_indices, self._colours)
            return colours.astype(np.float32), closest_points.face_indices
        nearest_indices = self._index.query(points)[1]
        return self._colours[nearest_indices].astype(np.float32), nearest_indices


def is_colour_border(a: Array, b: Array) -> Array:
    """Return whether the (..., 3) colours `a` and `b` lie on opposite sides of a border."""
    return (np.abs(a - b) > _BORDER_THRESHOLD).any(axis=-1)
