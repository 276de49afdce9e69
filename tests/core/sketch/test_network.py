from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from morphwright.core.errors import Cancelled, InputError  # noqa: E402
from morphwright.core.geometry.closest import compute_surface_distance  # noqa: E402
from morphwright.core.geometry.primitives import sphere  # noqa: E402
from morphwright.core.sketch.ink import find_drawing  # noqa: E402
from morphwright.core.sketch.reconstruction.dataset import TrainingSamples, create_training_sample  # noqa: E402
from morphwright.core.sketch.reconstruction.maps import transform_to_network_frame  # noqa: E402
from morphwright.core.sketch.reconstruction.network.layers import Generator  # noqa: E402
from morphwright.core.sketch.reconstruction.network.train import (  # noqa: E402
    compute_map_loss,
    get_checkpoint_path,
    train_network,
)
from morphwright.core.sketch.reconstruction.predict import predict_mesh  # noqa: E402
from morphwright.core.sketch.reconstruction.presets import TRAINING_PRESETS  # noqa: E402

VIEWS = ("front", "side")
torch.set_num_threads(1)


def create_ellipsoid(*radii):
    unit_sphere = sphere(200)
    return transform_to_network_frame(unit_sphere.with_vertices(unit_sphere.vertices * radii), VIEWS)


@pytest.fixture(scope="module")
def samples():
    ellipsoids = [create_ellipsoid(*radii) for radii in np.random.default_rng(0).uniform(0.3, 1, (20, 3))]
    return TrainingSamples.from_batches([create_training_sample(mesh, map_size=16)[0] for mesh in ellipsoids])


def test_tiny_network_learns_to_distinguish_unseen_shapes(samples, tmp_path):
    weights_path = tmp_path / "net.safetensors"
    losses = train_network(samples, weights_path, TRAINING_PRESETS["tiny"])
    assert np.mean(losses[-10:]) < 0.25 * losses[0]
    assert not get_checkpoint_path(weights_path).exists()
    tall_mesh = create_ellipsoid(0.45, 0.5, 0.9)
    wide_mesh = create_ellipsoid(0.9, 0.5, 0.45)
    for expected, other_mesh in ((tall_mesh, wide_mesh), (wide_mesh, tall_mesh)):
        images = create_training_sample(expected, map_size=16)[1]
        drawings = {view: find_drawing(image) for view, image in images.items()}
        actual = predict_mesh(weights_path, drawings, refine=False)
        assert compute_surface_distance(actual, expected, 500) < 0.7 * compute_surface_distance(actual, other_mesh, 500)
    with pytest.raises(InputError, match=r"trained on \(front, side\), got front"):
        predict_mesh(weights_path, {"front": drawings["front"]})


def test_resumed_run_reproduces_an_uninterrupted_run(samples, tmp_path):
    settings = replace(TRAINING_PRESETS["tiny"], step_count=8)
    weights_path = tmp_path / "net.safetensors"
    expected_losses = train_network(samples, tmp_path / "uninterrupted.safetensors", settings)

    def cancel_halfway(status):
        if status.fraction >= 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        train_network(samples, weights_path, settings, progress=cancel_halfway)
    assert not weights_path.exists()
    with pytest.raises(InputError, match="unfinished run"):
        train_network(samples, weights_path, settings)
    with pytest.raises(InputError, match=r"expected the settings.*'steps': 9.* got .*'steps': 8"):
        train_network(samples, weights_path, replace(settings, step_count=9), resume=True)
    assert train_network(samples, weights_path, settings, resume=True) == pytest.approx(expected_losses, rel=1e-5)


def test_loss_is_zero_for_target_maps_and_ignores_the_background(samples):
    target = torch.from_numpy(samples.maps[:2]) / 127
    mask = target[:, :, 4:]
    predicted = torch.cat([target[:, :, :4] + 5 * (1 - mask), 40 * mask - 20], dim=2)
    assert compute_map_loss(predicted, target) < 1e-5
    for channel in range(5):
        signs = 1 - 2 * torch.eye(5)[channel, :, None, None]
        assert compute_map_loss(predicted * signs, target) > 0.05


@pytest.mark.parametrize("map_size", [16, 48, 128])
def test_each_output_view_has_an_independent_branch(map_size):
    network = Generator(("front",), map_size, 2)
    maps = network(torch.rand(2, 1, 2 * map_size, 2 * map_size))
    assert maps.shape == (2, 12, 5, map_size, map_size)
    maps[:, 3].square().sum().backward()
    for layer in (*network.decoder, *network.skips, network.head):
        assert layer.weight.grad.reshape(12, -1).any(dim=1).nonzero().tolist() == [[3]]


def test_pickle_file_is_rejected_as_weights(tmp_path):
    torch.save({"a": torch.zeros(3)}, tmp_path / "net.safetensors")
    with pytest.raises(InputError, match="is not a weights file"):
        predict_mesh(tmp_path / "net.safetensors", {})
