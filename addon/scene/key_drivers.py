"""Copying the drivers of shape keys, through plain data that can outlive their source object."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...core.notices import report_notice
from .hierarchy import find_armature
from .sliders import get_shape_keys, is_model

type _Properties = dict[str, Any]


@dataclass(frozen=True)
class DriverTarget:
    """What a driver variable reads. `owner_index` indexes a list of datablocks, or is None if the target is unset."""

    owner_index: int | None
    properties: _Properties


@dataclass(frozen=True)
class KeyDriver:
    """The driver of the value of the shape key `key_name`. The other fields hold its RNA properties."""

    key_name: str
    curve: _Properties
    driver: _Properties
    variables: list[tuple[_Properties, list[DriverTarget]]]
    keyframes: list[_Properties]
    modifiers: list[tuple[str, _Properties]]


def list_driven_keys(obj: Any) -> list[tuple[Any, Any]]:
    """Return each shape key of the mesh object `obj` whose value has a driver, with that driver's F-curve."""
    animation = obj.data.shape_keys and obj.data.shape_keys.animation_data
    curves = {curve.data_path: curve for curve in animation.drivers} if animation else {}
    return [(key, curves[path]) for key in get_shape_keys(obj) if (path := key.path_from_id("value")) in curves]


def read_key_drivers(obj: Any) -> list[KeyDriver]:
    """Return the drivers of the shape keys of `obj` that read only it or its armature, and report the others."""
    owners = _list_owners(obj)
    drivers = []
    for key, curve in list_driven_keys(obj):
        driver = curve.driver
        datablocks = {target.id for target in list_driver_targets(curve)}
        if foreign_names := sorted(datablock.name for datablock in datablocks.difference(owners, [None])):
            _report_omitted_driver(key.name, f"reads {', '.join(foreign_names)}")
        elif driver.type == "SCRIPTED" and not driver.is_simple_expression:
            _report_omitted_driver(key.name, "runs Python")
        else:
            drivers.append(_read_driver(key.name, curve, owners))
    return drivers


def add_key_drivers(obj: Any, drivers: Sequence[KeyDriver]) -> None:
    """Give the shape keys of `obj` their `drivers`, which then read `obj` and its armature."""
    keys = {key.name: key for key in get_shape_keys(obj)}
    owners = _list_owners(obj)
    for source in drivers:
        if source.key_name not in keys:
            # An instance of a model has no sliders to drive.
            if is_model(obj):
                _report_omitted_driver(source.key_name, "belongs to a slider that is not written as a shape key")
            continue
        _write_driver(keys[source.key_name], source, owners)


def copy_key_controls(pairs: Sequence[tuple[Any, Any]]) -> None:
    """Give the second shape key of each pair the range and the driver of the first, and the action if it has none."""
    for source, copy in pairs:
        copy.slider_min = min(source.slider_min, copy.slider_min)
        copy.slider_max = source.slider_max
        copy.slider_min = source.slider_min
        copy.mute = source.mute
        if not (source_animation := source.id_data.animation_data):
            continue
        animation = copy.id_data.animation_data_create()
        if source_animation.action and not animation.action:
            animation.action = source_animation.action
            animation.action_slot = source_animation.action_slot
        if curve := source_animation.drivers.find(source.path_from_id("value")):
            owners = [target.id for target in list_driver_targets(curve)]
            copy_owners = [copy.id_data if owner == source.id_data else owner for owner in owners]
            _write_driver(copy, _read_driver(source.name, curve, owners), copy_owners)


def list_driver_targets(curve: Any) -> list[Any]:
    return [target for variable in curve.driver.variables for target in variable.targets]


def _read_driver(key_name: str, curve: Any, owners: list[Any]) -> KeyDriver:
    variables = [
        (_read_properties(variable), [_read_target(target, owners) for target in variable.targets])
        for variable in curve.driver.variables
    ]
    keyframes = [_read_properties(point) for point in curve.keyframe_points]
    modifiers = [(modifier.type, _read_properties(modifier)) for modifier in curve.modifiers]
    curve_properties = {"extrapolation": curve.extrapolation, "mute": curve.mute}
    return KeyDriver(key_name, curve_properties, _read_properties(curve.driver), variables, keyframes, modifiers)


def _write_driver(key: Any, source: KeyDriver, owners: list[Any]) -> None:
    curve = key.driver_add("value")
    _write_properties(curve, source.curve)
    _write_properties(curve.driver, source.driver)
    for properties, targets in source.variables:
        variable = curve.driver.variables.new()
        _write_properties(variable, properties)
        for target, source_target in zip(variable.targets, targets, strict=True):
            _write_properties(target, source_target.properties)
            target.id = None if source_target.owner_index is None else owners[source_target.owner_index]
    _write_curve_shape(curve, source)


def _write_curve_shape(curve: Any, source: KeyDriver) -> None:
    """Replace the default keyframes and modifiers of the driver's F-curve `curve` with those of `source`."""
    curve.keyframe_points.clear()
    curve.keyframe_points.add(len(source.keyframes))
    for point, properties in zip(curve.keyframe_points, source.keyframes, strict=True):
        _write_properties(point, properties)
    for modifier in list(curve.modifiers):
        curve.modifiers.remove(modifier)
    for modifier_type, properties in source.modifiers:
        _write_properties(curve.modifiers.new(modifier_type), properties)
    curve.update()


def _list_owners(obj: Any) -> list[Any]:
    """Return the datablocks that a result has a counterpart of. Those of a missing armature are None."""
    armature = find_armature(obj)
    return [obj, obj.data, obj.data.shape_keys, armature, armature and armature.data]


def _read_target(target: Any, owners: list[Any]) -> DriverTarget:
    return DriverTarget(owners.index(target.id) if target.id else None, _read_properties(target))


def _read_properties(struct: Any) -> _Properties:
    """Return the editable numbers, strings and arrays of `struct`. Arrays are last, as other values set their size."""
    items = [item for item in struct.bl_rna.properties if item.type not in ("POINTER", "COLLECTION")]
    names = [item.identifier for item in items if not struct.is_property_readonly(item.identifier)]
    array_names = {item.identifier for item in items if getattr(item, "is_array", False)}
    properties = {name: getattr(struct, name) for name in names if name not in array_names}
    return properties | {name: tuple(getattr(struct, name)) for name in names if name in array_names}


def _write_properties(struct: Any, properties: _Properties) -> None:
    for name, value in properties.items():
        setattr(struct, name, value)


def _report_omitted_driver(key_name: str, cause: str) -> None:
    report_notice(f"{key_name}: the driver of this shape key is omitted, because it {cause}")
