"""Detection of specimens that are mirror images of the others."""

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..statistics.procrustes import solve_generalised_procrustes
from .specimens import Landmarks

# A specimen is mirrored if, unreflected, it is this many times as far from the mean as reflected, and as the median.
_MIN_DISTANCE_RATIO = 3
_MAX_NAMED_SPECIMENS = 5


def check_handedness(landmarks: Landmarks, shapes: Array, mean: Array) -> None:
    """Raise `InputError` if some of the centred (N, P, D) `shapes`, whose mean is `mean`, are clearly mirrored."""
    _, point_count, dimension_count = shapes.shape
    # A simplex has either handedness by chance.
    if point_count <= dimension_count + 1 or (np.linalg.det(shapes.transpose(0, 2, 1) @ mean) >= 0).all():
        return
    alignment = solve_generalised_procrustes(shapes, allow_reflection=True)
    unit_mean = alignment.mean / np.linalg.norm(alignment.mean)
    singular_values = np.linalg.svd(alignment.aligned_shapes.transpose(0, 2, 1) @ unit_mean, compute_uv=False)
    squared_distances = np.maximum(2 - 2 * singular_values.sum(axis=1), np.finfo(float).eps)
    unreflected_squared_distances = squared_distances + 4 * singular_values[:, -1]
    thresholds = _MIN_DISTANCE_RATIO**2 * np.maximum(squared_distances, np.median(squared_distances))
    is_mirrored = (np.linalg.det(alignment.rotations) < 0) & (unreflected_squared_distances > thresholds)
    names = [landmarks.specimen_names[index] for index in np.flatnonzero(is_mirrored)[:_MAX_NAMED_SPECIMENS]]
    if names:
        mirrored_count = int(is_mirrored.sum())
        listed_names = ", ".join(names) + (f" and {mirrored_count - len(names)} more" * (mirrored_count > len(names)))
        subject = (
            f"specimen {listed_names} is a mirror image"
            if mirrored_count == 1
            else f"specimens {listed_names} are mirror images"
        )
        raise InputError(f"{landmarks.source}: {subject} of the others; allow mirroring (--reflect), or use --skip")
