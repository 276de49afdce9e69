import os
import time
from types import SimpleNamespace

import numpy as np
import pytest
from shapes import create_blob

from morphwright.core.errors import Cancelled, InputError, JobError, MorphwrightError
from morphwright.core.geometry.closest import compute_surface_distance
from morphwright.core.geometry.primitives import sphere
from morphwright.core.jobs import resources, runners
from morphwright.core.jobs.process import Worker
from morphwright.core.jobs.protocol import SerialisedError
from morphwright.core.jobs.runners import local_runner
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model
from morphwright.core.registration.pipeline import register_target
from morphwright.core.registration.template import Template
from morphwright.core.threads import use_threads


def wait_for_result(worker):
    while not worker.is_done():
        time.sleep(0.01)
    try:
        return worker.get_result()
    finally:
        worker.close()


def test_process_runner_matches_serial_results_in_order():
    tasks = [{"b": create_blob(seed, 200), "sample_count": 3000 // seed**3} for seed in range(1, 6)]
    with local_runner(2) as runner:
        actual = list(runner.map(compute_surface_distance, {"a": create_blob(0, 200)}, tasks, 5))
    assert actual == [compute_surface_distance(create_blob(0, 200), **arguments) for arguments in tasks]


def test_worker_reloads_a_changed_shared_argument():
    tasks = [{"b": create_blob(seed, 200), "sample_count": 100} for seed in (1, 2)]
    with local_runner(2) as runner:
        for seed in (0, 0, 3):
            actual = list(runner.map(compute_surface_distance, {"a": create_blob(seed, 200)}, tasks, 2))
            assert actual == [compute_surface_distance(create_blob(seed, 200), **arguments) for arguments in tasks]


def test_dataclasses_round_trip_through_a_worker():
    examples = [Example(str(seed), create_blob(seed, 200).vertices) for seed in range(3)]
    worker = Worker()
    worker.start_call(compute_pca_model, template=create_blob(0, 200), examples=examples)
    expected = compute_pca_model(create_blob(0, 200), examples)
    np.testing.assert_array_equal(wait_for_result(worker).modes, expected.modes)


def test_input_error_keeps_its_class_and_message():
    worker = Worker()
    worker.start_call(
        compute_pca_model, template=create_blob(0, 200), examples=[Example("single", create_blob(0, 200).vertices)]
    )
    with pytest.raises(InputError, match=r"single: .*two examples"):
        wait_for_result(worker)


@pytest.mark.parametrize("error_class", [MorphwrightError, InputError, JobError, Cancelled])
def test_serialised_error_is_restored_as_its_nearest_core_class(error_class):
    class DerivedError(error_class):
        pass

    for error in (error_class("a.ply: cause"), DerivedError("a.ply: cause")):
        actual = SerialisedError.from_error(error).to_error()
        assert type(actual) is error_class
        assert str(actual) == "a.ply: cause"


def test_killed_worker_raises_job_error():
    worker = Worker()
    worker.start_call(sphere, count=1_000_000)
    worker._process.kill()
    with pytest.raises(JobError, match="died"):
        wait_for_result(worker)


def test_worker_exits_when_its_parent_closes_the_pipe():
    worker = Worker()
    worker.start_call(sphere, count=10)
    worker._process.stdin.close()
    assert worker._process.wait(60) == 0


@pytest.fixture
def started_workers(monkeypatch):
    """The workers that a runner starts on a machine with three cores."""
    workers = []
    monkeypatch.setattr(os, "process_cpu_count", lambda: 3)
    monkeypatch.setattr(runners, "Worker", lambda: workers.append(Worker()) or workers[-1])
    return workers


def test_automatic_runner_starts_no_worker_for_a_small_job(started_workers):
    tasks = [{"b": create_blob(seed, 200), "sample_count": 10} for seed in (1, 2, 3)]
    with local_runner(None) as runner:
        actual = list(runner.map(compute_surface_distance, {"a": create_blob(0, 200)}, tasks, 3))
    assert actual == [compute_surface_distance(create_blob(0, 200), **arguments) for arguments in tasks]
    assert not started_workers


def test_automatic_runner_moves_a_long_job_to_workers_with_the_same_results(started_workers, monkeypatch):
    monkeypatch.setattr(runners, "_MIN_PARALLEL_SECONDS", 0.02)
    template = Template(create_blob(0, 200))
    tasks = [{"target": create_blob(seed, 150)} for seed in (1, 2)]
    with local_runner(None) as runner:
        actual = list(runner.map(register_target, {"template": template}, iter(tasks), 2))
    assert len(started_workers) == 2
    with use_threads(3):
        for result, arguments in zip(actual, tasks, strict=True):
            np.testing.assert_array_equal(result.mesh.vertices, register_target(template, **arguments).mesh.vertices)


@pytest.mark.parametrize(("available_gigabytes", "expected"), [(100, 32), (5, 3), (0.5, 0)])
def test_workers_fit_in_the_available_memory(monkeypatch, tmp_path, available_gigabytes, expected):
    limit_path = tmp_path / "memory.max"
    limit_path.write_text(f"{int(available_gigabytes * 1e9)}\n")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 32)
    monkeypatch.setattr(resources, "_CONTAINER_LIMIT_PATH", limit_path)
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: SimpleNamespace(available=10**12))
    assert resources.count_affordable_workers({"points": np.zeros((1_200_000, 3))}) == expected
