"""The operators that set a model's sliders, and the base classes for operators and lists on the active model."""

from typing import Any

from bpy.props import FloatProperty, StringProperty

from ....core.errors import InputError
from ...scene.coats import get_coat_names, has_coats, set_coat
from ...scene.drivers import get_property_path
from ...scene.sliders import (
    SliderRecord,
    find_keys,
    get_example_keys,
    get_mode_keys,
    get_model_summary,
    get_slider_keys,
    is_model,
    set_sliders,
)
from ..common.base import ItemList, Operator, define_properties, get_model_poll_error
from ..common.registration import Registration
from ..common.viewport import show_colours

_MAX_VISIBLE_ROWS = 6
EXAMPLE_PROPERTY = StringProperty(
    name="Example", description="Leave empty to use the highlighted example", options={"SKIP_SAVE"}
)


class ModelOperator(Operator):
    """An operator on the active model, whose topology must be unmodified."""

    @classmethod
    def get_poll_error(cls, context: Any) -> str:
        return get_model_poll_error(context)

    def validate_input(self, context: Any) -> None:
        from ...scene.models import check_model

        check_model(context.active_object)


def map_key_names_to_sliders(obj: Any, sliders: tuple[SliderRecord, ...]) -> dict[str, SliderRecord]:
    """Return `sliders`, keyed by the current names of their shape keys."""
    return {key.name: slider for key, slider in zip(find_keys(obj, sliders), sliders, strict=True) if key}


def get_reviewed_key_name(obj: Any) -> str:
    """Return the name of the shape key that is highlighted in the Review list, or ""."""
    keys = obj.data.shape_keys.key_blocks if obj.data.shape_keys else ()
    index = obj.morphwright.reviewed
    return keys[index].name if 0 <= index < len(keys) else ""


def get_example_index(obj: Any, name: str) -> int:
    """Return the index of the example whose name or shape key name is `name`. "" means the highlighted example."""
    examples = get_model_summary(obj).examples
    search_name = name or get_reviewed_key_name(obj)
    for index, (key, slider) in enumerate(zip(find_keys(obj, examples), examples, strict=True)):
        if search_name in (slider.source, key and key.name):
            return index
    if name:
        raise InputError(f"{obj.name}: has no example named {name}")
    raise InputError(f"{obj.name}: no example is highlighted; click one in the Review list")


def insert_slider_keyframes(obj: Any) -> None:
    """Insert a keyframe on every slider and coat of the model `obj`, at the current frame."""
    for key in get_slider_keys(obj):
        key.keyframe_insert("value")
    for name in get_coat_names(get_model_summary(obj).examples):
        if name in obj:
            obj.keyframe_insert(get_property_path(name))


@define_properties(
    slider=StringProperty(name="Slider", description="Leave empty to reset all", options={"SKIP_SAVE", "HIDDEN"})
)
class MORPHWRIGHT_OT_reset(ModelOperator):
    bl_idname = "morphwright.reset"
    bl_label = "Reset"
    slider: str

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        obj = context.active_object
        if not properties.slider or not is_model(obj):
            return "Set every slider to 0, which gives the average of the examples"
        mode = map_key_names_to_sliders(obj, get_model_summary(obj).modes).get(properties.slider)
        detail = f". It is in standard deviations, and has {mode.variance_ratio:.1%} of the variance" if mode else ""
        return f"Set this slider to 0{detail}"

    def run_operation(self, context: Any) -> None:
        obj = context.active_object
        keys = [key for key in get_slider_keys(obj) if self.slider in ("", key.name)]
        if self.slider and not keys:
            raise InputError(f"{obj.name}: has no slider named {self.slider}")
        for key in keys:
            key.value = 0
        if not self.slider:
            set_coat(obj, None)


@define_properties(limit=FloatProperty(name="Limit", description="In standard deviations", default=3, min=0.1, max=10))
class MORPHWRIGHT_OT_set_range(ModelOperator):
    """Widen or narrow the range of the variations' sliders"""

    bl_idname = "morphwright.set_range"
    bl_label = "Range"
    limit: float

    def invoke(self, context: Any, event: Any) -> set[Any]:
        return context.window_manager.invoke_props_dialog(self)

    def run_operation(self, context: Any) -> None:
        for key in get_mode_keys(context.active_object):
            key.slider_min = -self.limit
            key.slider_max = self.limit
            key.value = key.value  # Assignment clamps the value to the new range.


@define_properties(example=StringProperty(name="Example"))
class MORPHWRIGHT_OT_jump(ModelOperator):
    """Set this example's slider to 1, and all other sliders and the coats to 0"""

    bl_idname = "morphwright.jump"
    bl_label = "Jump to Example"
    example: str

    def run_operation(self, context: Any) -> None:
        obj = context.active_object
        key = get_example_keys(obj)[get_example_index(obj, self.example)]
        set_sliders(obj)
        key.value = 1
        set_coat(obj, None)


