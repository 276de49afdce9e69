"""Procedural chairs: a shape class too varied for one topology."""

import numpy as np

from ..arrays import Array, normalise_vectors
from ..geometry.join import join_meshes
from ..geometry.mesh import Mesh


def generate_chair(seed: int) -> Mesh:
    """Return a chair facing -Y, with Z up, in metres. Its legs, rails, arms, slats and proportions are random."""
    rng = np.random.default_rng(seed)
    half_width = rng.uniform(0.19, 0.34)
    half_depth = rng.uniform(0.18, 0.3)
    seat_height = rng.uniform(0.28, 0.62)
    seat_half_thickness = rng.uniform(0.02, 0.045)
    bar_radius = rng.uniform(0.016, 0.03)
    back_bottom = np.array([0, half_depth - bar_radius, seat_height])
    back_top = np.array([0, half_depth + rng.uniform(-0.02, 0.14), seat_height + rng.uniform(0.3, 0.7)])
    post_offset = np.array([half_width - bar_radius, 0, 0])

    def interpolate_back(fraction: float) -> Array:
        return back_bottom + fraction * (back_top - back_bottom)

    def create_back_panel(start: Array, end: Array) -> Mesh:
        return _create_box(start, end, half_width - 2 * bar_radius, bar_radius)

    seat = _create_box([0, -half_depth, seat_height], [0, half_depth, seat_height], half_width, seat_half_thickness)
    parts = [seat, *_create_legs(rng, half_width, half_depth, seat_height - seat_half_thickness, bar_radius)]
    parts += [
        _create_bar(back_bottom + offset, back_top + offset, bar_radius) for offset in (-post_offset, post_offset)
    ]
    back_style = ("solid", "ladder", "slatted")[rng.integers(3)]
    slat_count = rng.integers(1, 5)
    if back_style == "solid":
        parts.append(create_back_panel(interpolate_back(rng.choice([0, rng.uniform(0.2, 0.6)])), back_top))
    elif back_style == "ladder":
        for fraction in np.linspace(1, 0, slat_count + 1)[:-1]:
            parts.append(create_back_panel(interpolate_back(fraction - 0.12), interpolate_back(fraction)))
    else:
        slat_top = interpolate_back(0.87)
        parts.append(create_back_panel(slat_top, back_top))
        for offset in np.outer(np.linspace(-1, 1, slat_count + 2)[1:-1], post_offset):
            parts.append(_create_bar(back_bottom + offset, slat_top + offset, bar_radius))
    if rng.random() < 0.5:
        arm_rear = interpolate_back(rng.uniform(0.17, 0.26) / (back_top[2] - seat_height))
        arm_front = np.array([0, -half_depth * rng.uniform(0.5, 0.9), arm_rear[2]])
        support_bottom = np.array([0, arm_front[1], seat_height + seat_half_thickness])
        for offset in (post_offset, -post_offset):
            parts.append(_create_bar(arm_front + offset - [0, bar_radius, 0], arm_rear + offset, bar_radius))
            parts.append(_create_bar(support_bottom + offset, arm_front + offset, bar_radius))
    return join_meshes(parts, f"chair{seed}")


def _create_legs(
    rng: np.random.Generator, half_width: float, half_depth: float, height: float, bar_radius: float
) -> list[Mesh]:
    """Return a column on a star base, two side panels, or three or four legs with optional rails."""
    leg_count = rng.choice([1, 2, 3, 4, 4, 4])
    x = half_width - bar_radius
    y = half_depth - bar_radius
    if leg_count == 1:
        spoke_count = rng.integers(3, 6)
        spoke_length = rng.uniform(0.22, 0.34)
        spokes = [
            _create_bar([0, 0, 0.08], [spoke_length * np.sin(t), spoke_length * np.cos(t), bar_radius], bar_radius)
            for t in 2 * np.pi * np.arange(spoke_count) / spoke_count
        ]
        return [_create_bar([0, 0, 0.06], [0, 0, height], 1.5 * bar_radius), *spokes]
    if leg_count == 2:
        return [_create_box([sign * x, 0, 0], [sign * x, 0, height], bar_radius, 0.9 * half_depth) for sign in (-1, 1)]
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]] if leg_count == 4 else [[-1, -1], [1, -1], [0, 1]])
    tops = np.column_stack([corners * [x, y], np.full(leg_count, height)])
    bottoms = tops * [1, 1, 0] * rng.uniform(1, 1.3)
    legs = [_create_bar(bottom, top, bar_radius) for bottom, top in zip(bottoms, tops, strict=True)]
    joints = bottoms + rng.uniform(0.25, 0.55) * (tops - bottoms)
    rails = [_create_bar(joints[index - 1], joints[index], 0.8 * bar_radius) for index in range(leg_count)]
    return legs + rails if rng.integers(2) else legs


def _create_bar(start: Array | list[float], end: Array | list[float], radius: float) -> Mesh:
    """Return a box of square section whose sides are `radius` from its axis."""
    return _create_box(start, end, radius, radius)


def _create_box(start: Array | list[float], end: Array | list[float], half_width: float, half_depth: float) -> Mesh:
    """Return a box whose axis runs from `start` to `end`, with its width as nearly along X as possible."""
    end_points = np.array([start, end], float)
    axis = normalise_vectors(end_points[1] - end_points[0])
    depth_axis = normalise_vectors(np.cross(axis, [1, 0, 0] if abs(axis[0]) < 0.6 else [0, 0, 1]))
    half_axes = [np.cross(depth_axis, axis) * half_width, depth_axis * half_depth]
    section = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ half_axes
    quads = np.array([[3, 2, 1, 0], [4, 5, 6, 7], *([i, (i + 1) % 4, (i + 1) % 4 + 4, i + 4] for i in range(4))])
    return Mesh((end_points[:, None] + section).reshape(-1, 3), quads[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3))
