"""The blend pad's operators: a point in a polygon of examples sets their sliders, which then sum to 1.

The pad stores no position. Its point is computed from the sliders, so it follows undo, keyframes and manual edits.
"""

from dataclasses import dataclass
from typing import Any, Self

from bpy.props import FloatVectorProperty, StringProperty

from ....core.errors import InputError
from ....core.geometry.polygon_coordinates import compute_corner_weights, compute_polygon_corners
from ...scene.coats import get_coat_names, set_coat
from ...scene.sliders import SliderRecord, find_keys, get_model_summary, get_slider_keys, set_sliders
from ..common.base import define_properties
from ..common.registration import Registration
from ..common.viewport import is_exit_event
from .sliders import ModelOperator, get_example_index, insert_slider_keyframes

_MIN_CORNER_COUNT = 2
_DEFAULT_CORNER_COUNT = 8
_WEIGHT_DECIMALS = 5
# In pixels at a UI scale of 1.
_POLYGON_RADIUS = 72
_THUMBNAIL_SIZE = 56
_MARGIN = 12


@dataclass(frozen=True)
class PadGeometry:
    """The pad's position in a 3D view, in region pixels. Points are complex numbers x + iy."""

    centre: complex
    polygon_radius: float
    thumbnail_size: float

    @classmethod
    def from_context(cls, context: Any) -> Self:
        """Return the geometry at the bottom of the view, beside the sidebar."""
        scale = context.preferences.system.ui_scale
        sidebar = next(region for region in context.area.regions if region.type == "UI")
        offset = (_POLYGON_RADIUS + _THUMBNAIL_SIZE + _MARGIN) * scale
        right = sidebar.x - context.region.x if sidebar.alignment == "RIGHT" else context.region.width
        return cls(complex(right - offset, offset), _POLYGON_RADIUS * scale, _THUMBNAIL_SIZE * scale)

    @property
    def outer_radius(self) -> float:
        return self.polygon_radius + self.thumbnail_size


def list_pad_examples(obj: Any) -> list[SliderRecord]:
    """Return the examples at the pad's corners: those that the user chose or, by default, the first included ones."""
    examples = get_model_summary(obj).examples
    chosen_examples = [slider for slider in examples if slider.source in obj.morphwright_use.pad_examples]
    if len(chosen_examples) >= _MIN_CORNER_COUNT:
        return chosen_examples
    return [slider for slider in examples if slider.included][:_DEFAULT_CORNER_COUNT]


def has_blend_pad(obj: Any) -> bool:
    return len(list_pad_examples(obj)) >= _MIN_CORNER_COUNT


def read_pad_position(obj: Any) -> complex:
    """Return the point in the unit circle that the example sliders of `obj` correspond to."""
    weights = [key.value if key else 0 for key in find_keys(obj, list_pad_examples(obj))]
    corners = compute_polygon_corners(len(weights))
    return sum(weight * corner for weight, corner in zip(weights, corners, strict=True)) / max(sum(weights), 1)


def _set_pad_position(obj: Any, position: complex) -> None:
    examples = list_pad_examples(obj)
    set_sliders(obj, keep_named=True)
    for key, weight in zip(find_keys(obj, examples), compute_corner_weights(position, len(examples)), strict=True):
        key.value = round(weight, _WEIGHT_DECIMALS)
    set_coat(obj, None)


class PadOperator(ModelOperator):
    bl_options = {"UNDO"}

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        if poll_error := super().get_poll_error(context):
            return poll_error
        return "" if has_blend_pad(context.active_object) else "The model needs at least two examples"


@define_properties(
    position=FloatVectorProperty(
        name="Position", description="The corners lie on the unit circle", size=2, options={"SKIP_SAVE"}
    )
)
class MORPHWRIGHT_OT_blend(PadOperator):
    """Drag towards the examples to mix them. Their sliders sum to 1, and the variations and coats return to 0"""

    bl_idname = "morphwright.blend"
    bl_label = "Blend Examples"
    position: Any

    def run_operation(self, context: Any) -> None:
        obj = context.active_object
        self._check_keys(obj)
        _set_pad_position(obj, complex(*self.position))
        if context.scene.tool_settings.use_keyframe_insert_auto:
            insert_slider_keyframes(obj)

    @staticmethod
    def _check_keys(obj: Any) -> None:
        if None in find_keys(obj, (*get_model_summary(obj).modes, *list_pad_examples(obj))):
            raise InputError(f"{obj.name}: the shape key of a mode or of an example on the pad was deleted")

    def invoke(self, context: Any, event: Any) -> set[Any]:
        if event.type != "LEFTMOUSE" or self.properties.is_property_set("position"):
            return self.execute(context)
        obj = context.active_object
        try:
            self._check_keys(obj)
        except InputError:
            return self.execute(context)  # Reports the error.
        self._initial_values = [key.value for key in get_slider_keys(obj)]
        coat_names = get_coat_names(get_model_summary(obj).examples)
        self._initial_coats = {name: obj[name] for name in coat_names if name in obj}
        self._geometry = PadGeometry.from_context(context)
        self._follow_mouse(obj, event)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[Any]:
        if event.type == "LEFTMOUSE" and event.value == "RELEASE":
            return self.execute(context)
        if is_exit_event(event):
            self._restore_sliders(context.active_object)
            return {"CANCELLED"}
        if event.type == "MOUSEMOVE":
            self._follow_mouse(context.active_object, event)
        return {"RUNNING_MODAL"}

    def _follow_mouse(self, obj: Any, event: Any) -> None:
        mouse_position = complex(event.mouse_region_x, event.mouse_region_y)
        position = (mouse_position - self._geometry.centre) / self._geometry.polygon_radius
        self.position = (position.real, position.imag)
        _set_pad_position(obj, position)

    def _restore_sliders(self, obj: Any) -> None:
        for key, value in zip(get_slider_keys(obj), self._initial_values, strict=True):
            key.value = value
        for name, value in self._initial_coats.items():
            obj[name] = value
        obj.update_tag()


@define_properties(example=StringProperty(name="Example"))
class MORPHWRIGHT_OT_toggle_pad_example(PadOperator):
    """Add this example to the blend pad, or remove it"""

    bl_idname = "morphwright.toggle_pad_example"
    bl_label = "On the Blend Pad"
    example: str

    def run_operation(self, context: Any) -> None:
        obj = context.active_object
        example = get_model_summary(obj).examples[get_example_index(obj, self.example)]
        names = {slider.source for slider in list_pad_examples(obj)} ^ {example.source}
        if len(names) < _MIN_CORNER_COUNT:
            raise InputError(f"{obj.name}: the blend pad needs at least {_MIN_CORNER_COUNT} examples")
        obj.morphwright_use.pad_examples.clear()
        for name in sorted(names):
            obj.morphwright_use.pad_examples.add().name = name


REGISTRATION = Registration(classes=(MORPHWRIGHT_OT_blend, MORPHWRIGHT_OT_toggle_pad_example))
