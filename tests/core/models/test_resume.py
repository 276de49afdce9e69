"""A resumed build equals a new one, and keeps what the user added to the saved model."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from shapes import create_blob

from morphwright import BuildSettings, Controls, InputError, WarpSettings, build_model
from morphwright.core.geometry.primitives import sphere
from morphwright.core.jobs.runners import Runner
from morphwright.core.models import build
from morphwright.core.models.schema import decode_model, encode_model
from morphwright.core.models.slider import NamedSlider
from morphwright.core.models.update import include_example, put_example, remove_example

VERTEX_COUNT = 200
EXAMPLES = [replace(create_blob(seed, VERTEX_COUNT), colours=np.full((VERTEX_COUNT, 3), 0.5)) for seed in range(4)]
REPAINTED = [*EXAMPLES[:3], replace(EXAMPLES[3], colours=np.full((VERTEX_COUNT, 3), 0.9))]
SLIDER = NamedSlider("height", sphere(VERTEX_COUNT).vertices)
PINS = [mesh.vertices[:2] for mesh in EXAMPLES]
CHANGED_ARGUMENTS = {
    "colours": {"examples": REPAINTED},
    "vertices": {"examples": [*EXAMPLES[:3], EXAMPLES[3].with_vertices(EXAMPLES[3].vertices * [1, 1, 1.1])]},
    "faces": {"examples": [*EXAMPLES[:3], replace(EXAMPLES[3], faces=EXAMPLES[3].faces[1:])]},
    "name": {"examples": [*EXAMPLES[:3], replace(EXAMPLES[3], name="renamed")]},
    "order": {"examples": EXAMPLES[::-1]},
    "count": {"examples": EXAMPLES[:3]},
    "pins": {"examples": [replace(mesh, pins=pins) for mesh, pins in zip(EXAMPLES, PINS, strict=True)]},
    "mask": {"controls": Controls(mask=np.zeros(VERTEX_COUNT))},
    "stiffness": {"warp_settings": WarpSettings(stiffness=2)},
    "keep_outliers": {"settings": BuildSettings(keep_outliers=True)},
    "fraction": {"settings": BuildSettings(fraction=0.5)},
}


class RecordingRunner(Runner):
    """A serial runner that counts its tasks."""

    task_count = 0

    def map(self, function, shared_arguments, task_arguments, task_count, progress):
        self.task_count += task_count
        return super().map(function, shared_arguments, task_arguments, task_count, progress)


@cache
def build_saved_model():
    return build_model(EXAMPLES, 0).with_sliders([SLIDER])


@pytest.mark.parametrize("change", CHANGED_ARGUMENTS)
def test_changed_input_is_registered_again_and_sliders_are_kept(change):
    arguments = {"examples": EXAMPLES, **CHANGED_ARGUMENTS[change]}
    runner = RecordingRunner()
    model = build_model(**arguments, runner=runner, resume=build_saved_model())
    assert runner.task_count == len(arguments["examples"])
    assert model.examples[model.base].name == EXAMPLES[0].name
    np.testing.assert_array_equal(model.modes, build_model(**arguments, base=model.base).modes)
    np.testing.assert_array_equal(model.get_slider("height").offsets, SLIDER.offsets)


def test_mode_limit_reuses_the_registrations():
    runner = RecordingRunner()
    model = build_model(EXAMPLES, settings=BuildSettings(modes=2), runner=runner, resume=build_saved_model())
    assert (runner.task_count, len(model.modes), len(model.sliders)) == (0, 2, 1)


def test_keep_outliers_is_obeyed(monkeypatch):
    monkeypatch.setattr(build, "find_outliers", lambda examples, areas: np.arange(len(examples)) == 3)
    excluding_model = build_model(EXAMPLES, 0)
    including_model = build_model(EXAMPLES, settings=BuildSettings(keep_outliers=True), resume=excluding_model)
    assert including_model.included.all()
    assert build_model(EXAMPLES, resume=including_model).included.tolist() == [True, True, True, False]


@pytest.mark.parametrize("examples", [EXAMPLES, REPAINTED])
def test_excluded_example_stays_excluded(examples):
    model = build_model(examples, resume=include_example(build_saved_model(), 1, False))
    assert model.included.tolist() == [True, False, True, True]
    assert len(model.modes) == 2


def test_added_and_removed_examples_are_never_lost():
    saved = remove_example(put_example(build_saved_model(), create_blob(7, VERTEX_COUNT)), 1)
    model = build_model(EXAMPLES, settings=BuildSettings(modes=2), resume=saved)
    assert [example.name for example in model.examples] == ["blob0", "blob2", "blob3", "blob7"]
    with pytest.raises(InputError, match=r"blob7: was added.* blob3 has changed"):
        build_model(REPAINTED, resume=saved)


def test_another_base_is_refused_if_sliders_would_be_lost():
    with pytest.raises(InputError, match=r"blob1: .* slider height"):
        build_model(EXAMPLES, 1, resume=build_saved_model())
    assert build_model(EXAMPLES, 1, resume=replace(build_saved_model(), sliders=())).base == 1


def test_example_that_was_added_to_a_version_2_model_is_never_lost():
    saved = put_example(build_saved_model(), create_blob(7, VERTEX_COUNT))
    tree = encode_model(replace(saved, settings=dict(build_saved_model().settings)))
    with pytest.raises(InputError, match="blob7: was added"):
        build_model(REPAINTED, resume=decode_model({**tree, "version": 2}, "model.npz"))
