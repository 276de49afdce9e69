"""The content of each section of the report."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ..arrays import Array
from ..models.model import MorphableModel
from ..models.pose import describe_pose_removal
from ..progress import ProgressCallback, Status
from ..svg.markup import Markup, build_element
from .charts import build_line_chart, build_scatter_chart
from .elements import build_figure, build_row, build_table
from .images import STD_MULTIPLIER, render_mean_figures, render_variation_figures
from .statistics import ReportStatistics

_MAX_TABULATED_MODES = 8

type SectionContent = Iterator[Markup]


def build_mean_section(model: MorphableModel) -> SectionContent:
    mean = model.mean
    counts = f"{len(mean.vertices):,} " + (f"vertices, {len(mean.faces):,} triangles" if len(mean.faces) else "points")
    source = f", learned from {model.included.sum()} of {len(model.examples)} examples" if model.examples else ""
    size_note = "The modes include size." if model.includes_scale else "Size was normalised."
    if pose_note := describe_pose_removal(model.examples):
        size_note += f" {pose_note.capitalize()}."
    yield build_element(
        "p", f"{counts} and {len(model.modes)} modes{source}. The diagonal is {mean.diagonal:.4g}. {size_note}"
    )
    yield render_mean_figures(model)


def build_variance_section(model: MorphableModel, statistics: ReportStatistics | None) -> SectionContent:
    if not len(model.modes):
        yield build_element("p", "The model does not vary.")
        return
    mode_counts = np.arange(1, len(model.modes) + 1)
    percentages = 100 * model.shares
    variance_chart = build_line_chart(mode_counts, percentages, ("mode", "% of the variance"))
    compactness_chart = build_line_chart(mode_counts, percentages.cumsum(), ("modes", "% of the variance"))
    figures = [
        build_figure(variance_chart, "Variance of each mode"),
        build_figure(compactness_chart, "Compactness: higher is better"),
    ]
    if statistics:
        for caption, distances in (
            ("Generalisation: from an example to a model learned without it", statistics.quality.generalisation),
            ("Specificity: from a random shape to the nearest example", statistics.quality.specificity),
        ):
            chart = build_line_chart(np.arange(len(distances)), distances, ("modes", "RMS distance"))
            figures.append(build_figure(chart, f"{caption}. Lower is better"))
    yield build_row(*figures)
    header = ["Mode", *map(str, mode_counts[:_MAX_TABULATED_MODES])]
    rows = [
        (label, *(f"{value:.3f}%" for value in values[:_MAX_TABULATED_MODES]))
        for label, values in (("Variance", percentages), ("Cumulative", percentages.cumsum()))
    ]
    yield build_table(header, rows)


def build_examples_section(statistics: ReportStatistics) -> SectionContent:
    model = statistics.model
    names = statistics.example_names
    cluster_names = np.strings.add("cluster ", statistics.cluster_labels.astype(str))
    yield build_row(*build_score_plots(statistics, cluster_names, "The examples, by cluster", 2))

    yield build_element("h3", "Clusters")
    cluster_count = len(model.mixture.weights)
    if cluster_count == 1:
        yield build_element("p", "None: one Gaussian describes these examples as well as a mixture does.")
    else:
        cluster_rows = []
        for label in range(1, cluster_count + 1):
            member_names = names[model.included & (statistics.cluster_labels == label)]
            cluster_rows.append((label, len(member_names), ", ".join(member_names)))
        yield build_table(("Cluster", "Examples", "Names"), cluster_rows)

    yield build_element("h3", "Outliers")
    errors = statistics.quality.reconstruction_errors[:, [0, -1]]
    outliers = list(zip(names[statistics.outlier_mask], errors[statistics.quality.outlier_mask], strict=True))
    if outliers:
        rows = [
            (name, f"{mean_distance:.3g}", f"{model_distance:.3g}")
            for name, (mean_distance, model_distance) in [
                *outliers,
                ("(the median example)", np.median(errors, axis=0)),
            ]
        ]
        yield build_table(("Example", "RMS distance from the others' mean", "From the others' model"), rows)
    else:
        yield build_element("p", "None among the included examples.")
    if not model.included.all():
        yield build_element("p", f"Excluded from the model: {', '.join(names[~model.included])}.")


def build_fit_section(model: MorphableModel) -> SectionContent:
    yield build_element(
        "p", "Registration metrics of each example, the worst first. Distance is a fraction of the diagonal."
    )
    rows = []
    for example in sorted(model.examples, key=lambda example: (not example.fit.faults, -example.fit.distance)):
        fit = example.fit
        notes = "; ".join([*fit.faults, *fit.notes, *([] if example.included else ["left out"])])
        cells = f"{fit.distance:.3%}", f"{fit.coverage:.0%}", f"{fit.folds:.2%}", f"{fit.stretch:.2f}"
        rows.append((example.name, *cells, f"{fit.guessed:.0%}", f"{fit.crumpled:.0%}", notes))
    yield build_table(("Example", "Distance", "Coverage", "Folds", "Stretch", "Guessed", "Crumpled", "Notes"), rows)


def build_named_sliders_section(model: MorphableModel) -> SectionContent:
    for slider in model.sliders:
        half_range = STD_MULTIPLIER * slider.std
        endpoint_labels = f"{slider.mean - half_range:.3g}", f"{slider.mean + half_range:.3g}"
        yield build_element("h3", slider)
        yield render_variation_figures(model, slider.offsets, slider.colours, endpoint_labels)


def build_modes_section(model: MorphableModel, max_mode_count: int, progress: ProgressCallback) -> SectionContent:
    mode_count = min(max_mode_count, len(model.modes))
    yield build_element(
        "p", f"{mode_count} of {len(model.modes)} modes, at {STD_MULTIPLIER} standard deviations (SD) from the mean."
    )
    endpoint_labels = f"-{STD_MULTIPLIER} SD", f"+{STD_MULTIPLIER} SD"
    for index in range(mode_count):
        progress(Status(index / mode_count))
        colour_offsets = None if model.colour_modes is None else model.colour_modes[index]
        yield build_element("h3", f"Mode {index + 1}: {model.shares[index]:.1%} of the variance")
        yield render_variation_figures(model, model.modes[index], colour_offsets, endpoint_labels)


def build_score_plots(
    statistics: ReportStatistics, groups: Array, caption: str, max_plot_count: int
) -> Iterator[Markup]:
    """Yield scatter plots of the included examples on pairs of the first three modes, coloured by (N,) `groups`."""
    model = statistics.model
    included = model.included
    axes = [
        (f"mode {index + 1} ({model.shares[index]:.0%}), in SD", scores)
        for index, scores in enumerate(model.scores.T[:3])
    ]
    if len(axes) == 1:
        axes.append(("size", statistics.sizes))
    names = list(statistics.example_names[included])
    for (x_label, x), (y_label, y) in list(combinations(axes, 2))[:max_plot_count]:
        chart = build_scatter_chart(x[included], y[included], (x_label, y_label), names, list(groups[included]))
        yield build_figure(chart, caption)
