"""Watershed segmentation of coloured surface samples."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from ...arrays import Array, compute_norms, segment_sum
from ...geometry.topology import label_components
from .parameters import SEGMENTATION


def segment_colours(colours: Array, edges: Array) -> Array:
    """Return (N,) region labels, from 0, of the samples with (N, 3) `colours` and (E, 2) undirected `edges`.

    Connected uniform samples seed the regions, which grow along the paths of least colour change. So a blurred border
    lies at the middle colour, and a slow gradient is one region.
    """
    sample_count = len(colours)
    differences = compute_norms(colours[edges[:, 0]] - colours[edges[:, 1]])
    gradients = np.zeros(sample_count)
    np.maximum.at(gradients, edges.ravel(), np.repeat(differences, 2))
    is_uniform = gradients < max(SEGMENTATION.max_uniform_difference, SEGMENTATION.noise_factor * np.median(gradients))
    labels = label_components(edges[is_uniform[edges].all(axis=1)], sample_count)
    # Where the gradient is near the threshold, a few samples are uniform by chance.
    is_large = np.bincount(labels)[labels] >= SEGMENTATION.min_seed_size
    is_uniform &= is_large | (gradients < SEGMENTATION.max_flat_difference)

    is_open = ~is_uniform[edges].all(axis=1)
    graph = sparse.csr_array((differences[is_open] + 1e-3, tuple(edges[is_open].T)), (sample_count, sample_count))
    seeds = dijkstra(graph, False, np.flatnonzero(is_uniform), return_predecessors=True, min_only=True)[2]
    labels = np.where(seeds < 0, labels, labels[np.maximum(seeds, 0)])
    seed_colours = compute_region_colours(labels, colours, is_uniform + 1e-3)[labels]
    is_outlier = compute_norms(colours - seed_colours) > SEGMENTATION.min_spot_difference
    # One region may have had several seeds.
    is_same = compute_norms(seed_colours[edges[:, 0]] - seed_colours[edges[:, 1]]) < SEGMENTATION.max_uniform_difference
    labels = label_components(labels[edges[is_same & ~is_outlier[edges].any(axis=1)]], sample_count)[labels]
    return np.unique(_separate_spots(labels, is_outlier, edges), return_inverse=True)[1]


def compute_region_colours(labels: Array, colours: Array, weights: Array) -> Array:
    """Return the (R, 3) means of the (N, 3) `colours`, with (N,) `weights`, for each of the (N,) `labels`."""
    totals = np.bincount(labels, weights) + 1e-15
    return segment_sum(labels, colours * weights[:, None], len(totals)) / totals[:, None]


def _separate_spots(labels: Array, is_outlier: Array, edges: Array) -> Array:
    """Give a new label to each group of outliers inside one region: a spot too small or too soft for a seed.

    A group between two regions is their blurred border.
    """
    groups = label_components(edges[is_outlier[edges].all(axis=1)], len(labels))
    is_border_group = np.zeros(len(labels), bool)
    is_border_group[groups[edges[labels[edges[:, 0]] != labels[edges[:, 1]]]]] = True
    return np.where(is_outlier & ~is_border_group[groups], len(labels) + groups, labels)
