"""From mesh files to a finished morph shot."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...core.arguments import validate_arguments, validate_up_axis
from ...core.filesystem import collect_inputs, validate_output_paths
from ...core.formats.landmarks import list_landmark_files
from ...core.jobs.runners import Runner
from ...core.ownership import hash_file
from ...core.progress import ProgressCallback, ignore_progress, make_subprogress
from ...core.registration.result import Fit
from ...core.rendering.settings import DEFAULT_FPS, PictureSettings, SequenceSettings, ShotSettings
from ...core.rendering.shot import build_shot, make_shot_timeline
from ..files.examples import MeshFiles
from ..files.source_files import open_source_data
from ..session import use_temporary_scene
from .content_hash import hash_value
from .job import Render, validate_render_output
from .shot_object import create_shot_object

# The fraction of the progress that precedes the render, or the saving of a scene.
_BUILD_FRACTION = 0.2
_BLEND_BUILD_FRACTION = 0.9


@dataclass(frozen=True)
class MorphResult:
    """The files written, which are none for a video whose frames are incomplete, and the fit to each mesh."""

    paths: tuple[Path, ...]
    fits: tuple[Fit, ...]


@collect_inputs()
@validate_arguments(up=validate_up_axis)
def morph_files(
    meshes: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    settings: ShotSettings = ShotSettings(),
    picture: PictureSettings = PictureSettings(),
    *,
    base: int | None = None,
    pins: Sequence[str | os.PathLike[str]] = (),
    up: str | None = None,
    frames: tuple[int | None, int | None] | None = None,
    runner: Runner | None = None,
    progress: ProgressCallback = ignore_progress,
) -> MorphResult:
    """Write the shot in which each of the files `meshes` becomes the next, as a video, frames or a `.blend`.

    Args:
        base: the index of the mesh whose topology the shot has. By default, the most typical clean one.
        pins: landmark files named after their meshes, or directories of them.
        up: overrides the up axis of every file.
        frames: the inclusive frame range to render on this machine.
        runner: runs the registrations.
    """
    output_path = Path(output)
    mesh_paths = [Path(path) for path in meshes]
    validate_render_output(output_path, picture)
    validate_output_paths([output_path], [*mesh_paths, *list_landmark_files([Path(path) for path in pins])])
    fps = settings.fps or DEFAULT_FPS
    timeline = make_shot_timeline(max(len(meshes), 2), settings, fps)
    inputs = MeshFiles(mesh_paths, pins)
    inputs.validate_files()
    build_fraction = _BLEND_BUILD_FRACTION if output_path.suffix.lower() == ".blend" else _BUILD_FRACTION
    shot = build_shot(inputs, settings, base, up, runner=runner, progress=make_subprogress(progress, 0, build_fraction))
    examples = shot.model.examples
    # A mesh also depends on its side files, whose textures have become its colours.
    content = [settings, list(map(hash_file, mesh_paths)), shot.shapes, [example.colours for example in examples]]
    with open_source_data(shot.model.mean.source) as source_data, use_temporary_scene() as scene:
        scene.render.fps = fps
        obj = create_shot_object(shot, timeline, source_data.materials, scene)
        sequence = SequenceSettings("keyed", fps=fps)
        render = Render(obj, output_path, sequence, picture, frames=frames, content_hash=hash_value(content))
        render.source_frames = timeline.find_source_frames()
        render.run(make_subprogress(progress, build_fraction, 1))
    return MorphResult(tuple(render.output_paths), tuple(example.fit for example in examples))
