import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from morphwright.core.errors import InputError
from morphwright.core.sketch.drawing import Drawing
from morphwright.core.sketch.ink import find_drawing

IMAGE_SHAPE = (400, 500)
CENTRE = np.array([260.0, 190.0])
RADIUS = 120


def render_circle(stroke_width=3, is_filled=False):
    """Return anti-aliased ink coverage from 0 to 1."""
    y, x = np.indices(IMAGE_SHAPE, np.float32) + 0.5
    signed_distance = np.hypot(x - CENTRE[0], y - CENTRE[1]) - RADIUS
    if not is_filled:
        signed_distance = np.abs(signed_distance) - stroke_width / 2
    return np.clip(0.5 - signed_distance, 0, 1)


def generate_noise(std):
    return np.random.default_rng(0).normal(0, std, IMAGE_SHAPE)


def render_transparent_image(intensity):
    return np.dstack([np.full((*IMAGE_SHAPE, 3), intensity), render_circle()])


def render_with_clutter(draw_clutter):
    image = Image.fromarray((1 - render_circle()).astype(np.float32))
    draw_clutter(ImageDraw.Draw(image))
    return np.asarray(image)


ROWS, COLUMNS = np.indices(IMAGE_SHAPE)
SHADOW = 1 - 0.45 * ndimage.gaussian_filter(1.0 * (ROWS + COLUMNS < 380), 25)
RULING_MASKS = np.array([ROWS + COLUMNS // 70, COLUMNS - ROWS // 70]) % 24 == 5
PAPER_MASK = (np.abs(ROWS + COLUMNS / 30 - 205) < 165) & (np.abs(COLUMNS - ROWS / 30 - 245) < 200)
DUST_COORDINATES = np.random.default_rng(1).integers(0, 400, 300).tolist()
IMAGE_FACTORIES = {
    "pen": lambda: 1 - render_circle(),
    "hairline": lambda: 1 - render_circle(1),
    "marker": lambda: 1 - render_circle(7),
    "faint pencil": lambda: 0.7 - 0.2 * render_circle(2) + generate_noise(0.02),
    "shadow": lambda: SHADOW * (0.9 - 0.5 * render_circle()) + generate_noise(0.01),
    "chalk": lambda: 0.1 + 0.8 * render_circle(),
    "black on transparent": lambda: render_transparent_image(0.0),
    "white on transparent": lambda: render_transparent_image(1.0),
    "blue": lambda: np.dstack([1 - render_circle(), 1 - render_circle(), np.ones(IMAGE_SHAPE)]),
    "filled": lambda: 0.8 - 0.7 * render_circle(is_filled=True) + generate_noise(0.02),
    "white mask": lambda: render_circle(is_filled=True),
    "pale fill": lambda: 1 - 0.2 * render_circle(is_filled=True),
    "outlined fill": lambda: np.minimum(1 - 0.25 * render_circle(is_filled=True), 1 - render_circle()),
    "caption": lambda: render_with_clutter(lambda canvas: canvas.text((30, 360), "front view", 0, font_size=14)),
    "dust": lambda: render_with_clutter(lambda canvas: canvas.point(DUST_COORDINATES, 0)),
    "ruled": lambda: (1 - 0.8 * render_circle()) * (1 - 0.35 * RULING_MASKS[0]) + generate_noise(0.01),
    "squared": lambda: (1 - 0.8 * render_circle()) * (1 - 0.35 * RULING_MASKS.max(axis=0)) + generate_noise(0.01),
    "paper on a table": lambda: np.where(PAPER_MASK, 0.9 - 0.6 * render_circle(), 0.25) + generate_noise(0.01),
    "scanner border": lambda: render_with_clutter(lambda canvas: canvas.line([(0, 2), (498, 3), (497, 400)], 0.1, 7)),
}


@pytest.mark.parametrize("case", IMAGE_FACTORIES)
def test_circle_is_extracted_for_any_medium_and_background(case):
    drawing = find_drawing(IMAGE_FACTORIES[case]())
    radial_vectors = drawing.points - CENTRE
    radii = np.linalg.norm(radial_vectors, axis=1)
    assert np.quantile(np.abs(radii - RADIUS), 0.95) < 0.7
    assert np.allclose(drawing.extent, 2 * RADIUS, atol=8)
    assert np.allclose(drawing.centre, CENTRE, atol=4)
    assert np.median(np.abs((radial_vectors * drawing.normals).sum(axis=1)) / radii) > 0.98
    assert np.histogram(np.arctan2(*radial_vectors.T), 60)[0].all()
    assert drawing.is_filled == (case in ("filled", "white mask", "pale fill"))


def test_white_rectangle_on_black_is_a_silhouette_and_not_blank_paper():
    drawing = find_drawing(1.0 * PAPER_MASK)
    assert drawing.is_filled
    assert drawing.extent == pytest.approx([411, 343], abs=4)


def test_small_figure_in_a_large_image_keeps_subpixel_precision():
    image = np.ones((2400, 3000), np.float32)
    image[1500:1900, 700:1200] -= render_circle(1.5)
    radii = np.linalg.norm(find_drawing(image).points - CENTRE - [700, 1500], axis=1)
    assert np.abs(radii - RADIUS).max() < 0.3


@pytest.mark.parametrize("is_filled", [False, True])
def test_figure_may_touch_the_image_border(is_filled):
    drawing = find_drawing(1 - render_circle(is_filled=is_filled)[69:311, 139:381])
    assert drawing.is_filled == is_filled
    assert np.allclose(drawing.extent, 2 * RADIUS, atol=3)


@pytest.mark.parametrize(
    "create_image",
    [
        lambda: np.ones(IMAGE_SHAPE),
        lambda: np.zeros((*IMAGE_SHAPE, 3)),
        lambda: np.zeros((*IMAGE_SHAPE, 4)),
        lambda: 0.7 + generate_noise(0.04),
        lambda: 0.9 * SHADOW + generate_noise(0.01),
        lambda: 0.8 - 0.7 * (generate_noise(1) > 3.5),
    ],
)
def test_blank_image_is_rejected(create_image):
    with pytest.raises(InputError, match=r"a\.png: the image is blank"):
        find_drawing(create_image(), "a.png")


def test_strokes_are_resampled_uniformly():
    drawing = Drawing.of_strokes([np.array([[0, 0], [0.01, 0], [0.01, 0], [4, 0]]), np.array([[0.0, 1], [0, 3]])])
    is_horizontal = drawing.points[:, 1] == 0
    assert is_horizontal.sum() == pytest.approx(2 * (~is_horizontal).sum(), rel=0.02)
    assert np.allclose(np.abs(drawing.normals[is_horizontal]), [0, 1])
    assert np.allclose(np.abs(drawing.normals[~is_horizontal]), [1, 0])
    with pytest.raises(InputError, match="no strokes"):
        Drawing.of_strokes([np.zeros((1, 2))])
