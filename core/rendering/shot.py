"""A morph shot: the shapes through which one mesh passes to become each of several meshes in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ..arrays import Array
from ..geometry.mesh import Mesh
from ..geometry.shape_interpolation import ShapeInterpolator
from ..jobs.runners import Runner
from ..models.model import MorphableModel
from ..progress import ProgressCallback, Status, ignore_progress, make_subprogress
from ..settings import WarpSettings
from .in_betweens import sample_in_betweens
from .sequence import SliderSet, Timeline, make_timeline
from .settings import SequenceSettings, ShotSettings
from .shot_placement import place_examples
from .shot_registration import register_shot_meshes

SWEEP_DURATION = 0.4
"""The fraction of a sweep's transition during which one vertex changes."""
# The direction in which each sweep travels, in a Z-up frame whose front is -Y.
_SWEEP_DIRECTIONS = {
    "front": (0, 1, 0),
    "back": (0, -1, 0),
    "left": (1, 0, 0),
    "right": (-1, 0, 0),
    "top": (0, 0, -1),
    "bottom": (0, 0, 1),
}
# The fraction of the progress that precedes the interpolation.
_BUILD_FRACTION = 0.9


@dataclass(frozen=True, eq=False)
class Shot:
    """K shapes of one mesh with V vertices. The shot's progress is 0 at its first stop, 1 at the next, and so on.

    Attributes:
        model: its examples give the topology, the colours and the textures.
        stops: the index of the example at each stop.
        knots: (K,) the ascending progress at each shape. It includes every stop.
        shapes: (K, V, 3) with Z up.
        delays: (V,) the fraction of a transition that passes before each vertex changes, or None without a sweep.
    """

    model: MorphableModel
    stops: tuple[int, ...]
    knots: Array
    shapes: Array
    delays: Array | None


def build_shot(
    meshes: Sequence[Mesh],
    settings: ShotSettings,
    base: int | None = None,
    up: str | None = None,
    warp_settings: WarpSettings = WarpSettings(),
    runner: Runner | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Shot:
    """Register `meshes`, and return the shot through them. `up` overrides their up axes; see `build_model` too."""
    build_progress = make_subprogress(progress, 0, _BUILD_FRACTION)
    model, matches = register_shot_meshes(meshes, base, warp_settings, runner, build_progress)
    stops = (*range(len(meshes)), *[0] * settings.loop)
    example_shapes = place_examples(model, matches, up, reorient=settings.reorient)
    delays = _compute_delays(np.mean(example_shapes, axis=0), settings.sweep)
    shapes = {0.0: example_shapes[0]}
    for index, (start, end) in enumerate(pairwise(example_shapes[stop] for stop in stops)):
        progress(Status(_BUILD_FRACTION + (1 - _BUILD_FRACTION) * index / len(stops), "Interpolating"))
        interpolator = ShapeInterpolator(model.mean.with_vertices(start), end, np.eye(3)[2])
        in_betweens = sample_in_betweens(partial(_compute_swept_vertices, interpolator, delays))
        shapes |= {index + fraction: shape for fraction, shape in {**in_betweens, 1.0: end}.items()}
    return Shot(model, stops, np.array(list(shapes)), np.array(list(shapes.values())), delays)


def _compute_delays(vertices: Array, sweep: str) -> Array | None:
    if sweep not in _SWEEP_DIRECTIONS:
        return None
    distances = vertices @ _SWEEP_DIRECTIONS[sweep]
    return np.interp(np.nan_to_num(distances), np.nanquantile(distances, (0, 1)), (0, 1 - SWEEP_DURATION))


def _compute_swept_vertices(interpolator: ShapeInterpolator, delays: Array | None, fraction: float) -> Array:
    """Return the (V, 3) vertices at `fraction` of a transition, in which each follows a smoothstep after its delay."""
    if delays is None or fraction in (0, 1):
        return interpolator.compute_vertices(fraction)
    ramps = np.clip((fraction - delays) / SWEEP_DURATION, 0, 1)
    return interpolator.compute_vertices(ramps**2 * (3 - 2 * ramps))


def make_shot_timeline(mesh_count: int, settings: ShotSettings, fps: int) -> Timeline:
    """Return the timeline whose only slider is the progress of a shot through `mesh_count` meshes."""
    sequence = SequenceSettings(
        seconds=settings.seconds, hold=settings.hold, easing=settings.easing, loop=False, fps=fps
    )
    stops = np.arange(mesh_count + settings.loop, dtype=float)
    timeline = make_timeline(SliderSet(("Progress",), (), ()), sequence, stops[:, None])
    if not settings.loop:
        return timeline
    # The first frame follows the last, and already shows the last stop.
    last_stop_frame = timeline.keyframe_numbers[timeline.keyframe_values[:, 0].argmax()]
    return replace(timeline, frame_count=int(last_stop_frame) - 1)
