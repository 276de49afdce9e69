"""Unaligned landmark data: one specimen, and a collection of specimens."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import convert_array
from ..arrays import Array, freeze_array, freeze_fields
from ..errors import InputError
from .names import match_landmark_indices, normalise_name

SLICER_SPACES = ("LPS", "RAS")
LPS_RAS_SIGNS = np.array([-1.0, -1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Specimen:
    """The P landmarks of one object in D = 2 or 3 dimensions.

    Attributes:
        points: (P, D), NaN where a landmark is missing.
        names: the landmark names, or ().
        curves: outlines, each (M, D), which are not landmarks.
        image: the image on which the landmarks were digitised.
        scale: units per pixel or per file unit, already applied to `points` and `curves`. None if unknown.
        space: "LPS" or "RAS" from Slicer; "bottom" or "top" for the image edge from which y is measured; or "".
        labels: other metadata from the file, such as the specimen's group.
        wireframe: (E, 2) the landmark indices of the edges to draw.
    """

    name: str
    points: Array
    names: tuple[str, ...] = ()
    curves: tuple[Array, ...] = ()
    image: str = ""
    scale: float | None = None
    space: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    wireframe: Array = field(default_factory=lambda: np.zeros((0, 2), int))

    def __post_init__(self) -> None:
        freeze_fields(self, "points")

    def convert_to_space(self, space: str) -> Self:
        """Convert between Slicer's LPS and RAS frames. Return `self` for any other pair of spaces."""
        if {self.space, space} != set(SLICER_SPACES):
            return self
        curves = tuple(curve * LPS_RAS_SIGNS for curve in self.curves)
        return replace(self, points=self.points * LPS_RAS_SIGNS, curves=curves, space=space)

    def remove_scale(self) -> Self:
        """Return the specimen with its coordinates divided by `scale`."""
        scale = self.scale or 1
        curves = tuple(curve / scale for curve in self.curves)
        return replace(self, points=self.points / scale, curves=curves, scale=None)

    def select_landmarks(self, indices: Array) -> Self:
        """Return the specimen with only the landmarks at `indices`, in that order."""
        old_to_new = np.full(len(self.points), -1)
        old_to_new[indices] = np.arange(len(indices))
        edges = old_to_new[self.wireframe]
        names = tuple(self.names[index] for index in indices) if self.names else ()
        return replace(self, points=self.points[indices], names=names, wireframe=edges[(edges >= 0).all(axis=1)])


