import numpy as np
from scipy.spatial.transform import Rotation
from shapes import create_blob

from morphwright.core.geometry.placement import compute_ground_transforms, find_extreme_points

# The first four points are its support points.
TABLE = np.array([(x * width, y * 2 * width, z) for z, width in ((0, 0.8), (2, 1)) for x in (-1, 1) for y in (-1, 1)])


def create_tilted_copies(points, degrees):
    return [Rotation.from_euler("xy", [angle, angle / 3], degrees=True).apply(points) + angle for angle in degrees]


def test_randomly_tilted_shapes_are_levelled():
    shapes = create_tilted_copies(TABLE, [-7, 0, 3, 9])
    for transform, shape in zip(compute_ground_transforms(shapes), shapes, strict=True):
        np.testing.assert_allclose(transform(shape)[:, 2], TABLE[:, 2], atol=1e-6)


def test_commonly_slanted_round_and_planar_shapes_are_only_translated():
    round_shapes = [find_extreme_points(create_blob(seed, 600).vertices) for seed in range(4)]
    for shapes in (create_tilted_copies(TABLE, [9, 10, 12]), round_shapes, [TABLE[:4] + 1], [TABLE[:2]]):
        for transform, shape in zip(compute_ground_transforms(shapes), shapes, strict=True):
            np.testing.assert_allclose(transform(shape), shape - [0, 0, shape[:, 2].min()], atol=1e-9)
