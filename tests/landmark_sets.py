"""Synthetic landmark datasets."""

import numpy as np
from scipy.stats import special_ortho_group


def generate_shapes(specimen_count=12, landmark_count=9, dimensions=2, noise_std=0.05, seed=0):
    """Return (N, P, D) shapes in a common frame: a random mean plus Gaussian noise."""
    rng = np.random.default_rng(seed)
    mean = rng.normal(size=(landmark_count, dimensions))
    return mean + noise_std * rng.normal(size=(specimen_count, landmark_count, dimensions))


def apply_random_similarities(shapes, seed=1):
    """Apply a random rotation, scale and translation to each of the (N, P, D) `shapes`."""
    rng = np.random.default_rng(seed)
    count, _, dimensions = np.shape(shapes)
    rotations = special_ortho_group.rvs(dimensions, count, random_state=seed).reshape(count, dimensions, dimensions)
    scales = rng.uniform(0.5, 3, (count, 1, 1))
    translations = 10 * rng.normal(size=(count, 1, dimensions))
    return shapes @ rotations * scales + translations


def generate_labelled_shapes(
    specimens_per_class=8, landmark_count=9, dimensions=2, noise_std=0.03, class_mean_std=0.15
):
    """Return shapes of three classes in random poses, and their labels."""
    class_means = generate_shapes(3, landmark_count, dimensions, class_mean_std)
    shapes = np.repeat(class_means, specimens_per_class, axis=0)
    shapes += noise_std * np.random.default_rng(5).normal(size=shapes.shape)
    labels = [label for label in ("cat", "dog", "fox") for _ in range(specimens_per_class)]
    return apply_random_similarities(shapes), labels
