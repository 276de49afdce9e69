"""Estimation of distant illumination of a Lambertian surface, as second-order spherical harmonics."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array

_REWEIGHTING_ITERATIONS = 3


@dataclass(frozen=True, eq=False)
class Illumination:
    """Distant illumination, as (9, 3) `coefficients` of unnormalised spherical harmonics for red, green and blue."""

    coefficients: Array

    def __call__(self, normals: Array) -> Array:
        """Return the (N, 3) linear RGB shading of a white surface with (N, 3) `normals`."""
        return _evaluate_spherical_harmonics(normals) @ self.coefficients


def _evaluate_spherical_harmonics(normals: Array) -> Array:
    x, y, z = normals.T
    return np.stack([1 + 0 * x, x, y, z, x * y, y * z, z * x, x * x - y * y, 1.5 * z * z - 0.5], axis=1)


def estimate_illumination(normals: Array, albedo: Array, observed_colours: Array) -> Illumination:
    """Fit single-colour illumination under which (N, 3) `albedo` best matches (N, 3) `observed_colours`.

    Iteratively reweighted least squares with Cauchy weights discounts highlights and cast shadows.
    """
    light_colour = (observed_colours.sum(axis=0) + 1e-6) / (albedo.sum(axis=0) + 1e-6)
    design_matrix = _evaluate_spherical_harmonics(normals) * (albedo @ light_colour)[:, None]
    intensities = observed_colours.sum(axis=1)
    weights = np.ones(len(design_matrix))
    ambient_coefficients = np.eye(9)[0]
    for _ in range(_REWEIGHTING_ITERATIONS):
        gram = design_matrix.T @ (design_matrix * weights[:, None])
        # A photo constrains one hemisphere of normals, so regularise towards uniform illumination.
        damping = 1e-3 * gram[0, 0] + 1e-12
        rhs = design_matrix.T @ (weights * intensities) + damping * ambient_coefficients
        coefficients = np.linalg.solve(gram + damping * np.eye(9), rhs)
        errors = np.abs(intensities - design_matrix @ coefficients)
        weights = 1 / (1 + (errors / (3 * np.median(errors) + 1e-6)) ** 2)
    return Illumination(np.outer(coefficients, light_colour))
