"""Conditioning a model on vertex positions, and dragging a vertex."""

import numpy as np
import pytest
from shapes import create_blob_model

from morphwright.core import InputError, MorphableModel
from morphwright.core.geometry.surface_points import sample_surface
from morphwright.core.models.posterior import Drag

MODEL = create_blob_model(12, 200)


def compute_covariance(model):
    """Return the dense (3 V, 3 V) covariance of the vertex coordinates."""
    rows = model.modes.reshape(len(model.modes), -1).astype(float)
    return rows.T @ rows


def test_posterior_equals_the_conditional_of_the_dense_gaussian():
    vertex_indices = np.array([3, 150])
    noise_std = 0.02
    displacements = np.random.default_rng(0).normal(0, 0.05, (2, 3))
    prior = compute_covariance(MODEL)
    observed_rows = (3 * vertex_indices[:, None] + np.arange(3)).ravel()
    observation_covariance = prior[np.ix_(observed_rows, observed_rows)] + noise_std**2 * np.eye(6)
    gain = prior[:, observed_rows] @ np.linalg.inv(observation_covariance)

    posterior = MODEL.posterior(vertex_indices, MODEL.mean.vertices[vertex_indices] + displacements, noise_std)
    mean_offsets = posterior.mean.vertices - MODEL.mean.vertices
    np.testing.assert_allclose(mean_offsets.ravel(), gain @ displacements.ravel(), atol=1e-6)
    np.testing.assert_allclose(compute_covariance(posterior), prior - gain @ prior[observed_rows], atol=1e-7)


def test_samples_of_a_saved_posterior_interpolate_the_observations(tmp_path):
    points = sample_surface(MODEL.mean, 2)
    expected = points.interpolate_positions(MODEL.instance([1, -1, 0.5]))
    MODEL.posterior(points, expected).save(tmp_path / "posterior.npz")
    posterior = MorphableModel.load(tmp_path / "posterior.npz")
    meshes = [posterior.instance(coefficients) for coefficients in posterior.sample(5, seed=0)]
    assert max(np.abs(points.interpolate_positions(mesh) - expected).max() for mesh in meshes) < 1e-3
    assert np.abs(meshes[0].vertices - meshes[1].vertices).max() > 0.05
    assert (np.diff(posterior.variances) <= 0).all()


def test_sequential_conditioning_equals_joint_conditioning():
    positions = MODEL.instance([2, 1]).vertices
    joint = MODEL.posterior([5, 90], positions[[5, 90]], 0.01)
    sequential = MODEL.posterior([5], positions[[5]], 0.01).posterior([90], positions[[90]], 0.01)
    np.testing.assert_allclose(sequential.mean.vertices, joint.mean.vertices, atol=1e-5)


@pytest.mark.parametrize(
    ("vertex_indices", "noise_std", "expected_message"),
    [([200], None, "vertex 200"), ([1, 2], None, "2 handles"), ([1], 0, "noise")],
)
def test_invalid_handles_are_rejected(vertex_indices, noise_std, expected_message):
    with pytest.raises(InputError, match=expected_message):
        MODEL.posterior(vertex_indices, [0, 0, 0], noise_std)


def test_drag_moves_the_last_handle_and_fixes_the_others():
    handles = [190, 60]
    initial_vertices = MODEL.instance([1, -1]).vertices
    target_position = initial_vertices[60] + [0.02, 0.01, -0.02]
    coefficients = Drag(MODEL, handles, [1, -1]).to(target_position)
    vertices = MODEL.instance(coefficients).vertices
    np.testing.assert_allclose(vertices[handles], [initial_vertices[190], target_position], atol=1e-3)

    # The most likely change of the coefficients is the minimum-norm solution.
    jacobian = MODEL.modes[:, handles].reshape(11, 6).T
    expected_change = np.linalg.pinv(jacobian) @ (vertices - initial_vertices)[handles].ravel()
    np.testing.assert_allclose(coefficients - np.pad([1, -1], (0, 9)), expected_change, atol=0.01)


def test_drag_ignores_displacement_along_the_free_direction():
    drag = Drag(MODEL, [60])
    coefficients = drag.to(drag.grabbed + np.array([0.03, 0, 0]), free=[0, 0, 2])
    np.testing.assert_allclose(coefficients, drag.to(drag.grabbed + np.array([0.03, 0, 5]), free=[0, 0, 2]), atol=1e-9)
    assert MODEL.instance(coefficients).vertices[60, 0] - drag.grabbed[0] == pytest.approx(0.03, abs=1e-3)


@pytest.mark.parametrize("mode_count", [1, 2, 11])
def test_drag_to_a_distant_position_stops_at_the_coefficient_limit(mode_count):
    drag = Drag(MODEL.truncate(mode_count), [60])
    assert 2.8 < np.abs(drag.to(drag.grabbed + 50)).max() <= 3.001
