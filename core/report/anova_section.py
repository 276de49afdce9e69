"""The section of the report on attributes and size."""

import math
from collections.abc import Iterable
from dataclasses import astuple, replace

import numpy as np

from ..progress import ProgressCallback
from ..sliders.attributes import is_categorical
from ..statistics.anova import PERMUTATION_COUNT, AnovaRow
from ..statistics.formula import Variable, format_term
from ..svg.markup import Markup, build_element
from .anova import ANOVA_COLUMNS, AnovaDesign, AnovaTable, add_log_size
from .charts import build_scatter_chart
from .elements import build_figure, build_row, build_table
from .sections import SectionContent, build_score_plots
from .statistics import ReportStatistics

# The formats of SS, MS, R2, F, Z and p.
_NUMBER_FORMATS = ("#.6g", "#.6g", ".5f", "#.5g", ".2f", ".3f")


def build_anova_section(
    statistics: ReportStatistics,
    design: AnovaDesign,
    table: AnovaTable,
    progress: ProgressCallback,
    *,
    include_allometry: bool,
) -> SectionContent:
    """Yield `table`, the pairwise tests and the plots. With `include_allometry`, also test size after the terms."""
    if table.rows:
        response = "shape and size" if statistics.model.includes_scale else "shape"
        formula = " + ".join(map(format_term, design.terms))
        yield build_element(
            "p",
            f"Procrustes ANOVA of {response} on ",
            build_element("b", formula),
            f", for {design.tested_mask.sum()} examples. Sums of squares are sequential: each term is tested after "
            f"those above it. Z and p are from {PERMUTATION_COUNT} permutations of residuals.",
        )
        yield _build_anova_table(table.rows)
    yield from (build_element("p", note, class_="note") for note in table.notes)

    if pairwise_rows := list(design.iterate_pairwise_rows(progress)):
        yield build_element("h3", "Pairs of classes")
        yield build_element(
            "p", "The same model, on the examples of two classes. p is not corrected for the number of pairs."
        )
        yield _build_anova_table(pairwise_rows)

    figures = list(_build_term_plots(statistics, design))
    if include_allometry:
        size_design = add_log_size(replace(design, notes=()), statistics.model)
        yield build_element("h3", "Size, after the attributes")
        yield from (build_element("p", note, class_="note") for note in size_design.notes)
        if not size_design.notes:
            row = size_design.compute_row(len(design.terms), progress)
            yield _build_anova_table([replace(row, term="size (allometry)")])
            figures.append(_build_regression_plot(statistics, size_design, size_design.terms[-1][0]))
    yield build_row(*figures)


def _build_anova_table(rows: Iterable[AnovaRow]) -> Markup:
    cell_rows = []
    for row in rows:
        # R rounds F to four decimals before it prints five digits, which can change the last.
        term, df, *values = astuple(replace(row, f=round(row.f, 4)))
        cells = (
            "" if math.isnan(value) else format(value, number_format)
            for value, number_format in zip(values, _NUMBER_FORMATS, strict=True)
        )
        cell_rows.append((term, df, *cells))
    return build_table(("Term", *ANOVA_COLUMNS[1:]), cell_rows)


def _build_term_plots(statistics: ReportStatistics, design: AnovaDesign) -> SectionContent:
    """Yield a score plot for each term that has only factors, and a regression plot for each covariate."""
    included = statistics.model.included
    for term in design.terms:
        variable_values = [design.values[variable] for variable in term]
        if all(map(is_categorical, variable_values)):
            groups = np.full(len(included), "", object)
            groups[included] = [
                ", ".join(levels) if all(levels) else "" for levels in zip(*variable_values, strict=True)
            ]
            yield from build_score_plots(statistics, groups, f"The examples, by {format_term(term)}", 1)
        elif len(term) == 1:
            yield _build_regression_plot(statistics, design, term[0])


def _build_regression_plot(statistics: ReportStatistics, design: AnovaDesign, variable: Variable) -> Markup:
    """Plot the regression scores of the tested examples: shape projected on its slope against `variable`."""
    shapes = design.coordinates[design.tested_mask]
    names = list(statistics.example_names[statistics.model.included][design.tested_mask])
    values = design.values[variable][design.tested_mask]
    direction = (values - values.mean()) @ shapes
    scores = shapes @ direction / (np.linalg.norm(direction) or 1)
    chart = build_scatter_chart(values, scores, (str(variable), "regression score"), names, [""] * len(names))
    return build_figure(chart, f"Shape against {variable}")
