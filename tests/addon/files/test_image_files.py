import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageOps

from morphwright.addon.files.examples import MeshFiles
from morphwright.addon.files.images import read_image, write_image
from morphwright.addon.files.meshes import read_mesh
from morphwright.addon.scene.images import convert_image_to_array, create_image, read_upright_pixels
from morphwright.addon.scene.reference_images import transform_pixels_to_world, transform_world_to_pixels
from morphwright.core.errors import InputError

LEVELS = np.random.default_rng(0).integers(0, 256, (25, 37, 4), np.uint8)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_images_agree_with_pillow(blender, tmp_path, suffix):
    levels = LEVELS[..., :3]
    Image.fromarray(levels).save(tmp_path / f"pillow{suffix}")
    assert np.allclose(read_image(tmp_path / f"pillow{suffix}")[..., :3], levels / 255)
    write_image(tmp_path / f"morphwright{suffix}", levels / 255)
    assert (np.asarray(Image.open(tmp_path / f"morphwright{suffix}").convert("RGB")) == levels).all()


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        *((".png", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        *((".jpg", mode) for mode in ("L", "RGB", "CMYK")),
        (".webp", "RGBA"),
    ],
)
def test_read_pixels_equal_those_of_blender(blender, tmp_path, suffix, mode):
    path = tmp_path / f"image{suffix}"
    Image.fromarray(LEVELS).convert(mode).save(path)
    actual = read_image(path)
    assert actual.dtype == np.float32
    assert np.array_equal(actual, convert_image_to_array(blender.data.images.load(str(path))))


@pytest.mark.parametrize("format_name", ["PNG", "WEBP"])
@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_written_pixels_equal_those_of_blender(blender, tmp_path, format_name, channel_count):
    # Values halfway between two levels test the rounding.
    pixels = (LEVELS[..., :channel_count] + 0.5) / 255
    actual_path = tmp_path / f"actual.{format_name.lower()}"
    expected_path = actual_path.with_stem("expected")
    write_image(actual_path, pixels)
    image = create_image(pixels, "expected")
    image.file_format = format_name
    image.save(filepath=str(expected_path), quality=95)
    assert np.array_equal(read_image(actual_path), read_image(expected_path))


def test_16_bit_png_keeps_its_precision(blender, tmp_path):
    levels = np.random.default_rng(0).integers(0, 2**16, (5, 7), np.uint16)
    Image.fromarray(levels).save(tmp_path / "image.png")
    assert np.allclose(read_image(tmp_path / "image.png")[..., 0], levels / 65535, atol=1e-4)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp"])
def test_truncated_image_is_rejected_on_reading_and_on_validation(tmp_path, suffix):
    path = tmp_path / f"image{suffix}"
    Image.fromarray(LEVELS[..., :3]).save(path)
    data = path.read_bytes()
    for length in (*range(1, len(data) - 13, 7), len(data) - 13):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match="is truncated"):
            read_image(path)
        with pytest.raises(InputError, match="is truncated"):
            MeshFiles([str(path)] * 3).validate_files()


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_truncated_image_padded_with_zeros_is_rejected(tmp_path, suffix):
    path = tmp_path / f"image{suffix}"
    Image.fromarray(LEVELS[..., :3]).save(path)
    data = path.read_bytes()
    path.write_bytes(data[:-100] + bytes(len(data)))
    with pytest.raises(InputError, match="is truncated"):
        read_image(path)


def test_common_formats_do_not_start_blender(tmp_path):
    Image.fromarray(LEVELS[..., :3]).save(tmp_path / "a.jpg")
    script = """
import sys
from morphwright.addon.files.images import read_image, write_image
for source, target in (("a.jpg", "a.png"), ("a.png", "a.webp"), ("a.webp", "a.ppm"), ("a.ppm", "b.png")):
    write_image(target, read_image(source))
assert "bpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_exif_orientation_is_applied(blender, tmp_path, suffix, orientation):
    path = tmp_path / f"photo{suffix}"
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(LEVELS[..., :3]).save(path, exif=exif)
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image).convert("RGBA")) / 255
    np.testing.assert_allclose(read_image(path), expected, atol=1e-6)
    datablock = blender.data.images.load(str(path))
    if orientation % 2:
        datablock.pack()
        path.unlink()
    np.testing.assert_allclose(read_upright_pixels(datablock), expected, atol=1e-6)
    empty = blender.data.objects.new("photo", None)
    empty.empty_display_type = "IMAGE"
    empty.data = datablock
    position = transform_pixels_to_world(empty, [[3, 7]], is_upright=True)
    column, row = np.rint(transform_world_to_pixels(empty, position)[0]).astype(int)
    np.testing.assert_allclose(convert_image_to_array(datablock)[row, column], expected[7, 3], atol=1e-6)


@pytest.mark.parametrize("suffix", [".png", ".pbm"])
def test_image_that_is_too_large_for_a_surface_is_rejected_from_its_header(tmp_path, suffix):
    Image.new("1", (6000, 6000)).save(tmp_path / f"large{suffix}")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="got 6000 by 6000"):
            read_mesh(tmp_path / f"large{suffix}")
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
