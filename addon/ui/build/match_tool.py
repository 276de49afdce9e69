"""The base class of the tools that correct a match in the 3D view."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ....core.errors import USER_ERRORS, format_error
from ...scene.sliders import get_model_summary, is_model
from ..common.base import Operator
from ..common.example_sources import find_example_item, get_example_objects
from ..common.jobs import active_jobs
from ..common.viewport import begin_modal_tool, end_modal_tool, get_mouse_ray, is_click, is_exit_event, redraw_viewports
from .review import get_highlighted_example

if TYPE_CHECKING:
    from ..common.wireframe import WireframeOverlay
    from .match_session import MatchSession


def find_example_index(model_object: Any, obj: Any) -> int | None:
    """Return the index of the example of `model_object` that `obj` belongs to, or None."""
    name = (find_example_item(obj) or obj).name
    names = [slider.source for slider in get_model_summary(model_object).examples]
    return names.index(name) if name in names else None


class MatchTool(Operator):
    """Previews each edit on the example, and stores all of them in the model, as one undo step, when it ends."""

    bl_options = {"UNDO"}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._session: MatchSession | None = None
        self._overlay: WireframeOverlay | None = None
        # The pin count and the session's state before each edit.
        self._history: list[tuple[int, Any]] = []

    def handle_event(self, context: Any, event: Any) -> bool:
        """Return whether the tool has used `event`."""
        raise NotImplementedError

    def get_prompt(self) -> str:
        raise NotImplementedError

    def select_example(self, model_object: Any, index: int) -> "MatchSession":
        """Return the session of `model_object`, with example `index` selected."""
        from .match_session import MatchSession

        if self._session and self._session.reference.get_object() != model_object:
            self.store_edits()
        self._session = self._session or MatchSession(model_object)
        self._session.select_example(index)
        return self._session

    def store_edits(self) -> None:
        """Update the model, and end the session."""
        session = self._session
        self._close_session()
        if session:
            session.store_edits()

    def push_undo_step(self, context: Any) -> None:
        """Record the state that Ctrl+Z returns to while the tool runs."""
        self._history.append((len(context.scene.morphwright.pins), self._session.save_state() if self._session else {}))

    def begin_tool(self, context: Any, cursor: str = "CROSSHAIR") -> set[Any]:
        """Start to handle events, and show the highlighted example's match if that example is visible."""
        obj = context.active_object
        slider = get_highlighted_example(obj) if is_model(obj) and not active_jobs else None
        item = slider and context.scene.morphwright.examples.get(slider.source)
        if item and any(member.visible_get() for member in get_example_objects(item)):
            with suppress(*USER_ERRORS):  # The first edit of this example reports the error.
                self.select_example(obj, get_model_summary(obj).examples.index(slider))
        begin_modal_tool(self, context, cursor)
        self._update_display(context)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[Any]:
        if not context.area or is_exit_event(event):
            return self._end_tool(context)
        # A button, such as Redo, must find the edits in the model.
        if is_click(event) and not get_mouse_ray(context, event):
            return self._end_tool(context) | {"PASS_THROUGH"}
        if event.type == "Z" and event.value == "PRESS" and (event.ctrl or event.oskey):
            if self._history and not event.shift:
                self._undo_edit(context)
        else:
            with self._report_errors():
                if not self.handle_event(context, event):
                    return {"PASS_THROUGH"}
        self._update_display(context)
        return {"RUNNING_MODAL"}

    def cancel(self, context: Any) -> None:
        self._close_session()
        end_modal_tool(context)

    def _end_tool(self, context: Any) -> set[Any]:
        context.window.cursor_modal_set("WAIT")
        try:
            with self._report_errors():
                self.store_edits()
        finally:
            self.cancel(context)
        return {"FINISHED"}

    def _close_session(self) -> None:
        if self._overlay:
            self._overlay.close()
        self._overlay = None
        self._session = None
        self._history = []

    def _undo_edit(self, context: Any) -> None:
        pin_count, session_state = self._history.pop()
        state = context.scene.morphwright
        while len(state.pins) > pin_count:
            state.pins.remove(pin_count)
        state.pin_index = max(len(state.pins) - 1, 0)
        if self._session:
            self._session.restore_state(session_state)

    def _update_display(self, context: Any) -> None:
        context.area.header_text_set(f"{self.get_prompt()}   Ctrl+Z: undo   Esc or right-click: done")
        if (session := self._session) and session.index is not None:
            from ..common.wireframe import WireframeOverlay

            self._overlay = self._overlay or WireframeOverlay(session.model.mean.faces)
            self._overlay.set_vertices(session.get_world_vertices(), session.model.examples[session.index].doubtful)
        redraw_viewports()

    @contextmanager
    def _report_errors(self) -> Iterator[None]:
        try:
            with self.report_notices():
                yield
        except USER_ERRORS as error:
            self.report({"WARNING"}, format_error(error))
