"""Registration of two image meshes. Both are planar grids, so only colour determines the correspondence."""

import numpy as np

from ...arrays import Array
from ...geometry.closest import build_kdtree
from ...geometry.colour import to_srgb
from ...geometry.image_mesh import detect_image_grid
from ...geometry.mesh import Mesh
from ...geometry.similarity import fit_similarity
from ...progress import ProgressCallback, Status, ignore_progress
from ..constraints import validate_pin_counts
from ..metrics import compute_stretch
from ..result import Fit, RegistrationMethod, WarpResult
from ..template import Template
from .optical_flow import FlowConstraints, iterate_flow_levels, make_pixel_grid, sample_image
from .parameters import FLOW


def are_distinct_images(source: Mesh, target: Mesh) -> bool:
    """Return whether both are image meshes, neither is uniform, and their pixels differ."""
    if not (detect_image_grid(source) and detect_image_grid(target)):
        return False
    images = _extract_image(source), _extract_image(target)
    return not np.array_equal(*images) and all(np.ptp(image, axis=(0, 1)).any() for image in images)


def register_images(template: Template, target: Mesh, progress: ProgressCallback = ignore_progress) -> WarpResult:
    """Register by optical flow. The result's `pose` maps the template's border to the target's."""
    source = template.mesh
    settings = template.settings
    source_image = _extract_image(source)
    target_image = _extract_image(target)
    rest = make_pixel_grid(source_image.shape)
    mask, rigidity = (
        np.zeros(rest.shape[:2]) if values is None else np.reshape(values, rest.shape[:2])
        for values in (template.controls.mask, template.controls.stiffness)
    )
    constraints = FlowConstraints(
        *_find_landmark_coordinates(source, rest, target, make_pixel_grid(target_image.shape)),
        landmark_strength=settings.pin_strength,
        stiffness=settings.stiffness,
        data_weights=settings.colour_weight * (1 - mask),
        rigidity=np.maximum(mask, rigidity),
    )
    for level_number, flow in enumerate(iterate_flow_levels(source_image, target_image, constraints), 1):  # noqa: B007
        progress(Status((level_number / len(FLOW.levels)) ** 3, f"Matching {target.name}"))
    target_positions = target.vertices.reshape(target_image.shape)
    vertices = sample_image(target_positions, rest + sample_image(flow, rest)).reshape(-1, 3)
    pose = fit_similarity(source.vertices, sample_image(target_positions, rest).reshape(-1, 3))
    stretch = compute_stretch(source, vertices, source.faces[:, :2])
    fit = Fit(stretch=stretch, notes=("matched as an image",), method=RegistrationMethod.IMAGE)
    return WarpResult.from_exact_vertices(source.with_vertices(vertices), fit, pose)


def _extract_image(mesh: Mesh) -> Array:
    """Return the (W, H, 3) sRGB pixels of an image mesh."""
    shape = detect_image_grid(mesh)
    assert shape and mesh.vertex_colours is not None
    return to_srgb(mesh.vertex_colours).reshape(*shape, 3)


def _find_landmark_coordinates(
    source: Mesh, source_grid: Array, target: Mesh, target_grid: Array
) -> tuple[Array, Array]:
    """Return the (L, 2) image coordinates, in each (W, H, 2) grid, of the pins that both meshes have."""
    if source.pins is None or target.pins is None:
        return np.zeros((0, 2)), np.zeros((0, 2))
    validate_pin_counts(source, target)
    is_shared = np.isfinite(source.pins + target.pins).all(axis=1)
    return (
        source_grid.reshape(-1, 2)[build_kdtree(source.vertices).query(source.pins[is_shared])[1]],
        target_grid.reshape(-1, 2)[build_kdtree(target.vertices).query(target.pins[is_shared])[1]],
    )
