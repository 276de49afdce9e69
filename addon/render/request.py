"""The protocol of the render subprocess: its requests, and the files in the work directory shared with its parent."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ...core.rendering.sequence import Timeline
from ...core.rendering.settings import PictureSettings, SequenceSettings
from ...core.rendering.view import View
from ...core.serialisation import deserialise, read_archive, write_archive

_REQUEST_FILENAME = "request.npz"
VIEW_FILENAME = "view.npz"
ERROR_FILENAME = "error.txt"
VIDEO_FILENAME = "video.mp4"
BLEND_FILENAME = "scene.blend"


@dataclass(frozen=True, eq=False)
class RenderRequest:
    """A request to render frames, or to save the prepared scene.

    Attributes:
        library_path: a `.blend` that contains the object, or None if the user's scene does.
        scene_path: a `.blend` that contains the user's scene `scene_name`, or None to build the studio.
        shape_key_names: the shape key for each column of `timeline`, or "" where it was deleted.
        timeline: None to use the object's existing keyframes.
        frame_range: the first and last frame of the whole sequence.
        view: in the object's local coordinates. If None, the studio frames the shape over the whole sequence.
        is_wireframe: whether to draw only the object's edges, regardless of `image_settings`.
        working_space: the colour space of the object's colours, which the studio adopts.
        frames: the frames to render, in `file_format`.
        save_scene: whether to save the scene as `BLEND_FILENAME` instead of rendering.
    """

    TAG: ClassVar[str] = "render"

    library_path: Path | None
    scene_path: Path | None
    scene_name: str
    object_name: str
    shape_key_names: tuple[str, ...]
    timeline: Timeline | None
    frame_range: tuple[int, int]
    sequence: SequenceSettings
    image_settings: PictureSettings
    view: View | None
    is_wireframe: bool
    working_space: str
    frames: tuple[int, ...] = ()
    file_format: str = "PNG"
    save_scene: bool = False

    @property
    def is_still(self) -> bool:
        return self.frame_range[0] == self.frame_range[1]

    @property
    def is_contact_sheet(self) -> bool:
        return bool(self.timeline and self.timeline.labels)


@dataclass(frozen=True)
class VideoRequest:
    """A request to encode PNG frames as an MP4."""

    TAG: ClassVar[str] = "video"

    frame_paths: tuple[Path, ...]
    fps: float


type Request = RenderRequest | VideoRequest

_REQUEST_TYPES_BY_TAG = {RenderRequest.TAG: RenderRequest, VideoRequest.TAG: VideoRequest}


def write_request(work_directory: Path, request: Request) -> None:
    """Serialise `request` together with the tag of its type."""
    write_archive(work_directory / _REQUEST_FILENAME, {"tag": request.TAG, "request": request})


def read_request(work_directory: Path) -> Request:
    """Return the request that `write_request` stored, as the type that its tag names."""
    envelope = read_archive(work_directory / _REQUEST_FILENAME)
    return deserialise(_REQUEST_TYPES_BY_TAG[envelope["tag"]], envelope["request"])


def get_worker_frame_path(work_directory: Path, frame: int) -> Path:
    """Return the path at which the subprocess publishes a complete `frame`."""
    return work_directory / f"{frame}.frame"
