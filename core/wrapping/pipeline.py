"""The stages of wrapping.

1. Register the template to the scan, as `warp` does.
2. Fit the skin again, with an as-similar-as-possible energy. Rigid parts and sheets follow it. If the template has
   blink keys, do so with open and with shut eyes, and keep the better fit of each eye.
3. Open the eyes again, and adapt the shape keys and the joints. Close the slits between lips, and in blinks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arguments import validate_arguments
from ..arrays import Array
from ..errors import InputError
from ..geometry.backdrop import get_subject
from ..geometry.mesh import Mesh
from ..geometry.sampled_surface import SampledSurface, sample_mesh
from ..geometry.similarity import Similarity, fit_similarity
from ..geometry.visibility import find_occluded_points
from ..progress import ProgressCallback, Status, ignore_progress, make_subprogress
from ..registration.constraints import Controls
from ..registration.metrics import compute_fit_metrics, compute_vertex_distances
from ..registration.pipeline import register_target
from ..registration.result import Fit, RegistrationMethod
from ..registration.target import PreparedTarget
from ..registration.template import Template
from ..settings import WarpSettings
from .deformation import TemplateDeformation
from .eyelids import compute_eye_error, find_blink_keys
from .key_adaptation import adapt_key
from .parameters import KEYS, SURFACE_FIT
from .parts import TemplateParts
from .pin_constraints import CurvePin, PinConstraints
from .slits import close_eyelids, close_lips
from .surface_fit import SurfaceFit


@dataclass(frozen=True, eq=False)
class WrapResult:
    """A template of V vertices and K shape keys, wrapped onto a scan. Positions and offsets are in the scan's frame.

    Attributes:
        mesh: the rest shape.
        key_offsets: (K, V, 3) the adapted shape keys.
        key_values: (K,) those that give the scan's expression: 1 for the blink of a shut eye, and otherwise 0.
        joints: (J, 3) the moved joints.
        is_skin: (V,) false on the parts that follow the skin, such as eyeballs, teeth and eyelashes.
        is_visible: (V,) true on the skin, except in cavities.
        pose: the similarity from the template's frame to the scan's.
    """

    mesh: Mesh
    key_offsets: Array
    key_values: Array
    joints: Array
    is_skin: Array
    is_visible: Array
    fit: Fit
    pose: Similarity

    @property
    def posed_mesh(self) -> Mesh:
        """`mesh` with `key_values` applied, which lies on the scan."""
        return self.mesh.with_vertices(self.mesh.vertices + np.tensordot(self.key_values, self.key_offsets, 1))


@validate_arguments()
def wrap_mesh(
    template: Mesh,
    scan: Mesh,
    key_offsets: Array | None = None,
    joints: Array | None = None,
    curves: Sequence[CurvePin] = (),
    settings: WarpSettings = WarpSettings(),
    controls: Controls = Controls(),
    progress: ProgressCallback = ignore_progress,
    *,
    keeps_contact: bool = True,
) -> WrapResult:
    """Fit `template` to `scan` with clean edge loops, and adapt its (K, V, 3) `key_offsets` and (J, 3) `joints`.

    Parts under the skin stay rigid. With `keeps_contact`, eyelids stay on their eyeballs rather than on the scan.
    """
    key_offsets = _validate_rows(key_offsets, (len(template.vertices), 3), f"{template.name}: key_offsets")
    joints = _validate_rows(joints, (3,), f"{template.name}: joints")
    # Both are then in their given frames, whichever Slicer coordinate systems they declare.
    scan = replace(scan, frame=replace(scan.frame, space=None))
    prepared_template = Template(template, settings, controls, aligns_marks=False)
    registration = register_target(prepared_template, scan, make_subprogress(progress, 0, 0.5))
    progress(Status(0.5, f"Wrapping {scan.name}"))
    parts = TemplateParts.from_mesh(template)
    source_indices = parts.welded.welded_to_source
    rest = parts.mesh.vertices
    registered = registration.mesh.vertices[source_indices]
    pose = fit_similarity(rest, registered, parts.is_visible * 1.0, allow_reflection=registration.pose.is_reflection)
    scan_to_template = pose.inverse()
    registered = scan_to_template(registered)
    key_values = np.zeros(len(key_offsets))
    fit = registration.fit
    is_refitted = fit.method != RegistrationMethod.IDENTITY or bool(curves)
    blink_keys = find_blink_keys(parts, key_offsets) if is_refitted else {}
    if not is_refitted:
        deformation = replace(TemplateDeformation.from_skin(parts, registered), vertices=registered)
    else:
        samples = _sample_visible_surface(scan, int(parts.is_visible.sum())).transform(scan_to_template)
        curves = [replace(curve, scan_points=scan_to_template(curve.scan_points)) for curve in curves]
        pins = PinConstraints.from_pins(parts, (template.pins, samples.pins), curves, registered, settings.pin_strength)
        surface = prepared_template.surface
        data_weights = controls.compute_data_weights(surface, surface.normalisation(rest))
        surface_fit = SurfaceFit(parts, samples, data_weights, pins, keeps_contact=keeps_contact)
        deformation, key_values = _fit_expression(surface_fit, registered, key_offsets, blink_keys, progress)
        fit = _measure_fit(deformation, samples, fit)

    progress(Status(0.9, "Adapting shape keys"))
    welded_indices = parts.nearest_welded_indices
    expression = deformation.transform_offsets(np.tensordot(key_values, key_offsets, 1))
    # A vertex that cleaning removed keeps its offset from the nearest welded one.
    loose_offsets = deformation.transform_offsets(template.vertices - rest[welded_indices])
    vertices = deformation.vertices[welded_indices] + loose_offsets - expression
    wrapped_parts = deformation.transform_parts(vertices[source_indices])
    if is_refitted:
        vertices += close_lips(wrapped_parts)[welded_indices]
        wrapped_parts = wrapped_parts.with_vertices(vertices[source_indices])
    adapted_offsets = np.zeros(key_offsets.shape, np.float32)
    for index, offsets in enumerate(key_offsets):
        progress(Status(0.9 + 0.1 * index / len(key_offsets)))
        if key_values[index]:
            adapted = deformation.transform_offsets(offsets)
        else:
            adapted = adapt_key(deformation, rest, vertices[source_indices], offsets)
        for eyeball in (wrapped_parts.rigid_parts[part_index] for part_index in blink_keys.get(index, ())):
            adapted += close_eyelids(wrapped_parts, adapted[source_indices], wrapped_parts, eyeball)[welded_indices]
        if is_refitted:
            adapted += close_lips(wrapped_parts, adapted[source_indices])[welded_indices]
        adapted_offsets[index] = adapted @ (pose.scale * pose.rotation.T)
    mesh = template.with_vertices(pose(vertices))
    joints = pose(deformation.deform_points(joints))
    masks = parts.is_skin[welded_indices], parts.is_visible[welded_indices]
    return WrapResult(mesh, adapted_offsets, key_values, joints, *masks, fit, pose)


def _validate_rows(values: Array | None, row_shape: tuple[int, ...], description: str) -> Array:
    values = np.zeros((0, *row_shape)) if values is None else np.asarray(values)
    if values.shape[1:] != row_shape:
        raise InputError(f"{description} has shape {values.shape}; expected rows of shape {row_shape}")
    if not np.isfinite(values).all():
        raise InputError(f"{description} has values that are not finite")
    return values


def _sample_visible_surface(scan: Mesh, vertex_count: int) -> SampledSurface:
    sample_count = int(np.clip(SURFACE_FIT.samples_per_vertex * vertex_count, *SURFACE_FIT.scan_sample_count_range))
    samples = sample_mesh(get_subject(scan), sample_count)
    return replace(samples, cloud=samples.cloud.select(~find_occluded_points(samples.cloud)))


def _fit_expression(
    surface_fit: SurfaceFit,
    registered: Array,
    key_offsets: Array,
    blink_keys: dict[int, list[int]],
    progress: ProgressCallback,
) -> tuple[TemplateDeformation, Array]:
    """Return the deformation onto the scan, and the (K,) key values of the shape that it applies to."""
    parts = surface_fit.parts

    def fit_shape(key_indices: frozenset[int]) -> TemplateDeformation:
        progress(Status(0.55 + 0.1 * len(deformations), "Fitting the skin"))
        offsets = key_offsets[list(key_indices)].sum(axis=0)[parts.welded.welded_to_source]
        posed_fit = replace(surface_fit, parts=parts.with_vertices(parts.mesh.vertices + offsets))
        return TemplateDeformation.from_skin(posed_fit.parts, posed_fit.fit_skin(registered))

    def compute_error(key_indices: frozenset[int], part_indices: list[int]) -> float:
        return sum(
            compute_eye_error(deformations[key_indices], index, surface_fit.scan.cloud) for index in part_indices
        )

    no_keys: frozenset[int] = frozenset()
    all_keys = frozenset(blink_keys)
    deformations: dict[frozenset[int], TemplateDeformation] = {}
    for key_indices in dict.fromkeys((no_keys, all_keys)):
        deformations[key_indices] = fit_shape(key_indices)
    shut_keys = frozenset(
        index
        for index, eyes in blink_keys.items()
        if compute_error(all_keys, eyes) < KEYS.max_shut_error_ratio * compute_error(no_keys, eyes)
    )
    deformation = deformations.get(shut_keys) or fit_shape(shut_keys)
    return deformation, np.isin(np.arange(len(key_offsets)), list(shut_keys)) * 1.0


def _measure_fit(deformation: TemplateDeformation, scan: SampledSurface, registration_fit: Fit) -> Fit:
    """Return the metrics of the visible skin."""
    parts = deformation.parts
    template = Template(parts.mesh, passive_vertex_mask=~parts.is_visible)
    surface = template.surface
    vertices = surface.restrict_to_active(deformation.vertices)
    target = PreparedTarget.from_samples(template, scan.transform(surface.normalisation))
    vertices = surface.normalisation(vertices)
    fit = compute_fit_metrics(template, target, vertices, *compute_vertex_distances(template, target, vertices))
    measured = {
        name: getattr(fit, name) for name in ("distance", "coverage", "folds", "stretch", "guessed", "crumpled")
    }
    if fit.stretch < SURFACE_FIT.max_certain_stretch:
        # The distortion of a global match also counts what the scan has beyond the template, such as shoulders.
        measured |= {"distortion": 0.0, "doubtful_region": ""}
    return replace(registration_fit, **measured)
