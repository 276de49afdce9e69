"""Whether a mesh counts as flat-shaded."""

from ..arrays import Array

# A low-poly model may have tiny smooth parts.
_MAX_SMOOTH_AREA_FRACTION = 0.01


def is_flat_shaded(areas: Array, is_flat: Array) -> bool:
    """Return whether the faces of the (F,) mask `is_flat` have nearly all of the (F,) `areas`."""
    return bool(areas[~is_flat].sum() < _MAX_SMOOTH_AREA_FRACTION * areas.sum())
