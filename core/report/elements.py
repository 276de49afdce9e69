"""The HTML figures, rows and tables of the report. Their classes are styled in `page`."""

from collections.abc import Iterable

from ..svg.markup import Markup, build_element


def build_figure(image: Markup, caption: str) -> Markup:
    return build_element("figure", image, build_element("figcaption", caption))


def build_row(*figures: Markup) -> Markup:
    return build_element("div", *figures, class_="row")


def build_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> Markup:
    head = build_element("thead", build_element("tr", *(build_element("th", title) for title in header)))
    body_rows = (build_element("tr", *(build_element("td", cell) for cell in cells)) for cells in rows)
    return build_element("div", build_element("table", head, build_element("tbody", *body_rows)), class_="table")
