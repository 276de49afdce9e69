"""Random, Scatter and Export Crowd: the operators that draw samples of the active model."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import EnumProperty, FloatProperty, IntProperty, StringProperty

from ...scene.coats import set_coat
from ...scene.hierarchy import find_armature
from ...scene.sliders import get_mode_keys, set_sliders
from ..common.base import define_properties
from ..common.browser import OUTPUT_FILE_PROPERTIES, open_file_browser, resolve_user_path
from ..common.registration import Registration
from ..common.viewport import frame_objects
from .sliders import ModelOperator

if TYPE_CHECKING:
    from ....core.models.sampling import Sample

_DISTRIBUTIONS = [
    ("AUTO", "Automatic", "Blends, unless the model has so many examples that its statistics are reliable"),
    ("BLENDS", "Blends", "Mixes of two examples, with the coat of one. They stay within the family"),
    ("GAUSSIAN", "Gaussian", "Every slider at random. With few examples, this exaggerates shapes and colours"),
]


def _search_actions(operator: Any, context: Any, text: str) -> list[str]:
    from ...scene.actions import find_bone_slots

    rig = context.active_object and find_armature(context.active_object)
    return [action.name for action in find_bone_slots(rig)] if rig else []


_SAMPLING_PROPERTIES = {
    "seed": IntProperty(name="Seed", description="The same seed gives the same shape", min=0),
    "distribution": EnumProperty(name="Shapes", items=_DISTRIBUTIONS),
    "spread": FloatProperty(
        name="Spread",
        description="Multiplier of the difference from the mean. Above 1, it exaggerates the examples",
        default=1,
        min=0,
        soft_max=2,
        max=10,
    ),
}
_CROWD_PROPERTIES = {
    "count": IntProperty(name="Count", default=9, min=1, soft_max=100, max=10_000),
    "action": StringProperty(
        name="Action",
        description="The action that the rigged copies play, each with its own timing. Empty keeps the rig's own",
        search=_search_actions,
        options={"SKIP_SAVE"},
    ),
    **_SAMPLING_PROPERTIES,
}


class SamplingOperator(ModelOperator):
    """An operator with `_SAMPLING_PROPERTIES`."""

    seed: int
    distribution: str
    spread: float

    def draw_samples(self, obj: Any, count: int) -> list["Sample"]:
        """Return `count` samples of the model object `obj`. Gaussian ones are clamped to the sliders' ranges."""
        from ....core.models.sampling import draw_samples, select_distribution
        from ...scene.models import object_to_model

        model = object_to_model(obj)
        distribution = select_distribution(model, self.distribution.lower())
        samples = draw_samples(model, count, self.seed, distribution=distribution, spread=self.spread)
        if distribution == "blends":
            return samples
        keys = get_mode_keys(obj)
        limits = [key.slider_min for key in keys], [key.slider_max for key in keys]
        return [replace(sample, coefficients=sample.coefficients.clip(*limits)) for sample in samples]


@define_properties(**_SAMPLING_PROPERTIES)
class MORPHWRIGHT_OT_randomise(SamplingOperator):
    """Set the sliders and the coat to a random member of the family"""

    bl_idname = "morphwright.randomise"
    bl_label = "Random"

    def invoke(self, context: Any, event: Any) -> set[Any]:
        self.seed += 1
        return self.execute(context)

    def run_operation(self, context: Any) -> None:
        obj = context.active_object
        (sample,) = self.draw_samples(obj, 1)
        set_sliders(obj, sample.coefficients, keep_named=True)
        set_coat(obj, sample.coat)


@define_properties(
    **_CROWD_PROPERTIES,
    variant_count=IntProperty(
        name="Different Shapes",
        description="A larger crowd repeats this many shapes, whose copies share their meshes",
        default=64,
        min=1,
        max=10_000,
    ),
    spacing=FloatProperty(
        name="Spacing",
        description="Multiplier of the grid cell size. From 1, adjacent copies do not overlap",
        default=1.1,
        min=0,
        soft_max=5,
    ),
)
class MORPHWRIGHT_OT_scatter(SamplingOperator):
    """Arrange random copies in a grid beside the model. They have no sliders, and keep its rig and parts"""

    bl_idname = "morphwright.scatter"
    bl_label = "Scatter"
    count: int
    action: str
    variant_count: int
    spacing: float

    def invoke(self, context: Any, event: Any) -> set[Any]:
        return context.window_manager.invoke_props_dialog(self)

    def run_operation(self, context: Any) -> None:
        from ...scene.crowds import create_crowd

        obj = context.active_object
        samples = self.draw_samples(obj, min(self.count, self.variant_count))
        copies = create_crowd(obj, samples, self.count, self.spacing, self.action)
        frame_objects(context, [obj, copies[0], copies[-1]])


@define_properties(**OUTPUT_FILE_PROPERTIES, **_CROWD_PROPERTIES)
class MORPHWRIGHT_OT_export_crowd(SamplingOperator):
    """Write random copies, with their rigs and actions, to one file. The file suffix selects the format"""

    bl_idname = "morphwright.export_crowd"
    bl_label = "Export Crowd"
    bl_options: Any = set()
    filepath: str
    count: int
    action: str

    def invoke(self, context: Any, event: Any) -> set[Any]:
        return open_file_browser(self, context, bpy.path.clean_name(context.active_object.name) + "_crowd.glb")

    def run_operation(self, context: Any) -> None:
        from ...files.crowds import export_object_crowd

        obj = context.active_object
        path = resolve_user_path(self.filepath)
        export_object_crowd(path, obj, self.draw_samples(obj, self.count), self.action or None)
        self.report({"INFO"}, f"Wrote {path}")


REGISTRATION = Registration(classes=(MORPHWRIGHT_OT_randomise, MORPHWRIGHT_OT_scatter, MORPHWRIGHT_OT_export_crowd))
