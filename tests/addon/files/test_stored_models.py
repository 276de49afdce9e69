"""Model files of every released format version load completely, and invalid files are rejected."""

import numpy as np
import pytest
from stored_models import (
    BPY_DIRECTORY_NAMES,
    VERSION_1_DIRECTORY,
    assert_fields_equal,
    assert_matches_description,
    create_pyramid_model,
    get_pyramid_path,
    read_expected_arrays,
    read_expected_json,
)

from morphwright.addon.files.models import load_model, save_model
from morphwright.core.errors import InputError
from morphwright.core.models import schema
from morphwright.core.models.update import include_example

SUFFIXES = (".npz", ".blend")
MODEL_FILE_NAMES = (
    "coloured.npz",
    "coloured.blend",
    "textured.npz",
    "textured.blend",
    "named.npz",
    "named.blend",
    "rigged.blend",
    "landmarks.npz",
)
MODEL_FILES = [f"{directory}/{name}" for directory in BPY_DIRECTORY_NAMES for name in MODEL_FILE_NAMES]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
def test_model_of_each_format_version_loads(version, suffix):
    model = load_model(get_pyramid_path(version, suffix))
    assert_fields_equal(model, create_pyramid_model(version))
    instance = model.instance([1], {"height": 3})
    assert instance.vertices[4].tolist() == [0, 0, 5]
    assert instance.colours[4].tolist() == [0.5, 0.5, 0.75]
    assert_fields_equal(instance.layout, model.mean.layout)
    assert model.examples[2].registered[4].tolist() == [0, 0, 6]
    assert len(include_example(model, 0, False).modes) == 1


@pytest.mark.parametrize("relative_path", MODEL_FILES)
def test_version_1_model_has_every_expected_field(relative_path):
    path = VERSION_1_DIRECTORY / relative_path
    assert_matches_description(load_model(path), read_expected_json(path)["model"])


@pytest.mark.parametrize("relative_path", MODEL_FILES)
def test_version_1_model_gives_the_expected_instance_and_scores(relative_path):
    path = VERSION_1_DIRECTORY / relative_path
    arguments = read_expected_json(path)
    expected = read_expected_arrays(path)
    model = load_model(path)
    instance = model.instance(arguments["coefficients"], arguments["named_values"])
    np.testing.assert_allclose(instance.vertices, expected["instance_vertices"], atol=1e-5)
    if "instance_colors" in expected:
        np.testing.assert_allclose(instance.colours, expected["instance_colors"], atol=1e-5)
    else:
        assert instance.colours is None
    np.testing.assert_allclose(model.scores, expected["scores"], atol=1e-5)
    np.testing.assert_allclose(model.examples[-1].registered, expected["last_example_registered"], atol=1e-5)


@pytest.mark.parametrize("output_suffix", SUFFIXES)
@pytest.mark.parametrize("relative_path", MODEL_FILES)
def test_version_1_model_survives_a_save_and_reload(tmp_path, relative_path, output_suffix):
    model = load_model(VERSION_1_DIRECTORY / relative_path)
    output_path = tmp_path / f"model{output_suffix}"
    save_model(output_path, model)
    assert_fields_equal(load_model(output_path), model)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_model_of_a_later_version_is_rejected(tmp_path, monkeypatch, run_expecting_error, suffix):
    path = tmp_path / f"later{suffix}"
    model = create_pyramid_model(schema.VERSION)
    with monkeypatch.context() as patch:
        patch.setattr(schema, "VERSION", 99)
        save_model(path, model)
    message = run_expecting_error("info", path)
    assert f"{path}: " in message
    assert "has model format 99" in message


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".h5", ".json", ".mm"])
def test_truncated_model_is_rejected(tmp_path, run_expecting_error, suffix):
    path = tmp_path / f"truncated{suffix}"
    save_model(path, create_pyramid_model(schema.VERSION))
    contents = path.read_bytes()
    for fraction in (0, 0.3, 0.8):
        path.write_bytes(contents[: int(fraction * len(contents))])
        assert f"{path}: " in run_expecting_error("info", path)


def test_corrupt_array_in_a_model_object_is_rejected(blender):
    from morphwright.addon.scene.models import model_to_object, object_to_model
    from morphwright.addon.scene.sliders import MODEL_PROPERTY

    obj = model_to_object(create_pyramid_model(schema.VERSION))
    arrays = obj.data[MODEL_PROPERTY]["model"][MODEL_PROPERTY]["arrays"]
    arrays["array_0"] = arrays["array_0"][:-1] + b"\x41"
    with pytest.raises(InputError, match="damaged"):
        object_to_model(obj)


def test_npz_of_other_arrays_or_of_pickles_is_rejected(tmp_path, run_expecting_error):
    np.savez(tmp_path / "arrays.npz", vertices=np.eye(3))
    np.savez(tmp_path / "pickle.npz", contents=np.array([{}], object))
    for name in ("arrays.npz", "pickle.npz"):
        assert "not a Morphwright model" in run_expecting_error("info", tmp_path / name)
