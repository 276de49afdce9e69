"""Colour queries on a target, whose materials and textures may be finer than its vertices."""

import numpy as np

from ...arrays import Array, compute_norms
from ...baking.sampling import ShaderSampler
from ...geometry.closest import SurfaceIndex
from ...geometry.colour import to_srgb
from ...geometry.mesh import Mesh

# Textures are box-filtered to about twice this size, which is still finer than the samples.
_TEXTURE_SIZE = 256


class ColourLookup:
    """The sRGB colours of a mesh's materials and textures, by closest point."""

    def __init__(self, mesh: Mesh) -> None:
        self.index = SurfaceIndex(mesh)
        self._sampler = ShaderSampler(mesh, _TEXTURE_SIZE)

    def sample_colours(self, points: Array) -> tuple[Array, Array]:
        """Return the (N, 3) colours that are closest to (N, 3) `points`, and the (N,) distances to them."""
        closest_points, distances = self.index.find_closest_points(points, 3)
        return to_srgb(self._sampler.sample_channels(closest_points, ["colour"])["colour"]), distances

    def locate_borders(self, end_points: Array, end_colours: Array) -> Array:
        """Bisect the segments with (2, C, 3) ends. Return the (C,) fractions at which their colours change."""
        starts, ends = end_points
        fractions = np.full(len(starts), 0.5)
        for step in (0.25, 0.125):
            colours = self.sample_colours(starts + fractions[:, None] * (ends - starts))[0]
            start_differences, end_differences = compute_norms(end_colours - colours)
            fractions += np.where(start_differences < end_differences, step, -step)
        return fractions
