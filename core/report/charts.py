"""The line and scatter charts of the report."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from ..arrays import Array
from ..svg.axes import Axes
from ..svg.markup import Markup, build_element
from ..svg.palette import PALETTE

_MAX_LABELLED_POINTS = 40


def build_line_chart(counts: Array, values: Array, axis_labels: tuple[str, str]) -> Markup:
    """Plot (N,) non-negative `values` against (N,) integer `counts`."""
    axes = Axes(counts, np.append(values, 0), axis_labels, (480, 230))
    pixels = list(zip(axes.map_x(counts), axes.map_y(values), strict=True))
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)
    line = build_element("polyline", points=points, fill="none", stroke=PALETTE[0])
    markers = [
        build_element("circle", build_element("title", f"{count}: {value:.4g}"), cx=x, cy=y, r=3, fill=PALETTE[0])
        for count, value, (x, y) in zip(counts, values, pixels[:_MAX_LABELLED_POINTS], strict=False)
    ]
    return axes.build_chart([line, *markers])


def build_scatter_chart(
    x: Array, y: Array, axis_labels: tuple[str, str], names: Sequence[str], groups: Sequence[str]
) -> Markup:
    """Plot N points, coloured by `groups`, with a legend. Above `_MAX_LABELLED_POINTS`, `names` are only tooltips."""
    axes = Axes(x, y, axis_labels, (480, 360))
    group_colours = dict(zip(sorted(set(groups)), cycle(PALETTE), strict=False))
    marks = []
    for pixel_x, pixel_y, name, group in zip(axes.map_x(x), axes.map_y(y), names, groups, strict=True):
        tooltip = build_element("title", name)
        marks.append(
            build_element("circle", tooltip, cx=pixel_x, cy=pixel_y, r=4, fill=group_colours[group], opacity="0.8")
        )
        if len(names) <= _MAX_LABELLED_POINTS:
            is_right_of_point = pixel_x < 0.75 * axes.width
            label_x = pixel_x + (6 if is_right_of_point else -6)
            anchor = "start" if is_right_of_point else "end"
            marks.append(build_element("text", name[-24:], x=label_x, y=pixel_y + 3, text_anchor=anchor, class_="name"))
    legend_entries = [
        build_element("span", build_element("b", "\N{BLACK CIRCLE} ", style=f"color:{colour}"), group or "unknown")
        for group, colour in group_colours.items()
        if len(group_colours) > 1
    ]
    return build_element("div", axes.build_chart(marks), build_element("div", *legend_entries, class_="key"))
