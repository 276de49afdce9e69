"""The per-example statistics of the report."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array
from ..formats.tables.table import format_csv
from ..models.model import MorphableModel
from ..progress import ProgressCallback, ignore_progress
from .metrics import (
    ModelQuality,
    compute_distances_from_mean,
    compute_example_sizes,
    compute_model_quality,
    compute_shape_coordinates,
)


@dataclass(frozen=True, eq=False)
class ReportStatistics:
    """Statistics of a model's N examples.

    Attributes:
        sizes: (N,) from `compute_example_sizes`.
        cluster_labels: (N,) one-based mixture components.
        outlier_mask: (N,) true for the outliers among the included examples.
    """

    model: MorphableModel
    sizes: Array
    cluster_labels: Array
    outlier_mask: Array
    quality: ModelQuality

    @classmethod
    def from_model(cls, model: MorphableModel, progress: ProgressCallback = ignore_progress) -> Self:
        """Compute the statistics of `model`, which must have examples."""
        quality = compute_model_quality(model, compute_shape_coordinates(model), progress)
        outlier_mask = np.zeros(len(model.examples), bool)
        outlier_mask[model.included] = quality.outlier_mask
        cluster_labels = model.mixture.assign_clusters(model.scores) + 1
        sizes = compute_example_sizes(model)
        return cls(model, sizes, cluster_labels, outlier_mask, quality)

    @property
    def example_names(self) -> Array:
        """(N,) the example names, as an object array."""
        return np.array([example.name for example in self.model.examples], object)

    def format_csv(self) -> str:
        """Return a CSV table with the size, cluster, log likelihood and coefficients of each example."""
        model = self.model
        # With all N - 1 modes, the N examples have identical likelihoods, so only the leading modes are used.
        leading_mode_count = max(len(model.truncate(variance=0.9).modes), model.mixture.means.shape[1])
        columns = {
            "name": self.example_names,
            "included": model.included.astype(int),
            "outlier": self.outlier_mask.astype(int),
            "cluster": self.cluster_labels,
            "size": self.sizes,
            "distance from mean": compute_distances_from_mean(model),
            "log likelihood": model.log_likelihood(model.scores[:, :leading_mode_count], clusters=True),
            **{f"mode {index + 1}": scores.astype(np.float32) for index, scores in enumerate(model.scores.T)},
        }
        return format_csv(list(columns), zip(*columns.values(), strict=True))
