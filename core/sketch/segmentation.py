"""Foreground segmentation of a photo by colour histograms, starting from an approximate mask."""

import numpy as np
from scipy import ndimage

from ..arrays import Array
from .drawing import Drawing
from .ink import extract_region_boundary

_BINS_PER_CHANNEL = 24
_ITERATION_COUNT = 3


def segment_foreground(photo: Array, initial_mask: Array, search_radius: int) -> Array:
    """Return the (H, W) foreground mask of an (H, W, 3) `photo`.

    Pixels within about `search_radius` of the boundary of `initial_mask` are classified by colour likelihood.
    """
    definite_foreground = ndimage.minimum_filter(initial_mask, 4 * search_radius + 1)
    eroded_mask = ndimage.minimum_filter(initial_mask, search_radius + 1)
    dilated_mask = ndimage.maximum_filter(initial_mask, 2 * search_radius + 1)
    background_band = ndimage.maximum_filter(dilated_mask, 4 * search_radius + 1) & ~dilated_mask
    channel_bins = np.clip(photo * _BINS_PER_CHANNEL, 0, _BINS_PER_CHANNEL - 1).astype(int)
    bin_indices = channel_bins @ [_BINS_PER_CHANNEL**2, _BINS_PER_CHANNEL, 1]
    foreground_samples = eroded_mask
    background_samples = background_band
    # Where `initial_mask` is too large, the foreground histogram contains background colours. Iterating removes them.
    for _ in range(_ITERATION_COUNT):
        foreground_histogram = _compute_colour_histogram(bin_indices[foreground_samples])
        background_histogram = _compute_colour_histogram(bin_indices[background_samples])
        probabilities = (foreground_histogram / (foreground_histogram + background_histogram))[bin_indices]
        likely_foreground = (ndimage.gaussian_filter(probabilities, 1) > 0.5) & dilated_mask
        filled_foreground = ndimage.binary_fill_holes(likely_foreground | definite_foreground)
        foreground_mask = (filled_foreground & eroded_mask) | likely_foreground
        foreground_samples = foreground_mask & eroded_mask
        background_samples = background_band | (dilated_mask & ~foreground_mask)
    return foreground_mask


def _compute_colour_histogram(bin_indices: Array) -> Array:
    """Return the flat, smoothed and normalised RGB histogram of (N,) `bin_indices`."""
    histogram = np.bincount(bin_indices, minlength=_BINS_PER_CHANNEL**3) / (len(bin_indices) + 1)
    return ndimage.gaussian_filter(histogram.reshape((_BINS_PER_CHANNEL,) * 3), 1).ravel() + 1e-9


def extract_foreground_outline(foreground_mask: Array) -> Drawing:
    """Return the boundary of an (H, W) `foreground_mask`, except where it follows the image border."""
    points, normals = extract_region_boundary(foreground_mask)
    is_interior = ((points > 2) & (points < np.array(foreground_mask.shape[::-1]) - 2)).all(axis=1)
    return Drawing(points[is_interior], normals[is_interior], is_filled=True)
