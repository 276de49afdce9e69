"""Model quality metrics, and the coordinates and sizes of the examples."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ..arrays import Array, compute_norms
from ..geometry.mesh import Mesh
from ..geometry.similarity import compute_centroid_and_radius
from ..models.model import MorphableModel, compute_colour_weights, compute_shape_weights
from ..progress import ProgressCallback, Status, ignore_progress
from ..registration.result import RegistrationMethod
from ..statistics.pca import compute_principal_components

MAX_FOLD_COUNT = 20
SPECIFICITY_SAMPLE_COUNT = 500
_MAX_LEAVE_ONE_OUT_EXAMPLES = 100
# Iglewicz and Hoaglin's outlier threshold on the modified z-score.
_MAX_MODIFIED_Z_SCORE = 3.5
# The ratio of the standard deviation to the median absolute deviation, for a normal distribution.
_MAD_TO_STD = 1.4826
# Variation below this fraction of the size is the rounding of 32-bit coordinates.
_NOISE_FRACTION = 2e-7


@dataclass(frozen=True, eq=False)
class ModelQuality:
    """Metrics of a model truncated to 0, 1 ... M modes. Distances are RMS over the surface, in model units.

    Attributes:
        reconstruction_errors: (N, M + 1) the error of each included example under a model built without it.
        specificity: (M + 1,) the mean distance from a random instance to the nearest example.
    """

    reconstruction_errors: Array
    specificity: Array

    @property
    def generalisation(self) -> Array:
        """(M + 1,) the mean of `reconstruction_errors`."""
        return self.reconstruction_errors.mean(axis=0)

    @property
    def outlier_mask(self) -> Array:
        """(N,) true for examples that are outliers in distance to the mean of the others, or to their span."""
        errors = self.reconstruction_errors[:, [0, -1]]
        # Cube roots of squared distances are approximately normal (Wilson-Hilferty).
        transformed = errors ** (2 / 3)
        deviations = transformed - np.median(transformed, axis=0)
        is_extreme = deviations > _MAX_MODIFIED_Z_SCORE * _MAD_TO_STD * np.median(np.abs(deviations), axis=0)
        # With very few or nearly identical examples, a negligible error can have an extreme z-score.
        min_error = 0.2 * float(np.median(errors[:, 0]))
        is_large = errors > np.maximum(2 * np.median(errors, axis=0), min_error)
        return (is_extreme & is_large).any(axis=1)


def compute_shape_coordinates(model: MorphableModel) -> Array:
    """Return (I, J) coordinates of the included examples on all their principal axes, even if `model` is truncated.

    Euclidean distances between rows are RMS distances between examples, including colour.
    """
    meshes = [model.example(index) for index in np.flatnonzero(model.included).tolist()]
    samples = np.stack([_flatten_mesh(model, mesh) for mesh in meshes])
    components = compute_principal_components(samples, _compute_metric_weights(model))
    return components.scores * np.sqrt(components.variances)


def compute_distances_from_mean(model: MorphableModel) -> Array:
    """Return the (N,) RMS distance of each example from the mean, including colour, even if `model` is truncated."""
    mean = _flatten_mesh(model, model.mean)
    weights = _compute_metric_weights(model)
    offsets = (_flatten_mesh(model, model.example(index)) - mean for index in range(len(model.examples)))
    return np.sqrt([weights @ offset**2 for offset in offsets])


def _flatten_mesh(model: MorphableModel, mesh: Mesh) -> Array:
    """Return the coordinates of `mesh`, followed by its colours if `model` has colour modes."""
    if model.colour_modes is None or mesh.colours is None:
        return mesh.vertices.ravel()
    return np.concatenate([mesh.vertices.ravel(), mesh.colours.ravel()])


def _compute_metric_weights(model: MorphableModel) -> Array:
    weights = compute_shape_weights(model.mean)
    return weights if model.colour_modes is None else np.concatenate([weights, compute_colour_weights(model.mean)])


def compute_procrustes_coordinates(model: MorphableModel) -> Array:
    """Return (I, J) coordinates of the shapes of the included examples, without colour, even if `model` is truncated.

    Shapes are scaled to unit size and projected orthogonally onto the tangent space, as by geomorph's `gpagen`.
    If size is a part of the model, they keep its units: distances are RMS over a surface, and summed over landmarks.
    """
    examples = [example for example in model.examples if example.included]
    weights = compute_shape_weights(model.mean)
    is_size_kept = model.includes_scale or any(example.fit.method is RegistrationMethod.IMAGE for example in examples)
    rows = np.stack([example.vertices.ravel() for example in examples], dtype=float)
    if is_size_kept:
        weights = weights if len(model.mean.faces) else np.ones_like(weights)
        noise_std = _NOISE_FRACTION * model.mean.diagonal
    else:
        for shape in rows.reshape(len(rows), -1, 3):
            centroid, radius = compute_centroid_and_radius(shape, model.mean.vertex_areas)
            shape[:] = (shape - centroid) / radius
        pole = rows.mean(axis=0)
        pole /= np.sqrt(weights @ pole**2)
        for row in rows:
            row -= (row * weights) @ pole * pole
        noise_std = _NOISE_FRACTION
    components = compute_principal_components(rows, weights, noise_std)
    return components.scores * np.sqrt(components.variances)


def compute_model_quality(
    model: MorphableModel, coordinates: Array, progress: ProgressCallback = ignore_progress
) -> ModelQuality:
    """Compute generalisation and specificity from the `coordinates` of `compute_shape_coordinates`."""
    mode_count = min(len(model.modes), coordinates.shape[1])
    errors = _compute_reconstruction_errors(coordinates, mode_count, progress)
    return ModelQuality(errors, _compute_specificity(coordinates, mode_count))


def _compute_reconstruction_errors(coordinates: Array, mode_count: int, progress: ProgressCallback) -> Array:
    """Return (N, mode_count + 1) cross-validation errors: leave-one-out, or `MAX_FOLD_COUNT`-fold for large N."""
    example_count = len(coordinates)
    fold_count = example_count if example_count <= _MAX_LEAVE_ONE_OUT_EXAMPLES else MAX_FOLD_COUNT
    errors = np.zeros((example_count, mode_count + 1))
    for fold_index in range(fold_count):
        progress(Status(fold_index / fold_count))
        test_mask = np.arange(example_count) % fold_count == fold_index
        offsets = coordinates[test_mask] - coordinates[~test_mask].mean(axis=0)
        squared_projections = np.zeros((len(offsets), mode_count + 1))
        if mode_count:
            components = compute_principal_components(coordinates[~test_mask])
            axes = components.modes[:mode_count] / np.sqrt(components.variances[:mode_count, None])
            squared_projections[:, 1 : len(axes) + 1] = (offsets @ axes.T) ** 2
        squared_errors = compute_norms(offsets)[:, None] ** 2 - squared_projections.cumsum(axis=1)
        errors[test_mask] = np.sqrt(np.maximum(squared_errors, 0))
    return errors


def _compute_specificity(coordinates: Array, mode_count: int) -> Array:
    """Return (mode_count + 1,) mean distances from Gaussian samples to the nearest row of `coordinates`."""
    mode_stds = coordinates[:, :mode_count].std(axis=0, ddof=1)
    samples = np.random.default_rng(0).standard_normal((SPECIFICITY_SAMPLE_COUNT, mode_count)) * mode_stds
    squared_distances = cdist(np.zeros((SPECIFICITY_SAMPLE_COUNT, coordinates.shape[1])), coordinates, "sqeuclidean")
    specificity = [np.sqrt(squared_distances.min(axis=1)).mean()]
    for sample_values, example_values in zip(samples.T, coordinates.T, strict=False):
        squared_distances += sample_values[:, None] * (sample_values[:, None] - 2 * example_values)
        specificity.append(np.sqrt(np.maximum(squared_distances.min(axis=1), 0)).mean())
    return np.array(specificity)


def compute_example_sizes(model: MorphableModel) -> Array:
    """Return (N,) sizes in the units of each source file: RMS radius for surfaces, centroid size for landmarks."""
    areas = model.mean.vertex_areas
    factor = 1 if len(model.mean.faces) else np.sqrt(len(areas))
    radii = [example.pose.scale * compute_centroid_and_radius(example.vertices, areas)[1] for example in model.examples]
    return factor * np.array(radii)
