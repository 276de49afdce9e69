"""The core's array type, and the few operations that numpy lacks or performs slowly."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]


def freeze_array(values: ArrayLike, *, copy: bool = True) -> Array:
    """Return `values` as a read-only array, so that results that are cached from it cannot become stale.

    A writable array, or a view of one, is copied. For a new array that nothing else uses, `copy=False` freezes it in
    place.
    """
    array = np.asarray(values)
    owner = array.base if isinstance(array.base, np.ndarray) else array
    if copy and (array.flags.writeable or owner.flags.writeable):
        array = array.copy(order="K")
        owner = array
    array.setflags(write=False)
    owner.setflags(write=False)
    return array


def freeze_fields(instance: object, *field_names: str) -> None:
    """Apply `freeze_array` to fields of a frozen dataclass. Each holds an array, a dict of arrays, or None."""
    for name in field_names:
        value = getattr(instance, name)
        if isinstance(value, dict):
            object.__setattr__(instance, name, {key: freeze_array(item) for key, item in value.items()})
        elif value is not None:
            object.__setattr__(instance, name, freeze_array(value))


def dot(a: Array, b: Array) -> Array:
    """Return the dot products along the last axis."""
    return np.einsum("...i,...i->...", a, b)


def cross(a: Array, b: Array) -> Array:
    """Return the cross products along the last axis."""
    ax, ay, az = (a[..., axis] for axis in range(3))
    bx, by, bz = (b[..., axis] for axis in range(3))
    return np.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], axis=-1)


def project_to_tangent_plane(vectors: Array, normals: Array) -> Array:
    """Return the components of (N, 3) `vectors` that are orthogonal to the (N, 3) unit `normals`."""
    return vectors - normals * dot(vectors, normals)[:, None]


def compute_outer_products(vectors: Array) -> Array:
    """Return the (N, D, D) outer product of each of the (N, D) `vectors` with itself."""
    return np.einsum("na,nb->nab", vectors, vectors)


def compute_norms(vectors: Array) -> Array:
    """Return the Euclidean norms along the last axis."""
    return np.sqrt(dot(vectors, vectors))


def normalise_vectors(vectors: Array) -> Array:
    """Return `vectors` scaled to unit length along the last axis. Zero vectors stay zero."""
    return vectors / np.maximum(compute_norms(vectors), np.finfo(vectors.dtype).tiny)[..., None]


def segment_sum(segment_indices: Array, values: Array, segment_count: int) -> Array:
    """Return the (segment_count, D) sums of the rows of (N, D) `values`, grouped by (N,) `segment_indices`."""
    return np.stack([np.bincount(segment_indices, column, segment_count) for column in values.T], axis=1)


def concatenate_ranges(starts: Array, sizes: Array, step: int = 1) -> Array:
    """Return the concatenation over i of `starts[i] + step * arange(sizes[i])`."""
    return np.repeat(starts - step * (np.cumsum(sizes) - sizes), sizes) + step * np.arange(sizes.sum())


def expand_ranges(first: Array, last: Array) -> tuple[Array, Array]:
    """Return the range index i and the value of every integer from `first[i]` to `last[i]` inclusive."""
    sizes = np.maximum(last - first + 1, 0).astype(np.intp)
    return np.repeat(np.arange(len(sizes)), sizes), concatenate_ranges(first.astype(np.intp), sizes)


def iterate_batches(item_count: int, batch_size: int) -> Iterator[slice]:
    """Return consecutive slices of `batch_size` items that cover `item_count` items."""
    return (slice(start, start + batch_size) for start in range(0, item_count, batch_size))
