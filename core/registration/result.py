"""The result of registering a template to a target, and its quality metrics."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from ..arrays import Array
from ..geometry.mesh import Mesh
from ..geometry.similarity import Similarity
from .parameters import FIT_THRESHOLDS, GLOBAL_FIT_THRESHOLDS


class RegistrationMethod(StrEnum):
    """How the correspondence was found. The values are stored in model files."""

    NONE = "none"  # It was given, as for landmarks.
    IDENTITY = "identity"  # The target has the template's vertex order.
    IMAGE = "image"  # Optical flow between two image meshes.
    SURFACE = "surface"  # Non-rigid surface registration from a rigid alignment.
    GLOBAL = "global"  # The same from a global match, for another pose or other proportions.


@dataclass(frozen=True)
class Fit:
    """Quality metrics of a registration.

    Attributes:
        distance: symmetric mean surface distance, as a fraction of the template's diagonal.
        coverage: fraction of the target's area that the template overlaps.
        folds: fraction of the template's smooth edges that are folded over.
        stretch: RMS of the natural logarithm of the edge length ratios, after removing the scale.
        guessed: fraction of the template's area that is unobserved: the target has no surface there.
        notes: messages about the repairs and the alignment that were applied.
        crumpled: fraction of the template, on smooth parts of the target, whose normal deviates by over 30 degrees.
        residual_statistics: the fields of `ResidualStatistics` after the first non-rigid stage, if it began from
            a rigid alignment.
        ambiguity: from 0 to 1, the cost of the global match over that of the best different one.
        distortion: how unlike the parts are that the global match paired.
        alternative_pin: a point in the template's frame and one in the target's, as six coordinates. Pinning them
            selects that different match.
        doubtful_region: where on the template a poor fit is most likely wrong.
    """

    distance: float = 0.0
    coverage: float = 1.0
    folds: float = 0.0
    stretch: float = 0.0
    guessed: float = 0.0
    notes: tuple[str, ...] = ()
    crumpled: float = 0.0
    residual_statistics: tuple[float, float] | None = None
    method: RegistrationMethod = RegistrationMethod.NONE
    ambiguity: float = 0.0
    distortion: float = 0.0
    alternative_pin: tuple[float, ...] | None = None
    doubtful_region: str = ""

    @property
    def is_ambiguous(self) -> bool:
        """Whether a clearly different global match is about as good."""
        return self.ambiguity > FIT_THRESHOLDS.max_ambiguity

    @property
    def faults(self) -> tuple[str, ...]:
        """Descriptions of the failed checks. Empty for a good fit."""
        thresholds = GLOBAL_FIT_THRESHOLDS if self.method is RegistrationMethod.GLOBAL else FIT_THRESHOLDS
        is_distorted = self.distortion > thresholds.max_distortion
        checks = {
            "far from the surface": self.distance > thresholds.max_distance,
            "misses part of the surface": self.coverage < thresholds.min_coverage,
            "folded": self.folds > thresholds.max_folds,
            "crumpled": self.crumpled > thresholds.max_crumpled,
            "overstretched": self.stretch > thresholds.max_stretch,
            "parts may be mismatched": is_distorted and self.stretch > thresholds.min_mismatch_stretch,
            "another match is about as good": self.is_ambiguous,
        }
        return tuple(description for description, has_failed in checks.items() if has_failed)

    def __str__(self) -> str:
        metrics = (
            f"distance {self.distance:.3%}, coverage {self.coverage:.0%}, "
            f"folds {self.folds:.2%}, stretch {self.stretch:.2f}"
        )
        guessed = [f"{self.guessed:.0%} guessed"] if self.guessed >= 0.005 else []
        crumpled = [f"{self.crumpled:.0%} crumpled"] if self.crumpled >= 0.03 else []
        verdict = [f"POOR FIT: {', '.join(self.faults)}"] if self.faults else []
        region = [f"in doubt: {self.doubtful_region}"] if self.doubtful_region else []
        pin_format = "the other match pins ({:.5g}, {:.5g}, {:.5g}) to ({:.5g}, {:.5g}, {:.5g})"
        pin = [pin_format.format(*self.alternative_pin)] if self.alternative_pin else []
        return "; ".join([metrics, *guessed, *crumpled, *self.notes, *verdict, *region, *pin])


@dataclass(frozen=True, eq=False)
class WarpResult:
    """A template of V vertices, registered to a target.

    Attributes:
        mesh: the template's vertices, in their order, in the target's frame.
        distances: (V,) to the target, as fractions of the diagonal.
        guessed: (V,) true for unobserved vertices, where the target has no surface.
        pose: the similarity from the template's frame to the target's.
        doubtful: (V,) true in `fit.doubtful_region`, or None for a good fit.
    """

    mesh: Mesh
    fit: Fit
    distances: Array
    guessed: Array
    pose: Similarity = field(default_factory=Similarity)
    doubtful: Array | None = None

    @classmethod
    def from_exact_vertices(cls, mesh: Mesh, fit: Fit, pose: Similarity) -> "WarpResult":
        """Return the result for a `mesh` whose vertices all lie on the target."""
        return cls(mesh, fit, np.zeros(len(mesh.vertices)), np.zeros(len(mesh.vertices), bool), pose)
