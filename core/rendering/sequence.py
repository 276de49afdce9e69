"""Animation timelines: the values of a model's sliders over time."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..formats.tables.table import Table, read_table
from .settings import DEFAULT_FPS, DEFAULT_TRANSITION_SECONDS, SequenceSettings

MAX_FRAMES = 1_000_000
MAX_SLIDER_VALUE = 10
"""Blender's limit on the value of a shape key."""
_DEFAULT_MODE_COUNT = 3
_DEFAULT_WALK_KEYFRAME_COUNT = 8
_SHEET_COLUMN_COUNT = 5
_TURNTABLE_SECONDS = 5
_SWEEP_TRANSITION_SECONDS = 0.5
# The total transition time that a tour of many examples aims for, which limits the video length and render time.
_TARGET_TOUR_SECONDS = 7
_MIN_TOUR_TRANSITION_SECONDS = 0.4
# These apply to the headers of a slider table, after `_normalise_slider_name`.
_MODE_KEY_PATTERN = re.compile(r"(mode|pca?|(principal)?comp(onent)?|dim|coef(f|ficient)?|slider|)(?P<number>\d{1,9})")
_ROW_NAME_KEYS = ("coat", "frame", "id", "index", "name", "row", "sample", "specimen")
_ANNOTATION_PATTERN = re.compile(r"[(\[].*")


@dataclass(frozen=True)
class SliderSet:
    """The S sliders of a model.

    Attributes:
        names: the modes, followed by the named sliders and then the examples.
        explained_variance_ratios: the fraction of the variance in each mode.
        example_slider_indices: the indices in `names` of the examples that are included in the model.
    """

    names: tuple[str, ...]
    explained_variance_ratios: tuple[float, ...]
    example_slider_indices: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Timeline:
    """K keyframes of S sliders, with cubic Hermite interpolation, over the frames 1 to `frame_count`.

    Attributes:
        keyframe_numbers: (K,) ascending. In a loop, the last is `frame_count + 1` and repeats the first.
        keyframe_values: (K, S).
        tangents: (K, S) in slider units per frame, or None for linear interpolation.
        labels: the caption of each frame of a contact sheet.
        column_count: the number of frames in each row of a contact sheet.
    """

    keyframe_numbers: Array
    keyframe_values: Array
    tangents: Array | None
    frame_count: int
    labels: tuple[str, ...] = ()
    column_count: int = 0

    def compute_frame_values(self) -> Array:
        """Return the (frame_count, S) slider values at each frame. The timeline has at least two keyframes."""
        from scipy.interpolate import CubicHermiteSpline, make_interp_spline  # Slow to import, and rarely needed.

        frames = np.arange(1, self.frame_count + 1)
        if self.tangents is None:
            return make_interp_spline(self.keyframe_numbers, self.keyframe_values, k=1)(frames)
        values = CubicHermiteSpline(self.keyframe_numbers, self.keyframe_values, self.tangents)(frames)
        return values.round(12)

    def find_transitions(self, first_column: int) -> dict[tuple[int, int], Array]:
        """Return a (frame_count,) mask of the frames of each transition between two columns from `first_column` on.

        At each end of a transition, that column is 1 and all others are 0.
        """
        values = self.keyframe_values
        columns = (values == 1) @ np.arange(values.shape[1])
        is_stop = (np.count_nonzero(values, axis=1) == 1) & (values[:, first_column:] == 1).any(axis=1)
        transitions: dict[tuple[int, int], Array] = {}
        for index in np.flatnonzero(is_stop[:-1] & is_stop[1:] & (np.diff(columns) != 0)):
            start, end = self.keyframe_numbers[index : index + 2]
            if end - start > 1:
                pair = (int(columns[index]), int(columns[index + 1]))
                transitions.setdefault(pair, np.zeros(self.frame_count, bool))[start : end - 1] = True
        return transitions

    def find_source_frames(self) -> Array:
        """Return (frame_count,) frame numbers: the first frame of its hold for a held frame, and otherwise itself."""
        frames = np.arange(1, self.frame_count + 1)
        tangents = np.zeros_like(self.keyframe_values) if self.tangents is None else self.tangents
        is_stationary = np.count_nonzero(tangents, axis=1) == 0
        is_unchanged = ~np.diff(self.keyframe_values, axis=0).any(axis=1)
        is_hold_segment = np.append(is_unchanged & is_stationary[:-1] & is_stationary[1:], True)
        segment_indices = np.searchsorted(self.keyframe_numbers, frames - 1, "right") - 1
        is_duplicate = is_hold_segment[segment_indices] & (frames > 1) & (not self.labels)
        return np.maximum.accumulate(np.where(is_duplicate, 0, frames))


