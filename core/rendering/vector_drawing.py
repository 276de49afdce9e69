"""Vector drawings of a mesh in SVG or PostScript: flat-shaded triangles, ordered by the painter's algorithm."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..arrays import Array, compute_norms, normalise_vectors
from ..errors import InputError
from ..formats.mesh.rows_text import format_rows
from ..formats.text import write_text
from ..geometry.camera import Camera
from ..geometry.colour import to_srgb
from ..geometry.mesh import Mesh
from ..geometry.raster import rasterise_mesh
from ..geometry.surface_points import SurfacePoints
from .settings import PictureSettings, format_hex_colour, parse_hex_colour
from .view import View

VECTOR_SUFFIXES = (".svg", ".ps", ".eps")
# Large triangles have no consistent depth order, so they are split until no edge exceeds this fraction of the image.
_MAX_EDGE_LENGTH_FRACTION = 1 / 60
_MAX_TRIANGLES = 400_000
_LIGHT_DIRECTION = normalise_vectors(np.array([-0.45, 0.6, 0.66]))
_DEFAULT_ALBEDO = 0.6
_OUTLINE_WIDTH = 0.7
# A stroke of this width in each triangle's fill colour covers the seams that antialiasing leaves between triangles.
_SEAM_WIDTH = 0.5


@dataclass(frozen=True, eq=False)
class _VectorDrawing:
    """N triangles in drawing order.

    Attributes:
        corners: (N, 3, 2) in pixels.
        colours: (N, 3) sRGB, or (N, 0) for a bounding box, which has outlines and no fill.
        outline_mask: (N, 3) whether the edge from each corner to the next is outlined.
    """

    corners: Array
    colours: Array
    outline_mask: Array

    def format_commands(self, triangle_format: str, colours: Array, edge_format: str) -> Iterator[str]:
        """Yield a line for each triangle, followed by one for each of its outlined edges.

        `triangle_format` is a %-format of a row of `colours` and three corners, and `edge_format` of two endpoints.
        """
        triangle_count = len(self.corners)
        corners = self.corners.round(2)
        edges = np.concatenate([corners, np.roll(corners, -1, axis=1)], axis=2)[self.outline_mask]
        lines = format_rows(edges, [edge_format]).splitlines()
        triangle_indices = np.nonzero(self.outline_mask)[0]
        if self.colours.size:
            triangle_rows = np.column_stack([colours, corners.reshape(triangle_count, 6)])
            lines = format_rows(triangle_rows, [triangle_format]).splitlines() + lines
            triangle_indices = np.concatenate([np.arange(triangle_count), triangle_indices])
        return map(lines.__getitem__, np.argsort(triangle_indices, kind="stable").tolist())


def write_vector_drawing(path: Path, mesh: Mesh, view: View, settings: PictureSettings) -> None:
    """Write a drawing of `mesh` from `view` atomically, at one drawing unit per pixel."""
    suffix = path.suffix.lower()
    if suffix not in VECTOR_SUFFIXES:
        raise InputError(f"{path}: expected one of the suffixes {', '.join(VECTOR_SUFFIXES)} for a vector drawing")
    size = settings.resolve_size()
    camera = view.create_camera(size)
    drawing = _draw_bounding_box(mesh, camera) if settings.box else _draw_surface(mesh, camera, settings)
    format_lines = _format_svg if suffix == ".svg" else _format_postscript
    write_text(path, "\n".join([*format_lines(drawing, size, settings), ""]))


def _draw_bounding_box(mesh: Mesh, camera: Camera) -> _VectorDrawing:
    """Return the 12 edges of the bounding box, each as a degenerate triangle with one outlined edge."""
    corner_bits = np.array(list(np.ndindex(2, 2, 2)))
    corners = np.where(corner_bits, np.nanmax(mesh.vertices, axis=0), np.nanmin(mesh.vertices, axis=0))
    triangles = [(index, index + bit, index) for index in range(8) for bit in (1, 2, 4) if not index & bit]
    outline_mask = np.tile([True, False, False], (12, 1))
    return _VectorDrawing(camera.project_points(corners)[triangles, :2], np.zeros((12, 0)), outline_mask)


def _draw_surface(mesh: Mesh, camera: Camera, settings: PictureSettings) -> _VectorDrawing:
    """Return the shaded triangles that pass the z-buffer test, from back to front."""
    raster = rasterise_mesh(mesh, camera)
    triangles, face_indices = _project_and_split_faces(mesh, camera)
    centroids = triangles.mean(axis=1)
    samples = [centroids, *(0.8 * corner + 0.2 * centroids for corner in triangles.swapaxes(0, 1))]
    is_visible = np.any([raster.is_visible(points[:, :3], depth_tolerance=0.5) for points in samples], axis=0)
    visible_indices = np.flatnonzero(is_visible)
    sort_keys = -centroids[visible_indices, 2]
    draw_order = visible_indices[np.argsort(sort_keys, kind="stable")]
    surface_points = SurfacePoints(face_indices[draw_order], centroids[draw_order, 3:])
    normals = raster.compute_normals(surface_points) @ camera.rotation.T
    intensities = 0.25 + 0.2 * np.abs(normals[:, 2:]) + 0.65 * np.maximum(normals @ _LIGHT_DIRECTION, 0)[:, None]
    albedo = surface_points.interpolate_colours(mesh) if settings.colour else None
    colours = to_srgb(intensities * (np.full(3, _DEFAULT_ALBEDO) if albedo is None else albedo))
    # An edge lies on an edge of the original face if one barycentric coordinate is 0 at both of its endpoints.
    is_zero = triangles[draw_order, :, 3:] == 0
    is_original_edge = (is_zero & np.roll(is_zero, -1, axis=1)).any(axis=2)
    return _VectorDrawing(triangles[draw_order, :, :2], colours, is_original_edge & settings.outlines)


def _project_and_split_faces(mesh: Mesh, camera: Camera) -> tuple[Array, Array]:
    """Project the faces in the view frustum, and subdivide the large ones by longest-edge bisection.

    Return (N, 3, 6) corners (x, y and depth, then barycentric coordinates) and the (N,) index of each source face.
    """
    image_size = np.array(camera.image_shape[::-1])
    is_in_front = (mesh.vertices - camera.target) @ camera.rotation[2] < 0.99 * camera.distance
    face_indices = np.flatnonzero(is_in_front[mesh.faces].all(axis=1))
    projected = camera.project_points(mesh.vertices)[mesh.faces[face_indices]]
    triangles = np.dstack([projected, np.tile(np.eye(3), (len(face_indices), 1, 1))])
    while True:
        pixels = triangles[..., :2]
        overlaps_image = ((pixels.max(axis=1) > 0) & (pixels.min(axis=1) < image_size)).all(axis=1)
        triangles = triangles[overlaps_image]
        face_indices = face_indices[overlaps_image]
        edge_lengths = compute_norms(np.roll(triangles[..., :3], -1, axis=1) - triangles[..., :3])
        is_large = edge_lengths.max(axis=1) > _MAX_EDGE_LENGTH_FRACTION * image_size.max()
        if not is_large.any() or len(face_indices) > _MAX_TRIANGLES:
            return triangles, face_indices
        corner_order = (edge_lengths[is_large].argmax(axis=1)[:, None] + [0, 1, 2]) % 3
        a, b, c = np.take_along_axis(triangles[is_large], corner_order[..., None], axis=1).swapaxes(0, 1)
        midpoints = (a + b) / 2
        halves = np.stack([a, midpoints, c], axis=1), np.stack([midpoints, b, c], axis=1)
        triangles = np.concatenate([triangles[~is_large], *halves])
        face_indices = np.concatenate([face_indices[~is_large], face_indices[is_large], face_indices[is_large]])


def _format_svg(drawing: _VectorDrawing, size: tuple[int, int], settings: PictureSettings) -> Iterator[str]:
    width, height = size
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
    if not settings.transparent:
        yield f'<rect width="100%" height="100%" fill="#{format_hex_colour(parse_hex_colour(settings.background))}"/>'
    yield f'<g fill="currentColor" stroke="currentColor" stroke-width="{_SEAM_WIDTH}" stroke-linejoin="round">'
    outline_colour = format_hex_colour(parse_hex_colour(settings.outline_colour))
    edge_format = f'<path stroke="#{outline_colour}" stroke-width="{_OUTLINE_WIDTH}" d="M%g %g %g %g"/>'
    # The object dtype keeps the colours as integers when they are stacked with the float corners.
    colours = np.rint(255 * drawing.colours).astype(int).astype(object)
    yield from drawing.format_commands('<path color="#%02x%02x%02x" d="M%g %g %g %g %g %gz"/>', colours, edge_format)
    yield "</g></svg>"


def _format_postscript(drawing: _VectorDrawing, size: tuple[int, int], settings: PictureSettings) -> Iterator[str]:
    rectangle = f"0 0 {_format_operands(size)}"
    outline_colour = _format_operands(parse_hex_colour(settings.outline_colour))
    yield from ("%!PS-Adobe-3.0 EPSF-3.0", f"%%BoundingBox: {rectangle}", "%%EndComments")
    yield f"gsave 0 {size[1]} translate 1 -1 scale 1 setlinejoin {rectangle} rectclip"
    yield (
        "/T {moveto lineto lineto closepath setrgbcolor gsave fill grestore "
        f"{_SEAM_WIDTH} setlinewidth stroke}} bind def"
    )
    yield f"/L {{{outline_colour} setrgbcolor moveto lineto {_OUTLINE_WIDTH} setlinewidth stroke}} def"
    if not settings.transparent:
        yield f"{_format_operands(parse_hex_colour(settings.background))} setrgbcolor {rectangle} rectfill"
    yield from drawing.format_commands(f"{'%g ' * 9}T", drawing.colours.round(3), "%g %g %g %g L")
    yield from ("grestore showpage", "%%EOF")


def _format_operands(values: Iterable[float]) -> str:
    return " ".join(f"{value:.6g}" for value in values)