@dataclass(frozen=True, eq=False)
class Landmarks:
    """N specimens with the same landmarks in the same order. `source` names their file in error messages."""

    specimens: tuple[Specimen, ...]
    source: str = "landmarks"

    @classmethod
    def of(cls, points: ArrayLike, names: Sequence[str] = (), source: str = "landmarks") -> Self:
        """Create a collection from (N, P, D) `points`. The specimen `names` default to "1", "2" and so on."""
        shapes = convert_array("points", points).astype(float, copy=False)
        if shapes.ndim != 3 or shapes.shape[2] not in (2, 3):
            raise InputError(f"{source}: expected points of shape (specimens, landmarks, 2 or 3), got {shapes.shape}")
        if np.isinf(shapes).any():
            raise InputError(f"{source}: expected finite coordinates or NaN, got infinity")
        names = list(names) or [str(index + 1) for index in range(len(shapes))]
        if len(names) != len(shapes):
            raise InputError(f"{source}: has {len(shapes)} specimens, but {len(names)} names")
        empty_wireframe = np.zeros((0, 2), int)
        specimens = (
            Specimen(name, shape, wireframe=empty_wireframe) for name, shape in zip(names, shapes, strict=True)
        )
        return cls(tuple(specimens), source)

    @classmethod
    def from_specimens(cls, specimens: Sequence[Specimen], source: str) -> Self:
        """Combine `specimens` from any files, converted to one coordinate system and one landmark order."""
        if not specimens:
            raise InputError(f"{source}: has no specimens")
        majority_shape = Counter(specimen.points.shape for specimen in specimens).most_common(1)[0][0]
        landmark_count, dimensions = majority_shape
        reference = next(specimen for specimen in specimens if specimen.points.shape == majority_shape)
        for specimen in specimens:
            if len(specimen.points) != landmark_count:
                raise InputError(
                    f"{source}: specimen {specimen.name} has {len(specimen.points)} landmarks, but {reference.name} "
                    f"has {landmark_count}"
                )
            if specimen.points.shape[1] != dimensions:
                raise InputError(
                    f"{source}: specimen {specimen.name} is {specimen.points.shape[1]}D, but {reference.name} is "
                    f"{dimensions}D"
                )
        name_by_space = {specimen.space: specimen.name for specimen in specimens}
        if {"top", "bottom"} <= set(name_by_space):
            raise InputError(
                f"{source}: specimen {name_by_space['top']} measures y from the top of its image and "
                f"{name_by_space['bottom']} from the bottom, so they are mirror images; save both in one format"
            )
        name_lists = [specimen.names for specimen in specimens]
        matched_indices = match_landmark_indices(name_lists, [landmark_count] * len(specimens))
        reordered = []
        for specimen, indices in zip(specimens, matched_indices, strict=True):
            if (indices[:landmark_count] < 0).any():
                missing_name = reference.names[np.argmin(indices[:landmark_count])]
                raise InputError(
                    f"{source}: specimen {specimen.name} has no landmark {missing_name}, which {reference.name} has"
                )
            reordered.append(specimen if (np.diff(indices) == 1).all() else specimen.select_landmarks(indices))
        space = next((space for space in name_by_space if space in SLICER_SPACES), "")
        return cls(tuple(specimen.convert_to_space(space) for specimen in reordered), source)

    @cached_property
    def points(self) -> Array:
        """(N, P, D) coordinates. A landmark with any NaN coordinate is NaN in all."""
        points = np.stack([specimen.points for specimen in self.specimens]).astype(float, copy=False)
        missing_mask = np.isnan(points)
        if missing_mask.any():
            points[missing_mask.any(axis=2)] = np.nan
        return freeze_array(points, copy=False)

    @property
    def specimen_names(self) -> list[str]:
        return [specimen.name for specimen in self.specimens]

    @property
    def landmark_names(self) -> tuple[str, ...]:
        """The landmark names, or one-based indices if there are none."""
        first = self.specimens[0]
        return first.names or tuple(str(index + 1) for index in range(len(first.points)))

    @property
    def unscaled_specimen_names(self) -> list[str]:
        """The specimens that are in pixels while others have a `scale`, so that sizes are not comparable."""
        image_specimens = [specimen for specimen in self.specimens if specimen.space not in SLICER_SPACES]
        names = [specimen.name for specimen in image_specimens if specimen.scale is None]
        return names if len(names) < len(image_specimens) else []

    def describe_specimen(self, index: int) -> str:
        """Return "<source>: specimen <name>", the prefix of an error message about specimen `index`."""
        return f"{self.source}: specimen {self.specimens[index].name}"

    def with_points(self, points: Array) -> Self:
        """Return the specimens with (N, P, D) `points` in a new frame, and so without image, scale or outlines."""
        specimens = (
            replace(specimen, points=shape, curves=(), image="", scale=None)
            for specimen, shape in zip(self.specimens, points, strict=True)
        )
        return replace(self, specimens=tuple(specimens))

    def select_specimens(self, mask: Iterable[bool]) -> Self:
        """Return the specimens for which `mask` is true."""
        return replace(self, specimens=tuple(compress(self.specimens, mask)))

    def parse_landmark_indices(self, text: str) -> list[int]:
        """Return the zero-based indices for `text` such as "nasion,5-9,2".

        An item is a name, a one-based index, or an ascending or descending range of such indices.
        """
        names = list(map(normalise_name, self.landmark_names))
        indices: list[int] = []
        for item in map(str.strip, text.split(",")):
            match = re.fullmatch(r"(\d{1,9})(?:\s*[-:]\s*(\d{1,9}))?", item)
            first = int(match[1]) if match else 0
            last = int(match[2]) if match and match[2] else first
            if 1 <= min(first, last) <= max(first, last) <= len(names):
                step = 1 if first <= last else -1
                indices += range(first - 1, last - 1 + step, step)
            elif not match and normalise_name(item) in names:
                indices.append(names.index(normalise_name(item)))
            else:
                raise InputError(
                    f"{self.source}: has no landmark {item!r}; expected a name or an index from 1 to {len(names)}"
                )
        return indices

    def remove_landmarks(self, indices: Sequence[int]) -> Self:
        """Return the collection without the landmarks at `indices`, with names and wireframe updated."""
        kept_indices = np.setdiff1d(np.arange(len(self.landmark_names)), indices)
        if not len(kept_indices):
            raise InputError(f"{self.source}: cannot remove all {len(self.landmark_names)} landmarks")
        named_specimens = (replace(specimen, names=self.landmark_names) for specimen in self.specimens)
        return replace(self, specimens=tuple(specimen.select_landmarks(kept_indices) for specimen in named_specimens))

    def with_wireframe_lines(self, lines: Sequence[Sequence[int]]) -> Self:
        """Return the collection with a polyline through each list of landmark indices added to its wireframe."""
        edges = [edge for line in lines for edge in pairwise(line)]
        if not edges:
            return self
        wireframe = np.vstack([self.specimens[0].wireframe, edges])
        return replace(self, specimens=tuple(replace(specimen, wireframe=wireframe) for specimen in self.specimens))

    def __str__(self) -> str:
        specimen_count, landmark_count, dimensions = self.points.shape
        missing_count = np.isnan(self.points[..., 0]).sum()
        return (
            f"{specimen_count} specimen{'s' * (specimen_count != 1)} of "
            f"{landmark_count} landmark{'s' * (landmark_count != 1)} in {dimensions}D"
        ) + (f", {missing_count} missing" if missing_count else "")


def pad_to_3d(points: Array) -> Array:
    """Return (..., 2) `points` with z = 0 appended, or a copy of (..., 3) `points`."""
    return np.pad(points, [(0, 0)] * (points.ndim - 1) + [(0, 3 - points.shape[-1])])
