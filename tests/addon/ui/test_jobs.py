"""Jobs driven step by step, as by the window's timer, with a real worker process."""

import os
import time
from types import SimpleNamespace

import numpy as np
import pytest
from scenes import create_quad_blob, list_datablock_names, select_objects

from morphwright.core.errors import InputError, JobError

pytest.importorskip("bpy")
from morphwright.addon.ui.build.build import MORPHWRIGHT_OT_build
from morphwright.addon.ui.common.jobs import Job
from morphwright.addon.ui.tools import MORPHWRIGHT_OT_morph_to


@pytest.fixture
def start_job(addon):
    """A function that starts an operator's job on two selected shapes, and returns it at its first progress report."""
    select_objects(addon, *(create_quad_blob(addon, seed, 28 + 2 * seed, (5 * seed, 0, 0)) for seed in range(2)))
    addon.context.scene.morphwright.jobs = 1
    jobs = []

    def start_operator_job(operator_class):
        # Blender instantiates an operator only during a call, so the steps run on a stub with the same methods.
        addon_classes = (cls for cls in reversed(operator_class.__mro__) if cls.__module__.startswith("morphwright"))
        methods = {name: value for cls in addon_classes for name, value in vars(cls).items() if callable(value)}
        operator = type("OperatorStub", (SimpleNamespace,), methods)(report=print, own_size=False)
        job = Job(operator_class.bl_label, operator.iterate_steps(addon.context))
        jobs.append(job)
        while not job.status.fraction:
            assert not job.advance_step()
            time.sleep(0.01)
        return job

    yield start_operator_job
    for job in jobs:
        job.close()


def run_to_completion(job):
    while not job.advance_step():
        time.sleep(0.01)


def test_cancellation_terminates_the_worker_and_leaves_the_scene_unchanged(addon, start_job):
    initial_datablocks = list_datablock_names(addon)
    job = start_job(MORPHWRIGHT_OT_build)
    process = job._worker._process
    job.close()
    assert process.poll() is not None and not os.path.lexists(process.args[-1])
    assert list_datablock_names(addon) == initial_datablocks and not addon.context.scene.morphwright.examples


def test_a_killed_worker_raises_job_error(addon, start_job):
    initial_datablocks = list_datablock_names(addon)
    job = start_job(MORPHWRIGHT_OT_build)
    job._worker._process.kill()
    with pytest.raises(JobError, match=r"worker process died .* out of memory"):
        run_to_completion(job)
    assert list_datablock_names(addon) == initial_datablocks


def test_build_completes_after_its_examples_are_deleted(addon, start_job):
    job = start_job(MORPHWRIGHT_OT_build)
    addon.data.batch_remove(list(addon.data.objects))
    run_to_completion(job)
    assert addon.data.objects["Model"].data.shape_keys.key_blocks.keys() == ["Basis", "Mode 1", "blob0", "blob1"]


def test_a_deleted_object_is_not_confused_with_a_new_one_of_the_same_name(addon, start_job):
    job = start_job(MORPHWRIGHT_OT_morph_to)
    addon.data.objects.remove(addon.data.objects["blob1"])
    replacement = create_quad_blob(addon, 1, 30)
    with pytest.raises(InputError, match="blob1: was deleted"):
        run_to_completion(job)
    assert not replacement.data.shape_keys


def test_a_mesh_edited_during_the_job_is_rejected(addon, start_job):
    job = start_job(MORPHWRIGHT_OT_morph_to)
    data = addon.data.objects["blob1"].data
    data.transform(np.diag([3, 1, 1, 1]).tolist())
    with pytest.raises(InputError, match="blob1: was edited"):
        run_to_completion(job)
    assert not data.shape_keys


def test_a_result_is_deferred_until_edit_mode_ends(addon, start_job):
    job = start_job(MORPHWRIGHT_OT_morph_to)
    addon.ops.object.mode_set(mode="EDIT")
    while "go back to Object Mode" not in job.status_text:
        assert not job.advance_step()
        time.sleep(0.01)
    addon.ops.object.mode_set(mode="OBJECT")
    run_to_completion(job)
    assert addon.data.objects["blob1"].data.shape_keys.key_blocks.keys() == ["Basis", "blob0"]
