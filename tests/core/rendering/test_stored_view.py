"""A view file of an earlier release is read completely, also after it is written again."""

from dataclasses import asdict

import numpy as np
import pytest
from stored_models import VERSION_1_DIRECTORY, read_expected_json

from morphwright.core.rendering.view_file import read_view, write_view


@pytest.mark.parametrize("is_resaved", [False, True], ids=["stored", "resaved"])
def test_view_settings_and_projection_are_restored(tmp_path, is_resaved):
    path = VERSION_1_DIRECTORY / "view.json"
    expected = read_expected_json(path)
    view, settings = read_view(path)
    if is_resaved:
        write_view(tmp_path / path.name, view, settings)
        view, settings = read_view(tmp_path / path.name)

    np.testing.assert_equal(asdict(view), expected["view"])
    assert expected["settings"].items() <= asdict(settings).items()
    pixels = view.create_camera(tuple(expected["size"])).project_points(np.array(expected["points"], float))
    np.testing.assert_allclose(pixels, expected["projected"], atol=1e-9)
