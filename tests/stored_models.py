"""The models in `stored_files`, and a comparison of every field of a model with a stored description of it."""

import dataclasses
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from morphwright.core.geometry.mesh import Mesh, Part, PolygonData
from morphwright.core.geometry.provenance import CoordinateFrame
from morphwright.core.geometry.similarity import Similarity
from morphwright.core.models.example import Example
from morphwright.core.models.floor import Floor
from morphwright.core.models.model import MorphableModel, TextureLayout
from morphwright.core.models.slider import NamedSlider
from morphwright.core.registration.result import Fit, RegistrationMethod

STORED_FILES_DIRECTORY = Path(__file__).parent / "stored_files"
VERSION_1_DIRECTORY = STORED_FILES_DIRECTORY / "version_1"
# One for each Blender version that wrote the files of version 1.
BPY_DIRECTORY_NAMES = ("bpy_4_5", "bpy_5_2")

# Stored key -> field name, where they differ. This is independent of `schema.STORED_KEYS`, which it tests.
_RENAMED_FIELDS = {
    MorphableModel: {"sized": "includes_scale"},
    PolygonData: {"sizes": "corner_counts", "corners": "corner_vertices"},
    Fit: {"corrections": "notes", "likeness": "residual_statistics"},
    NamedSlider: {"centre": "mean", "spread": "std", "predicted": "validation_summary"},
}
# The fields that the descriptions of version 1 do not have.
_FIELDS_AFTER_VERSION_1 = {
    Fit: {"method", "ambiguity", "distortion", "alternative_pin", "doubtful_region"},
    MorphableModel: {"texture_layout", "inherited_textures", "floor"},
    Mesh: {"frame", "source", "shaders", "texture_blend", "skeleton", "source_objects"},
    PolygonData: {"parts"},
    Example: {"frame", "textures", "posed_match", "doubtful"},
}


def get_pyramid_path(version, suffix):
    return STORED_FILES_DIRECTORY / f"version_{version}" / f"pyramid{suffix}"


def create_pyramid_model(version):
    """Return the model of `get_pyramid_path(version, ...)`: a grey pyramid whose apex rises and becomes blue."""
    vertices = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0], [0, 0, 2.0]])
    offsets = np.outer([0, 0, 0, 0, 1], [0, 0, 1]).astype(np.float32)
    colours = np.full((5, 3), 0.5)
    corner_vertices = np.array([3, 2, 1, 0, 0, 1, 4, 1, 2, 4, 2, 3, 4, 3, 0, 4])
    layout = dataclasses.replace(
        PolygonData.from_polygons(np.array([4, 3, 3, 3, 3]), corner_vertices),
        corner_data={"UVMap": vertices[corner_vertices, :2] / 2 + 0.5},
        materials=("Stone",),
    )
    # The migration from version 1 infers SURFACE for all three, so the other methods can only come from the file.
    methods = [RegistrationMethod.IMAGE, RegistrationMethod.IDENTITY, RegistrationMethod.SURFACE]
    if version == 1:
        methods = [RegistrationMethod.SURFACE] * 3
    examples = tuple(
        Example(
            name,
            vertices + coefficient * offsets,
            colours + coefficient * offsets / 4,
            pose=Similarity(scale=2),
            fit=Fit(0.001, 0.9, notes=("mirrored",), method=method),
            distances=np.zeros(5),
        )
        for name, coefficient, method in zip(("low.ply", "middle.ply", "高い.ply"), (-1, 0, 1), methods, strict=True)
    )
    model = MorphableModel(
        mean=Mesh(vertices, layout.faces, colours, "pyramid", layout),
        modes=offsets[None],
        variances=np.array([0.2]),
        total_variance=0.2,
        colour_modes=offsets[None] / 4,
        examples=examples,
        base=1,
        up="Y",
        includes_scale=True,
        settings={"build": {"rounds": 1, "keep_size": True}, "warp": {"stiffness": 2.0}},
        sliders=(NamedSlider("height", offsets, None, 2.0, 0.5),),
    )
    model = _add_version_3_fields(model) if version >= 3 else model
    return _add_version_4_fields(model) if version >= 4 else model


