import numpy as np
import pytest
from PIL import Image

from morphwright.core.filesystem import ForeignFileError
from morphwright.core.png import insert_png_comment
from morphwright.core.rendering.frame_store import FrameState, FrameStore
from morphwright.core.rendering.frames import encode_image

RED_PIXELS = np.ones((6, 8, 4)) * [1, 0, 0, 1]
each_suffix = pytest.mark.parametrize("suffix", [".png", ".ppm"])


@each_suffix
def test_stale_frames_are_detected_by_settings_hash(tmp_path, suffix):
    pattern = tmp_path / f"a (#1)_###{suffix}"
    old_store = FrameStore(pattern, "0" * 32)
    new_store = FrameStore(pattern, "1" * 32)
    old_store.write_frame(1, encode_image(RED_PIXELS, suffix))
    new_store.write_frame(2, encode_image(RED_PIXELS, suffix))
    Image.new("RGB", (2, 2)).save(new_store.get_frame_path(3))
    FrameStore(new_store.get_frame_path(4), "0" * 32).write_frame(1, encode_image(RED_PIXELS, suffix))
    assert [new_store.has_frame(frame) for frame in range(1, 6)] == [False, True, False, False, False]
    assert new_store.find_frames(FrameState.STALE) == [tmp_path / f"a (#1)_001{suffix}"]
    assert new_store.find_frames(FrameState.FOREIGN) == [new_store.get_frame_path(frame) for frame in (3, 4)]
    assert Image.open(old_store.get_frame_path(1)).convert("RGB").getpixel((2, 1)) == (255, 0, 0)


@each_suffix
def test_frame_truncated_at_any_byte_is_damaged(tmp_path, suffix):
    store = FrameStore(tmp_path / f"####{suffix}", "0" * 32)
    store.write_frame(1, encode_image(RED_PIXELS, suffix))
    path = store.get_frame_path(1)
    data = path.read_bytes()
    for damaged_data in (bytes(len(data)), *(data[:length] for length in range(len(data)))):
        path.write_bytes(damaged_data)
        assert store.find_frames(FrameState.DAMAGED) == [path], len(damaged_data)
    store.write_frame(1, encode_image(RED_PIXELS, suffix))
    assert store.has_frame(1)


def test_edited_frame_is_not_replaced_although_it_keeps_the_comment(tmp_path):
    store = FrameStore(tmp_path / "####.png", "0" * 32)
    store.write_frame(1, encode_image(RED_PIXELS, ".png"))
    path = store.get_frame_path(1)
    with Image.open(path) as image:
        edited_data = insert_png_comment(encode_image(RED_PIXELS / 2, ".png"), image.info["Comment"].encode())
    path.write_bytes(edited_data)
    with pytest.raises(ForeignFileError, match=r"0001\.png"):
        store.write_frame(1, encode_image(RED_PIXELS, ".png"))
    assert path.read_bytes() == edited_data


def test_frame_without_a_checksum_is_stale(tmp_path):
    path = tmp_path / "0001.png"
    path.write_bytes(insert_png_comment(encode_image(RED_PIXELS, ".png"), b"morphwright frame " + b"0" * 32))
    assert FrameStore(tmp_path / "####.png", "1" * 32).find_frames(FrameState.STALE) == [path]
