"""Procrustes ANOVA: the shapes of a model's examples, regressed on their attributes and size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import validate_arguments
from ..arrays import Array
from ..errors import InputError
from ..formats.tables.attribute_table import SIZE_NAMES, find_attribute_name
from ..formats.tables.table import format_csv
from ..landmarks.names import normalise_name
from ..limits import check_limit
from ..models.example import get_example_label
from ..models.model import MorphableModel
from ..models.size import estimate_unit_scales
from ..progress import ProgressCallback, ignore_progress, make_subprogress
from ..settings import BuildSettings
from ..sliders.attributes import check_attribute_varies, compute_observed_mask, is_categorical, validate_attributes
from ..statistics.anova import AnovaRow, compute_summary_rows, compute_term_bases, compute_term_row, count_residual_df
from ..statistics.formula import Term, Variable, format_term, list_variables, parse_formula, quote_name
from .metrics import compute_example_sizes, compute_procrustes_coordinates

ANOVA_COLUMNS = ("term", "Df", "SS", "MS", "R2", "F", "Z", "p")
MAX_FACTOR_LEVELS = 1000
_MAX_PAIRWISE_TEST_LEVELS = 8
_MAX_LISTED_NAMES = 10
# A covariate with at most this many distinct values, all integers, may be a factor with numeric codes.
_MAX_CODE_COUNT = 8
_LOG_SIZE = Variable("size", "log")


@dataclass(frozen=True)
class AnovaTable:
    """A Procrustes ANOVA.

    Attributes:
        rows: one for each term, then "Residuals" and "Total". It is empty if there is nothing to test.
        notes: the examples, attributes and terms that were not tested, and why.
    """

    rows: tuple[AnovaRow, ...]
    notes: tuple[str, ...] = ()

    def format_csv(self) -> str:
        return format_csv(ANOVA_COLUMNS, map(astuple, self.rows))


@dataclass(frozen=True, eq=False)
class AnovaDesign:
    """A linear model of the shapes of a model's I included examples.

    Attributes:
        coordinates: (I, J) from `compute_procrustes_coordinates`.
        values: (I,) by variable: floats with NaN if missing, or levels with "" if missing.
        selection_mask: (I,) false for examples to omit, besides those with missing values.
    """

    coordinates: Array
    terms: tuple[Term, ...]
    values: dict[Variable, Array]
    selection_mask: Array
    notes: tuple[str, ...] = ()

    @cached_property
    def tested_mask(self) -> Array:
        """(I,) true for the selected examples that have a value of every variable."""
        return np.all([self.selection_mask, *map(compute_observed_mask, self.values.values())], axis=0)

    @cached_property
    def bases(self) -> list[Array]:
        return compute_term_bases([self.values[variable][self.tested_mask] for variable in term] for term in self.terms)

    def with_main_effect(self, variable: Variable, values: Array) -> "AnovaDesign":
        return replace(self, terms=(*self.terms, (variable,)), values={**self.values, variable: values})

    def with_notes(self, *notes: str) -> "AnovaDesign":
        return replace(self, notes=(*self.notes, *notes))

    def check_testable(self) -> None:
        """Raise `InputError` unless shape and every variable vary, and residual degrees of freedom remain."""
        for variable, values in self.values.items():
            tested_values = values[self.tested_mask]
            # The logarithm of a constant 1 is rounding error around 0, which a relative tolerance does not detect.
            check_attribute_varies(
                str(variable), np.exp(tested_values) if variable.transform == "log" else tested_values
            )
            if is_categorical(values):
                check_limit(variable, len(np.unique(tested_values)), MAX_FACTOR_LEVELS, "levels")
        self.check_residuals()

    def check_residuals(self) -> None:
        """Raise `InputError` unless shape varies and residual degrees of freedom remain."""
        formula = " + ".join(map(format_term, self.terms))
        coordinates = self.coordinates[self.tested_mask]
        if not np.ptp(coordinates, axis=0).any():
            raise InputError(f"{formula}: the examples do not differ in shape")
        if count_residual_df(self.bases) < 1:
            raise InputError(f"{formula}: leaves no residual degrees of freedom with {len(coordinates)} examples")

    def compute_row(self, term_index: int, progress: ProgressCallback = ignore_progress) -> AnovaRow:
        label = format_term(self.terms[term_index])
        return compute_term_row(label, self.coordinates[self.tested_mask], self.bases, term_index, progress)

    def compute_table(self, progress: ProgressCallback = ignore_progress) -> AnovaTable:
        if not self.terms:
            return AnovaTable((), self.notes)
        term_count = len(self.terms)
        rows = [
            self.compute_row(index, make_subprogress(progress, index / term_count, (index + 1) / term_count))
            for index in range(term_count)
        ]
        notes = [f"{row.term}: is not tested, as it is aliased with the preceding terms" for row in rows if not row.df]
        summary_rows = compute_summary_rows(self.coordinates[self.tested_mask], self.bases)
        return AnovaTable((*rows, *summary_rows), (*self.notes, *notes))

    def iterate_pairwise_rows(self, progress: ProgressCallback = ignore_progress) -> Iterator[AnovaRow]:
        """Yield the row of each factor with 3 to 8 levels, in the same model of the examples of each two levels."""
        for term_index, (variable, *other_variables) in enumerate(self.terms):
            values = self.values[variable]
            levels = np.unique(values[self.tested_mask])
            if other_variables or not is_categorical(values) or not 2 < len(levels) <= _MAX_PAIRWISE_TEST_LEVELS:
                continue
            for first_level, second_level in combinations(levels, 2):
                label = f"{variable}: {first_level} against {second_level}"
                design = replace(self, selection_mask=np.isin(values, [first_level, second_level]))
                try:
                    design.check_residuals()
                except InputError:
                    yield AnovaRow(label, 0, np.nan)
                else:
                    yield replace(design.compute_row(term_index, progress), term=label)


@validate_arguments()
def compute_procrustes_anova(
    model: MorphableModel,
    attributes: Mapping[str, ArrayLike] | None = None,
    formula: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> AnovaTable:
    """Test the shapes of the included examples of `model` against the terms of `formula`, such as "species * site".

    `attributes` is as for `attribute_sliders`. The default formula is their sum, or without any, "log(size)".
    """
    return build_anova_design(model, attributes, formula).compute_table(progress)


def build_anova_design(
    model: MorphableModel, attributes: Mapping[str, ArrayLike] | None = None, formula: str | None = None
) -> AnovaDesign:
    """Return the design for `compute_procrustes_anova`, which has the same parameters."""
    terms = () if formula is None else parse_formula(formula)
    if not model.examples:
        raise InputError(f"{model.mean.name}: the model has no examples to test")
    attribute_arrays = validate_attributes(model, attributes or {})
    coordinates = compute_procrustes_coordinates(model)
    design = AnovaDesign(coordinates, (), {}, np.ones(len(coordinates), bool))
    if terms:
        values = {variable: _evaluate_variable(model, attribute_arrays, variable) for variable in list_variables(terms)}
        design = replace(design, terms=terms, values=values)
        design.check_testable()
    elif attribute_arrays:
        design = _add_testable_attributes(design, {name: row[model.included] for name, row in attribute_arrays.items()})
    else:
        design = add_log_size(design, model)
    if not terms or any(normalise_name(variable.name) in SIZE_NAMES for variable in design.values):
        design = design.with_notes(*_describe_unit_conversions(model))
    if not design.terms:
        return design
    return design.with_notes(
        *_describe_omitted_examples(design, model),
        *_describe_numeric_codes(design),
        *_describe_singleton_levels(design),
    )


def add_log_size(design: AnovaDesign, model: MorphableModel) -> AnovaDesign:
    """Return `design` with the examples' log size as its last term, or with a note on why that cannot be tested."""
    try:
        extended_design = design.with_main_effect(_LOG_SIZE, _evaluate_variable(model, {}, _LOG_SIZE))
        extended_design.check_testable()
    except InputError as error:
        return design.with_notes(f"not tested: {error}")
    return extended_design


