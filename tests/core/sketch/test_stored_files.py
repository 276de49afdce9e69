"""Compatibility with a version 1 dataset and weights, written by the released code. Do not regenerate them."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from morphwright.core.sketch.ink import find_drawing
from morphwright.core.sketch.reconstruction.dataset import read_samples, write_samples
from morphwright.core.sketch.reconstruction.predict import predict_mesh
from morphwright.core.sketch.reconstruction.presets import TrainingSettings

STORED_DIRECTORY = Path(__file__).parents[2] / "stored_files" / "version_1" / "sketch"
DATASET_DIRECTORY = STORED_DIRECTORY / "dataset"
EXPECTED = json.loads((STORED_DIRECTORY / "expected.json").read_text(encoding="utf-8"))
# The recorded network outputs contain every fourth pixel.
PIXEL_STRIDE = 4


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def weights_path(torch, tmp_path):
    path = tmp_path / "weights.safetensors"
    path.write_bytes(gzip.decompress((STORED_DIRECTORY / "weights.safetensors.gz").read_bytes()))
    return path


@pytest.fixture
def drawings():
    result = {}
    for view in EXPECTED["views"]:
        with Image.open(DATASET_DIRECTORY / f"00000.{view}.png") as image:
            result[view] = find_drawing(np.asarray(image.convert("L")) / 255)
    return result


def summarise_array(array):
    return {"shape": list(array.shape), "dtype": str(array.dtype), "sum": int(array.sum())}


def read_metadata(path):
    from safetensors import safe_open

    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["morphwright"])


def test_dataset_loads_completely():
    samples = read_samples(DATASET_DIRECTORY)
    assert list(samples.views) == EXPECTED["views"]
    assert summarise_array(samples.line_images) == EXPECTED["pages"]
    assert summarise_array(samples.maps) == EXPECTED["maps"]


def test_samples_are_written_with_the_version_1_keys(tmp_path):
    write_samples(tmp_path / "a.sample.npz", read_samples(DATASET_DIRECTORY))
    with np.load(tmp_path / "a.sample.npz") as actual, np.load(DATASET_DIRECTORY / "00000.sample.npz") as expected:
        assert set(actual) == set(expected)
        assert actual["version"] == expected["version"]


def test_weights_round_trip_with_all_tensors_and_metadata(torch, weights_path, tmp_path):
    from safetensors.torch import load_file

    from morphwright.core.sketch.reconstruction.network.weights import read_weights, write_weights

    generator, _, stored_settings = read_weights(weights_path)
    assert stored_settings == EXPECTED["metadata"]["training"]
    copy_path = tmp_path / "copy.safetensors"
    write_weights(copy_path, generator, TrainingSettings(step_count=300, batch_size=2, width=1, learning_rate=0.01), {})
    assert read_metadata(copy_path) == EXPECTED["metadata"]
    torch.testing.assert_close(load_file(copy_path), load_file(weights_path), rtol=0, atol=0)


def test_weights_predict_the_recorded_maps(torch, weights_path, drawings):
    from morphwright.core.sketch.reconstruction.network.predict import load_network, predict_maps

    # The values were recorded on a CPU.
    network = load_network(weights_path).cpu()
    with torch.inference_mode():
        output = network(torch.from_numpy(read_samples(DATASET_DIRECTORY).line_images[:1]) / 255)[0].numpy()
    maps = predict_maps(network, drawings)
    with np.load(STORED_DIRECTORY / "expected.npz") as expected:
        np.testing.assert_allclose(output[:, :, ::PIXEL_STRIDE, ::PIXEL_STRIDE], expected["network_output"], atol=1e-4)
        for key, actual in {"depth": maps.depth, "normals": maps.normals, "mask": maps.mask}.items():
            np.testing.assert_allclose(actual[:, ::PIXEL_STRIDE, ::PIXEL_STRIDE], expected[key], atol=1e-4)


def test_weights_predict_the_recorded_mesh(weights_path, drawings):
    mesh = predict_mesh(weights_path, drawings, refine=False)
    expected = EXPECTED["mesh"]
    assert len(mesh.vertices) == pytest.approx(expected["vertex_count"], rel=0.05)
    assert mesh.face_areas.sum() == pytest.approx(expected["area"], rel=0.02)
    np.testing.assert_allclose([mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)], expected["bounds"], atol=0.02)
