"""`.render`: a brender script, which lists the images to render."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...arrays import Array
from ...geometry.mesh import Mesh
from ..errors import ParseError, wrap_read_errors
from ..mesh.records import parse_count, parse_numbers
from ..text import read_text
from .mm import MmData, read_mm_data
from .tokens import check_magnitudes, find_referenced_file, parse_path

RENDER_SCRIPT_SUFFIX = ".render"
MAX_IMAGE_DIMENSION = 8192


@dataclass(frozen=True, eq=False)
class ScriptFrame:
    """One image of the shape for (K,) `coefficients`. `image_size` is (height, width) in pixels."""

    output_path: Path
    image_size: tuple[int, int]
    view_path: Path
    coefficients: Array


@dataclass(frozen=True, eq=False)
class RenderScript:
    """A model, the intensities of the headlight and of the ambient light, and the frames to render."""

    path: Path
    model_data: MmData
    direct_intensity: float
    ambient_intensity: float
    frames: tuple[ScriptFrame, ...]


def read_script(path: Path, read_surface: Callable[[Path], Mesh]) -> RenderScript:
    """Read a script and its model. A model that is not a `.mm` file is read with `read_surface`."""
    with wrap_read_errors(path):
        tokens = read_text(path).split()
        if len(tokens) < 8:
            raise ParseError("is truncated, or is not a brender script")
        model_path = find_referenced_file(tokens[0], path)
        intensities = parse_numbers(" ".join(tokens[1:3]))
        frame_count = parse_count(tokens[3], "the image count")
        frame_tokens = tokens[4:]
        tokens_per_frame, remainder = divmod(len(frame_tokens), frame_count or 1)
        if model_path.suffix.lower() == ".mm":
            model_data = read_mm_data(model_path)
        else:  # Scripts give a single surface either one or two coefficients.
            model_data = MmData.from_surface(read_surface(model_path), 2 if tokens_per_frame == 6 else 1)
        if remainder or not frame_count or tokens_per_frame != 4 + len(model_data.vectors):
            raise ParseError(
                f"has {len(frame_tokens)} tokens for {frame_count} images; each image needs a path, a width, a height, "
                f"a view and {len(model_data.vectors)} coefficients"
            )
        frames = tuple(
            _parse_frame(path, frame_tokens[start : start + tokens_per_frame])
            for start in range(0, len(frame_tokens), tokens_per_frame)
        )
        check_magnitudes([intensities, *(frame.coefficients for frame in frames)], "a light intensity or coefficient")
        return RenderScript(path, model_data, float(intensities[0]), float(intensities[1]), frames)


def _parse_frame(script_path: Path, tokens: list[str]) -> ScriptFrame:
    width, height = (parse_count(token, "an image dimension") for token in tokens[1:3])
    if not all(0 < dimension <= MAX_IMAGE_DIMENSION for dimension in (width, height)):
        raise ParseError(f"expected image dimensions from 1 to {MAX_IMAGE_DIMENSION}, got {width} by {height}")
    return ScriptFrame(
        output_path=parse_path(tokens[0]),
        image_size=(height, width),
        view_path=find_referenced_file(tokens[3], script_path),
        coefficients=parse_numbers(" ".join(tokens[4:])),
    )
