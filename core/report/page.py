"""The report: one HTML page without scripts or external resources."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from ..arguments import require_range, validate_arguments
from ..formats.text import write_texts
from ..models.model import MorphableModel
from ..notices import report_notice
from ..progress import ProgressCallback, ignore_progress, make_subprogress
from ..svg.markup import Markup, build_element
from .anova import build_anova_design
from .anova_section import build_anova_section
from .sections import (
    SectionContent,
    build_examples_section,
    build_fit_section,
    build_mean_section,
    build_modes_section,
    build_named_sliders_section,
    build_variance_section,
)
from .statistics import ReportStatistics

DEFAULT_MODE_COUNT = 30
_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLESHEET = Markup("""
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff }
body { max-width: 1000px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ddd } h3 { margin: 1.2em 0 .3em; font-size: 1em }
nav a, .key span { margin-right: 1em; display: inline-block } .key { font-size: 13px; text-align: center }
.row { display: flex; flex-wrap: wrap; gap: 8px } figure { margin: 0; max-width: 480px }
figcaption { color: #555; font-size: 13px; text-align: center } svg { max-width: 100% }
svg text { font-size: 12px; fill: #444 } svg .name { font-size: 10px } .grid { stroke: #e6e6e6 }
.table { max-height: 42em; overflow: auto; margin: 1em 0 } table { border-collapse: collapse }
th, td { padding: .2em .8em; text-align: left; font-variant-numeric: tabular-nums }
th { position: sticky; top: 0; background: #fff } tbody tr:nth-child(odd) { background: #f4f4f4 }
.note { border-left: 3px solid #e69f00; padding-left: .6em }
@media print { .table { max-height: none } .row { break-inside: avoid } }
""")


def list_table_paths(report_path: Path) -> list[Path]:
    """Return the paths of the CSV tables that accompany `report_path`: the scores, then the ANOVA."""
    return [report_path.with_name(f"{report_path.stem}-{name}.csv") for name in ("scores", "anova")]


@validate_arguments(modes=require_range(0))
def write_report(
    path: str | os.PathLike[str],
    model: MorphableModel,
    attributes: Mapping[str, ArrayLike] | None = None,
    title: str = "Model",
    modes: int = DEFAULT_MODE_COUNT,
    progress: ProgressCallback = ignore_progress,
    *,
    formula: str | None = None,
) -> None:
    """Write the report to `path`, with figures of the first `modes` modes.

    If `model` has examples, also write `list_table_paths(path)`. `attributes` and `formula` are as for
    `compute_procrustes_anova`.
    """
    path = Path(path)
    model = _strip_common_directory(model)
    is_anova_requested = formula is not None or bool(attributes)
    design = build_anova_design(model, attributes, formula) if model.examples or is_anova_requested else None
    statistics = None
    if model.examples:
        statistics = ReportStatistics.from_model(model, make_subprogress(progress, 0, 0.15, "Statistics"))
    sections = [
        ("mean", "Mean", build_mean_section(model)),
        ("variance", "Variance", build_variance_section(model, statistics)),
    ]
    tables = {}
    if statistics and len(model.modes):
        sections.append(("examples", "Examples", build_examples_section(statistics)))
    if statistics and design:
        anova_progress = make_subprogress(progress, 0.15, 0.3, "ANOVA")
        anova = design.compute_table(anova_progress)
        # Without attributes, the default formula is itself the test of size.
        include_allometry = formula is None and bool(attributes)
        content = build_anova_section(statistics, design, anova, anova_progress, include_allometry=include_allometry)
        sections.append(("attributes", "Attributes and size", content))
        tables = dict(zip(list_table_paths(path), [statistics.format_csv(), anova.format_csv()], strict=True))
        for note in anova.notes if is_anova_requested else ():
            report_notice(f"{path}: {note}")
    if statistics and len(model.mean.faces):
        sections.append(("fit", "Fit", build_fit_section(model)))
    if model.sliders:
        sections.append(("named", "Named sliders", build_named_sliders_section(model)))
    sections.append(("modes", "Modes", build_modes_section(model, modes, make_subprogress(progress, 0.3, 1, "Images"))))
    write_texts({path: _format_page(title, sections), **tables})


def _format_page(title: str, sections: list[tuple[str, str, SectionContent]]) -> str:
    """Return the HTML document for `sections`, each an (anchor, heading, content) tuple."""
    head = build_element(
        "head",
        build_element("meta", charset="utf-8"),
        build_element("meta", http_equiv="Content-Security-Policy", content=_CONTENT_SECURITY_POLICY),
        build_element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        build_element("title", title),
        build_element("style", _STYLESHEET),
    )
    links = [build_element("a", heading, href=f"#{anchor}") for anchor, heading, _ in sections]
    section_elements = [
        build_element("section", build_element("h2", heading), *content, id=anchor)
        for anchor, heading, content in sections
    ]
    body = build_element("body", build_element("h1", title), build_element("nav", *links), *section_elements)
    return f"<!doctype html>\n{build_element('html', head, body, lang='en')}\n"


def _strip_common_directory(model: MorphableModel) -> MorphableModel:
    """Return `model` with the common parent directory removed from the example names."""
    names = [example.name for example in model.examples]
    # The names are paths of any operating system, so `os.path.commonpath` does not apply.
    start = 0
    for index, characters in enumerate(zip(*names, strict=False)):
        if len(set(characters)) > 1:
            break
        if characters[0] in "/\\":
            start = index + 1
    return replace(model, examples=tuple(replace(example, name=example.name[start:]) for example in model.examples))
