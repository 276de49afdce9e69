"""Operators that import, export and transfer landmarks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bpy.props import EnumProperty

from ....core.errors import InputError
from ...scene.context import get_current_scene
from ...scene.hierarchy import is_reference_image
from ...scene.parts import read_vertex_indices
from ...scene.sliders import is_model
from ..build.pins import get_pin_position
from ..common.base import Operator, define_properties, get_model_poll_error
from ..common.browser import INPUT_FILE_PROPERTIES, OUTPUT_FILE_PROPERTIES, open_file_browser, resolve_user_path
from ..common.example_sources import get_example_objects, get_example_source
from ..common.registration import Registration
from ..common.viewport import redraw_viewports
from .state import (
    add_landmark,
    find_marker,
    get_landmark_poll_error,
    get_landmark_state,
    has_landmarks,
    remove_marker,
    set_marker,
    supports_landmarks,
)

if TYPE_CHECKING:
    from ....core.landmarks.specimens import Specimen

_FORMAT_LABELS = {
    ".csv": "CSV",
    ".tps": "tpsDig",
    ".txt": "Morphologika",
    ".mrk.json": "Slicer",
    ".fcsv": "Slicer (old)",
    ".pp": "MeshLab",
    ".pts": "Points",
}


def get_objects_with_landmarks() -> list[Any]:
    """Return the scene's objects that have landmarks, sorted by name. Omit models unless there are only models."""
    marked_objects = {marker.object for landmark in get_landmark_state().points for marker in landmark.marks}
    objects = sorted((obj for obj in get_current_scene().objects if obj in marked_objects), key=lambda obj: obj.name)
    return [obj for obj in objects if not is_model(obj)] or objects


def read_object_specimen(obj: Any, *, local_space: bool = False) -> "Specimen":
    """Return the landmarks of `obj`: in pixels on a photo, else in world space, or in object space if `local_space`."""
    import numpy as np

    from ....core.landmarks.specimens import Specimen
    from ...scene.arrays import transform_points
    from ...scene.reference_images import transform_world_to_pixels

    landmarks = get_landmark_state().points
    markers = [find_marker(landmark, obj) for landmark in landmarks]
    points = np.array([get_pin_position(marker) if marker else [np.nan] * 3 for marker in markers], float)
    landmark_names = tuple(landmark.name for landmark in landmarks)
    if is_reference_image(obj):
        image_path = Path(obj.data.name)
        # Blender names the object "Empty" when an image is dropped into the viewport.
        name = image_path.stem if obj.name.partition(".")[0] == "Empty" else obj.name
        return Specimen(
            name,
            transform_world_to_pixels(obj, points, is_upright=True),
            landmark_names,
            image=image_path.name,
            space="top",
        )
    if local_space:
        points = transform_points(obj.matrix_world.inverted_safe(), points)
    return Specimen(obj.name, points, landmark_names)


class FileOperator(Operator):
    """An operator that gets `filepath` from the file browser."""

    filepath: str

    def invoke(self, context: Any, event: Any) -> set[Any]:
        return open_file_browser(self, context)

    @property
    def path(self) -> Path:
        return resolve_user_path(self.filepath)


