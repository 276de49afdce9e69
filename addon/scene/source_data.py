"""What a `Mesh` cannot hold: the materials, rig and shape keys of its source objects."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.geometry.backdrop import find_subject_vertices
from ...core.geometry.displacement_transfer import transfer_displacements
from ...core.geometry.mesh import Mesh, PolygonData
from ...core.geometry.provenance import SourceFeature
from ...core.geometry.submesh import select_vertices
from ...core.geometry.topology import reverse_corner_indices
from .arrays import get_attribute, transform_points
from .attach import copy_attachment, get_attached_objects
from .bind_shape import read_bind_positions
from .bones import get_own_bone_names
from .hierarchy import find_armature
from .key_drivers import KeyDriver, list_driven_keys, read_key_drivers
from .materials import COLOUR_ATTRIBUTE, Materials, collect_materials, get_original_name, list_colour_attributes
from .node_trees import list_images
from .part_data import WholeModelReader, read_model_group_weights
from .parts import read_vertex_indices
from .read import object_to_mesh, read_polygon_data, read_unmodified_surface, read_world_positions
from .rig import RigSource, is_rig_live, use_rest_pose
from .shape_keys import compute_mixed_positions
from .sliders import COLOUR_MODIFIER, find_keys, get_model_summary, get_shape_keys, get_slider_keys, is_model
from .texture_materials import find_blend_node


@dataclass(frozen=True, eq=False)
class ShapeKeySource:
    """A shape key's (V, 3) world offsets and the range of its value."""

    offsets: Array
    slider_min: float
    slider_max: float


@dataclass(frozen=True, eq=False)
class Deformation:
    """The data that animates a mesh of V vertices, in the world frame of its source objects.

    Attributes:
        surface: the shape from which the results derive. Its `vertex_data` holds the vertex groups.
        bind_positions: (V, 3) the shape that the bones fit.
        shape_keys: by name, without a model's sliders.
        key_animation: the action and the action slot that animate the shape keys, if any.
        attachments: unlinked copies of the objects that are attached to a model.
        drivers: those of the shape keys, a model's sliders included.
        clears_pose: whether to reset the pose of a rig that was read at rest, as it would move a result off its target.
    """

    surface: Mesh
    bind_positions: Array
    shape_keys: dict[str, ShapeKeySource]
    key_animation: tuple[Any, Any] | None
    rig: RigSource | None
    attachments: tuple[Any, ...] = ()
    drivers: Sequence[KeyDriver] = ()
    clears_pose: bool = False

    def restrict_to_subject(self) -> "Deformation":
        """Return the deformation without the vertices of a floor or backdrop, which registration sets aside."""
        is_subject = find_subject_vertices(self.surface)
        return replace(
            self,
            surface=select_vertices(self.surface, is_subject),
            bind_positions=self.bind_positions[is_subject],
            shape_keys={name: replace(key, offsets=key.offsets[is_subject]) for name, key in self.shape_keys.items()},
        )


@dataclass(frozen=True, eq=False)
class SourceData:
    """The Blender data of a mesh's source. It stays valid when the source's mesh objects are removed.

    Attributes:
        materials: by the names in the mesh's `layout`.
        layout: the current UV maps and material slots of a model object, which the user may have edited.
        attributes: the domain and the (N, 4) values of each other colour attribute that the materials read.
        corner_vertices: (C,) the vertex of each corner of `attributes`, which reveals a reversed winding.
        has_colour_sliders: whether the materials are those of a model whose colours vary.
        slider_names: the current names of a model object's sliders, by the names that they were created with.
        import_rotation: the (3, 3) matrix from the frame of the source file to that of its objects.
    """

    materials: Materials = field(default_factory=dict)
    deformation: Deformation | None = None
    layout: PolygonData | None = None
    attributes: dict[str, tuple[str, Array]] = field(default_factory=dict)
    has_colour_sliders: bool = False
    slider_names: dict[str, str] = field(default_factory=dict)
    import_rotation: Array = field(default_factory=lambda: np.eye(3))
    corner_vertices: Array | None = None

    def list_objects(self) -> list[Any]:
        """Return the objects that must outlive the source: its armature and the copies of its attachments."""
        if not self.deformation:
            return []
        rig = self.deformation.rig
        return [*self.deformation.attachments, *([rig.armature] if rig else [])]

    def update_layout(self, mesh: Mesh) -> Mesh:
        """Return `mesh` with `layout` and `attributes`, if it has the source's topology."""
        layout = mesh.polygons
        if self.layout and np.array_equal(self.layout.corner_vertices, layout.corner_vertices):
            layout = replace(self.layout, triangles=layout.triangles)
        corner_data = dict(layout.corner_data)
        vertex_data = dict(mesh.vertex_data)
        for name, (domain, values) in self.attributes.items():
            if domain == "POINT" and len(values) == len(mesh.vertices):
                vertex_data[name] = values
            elif domain == "CORNER" and len(values) == len(layout.corner_vertices):
                order = reverse_corner_indices(layout.corner_counts)
                is_reversed = (
                    self.corner_vertices is not None and (self.corner_vertices == layout.corner_vertices[order]).all()
                )
                corner_data[name] = values[order] if is_reversed else values
        return replace(mesh, layout=replace(layout, corner_data=corner_data), vertex_data=vertex_data)


