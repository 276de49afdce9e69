"""Rendered frames on disk.

A frame carries its own ownership record, so that frames from several machines can be copied together: a comment with
the hash of its render settings, and a checksum of the rest of the file.
"""

import io
import re
import zlib
from dataclasses import dataclass
from enum import Enum, auto
from os.path import lexists
from pathlib import Path

from ..filesystem import ForeignFileError, atomic_path
from ..png import insert_png_comment

FRAME_NUMBER_PATTERN = re.compile(r"##+(?!.*##)")
"""The placeholder for the frame number in a filename. A single # is an ordinary character."""

_COMMENT_PATTERN = re.compile(rb"morphwright (frame|still) ([0-9a-f]{32})(?: ([0-9a-f]{8}))?")
_MAX_HEADER_BYTES = 128
_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"P6\n# morphwright")
# The length of the CRC that ends a PNG chunk, and of the line feed that ends a PPM comment.
_PNG_COMMENT_TRAILER_BYTES = 4
_PPM_COMMENT_TRAILER_BYTES = 1


class FrameState(Enum):
    """The state of a frame's file."""

    MISSING = auto()
    CURRENT = auto()
    STALE = auto()
    """Intact, but rendered with other settings."""
    DAMAGED = auto()
    """Ours, but truncated or corrupt."""
    FOREIGN = auto()
    """The user's file, which includes a frame that was edited."""


@dataclass(frozen=True)
class FrameStore:
    """The frame files of one render.

    Attributes:
        pattern: the path of a frame, with `FRAME_NUMBER_PATTERN` in its name. Without it, the path of a still, which
            the user named and which therefore replaces any file.
        settings_hash: 32 hexadecimal digits.
    """

    pattern: Path
    settings_hash: str

    @property
    def _frame_type(self) -> str:
        return "frame" if FRAME_NUMBER_PATTERN.search(self.pattern.name) else "still"

    def get_frame_path(self, frame: int) -> Path:
        name = FRAME_NUMBER_PATTERN.sub(lambda match: f"{frame:0{len(match[0])}}", self.pattern.name)
        return self.pattern.with_name(name)

    def has_frame(self, frame: int) -> bool:
        return self._read_state(self.get_frame_path(frame)) is FrameState.CURRENT

    def check_replaceable(self, frame: int) -> None:
        """Raise `ForeignFileError` if writing `frame` would replace a file of the user's that they did not name."""
        path = self.get_frame_path(frame)
        if self._frame_type == "frame" and self._read_state(path) is FrameState.FOREIGN:
            raise ForeignFileError.from_path(path)

    def find_frames(self, *states: FrameState) -> list[Path]:
        """Return the numbered frames that are in one of `states`, whatever their number."""
        placeholder = FRAME_NUMBER_PATTERN.search(self.pattern.name)
        if not placeholder or not self.pattern.parent.is_dir():
            return []
        prefix = re.escape(self.pattern.name[: placeholder.start()])
        suffix = re.escape(self.pattern.name[placeholder.end() :])
        matches = (re.fullmatch(rf"{prefix}(-?\d+){suffix}", path.name) for path in self.pattern.parent.iterdir())
        paths = {self.get_frame_path(int(match[1])) for match in matches if match}
        return [path for path in sorted(paths) if self._read_state(path) in states]

    def write_frame(self, frame: int, data: bytes) -> None:
        """Embed `settings_hash` and a checksum in the PNG or PPM `data`, and write the file atomically."""
        self.check_replaceable(frame)
        # In both formats, the checksum covers all that follows the comment.
        is_ppm = data.startswith(b"P6")
        body = data[3:] if is_ppm else data[data.index(b"IHDR") + 21 :]
        comment = f"morphwright {self._frame_type} {self.settings_hash} {zlib.crc32(body):08x}".encode()
        with atomic_path(self.get_frame_path(frame)) as staging_path:
            staging_path.write_bytes(b"P6\n# " + comment + data[2:] if is_ppm else insert_png_comment(data, comment))

    def _read_state(self, path: Path) -> FrameState:
        if not path.is_file() or path.is_symlink():
            return FrameState.FOREIGN if lexists(path) else FrameState.MISSING
        data = path.read_bytes()
        comment = _COMMENT_PATTERN.search(data[:_MAX_HEADER_BYTES])
        if not comment:
            # An interrupted copy or a power failure leaves the start of a header, or only zeros.
            header = data.rstrip(b"\0")
            is_header = any(signature.startswith(header[: len(signature)]) for signature in _SIGNATURES)
            is_damaged = is_header and len(header) < _MAX_HEADER_BYTES and not _is_decodable(data)
            return FrameState.DAMAGED if is_damaged else FrameState.FOREIGN
        frame_type, settings_hash, checksum = comment.groups()
        trailer_bytes = _PPM_COMMENT_TRAILER_BYTES if data.startswith(b"P6") else _PNG_COMMENT_TRAILER_BYTES
        is_unchanged = checksum == b"%08x" % zlib.crc32(data[comment.end() + trailer_bytes :])
        if not is_unchanged and not _is_decodable(data):
            return FrameState.DAMAGED
        # The frames of earlier releases have no checksum.
        if frame_type.decode() != self._frame_type or (checksum and not is_unchanged):
            return FrameState.FOREIGN
        return FrameState.CURRENT if settings_hash.decode() == self.settings_hash else FrameState.STALE


def _is_decodable(data: bytes) -> bool:
    """Return whether `data` is a complete PNG or PPM file."""
    # `Image.open` would apply Pillow's pixel limit, which is below the maximum render size.
    from PIL.PngImagePlugin import PngImageFile
    from PIL.PpmImagePlugin import PpmImageFile

    try:
        if data.startswith(b"P6"):
            PpmImageFile(io.BytesIO(data)).load()
            return True
        PngImageFile(io.BytesIO(data)).verify()
    except (OSError, SyntaxError, ValueError):
        return False
    return b"IEND\xaeB`\x82" in data
