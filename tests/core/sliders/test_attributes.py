from dataclasses import replace

import numpy as np
import pytest
from shapes import create_blob_model
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from morphwright.core import InputError, Mesh, MorphableModel
from morphwright.core.geometry.primitives import create_grid_mesh, sphere
from morphwright.core.sliders.attributes import RIDGE_PENALTIES, attribute_sliders, predict_leave_one_out
from morphwright.core.sliders.measures import compute_surface_area, parse_measure, volume
from morphwright.core.sliders.regions import compute_region_distances, region_sliders, region_weights

MODEL = create_blob_model(24, 400)
WEIGHTS = {"age": np.array([10, 3, 0]), "mass": np.array([4, 0, -2])}
ATTRIBUTES = {name: 50 + MODEL.scores[:, :3] @ weights for name, weights in WEIGHTS.items()}


def compute_true_attributes(mesh):
    return [50 + MODEL.coefficients(mesh)[:3] @ weights for weights in WEIGHTS.values()]


def test_slider_uses_attribute_units_and_keeps_correlated_attribute_fixed(tmp_path):
    assert np.corrcoef(*ATTRIBUTES.values())[0, 1] > 0.8
    MODEL.with_sliders(attribute_sliders(MODEL, ATTRIBUTES)).save(tmp_path / "model.npz")
    model = MorphableModel.load(tmp_path / "model.npz")
    np.testing.assert_allclose(compute_true_attributes(model.instance(named={"age": 62})), [62, 50], atol=1e-3)


def test_missing_values_do_not_bias_slider():
    ages = np.where(ATTRIBUTES["age"] > 55, np.nan, ATTRIBUTES["age"])
    model = MODEL.with_sliders(attribute_sliders(MODEL, {"age": ages}))
    assert compute_true_attributes(model.instance(named={"age": 40}))[0] == pytest.approx(40, abs=0.5)


@pytest.mark.parametrize("model", [MODEL, replace(MODEL, examples=())], ids=["examples", "no examples"])
def test_measurement_sliders_match_measurements_of_instance(model):
    measures = {name: parse_measure(name, model.mean) for name in ("X", "volume", "0,399")}
    model = model.with_sliders(attribute_sliders(model, measures=measures))
    for varied_slider in model.sliders:
        mesh = model.instance(named={varied_slider.name: varied_slider.mean + varied_slider.std})
        actual = [slider.standardise_value(measures[slider.name](mesh)) for slider in model.sliders]
        np.testing.assert_allclose(actual, [slider is varied_slider for slider in model.sliders], atol=0.25)


def test_area_and_volume_of_unit_sphere():
    mesh = sphere(3000)
    assert compute_surface_area(mesh) == pytest.approx(4 * np.pi, rel=0.01)
    assert volume(mesh) == pytest.approx(4 * np.pi / 3, rel=0.01)


def test_leave_one_out_matches_scikit_learn_nested_cross_validation():
    rng = np.random.default_rng(0)
    shapes = rng.standard_normal((15, 9)) / np.arange(1, 10)
    targets = shapes @ rng.standard_normal(9) + 0.3 * rng.standard_normal(15)
    ridge = RidgeCV(RIDGE_PENALTIES * ((shapes - shapes.mean(axis=0)) ** 2).sum())
    expected = cross_val_predict(ridge, shapes, targets, cv=LeaveOneOut())
    np.testing.assert_allclose(predict_leave_one_out(shapes, targets[:, None])[:, 0], expected, atol=1e-6)


def test_validation_summary_distinguishes_signal_from_noise():
    attributes = {
        "age": ATTRIBUTES["age"],
        "noise": np.random.default_rng(0).random(24),
        "group": np.where(MODEL.scores[:, 1] > 0.2, "tall", "short"),
    }
    age, noise, group = attribute_sliders(MODEL, attributes)
    assert "R2 1.00" in age.validation_summary
    assert "R2 -" in noise.validation_summary
    assert group.name == "group: tall"
    assert int(group.validation_summary.split()[1]) >= 18


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({**ATTRIBUTES, "months": 12 * ATTRIBUTES["age"]}, "age, months: are linearly dependent"),
        ({"legs": [4] * 24}, "legs: is the same"),
        ({"note": [f"n{index}" for index in range(24)]}, "note: is text"),
        ({"age": [1, 2]}, "age: has 2 values"),
        ({"age": [1, 2] + [np.nan] * 22}, "age: expected at least 3"),
    ],
)
def test_error_names_invalid_attributes(attributes, message):
    with pytest.raises(InputError, match=message):
        attribute_sliders(MODEL, attributes)


def test_region_slider_displaces_only_its_region():
    weights = region_weights(MODEL.mean, [200], 0.4, 0.5)
    sliders = region_sliders(MODEL, "bump", weights, 2)
    outside_mask = np.linalg.norm(MODEL.mean.vertices - MODEL.mean.vertices[200], axis=1) > 0.9
    assert [slider.name for slider in sliders] == ["bump 1", "bump 2"]
    assert not sliders[0].offsets[outside_mask].any()
    assert np.abs(sliders[0].offsets[weights == 1]).max() > 0.01


def test_region_of_all_vertices_reproduces_modes():
    np.testing.assert_allclose(region_sliders(MODEL, "all", np.ones(400))[1].offsets, MODEL.modes[1], atol=1e-5)


def test_region_falloff_has_bounded_second_derivative():
    profile = region_weights(create_grid_mesh(81, 81), [40 * 81 + 40], 5, 30).reshape(81, 81)[40]
    assert (profile[40], profile[0]) == (1, 0)
    assert np.abs(np.diff(profile, 2)).max() < 6 / 30**2


def test_region_distance_follows_folded_surface_and_crosses_seams():
    strip = create_grid_mesh(40, 2)
    x = strip.vertices[:, 0]
    folded = strip.with_vertices(np.stack([np.abs(x - 19.5), strip.vertices[:, 1], 0.5 * (x > 19.5)], axis=1))
    assert compute_region_distances(folded, [0])[-2] > 25
    triangle_soup = Mesh(strip.vertices[strip.faces].reshape(-1, 3), np.arange(strip.faces.size).reshape(-1, 3))
    expected = compute_region_distances(strip, [0])[strip.faces.ravel()]
    np.testing.assert_allclose(compute_region_distances(triangle_soup, [0]), expected, atol=1e-9)
