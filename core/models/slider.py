"""A slider with its own name and units."""

from dataclasses import dataclass

from ..arrays import Array, freeze_fields


@dataclass(frozen=True, eq=False)
class NamedSlider:
    """A displacement of the model's V vertices that is added to its modes.

    Attributes:
        name: such as "age", "species: pan" or "nose 1".
        offsets: (V, 3) the displacement at one standard deviation.
        colours: the corresponding change of the mean's colours, if any.
        mean, std: its value at the mean shape and its standard deviation, in its own units.
        validation_summary: text on the leave-one-out accuracy of predicting its value from shape.
    """

    name: str
    offsets: Array
    colours: Array | None = None
    mean: float = 0.0
    std: float = 1.0
    validation_summary: str = ""

    def __post_init__(self) -> None:
        freeze_fields(self, "offsets", "colours")

    def standardise_value(self, value: float) -> float:
        """Convert `value` from the slider's units to standard deviations from the mean."""
        return (value - self.mean) / self.std

    def __str__(self) -> str:
        return "; ".join(filter(None, [f"{self.name}: {self.mean:.4g} +- {self.std:.3g}", self.validation_summary]))
