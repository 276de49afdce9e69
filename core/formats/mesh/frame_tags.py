"""The `CoordinateFrame` as tags in a file's header comment, such as 3D Slicer's `SPACE=RAS`."""

import re
from pathlib import Path

from ...geometry.provenance import CoordinateFrame
from ..errors import wrap_read_errors

TAGGED_SUFFIXES = (".ply", ".obj", ".stl", ".vtk")
"""The formats whose header is read."""
_HEADER_BYTES = 4096
_TAG_PATTERN = re.compile(
    rb"\b(?:SPACE=(?P<space>RAS|LPS)|UP=(?P<up>[XYZ])\b|METRES_PER_UNIT=(?P<unit>\d[\d.e+-]*\d|\d))"
)


def read_frame_tags(path: Path) -> CoordinateFrame:
    """Return the frame that the header of a file with one of `TAGGED_SUFFIXES` declares."""
    with wrap_read_errors(path), path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    tags = {str(match.lastgroup): match[str(match.lastgroup)].decode() for match in _TAG_PATTERN.finditer(header)}
    try:
        metres_per_unit = float(tags.get("unit", 0)) or None
    except ValueError:
        metres_per_unit = None
    return CoordinateFrame(tags.get("up"), tags.get("space"), metres_per_unit)


def format_frame_tags(frame: CoordinateFrame, default_up: str) -> str:
    """Return the tags for `frame`, or "". It needs none for metres, or for the format's conventional `default_up`."""
    tags = [f"SPACE={frame.space}"] if frame.space else []
    if frame.up not in (None, default_up):
        tags.append(f"UP={frame.up}")
    if frame.metres_per_unit not in (None, 1):
        tags.append(f"METRES_PER_UNIT={frame.metres_per_unit:.9g}")
    return " ".join(tags)
