"""Projection of the colours of a photo onto a mesh, with the estimated shading divided out."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..arrays import Array, dot
from ..geometry.camera import Camera
from ..geometry.closest import build_kdtree
from ..geometry.colour import to_linear, to_srgb
from ..geometry.mesh import Mesh
from ..geometry.raster import Raster, rasterise_mesh
from .illumination import Illumination, estimate_illumination

# Lower bound of the shading, as a fraction of its mean. Dividing by less would only amplify noise.
_MIN_SHADING_FRACTION = 0.25
_MAX_ILLUMINATION_SAMPLES = 20_000
# Maximum number of visible vertices from which the colours of occluded ones are interpolated.
_MAX_INPAINTING_SOURCES = 500
# Mean distance to the reflected vertices, as a fraction of the diagonal, up to which a mesh is symmetric.
_MAX_ASYMMETRY = 0.006


def sample_image(image: Array, pixel_coordinates: Array) -> Array:
    """Return (N, C) bilinear samples of an (H, W, C) `image`. The first columns of `pixel_coordinates` are x and y."""
    indices = pixel_coordinates[:, 1::-1].T - 0.5
    channels = np.moveaxis(image, 2, 0)
    return np.stack([ndimage.map_coordinates(channel, indices, order=1, mode="nearest") for channel in channels], 1)


def find_mirror_indices(mesh: Mesh) -> Array:
    """Return the (V,) index of each vertex's reflection if `mesh` is symmetric along an axis, or else the identity."""
    centred = mesh.vertices - np.average(mesh.vertices, axis=0, weights=mesh.vertex_areas)
    tree = build_kdtree(centred)
    samples = centred[:: 1 + len(centred) // 2000]
    reflections = 1 - 2 * np.eye(3)
    mean_distances = [tree.query(samples * reflection)[0].mean() for reflection in reflections]
    if min(mean_distances) > _MAX_ASYMMETRY * mesh.diagonal:
        return np.arange(len(centred))
    return tree.query(centred * reflections[np.argmin(mean_distances)])[1]


def project_photo_colours(
    mesh: Mesh, camera: Camera, photo: Array, foreground_mask: Array, mirror_indices: Array
) -> tuple[Mesh, Array, Illumination]:
    """Colour the visible vertices of `mesh` with the albedo of an (H, W, 3) sRGB `photo`.

    `camera` and `foreground_mask` may have a lower resolution than `photo`. Occluded vertices keep `mesh.colours`. If
    that is None, they take the colour of their (V,) `mirror_indices`, or of nearby visible vertices.

    Returns the coloured mesh, with the photo's blend weight in `vertex_data["seen"]`; the (H, W, 3) sRGB albedo
    texture; and the illumination.
    """
    raster = rasterise_mesh(mesh, camera)
    photo_scale = np.array(photo.shape[1::-1]) / camera.image_shape[::-1]
    surface_points = raster.compute_surface_points()
    pixel_centres = np.argwhere(raster.mask)[:, ::-1] + 0.5
    interior_mask = ndimage.binary_erosion(raster.mask & foreground_mask, border_value=1)
    sample_indices = np.flatnonzero(interior_mask[raster.mask] if interior_mask.any() else raster.mask[raster.mask])
    sample_indices = sample_indices[:: 1 + len(sample_indices) // _MAX_ILLUMINATION_SAMPLES]
    normals = raster.compute_normals(surface_points)
    observed_colours = to_linear(sample_image(photo, pixel_centres[sample_indices] * photo_scale))
    mesh_colours = surface_points.interpolate_colours(mesh)
    if mesh_colours is None:
        albedo = np.broadcast_to(observed_colours.mean(axis=0), observed_colours.shape)
    else:
        albedo = mesh_colours[sample_indices]
    illumination = estimate_illumination(normals[sample_indices], albedo, observed_colours)
    texture = _remove_shading(photo, raster, illumination(normals))

    projected_vertices = camera.project_points(mesh.vertices)
    photo_weights = _compute_photo_weights(raster, projected_vertices, interior_mask)
    photo_colours = to_linear(sample_image(texture, projected_vertices[:, :2] * photo_scale))
    base_colours = mesh.colours
    if base_colours is None:
        base_colours = _inpaint_colours(mesh.vertices, photo_colours, photo_weights, mirror_indices)
    vertex_indices = mesh.polygons.corner_vertices if mesh.has_corner_colours else slice(None)
    colour_offsets = photo_colours[vertex_indices] - base_colours
    blend_weights = photo_weights[vertex_indices, None]
    colours = base_colours + blend_weights * colour_offsets
    return replace(mesh, colours=colours, vertex_data=mesh.vertex_data | {"seen": photo_weights}), texture, illumination


def _compute_photo_weights(raster: Raster, projected_vertices: Array, interior_mask: Array) -> Array:
    """Return (V,) weights that fall to 0 where a vertex is occluded, at a grazing angle or outside `interior_mask`."""
    mesh = raster.mesh
    is_visible = raster.is_visible(projected_vertices)
    view_cosines = dot(mesh.vertex_normals, raster.camera.compute_view_directions(mesh.vertices))
    # The side with more visible area is the front. Back faces that are visible through a hole get no photo colour.
    view_cosines *= np.sign((view_cosines * mesh.vertex_areas)[is_visible].sum())
    smoothed_mask = ndimage.uniform_filter(1.0 * interior_mask, 3)
    coverage = ndimage.map_coordinates(smoothed_mask, projected_vertices[:, 1::-1].T - 0.5, order=1)
    return is_visible * np.clip((view_cosines - 0.15) / 0.25, 0, 1) * np.clip(2 * coverage - 1, 0, 1)


def _inpaint_colours(points: Array, colours: Array, confidences: Array, mirror_indices: Array) -> Array:
    """Return (V, 3) colours in which those of low (V,) `confidences` come from reflected or nearby `points`."""
    best_indices = np.where(confidences[mirror_indices] > confidences, mirror_indices, np.arange(len(points)))
    colours = colours[best_indices]
    confidences = confidences[best_indices]
    source_indices = np.flatnonzero(confidences >= 0.9 * confidences.max())
    source_indices = source_indices[:: 1 + len(source_indices) // _MAX_INPAINTING_SOURCES]
    neighbour_count = min(len(source_indices), _MAX_INPAINTING_SOURCES // 16)
    distances, neighbour_indices = build_kdtree(points[source_indices]).query(points, range(1, neighbour_count + 1))
    # Weights that fall to 0 at the last neighbour make the interpolation continuous.
    weights = (1.001 - distances / (distances[:, -1:] + 1e-30)) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    interpolated = np.einsum("nk,nkc->nc", weights, colours[source_indices][neighbour_indices])
    return interpolated + confidences[:, None] * (colours - interpolated)


def _remove_shading(photo: Array, raster: Raster, pixel_shading: Array) -> Array:
    """Divide the sRGB `photo` by the (N, 3) linear shading of the pixels of `raster.mask`, extended and upsampled."""
    shading = np.zeros((*raster.mask.shape, 3), np.float32)
    shading[raster.mask] = np.maximum(pixel_shading, _MIN_SHADING_FRACTION * pixel_shading.mean(axis=0) + 1e-4)
    nearest_indices = ndimage.distance_transform_edt(~raster.mask, return_distances=False, return_indices=True)
    shading = ndimage.gaussian_filter(shading[tuple(nearest_indices)], (1, 1, 0))
    for axis in (0, 1):
        coordinates = (np.arange(photo.shape[axis]) + 0.5) * shading.shape[axis] / photo.shape[axis]
        shading = shading.take(coordinates.astype(int), axis)
    return to_srgb(to_linear(photo) / shading)
