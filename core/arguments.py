"""Validation of the arguments of public functions. Each check raises `InputError` that names the parameter."""

import inspect
import math
import os
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, is_protocol

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .errors import InputError

type Constraint = Callable[[str, Any], None]
"""Takes a parameter's name and value, and raises `InputError` if the value is invalid."""

# For each annotation that admits more than its own instances: the accepted types, and their description.
_ACCEPTED_TYPES: dict[Any, tuple[Any, str]] = {
    int: (Integral, "an integer"),
    float: (Real, "a number"),
    bool: ((Integral, np.bool_), "True or False"),
    str: (str, "text"),
    dict: (Mapping, "a dict"),
    Mapping: (Mapping, "a dict"),
    os.PathLike: (os.PathLike, "a path"),
    NoneType: (NoneType, "None"),
    Callable: (Callable, "a function"),
}
_CONTAINER_TYPES = (Sequence, Collection, Iterable, list, tuple)


def validate_arguments[Function: Callable[..., Any]](**constraints: Constraint) -> Callable[[Function], Function]:
    """Return a decorator that checks a function's arguments against its annotations, and then `constraints`.

    Nested lists are converted where the annotation is `Array`. A constraint does not apply to None.
    """

    def decorate_function(function: Function) -> Function:
        get_signature = cache(lambda: inspect.signature(function))

        @wraps(function)
        def call_function(*args: Any, **kwargs: Any) -> Any:
            signature = get_signature()
            bound = signature.bind(*args, **kwargs)
            for name, value in bound.arguments.items():
                converted = _convert_argument(name, value, signature.parameters[name].annotation)
                if converted is not None and name in constraints:
                    constraints[name](name, converted)
                bound.arguments[name] = converted
            return function(*bound.args, **bound.kwargs)

        return call_function  # type: ignore[return-value]

    return decorate_function


def require_range(minimum: float, maximum: float = math.inf) -> Constraint:
    """Return the constraint that a number is finite, and from `minimum` to `maximum`."""

    def validate_range(name: str, value: float) -> None:
        if not (math.isfinite(value) and minimum <= value <= maximum):
            bounds = f"at least {minimum:g}" if maximum == math.inf else f"{minimum:g} to {maximum:g}"
            raise InputError(f"{name}: expected {bounds}, got {value}")

    return validate_range


def require_shape(*shapes: tuple[int | None, ...]) -> Constraint:
    """Return the constraint that an array has one of `shapes`, in which None is any length above 0."""

    def validate_shape(name: str, value: ArrayLike) -> None:
        actual = np.shape(value)
        for shape in shapes:
            pairs = zip(actual, shape, strict=False)
            if len(actual) == len(shape) and all(length == (limit or length) > 0 for length, limit in pairs):
                return
        expected = " or ".join(str(shape).replace("None", "N") for shape in shapes)
        raise InputError(f"{name}: has shape {actual}; expected {expected}")

    return validate_shape


def validate_not_empty(name: str, value: object) -> None:
    if isinstance(value, list | tuple) and not value:
        raise InputError(f"{name}: is an empty list")


def validate_up_axis(name: str, value: str) -> None:
    if value not in ("X", "Y", "Z"):
        raise InputError(f"{name}: expected X, Y or Z, got {value!r}")


def validate_index(name: str, index: int, item_count: int) -> None:
    """Require an index into `item_count` items. A negative one counts from the end."""
    if not -item_count <= index < item_count:
        raise InputError(f"{name}: expected the index of one of the {item_count} examples, from 0, got {index}")


validate_points = require_shape((None, 2), (None, 3))
validate_image = require_shape((None, None), *((None, None, channel_count) for channel_count in (1, 2, 3, 4)))


def _convert_argument(name: str, value: Any, annotation: Any) -> Any:
    members = _get_union_members(annotation)
    if value is None and NoneType in members:
        return None
    if annotation == ArrayLike or get_origin(members[0]) is np.ndarray:
        return convert_array(name, value)
    if not any(_is_instance(value, member) for member in members):
        raise InputError(f"{name}: expected {_describe_type(annotation)}, got {_describe_value(value)}")
    return value


def convert_array(name: str, value: Any) -> Array:
    """Return `value` as a numeric array, without copying one."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name}: has rows of different lengths") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name}: expected numbers, got {_describe_value(value)}")
    return array


def _get_union_members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _get_runtime_type(annotation: Any) -> Any:
    """Return `annotation` without its type arguments. A callback protocol gives `Callable`."""
    origin = get_origin(annotation) or annotation
    return Callable if is_protocol(origin) and "__call__" in vars(origin) else origin


def _is_instance(value: Any, annotation: Any) -> bool:
    """Return whether `value` fits `annotation`. The items of a lazy sequence, and forward references, always do."""
    if len(members := _get_union_members(annotation)) > 1:
        return any(_is_instance(value, member) for member in members)
    origin = _get_runtime_type(annotation)
    if origin in _CONTAINER_TYPES:
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            return False
        item_type = next(iter(get_args(annotation)), Any)
        # Labels may be numbers as well as text.
        return (
            item_type is str
            or not isinstance(value, list | tuple)
            or all(_is_instance(item, item_type) for item in value)
        )
    if origin in _ACCEPTED_TYPES:
        return isinstance(value, _ACCEPTED_TYPES[origin][0])
    is_own_class = isinstance(origin, type) and origin.__module__.startswith(__name__.rpartition(".")[0])
    return not is_own_class or isinstance(value, origin)


def _describe_type(annotation: Any) -> str:
    if len(members := _get_union_members(annotation)) > 1:
        is_path = any(get_origin(member) is os.PathLike for member in members)
        return " or ".join(_describe_type(member) for member in members if not (is_path and member is str))
    origin = _get_runtime_type(annotation)
    if origin in _CONTAINER_TYPES:
        return f"a list (each item: {_describe_type(next(iter(get_args(annotation)), Any))})"
    return _ACCEPTED_TYPES[origin][1] if origin in _ACCEPTED_TYPES else str(getattr(origin, "__name__", origin))


def _describe_value(value: Any) -> str:
    if isinstance(value, list | tuple) and value:
        return f"[{_describe_value(value[0])}{', ...' * (len(value) > 1)}]"
    return reprlib.repr(value) if isinstance(value, str | Real | None) else type(value).__name__
