"""The corrections of a model's matches that one use of a tool makes, until they are stored in the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.models.match_editing import MatchEditor
from ....core.models.update import put_edited_match
from ...scene.arrays import transform_points
from ...scene.models import object_to_model, replace_model
from ...scene.read import read_world_surface
from ...scene.sliders import get_model_summary
from ...scene.write import select_single_object
from ...workflows.sources import MeshSource
from ..common.base import ObjectReference
from ..common.example_sources import get_example_source
from .constraints import get_base_source, read_model_pins, read_scene_pins
from .examples import ensure_example_item
from .review import get_highlighted_example, highlight_example


@dataclass(frozen=True, eq=False)
class _EditedExample:
    """The editor of an example's match, and the (4, 4) matrix from its frame to the world frame."""

    editor: MatchEditor
    local_to_world: Array


class MatchSession:
    """Edits the examples of the model object `obj`, which are in the scene. Only `store_edits` changes the model."""

    def __init__(self, obj: Any) -> None:
        self.reference = ObjectReference(obj)
        self.model = object_to_model(obj)
        self.index: int | None = None
        self._examples: dict[int, _EditedExample] = {}

    def select_example(self, index: int) -> None:
        """Make example `index` the one that the other methods edit, and that Redo acts on."""
        obj = self.reference.get_object()
        select_single_object(obj)
        slider = get_model_summary(obj).examples[index]
        if slider != get_highlighted_example(obj):
            highlight_example(obj, slider)
        if index not in self._examples:
            source = self._get_source(index)
            scan = read_world_surface(list(source.objects))
            editor = MatchEditor(self.model, index, scan.with_vertices(source.transform_to_local(scan.vertices)))
            self._examples[index] = _EditedExample(editor, source.local_to_world)
        self.index = index

    def apply_pins(self) -> None:
        """Deform the match of the selected example, so that it meets all the pins between it and the model."""
        self._selected.editor.move_pins(*self._read_pins())

    def relax_region(self, position: Any, radius: float) -> None:
        """Apply one step of the brush to the selected example. `position` and `radius` are in the world frame."""
        local_to_world = self._selected.local_to_world
        centre = transform_points(np.linalg.inv(local_to_world), np.array(position))
        scale = abs(np.linalg.det(local_to_world)) ** (1 / 3)
        self._selected.editor.relax_region(centre, radius / scale, self._read_pins()[0])

    def get_world_vertices(self) -> Array:
        """Return the (V, 3) match of the selected example, in the world frame."""
        return transform_points(self._selected.local_to_world, self._selected.editor.vertices)

    def save_state(self) -> dict[int, Array]:
        """Return the argument for `restore_state`."""
        return {index: example.editor.vertices.copy() for index, example in self._examples.items()}

    def restore_state(self, state: dict[int, Array]) -> None:
        for index, example in self._examples.items():
            example.editor.set_vertices(state.get(index, self.model.examples[index].registered))

    def store_edits(self) -> None:
        """Give the model the edited matches. An example that was registered again meanwhile keeps that result."""
        obj = self.reference.get_object()
        model = stored_model = object_to_model(obj)
        for index, edited in self._examples.items():
            original = self.model.examples[index]
            if np.array_equal(edited.editor.vertices, original.registered):
                continue
            for stored_index, example in enumerate(stored_model.examples):
                if example.name == original.name and example.fit == original.fit:
                    # Each update of the model changes the rounding of `registered`, which is not an edit.
                    offsets = edited.editor.vertices - original.registered
                    vertices = model.examples[stored_index].registered + offsets
                    model = put_edited_match(model, stored_index, vertices, self._get_source(index).load_mesh())
        if model is not stored_model:
            replace_model(obj, model)
            if slider := get_highlighted_example(obj):
                highlight_example(obj, slider)

    @property
    def _selected(self) -> _EditedExample:
        assert self.index is not None
        return self._examples[self.index]

    def _get_source(self, index: int) -> MeshSource:
        return get_example_source(ensure_example_item(self.model.examples[index].name))

    def _read_pins(self) -> tuple[Array, Array]:
        """Return the (L, 3) pins of the selected example on the base and on itself, each in its own frame."""
        assert self.index is not None
        obj = self.reference.get_object()
        base = self.model.examples[self.model.base]
        base_source = get_base_source(base.name)
        base_pins = read_model_pins(obj, base.registered, base_source)
        other_objects = [obj, *(base_source.objects if base_source else ())]
        scan_pins = read_scene_pins(self._get_source(self.index), other_objects)
        is_valid = np.isfinite(base_pins + scan_pins).all(axis=1)
        return base_pins[is_valid], scan_pins[is_valid]
