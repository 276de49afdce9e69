"""Drivers that keep the rest length of each Stretch To constraint of a live rig at the length of its bone."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from .drivers import add_driver, add_linear_array, get_key_source, remove_driven_properties

_PROPERTY_PREFIX = "morphwright_stretch"
# On a pose bone: the undriven rest lengths, by constraint name.
_LENGTHS_PROPERTY = "morphwright_rest_lengths"


def iterate_stretch_constraints(bone: Any) -> Iterator[Any]:
    return (constraint for constraint in bone.constraints if constraint.type == "STRETCH_TO")


def add_stretch_drivers(bone: Any, keys: Sequence[Any], directions: Array, scales: Array) -> None:
    """Scale the rest lengths of the pose bone `bone` by the norm of a vector, over a scalar.

    They are the sums of (K + 1, 3) `directions` and (K + 1,) `scales`, weighted by 1 and the values of the K `keys`.
    """
    if not (constraints := list(iterate_stretch_constraints(bone))):
        return
    rig = bone.id_data
    terms = np.column_stack([directions, scales])
    name = f"{_PROPERTY_PREFIX}{rig.pose.bones.find(bone.name)}"
    sources = add_linear_array(rig, name, [get_key_source(key) for key in keys], terms[1:].T, terms[0])
    bone[_LENGTHS_PROPERTY] = {constraint.name: constraint.rest_length for constraint in constraints}
    for constraint in constraints:
        add_driver(constraint, "rest_length", f"{constraint.rest_length:.9f}*sqrt(a*a+b*b+c*c)/max(d,0.001)", sources)


def remove_stretch_drivers(rig: Any) -> None:
    """Invert `add_stretch_drivers` for all the bones of `rig`."""
    remove_driven_properties(rig, _PROPERTY_PREFIX)
    for bone in rig.pose.bones:
        for name, length in bone.pop(_LENGTHS_PROPERTY, {}).items():
            if constraint := bone.constraints.get(name):
                constraint.driver_remove("rest_length")
                constraint.rest_length = length
