"""The public functions reject an invalid argument with an `InputError` that names it."""

import inspect
from typing import Any

import numpy as np
import pytest
from shapes import create_blob, create_blob_model

import morphwright as mw

MESHES = [create_blob(seed, 60) for seed in range(2)]
MODEL = create_blob_model(3, 60)
POINTS = np.array([[0, 0], [1, 0], [0, 1], [1, 1.5]])
INVALID_CALLS = {
    "up: expected X, Y or Z, got 'q'": lambda: mw.build_model(MESHES, up="q"),
    "base: .* got 99": lambda: mw.build_model(MESHES, base=99),
    "base: expected an integer or None": lambda: mw.build_model(MESHES, base="a.ply"),
    r"examples: .*Mesh.* got \['a.ply', ...\]": lambda: mw.build_model(["a.ply", "b.ply"]),
    "settings: expected BuildSettings, got WarpSettings": lambda: mw.build_model(MESHES, 0, mw.WarpSettings()),
    "rounds: expected an integer": lambda: mw.BuildSettings(rounds=1.5),
    "stiffness: expected a number": lambda: mw.WarpSettings(stiffness="2"),
    "target: expected Mesh": lambda: mw.warp(MESHES[0], "b.ply"),
    "progress: expected a function": lambda: mw.warp(*MESHES, progress=True),
    "controls.mask: .* got 255": lambda: mw.Controls(mask=np.full(60, 255)),
    "index: .* got 3": lambda: mw.remove_example(MODEL, 3),
    "index: .* got 4": lambda: mw.put_example(MODEL, MESHES[0], 4),
    "index: .* got 5": lambda: MODEL.example(5),
    "blob0: is the base": lambda: mw.remove_example(MODEL, -3),
    "paths: expected a list": lambda: mw.MeshFiles("scans"),
    "paths: is an empty list": lambda: mw.landmarks.read_landmarks([]),
    "jobs: expected at least 1": lambda: mw.local_runner(0),
    "count: expected at least 0": lambda: MODEL.sample(-1),
    "variance: expected 0 to 1": lambda: MODEL.truncate(variance=95),
    "coefficients: expected numbers": lambda: MODEL.instance({"height": 1}),
    "coefficients: has shape": lambda: MODEL.log_likelihood(np.zeros(9)),
    "vertex 0.5": lambda: MODEL.posterior([0.5], [[0, 0, 0]]),
    "handles: expected at least one": lambda: mw.Drag(MODEL, []),
    "source: has shape": lambda: mw.landmarks.fit_spline(POINTS.T, POINTS.T),
    "target: has rows of different lengths": lambda: mw.landmarks.fit_spline(POINTS, [[0, 0], [1]]),
    "weights: has shape": lambda: mw.sliders.region_sliders(MODEL, "nose", np.ones(3)),
}


@pytest.mark.parametrize("expected_message", INVALID_CALLS)
def test_invalid_argument_is_named(expected_message):
    with pytest.raises(mw.InputError, match=expected_message):
        INVALID_CALLS[expected_message]()


def test_lists_and_numpy_scalars_are_accepted():
    np.testing.assert_array_equal(mw.landmarks.bending_matrix(POINTS.tolist()), mw.landmarks.bending_matrix(POINTS))
    assert mw.build_model(tuple(MESHES), np.int64(-1)).base == 1
    assert MODEL.sample(np.int32(2)).shape == (2, 2)


def list_public_functions() -> list[Any]:
    values = (getattr(module, name) for module in (mw, mw.landmarks, mw.sketch, mw.sliders) for name in module.__all__)
    return [value for value in values if inspect.isfunction(value) and inspect.signature(value).parameters]


@pytest.mark.parametrize("function", list_public_functions(), ids=lambda function: function.__name__)
def test_every_public_function_checks_its_argument_types(function):
    parameters = inspect.signature(function).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    with pytest.raises(mw.InputError, match=f"^{names[0]}: expected"):
        function(**dict.fromkeys(names, object()))
