"""A render job: from an object with sliders to a video, frames, a contact sheet or a `.blend`."""

import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.filesystem import atomic_path, validate_output_paths, wrap_write_errors
from ...core.progress import ProgressCallback, Status, ignore_progress
from ...core.rendering.frame_store import FRAME_NUMBER_PATTERN, FrameState, FrameStore
from ...core.rendering.frames import decode_targa, encode_image
from ...core.rendering.settings import DEFAULT_FPS, PictureSettings, SequenceSettings
from ...core.rendering.view import View, is_wireframe
from ...core.serialisation import deserialise, read_archive
from ..files.integrity import detect_write_errors
from ..scene.context import get_current_scene
from ..scene.dependencies import check_dependencies
from ..scene.hierarchy import get_surface_hierarchy, has_animated_rig, list_renderable_objects
from ..scene.read import read_unmodified_surface
from ..scene.shape_keys import read_rest_positions
from ..session import suppress_output
from .content_hash import collect_render_inputs, hash_external_files, hash_value
from .process import run_render_process
from .request import BLEND_FILENAME, VIDEO_FILENAME, VIEW_FILENAME, RenderRequest, VideoRequest, get_worker_frame_path
from .timeline import build_object_timeline

RENDER_SUFFIXES = (".mp4", ".png", ".ppm", ".blend")
_POLL_INTERVAL_SECONDS = 0.05
# The progress fraction at which all frames are rendered, and only the output remains to be written.
_FRAMES_DONE_FRACTION = 0.99

type RenderSteps = Generator[Status]


def validate_render_output(path: Path, picture: PictureSettings) -> None:
    """Raise `InputError` unless a render with the settings `picture` can be written to `path`."""
    suffix = path.suffix.lower()
    if suffix not in RENDER_SUFFIXES or path.is_dir():
        raise InputError(f"{path}: expected an output file with one of the suffixes {', '.join(RENDER_SUFFIXES)}")
    if picture.transparent and suffix in (".mp4", ".ppm"):
        raise InputError(f"{path}: {suffix} does not support a transparent background; use .png")


