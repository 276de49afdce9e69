"""What a target has in addition to the template does not make a fit poor."""

import numpy as np
import perturbations
import pytest
from shapes import create_blob

from morphwright import read_mesh
from morphwright.core import Mesh, warp


def test_a_bust_with_shoulders_is_no_poor_fit(dataset_directory):
    pytest.importorskip("bpy")
    template = read_mesh(dataset_directory / "artist/head/generic_neutral_mesh.obj")
    fit = warp(template, read_mesh(dataset_directory / "artist/head-scan/scan.glb")).fit
    assert fit.method == "surface"
    assert not fit.faults


def test_what_lies_beyond_the_template_is_no_poor_fit():
    blob = create_blob(0, 3000)
    template = perturbations.remove_vertices(blob, blob.vertices[:, 2] < np.quantile(blob.vertices[:, 2], 0.25))
    target = create_blob(0, 2500)
    assert not warp(template, Mesh(target.vertices, target.faces)).fit.faults