def _add_version_3_fields(model):
    def encode_pixel(*levels):
        stream = io.BytesIO()
        # Uncompressed data is the same for every version of zlib.
        Image.new("L" if len(levels) == 1 else "RGB", (1, 1), levels).save(stream, "PNG", compress_level=0)
        return np.frombuffer(stream.getvalue(), np.uint8)

    frame = CoordinateFrame("Y", "RAS", 0.001)
    textures = {"normal": encode_pixel(128, 128, 255), "alpha": encode_pixel(255)}
    textures |= {"roughness": encode_pixel(128), "metallic": encode_pixel(0)}
    evidence = {"distortion": 0.05, "alternative_pin": (0.0, 0.0, 2.0, 1.0, 1.0, 0.0), "doubtful_region": "the apex"}
    examples = tuple(
        dataclasses.replace(
            example,
            fit=dataclasses.replace(example.fit, **evidence),
            frame=frame,
            textures={"colour": encode_pixel(188, 188, 100 * index), **textures},
        )
        for index, example in enumerate(model.examples)
    )
    return dataclasses.replace(model, examples=examples, texture_layout=TextureLayout("UVMap", 1))


def _add_version_4_fields(model):
    first, *others = model.examples
    first = dataclasses.replace(first, posed_match=first.registered[:, [0, 2, 1]], doubtful=first.vertices[:, 2] > 0)
    # A part without faces leaves the pyramid one object.
    layout = dataclasses.replace(model.mean.polygons, parts=(Part("Flag", is_optional=True, is_added=True),))
    model = dataclasses.replace(model, mean=dataclasses.replace(model.mean, layout=layout))
    return dataclasses.replace(model, examples=(first, *others), floor=Floor(np.array([0, 0, 1.0]), 0.0))


def read_expected_json(path):
    """Return the contents of the `.expected.json` file beside `path`."""
    return json.loads(path.with_suffix(".expected.json").read_text(encoding="utf-8"))


def read_expected_arrays(path):
    """Return the arrays of the `.expected.npz` file beside `path`, by name."""
    with np.load(path.with_suffix(".expected.npz")) as arrays:
        return dict(arrays)


def assert_fields_equal(actual, expected, location="model"):
    """Assert that two trees of dataclasses, dicts, tuples and arrays have exactly the same values."""
    if dataclasses.is_dataclass(expected):
        assert type(actual) is type(expected), location
        # `Mesh.source` is the file that was read, and is not stored.
        for field in (field for field in dataclasses.fields(expected) if field.name != "source"):
            assert_fields_equal(getattr(actual, field.name), getattr(expected, field.name), f"{location}.{field.name}")
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, err_msg=location, strict=True)
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys(), location
        for key, value in expected.items():
            assert_fields_equal(actual[key], value, f"{location}[{key!r}]")
    elif isinstance(expected, tuple):
        assert isinstance(actual, tuple) and len(actual) == len(expected), location
        for index, item in enumerate(expected):
            assert_fields_equal(actual[index], item, f"{location}[{index}]")
    else:
        assert actual == expected, location


def assert_matches_description(actual, description, location="model"):
    """Assert that every field of `actual` matches `description`, the `model` entry of an `.expected.json` file."""
    if dataclasses.is_dataclass(actual):
        renamed_fields = _RENAMED_FIELDS.get(type(actual), {})
        descriptions_by_field = {renamed_fields.get(key, key): value for key, value in description.items()}
        field_names = {field.name for field in dataclasses.fields(actual)}
        assert descriptions_by_field.keys() == field_names - _FIELDS_AFTER_VERSION_1.get(type(actual), set()), location
        for name, value in descriptions_by_field.items():
            assert_matches_description(getattr(actual, name), value, f"{location}.{name}")
    elif isinstance(actual, np.ndarray):
        values = np.nan_to_num(actual.astype(float).ravel())
        weighted_sum = pytest.approx(values @ np.cos(np.arange(values.size)), rel=1e-9, abs=1e-9)
        summary = {"shape": list(actual.shape), "dtype": str(actual.dtype), "weighted_sum": weighted_sum}
        assert summary == description, location
    elif isinstance(actual, dict):
        assert actual.keys() == description.keys(), location
        for key, value in description.items():
            assert_matches_description(actual[key], value, f"{location}[{key!r}]")
    elif isinstance(actual, tuple):
        assert len(actual) == len(description), location
        for index, item in enumerate(description):
            assert_matches_description(actual[index], item, f"{location}[{index}]")
    else:
        assert actual == description, location
