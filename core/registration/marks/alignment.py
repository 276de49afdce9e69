"""The last stage of a registration: the template's vertices slide until the target's marks lie at given ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from ...arrays import Array, compute_norms
from ...baking.sampling import list_textures
from ...geometry.mesh import Mesh
from ...geometry.similarity import Similarity
from ...geometry.submesh import select_vertices
from ...geometry.symmetry import MirrorPlane
from ...progress import ProgressCallback, Status
from ..refinement.components import find_small_closed_components
from ..result import WarpResult
from ..symmetry import TemplateSymmetry
from ..template import Template
from .borders import Borders
from .colour_lookup import ColourLookup
from .detection import Mark, MarkDetector
from .matching import pair_marks
from .parameters import MATCHING, REFIT
from .refit import refit_vertices
from .sliding import slide_vertices


def can_have_marks(mesh: Mesh) -> bool:
    """Return whether `mesh` is a surface with textures or with more than one colour."""
    if mesh.colours is None or not len(mesh.faces):
        return False
    return bool(list_textures(mesh, ["colour"]) or np.ptp(mesh.colours, axis=0).any())


def align_to_template_marks(
    template: Template, target: Mesh, result: WarpResult, progress: ProgressCallback
) -> WarpResult:
    """Return the `result` for `target`, with each of the template's marks on its counterpart."""
    if not template.settings.colour_weight or not can_have_marks(target):
        return result
    if not (references := _detect_template_marks(template)):
        return result
    marks = detect_marks(template, target, result.mesh.vertices, result.pose)
    vertices = align_marks(template, target, result.mesh.vertices, result.pose, references, marks, progress)
    return replace(result, mesh=result.mesh.with_vertices(vertices))


def detect_marks(template: Template, target: Mesh, registered: Array, pose: Similarity) -> tuple[Mark, ...]:
    """Return the marks of `target`, on which the template's (V, 3) `registered` vertices lie, in the same frame.

    `pose` maps the template's frame to that one.
    """
    if not can_have_marks(target):
        return ()
    to_working = pose.inverse().compose(template.surface.normalisation)
    vertices = template.surface.restrict_to_active(to_working(registered))
    return _get_detector(template).detect_marks(vertices, _create_lookup(target, to_working))


def align_marks(
    template: Template,
    target: Mesh,
    registered: Array,
    pose: Similarity,
    references: Sequence[Mark],
    marks: Sequence[Mark],
    progress: ProgressCallback,
) -> Array:
    """Return the (V, 3) `registered` vertices of `detect_marks`, slid so that its `marks` lie at the `references`."""
    pairs = pair_marks(references, marks, template.settings.colour_weight)
    if not pairs:
        return registered
    surface = template.surface
    to_working = pose.inverse().compose(surface.normalisation)
    start = surface.restrict_to_active(to_working(registered))
    lookup = _create_lookup(target, to_working)
    detector = _get_detector(template)
    sources = [source for source, _ in pairs]
    moving = Borders.from_marks(sources, detector.index)
    is_aligned = _find_aligned_marks(sources, moving, start, lookup)
    if is_aligned.all():
        return registered
    # An aligned mark is its own destination, so that its neighbours do not move it.
    destinations = [source if is_aligned[row] else mark for row, (source, mark) in enumerate(pairs)]
    fixed = Borders.from_marks(destinations, detector.index)
    check_cancelled = partial(progress, Status(1, f"Aligning the colour marks of {target.name}"))
    vertices = slide_vertices(surface.active, start, detector.is_free, moving, fixed, check_cancelled)
    if template.settings.symmetry != "none" and template.symmetry:
        vertices = start + _symmetrise_displacements(template.symmetry, start, vertices - start)
    has_slid = compute_norms(vertices - start) > REFIT.min_displacement
    if not has_slid.any():
        return registered
    vertices = np.where(has_slid[:, None], vertices, start)
    vertices = to_working.inverse()(refit_vertices(template, start, vertices, has_slid, lookup.index))
    active_indices = surface.active.source_to_welded
    is_changed = has_slid[active_indices] & (active_indices >= 0)
    return np.where(is_changed[:, None], vertices[active_indices], registered)


@lru_cache(maxsize=1)
def _get_detector(template: Template) -> MarkDetector:
    """Return the detector for all but boundaries, pins, masked or stiff regions, and small solids such as wheels."""
    surface = template.surface
    is_free = template.controls.compute_data_weights(surface, surface.mesh.vertices) > 0.5
    is_free &= ~find_small_closed_components(surface.active)[surface.active.component_labels]
    is_free[surface.edges.boundary_edges] = False
    if template.landmarks:
        is_free[template.landmarks.interpolation_matrix.indices] = False
    return MarkDetector(surface.mesh, is_free)


@lru_cache(maxsize=1)
def _detect_template_marks(template: Template) -> tuple[Mark, ...]:
    return detect_marks(template, template.mesh, template.mesh.vertices, Similarity())


def _create_lookup(mesh: Mesh, to_working: Similarity) -> ColourLookup:
    is_finite = np.isfinite(mesh.vertices).all(axis=1)
    return ColourLookup(select_vertices(mesh.with_vertices(to_working(mesh.vertices)), is_finite))


def _find_aligned_marks(marks: Sequence[Mark], borders: Borders, vertices: Array, target: ColourLookup) -> Array:
    """Return whether `target` has the colours of each mark's blurred border there, for the (v, 3) `vertices`.

    The colour term of non-rigid ICP has then aligned it more precisely than a segmentation can locate it.
    """
    colours = target.sample_colours(borders.point_matrix @ vertices)[0]
    differences = compute_norms(colours - np.vstack([mark.border_colours for mark in marks]))
    means = np.bincount(borders.mark_indices, differences) / np.bincount(borders.mark_indices)
    return means < MATCHING.max_aligned_difference * np.array([mark.contrast for mark in marks])


def _symmetrise_displacements(symmetry: TemplateSymmetry, vertices: Array, displacements: Array) -> Array:
    """Average the (v, 3) `displacements` of the symmetric (v, 3) `vertices` with their mirror images."""
    images = symmetry.mirror_matrix @ vertices
    plane = MirrorPlane.from_point_pairs(vertices[symmetry.has_image], images[symmetry.has_image])
    mirrored = plane.reflect_points(images + symmetry.mirror_matrix @ displacements) - plane.reflect_points(images)
    return np.where(symmetry.has_image[:, None], (displacements + mirrored) / 2, displacements)