def list_source_features(objects: Sequence[Any]) -> tuple[SourceFeature, ...]:
    """Return which kinds of `SourceData` the `objects` have."""
    mesh_objects = [obj for obj in objects if obj.type == "MESH"]
    materials = collect_materials(objects).values()
    is_present = {
        SourceFeature.MATERIALS: any(map(get_original_name, materials)),
        SourceFeature.TEXTURES: any(list_images(material.node_tree) for material in materials),
        SourceFeature.RIG: any(map(find_armature, mesh_objects)),
        SourceFeature.VERTEX_GROUPS: any(obj.vertex_groups and not find_armature(obj) for obj in mesh_objects),
        SourceFeature.SHAPE_KEYS: any(map(_list_own_keys, mesh_objects)),
        SourceFeature.ATTACHMENTS: any(map(get_attached_objects, mesh_objects)),
        SourceFeature.DRIVERS: any(map(list_driven_keys, mesh_objects)),
        SourceFeature.KEY_ANIMATION: any(map(_get_key_animation, mesh_objects)),
    }
    return tuple(feature for feature, value in is_present.items() if value)


def list_model_features(obj: Any) -> tuple[SourceFeature, ...]:
    """As `list_source_features`, for a model object. Unlike a mesh, a model is read without its modifiers."""
    has_modifiers = any(item.type != "ARMATURE" and item.name != COLOUR_MODIFIER for item in obj.modifiers)
    return (*list_source_features([obj]), *([SourceFeature.MODIFIERS] if has_modifiers else []))


def read_source_data(objects: Sequence[Any], *, at_rest: bool) -> SourceData:
    """Return the data of `objects`, whose mesh was read with the armatures `at_rest` or posed."""
    materials = collect_materials(objects)
    is_plain_object = len(objects) == 1 and objects[0].type == "MESH"
    attributes = _read_colour_attributes(objects[0]) if is_plain_object else {}
    corner_vertices = read_polygon_data(objects[0].data).corner_vertices if attributes else None
    deformation = read_deformation(objects, at_rest=at_rest)
    if deformation and deformation.rig and at_rest:
        deformation = replace(
            deformation, clears_pose=_is_posed(read_world_positions(list(objects)), deformation.surface)
        )
    return SourceData(materials, deformation, attributes=attributes, corner_vertices=corner_vertices)


def read_model_source_data(obj: Any) -> SourceData:
    """Return the data of a model object, without the effect of its sliders and modifiers."""
    reader = WholeModelReader(obj)
    layout = reader.read_layout()
    # Slots may share an original name, such as those of copies of one material.
    materials = {material.name: material for member in reader.members for material in member.data.materials if material}
    attributes = _read_colour_attributes(obj)
    sliders = get_model_summary(obj).sliders
    shows_colours = any(COLOUR_ATTRIBUTE in list_colour_attributes(material) for material in materials.values())
    return SourceData(
        {**collect_materials([obj]), **materials},
        _read_model_deformation(obj, reader, layout),
        layout,
        {name: (domain, reader.read_attribute(name, domain)) for name, (domain, _) in attributes.items()},
        has_colour_sliders=shows_colours
        or COLOUR_MODIFIER in obj.modifiers
        or any(map(find_blend_node, materials.values())),
        slider_names={
            slider.name: key.name for slider, key in zip(sliders, find_keys(obj, sliders), strict=True) if key
        },
    )


def _read_colour_attributes(obj: Any) -> dict[str, tuple[str, Array]]:
    names = {name for material in filter(None, obj.data.materials) for name in list_colour_attributes(material)}
    return {
        attribute.name: (attribute.domain, get_attribute(attribute))
        for attribute in obj.data.color_attributes
        if attribute.name in names - {COLOUR_ATTRIBUTE}
    }


def read_deformation(objects: Sequence[Any], *, at_rest: bool) -> Deformation | None:
    """Return the deformation of `objects` after their modifiers, or None if they have none."""
    mesh_objects = [obj for obj in objects if obj.type == "MESH"]
    if not any(obj.vertex_groups or _list_own_keys(obj) or find_armature(obj) for obj in mesh_objects):
        return None
    group_names = list(dict.fromkeys(group.name for obj in mesh_objects for group in obj.vertex_groups))
    with use_rest_pose(mesh_objects):
        rest_surface = object_to_mesh(objects, groups=group_names)
    positions = rest_surface.vertices if at_rest else read_world_positions(list(objects))
    is_posed = _is_posed(positions, rest_surface)
    shape_keys = {}
    with use_rest_pose(() if is_posed else mesh_objects):
        for key in (key for obj in mesh_objects for key in _list_own_keys(obj)):
            offsets = _evaluate_key_offsets(list(objects), key.name)
            if len(offsets) == len(positions):
                shape_keys[key.name] = ShapeKeySource(offsets, key.slider_min, key.slider_max)
    rigged_object = next(filter(find_armature, mesh_objects), None)
    group_weights = _restore_group_names(rigged_object, rest_surface.vertex_data)
    return Deformation(
        replace(rest_surface.with_vertices(positions), vertex_data=group_weights),
        _compute_bind_positions(next(filter(is_model, mesh_objects), None), rest_surface.vertices),
        shape_keys,
        next(filter(None, map(_get_key_animation, mesh_objects)), None),
        RigSource.from_object(rigged_object, is_posed=is_posed) if rigged_object else None,
        drivers=list({driver.key_name: driver for obj in mesh_objects for driver in read_key_drivers(obj)}.values()),
    )


