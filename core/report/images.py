"""Figures of model instances: shaded images for a surface, and SVG points and edges for landmarks."""

from base64 import b64encode
from dataclasses import replace

import numpy as np

from ..arrays import Array, compute_norms
from ..geometry.camera import VIEW_DIRECTIONS, Camera, compute_view_rotation
from ..geometry.colour import to_linear
from ..geometry.mesh import Mesh
from ..geometry.raster import render_shaded_image
from ..models.model import MorphableModel
from ..png import encode_png
from ..svg.markup import Markup, build_element, build_svg
from ..svg.palette import PALETTE
from .elements import build_figure, build_row

STD_MULTIPLIER = 2
_IMAGE_SIZE = (190, 190)
_OBLIQUE_DIRECTION = (0.6, -1.0, 0.45)
_MIN_DISPLACEMENT_COLOUR = np.array([0.85, 0.85, 0.85])
_MAX_DISPLACEMENT_COLOUR = np.array([0.9, 0.15, 0.05])


def render_mean_figures(model: MorphableModel) -> Markup:
    """Render the mean from several directions, at a common scale."""
    mean = model.mean
    rotations = _compute_view_rotations(model, ("front", "side", "back", "top"))
    cameras = {name: Camera.from_points(mean.vertices, rotation, _IMAGE_SIZE) for name, rotation in rotations.items()}
    scale = min(camera.scale for camera in cameras.values())
    figures = [_render_figure(mean, mean, replace(camera, scale=scale), name) for name, camera in cameras.items()]
    return build_row(*figures)


def render_variation_figures(
    model: MorphableModel, offsets: Array, colour_offsets: Array | None, endpoint_labels: tuple[str, str]
) -> Markup:
    """Render the mean -/+ `STD_MULTIPLIER` times (V, 3) `offsets` from two directions, and a displacement heat map."""
    mean = model.mean
    shapes = []
    for coefficient in (-STD_MULTIPLIER, STD_MULTIPLIER):
        shape = mean.with_vertices(mean.vertices + coefficient * offsets)
        if colour_offsets is not None and mean.colours is not None:
            shape = replace(shape, colours=np.clip(mean.colours + coefficient * colour_offsets, 0, 1))
        shapes.append(shape)
    all_vertices = np.concatenate([shape.vertices for shape in shapes])
    rotations = _compute_view_rotations(model, ("side",))
    cameras = {name: Camera.from_points(all_vertices, rotation, _IMAGE_SIZE) for name, rotation in rotations.items()}
    figures = [
        _render_figure(shape, mean, camera, label if len(cameras) == 1 else f"{label}, {name}")
        for name, camera in cameras.items()
        for shape, label in zip(shapes, endpoint_labels, strict=True)
    ]
    if len(mean.faces):
        distances = STD_MULTIPLIER * compute_norms(offsets)
        fractions = distances / (distances.max() or 1)
        colours = _MIN_DISPLACEMENT_COLOUR + fractions[:, None] * (_MAX_DISPLACEMENT_COLOUR - _MIN_DISPLACEMENT_COLOUR)
        heat_map = replace(mean, colours=to_linear(colours))
        figures.append(_render_figure(heat_map, mean, cameras["oblique"], f"displacement, red = {distances.max():.3g}"))
    return build_row(*figures)


def _compute_view_rotations(model: MorphableModel, view_names: tuple[str, ...]) -> dict[str, Array]:
    """Return camera rotations by caption: oblique and `view_names`, or only the normal view for planar landmarks."""
    flat_axes = np.flatnonzero(np.ptp(model.mean.vertices, axis=0) <= 1e-9 * model.mean.diagonal)
    if len(flat_axes) and not len(model.mean.faces):
        view_name = ("side", "front", "top")[flat_axes[-1]]
        return {"in its plane": compute_view_rotation(VIEW_DIRECTIONS[view_name])}
    directions = {"oblique": _OBLIQUE_DIRECTION} | {name: VIEW_DIRECTIONS[name] for name in view_names}
    return {name: compute_view_rotation(direction, model.up) for name, direction in directions.items()}


def _render_figure(mesh: Mesh, mean: Mesh, camera: Camera, caption: str) -> Markup:
    """Render `mesh` as a captioned figure. Landmarks are drawn over `mean`, with their displacements from it."""
    if len(mesh.faces):
        data_uri = "data:image/png;base64," + b64encode(encode_png(render_shaded_image(mesh, camera))).decode()
        width, height = _IMAGE_SIZE
        return build_figure(build_element("img", src=data_uri, width=width, height=height, alt=caption), caption)
    mean_pixels = camera.project_points(mean.vertices)[:, :2]
    pixels = camera.project_points(mesh.vertices)[:, :2]
    edges = mean.polygons.edges
    paths = (
        _build_segments(mean_pixels[edges[:, 0]], mean_pixels[edges[:, 1]], "#ccc", 1),
        _build_segments(mean_pixels, pixels, "#999", 1),
        _build_segments(mean_pixels, mean_pixels, "#bbb", 3),
        _build_segments(pixels[edges[:, 0]], pixels[edges[:, 1]], PALETTE[0], 1),
        _build_segments(pixels, pixels, PALETTE[0], 5 if len(pixels) < 200 else 2),
    )
    return build_figure(build_svg(_IMAGE_SIZE, caption, *paths), caption)


def _build_segments(starts: Array, ends: Array, colour: str, stroke_width: int) -> Markup:
    """Return a path of line segments between (N, 2) pixel coordinates. A zero-length segment is drawn as a dot."""
    commands = "".join("M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*segment) for segment in np.hstack([starts, ends]))
    return build_element("path", d=commands, stroke=colour, stroke_width=stroke_width, stroke_linecap="round")