class Render:
    """One render of `obj`, a mesh object of the open file, which is not modified.

    Attributes:
        output: its suffix selects the output type. A frame number replaces ####, or else precedes the suffix.
        rows: (P, S) keyframe values of the S sliders. They override `sequence.sequence`.
        view: in the local coordinates of `obj`. After the render, the view that was used.
        scene: a user's scene to render instead of the studio.
        frames: the inclusive frame range to render on this machine. A bound of None is that of the sequence.
        content_hash: a hash of the object and the scene. Only frames that have it are reused. Random by default.
        is_output_named: false if the user did not choose `output`, which then replaces no file of theirs.
        source_frames: for existing keyframes, a result of `Timeline.find_source_frames`, if that is known.
        output_paths: after the render, the output files. It is empty for a video whose frames are incomplete.
    """

    def __init__(
        self,
        obj: Any,
        output: str | os.PathLike[str],
        sequence: SequenceSettings | None = None,
        picture: PictureSettings | None = None,
        rows: Array | None = None,
        view: View | None = None,
        scene: Any = None,
        frames: tuple[int | None, int | None] | None = None,
        content_hash: str | None = None,
    ) -> None:
        self.obj = obj
        self.output = Path(output)
        self.sequence = sequence or SequenceSettings()
        self.picture = picture or PictureSettings()
        self.rows = rows
        self.view = view
        self.scene = scene
        self.frames = frames
        self.content_hash = secrets.token_hex() if content_hash is None else content_hash
        self.is_output_named = True
        self.source_frames: Array | None = None
        self.output_paths: list[Path] = []

    @property
    def _output_suffix(self) -> str:
        return self.output.suffix.lower()

    def run(self, progress: ProgressCallback = ignore_progress) -> None:
        """Render, and block until the job has finished."""
        with closing(self.iterate_steps()) as steps:
            for status in steps:
                progress(status)
                time.sleep(_POLL_INTERVAL_SECONDS)

    def iterate_steps(self) -> RenderSteps:
        """Render in non-blocking steps, and yield the status after each. Only the first step reads `obj`."""
        with tempfile.TemporaryDirectory(prefix="morphwright-", ignore_cleanup_errors=True) as directory_name:
            work_directory = Path(directory_name)
            self._validate_inputs()
            self._check_dependencies()
            external_paths = collect_render_inputs(filter(None, [*get_surface_hierarchy(self.obj), self.scene]))
            open_paths = [Path(bpy.data.filepath)] if bpy.data.is_saved else []
            named_paths, derived_paths = ([self.output], []) if self.is_output_named else ([], [self.output])
            validate_output_paths(named_paths, [*external_paths, *open_paths], derived_paths)
            request, fps = self._prepare_request(work_directory)
            if self._output_suffix == ".blend":
                yield from self._run_worker(replace(request, save_scene=True), work_directory)
                self._copy_to_output(work_directory / BLEND_FILENAME)
            elif request.is_contact_sheet:
                yield from self._render_contact_sheet(request, work_directory)
            else:
                store = FrameStore(self._get_frame_pattern(request), self._hash_settings(request, external_paths))
                yield from self._render_missing_frames(request, store, work_directory)
                all_frames = range(request.frame_range[0], request.frame_range[1] + 1)
                if self._output_suffix != ".mp4":
                    self.output_paths = [store.get_frame_path(frame) for frame in self._select_frames(request)]
                elif all(map(store.has_frame, all_frames)):
                    frame_paths = [store.get_frame_path(frame).absolute() for frame in all_frames]
                    yield from self._encode_video(frame_paths, fps, work_directory)

    def _prepare_request(self, work_directory: Path) -> tuple[RenderRequest, float]:
        """Write the object and the scene to `work_directory`, and return the request and the unrounded frame rate."""
        obj = self.obj
        scene = self.scene
        timing_scene = scene or get_current_scene()
        uses_existing_keyframes = self.rows is None and self.sequence.sequence == "keyed"
        scene_fps = timing_scene.render.fps / timing_scene.render.fps_base
        fps = self.sequence.fps or (scene_fps if scene or uses_existing_keyframes else DEFAULT_FPS)
        sequence = replace(self.sequence, fps=max(round(fps), 1))
        timeline, shape_keys = build_object_timeline(obj, sequence, self.rows)
        # In the studio, without a turntable or an animated rig, only the timeline changes the image.
        if timeline and not scene and not sequence.turntable and not has_animated_rig(obj):
            self.source_frames = timeline.find_source_frames()
        is_in_scene = bool(scene) and scene.objects.get(obj.name) == obj
        library_path = None if is_in_scene else work_directory / "model.blend"
        scene_path = work_directory / "user_scene.blend" if scene else None
        for path, datablocks in ((library_path, get_surface_hierarchy(obj)), (scene_path, [scene])):
            if path:
                with wrap_write_errors(work_directory.parent), detect_write_errors(path), suppress_output():
                    bpy.data.libraries.write(str(path), set(datablocks), path_remap="ABSOLUTE")
        blend_data: Any = bpy.data
        request = RenderRequest(
            library_path=library_path,
            scene_path=scene_path,
            scene_name=scene.name if scene else "",
            object_name=obj.name,
            shape_key_names=tuple(key.name if key else "" for key in shape_keys),
            timeline=timeline,
            frame_range=(1, timeline.frame_count) if timeline else (timing_scene.frame_start, timing_scene.frame_end),
            sequence=sequence,
            image_settings=self.picture,
            view=self.view,
            working_space=blend_data.colorspace.working_space,
            is_wireframe=is_wireframe(read_unmodified_surface(obj, read_rest_positions(obj))),
        )
        return request, fps

    def _check_dependencies(self) -> None:
        """Raise `InputError` for a missing texture or library, which would render as magenta or not at all."""
        check_dependencies(self.obj.name, get_surface_hierarchy(self.obj))
        if self.scene:
            collections = [child for child in self.scene.collection.children_recursive if child.is_missing]
            objects = [obj for obj in list_renderable_objects(self.scene.collection) if not obj.hide_render]
            check_dependencies(self.scene.name, filter(None, [*collections, *objects, self.scene.world]))

    def _validate_inputs(self) -> None:
        path = self.output
        suffix = self._output_suffix
        is_contact_sheet = self.rows is None and self.sequence.sequence == "sheet"
        validate_render_output(path, self.picture)
        if is_contact_sheet and (suffix not in (".png", ".ppm") or self.frames or self.sequence.turntable):
            raise InputError(f"{path}: a contact sheet is one .png or .ppm, and accepts no frame range or turntable")
        if not self.obj.data.edges:
            raise InputError(f"{self.obj.name}: has no faces or edges to render")
        if self.scene and not self.view and getattr(self.scene.camera, "type", "") != "CAMERA":
            raise InputError(f"{self.scene.name}: this scene has no camera; add one, or use the studio")

    def _get_frame_pattern(self, request: RenderRequest) -> Path:
        """Return the path of the frames, in which #### is the placeholder for the frame number."""
        path = self.output
        if self._output_suffix == ".mp4":
            return path.with_name(f"{path.name}.frames") / "####.png"
        if request.is_still or FRAME_NUMBER_PATTERN.search(path.name):
            return path
        return path.with_stem(f"{path.stem}_####")

    def _hash_settings(self, request: RenderRequest, external_paths: set[Path]) -> str:
        """Return a digest of all that determines the frames, except the device: a render farm may mix devices."""
        image_settings = replace(request.image_settings, gpu=True)
        settings = replace(request, library_path=None, scene_path=None, image_settings=image_settings)
        external_files = hash_external_files(external_paths)
        return hash_value([bpy.app.version_string, bool(self.scene), settings, self.content_hash, external_files])

    def _select_frames(self, request: RenderRequest) -> range:
        """Return the intersection of `self.frames` and the frame range of the sequence."""
        first, last = request.frame_range
        requested_first, requested_last = self.frames or (None, None)
        start = first if requested_first is None else max(requested_first, first)
        end = last if requested_last is None else min(requested_last, last)
        if start > end:
            raise InputError(f"--frames: selects no frame of the sequence, which runs from {first} to {last}")
        return range(start, end + 1)

    def _render_missing_frames(self, request: RenderRequest, store: FrameStore, work_directory: Path) -> RenderSteps:
        """Render the selected frames that `store` lacks. Identical frames are rendered once and copied."""
        missing_frames = [frame for frame in self._select_frames(request) if not store.has_frame(frame)]
        for frame in missing_frames:
            store.check_replaceable(frame)
        if self.frames and (stale_paths := store.find_frames(FrameState.STALE)):
            raise InputError(
                f"{stale_paths[0]}: was rendered with other settings; delete those frames, or choose another output"
            )
        validate_output_paths([store.pattern], [])
        source_frames = self.source_frames
        frames_by_source: dict[int, list[int]] = {}
        for frame in missing_frames:
            source_frame = frame if source_frames is None else int(source_frames[frame - 1])
            frames_by_source.setdefault(source_frame, []).append(frame)
        is_ppm = store.pattern.suffix.lower() == ".ppm"

        def remove_stale_frames() -> None:
            if not self.frames:  # Another machine may be writing the other frames.
                for path in store.find_frames(FrameState.STALE, FrameState.DAMAGED):
                    path.unlink(missing_ok=True)

        def store_frame(source_frame: int, data: bytes) -> None:
            if source_frame == request.frames[0]:  # Deferred, so that a render that cannot start deletes nothing.
                remove_stale_frames()
            if is_ppm:
                data = encode_image(decode_targa(data), ".ppm")
            for frame in frames_by_source[source_frame]:
                store.write_frame(frame, data)

        request = replace(request, frames=tuple(frames_by_source), file_format="TARGA_RAW" if is_ppm else "PNG")
        yield from self._run_worker(request, work_directory, store_frame)
        if not missing_frames:
            remove_stale_frames()

    def _render_contact_sheet(self, request: RenderRequest, work_directory: Path) -> RenderSteps:
        assert request.timeline
        frames = tuple(range(1, request.frame_range[1] + 1))
        cells: dict[int, Array] = {}

        def store_cell(frame: int, data: bytes) -> None:
            cells[frame] = decode_targa(data)

        yield from self._run_worker(
            replace(request, frames=frames, file_format="TARGA_RAW"), work_directory, store_cell
        )
        frame_grid = np.reshape(frames, (-1, request.timeline.column_count))
        pixel_rows = [np.hstack([cells[frame] for frame in row]) for row in frame_grid]
        sheet_path = work_directory / "sheet"
        sheet_path.write_bytes(encode_image(np.vstack(pixel_rows), self._output_suffix))
        self._copy_to_output(sheet_path)

    def _run_worker(
        self, request: RenderRequest, work_directory: Path, on_frame: Callable[[int, bytes], None] | None = None
    ) -> RenderSteps:
        """Run `request` in a subprocess, and call `on_frame` with the number and file contents of each frame."""
        frame_count = len(request.frames)
        done_count = 0
        with closing(run_render_process(request, work_directory)) as polls:
            for _ in polls:
                while on_frame and done_count < frame_count:
                    frame = request.frames[done_count]
                    frame_path = get_worker_frame_path(work_directory, frame)
                    if not frame_path.exists():
                        break
                    on_frame(frame, frame_path.read_bytes())
                    frame_path.unlink()
                    done_count += 1
                label = "Finishing"
                if done_count < frame_count:
                    label = f"Frame {request.frames[done_count]} of {request.frame_range[1]}"
                yield Status(_FRAMES_DONE_FRACTION * done_count / (frame_count or 1), label)
        self.view = deserialise(View, read_archive(work_directory / VIEW_FILENAME))

    def _encode_video(self, frame_paths: list[Path], fps: float, work_directory: Path) -> RenderSteps:
        with closing(run_render_process(VideoRequest(tuple(frame_paths), fps), work_directory)) as polls:
            for _ in polls:
                yield Status(_FRAMES_DONE_FRACTION, "Encoding")
        self._copy_to_output(work_directory / VIDEO_FILENAME)
        if not self.frames:  # With a frame range, another machine may still be reading the frames.
            for path in frame_paths:
                path.unlink(missing_ok=True)
            with suppress(OSError):
                frame_paths[0].parent.rmdir()

    def _copy_to_output(self, source_path: Path) -> None:
        with atomic_path(self.output, is_named=self.is_output_named) as staging_path:
            shutil.copyfile(source_path, staging_path)
        self.output_paths = [self.output]
