"""Deformation grids: the image of a regular grid under a thin-plate spline."""

import math

import numpy as np

from ..arguments import require_range, validate_arguments, validate_points
from ..arrays import Array
from ..geometry.mesh import Mesh
from ..svg.markup import Markup, build_element, build_svg
from ..svg.palette import PALETTE
from .spline import fit_spline
from .superimpose import ordinary_procrustes
from .wireframe import build_wireframe_mesh, get_wireframe_edges

_SEGMENTS_PER_CELL = 4
_MARGIN_FRACTION = 0.08
_PANEL_WIDTH_PIXELS = 420
_PADDING_PIXELS = 14
_CAPTION_HEIGHT_PIXELS = 28
_MAX_COLUMNS = 3


@validate_arguments(source=validate_points, target=validate_points, cells=require_range(1))
def deformation_grid(
    source: Array, target: Array, smoothing: float = 0.0, cells: int = 20, name: str = "landmarks"
) -> list[Array]:
    """Return the (M, D) polylines of a square grid around (P, D) `source`, deformed by the spline to `target`.

    In 3D, the grid lies in the principal plane of `source`.
    """
    spline = fit_spline(source, target, smoothing, name)
    centre, plane_axes = _fit_principal_plane(source)
    projected = (source - centre) @ plane_axes.T
    lower = np.nanmin(projected, axis=0)
    upper = np.nanmax(projected, axis=0)
    extent = upper - lower
    cell_size = extent.max() * (1 + 2 * _MARGIN_FRACTION) / cells
    cell_counts = np.ceil((extent + 2 * _MARGIN_FRACTION * extent.max()) / cell_size - 1e-9).astype(int)
    ticks = [cell_size * np.linspace(-count / 2, count / 2, count * _SEGMENTS_PER_CELL + 1) for count in cell_counts]
    plane_nodes = np.stack(np.meshgrid(*ticks), axis=-1) + (lower + upper) / 2
    nodes = spline(plane_nodes @ plane_axes + centre)
    return [*nodes[::_SEGMENTS_PER_CELL], *nodes.swapaxes(0, 1)[::_SEGMENTS_PER_CELL]]


def build_grid_mesh(lines: list[Array], name: str) -> Mesh:
    """Return the polylines of a deformation grid as a mesh of edges."""
    points = np.vstack(lines)
    last_indices = np.cumsum([len(line) for line in lines]) - 1
    start_indices = np.setdiff1d(np.arange(len(points)), last_indices)
    return build_wireframe_mesh(points, np.stack([start_indices, start_indices + 1], axis=1), name)


@validate_arguments(target=validate_points)
def grid_picture(
    sources: dict[str, Array],
    target: Array,
    wireframe: Array,
    smoothing: float = 0.0,
    *,
    y_down: bool = False,
    reflect: bool = False,
    name: str = "landmarks",
) -> str:
    """Return an SVG document with one panel for each (P, D) shape in `sources`, whose keys are the captions.

    A panel shows the source landmarks as hollow circles, `target` as filled ones, and the deformation grid.
    """
    centre, plane_axes = _fit_principal_plane(target)
    plane_axes = plane_axes * [[1], [1 if y_down else -1]]
    projected_target = (target - centre) @ plane_axes.T
    # For each panel: the projected source landmarks, then the projected grid lines.
    panels = []
    for source in sources.values():
        source = ordinary_procrustes(source, target, reflect=reflect, name=name)(source)
        lines = deformation_grid(source, target, smoothing, name=name)
        panels.append([(points - centre) @ plane_axes.T for points in (source, *lines)])
    all_points = np.vstack([points for panel in panels for points in panel])
    lower = np.nanmin(all_points, axis=0)
    upper = np.nanmax(all_points, axis=0)
    scale = (_PANEL_WIDTH_PIXELS - 2 * _PADDING_PIXELS) / (upper - lower).max()
    panel_height = int((upper - lower)[1] * scale) + 2 * _PADDING_PIXELS + _CAPTION_HEIGHT_PIXELS
    plot_centre = np.array([_PANEL_WIDTH_PIXELS, panel_height + _CAPTION_HEIGHT_PIXELS]) / 2
    edges = get_wireframe_edges(next(iter(sources.values())), wireframe) if len(wireframe) else wireframe
    elements = []
    for index, (caption, panel) in enumerate(zip(sources, panels, strict=True)):
        row, column = divmod(index, _MAX_COLUMNS)
        corner = np.array([column * _PANEL_WIDTH_PIXELS, row * panel_height])
        offset = corner + plot_centre - (lower + upper) / 2 * scale
        target_pixels, source_pixels, *lines = (points * scale + offset for points in (projected_target, *panel))
        elements += [
            build_element(
                "text", caption, x=corner[0] + _PANEL_WIDTH_PIXELS / 2, y=corner[1] + 24, text_anchor="middle"
            ),
            _build_path(lines, "#9aa4ad", "0.7"),
            _build_path(list(target_pixels[edges]), PALETTE[0], "1.5"),
            _build_path(list(np.stack([source_pixels, target_pixels], axis=1)), PALETTE[1], "1"),
            *_build_circles(source_pixels, "none", PALETTE[1]),
            *_build_circles(target_pixels, PALETTE[0], "none"),
        ]
    width = min(len(sources), _MAX_COLUMNS) * _PANEL_WIDTH_PIXELS
    height = math.ceil(len(sources) / _MAX_COLUMNS) * panel_height
    background = build_element("rect", width=width, height=height, fill="white")
    group = build_element("g", *elements, font_family="sans-serif", font_size=14)
    svg = build_svg((width, height), "Deformation grids", background, group)
    return svg.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)


def _fit_principal_plane(points: Array) -> tuple[Array, Array]:
    """Return the (D,) centroid and the first two principal axes (2, D) of the finite `points`; in 2D, X and Y."""
    points = points[np.isfinite(points).all(axis=1)]
    centre = points.mean(axis=0)
    if len(centre) == 2:
        return centre, np.eye(2)
    return centre, np.linalg.svd(points - centre, full_matrices=False)[2][:2]


def _build_path(lines: list[Array], colour: str, stroke_width: str) -> Markup:
    subpaths = ("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in line) for line in lines if np.isfinite(line).all())
    return build_element("path", d=" ".join(subpaths), fill="none", stroke=colour, stroke_width=stroke_width)


def _build_circles(points: Array, fill: str, stroke: str) -> list[Markup]:
    return [build_element("circle", cx=x, cy=y, r=3, fill=fill, stroke=stroke) for x, y in points if np.isfinite(x + y)]
