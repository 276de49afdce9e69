"""An example without its attachments, and the registration of the base to that."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Array
from ...geometry.closest import SurfaceIndex, build_kdtree
from ...geometry.colour_sampling import transfer_vertex_colours
from ...geometry.mesh import Mesh
from ...geometry.parts import label_part_vertices, select_surface
from ...progress import ProgressCallback
from ...registration.guide import Guide
from ...registration.nonrigid.schedule import REFERENCE_STATISTICS
from ...registration.result import RegistrationMethod
from ...registration.template import Template
from ..example import Example
from ..model import MorphableModel
from ..register_example import reregister_example

# In diagonals: a vertex that is this much farther from the surface without the attachments lay on one.
_DETACHED_DISTANCE = 0.01
# In diagonals from such vertices: a global match is replaced within the first distance, and kept beyond the second.
_BLEND_DISTANCES = (0.1, 0.25)
# In diagonals: a face whose corners and centre are all this close to an attachment belongs to it.
_MEMBER_DISTANCE = 0.003


class BodySequence(Sequence[Mesh]):
    """The input `meshes` of `model` without the triangles of their attachments, so that no body slides onto one."""

    def __init__(self, meshes: Sequence[Mesh], model: MorphableModel) -> None:
        self._meshes = meshes
        self._model = model

    def __len__(self) -> int:
        return len(self._meshes)

    def __getitem__(self, index: Any) -> Any:
        return remove_attachments(self._meshes[index], self._model, index)


def remove_attachments(mesh: Mesh, model: MorphableModel, index: int) -> Mesh:
    """Return `mesh`, that of example `index`, without the triangles of its attachments; itself if it has none."""
    labels = [frame.label for frame in model.part_frames if frame.part.is_added and frame.is_present[index]]
    if not labels:
        return mesh
    shape = Mesh(model.examples[index].registered, model.mean.faces)
    surface_index = SurfaceIndex(select_surface(shape, np.isin(label_part_vertices(model.mean), labels)))
    vertices = np.nan_to_num(mesh.vertices)
    points = np.vstack([vertices, vertices[mesh.faces].mean(axis=1)])
    is_near = surface_index.find_closest_points(points)[1] <= _MEMBER_DISTANCE * mesh.diagonal
    is_kept = ~(is_near[mesh.faces].all(axis=1) & is_near[len(vertices) :])
    layout = replace(mesh.polygons, triangles=mesh.polygons.triangles[is_kept])
    return replace(mesh, faces=layout.faces, layout=layout)


def register_body(
    template: Template, is_absent: Array, mesh: Mesh, remainder: Mesh, example: Example, progress: ProgressCallback
) -> Example:
    """Register the base, without its (V,) absent vertices, to the `remainder` of `mesh` without its attachments."""
    if is_absent.any():
        template = replace(template, passive_vertex_mask=is_absent)
    guide_template = template
    is_global = example.fit.method is RegistrationMethod.GLOBAL
    if is_global:
        guide_template = template.with_rest_shape(template.mesh.with_vertices(example.vertices))
    # The previous result lies on another surface, so it must not win by its metrics.
    previous = replace(example, fit=replace(example.fit, distance=np.inf, stretch=np.inf))
    result = reregister_example(template, Guide(guide_template, REFERENCE_STATISTICS), 1, remainder, previous, progress)
    result = replace(result, included=example.included)
    if not is_global:
        return result
    # A global match has been refined for its own rest shape, so it is the better one away from the attachments.
    weights = _compute_blend_weights(example.registered, is_absent, mesh, remainder)[:, None]
    registered = example.registered + weights * (result.registered - example.registered)
    fit = result.fit
    return replace(
        result,
        vertices=result.pose.inverse()(registered),
        colours=transfer_vertex_colours(template.mesh.with_vertices(registered), remainder),
        fit=replace(example.fit, distance=fit.distance, coverage=fit.coverage),
    )


def _compute_blend_weights(vertices: Array, is_absent: Array, mesh: Mesh, remainder: Mesh) -> Array:
    """Return (V,) weights that are 1 near the `vertices` that are absent or lay on an attachment, and 0 far away."""
    distances_before, distances_after = (
        SurfaceIndex(item).find_closest_points(vertices)[1] for item in (mesh, remainder)
    )
    is_detached = is_absent | (distances_after - distances_before > _DETACHED_DISTANCE * remainder.diagonal)
    if not is_detached.any():
        return np.zeros(len(vertices))
    distances = build_kdtree(vertices[is_detached]).query(vertices)[0] / remainder.diagonal
    return np.interp(distances, _BLEND_DISTANCES, (1, 0))
