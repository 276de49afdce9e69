"""Linear 2D chart axes, with ticks, grid lines and labels."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from .markup import Markup, build_element, build_svg

_LEFT_MARGIN = 56
_RIGHT_MARGIN = 14
_TOP_MARGIN = 10
_BOTTOM_MARGIN = 40
_MAX_TICK_INTERVALS = 7


class Axes:
    """Axes whose limits enclose `x` and `y`, for a chart of `size` (width, height) in pixels."""

    def __init__(self, x: Array, y: Array, labels: tuple[str, str], size: tuple[int, int]) -> None:
        self.x_label, self.y_label = labels
        self.width, self.height = size
        self._has_integer_x = x.dtype.kind == "i"
        self._x_limits = _compute_padded_limits(x)
        self._y_limits = _compute_padded_limits(y)

    def map_x(self, values: Array) -> Array:
        """Convert data `values` to horizontal pixel coordinates."""
        return np.interp(values, self._x_limits, [_LEFT_MARGIN, self.width - _RIGHT_MARGIN])

    def map_y(self, values: Array) -> Array:
        """Convert data `values` to vertical pixel coordinates, measured from the top."""
        return np.interp(values, self._y_limits, [self.height - _BOTTOM_MARGIN, _TOP_MARGIN])

    def build_chart(self, marks: Sequence[Markup]) -> Markup:
        """Return an `svg` element with `marks` drawn over the axes."""
        right = self.width - _RIGHT_MARGIN
        bottom = self.height - _BOTTOM_MARGIN
        x_ticks = _compute_ticks(*self._x_limits, integers_only=self._has_integer_x)
        y_ticks = _compute_ticks(*self._y_limits)
        elements = []
        for value, x in zip(x_ticks, self.map_x(x_ticks), strict=True):
            elements.append(build_element("line", x1=x, x2=x, y1=_TOP_MARGIN, y2=bottom, class_="grid"))
            elements.append(build_element("text", f"{value:g}", x=x, y=bottom + 15, text_anchor="middle"))
        for value, y in zip(y_ticks, self.map_y(y_ticks), strict=True):
            elements.append(build_element("line", x1=_LEFT_MARGIN, x2=right, y1=y, y2=y, class_="grid"))
            elements.append(build_element("text", f"{value:g}", x=_LEFT_MARGIN - 5, y=y + 4, text_anchor="end"))
        centre_x = (_LEFT_MARGIN + self.width) / 2
        elements.append(build_element("text", self.x_label, x=centre_x, y=self.height - 6, text_anchor="middle"))
        transform = f"translate(12 {bottom / 2}) rotate(-90)"
        elements.append(build_element("text", self.y_label, transform=transform, text_anchor="middle"))
        return build_svg((self.width, self.height), f"{self.y_label} against {self.x_label}", *elements, *marks)


def _compute_padded_limits(values: Array) -> tuple[float, float]:
    margin = 0.05 * (np.ptp(values) or abs(values[0]) or 1)
    return values.min() - margin, values.max() + margin


def _compute_ticks(lower: float, upper: float, integers_only: bool = False) -> Array:
    """Return the ticks from `lower` to `upper`, at a step of 1, 2 or 5 times a power of ten."""
    min_step = (upper - lower) / _MAX_TICK_INTERVALS
    candidates = 10.0 ** np.floor(np.log10(min_step)) * np.array([1, 2, 5, 10])
    step = max(candidates[candidates >= min_step][0], 1 if integers_only else 0)
    # Adding 0.0 converts -0.0 to 0.0.
    return np.arange(np.ceil(lower / step), np.floor(upper / step) + 1) * step + 0.0
