"""The scene's landmarks, `Scene.morphwright_landmarks`, and the functions that query and edit them."""

from typing import Any

import bpy
from bpy.props import BoolProperty, CollectionProperty, EnumProperty, FloatProperty, IntProperty, StringProperty

from ...scene.context import get_current_scene
from ...scene.hierarchy import SURFACE_TYPES, is_reference_image
from ...scene.sliders import is_model
from ..build.pins import set_pin_endpoint
from ..build.state import MorphwrightPinEnd
from ..common.base import define_properties, get_mode_poll_error
from ..common.registration import Registration
from ..common.viewport import redraw_viewports

_CLASSIFICATION_METHODS = (
    ("lda", "Discriminant", "Shrinkage LDA in the tangent space: the best with many specimens in each class"),
    ("bending", "Bending Energy", "The class whose mean has the lowest bending energy. Invariant to affine transforms"),
    ("procrustes", "Procrustes Distance", "The class whose mean is nearest"),
)


@define_properties(
    **MorphwrightPinEnd.__annotations__,
    carried=BoolProperty(description="Transferred by a model, not placed manually"),
)
class MorphwrightMark(bpy.types.PropertyGroup):
    """A marker: the position of a landmark on one object. It is stored on the scene, so the object is unmodified."""


@define_properties(marks=CollectionProperty(type=MorphwrightMark))
class MorphwrightLandmark(bpy.types.PropertyGroup):
    """A named landmark, and its markers on all objects."""


@define_properties(
    points=CollectionProperty(type=MorphwrightLandmark),
    index=IntProperty(name="Landmark", update=lambda state, context: redraw_viewports()),
    show=BoolProperty(name="Show Landmarks", default=True),
    file=StringProperty(
        name="File",
        subtype="FILE_PATH",
        description="A landmark file or a directory. Leave empty to use this scene's landmarks",
    ),
    labels=StringProperty(name="Labels", subtype="FILE_PATH", description="A CSV file: each name, then its class"),
    pictures=StringProperty(
        name="Pictures", subtype="DIR_PATH", description="Optional output directory for an SVG of each specimen's warps"
    ),
    curves=StringProperty(
        name="Curves", description="Lists such as 1,5-9,2; 2,10-14,3, whose interior landmarks slide"
    ),
    outline_points=IntProperty(
        name="Outline Points", min=0, description="Number of points to add between landmarks on the file's outlines"
    ),
    keep_size=BoolProperty(name="Keep Size", description="Include scale in the modes of variation"),
    reflect=BoolProperty(name="Allow Mirroring", description="Reflect a specimen if that improves its alignment"),
    method=EnumProperty(name="Method", items=_CLASSIFICATION_METHODS),
    smoothing=FloatProperty(name="Smoothing", min=0, soft_max=1, description="0 interpolates every landmark exactly"),
    frames=IntProperty(name="Frames", default=24, min=2, max=9999),
)
class MorphwrightLandmarks(bpy.types.PropertyGroup):
    """The scene's ordered list of landmarks, and the settings of the landmark tools."""


def get_landmark_state() -> Any:
    return get_current_scene().morphwright_landmarks


def supports_landmarks(obj: Any) -> bool:
    return is_reference_image(obj) or (obj is not None and obj.type in SURFACE_TYPES)


def get_landmark_poll_error(context: Any) -> str:
    obj = context.active_object
    if not supports_landmarks(obj) or (is_model(obj) and not obj.data.polygons):
        return "Select a surface or a reference image"
    return get_mode_poll_error(context)


def find_marker(landmark: Any, obj: Any) -> Any:
    """Return the marker of `landmark` on `obj`, or None."""
    return next((marker for marker in landmark.marks if marker.object == obj), None)


def has_landmarks(obj: Any) -> bool:
    return obj is not None and any(find_marker(landmark, obj) for landmark in get_landmark_state().points)


def add_landmark(name: str = "") -> Any:
    """Append a landmark to the list, and return it. If `name` is empty, name it with an unused number."""
    landmarks = get_landmark_state().points
    candidate_names = map(str, range(len(landmarks) + 1, 2 * len(landmarks) + 2))
    name = name or next(candidate for candidate in candidate_names if candidate not in landmarks)
    landmark = landmarks.add()
    landmark.name = name
    return landmark


def set_marker(landmark: Any, obj: Any, *surface_point: Any, is_transferred: bool = False) -> None:
    """Add or move the marker of `landmark` on `obj`. `surface_point` is passed to `set_pin_endpoint`."""
    marker = find_marker(landmark, obj) or landmark.marks.add()
    set_pin_endpoint(marker, obj, *surface_point)
    marker.carried = is_transferred


def remove_marker(landmark: Any, obj: Any) -> None:
    if marker := find_marker(landmark, obj):
        landmark.marks.remove(list(landmark.marks).index(marker))


REGISTRATION = Registration(
    classes=(MorphwrightMark, MorphwrightLandmark, MorphwrightLandmarks),
    pointer_properties=((bpy.types.Scene, "morphwright_landmarks", MorphwrightLandmarks),),
)