@define_properties(**INPUT_FILE_PROPERTIES)
class MORPHWRIGHT_OT_import_landmarks(FileOperator):
    """Import a file's landmarks onto the active object.
    If the file has several specimens, import each onto the selected object of the same name"""

    bl_idname = "morphwright.import_landmarks"
    bl_label = "Import Landmarks"
    bl_options = {"UNDO"}

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return get_landmark_poll_error(context)

    def run_operation(self, context: Any) -> None:
        import numpy as np

        from ....core.formats.landmarks import read_specimens
        from ....core.landmarks.names import has_unique_names, match_landmark_indices

        active_object = context.active_object
        landmarks = get_landmark_state().points
        specimens = read_specimens(
            self.path, None if is_reference_image(active_object) else _read_local_surface(active_object)
        )
        assignments = [
            (obj, specimen, self._compute_surface_points(obj, specimen))
            for obj, specimen in self._assign_specimens(context, specimens).items()
        ]
        for obj, specimen, surface_points in assignments:
            scene_names = tuple(landmark.name for landmark in landmarks)
            file_indices = match_landmark_indices(
                [scene_names, specimen.names], [len(scene_names), len(surface_points)]
            )[1]
            for index, file_index in enumerate(file_indices):
                if index == len(landmarks):
                    add_landmark(specimen.names[file_index] if has_unique_names(specimen.names) else "")
                if file_index < 0:
                    continue
                if np.isfinite(surface_points[file_index][0]).all():
                    set_marker(landmarks[index], obj, *surface_points[file_index])
                else:
                    remove_marker(landmarks[index], obj)
        redraw_viewports()

    def _assign_specimens(self, context: Any, specimens: Sequence["Specimen"]) -> dict[Any, "Specimen"]:
        """Map objects to specimens: the active object to the only specimen, or else by specimen name or image name."""
        from ....core.formats.tables.names import match_names

        active_object = context.active_object
        if len(specimens) <= 1:
            return {active_object: specimens[0]}
        objects = list(filter(supports_landmarks, dict.fromkeys([active_object, *context.selected_objects])))
        specimens_by_object = {}
        for field in ("name", "image"):
            names = [obj.data.name if is_reference_image(obj) and field == "image" else obj.name for obj in objects]
            matches = match_names(names, [getattr(specimen, field) for specimen in specimens])
            for obj, specimen_indices in zip(objects, matches, strict=True):
                if specimen_indices:
                    specimens_by_object[obj] = specimens[specimen_indices[0]]
        if not specimens_by_object:
            raise InputError(f"{self.path}: has {len(specimens)} specimens, and none is named {active_object.name}")
        return specimens_by_object

    def _compute_surface_points(self, obj: Any, specimen: "Specimen") -> list[tuple[Any, ...]]:
        """Return the `surface_point` arguments of `set_marker` for each landmark of `specimen`."""
        import numpy as np

        from ....core.formats.landmarks.pins import to_mesh_frame
        from ....core.geometry.closest import SurfaceIndex
        from ....core.landmarks.images import get_pixel_coordinates
        from ...scene.arrays import transform_points
        from ...scene.images import read_upright_size
        from ...scene.reference_images import transform_pixels_to_world

        if is_reference_image(obj):
            pixels = get_pixel_coordinates(specimen, read_upright_size(obj.data)[1])
            return [(position,) for position in transform_pixels_to_world(obj, pixels, is_upright=True)]
        mesh = _read_local_surface(obj)
        local_positions = to_mesh_frame(self.path, specimen, mesh).points
        world_positions = transform_points(obj.matrix_world, local_positions)
        if not is_model(obj) or not len(mesh.faces):
            return [(position,) for position in world_positions]
        closest_points = SurfaceIndex(mesh).find_closest_points(np.nan_to_num(local_positions))[0]
        return list(zip(world_positions, mesh.faces[closest_points.face_indices], closest_points.weights, strict=True))


def _read_local_surface(obj: Any) -> Any:
    """Return the surface of `obj` in object space, which is the frame of the file from which it was imported."""
    from ...scene.arrays import transform_points
    from ...scene.read import object_to_mesh, read_unmodified_surface
    from ...scene.shape_keys import compute_mixed_positions

    if is_model(obj):
        return read_unmodified_surface(obj, compute_mixed_positions(obj))
    mesh = object_to_mesh(obj)
    return mesh.with_vertices(transform_points(obj.matrix_world.inverted_safe(), mesh.vertices))


_EXPORT_PROPERTIES = {
    **OUTPUT_FILE_PROPERTIES,
    "format": EnumProperty(
        name="Format",
        description="Used if the file name has no suffix",
        items=[(suffix, f"{label} ({suffix})", "") for suffix, label in _FORMAT_LABELS.items()],
    ),
}


class _ExportOperator(FileOperator):
    """An operator that writes landmarks. Its subclasses define `_EXPORT_PROPERTIES`."""

    bl_options: set[Any] = set()
    format: str

    def invoke(self, context: Any, event: Any) -> set[Any]:
        return open_file_browser(self, context, self.filepath or "landmarks")

    @property
    def path(self) -> Path:
        path = super().path
        return path if path.name.lower().endswith(tuple(_FORMAT_LABELS)) else path.with_name(path.name + self.format)

    def save_landmarks(self, landmarks: Any) -> None:
        from ....core.formats.landmarks.files import format_landmark_files
        from ....core.formats.text import write_text_outputs

        texts = format_landmark_files(self.path, landmarks)
        for path in texts:
            # An earlier export may be the only copy of hand-placed landmarks, and the file browser's overwrite warning
            # covers only the name that was typed.
            if path != super().path and path.exists():
                raise InputError(f"{path}: already exists; choose another name")
        write_text_outputs({super().path: texts})
        self.report({"INFO"}, f"{landmarks}, in {path if len(texts) == 1 else path.parent}")


