"""Blending more examples than a material can read weights for.

Drivers rank the examples by weight. Each of the strongest gets a slot: one number, its tile index plus half of the
amount by which its weight exceeds that of the next in rank. The shader samples the tiles of the slots, and gives the
remaining weight to a tile with the mean. That is exact unless more examples than slots differ from their mean weight.
"""

from collections.abc import Sequence
from string import ascii_letters
from typing import Any

import numpy as np

from ...core.arrays import Array, iterate_batches
from ...core.baking.texture_set import MAX_BLEND_COUNT
from ...core.geometry.shaders import UDIM_TILES_PER_ROW
from .drivers import DriverRow, DriverSource, add_driven_array
from .node_trees import add_node

# A sort key is the quantised weight times `_INDEX_RANGE`, plus the tile index. Single precision holds it exactly.
_INDEX_RANGE = 256
_WEIGHT_LEVELS = 16384
# An expression has at most 255 characters.
_KEYS_PER_EXPRESSION = 28


def add_slot_drivers(obj: Any, name: str, weights: Sequence[DriverRow]) -> list[DriverRow]:
    """Rank the `weights` of the tiles in custom properties that start with `name`, and return a row for each slot."""
    key_rows = [
        (f"floor(({expression})*{_WEIGHT_LEVELS})*{_INDEX_RANGE}+{index}", sources)
        for index, (expression, sources) in enumerate(weights)
    ]
    keys = add_driven_array(obj, f"{name}_keys", key_rows)
    chunks = [keys[batch] for batch in iterate_batches(len(keys), _KEYS_PER_EXPRESSION)]
    ranked_keys: list[DriverSource] = []
    for rank in range(MAX_BLEND_COUNT + 1):
        rows = [_format_maximum(chunk, ranked_keys[-1:]) for chunk in chunks]
        if len(rows) > 1:
            rows = [_format_maximum(add_driven_array(obj, f"{name}_chunks_{rank}", rows), [])]
        ranked_keys += add_driven_array(obj, f"{name}_rank_{rank}", rows)
    expression = f"fmod(a,{_INDEX_RANGE})+(floor(a/{_INDEX_RANGE})-floor(b/{_INDEX_RANGE}))/{2 * _WEIGHT_LEVELS}"
    return [(expression, [key, ranked_keys[-1]]) for key in ranked_keys[:-1]]


def _format_maximum(keys: list[DriverSource], limit: list[DriverSource]) -> DriverRow:
    """Return the row for the greatest of `keys` that is below `limit`, which has one source or none."""
    limit_name = ascii_letters[len(keys)]
    terms = (f"{name}*({name}<{limit_name})" if limit else name for name in ascii_letters[: len(keys)])
    return f"max(0,{','.join(terms)})", keys + limit


def decode_slots(slots: Array, tile_count: int) -> Array:
    """Return the (T,) weights of the tiles, of which the last is the mean, for the values of the `slots`."""
    weights = np.bincount(slots.astype(int), 2 * (slots % 1), tile_count)
    weights[-1] = 1 - weights.sum()
    return weights


def add_slot_nodes(tree: Any, slots: Sequence[Any], tile_count: int, column: int) -> list[tuple[Any, Any]]:
    """Return the UV offset and the weight socket of each of the output sockets `slots`, and then those of the mean."""

    def add_math_node(operation: str, step: int, row: int, *operands: Any) -> Any:
        inputs = dict(enumerate(operands))
        return add_node(tree, "ShaderNodeMath", column + step, 1.5 * row, inputs, operation=operation).outputs[0]

    tiles = []
    mean_weight: Any = 1
    for row, slot in enumerate(slots):
        weight = add_math_node("MULTIPLY", 1, row, add_math_node("FRACT", 0, row, slot), 2)
        mean_weight = add_math_node("SUBTRACT", 2, row, mean_weight, weight)
        # The addend keeps the rounding of the quotient from changing the row.
        quotient = add_math_node("MULTIPLY_ADD", 3, row, slot, 1 / UDIM_TILES_PER_ROW, 0.01)
        v = add_math_node("FLOOR", 4, row, quotient)
        u = add_math_node("MULTIPLY_ADD", 6, row, v, -UDIM_TILES_PER_ROW, add_math_node("FLOOR", 5, row, slot))
        tiles.append((add_node(tree, "ShaderNodeCombineXYZ", column + 7, 1.5 * row, {0: u, 1: v}).outputs[0], weight))
    return [*tiles, (get_tile_offset(tile_count - 1), mean_weight)]


def get_tile_offset(index: int) -> tuple[int, int, int]:
    return index % UDIM_TILES_PER_ROW, index // UDIM_TILES_PER_ROW, 0
