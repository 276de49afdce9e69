"""User constraints on a registration: landmarks (pins), a mask and a stiffness map."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..arguments import convert_array
from ..arrays import Array, freeze_fields
from ..errors import InputError
from ..geometry.backdrop import find_subject_vertices
from ..geometry.closest import SurfaceIndex
from ..geometry.mesh import Mesh
from .parameters import TEMPLATE
from .template_surface import TemplateSurface


@dataclass(frozen=True, eq=False)
class Controls:
    """Per-vertex weights on the template. Pins are stored on each `Mesh`.

    Attributes:
        mask: (V,) from 0 to 1. Where it is 1 there is no data term: the region keeps its shape and follows the rest.
        stiffness: (V,) from 0 to 1. Where it is 1 the template is far stiffer than usual.
    """

    mask: Array | None = None
    stiffness: Array | None = None

    def __post_init__(self) -> None:
        for name, values in (("mask", self.mask), ("stiffness", self.stiffness)):
            weights = np.zeros(0) if values is None else convert_array(f"controls.{name}", values).ravel()
            # Interpolated weights may exceed the range by a rounding error.
            if len(invalid := weights[~(np.abs(weights - 0.5) < 0.501)]):
                raise InputError(f"controls.{name}: expected weights from 0 to 1, got {invalid[0]:g}")
        freeze_fields(self, "mask", "stiffness")

    @property
    def is_empty(self) -> bool:
        """Whether no vertex has a weight above 0."""
        return not any(values is not None and values.any() for values in (self.mask, self.stiffness))

    def validate_shapes(self, mesh: Mesh) -> None:
        expected = (len(mesh.vertices),)
        for name, values in (("mask", self.mask), ("stiffness", self.stiffness)):
            if values is not None and np.shape(values) != expected:
                raise InputError(f"{mesh.name}: controls.{name} has shape {np.shape(values)}; expected {expected}")

    def restrict_to_subject(self, mesh: Mesh) -> "Controls":
        """Return these weights, which are on the vertices of `mesh`, for `remove_backdrop(mesh)`."""
        if self.mask is None and self.stiffness is None:
            return self
        self.validate_shapes(mesh)
        is_subject = find_subject_vertices(mesh)
        return Controls(*(None if values is None else values[is_subject] for values in (self.mask, self.stiffness)))

    def compute_data_weights(self, surface: TemplateSurface, points: Array) -> Array:
        """Return (N,) data-term weights at (N, 3) `points`: 0 under `mask`, and reduced by `stiffness`."""
        if self.is_empty:
            return np.ones(len(points))
        weights = np.ones(len(surface.source_vertices)) if self.mask is None else 1 - np.clip(self.mask, 0, 1)
        if self.stiffness is not None:
            weights = weights / TEMPLATE.max_stiffness_factor ** np.clip(self.stiffness, 0, 1)
        return surface.restrict_to_active(weights)[surface.find_nearest_vertices(points)]


@dataclass(frozen=True, eq=False)
class LandmarkConstraints:
    """The L pins that a template has.

    Attributes:
        pin_indices: (L,) their rows in `Mesh.pins`.
        points: (L, 3) their positions in the working frame.
        strength: the user's factor on their weight.
    """

    surface: TemplateSurface
    pin_indices: Array
    points: Array
    strength: float

    @classmethod
    def from_pins(cls, surface: TemplateSurface, pins: Array | None, strength: float) -> "LandmarkConstraints | None":
        """Return None if no pin is finite or `strength` is 0."""
        if pins is None or not strength:
            return None
        indices = np.flatnonzero(np.isfinite(pins).all(axis=1))
        return cls(surface, indices, surface.normalisation(pins[indices]), strength) if len(indices) else None

    @cached_property
    def interpolation_matrix(self) -> sparse.csr_array:
        """(L, v) from the active vertices to the landmarks."""
        mesh = self.surface.mesh
        return SurfaceIndex(mesh).find_closest_points(self.points)[0].build_interpolation_matrix(mesh)


def count_pins(mesh: Mesh) -> int:
    """Return the number of rows of `mesh.pins` that are not missing."""
    return 0 if mesh.pins is None else int(np.isfinite(mesh.pins).all(axis=1).sum())


def validate_target_pins(template: Mesh, target: Mesh) -> None:
    """Raise `InputError` if `target` has pins that cannot be paired with those of `template`."""
    validate_pin_counts(template, target)
    if count_pins(target) and not count_pins(template):
        raise InputError(f"{target.name}: has pins, but {template.name}, which is registered to it, has none")


def validate_pin_counts(template: Mesh, target: Mesh) -> None:
    if template.pins is not None and target.pins is not None and len(template.pins) != len(target.pins):
        raise InputError(f"{target.name}: has {len(target.pins)} pins, but {template.name} has {len(template.pins)}")
