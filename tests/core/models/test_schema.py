"""The stored schema of a model: its keys, its migrations and the rejection of invalid `.npz` files."""

import dataclasses
import typing
import zipfile

import numpy as np
import pytest
from shapes import create_blob_model
from stored_models import VERSION_1_DIRECTORY, assert_fields_equal, create_pyramid_model, get_pyramid_path

from morphwright.core import InputError, MorphableModel
from morphwright.core.geometry.provenance import SourceFile
from morphwright.core.geometry.shaders import ShaderTerm, Texture, TextureBlend
from morphwright.core.geometry.skeleton import Skeleton
from morphwright.core.models import schema
from morphwright.core.registration.result import RegistrationMethod
from morphwright.core.serialisation import read_archive

ZIP_CENTRAL_HEADER_SIGNATURE = b"PK\1\2"
ZIP_CENTRAL_HEADER_SIZE = 46


def find_reachable_dataclasses(annotation):
    """Return the set of dataclasses in a type `annotation` and, recursively, in their fields."""
    if dataclasses.is_dataclass(annotation):
        return {annotation}.union(*map(find_reachable_dataclasses, typing.get_type_hints(annotation).values()))
    if isinstance(annotation, typing.TypeAliasType):
        return find_reachable_dataclasses(annotation.__value__)
    return set().union(*map(find_reachable_dataclasses, typing.get_args(annotation)))


def test_stored_keys_cover_every_field_of_every_reachable_dataclass():
    unstored_fields = ("source", "shaders", "texture_blend", "skeleton", "source_objects")
    unstored_classes = {Skeleton, SourceFile, ShaderTerm, Texture, TextureBlend}
    expected = {
        cls: sorted(field.name for field in dataclasses.fields(cls) if field.name not in unstored_fields)
        for cls in find_reachable_dataclasses(MorphableModel) - unstored_classes
    }
    assert {cls: sorted(keys.values()) for cls, keys in schema.STORED_KEYS.items()} == expected


def test_written_tree_equals_the_stored_file_of_the_current_version(tmp_path):
    """A failure means that the format has changed: increment `schema.VERSION`, and add a migration and a file pair."""
    create_pyramid_model(schema.VERSION).save(tmp_path / "model.npz")
    expected = read_archive(get_pyramid_path(schema.VERSION, ".npz"))
    np.testing.assert_equal(read_archive(tmp_path / "model.npz"), expected)


@pytest.mark.parametrize(
    ("relative_path", "expected_methods"),
    [
        pytest.param("images.npz", ["identity", "image"], id="image"),
        pytest.param("bpy_5_2/coloured.npz", ["surface", "identity", *["surface"] * 4], id="identity_and_surface"),
        pytest.param("bpy_5_2/named.npz", ["none"] * 6, id="given_correspondence"),
        pytest.param("bpy_5_2/landmarks.npz", ["none"] * 6, id="landmarks"),
    ],
)
def test_migration_from_version_1_infers_the_registration_method(tmp_path, relative_path, expected_methods):
    path = VERSION_1_DIRECTORY / relative_path
    assert read_archive(path)["version"] == 1
    model = MorphableModel.load(path)
    for example, expected in zip(model.examples, expected_methods, strict=True):
        assert example.fit.method is RegistrationMethod(expected)

    model.save(tmp_path / "migrated.npz")
    assert read_archive(tmp_path / "migrated.npz")["version"] == schema.VERSION
    assert_fields_equal(MorphableModel.load(tmp_path / "migrated.npz"), model)


def test_round_trip_preserves_every_field(tmp_path):
    settings = {"warp": {"iterations": 3, "cut_level": None}}
    expected = dataclasses.replace(create_blob_model(), up="Y", settings=settings)
    expected.save(tmp_path / "model.npz")
    actual = MorphableModel.load(tmp_path / "model.npz")
    assert_fields_equal(actual, expected)
    np.testing.assert_array_equal(actual.instance([1, -2]).vertices, expected.instance([1, -2]).vertices)
    np.testing.assert_array_equal(actual.examples[2].registered, expected.examples[2].registered)


def test_error_for_a_newer_or_truncated_file_names_the_file(tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    with monkeypatch.context() as patch:
        patch.setattr(schema, "VERSION", 99)
        create_blob_model().save(path)
    with pytest.raises(InputError, match=r"model\.npz.*format 99"):
        MorphableModel.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"model\.npz.*truncated"):
        MorphableModel.load(path)


def test_corrupt_byte_gives_an_input_error_or_the_same_model(tmp_path):
    original_path = get_pyramid_path(1, ".npz")
    original_bytes = original_path.read_bytes()
    header_offset = original_bytes.index(ZIP_CENTRAL_HEADER_SIGNATURE)
    offsets = [*range(0, len(original_bytes), 23), *range(header_offset, header_offset + ZIP_CENTRAL_HEADER_SIZE)]
    path = tmp_path / "corrupt.npz"
    error_count = 0
    for offset in offsets:
        corrupt_bytes = bytearray(original_bytes)
        corrupt_bytes[offset] ^= 0x55
        path.write_bytes(corrupt_bytes)
        try:
            MorphableModel.load(path).save(path)
        except InputError:
            error_count += 1
        else:
            with zipfile.ZipFile(path) as actual, zipfile.ZipFile(original_path) as expected:
                assert actual.read("array_0.npy") == expected.read("array_0.npy")
            assert MorphableModel.load(path).instance([1]).vertices[4].tolist() == [0, 0, 3]
    assert error_count > len(offsets) / 2
