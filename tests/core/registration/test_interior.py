"""A target's enclosed surfaces are ignored unless the template has them too."""

import numpy as np
import pytest

from morphwright.core.geometry.join import join_meshes
from morphwright.core.geometry.point_cloud import OrientedPointCloud
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.surface_points import sample_surface
from morphwright.core.registration.interior import remove_unmatched_interior


def sample_spheres(radii):
    unit_sphere = sphere(200)
    mesh = join_meshes([unit_sphere.with_vertices(radius * unit_sphere.vertices) for radius in radii], "spheres")
    return OrientedPointCloud.from_samples(mesh, sample_surface(mesh, 12_000))


@pytest.mark.parametrize(("template_radii", "expected_fraction"), [([1], 0), ([1, 0.45], 1)])
def test_an_enclosed_surface_is_kept_only_near_the_template(template_radii, expected_fraction):
    target = sample_spheres([1, 0.5])
    result = remove_unmatched_interior(target, sample_spheres(template_radii))
    counts, original_counts = (
        np.bincount(np.linalg.norm(cloud.points, axis=1) < 0.7, minlength=2) for cloud in (result, target)
    )
    assert counts / original_counts == pytest.approx([1, expected_fraction], abs=0.05)