def _add_testable_attributes(design: AnovaDesign, attributes: Mapping[str, Array]) -> AnovaDesign:
    """Return `design` with a main effect for each of `attributes`, or a note on why it cannot be tested."""
    max_observed_count = max(compute_observed_mask(values).sum() for values in attributes.values())
    for name, values in attributes.items():
        extended_design = design.with_main_effect(Variable(name), values)
        tested_count = extended_design.tested_mask.sum()
        try:
            # A sparse column, such as remarks, must not remove most examples from the tests of the other columns.
            if 2 * tested_count < max_observed_count:
                raise InputError(f"{name}: its missing values would leave only {tested_count} examples")
            extended_design.check_testable()
            design = extended_design
        except InputError as error:
            design = design.with_notes(f"not tested: {error}")
    return design


def _evaluate_variable(model: MorphableModel, attributes: Mapping[str, Array], variable: Variable) -> Array:
    """Return the (I,) values of `variable` for the included examples. An attribute takes precedence over size."""
    if name := find_attribute_name(variable.name, list(attributes)):
        values = attributes[name][model.included]
    elif normalise_name(variable.name) in SIZE_NAMES:
        values = (compute_example_sizes(model) / _estimate_size_units(model))[model.included]
    elif not attributes:
        raise InputError(f"formula: {variable.name!r} requires a table of attributes; without one, only size is known")
    else:
        available_names = ", ".join(map(quote_name, [*attributes, "size"]))
        raise InputError(f"formula: {variable.name!r} is not an attribute; expected one of {available_names}")
    if variable.transform == "factor" and not is_categorical(values):
        labels = [f"{value:.15g}" for value in values.tolist()]
        return np.where(compute_observed_mask(values), labels, "")
    if variable.transform == "log":
        if is_categorical(values):
            raise InputError(f"{variable}: requires positive numbers, got classes")
        if (values <= 0).any():
            raise InputError(f"{variable}: requires positive numbers, got {np.nanmin(values):g}")
        return np.log(values)
    return values


