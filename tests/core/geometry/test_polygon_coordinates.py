import numpy as np
import pytest

from morphwright.core.geometry.polygon_coordinates import compute_corner_weights, compute_polygon_corners


@pytest.mark.parametrize("corner_count", [2, 3, 4, 5, 12])
def test_weights_are_convex_and_give_the_closest_point(corner_count):
    corners = np.array(compute_polygon_corners(corner_count))
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (100, 2)) @ [1, 1j]
    for point in (*points, *corners, 0j, corners[:2].mean()):
        weights = np.array(compute_corner_weights(complex(point), corner_count))
        assert weights.min() >= 0
        assert weights.sum() == pytest.approx(1)
        # The projection onto a convex set makes an obtuse angle with every point of that set.
        projection = weights @ corners
        assert ((point - projection) * (corners - projection).conj()).real.max() < 1e-5
