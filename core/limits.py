"""Size limits, which reject up front the inputs that would later exhaust memory."""

from .errors import InputError

MAX_FILE_BYTES = 4 * 10**9
MAX_VERTICES = 20_000_000
MAX_EXAMPLES = 10_000
MAX_MODEL_VERTICES = 150_000_000
"""The limit on the example count times the base's vertex count."""
MAX_BLEND_ARRAY_BYTES = 2 * 10**9
"""Blender stores the byte size of a custom property in 32 bits."""


def check_limit(source_name: object, count: int, limit: int, item_name: str) -> None:
    """Raise `InputError` if `count` exceeds `limit`. `source_name` is the file or object; `item_name` is plural."""
    if count > limit:
        raise InputError(f"{source_name}: has {count:,} {item_name}, and the limit is {limit:,}")


def check_model_size(source_name: object, example_count: int, base_vertex_count: int = 0) -> None:
    """Raise `InputError` if a model would be too large. Call it again once `base_vertex_count` is known."""
    check_limit(source_name, example_count, MAX_EXAMPLES, "examples")
    item_name = f"vertices in total ({example_count:,} examples * {base_vertex_count:,} base vertices)"
    check_limit(source_name, example_count * base_vertex_count, MAX_MODEL_VERTICES, item_name)