def _estimate_size_units(model: MorphableModel) -> Array:
    """Return (N,) how many of each example's units make one of the base's, or NaN if that is unknown."""
    if "build" in model.settings and BuildSettings(**model.settings["build"]).convert_units:
        return estimate_unit_scales(model.examples, model.base, model.mean.vertex_areas)
    # A size in pixels is not comparable with the sizes of specimens that have a scale.
    unscaled_mask = np.isin([example.name for example in model.examples], model.settings.get("unscaled", []))
    return np.where(unscaled_mask, np.nan, 1)


def _describe_unit_conversions(model: MorphableModel) -> Iterator[str]:
    unit_scales = _estimate_size_units(model)
    for unit_scale in np.unique(unit_scales[np.isfinite(unit_scales) & (unit_scales != 1)]):
        labels = [get_example_label(model.examples[index].name) for index in np.flatnonzero(unit_scales == unit_scale)]
        yield f"size: is multiplied by {1 / unit_scale:.4g} for examples in other units: {_join_names(labels)}"


def _describe_omitted_examples(design: AnovaDesign, model: MorphableModel) -> Iterator[str]:
    labels = np.array([get_example_label(example.name) for example in model.examples])
    for cause, omitted_labels in (
        ("are excluded from the model", labels[~model.included]),
        ("have missing values", labels[model.included][~design.tested_mask]),
    ):
        if len(omitted_labels):
            yield f"not tested: {len(omitted_labels)} of {len(labels)} examples {cause}: {_join_names(omitted_labels)}"


def _describe_numeric_codes(design: AnovaDesign) -> Iterator[str]:
    """Yield a note for each covariate whose values look like the codes of more than two classes."""
    for variable, values in design.values.items():
        if variable.transform or is_categorical(values):
            continue
        distinct_values = np.unique(values[design.tested_mask])
        max_code_count = min(_MAX_CODE_COUNT, design.tested_mask.sum() // 2)
        if 2 < len(distinct_values) <= max_code_count and not (distinct_values % 1).any():
            yield (
                f"{variable}: is tested as a number; if its {len(distinct_values)} values are classes, "
                f"write factor({quote_name(variable.name)}) in the formula"
            )


def _describe_singleton_levels(design: AnovaDesign) -> Iterator[str]:
    """Yield a note for each factor that has levels with one example, as a misspelt label would give."""
    for variable, values in design.values.items():
        levels, counts = np.unique(values[design.tested_mask], return_counts=True)
        if is_categorical(values) and (counts == 1).any():
            quoted_levels = list(map(repr, levels[counts == 1].tolist()))
            yield f"{variable}: has classes with only one example: {_join_names(quoted_levels)}"


def _join_names(names: Sequence[str] | Array) -> str:
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (", ..." if len(names) > _MAX_LISTED_NAMES else "")
