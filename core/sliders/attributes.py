"""Sliders for per-example attributes, such as age, length or class, by linear regression."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import validate_arguments
from ..arrays import Array
from ..errors import InputError
from ..models.model import MorphableModel
from ..models.slider import NamedSlider
from .measures import Measure

# Candidate ridge penalties, as fractions of the total sum of squares of the shapes.
RIDGE_PENALTIES = np.logspace(-7, 1, 17)
# Below this ratio of singular values, regressors are collinear and cannot be varied independently.
_COLLINEARITY_TOLERANCE = 1e-3
# The number of random instances that are measured if the model has no examples.
_RANDOM_SAMPLE_COUNT = 400


@validate_arguments()
def attribute_sliders(
    model: MorphableModel,
    attributes: Mapping[str, ArrayLike] | None = None,
    measures: Mapping[str, Measure] | None = None,
) -> tuple[NamedSlider, ...]:
    """Return sliders that each vary one attribute with the others fixed, by multiple regression of shape on all.

    Args:
        attributes: by name, one value per example: numeric, with NaN if unknown, or class names, with "" if unknown.
            Each class except the most frequent gets a slider from 0 to 1.
        measures: by name, functions to evaluate on instances of the model, in the model's frame.
    """
    variables = validate_attributes(model, attributes or {})
    measures = measures or {}
    if duplicate_names := variables.keys() & measures.keys():
        raise InputError(f"{duplicate_names.pop()}: is the name of both an attribute and a measurement")
    if not (variables or measures) or not len(model.modes):
        raise InputError("named sliders: require a model with at least one mode, and an attribute or a measurement")
    if model.examples:
        complete_mask = np.all([model.included, *map(compute_observed_mask, variables.values())], axis=0)
        scores = model.scores[complete_mask]
        variables = {name: values[complete_mask] for name, values in variables.items()}
    else:
        scores = model.sample(_RANDOM_SAMPLE_COUNT, seed=0)
    if measures:
        measurements = np.array([_evaluate_measures(model, measures, coefficients) for coefficients in scores])
        variables |= dict(zip(measures, measurements.reshape(-1, len(measures)).T, strict=True))

    shapes = scores * np.sqrt(model.variances)
    regressors: dict[str, Array] = {}
    summaries: dict[str, str] = {}
    for name, values in variables.items():
        columns = build_regressors(name, values)
        regressors |= columns
        summaries |= dict.fromkeys(columns, summarise_cross_validation(shapes, values))
    design = np.stack(list(regressors.values()), axis=1)
    means = design.mean(axis=0)
    stds = design.std(axis=0, ddof=1)
    standardised = (design - means) / stds
    _check_linear_independence(list(regressors), standardised)
    directions = np.linalg.lstsq(standardised, scores - scores.mean(axis=0), rcond=None)[0]
    if np.linalg.matrix_rank(directions, 1e-6) < len(directions):
        raise InputError(f"{', '.join(regressors)}: cannot be varied independently by {len(model.modes)} modes")
    # The mean of the examples that have every attribute may differ from the model's mean.
    mean_shape = shapes.mean(axis=0)
    means -= stds * (mean_shape @ np.linalg.lstsq(shapes - mean_shape, standardised, rcond=1e-6)[0])
    if measures:
        # Measurements are nonlinear in the coefficients, so calibrate them by central differences about the mean.
        measure_columns = slice(-len(measures), None)
        means[measure_columns] = _evaluate_measures(model, measures, ())
        differences = [
            _evaluate_measures(model, measures, direction) - _evaluate_measures(model, measures, -direction)
            for direction in directions
        ]
        jacobian = np.eye(len(directions))
        jacobian[:, measure_columns] = np.array(differences) / (2 * stds[measure_columns])
        directions = np.linalg.lstsq(jacobian, directions, rcond=None)[0]
    return tuple(
        NamedSlider(name, *model.compute_offsets(direction), float(mean), float(std), summaries[name])
        for name, direction, mean, std in zip(regressors, directions, means, stds, strict=True)
    )


def validate_attributes(model: MorphableModel, attributes: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """Return `attributes` as (N,) float or string arrays. Raise unless each has one value per example."""
    arrays = {name: _to_attribute_array(values) for name, values in attributes.items()}
    for name, values in arrays.items():
        if values.shape != (len(model.examples),):
            raise InputError(f"{name}: has {values.size} values; expected {len(model.examples)}, one per example")
    return arrays


def _to_attribute_array(values: ArrayLike) -> Array:
    """Return `values` as strings if any is text, or else as floats. None and NaN are missing in both cases."""
    items = np.array(values, object)
    missing_mask = np.array([item is None or item != item for item in items.flat], bool).reshape(items.shape)
    has_text = any(isinstance(item, str | bytes) for item in items.flat)
    items[missing_mask] = "" if has_text else np.nan
    return items.astype(str if has_text else float)


def is_categorical(values: Array) -> bool:
    return values.dtype.kind == "U"


def compute_observed_mask(values: Array) -> Array:
    """Return an (N,) mask of the `values` that are not missing."""
    return values != "" if is_categorical(values) else np.isfinite(values)


def check_attribute_varies(name: str, values: Array) -> None:
    """Raise `InputError` unless shape can be regressed on the (N,) observed `values` of the attribute `name`."""
    if len(values) < 3:
        raise InputError(f"{name}: expected at least 3 examples without missing values, got {len(values)}")
    unique_count = len(np.unique(values))
    if unique_count < 2 or (not is_categorical(values) and np.ptp(values) <= 1e-6 * np.abs(values).max()):
        raise InputError(f"{name}: is the same for all examples")
    if is_categorical(values) and unique_count == len(values):
        raise InputError(f"{name}: is text with a different value for every example, such as {str(values[0])!r}")


def build_regressors(name: str, values: Array) -> dict[str, Array]:
    """Return the named design-matrix columns for the (N,) observed `values` of an attribute.

    A numeric attribute is one column. A categorical one has an indicator column per class except the most frequent.
    """
    check_attribute_varies(name, values)
    if not is_categorical(values):
        return {name: values}
    labels, counts = np.unique(values, return_counts=True)
    return {f"{name}: {label}": (values == label) * 1.0 for label in np.delete(labels, counts.argmax())}


def summarise_cross_validation(shapes: Array, values: Array) -> str:
    """Return a one-line summary of the leave-one-out accuracy of predicting (N,) `values` from (N, K) `shapes`."""
    if is_categorical(values):
        classes, class_indices = np.unique(values, return_inverse=True)
        predictions = predict_leave_one_out(shapes, np.eye(len(classes))[class_indices]).argmax(axis=1)
        return f"leave-one-out: {(predictions == class_indices).sum()} of {len(values)} right"
    errors = predict_leave_one_out(shapes, values[:, None])[:, 0] - values
    mean_squared_error = np.mean(errors**2)
    r_squared = 1 - mean_squared_error / values.var()
    return f"leave-one-out: R2 {r_squared:.2f}, RMS error {np.sqrt(mean_squared_error):.3g}, on {len(values)} examples"


def predict_leave_one_out(shapes: Array, targets: Array) -> Array:
    """Predict each row of (N, T) `targets` by ridge regression on the other rows of (N, K) `shapes`.

    The penalty is also selected without that row, by nested leave-one-out cross-validation.
    """
    sample_count = len(shapes)
    centred = shapes - shapes.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(centred @ centred.T)
    eigenvectors = eigenvectors - eigenvectors.mean(axis=0)
    min_errors = np.full(sample_count, np.inf)
    predictions = np.zeros(targets.shape)
    for penalty in RIDGE_PENALTIES * eigenvalues.sum():
        # The identity minus the hat matrix. Excluding a row is one step of Gaussian elimination on it.
        residual_matrix = (eigenvectors * (penalty / (np.maximum(eigenvalues, 0) + penalty))) @ eigenvectors.T
        residuals = residual_matrix @ targets
        diagonal = np.diag(residual_matrix)
        multipliers = residual_matrix / diagonal[:, None]
        inner_diagonals = diagonal - multipliers * residual_matrix + np.eye(sample_count)
        inner_errors = np.zeros(sample_count)
        for column in residuals.T:
            inner_residuals = (column - multipliers * column[:, None]) / inner_diagonals
            inner_errors += (inner_residuals**2).sum(axis=1)
        is_improved = inner_errors < min_errors
        min_errors = np.minimum(inner_errors, min_errors)
        predictions[is_improved] = (targets - residuals / diagonal[:, None])[is_improved]
    return predictions


def _evaluate_measures(model: MorphableModel, measures: Mapping[str, Measure], coefficients: ArrayLike) -> Array:
    mesh = model.instance(coefficients)
    return np.array([measure(mesh) for measure in measures.values()])


def _check_linear_independence(names: list[str], design: Array) -> None:
    """Raise if the columns `names` of the standardised `design` matrix are collinear."""
    if len(names) >= len(design):
        raise InputError(
            f"{', '.join(names)}: expected more than {len(names)} examples without missing values, got {len(design)}"
        )
    _, singular_values, right_vectors = np.linalg.svd(design, full_matrices=False)
    if singular_values[-1] < _COLLINEARITY_TOLERANCE * singular_values[0]:
        collinear_names = [name for name, weight in zip(names, right_vectors[-1], strict=True) if abs(weight) > 0.05]
        raise InputError(f"{', '.join(collinear_names)}: are linearly dependent, so none can vary alone; omit one")
