from io import BytesIO

import numpy as np
from PIL import Image

from morphwright.core.png import encode_png


def test_png_preserves_8_bit_rgba_values():
    expected = np.random.default_rng(0).integers(0, 256, (5, 7, 4))
    np.testing.assert_array_equal(Image.open(BytesIO(encode_png(expected / 255))), expected)
