import numpy as np
import perturbations
import pytest
from boxes import create_wedge

from morphwright.core.geometry.clean import clean_mesh


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
@pytest.mark.parametrize(("noise_std", "component_count"), [(1e-7, 1), (1e-2, 20)])
def test_seams_are_welded_within_the_rounding_tolerance(scale, noise_std, component_count):
    rng = np.random.default_rng(0)
    soup = perturbations.make_triangle_soup(create_wedge(1, 2, 1), rng)
    cleaned = clean_mesh(soup.with_vertices(scale * rng.normal(soup.vertices, noise_std)))
    assert cleaned.component_labels.max() + 1 == component_count
