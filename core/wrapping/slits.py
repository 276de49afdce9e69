"""Closing the slits through which an eyeball shows during a blink, or the teeth between closed lips.

A slit is found in images of the skin, in which it runs from left to right. In each column, the surface points above and
below it are moved until they overlap.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from ..arrays import Array, compute_norms, dot, normalise_vectors
from ..geometry.camera import Camera
from ..geometry.mesh import Mesh
from ..geometry.raster import Raster, rasterise_mesh
from .eyelids import compute_gaze, select_faces_near
from .key_adaptation import spread_corrections
from .parameters import SLITS
from .parts import RigidPart, TemplateParts

_IMAGE_SIZE = 256
_COLUMN_STRIDE = 4


@dataclass(frozen=True, eq=False)
class _SlitView:
    """The (3, 3) camera `rotation` in which a slit in front of `part` is level, and its greatest height in radii."""

    part: RigidPart
    rotation: Array
    max_height: float


def close_eyelids(parts: TemplateParts, offsets: Array, source: TemplateParts, eyeball: RigidPart) -> Array:
    """Return (v, 3) corrections with which the welded blink `offsets` of `parts` hide all that is behind the lids.

    `eyeball` is a part of `source`, which is `parts` or lies on it.
    """
    gaze = compute_gaze(source, eyeball)
    is_near = parts.is_skin & (compute_norms(parts.mesh.vertices - eyeball.centre) < 2 * eyeball.radius)
    travel = compute_norms(offsets[is_near]) @ offsets[is_near]
    if not travel.any():
        return np.zeros(offsets.shape)
    view = _SlitView(eyeball, _compute_view_rotation(np.cross(travel, gaze), gaze), SLITS.max_eye_height)
    return _close_slit(parts, parts.mesh.vertices + offsets, compute_norms(offsets), view)


def close_lips(parts: TemplateParts, offsets: Array | None = None) -> Array:
    """Return (v, 3) corrections of the rest shape, or of a key's welded `offsets`, that hide teeth behind a slit."""
    corrections = (_hide_teeth(parts, part, offsets) for part in parts.rigid_parts if not part.is_eyeball)
    return sum(corrections, np.zeros(parts.mesh.vertices.shape))


def _hide_teeth(parts: TemplateParts, teeth: RigidPart, offsets: Array | None) -> Array:
    mesh = parts.mesh
    vertices = mesh.vertices if offsets is None else mesh.vertices + offsets
    is_movable = (teeth.distances < 2) & (True if offsets is None else offsets.any(axis=1))
    distances = np.where(parts.is_visible, teeth.distances, np.inf)
    is_cover = distances < distances.min() + SLITS.lip_width
    if not is_movable[is_cover].any():
        return np.zeros(vertices.shape)
    direction = mesh.vertex_areas[is_cover] @ mesh.vertex_normals[is_cover]
    direction = normalise_vectors(
        direction * np.sign(direction @ (mesh.vertices[is_cover].mean(axis=0) - teeth.centre))
    )
    # The image's rows are oblique to any axis, so that they do not miss a level slit.
    rotation = _compute_view_rotation(np.cross(direction, [0.5, 0.6, 0.7]), direction)
    raster = _render_view(parts, vertices, teeth, rotation)
    samples = raster.compute_surface_points()
    vertex_indices: Array = raster.mesh.faces[samples.face_indices, 0]
    is_rigid: Array = parts.is_rigid[vertex_indices]
    points = samples.interpolate_positions(raster.mesh)[is_rigid]
    if len(points) < 3:
        return np.zeros(vertices.shape)
    planar_offsets = (points - points.mean(axis=0)) @ rotation[:2].T
    right = np.linalg.svd(planar_offsets, full_matrices=False)[2][0] @ rotation[:2]
    max_height = SLITS.max_mouth_height if offsets is None else SLITS.max_expression_height
    view = _SlitView(teeth, _compute_view_rotation(right, direction), max_height)
    heights = (vertices - points.mean(axis=0)) @ view.rotation[1] / teeth.radius
    mobilities = np.exp(-((heights / SLITS.lip_width) ** 2) - teeth.distances**2)
    return _close_slit(parts, vertices, mobilities * is_movable, view)


def _compute_view_rotation(right: Array, direction: Array) -> Array:
    right = normalise_vectors(right)
    return np.stack([right, np.cross(direction, right), direction])


def _render_view(parts: TemplateParts, vertices: Array, part: RigidPart, rotation: Array) -> Raster:
    camera = Camera(rotation, part.centre, _IMAGE_SIZE / (SLITS.view_width * part.radius), (_IMAGE_SIZE, _IMAGE_SIZE))
    return rasterise_mesh(Mesh(vertices, select_faces_near(parts, part)), camera)


def _close_slit(parts: TemplateParts, vertices: Array, mobilities: Array, view: _SlitView) -> Array:
    """Return (v, 3) corrections of `vertices`, in proportion to their (v,) `mobilities`, or 0 for a wide opening."""
    corrections = np.zeros(vertices.shape)
    rotations = Rotation.from_euler("x", np.reshape(SLITS.view_tilts, (-1, 1))).as_matrix() @ view.rotation
    for iteration in range(SLITS.iteration_count):
        rasters = [_render_view(parts, vertices + corrections, view.part, rotation) for rotation in rotations]
        differences, gaps = zip(*(_measure_slit(parts, view.part, raster) for raster in rasters), strict=True)
        heights = np.concatenate([-dot(gap, rotation[1]) for gap, rotation in zip(gaps, rotations, strict=True)])
        if not len(heights) or (not iteration and np.quantile(heights, 0.9) > view.max_height * view.part.radius):
            break
        is_narrow = heights < view.max_height * view.part.radius
        directions = -np.repeat(rotations[:, 1], list(map(len, gaps)), axis=0)
        errors = directions * (heights + SLITS.overlap * view.part.radius)[:, None]
        rows = sparse.vstack(differences, format="csr")[is_narrow]
        corrections += spread_corrections(parts, mobilities, rows, errors[is_narrow])
    return corrections


def _measure_slit(parts: TemplateParts, part: RigidPart, raster: Raster) -> tuple[sparse.csr_array, Array]:
    """Return the (N, v) weights of the skin's point above the slit minus that below it, and the (N, 3) gap vectors."""
    mesh = raster.mesh
    # Skin behind the centre of the part is that of a cavity, or of the back of the head.
    elevations = (mesh.vertices - part.centre) @ raster.camera.rotation[2] / part.radius
    is_skin = raster.mask & (parts.is_skin & (elevations > 0))[mesh.faces].any(axis=1)[raster.face_indices]
    steps = np.diff(is_skin[:, ::_COLUMN_STRIDE].astype(int), axis=0).T
    columns, rows = np.nonzero(steps)
    starts = np.flatnonzero((steps[columns, rows][:-1] < 0) & (columns[:-1] == columns[1:]))
    points = raster.compute_surface_points()
    point_indices = raster.mask.cumsum().reshape(raster.mask.shape) - 1
    columns = _COLUMN_STRIDE * columns[starts]
    upper, lower = (
        points.select_points(point_indices[side_rows, columns]).build_interpolation_matrix(mesh)
        for side_rows in (rows[starts], rows[starts + 1] + 1)
    )
    # Other columns only cross the border of the skin that is drawn.
    is_rim = (elevations > SLITS.min_rim_elevation) & (compute_norms(mesh.vertices - part.centre) < 2 * part.radius)
    differences = (upper - lower)[np.minimum(upper @ is_rim, lower @ is_rim) > 0.5]
    return differences, -differences @ mesh.vertices
