"""The record that a model keeps of each example."""

from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath

from ..arrays import Array, freeze_fields
from ..geometry.provenance import CoordinateFrame
from ..geometry.similarity import Similarity
from ..registration.result import Fit


@dataclass(frozen=True, eq=False)
class Example:
    """One example, on the model's V vertices.

    Attributes:
        name: its file or object.
        vertices: (V, 3) in the model's frame.
        colours: with the same rows as the model's mean, if that has colours.
        pose: from the model's frame to the example's own.
        fit: the quality of its registration.
        included: whether the modes were computed from it.
        distances: (V,) from each vertex to the input surface, as fractions of the diagonal.
        guessed: (V,) true for unobserved vertices, where the input has no surface.
        frame: what its file declares about its own frame.
        textures: its materials in the model's `texture_layout`; see `core.baking.texture_set`.
        posed_match: (V, 3) the vertices on the input surface, in its own frame, if `vertices` no longer lie there.
        doubtful: (V,) true in the region that a poor fit is most likely wrong in.
    """

    name: str
    vertices: Array
    colours: Array | None = None
    pose: Similarity = field(default_factory=Similarity)
    fit: Fit = field(default_factory=Fit)
    included: bool = True
    distances: Array | None = None
    guessed: Array | None = None
    frame: CoordinateFrame = field(default_factory=CoordinateFrame)
    textures: dict[str, Array] = field(default_factory=dict)
    posed_match: Array | None = None
    doubtful: Array | None = None

    def __post_init__(self) -> None:
        freeze_fields(self, "vertices", "colours", "distances", "guessed", "textures", "posed_match", "doubtful")

    @property
    def registered(self) -> Array:
        """(V, 3) vertices on the input surface, in the example's own frame, units and pose."""
        return self.pose(self.vertices) if self.posed_match is None else self.posed_match

    @property
    def posed_vertices(self) -> Array:
        """(V, 3) `registered`, in the model's frame."""
        return self.vertices if self.posed_match is None else self.pose.inverse()(self.posed_match)

    def restore_pose(self) -> "Example":
        """Return the example as it was registered."""
        return replace(self, vertices=self.posed_vertices, posed_match=None)


def get_example_label(name: str) -> str:
    """Return an example's `name` without its directory and file suffix. An object's `.001`, `.L` or `.R` is kept."""
    path = PureWindowsPath(name)
    return path.stem if len(path.suffix) > 2 and path.suffix[1].isalpha() else name
