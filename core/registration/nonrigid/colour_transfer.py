"""Maps the template's colours to the target's palette, so that a red car matches a blue one."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from ...arrays import Array
from ...geometry.closest import build_kdtree
from ...geometry.point_cloud import OrientedPointCloud
from .parameters import COLOUR_TRANSFER


def transfer_colours(source: OrientedPointCloud, target: OrientedPointCloud) -> tuple[Array, float]:
    """Return the (N, 3) colours of `source` in the palette of `target`, and a confidence from 0 to 1.

    The clouds are roughly aligned. A colour that the target lacks is shifted to the target's colours at its
    positions. The confidence rises with the correlation of the two patterns.
    """
    source_samples = source.subsample(COLOUR_TRANSFER.sample_count)
    target_samples = target.subsample(COLOUR_TRANSFER.sample_count)
    tree = build_kdtree(target.embed_with_normals(COLOUR_TRANSFER.normal_scale))
    nearest = tree.query(source_samples.embed_with_normals(COLOUR_TRANSFER.normal_scale), eps=1)[1]
    differences = target.colours[nearest] - source_samples.colours

    def compute_kernel(samples: OrientedPointCloud) -> Array:
        squared_distances = cdist(source.colours, samples.colours, "sqeuclidean").astype(np.float32)
        return np.exp(-squared_distances / (2 * COLOUR_TRANSFER.colour_std**2)) * (samples.areas / samples.areas.sum())

    source_kernel = compute_kernel(source_samples)
    source_densities = source_kernel.sum(axis=1) + 1e-4
    target_densities = compute_kernel(target_samples).sum(axis=1)
    absence = np.clip(1 - COLOUR_TRANSFER.presence_gain * target_densities / source_densities, 0, 1)
    colours = source.colours + (absence / source_densities)[:, None] * (source_kernel @ differences)

    sampled_colours = replace(source, colours=colours).subsample(COLOUR_TRANSFER.sample_count).colours
    source_pattern, target_pattern = (
        values - values.mean(axis=0) for values in (sampled_colours, source_samples.colours + differences)
    )
    norm_product = np.linalg.norm(source_pattern) * np.linalg.norm(target_pattern) + 1e-3 * len(source_pattern)
    correlation = np.vdot(source_pattern, target_pattern) / norm_product
    return colours, float(np.interp(correlation, COLOUR_TRANSFER.correlation_range, (0, 1)))
