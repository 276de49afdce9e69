import ntpath
import os
from contextlib import nullcontext
from pathlib import Path

import pytest

from morphwright.core.errors import InputError
from morphwright.core.filesystem import ForeignFileError, atomic_directory, atomic_path, validate_output_paths
from morphwright.core.formats.tables.names import sanitise_file_name
from morphwright.core.ownership import OutputRecord, get_record_path, hash_file, use_producer
from morphwright.core.paths import is_same_file


def test_failed_write_keeps_the_old_file_and_removes_the_staging_directory(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(InputError, match=r"a\.txt: .*No space"), atomic_path(path) as staging_path:
        staging_path.write_text("partial")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.txt", "old")]


def test_directory_is_created_only_on_success(tmp_path):
    with pytest.raises(KeyError), atomic_directory(tmp_path / "new" / "deep") as staging_directory:
        (staging_directory / "a").touch()
        raise KeyError
    assert not list(tmp_path.iterdir())
    with atomic_directory(tmp_path / "new" / "deep") as staging_directory:
        (staging_directory / "a").touch()
    assert (tmp_path / "new" / "deep" / "a").exists()


def test_outputs_that_alias_an_input_or_each_other_are_rejected(tmp_path):
    (tmp_path / "in.ply").touch()
    (tmp_path / "link.ply").hardlink_to(tmp_path / "in.ply")
    with pytest.raises(InputError, match="also an input"):
        validate_output_paths([tmp_path / "link.ply"], [tmp_path / "in.ply"])
    with pytest.raises(InputError, match="twice"):
        validate_output_paths([tmp_path / "a.ply", tmp_path / "A.ply"], [])


def write_with_side_files(path, side_files):
    """Write the named output `path`, and the texts of `side_files` by relative path."""
    with atomic_path(path) as staging_path:
        staging_path.write_text("main")
        for name, text in side_files.items():
            (staging_path.parent / name).parent.mkdir(exist_ok=True)
            (staging_path.parent / name).write_text(text)


def read_visible_files(directory):
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {path.as_posix(): (directory / path).read_text() for path in paths if path.parts[0] != ".morphwright"}


def test_foreign_side_file_is_refused_at_commit_unless_it_is_identical(tmp_path):
    (tmp_path / "skin.png").write_text("original")
    with pytest.raises(ForeignFileError, match=r"skin\.png: exists"):
        write_with_side_files(tmp_path / "a.obj", {"a.mtl": "material", "skin.png": "baked"})
    assert [path.name for path in tmp_path.iterdir()] == ["skin.png"]
    write_with_side_files(tmp_path / "a.obj", {"a.mtl": "material", "skin.png": "original"})
    write_with_side_files(tmp_path / "a.obj", {})
    assert read_visible_files(tmp_path) == {"a.obj": "main", "skin.png": "original"}


def test_shared_side_file_is_removed_with_its_last_user(tmp_path):
    for filename in ("a.usda", "b.usda"):
        write_with_side_files(tmp_path / filename, {"textures/skin.png": "skin"})
    write_with_side_files(tmp_path / "a.usda", {})
    assert "textures/skin.png" in read_visible_files(tmp_path)
    write_with_side_files(tmp_path / "b.usda", {})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.usda", "b.usda"]


def test_edited_mesh_keeps_its_side_files_when_it_is_superseded(tmp_path):
    with atomic_directory(tmp_path, group="sample") as staging_directory:
        for filename in ("1.obj", "1.mtl", "2.obj", "2.mtl", "skin.png", "table.csv"):
            (staging_directory / filename).write_text("old")
    (tmp_path / "2.obj").write_text("edited")
    with atomic_directory(tmp_path, group="sample") as staging_directory:
        (staging_directory / "1.ply").write_text("new")
    assert sorted(read_visible_files(tmp_path)) == ["1.ply", "2.mtl", "2.obj", "skin.png"]


def test_ownership_moves_with_the_directory_and_needs_a_valid_record(tmp_path):
    write_with_side_files(tmp_path / "old" / "a.obj", {"a.mtl": "1"})
    directory = (tmp_path / "old").rename(tmp_path / "new")
    write_with_side_files(directory / "a.obj", {"a.mtl": "2"})
    for record_text in ("", "[]", '{"digests": 1}'):
        get_record_path(directory, "a.obj").write_text(record_text)
        with pytest.raises(ForeignFileError):
            write_with_side_files(directory / "a.obj", {"a.mtl": "3"})


def test_record_cannot_remove_a_file_outside_its_directory(tmp_path):
    (tmp_path / "scan.ply").write_text("scan")
    (tmp_path / "out").mkdir()
    record = OutputRecord("sample", 0, "", {"../scan.ply": hash_file(tmp_path / "scan.ply")})
    record.write(get_record_path(tmp_path / "out", "a.obj"))
    write_with_side_files(tmp_path / "out" / "a.obj", {})
    assert (tmp_path / "scan.ply").exists()


@pytest.mark.parametrize(("failure_count", "expected_text"), [(2, "new"), (100, "old")])
def test_sharing_violation_is_retried_or_rolled_back(tmp_path, monkeypatch, failure_count, expected_text):
    def replace_unless_locked(path, destination):
        if destination == tmp_path / "c" and path.read_text() == "new" and next(failures, False):
            raise PermissionError(13, "The file is being used by another process")
        os.replace(path, destination)  # noqa: PTH105

    write_with_side_files(tmp_path / "a", {"b": "old", "c": "old"})
    failures = iter([True] * failure_count)
    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    monkeypatch.setattr("time.sleep", lambda _: None)
    with pytest.raises(InputError, match="c: cannot be written") if expected_text == "old" else nullcontext():
        write_with_side_files(tmp_path / "a", {"b": "new", "c": "new"})
    assert read_visible_files(tmp_path) == {"a": "main", "b": expected_text, "c": expected_text}
    validate_output_paths([], [], [tmp_path / "b", tmp_path / "c"])


def test_files_are_distinguished_on_a_drive_without_inode_numbers(tmp_path, monkeypatch):
    def get_status_without_inode(path, **keywords):
        mode, _, *fields = os.stat(path, **keywords)  # noqa: PTH116
        return os.stat_result((mode, 0, *fields))

    for filename in "ab":
        (tmp_path / filename).touch()
    monkeypatch.setattr(Path, "stat", get_status_without_inode)
    assert not is_same_file(tmp_path / "a", tmp_path / "b")
    validate_output_paths([tmp_path / "a"], [tmp_path / "b"])
    with pytest.raises(InputError, match="also an input"):
        validate_output_paths([tmp_path / "a"], [tmp_path / ".." / tmp_path.name / "a"])


@pytest.mark.parametrize("name", ["CON", "nul.ply", "aux/a.ply", "a?.ply"])
def test_reserved_name_is_refused_on_windows(tmp_path, monkeypatch, name):
    monkeypatch.setattr("sys.platform", "win32")
    with pytest.raises(InputError, match="reserved name"):
        validate_output_paths([tmp_path / name], [])
    with pytest.raises(InputError, match="reserved name"):
        write_with_side_files(tmp_path / name, {})
    assert not ntpath.isreserved(sanitise_file_name(name))


@pytest.mark.parametrize("filename", ["model.npz", "model.h5.json", "warped.TIF", "report.html"])
def test_named_output_that_is_never_listed_as_an_input_has_no_record(tmp_path, filename):
    with use_producer("export"), atomic_path(tmp_path / filename) as staging_path:
        staging_path.write_text("result")
    assert [path.name for path in tmp_path.iterdir()] == [filename]


def test_refusal_counts_the_other_existing_outputs(tmp_path):
    paths = [tmp_path / f"{index}.ply" for index in range(4)]
    for path in paths[:3]:
        path.write_text("unrecorded result")
    with pytest.raises(ForeignFileError, match=r"0\.ply: .*earlier release; move or delete .*\(2 more\)"):
        validate_output_paths([], [], paths)
