"""Conversion between the linear RGB of meshes and the sRGB of files and displays. Both range from 0 to 1."""

import numpy as np

from ..arrays import Array


def to_srgb(linear: Array) -> Array:
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def to_linear(srgb: Array) -> Array:
    srgb = np.clip(srgb, 0, 1)
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def to_uint8(values: Array) -> Array:
    """Quantise `values` from 0 to 1 to the nearest of 256 levels."""
    return np.rint(np.clip(values, 0, 1) * 255).astype(np.uint8)
