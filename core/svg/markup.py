"""HTML and SVG elements. All text is escaped unless it is `Markup`."""

from html import escape

_VOID_TAGS = ("img", "meta")


class Markup(str):
    """A string that is already valid markup, and is not escaped again."""


def build_element(tag_name: str, /, *children: object, **attributes: object) -> Markup:
    """Return an element. In attribute names, a trailing `_` is removed and any other `_` becomes `-`."""
    start_tag = tag_name
    for keyword, value in attributes.items():
        name = keyword.rstrip("_").replace("_", "-")
        text = f"{value:.1f}" if isinstance(value, float) else escape(str(value))
        start_tag += f' {name}="{text}"'
    if tag_name in _VOID_TAGS:
        return Markup(f"<{start_tag}>")
    content = "".join(child if isinstance(child, Markup) else escape(str(child)) for child in children)
    return Markup(f"<{start_tag}>{content}</{tag_name}>")


def build_svg(size: tuple[int, int], description: str, *elements: Markup) -> Markup:
    """Return an `svg` element of `size` (width, height) in pixels, with `description` as its accessible label."""
    width, height = size
    return build_element(
        "svg", *elements, viewBox=f"0 0 {width} {height}", width=width, role="img", aria_label=description
    )
