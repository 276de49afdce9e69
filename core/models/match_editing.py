"""Corrects the match of one example of a model by hand, without registering it again."""

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import InputError
from ..geometry.closest import SurfaceIndex
from ..geometry.mesh import Mesh
from ..geometry.parts import label_part_vertices
from ..registration.editing import RegistrationEditor
from ..registration.template import Template
from .model import MorphableModel


class MatchEditor:
    """Edits `vertices`, the (V, 3) match of example `index` on `scan`, which are both in the example's own frame.

    The body slides along `scan`. A part stays where it is, unless a pin on it translates it.
    `update.put_edited_match` stores the result.
    """

    def __init__(self, model: MorphableModel, index: int, scan: Mesh) -> None:
        example = model.examples[index]
        if index == model.base:
            raise InputError(f"{example.name}: is the base, which the others are matched to")
        if not len(scan.faces):
            raise InputError(f"{example.name}: has no faces to slide along")
        self.vertices = example.registered.copy()
        self._labels = label_part_vertices(model.mean)
        self._present_frames = [frame for frame in model.part_frames if frame.is_present[index]]
        self._base = Mesh(model.examples[model.base].registered, model.mean.faces)
        body_faces = model.mean.faces[self._labels[model.mean.faces[:, 0]] == 0]
        template = Template(Mesh(model.examples[model.base].posed_vertices, body_faces, name=example.name))
        self._active = template.surface.active
        self._to_working = example.pose.inverse().compose(template.surface.normalisation)
        is_hidden = np.zeros(len(self.vertices), bool)
        if example.guessed is not None and example.distances is not None:
            is_hidden = example.guessed & (example.distances == 0)
        rows = self._active.welded_to_source
        target = Mesh(self._to_working(scan.vertices), scan.faces, name=example.name)
        self._editor = RegistrationEditor(template, target, self._to_working(self.vertices[rows]), is_hidden[rows])
        if not self._editor.is_on_target:
            raise InputError(f"{example.name}: has changed since it was registered; redo it first")
        self._base_index = SurfaceIndex(self._base)

    def set_vertices(self, vertices: Array) -> None:
        """Continue from an earlier (V, 3) value of `vertices`."""
        self.vertices = vertices.copy()
        self._editor.vertices = self._to_working(vertices[self._active.welded_to_source])

    def move_pins(self, base_pins: Array, scan_pins: Array) -> None:
        """Move the (L, 3) `base_pins`, on the base in its own frame, to the (L, 3) `scan_pins`."""
        matrix = self._locate_pins(base_pins)
        pin_labels = np.rint(matrix @ self._labels)
        for frame in self._present_frames:
            if (is_on_part := pin_labels == frame.label).any():
                offsets = scan_pins - matrix @ self.vertices
                self.vertices[frame.vertex_indices] += offsets[is_on_part].mean(axis=0)
        active_matrix = self._restrict_to_body(matrix)
        if (is_on_body := active_matrix.sum(axis=1) > 0.5).any():
            start = self._editor.vertices
            self._editor.move_pins(active_matrix[is_on_body], self._to_working(scan_pins[is_on_body]))
            self._copy_moved_vertices(start)

    def relax_region(self, centre: Array, radius: float, base_pins: Array) -> None:
        """Even out the body within `radius` of `centre`, by one step of a brush. The (L, 3) `base_pins` stay."""
        is_pinned = self._restrict_to_body(self._locate_pins(base_pins)).sum(axis=0) > 1e-6
        start = self._editor.vertices
        self._editor.relax_region(self._to_working(centre), abs(self._to_working.scale) * radius, is_pinned)
        self._copy_moved_vertices(start)

    def _locate_pins(self, base_pins: Array) -> sparse.csr_array:
        """Return the (L, V) matrix that interpolates the (L, 3) `base_pins`."""
        return self._base_index.find_closest_points(base_pins)[0].build_interpolation_matrix(self._base)

    def _restrict_to_body(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Return the (L, V) `matrix` with a column for each welded vertex of the body."""
        rows = np.flatnonzero(self._active.source_to_welded >= 0)
        shape = len(self.vertices), len(self._active.welded_to_source)
        return matrix @ sparse.csr_array((np.ones(len(rows)), (rows, self._active.source_to_welded[rows])), shape)

    def _copy_moved_vertices(self, start: Array) -> None:
        """Update the rows of `vertices` whose welded vertex differs from that in (v, 3) `start`."""
        indices = self._active.source_to_welded
        has_moved = (self._editor.vertices != start).any(axis=1)[indices] & (indices >= 0)
        self.vertices[has_moved] = self._to_working.inverse()(self._editor.vertices[indices[has_moved]])
