"""Registration and build settings. The command line and the panel generate their options from these fields."""

import math
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, get_args

from .errors import InputError

_NUMBER_TYPES: dict[type, tuple[type, str]] = {int: (Integral, "an integer"), float: (Real, "a number")}


def define_setting(
    default: Any, help_text: str, minimum: float | None = None, maximum: float = math.inf, **metadata: Any
) -> Any:
    """Return a dataclass field for `ValidatedSettings`, with its `help_text` and its range or `choices`."""
    bounds = None if minimum is None else (minimum, maximum)
    return field(default=default, metadata={"help": help_text, "range": bounds, **metadata})


def get_setting_type(setting: Field[Any]) -> Any:
    """Return the type of a field's values other than None."""
    return next(iter(get_args(setting.type)), setting.type)


def _validate_type(name: str, value: Any, setting: Field[Any]) -> None:
    if value is None and (setting.default is None or type(None) in get_args(setting.type)):
        return
    expected_type, description = _NUMBER_TYPES.get(get_setting_type(setting), (object, ""))
    if not isinstance(value, expected_type):
        raise InputError(f"{name}: expected {description}, got {value!r}")


class ValidatedSettings:
    """A base for dataclasses that raise `InputError` for a value outside its field's type, range or choices."""

    def __post_init__(self: Any) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            name = setting.name.replace("_", " ")
            bounds = setting.metadata["range"]
            choices = setting.metadata.get("choices")
            _validate_type(name, value, setting)
            if value is not None and bounds and not bounds[0] <= value <= bounds[1]:
                raise InputError(f"{name}: {value} is outside the range {bounds[0]:g} to {bounds[1]:g}")
            if choices and (not isinstance(value, str) or value not in choices):
                raise InputError(f"{name}: {value!r} is not one of {', '.join(choices)}")


@dataclass(frozen=True)
class WarpSettings(ValidatedSettings):
    """Settings for registering a template to a target. Weights are unitless multiples of their defaults."""

    colour_weight: float = define_setting(1.0, "Weight of colour in the correspondence search", 0, 100)
    normal_weight: float = define_setting(1.0, "Weight of surface normals in the correspondence search", 0, 100)
    stiffness: float = define_setting(1.0, "Resistance of the template to deformation", 0.01, 100)
    stiffness_decay: float = define_setting(0.14, "Factor applied to the stiffness after each stage", 0.05, 1)
    smoothness: float = define_setting(1.0, "Amount of smoothing of each step along the surface", 0, 100)
    pin_strength: float = define_setting(1.0, "Weight of the pin constraints", 0, 100)
    extra_springs: int = define_setting(4, "Number of springs from a vertex to nearby disconnected components", 0, 32)
    iterations: int = define_setting(
        3, "Correspondence and solver iterations in each fine stage; coarse stages use one fewer", 1, 200
    )
    cut_level: float | None = define_setting(
        None, "Maximum distance between a detail level and its mesh, as a fraction of the diagonal", 0, 1
    )
    symmetry: str = define_setting(
        "none", "Template axis across which correspondences are mirrored", choices=("none", "x", "y", "z")
    )
    align: bool = define_setting(True, "Search for each target's rotation and handedness")


@dataclass(frozen=True)
class BuildSettings(ValidatedSettings):
    """Settings for building a model from its examples."""

    rounds: int = define_setting(1, "Rounds that register each example again with a prior learned from all", 0, 50)
    fraction: float | None = define_setting(
        None,
        "Use the classic schedule: each round adds the modes above this fraction of the largest remaining one. "
        "0 adds all at once; above 1, the examples themselves are the sliders",
        0,
        100,
    )
    keep_size: bool = define_setting(False, "Keep size differences as part of the shape variation")
    modes: int | None = define_setting(None, "Keep at most this many sliders", 1, 10_000)
    variance: float | None = define_setting(None, "Keep only enough sliders for this fraction of the variance", 0.01, 1)
    refine: bool = define_setting(True, "Subdivide a base that is too coarse to represent the other examples")
    keep_outliers: bool = define_setting(False, "Include the examples that are detected as outliers")
    convert_units: bool = define_setting(
        True, "When size is kept, convert examples that are evidently in other units to those of the base"
    )
    parts: bool = define_setting(True, "Match loose parts, such as wheels, part to part, and keep those that few have")
    floor: bool = define_setting(True, "Place examples that stand on feet or wheels upright on the base's floor")
    texture_size: int | None = define_setting(
        None, "Texels a side of the textures baked for each example, or 0 for none", 0, 4096
    )
    pose: str = define_setting(
        "auto",
        "Keep the examples' poses as a way to vary, or remove them so that the sliders change only the body. "
        "Auto removes them if the base is rigged",
        choices=("auto", "keep", "remove"),
    )