@define_properties(**_EXPORT_PROPERTIES)
class MORPHWRIGHT_OT_export_landmarks(_ExportOperator):
    """Write the landmarks of the selected objects or, if those have none, of all objects.
    Coordinates are in object space, or in pixels on a photo"""

    bl_idname = "morphwright.export_landmarks"
    bl_label = "Export Landmarks"

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return "" if any(landmark.marks for landmark in get_landmark_state().points) else "Place landmarks first"

    def run_operation(self, context: Any) -> None:
        from ....core.landmarks.images import convert_to_file_frame
        from ....core.landmarks.specimens import Landmarks
        from ...scene.images import read_upright_size

        selected_objects = sorted(filter(has_landmarks, context.selected_objects), key=lambda obj: obj.name)
        specimens = []
        for obj in selected_objects or get_objects_with_landmarks():
            specimen = read_object_specimen(obj, local_space=True)
            if is_reference_image(obj):
                specimen = convert_to_file_frame(specimen, read_upright_size(obj.data)[1], self.path.suffix)
            specimens.append(specimen)
        self.save_landmarks(Landmarks.from_specimens(specimens, context.scene.name))


@define_properties(**_EXPORT_PROPERTIES)
class MORPHWRIGHT_OT_carry_landmarks(_ExportOperator):
    """Transfer the landmarks of the active model, or of its base, to all its examples, and write them to a file.
    Examples in the scene receive them too, and keep their manually placed landmarks"""

    bl_idname = "morphwright.carry_landmarks"
    bl_label = "Carry to Examples"
    bl_options = {"UNDO"}

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return get_model_poll_error(context)

    def run_operation(self, context: Any) -> None:
        import numpy as np

        from ....core.landmarks.carry import carry_landmarks
        from ....core.landmarks.specimens import Landmarks
        from ...scene.arrays import transform_points
        from ...scene.models import object_to_model

        obj = context.active_object
        model = object_to_model(obj)
        model = replace(model, mean=replace(model.mean, name=obj.name))
        owners = [_find_landmark_owner(example.name) for example in model.examples]
        base_owner = owners[model.base] if owners else None
        if has_landmarks(obj):
            # Landmarks lie on the body, so the parts are collapsed onto one of its vertices.
            body_vertices = _read_local_surface(obj).vertices
            vertices = np.tile(body_vertices[0], (len(model.mean.vertices), 1))
            vertices[read_vertex_indices(obj)] = body_vertices
            specimen = read_object_specimen(obj, local_space=True)
            transferred = carry_landmarks(model, specimen, model.mean.with_vertices(vertices))
        elif base_owner and has_landmarks(base_owner.obj):
            base_specimen = read_object_specimen(base_owner.obj)
            base_points = transform_points(np.linalg.inv(base_owner.example_to_world), base_specimen.points)
            transferred = carry_landmarks(model, replace(base_specimen, points=base_points))
        else:
            raise InputError(f"{obj.name}: has no landmarks; place them on the model or on its base first")
        specimens = list(transferred.specimens)
        marker_updates = []
        for example_index, owner in enumerate(owners):
            if not owner:
                continue
            world_positions = transform_points(owner.example_to_world, specimens[example_index].points)
            for landmark_index, landmark in enumerate(get_landmark_state().points):
                marker = find_marker(landmark, owner.obj)
                if marker and not marker.carried:
                    world_positions[landmark_index] = get_pin_position(marker)
                else:
                    marker_updates.append((landmark, owner.obj, world_positions[landmark_index]))
            local_positions = transform_points(owner.obj.matrix_world.inverted_safe(), world_positions)
            specimens[example_index] = replace(specimens[example_index], points=local_positions)
        self.save_landmarks(Landmarks(tuple(specimens), transferred.source))
        for landmark, example_object, position in marker_updates:
            if np.isfinite(position).all():
                set_marker(landmark, example_object, position, is_transferred=True)
            else:
                remove_marker(landmark, example_object)
        redraw_viewports()


class _LandmarkOwner(NamedTuple):
    """The object that holds an example's markers, and the (4, 4) matrix from the example's frame to world space."""

    obj: Any
    example_to_world: Any


def _find_landmark_owner(example_name: str) -> _LandmarkOwner | None:
    """Return the owner of an example's markers, or None if the example is not in the scene."""
    from ...workflows.sources import MeshSource

    scene = get_current_scene()
    if item := scene.morphwright.examples.get(example_name):
        source = get_example_source(item) if get_example_objects(item) else None
    else:
        obj = scene.objects.get(example_name)
        source = obj and MeshSource.from_objects(example_name, [obj], obj.matrix_world.translation)
    if not source:
        return None
    default_object = (item and item.object) or source.objects[0]
    return _LandmarkOwner(next(filter(has_landmarks, source.objects), default_object), source.local_to_world)


REGISTRATION = Registration(
    classes=(MORPHWRIGHT_OT_import_landmarks, MORPHWRIGHT_OT_export_landmarks, MORPHWRIGHT_OT_carry_landmarks)
)
