"""Run one peer for scripts/benchmark.py: `python peers.py PEER INPUT_DIRECTORY OUTPUT_DIRECTORY`.

It runs under the peer's own interpreter, so it must work on Python 3.11 and import only numpy and the peer.

INPUT_DIRECTORY holds template.npz and a target NN.npz for each pair, with (V, 3) `vertices` and `normals`, (F, 3)
`faces` and (V,) `is_boundary`.
OUTPUT_DIRECTORY receives NN.npz with the template's registered `vertices`, and report.json.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import numpy as np

MeshArrays = dict[str, np.ndarray]
Registration = Callable[[MeshArrays], np.ndarray]


def create_meshmonk_registration(template: MeshArrays) -> Registration:
    """Return a function that runs rigid registration with scaling, then the default non-rigid pyramid."""
    import meshmonk

    def stack_features(mesh: MeshArrays) -> np.ndarray:
        return np.hstack([mesh["vertices"], mesh["normals"]]).astype(np.float32)

    def register_target(target: MeshArrays) -> np.ndarray:
        arguments = {
            "target_features": stack_features(target),
            "floating_faces": template["faces"].astype(np.int32),
            "target_faces": target["faces"].astype(np.int32),
            "target_flags": (~target["is_boundary"]).astype(np.float32),
        }
        rigid_result = meshmonk.rigid_register(
            floating_features=stack_features(template), num_iterations=40, use_scaling=True, **arguments
        )
        result = meshmonk.pyramid_register(floating_features=rigid_result.aligned_features, **arguments)
        return result.aligned_features[:, :3]

    return register_target


def create_pyfmaps_registration(template: MeshArrays) -> Registration:
    """Return a function that fits a 20 x 20 functional map to wave kernel signatures, and refines it by ZoomOut."""
    from pyFM.functional import FunctionalMapping
    from pyFM.mesh import TriMesh

    # `preprocess` reuses a spectrum that has at least `k_process` eigenvalues. The descriptors need 128.
    eigenvalue_count = 128
    template_mesh = TriMesh(template["vertices"], template["faces"], normalize=True).process(eigenvalue_count)

    def register_target(target: MeshArrays) -> np.ndarray:
        # The pointwise map goes from the second mesh to the first.
        mapping = FunctionalMapping(TriMesh(target["vertices"], target["faces"], normalize=True), template_mesh)
        mapping.preprocess(descr_type="WKS", subsample_step=5, k_process=eigenvalue_count)
        mapping.fit(K=(20, 20), w_orient=1)
        return target["vertices"][mapping.get_p2p(mapping.zoomout_refine(nit=10, step=5))]

    return register_target


# Each peer's module, which is imported before the timer starts, and its registration factory.
PEERS = {
    "meshmonk": ("meshmonk", create_meshmonk_registration),
    "pyfmaps": ("pyFM.functional", create_pyfmaps_registration),
}


def run_peer(peer: str, input_directory: Path, output_directory: Path) -> None:
    """Register every target. The reported seconds exclude imports, .npz transfer and the pairs that raise."""
    module_name, create_registration = PEERS[peer]
    import_module(module_name)
    template = dict(np.load(input_directory / "template.npz"))
    register_target = None
    seconds = 0.0
    errors = {}
    for path in sorted(input_directory.glob("[0-9][0-9].npz")):
        target = dict(np.load(path))
        try:
            start_time = time.perf_counter()
            if register_target is None:
                register_target = create_registration(template)
                seconds += time.perf_counter() - start_time
                start_time = time.perf_counter()
            vertices = register_target(target)
            if not np.isfinite(vertices).all():
                raise ValueError("the result has non-finite coordinates")
        except Exception as error:
            errors[path.stem] = f"{type(error).__name__}: {error}"
        else:
            seconds += time.perf_counter() - start_time
            np.savez(output_directory / path.name, vertices=vertices)
    peak_kilobytes = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    report = {"seconds": seconds, "peak_megabytes": peak_kilobytes / 1024, "errors": errors}
    (output_directory / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    run_peer(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