def _restore_group_names(obj: Any, group_weights: dict[str, Array]) -> dict[str, Array]:
    """Return `group_weights` with the names of the bones of `obj`, which may be None, for those of their helpers."""
    names = get_own_bone_names(find_armature(obj)) if obj and find_armature(obj) else {}
    return {names.get(name, name): weights for name, weights in group_weights.items()}


def _compute_bind_positions(obj: Any, positions: Array) -> Array:
    """Return (N, 3) world `positions` on the model `obj`, which may be None, moved to its bind shape."""
    if not obj or not is_rig_live(obj):
        return positions
    surface = read_unmodified_surface(obj, transform_points(obj.matrix_world, compute_mixed_positions(obj)))
    bind_positions = read_bind_positions(obj)[read_vertex_indices(obj)]
    displacements = transform_points(obj.matrix_world, bind_positions) - surface.vertices
    return positions + transfer_displacements(surface, displacements[None], positions)[0]


def _is_posed(positions: Array, rest_surface: Mesh) -> bool:
    rest_positions = rest_surface.vertices
    tolerance = 1e-4 * rest_surface.diagonal
    return positions.shape != rest_positions.shape or not np.allclose(positions, rest_positions, rtol=0, atol=tolerance)


def _read_model_deformation(obj: Any, reader: WholeModelReader, layout: PolygonData) -> Deformation | None:
    keys = _list_own_keys(obj)
    is_rigged = bool(find_armature(obj))
    attachments = tuple(copy_attachment(obj, attachment) for attachment in get_attached_objects(obj))
    drivers = read_key_drivers(obj)
    if not (keys or is_rigged or attachments or obj.vertex_groups or drivers or _get_key_animation(obj)):
        return None
    local_to_world = np.array(obj.matrix_world)
    positions = transform_points(local_to_world, reader.read_rest_positions())
    bind_positions = transform_points(local_to_world, read_bind_positions(obj)) if is_rigged else positions
    group_weights = read_model_group_weights(obj, obj.vertex_groups.keys())
    shape_keys = {
        key.name: ShapeKeySource(
            reader.read_key_offsets(key) @ local_to_world[:3, :3].T, key.slider_min, key.slider_max
        )
        for key in keys
    }
    return Deformation(
        Mesh(positions, layout.faces, vertex_data=_restore_group_names(obj, group_weights)),
        bind_positions,
        shape_keys,
        _get_key_animation(obj),
        RigSource.from_object(obj, is_refitted=True) if is_rigged else None,
        attachments,
        drivers,
    )


def _list_own_keys(obj: Any) -> list[Any]:
    """Return the shape keys of a mesh object, without its basis and without a model's sliders."""
    slider_keys = get_slider_keys(obj) if is_model(obj) else []
    return [key for key in get_shape_keys(obj) if key not in slider_keys]


def _get_key_animation(obj: Any) -> tuple[Any, Any] | None:
    animation = obj.data.shape_keys and obj.data.shape_keys.animation_data
    return (animation.action, animation.action_slot) if animation and animation.action else None


def _evaluate_key_offsets(objects: list[Any], name: str) -> Array:
    """Return the (V, 3) world offsets that the shape key `name` gives the vertices of `objects`, after modifiers.

    The result is empty if the key changes the vertex count.
    """
    owners = [obj for obj in objects if (keys := getattr(obj.data, "shape_keys", None)) and name in keys.key_blocks]
    with _pin_shape_keys(owners, [obj.data.shape_keys.key_blocks[name].relative_key.name for obj in owners]):
        relative_positions = read_world_positions(objects)
    with _pin_shape_keys(owners, [name] * len(owners)):
        key_positions = read_world_positions(objects)
    return key_positions - relative_positions if key_positions.shape == relative_positions.shape else np.zeros((0, 3))


@contextmanager
def _pin_shape_keys(objects: list[Any], names: list[str]) -> Iterator[None]:
    """Show only the named shape key of each object in the block, overriding its value, drivers and keyframes."""
    saved_states = [(obj.show_only_shape_key, obj.active_shape_key_index) for obj in objects]
    try:
        for obj, name in zip(objects, names, strict=True):
            obj.show_only_shape_key = True
            obj.active_shape_key_index = obj.data.shape_keys.key_blocks.find(name)
        yield
    finally:
        for obj, state in zip(objects, saved_states, strict=True):
            obj.show_only_shape_key, obj.active_shape_key_index = state
