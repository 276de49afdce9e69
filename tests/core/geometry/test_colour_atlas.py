import numpy as np
from scipy.ndimage import map_coordinates

from morphwright.core.geometry.colour import to_linear
from morphwright.core.geometry.colour_atlas import build_colour_atlas
from morphwright.core.geometry.mesh import PolygonData


def test_bilinear_filtering_gives_the_colours_of_corners_and_centres():
    polygons = PolygonData.from_polygons(np.array([3, 4, 3, 3, 4]), np.arange(17))
    colours = np.random.default_rng(0).uniform(0.35, 0.65, (17, 3))
    image, uvs = build_colour_atlas(polygons, to_linear(colours))
    for corners in ([0], [6], [16], [0, 1, 2], [3, 4, 5, 6], [10, 11, 12]):
        u, v = uvs[corners].mean(axis=0)
        coordinates = np.array([[1 - v], [u]]) * len(image) - 0.5
        actual = [map_coordinates(image[..., channel], coordinates, order=1)[0] for channel in range(3)]
        np.testing.assert_allclose(actual, colours[corners].mean(axis=0), atol=1e-5)
