"""Render settings. The command line and the panel generate their options from these fields."""

import re
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..settings import ValidatedSettings, define_setting

MIN_IMAGE_DIMENSION = 4
MAX_IMAGE_DIMENSION = 16384
FRAME_SIZE = (640, 480)
STILL_SIZE = (1280, 960)
CELL_SIZE = (320, 288)
DEFAULT_FPS = 24
DEFAULT_TRANSITION_SECONDS = 0.75


def _define_easing() -> Any:
    help_text = "Interpolation: ease in and out at each shape, pass through without stopping, or linear"
    return define_setting("smooth", help_text, choices=("smooth", "flow", "linear"))


@dataclass(frozen=True)
class SequenceSettings(ValidatedSettings):
    """The animation of the sliders."""

    sequence: str = define_setting(
        "tour",
        "A tour of the examples, a sweep of each mode, a random walk, a contact sheet of modes, the current slider "
        "values, or the object's existing keyframes",
        choices=("tour", "modes", "walk", "sheet", "still", "keyed"),
    )
    count: int | None = define_setting(None, "Number of examples, modes or random shapes to show", 1, 10_000)
    seconds: float | None = define_setting(
        None,
        f"Transition time between shapes, in seconds ({DEFAULT_TRANSITION_SECONDS}, less in a long tour); "
        "0 gives one frame per shape",
        0,
        600,
    )
    hold: float = define_setting(0.25, "Hold time of each shape of a tour or table, in seconds", 0, 600)
    easing: str = _define_easing()
    loop: bool = define_setting(True, "Return to the first shape, so that the sequence loops seamlessly")
    turntable: bool = define_setting(False, "Rotate the model through 360 degrees")
    deviations: float = define_setting(2.0, "Amplitude of each mode's sweep, in standard deviations", 0.1, 10)
    seed: int = define_setting(0, "Seed of the random walk", 0, 2**31 - 1)
    fps: int | None = define_setting(None, f"Frames per second ({DEFAULT_FPS}, or that of your scene)", 1, 240)


@dataclass(frozen=True)
class ShotSettings(ValidatedSettings):
    """The animation of a morph shot."""

    seconds: float = define_setting(2.0, "Transition time between meshes, in seconds", 0.01, 600)
    hold: float = define_setting(0.25, "Hold time of each mesh, in seconds", 0, 600)
    easing: str = _define_easing()
    sweep: str = define_setting(
        "none",
        "The side at which each change starts, as seen from the front; with none, all changes at once",
        choices=("none", "front", "back", "left", "right", "top", "bottom"),
    )
    loop: bool = define_setting(False, "Return to the first mesh, so that the shot loops seamlessly")
    reorient: bool = define_setting(False, "Rotate each mesh onto the first, as for scans that lie in any orientation")
    fps: int | None = define_setting(None, f"Frames per second ({DEFAULT_FPS})", 1, 240)


@dataclass(frozen=True)
class PictureSettings(ValidatedSettings):
    """Image settings. A field that is None takes its value from the studio, or from the user's scene."""

    engine: str = define_setting(
        "auto",
        "Render engine; auto is Cycles, or that of your scene",
        choices=("auto", "cycles", "eevee", "workbench"),
    )
    width: int | None = define_setting(
        None,
        f"Image width in pixels ({FRAME_SIZE[0]}, or {STILL_SIZE[0]} for a still)",
        MIN_IMAGE_DIMENSION,
        MAX_IMAGE_DIMENSION,
    )
    height: int | None = define_setting(
        None,
        f"Image height in pixels ({FRAME_SIZE[1]}, or {STILL_SIZE[1]} for a still)",
        MIN_IMAGE_DIMENSION,
        MAX_IMAGE_DIMENSION,
    )
    samples: int | None = define_setting(None, "Samples per pixel", 1, 2**16)
    gpu: bool = define_setting(True, "Let Cycles use a GPU if one is available")
    transparent: bool = define_setting(False, "Make the background transparent")
    background: str = define_setting("eef0f4", "Background colour of the studio, in hex")
    ground: bool = define_setting(True, "Add a ground plane that receives the model's shadow")
    azimuth: float = define_setting(35.0, "Studio camera azimuth from the model's front, in degrees", -360, 360)
    elevation: float = define_setting(18.0, "Studio camera elevation above the ground, in degrees", -90, 90)
    colour: bool = define_setting(True, "Show the model's colours")
    outlines: bool = define_setting(False, "Draw the edges of each triangle")
    outline_colour: str = define_setting("23262e", "Colour of the outlines and the bounding box, in hex")
    box: bool = define_setting(False, "Draw only the bounding box")

    def __post_init__(self) -> None:
        super().__post_init__()
        for text in (self.background, self.outline_colour):
            parse_hex_colour(text)

    def resolve_size(self, default: tuple[int, int] = STILL_SIZE) -> tuple[int, int]:
        """Return (width, height). A dimension that is None follows from the other at the aspect ratio of `default`."""
        scale = self.width / default[0] if self.width else (self.height or default[1]) / default[1]
        width = self.width or max(round(scale * default[0]), MIN_IMAGE_DIMENSION)
        height = self.height or max(round(scale * default[1]), MIN_IMAGE_DIMENSION)
        return width, height


def parse_hex_colour(text: str) -> tuple[float, ...]:
    """Parse six hexadecimal digits, with an optional #, to sRGB in [0, 1]."""
    if not re.fullmatch(r"#?[0-9a-fA-F]{6}", text):
        raise InputError(f"{text}: is not a colour in six hex digits, such as ff8800")
    return tuple(channel / 255 for channel in bytes.fromhex(text.lstrip("#")))


def format_hex_colour(colour: tuple[float, ...]) -> str:
    return bytes(round(255 * channel) for channel in colour[:3]).hex()
