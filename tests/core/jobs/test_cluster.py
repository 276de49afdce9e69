import asyncio
import logging
import socket
import threading

import numpy as np
import pytest
from cluster import start_dask_cluster
from distributed import Client
from shapes import create_blob

from morphwright.core import BuildSettings, Cancelled, InputError, MorphableModel, build_model, simplify
from morphwright.core.errors import JobError
from morphwright.core.formats.mesh.ply import write_ply
from morphwright.core.geometry.closest import compute_surface_distance
from morphwright.core.geometry.primitives import create_grid_mesh
from morphwright.core.jobs import cluster
from morphwright.core.jobs.cluster import ClusterRunner
from morphwright.core.models.example import Example
from morphwright.core.models.pca_model import compute_pca_model


async def connect_inside_event_loop(address):
    """Return a runner that was created and used as in a Jupyter cell."""
    runner = ClusterRunner(address, timeout=5)
    (mesh,) = runner.map(simplify, {"faces": 50}, [{"mesh": create_blob(0, 200)}], 1)
    assert len(mesh.faces) == 50
    return runner


def test_results_and_errors_are_returned_until_the_scheduler_dies(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("distributed"), "handlers", [caplog.handler])
    shared_arguments = {"a": create_blob(0, 200)}
    tasks = [{"b": create_blob(seed, 200), "sample_count": 3000 // seed} for seed in range(1, 12)]
    with (
        start_dask_cluster(tmp_path, 1) as (address, scheduler, _),
        asyncio.run(connect_inside_event_loop(address)) as runner,
    ):
        actual = list(runner.map(compute_surface_distance, shared_arguments, tasks, len(tasks)))
        assert actual == [compute_surface_distance(**shared_arguments, **arguments) for arguments in tasks]
        invalid_task = {"examples": [Example("single", create_blob(0, 200).vertices)]}
        with pytest.raises(InputError, match=r"single: .*two examples"):
            list(runner.map(compute_pca_model, {"template": create_blob(0, 200)}, [invalid_task], 1))
        results = runner.map(compute_surface_distance, shared_arguments, tasks, len(tasks))
        next(results)
        scheduler.kill()
        with pytest.raises(JobError, match=address):
            list(results)
        with pytest.raises(JobError, match=address):
            list(runner.map(compute_surface_distance, shared_arguments, tasks, len(tasks)))
    assert not caplog.text


@pytest.mark.filterwarnings("error:Sending large graph")
def test_large_meshes_transfer_without_warnings_and_cancellation_releases_tasks(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_WAIT_TIMEOUT_SECONDS", 0.001)  # Shorter than the download.
    grid = create_grid_mesh(500, 500)
    with start_dask_cluster(tmp_path, 1) as (address, _, _), ClusterRunner(address) as runner:
        (actual,) = runner.map(simplify, {"faces": len(grid.faces)}, [{"mesh": grid}], 1)
        np.testing.assert_array_equal(actual.vertices[actual.faces], grid.vertices[grid.faces])

        def cancel_operation(status):
            if status.fraction:
                raise Cancelled

        with pytest.raises(Cancelled) as exception_info:
            list(runner.map(simplify, {"faces": 50}, [{"mesh": create_blob(0, 200)}] * 9, 9, cancel_operation))
        runner._client.nthreads()  # Wait for the client's thread, which releases the futures.
        assert exception_info.traceback and not runner._client.futures


def test_build_survives_a_killed_worker_and_matches_the_local_model(run_executable, tmp_path):
    meshes = [create_blob(seed, 200 + 7 * seed) for seed in range(6)]
    settings = BuildSettings(rounds=0, refine=False)
    with start_dask_cluster(tmp_path, 2) as (address, _, workers), ClusterRunner(address) as runner:
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2)

            def kill_busy_worker(status):
                if status.fraction > 0.1 and workers[0].poll() is None:
                    assert any(client.processing().values())
                    workers[0].kill()
                    workers[0].wait()

            remote_model = build_model(meshes, 0, settings, runner=runner, progress=kill_busy_worker)
        assert workers[0].poll() is not None

        for mesh in meshes[:2]:
            write_ply(tmp_path / f"{mesh.name}.ply", mesh)
        for output, options in (("remote", ("--scheduler", address)), ("local", ())):
            run_executable("warp", "blob0.ply", "blob1.ply", "-o", output, *options, cwd=tmp_path)
            run_executable(
                "build", "blob0.ply", "blob1.ply", "-o", f"{output}.npz", "--no-refine", *options, cwd=tmp_path
            )
    assert len(remote_model.examples) == 6
    np.testing.assert_array_equal(remote_model.modes, build_model(meshes, 0, settings).modes)
    assert (tmp_path / "remote/blob1.ply").read_bytes() == (tmp_path / "local/blob1.ply").read_bytes()
    actual = MorphableModel.load(tmp_path / "remote.npz")
    expected = MorphableModel.load(tmp_path / "local.npz")
    np.testing.assert_array_equal(actual.modes, expected.modes)


def test_address_without_a_scheduler_raises_input_error_and_leaks_no_thread():
    threads = set(threading.enumerate())
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler"):
            ClusterRunner(f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}", timeout=0.3)
    assert set(threading.enumerate()) <= threads