@define_properties(example=StringProperty(name="Example", options={"SKIP_SAVE"}))
class MORPHWRIGHT_OT_set_coat(ModelOperator):
    """Give the current shape the colours and textures of this example. Without one, they follow the shape"""

    bl_idname = "morphwright.set_coat"
    bl_label = "Set Coat"
    example: str

    def run_operation(self, context: Any) -> None:
        obj = context.active_object
        if self.example and not has_coats(obj):
            raise InputError(f"{obj.name}: has no coat sliders; build a model of examples that differ in colour")
        set_coat(obj, get_example_index(obj, self.example) if self.example else None)


class MORPHWRIGHT_OT_keyframe(ModelOperator):
    """Insert a keyframe on every slider, at the current frame"""

    bl_idname = "morphwright.keyframe"
    bl_label = "Keyframe"

    def run_operation(self, context: Any) -> None:
        insert_slider_keyframes(context.active_object)


class MORPHWRIGHT_OT_plain_copy(ModelOperator):
    """Create an object, without sliders, with the model's current shape, colours, textures and rig"""

    bl_idname = "morphwright.plain_copy"
    bl_label = "Plain Copy"

    def run_operation(self, context: Any) -> None:
        from ...scene.copies import create_static_copy
        from ...scene.hierarchy import find_armature, move_objects_beside
        from ...scene.rig import create_plain_rigs, use_rest_pose
        from ...scene.write import select_single_object

        obj = context.active_object
        with use_rest_pose([obj]):
            copy = create_static_copy(obj)
        move_objects_beside([copy], [obj], 0, 1)
        if find_armature(obj):
            create_plain_rigs(obj, [copy])
        select_single_object(copy)


class MORPHWRIGHT_OT_show_colours(Operator):
    """Show colour attributes, which follow the sliders, in Solid view. Material Preview and renders always show them"""

    bl_idname = "morphwright.show_colours"
    bl_label = "Show Its Colours"
    bl_options = {"INTERNAL"}

    def run_operation(self, context: Any) -> None:
        show_colours(context)


class ShapeKeyList(ItemList):
    """A list of the shape keys of the sliders that `get_sliders` returns, in that order."""

    # Set by `filter_items`, which Blender calls immediately before it draws the rows.
    sliders_by_key_name: dict[str, SliderRecord] = {}

    def get_sliders(self, obj: Any) -> tuple[SliderRecord, ...]:
        raise NotImplementedError

    def draw_slider(self, layout: Any, obj: Any, key: Any, slider: SliderRecord) -> None:
        raise NotImplementedError

    def filter_items(self, context: Any, data: Any, property_name: Any) -> Any:
        obj = context.active_object
        ShapeKeyList.sliders_by_key_name = map_key_names_to_sliders(obj, self.get_sliders(obj))
        ranks = {name: rank for rank, name in enumerate(self.sliders_by_key_name)}
        key_names = data.key_blocks.keys()
        filter_text = self.filter_name.casefold()
        flags = [self.bitflag_filter_item * (name in ranks and filter_text in name.casefold()) for name in key_names]
        sorted_names = sorted(key_names, key=lambda name: ranks.get(name, -1))
        row_indices = {name: index for index, name in enumerate(sorted_names)}
        return flags, [row_indices[name] for name in key_names]

    def draw_row(self, context: Any, layout: Any, key: Any, index: int) -> None:
        if slider := self.sliders_by_key_name.get(key.name):
            self.draw_slider(layout, context.active_object, key, slider)

    @classmethod
    def draw_list(
        cls, layout: Any, obj: Any, item_count: int, owner: Any = None, index_property: str = "active_shape_key_index"
    ) -> None:
        keys = obj.data.shape_keys
        row_count = min(max(item_count, 1), _MAX_VISIBLE_ROWS)
        layout.template_list(cls.__name__, "", keys, "key_blocks", owner or obj, index_property, rows=row_count)


def draw_model_error(layout: Any, context: Any) -> bool:
    """If the active object is not a valid model, draw the reason and return True."""
    obj = context.active_object
    if not is_model(obj):
        layout.label(text="Build a model, or select one.", icon="INFO")
    elif len(obj.data.vertices) != get_model_summary(obj).vertex_count or not obj.data.shape_keys:
        layout.label(text="This model's topology or keys were edited.", icon="ERROR")
    else:
        return False
    return True


REGISTRATION = Registration(
    classes=(
        MORPHWRIGHT_OT_reset,
        MORPHWRIGHT_OT_set_range,
        MORPHWRIGHT_OT_jump,
        MORPHWRIGHT_OT_set_coat,
        MORPHWRIGHT_OT_keyframe,
        MORPHWRIGHT_OT_plain_copy,
        MORPHWRIGHT_OT_show_colours,
    )
)