def make_timeline(
    sliders: SliderSet,
    settings: SequenceSettings,
    keyframe_values: Array | None = None,
    current_values: Sequence[float] = (),
) -> Timeline:
    """Return the timeline through (K, S) `keyframe_values`, or if that is None the one for `settings.sequence`.

    A tour of a model without examples sweeps its modes. A still, or a model without modes, shows `current_values`.
    """
    if keyframe_values is not None:
        return _schedule_keyframes(keyframe_values, settings, settings.easing, settings.hold)
    slider_count = len(sliders.names)
    mode_count = len(sliders.explained_variance_ratios)
    identity = np.eye(slider_count)
    if settings.sequence == "tour" and len(sliders.example_slider_indices) > 1:
        values = identity[list(sliders.example_slider_indices[: settings.count])]
        seconds = np.clip(_TARGET_TOUR_SECONDS / len(values), _MIN_TOUR_TRANSITION_SECONDS, DEFAULT_TRANSITION_SECONDS)
        return _schedule_keyframes(values, settings, settings.easing, settings.hold, float(seconds))
    if settings.sequence == "still" or not mode_count:
        return _schedule_keyframes(np.array([current_values or np.zeros(slider_count)], float), settings, "linear")
    easing = "linear" if settings.easing == "linear" else "flow"
    if settings.sequence == "walk":
        keyframe_count = settings.count or _DEFAULT_WALK_KEYFRAME_COUNT
        coefficients = np.random.default_rng(settings.seed).standard_normal((keyframe_count, mode_count))
        return _schedule_keyframes(coefficients.clip(-2.5, 2.5) @ identity[:mode_count], settings, easing)
    mode_axes = identity[: min(settings.count or _DEFAULT_MODE_COUNT, mode_count)]
    if settings.sequence == "sheet":
        return _make_sheet_timeline(sliders, mode_axes, settings.deviations)
    values = (mode_axes[:, None] * settings.deviations * np.array([[0], [1], [0], [-1]])).reshape(-1, slider_count)
    if not settings.loop:
        values = np.vstack([values, values[:1]])
    return _schedule_keyframes(values, settings, easing, default_transition_seconds=_SWEEP_TRANSITION_SECONDS)


def _make_sheet_timeline(sliders: SliderSet, mode_axes: Array, max_coefficient: float) -> Timeline:
    """Return one frame per cell of a contact sheet, with a row for each of the (M, S) unit vectors `mode_axes`."""
    coefficients = np.linspace(-max_coefficient, max_coefficient, _SHEET_COLUMN_COUNT)
    values = (mode_axes[:, None] * coefficients[:, None]).reshape(-1, len(sliders.names))
    labels = tuple(
        f"{name} ({ratio:.0%})  {coefficient:+g} sd" if coefficient else "Mean"
        for name, ratio in zip(sliders.names[: len(mode_axes)], sliders.explained_variance_ratios, strict=False)
        for coefficient in coefficients
    )
    return Timeline(np.arange(1, len(values) + 1), values, None, len(values), labels, _SHEET_COLUMN_COUNT)


def _schedule_keyframes(
    values: Array,
    settings: SequenceSettings,
    easing: str,
    hold_seconds: float = 0,
    default_transition_seconds: float = DEFAULT_TRANSITION_SECONDS,
) -> Timeline:
    """Assign frame numbers and tangents to the (K, S) keyframe `values`."""
    fps = settings.fps or DEFAULT_FPS
    transition_seconds = default_transition_seconds if settings.seconds is None else settings.seconds
    transition_frames = max(round(transition_seconds * fps), 1)
    hold_frames = round(hold_seconds * fps) if transition_seconds and easing != "flow" and len(values) > 1 else 0
    is_loop = settings.loop and len(values) > 1
    if hold_frames:
        values = np.repeat(values, 2, axis=0)
    if is_loop:
        values = np.vstack([values, values[:1]])
    durations = np.resize([hold_frames, transition_frames] if hold_frames else [transition_frames], len(values) - 1)
    keyframe_numbers = 1 + np.cumsum([0, *durations])
    frame_count = int(keyframe_numbers[-1]) - is_loop
    if len(values) == 1 and settings.turntable:
        frame_count = _TURNTABLE_SECONDS * fps
    if frame_count > MAX_FRAMES:
        raise InputError(f"sequence: has {frame_count:,} frames, and the limit is {MAX_FRAMES:,}")
    tangents = np.zeros_like(values)
    if easing == "flow" and len(values) > 2:
        # Catmull-Rom tangents.
        tangents[1:-1] = (values[2:] - values[:-2]) / (2 * transition_frames)
        tangents[[0, -1]] = is_loop * (values[1] - values[-2]) / (2 * transition_frames)
        # A slider that is constant on one side of a keyframe would otherwise overshoot in that segment.
        is_constant = np.diff(values, axis=0) == 0
        tangents[np.vstack([is_constant, is_constant[:1]]) | np.vstack([is_constant[-1:], is_constant])] = 0
    return Timeline(keyframe_numbers, values, None if easing == "linear" else tangents, frame_count)


