"""A text summary of a model."""

from ..geometry.parts import get_parts
from ..registration.result import RegistrationMethod
from .model import MorphableModel
from .pose import describe_pose_removal


def summarise_model(model: MorphableModel) -> str:
    """Return the model's size, modes, named sliders, per-example fits and settings, as lines of text."""
    mean = model.mean
    colour = "no colour" if mean.colours is None else "fixed colour" if model.colour_modes is None else "colour varies"
    scale = "kept" if model.includes_scale else "removed"
    properties = [f"{model.up} up", f"size {scale}", describe_pose_removal(model.examples), colour]
    lines = [
        f"{len(model.modes)} modes from {len(model.examples)} examples; {len(mean.vertices)} vertices, "
        f"{len(mean.polygons.corner_counts)} faces; {'; '.join(filter(None, properties))}",
        "",
        "mode  variance  so far  standard deviation",
    ]
    rows = zip(model.shares, model.shares.cumsum(), model.variances**0.5, strict=True)
    lines += ["{:4}  {:8.1%}  {:6.1%}  {:.4g}".format(number, *row) for number, row in enumerate(rows, start=1)]
    if parts := get_parts(mean):
        lines += ["", "parts: " + ", ".join(part.name + " (optional)" * part.is_optional for part in parts)]
    if model.sliders:
        lines += ["", *map(str, model.sliders)]
    if model.examples:
        lines.append("")
    for index, example in enumerate(model.examples):
        roles = " (base)" * (index == model.base) + " (left out)" * (not example.included)
        fit = "" if example.fit.method is RegistrationMethod.NONE else f": {example.fit}"
        lines.append(f"{example.name}{roles}{fit}")
    for group, values in model.settings.items():
        if isinstance(values, dict):
            lines += ["", f"{group} settings: " + ", ".join(f"{name} {value}" for name, value in values.items())]
    return "\n".join(lines)
