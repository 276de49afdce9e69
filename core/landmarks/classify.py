"""Shape classification. Each method scores a specimen against every class, and the lowest score is the prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import validate_arguments
from ..arrays import Array
from ..errors import InputError
from ..models.model import MorphableModel
from ..progress import ProgressCallback, Status, ignore_progress, make_subprogress
from ..statistics.procrustes import solve_generalised_procrustes
from .discriminant import LinearDiscriminant
from .grids import grid_picture
from .handedness import check_handedness
from .missing import compute_observed_mean, impute_landmarks
from .specimens import Landmarks
from .spline import RANK_TOLERANCE, bending_matrix, compute_affine_rank
from .superimpose import (
    Superimposition,
    normalise_shapes,
    ordinary_procrustes,
    procrustes_distance,
    project_to_tangent_space,
    superimpose,
)

METHODS = ("lda", "bending", "procrustes")
_MAX_PLOTTED_CLASSES = 6
# As in `compute_observed_mean`, an imputed landmark matters only if no other specimen has observed it.
_IMPUTED_LANDMARK_WEIGHT = 1e-7


@dataclass(frozen=True, eq=False)
class Ranking:
    """The scores of N specimens for C classes.

    Attributes:
        scores: (N, C) bending energies, Procrustes distances or squared Mahalanobis distances.
        comparison_inputs: the classifier and specimens that `picture` draws. None for model coefficients.
    """

    specimen_names: tuple[str, ...]
    classes: tuple[str, ...]
    scores: Array
    comparison_inputs: "tuple[Classifier, Landmarks] | None" = None

    @property
    def predicted_labels(self) -> list[str]:
        """The class with the lowest score for each specimen."""
        return [self.classes[class_index] for class_index in self.scores.argmin(axis=1)]

    def ranked(self, index: int) -> list[tuple[str, float]]:
        """Return the (class, score) pairs of specimen `index`, in ascending order of score."""
        scores = self.scores[index]
        return [
            (self.classes[class_index], float(scores[class_index])) for class_index in scores.argsort(kind="stable")
        ]

    def picture(self, index: int) -> str:
        """Return an SVG document of the deformation grids from the top-ranked class means to specimen `index`."""
        if self.comparison_inputs is None:
            raise InputError(f"{self.specimen_names[index]}: has no landmarks, which a deformation grid requires")
        classifier, landmarks = self.comparison_inputs
        class_means = dict(zip(self.classes, classifier.class_means, strict=True))
        top_classes = self.ranked(index)[:_MAX_PLOTTED_CLASSES]
        return grid_picture(
            {f"{rank}. {label}: {score:.4g}": class_means[label] for rank, (label, score) in enumerate(top_classes, 1)},
            landmarks.points[index],
            classifier.pooled_superimposition.landmarks.specimens[0].wireframe,
            y_down=landmarks.specimens[index].space == "top",
            reflect=classifier.reflect,
            name=landmarks.describe_specimen(index),
        )

    def __str__(self) -> str:
        """Return one line per specimen, with the result of `ranked`."""
        return "\n".join(
            f"{name}: " + ", ".join(f"{label} ({score:.4g})" for label, score in self.ranked(index))
            for index, name in enumerate(self.specimen_names)
        )

    def compute_confusion_matrix(self, labels: Sequence[str]) -> Array:
        """Return (C, C) specimen counts, by true class in `labels` (row) and predicted class (column)."""
        counts = np.zeros((len(self.classes),) * 2, int)
        true_indices = [self.classes.index(label) for label in labels]
        np.add.at(counts, (true_indices, self.scores.argmin(axis=1)), 1)
        return counts

    def format_confusion_matrix(self, labels: Sequence[str]) -> str:
        """Return the line "correct N of M", followed by the confusion matrix as a text table."""
        counts = self.compute_confusion_matrix(labels)
        rows = [["true \\ chosen", *self.classes]]
        rows += [[label, *map(str, row)] for label, row in zip(self.classes, counts, strict=True)]
        label_width, *count_widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ("  ".join([row[0].ljust(label_width), *map(str.rjust, row[1:], count_widths)]) for row in rows)
        return "\n".join([f"correct {np.trace(counts)} of {counts.sum()}", *lines])


@dataclass(frozen=True, eq=False)
class Classifier:
    """The result of `train` on N specimens of P landmarks in C classes.

    Attributes:
        class_indices: (N,) the class of each training specimen.
        class_aligned_shapes: (N, P, D) each training specimen, Procrustes-aligned within its class.
        class_means: (C, P, D) of centroid size 1.
        pooled_superimposition: the joint alignment of all training specimens.
        discriminant: None unless `method` is "lda".
    """

    method: str
    classes: tuple[str, ...]
    class_indices: Array
    class_aligned_shapes: Array
    class_means: Array
    pooled_superimposition: Superimposition
    reflect: bool
    discriminant: LinearDiscriminant | None = None

    def rank(self, landmarks: Landmarks, progress: ProgressCallback = ignore_progress) -> Ranking:
        """Score the query specimens `landmarks`, which may be in any pose."""
        if not landmarks.specimens:
            raise InputError(f"{landmarks.source}: has no unlabelled specimen to classify")
        landmarks = self._reorder_landmarks(landmarks)
        if self.discriminant is None:
            return self._build_ranking(landmarks, self._score_all_classes(landmarks, progress))
        mean = self.pooled_superimposition.mean
        aligned_shapes = []
        for index, points in enumerate(landmarks.points):
            progress(Status(index / len(landmarks.points), "Classifying"))
            name = landmarks.describe_specimen(index)
            points = impute_landmarks(points, mean, name)
            aligned_shapes.append(ordinary_procrustes(points, mean, reflect=self.reflect, name=name)(points))
        features = _compute_features(normalise_shapes(np.stack(aligned_shapes)), mean)
        return self._build_ranking(landmarks, self.discriminant.compute_squared_distances(features))

    def rank_leave_one_out(self, progress: ProgressCallback = ignore_progress) -> Ranking:
        """Score each training specimen with class means and a covariance that exclude it. The alignment is reused."""
        landmarks = self.pooled_superimposition.landmarks
        if self.discriminant is not None:
            return self._build_ranking(landmarks, self.discriminant.compute_leave_one_out_distances(progress))
        scores = self._score_all_classes(landmarks, make_subprogress(progress, 0, 0.3))
        shapes = self.class_aligned_shapes
        weights = np.where(self.pooled_superimposition.imputed_mask, _IMPUTED_LANDMARK_WEIGHT, 1)[..., None]
        for class_index in range(len(self.classes)):
            member_indices = np.flatnonzero(self.class_indices == class_index)
            if len(member_indices) == 1:
                scores[member_indices, class_index] = np.inf
                continue
            weighted_sum = (weights[member_indices] * shapes[member_indices]).sum(axis=0)
            total_weight = weights[member_indices].sum(axis=0)
            for completed_count, index in enumerate(member_indices):
                fraction = (class_index + completed_count / len(member_indices)) / len(self.classes)
                progress(Status(0.3 + 0.7 * fraction, "Leaving one out"))
                mean = (weighted_sum - weights[index] * shapes[index]) / (total_weight - weights[index])
                scores[index, class_index] = self._score_class(mean, landmarks, np.array([index]))[0]
        return self._build_ranking(landmarks, scores)

    def _reorder_landmarks(self, landmarks: Landmarks) -> Landmarks:
        """Return the query specimens with the landmark order of the training set."""
        reference = self.pooled_superimposition.landmarks.specimens[0]
        combined = Landmarks.from_specimens([reference, *landmarks.specimens], landmarks.source)
        return Landmarks(combined.specimens[1:], landmarks.source)

    def _build_ranking(self, landmarks: Landmarks, scores: Array) -> Ranking:
        return Ranking(tuple(landmarks.specimen_names), self.classes, scores, (self, landmarks))

    def _score_all_classes(self, landmarks: Landmarks, progress: ProgressCallback) -> Array:
        """Return (N, C) scores against the class means, in batches of specimens with the same missing landmarks."""
        scores = np.empty((len(landmarks.points), len(self.classes)))
        patterns, pattern_indices = np.unique(np.isnan(landmarks.points[..., 0]), axis=0, return_inverse=True)
        for pattern_index in range(len(patterns)):
            specimen_indices = np.flatnonzero(pattern_indices.ravel() == pattern_index)
            for class_index, mean in enumerate(self.class_means):
                progress(Status((pattern_index + class_index / len(self.class_means)) / len(patterns), "Classifying"))
                scores[specimen_indices, class_index] = self._score_class(mean, landmarks, specimen_indices)
        return scores

    def _score_class(self, mean: Array, landmarks: Landmarks, specimen_indices: Array) -> Array:
        """Score specimens against one class `mean`. They must all miss the same landmarks, which are ignored."""
        observed_mask = ~np.isnan(landmarks.points[specimen_indices[0], :, 0])
        shapes = landmarks.points[specimen_indices][:, observed_mask]
        mean = mean[observed_mask]
        if self.method == "procrustes":
            distances = [
                procrustes_distance(shape, mean, reflect=self.reflect, name=landmarks.describe_specimen(index))
                for shape, index in zip(shapes, specimen_indices, strict=True)
            ]
            return np.array(distances)
        if len(mean) < compute_affine_rank(mean) + 2:
            raise InputError(
                f"{landmarks.describe_specimen(specimen_indices[0])} has only {len(mean)} landmarks, so its bending "
                "energy is 0 for every class; use another method"
            )
        # Whitening makes the score invariant to affine transforms of the specimen.
        whitened, singular_values, _ = np.linalg.svd(shapes - shapes.mean(axis=1, keepdims=True), full_matrices=False)
        if not (singular_values[:, 0] > 0).all():
            degenerate_index = specimen_indices[singular_values[:, 0].argmin()]
            raise InputError(f"{landmarks.describe_specimen(degenerate_index)} has only coincident landmarks")
        whitened *= (singular_values > RANK_TOLERANCE**2 * singular_values[:, :1])[:, None]
        energy_matrix = bending_matrix(normalise_shapes(mean), landmarks.source)
        return (whitened * (energy_matrix @ whitened)).sum(axis=(1, 2))


@validate_arguments()
def train(
    landmarks: Landmarks,
    labels: Sequence[str],
    method: str = "lda",
    *,
    reflect: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Classifier:
    """Train a classifier from one label per specimen. `method` is one of `METHODS`."""
    if method not in METHODS:
        raise InputError(f"method: {method!r} is not one of {', '.join(METHODS)}")
    classes, class_indices = _encode_labels(labels, len(landmarks.specimens), landmarks.source)
    # Classes may differ in handedness, but the members of one may not.
    pooled = superimpose(landmarks, reflect=reflect, keep_mirrored=True, progress=progress)
    class_aligned_shapes = np.empty_like(pooled.aligned_shapes)
    class_means = []
    for class_index in range(len(classes)):
        member_mask = class_indices == class_index
        alignment = solve_generalised_procrustes(pooled.aligned_shapes[member_mask], allow_reflection=reflect)
        if not reflect:
            check_handedness(landmarks.select_specimens(member_mask), alignment.aligned_shapes, alignment.mean)
        class_aligned_shapes[member_mask] = alignment.aligned_shapes
        mean = compute_observed_mean(class_aligned_shapes[member_mask], ~pooled.imputed_mask[member_mask])
        class_means.append(normalise_shapes(mean))
    classifier = Classifier(
        method, classes, class_indices, class_aligned_shapes, np.stack(class_means), pooled, reflect
    )
    if method != "lda":
        return classifier
    features = _compute_features(pooled.aligned_shapes, pooled.mean)
    return replace(classifier, discriminant=LinearDiscriminant(features, class_indices, standardise=True))


def classify_specimens(
    landmarks: Landmarks,
    labels: Sequence[str],
    method: str = "lda",
    *,
    query_landmarks: Landmarks | None = None,
    leave_one_out: bool = False,
    reflect: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Ranking:
    """Train on the labelled specimens, then rank `query_landmarks`, which default to the specimens labelled "".

    With `leave_one_out`, cross-validate the labelled specimens instead.
    """
    labelled = landmarks.select_specimens(bool(label) for label in labels)
    unlabelled = landmarks.select_specimens(not label for label in labels)
    training_labels = [label for label in labels if label]
    classifier = train(labelled, training_labels, method, reflect=reflect, progress=make_subprogress(progress, 0, 0.3))
    ranking_progress = make_subprogress(progress, 0.3, 1)
    if leave_one_out:
        return classifier.rank_leave_one_out(ranking_progress)
    return classifier.rank(query_landmarks or unlabelled, ranking_progress)


def _compute_features(aligned_shapes: Array, mean: Array) -> Array:
    """Return tangent coordinates in the principal axes of `mean`, so that their variances are invariant to pose."""
    principal_axes = np.linalg.svd(mean, full_matrices=False)[2].T
    return project_to_tangent_space(aligned_shapes @ principal_axes, mean @ principal_axes)


@dataclass(frozen=True, eq=False)
class ModelClassifier:
    """A classifier on the coefficients of a morphable model.

    Attributes:
        example_names: the labelled examples.
        mode_stds: (K,) the standard deviations of the modes, which convert coefficients to model units.
    """

    example_names: tuple[str, ...]
    classes: tuple[str, ...]
    mode_stds: Array
    discriminant: LinearDiscriminant

    def rank(self, coefficients: ArrayLike, names: Sequence[str] = ()) -> Ranking:
        """Score (N, K) `coefficients`, as returned by `MorphableModel.coefficients` and `MorphableModel.match`."""
        features = np.atleast_2d(np.asarray(coefficients, float)) * self.mode_stds
        names = names or [str(index + 1) for index in range(len(features))]
        return Ranking(tuple(names), self.classes, self.discriminant.compute_squared_distances(features))

    def rank_leave_one_out(self, progress: ProgressCallback = ignore_progress) -> Ranking:
        """Score each labelled example with class means and a covariance that exclude it. The modes are reused."""
        return Ranking(self.example_names, self.classes, self.discriminant.compute_leave_one_out_distances(progress))


@validate_arguments()
def train_on_model(model: MorphableModel, labels: Sequence[str]) -> ModelClassifier:
    """Train shrinkage LDA on the coefficients of `model`, from one label per example. The label "" excludes one."""
    if not len(model.modes):
        raise InputError(f"{model.mean.name}: classification requires a model with at least one mode")
    if len(labels) != len(model.examples):
        raise InputError(
            f"{model.mean.name}: expected {len(model.examples)} labels, one per example, got {len(labels)}"
        )
    labelled_indices = [index for index, label in enumerate(labels) if label]
    training_labels = [labels[index] for index in labelled_indices]
    classes, class_indices = _encode_labels(training_labels, len(labelled_indices), model.mean.name)
    mode_stds = np.sqrt(model.variances)
    discriminant = LinearDiscriminant(model.scores[labelled_indices] * mode_stds, class_indices, standardise=False)
    example_names = tuple(model.examples[index].name for index in labelled_indices)
    return ModelClassifier(example_names, classes, mode_stds, discriminant)


def _encode_labels(labels: Sequence[str], specimen_count: int, source: str) -> tuple[tuple[str, ...], Array]:
    """Return the sorted class names and the (N,) class index of each label."""
    if len(labels) != specimen_count:
        raise InputError(f"{source}: expected {specimen_count} labels, one per specimen, got {len(labels)}")
    classes, class_indices = np.unique(np.array(labels, str), return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"{source}: classification requires specimens of at least two classes, got {len(classes)}")
    return tuple(classes.tolist()), class_indices