def read_slider_table(path: Path, sliders: SliderSet, max_row_count: int = MAX_FRAMES) -> Array:
    """Read (K, S) slider values from a table.

    A column is identified by a slider's name, or by a mode's number as in "PC2". Without a header, the columns are the
    modes in order. Columns of text or of row names, and rows without a number, are ignored. An empty cell is 0.
    """
    table = read_table(path, max_row_count=max_row_count)
    column_indices, slider_indices = _match_slider_columns(table, sliders)
    for column_index, slider_index in zip(column_indices, slider_indices, strict=True):
        if slider_index < 0:
            raise InputError(
                f"{path}: column {table.column_names[column_index]!r} is not a slider of the model, "
                f"which has {len(sliders.explained_variance_ratios)} modes"
            )
        if slider_indices.count(slider_index) > 1:
            raise InputError(f"{path}: column {table.column_names[column_index]!r} is duplicated")
    cells = table.parse_numeric_columns(column_indices)
    cells = cells[~np.isnan(cells).all(axis=1)]
    if not len(cells):
        raise InputError(f"{path}: has no numeric rows")
    values = np.zeros((len(cells), len(sliders.names)))
    values[:, slider_indices] = np.nan_to_num(cells)
    return validate_slider_values(values, path)


def _match_slider_columns(table: Table, sliders: SliderSet) -> tuple[list[int], list[int]]:
    """Return the indices of the columns of values, and for each the index of its slider or -1."""
    mode_count = len(sliders.explained_variance_ratios)
    index_by_key = {_normalise_slider_name(name): index for index, name in enumerate(sliders.names)}
    column_keys = [_normalise_slider_name(name) for name in table.column_names]
    # A header may end in a unit or a fraction of the variance, as in "PC1 (37%)".
    column_keys = [
        key if key in index_by_key else _normalise_slider_name(_ANNOTATION_PATTERN.sub("", name))
        for key, name in zip(column_keys, table.column_names, strict=True)
    ]
    numeric_columns = table.list_numeric_columns()
    # The first column may hold row names, some of which look numeric, so it must be entirely numeric.
    column_indices = [
        index
        for index, key in enumerate(column_keys)
        if key in index_by_key
        or (key not in _ROW_NAME_KEYS and index in numeric_columns and (index > 0 or table.is_numeric(0)))
    ]
    keys = [column_keys[index] for index in column_indices]
    if not table.header or (index_by_key.keys().isdisjoint(keys) and _is_enumeration(keys)):
        if not 0 < len(keys) <= mode_count:
            raise InputError(f"{table.path}: has {len(keys)} numeric columns, and the model has {mode_count} modes")
        return column_indices, list(range(len(keys)))
    for key in keys:
        if (match := _MODE_KEY_PATTERN.fullmatch(key)) and 1 <= int(match["number"]) <= mode_count:
            index_by_key.setdefault(key, int(match["number"]) - 1)
    return column_indices, [index_by_key.get(key, -1) for key in keys]


def _is_enumeration(keys: list[str]) -> bool:
    """Return whether `keys` only count the columns, from 0 or 1 and with one prefix, as do "c1", "c2" and "c3"."""
    prefix = keys[0][:-1] if keys else ""
    return any(keys == [f"{prefix}{index + start}" for index in range(len(keys))] for start in (0, 1)) and not (
        prefix[-1:].isdigit()
    )


def validate_slider_values(values: Array, source: object) -> Array:
    """Return `values`. Raise an error that names `source` if any is NaN or exceeds `MAX_SLIDER_VALUE` in magnitude."""
    if not (np.abs(values) <= MAX_SLIDER_VALUE).all():
        raise InputError(f"{source}: slider values must lie between -{MAX_SLIDER_VALUE} and {MAX_SLIDER_VALUE}")
    return values


def _normalise_slider_name(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", name).casefold()))
