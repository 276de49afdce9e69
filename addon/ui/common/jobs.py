"""Long-running operators, which compute in a worker process so that the window stays responsive."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import bpy

from ....core.errors import USER_ERRORS, format_error
from ....core.progress import Status, format_remaining_time
from .base import Operator
from .registration import Registration
from .viewport import redraw_viewports

if TYPE_CHECKING:
    from ....core.jobs.process import Worker

_POLL_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class Task:
    """A call of a core function in a `Worker`. `on_status` receives each progress report, except in background mode."""

    function: Callable[..., Any]
    arguments: dict[str, Any]
    on_status: Callable[[Status], None] | None = None


type JobSteps[Result = None] = Generator[Task | Status, Any, Result]


@dataclass(eq=False)
class Job:
    """The step generator of one operator, driven by repeated calls of `advance_step`."""

    title: str
    steps: JobSteps
    status: Status = field(default_factory=lambda: Status(0))
    cancel_requested: bool = False
    _start_time: float = field(default_factory=time.monotonic)
    # A result applied in another mode, such as Edit Mode, would be lost or would corrupt the undo history.
    _initial_mode: str = field(default_factory=lambda: bpy.context.mode)
    _task: Task | None = None
    _worker: "Worker | None" = None

    @property
    def status_text(self) -> str:
        """The current stage and the estimated remaining time."""
        remaining_time = format_remaining_time(self.status.fraction, time.monotonic() - self._start_time)
        return ", ".join(filter(None, (self.status.label or self.title, remaining_time)))

    def advance_step(self) -> bool:
        """Poll the worker and run at most one step, without blocking. Return whether the job has finished."""
        result = None
        if self._task and self._worker:
            if status := self._worker.pop_status():
                self.status = replace(status, label=status.label or self.status.label)
                if self._task.on_status:
                    self._task.on_status(status)
            if not self._worker.is_done():
                return False
            if bpy.context.mode != self._initial_mode:
                self.status = Status(1, f"Done: go back to {self._initial_mode.replace('_', ' ').title()} Mode")
                return False
            result = self._worker.get_result()
            self._task = None
        try:
            step = self.steps.send(result)
        except StopIteration:
            return True
        if isinstance(step, Status):
            self.status = step
        else:
            self._start_task(step)
        return False

    def _start_task(self, task: Task) -> None:
        from ....core.jobs.process import Worker

        self._worker = self._worker or Worker()
        self._task = task
        self._start_time = time.monotonic()
        self.status = Status(0, self.status.label)
        self._worker.start_call(task.function, **task.arguments)

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self.steps.close()


active_jobs: list[Job] = []
"""The job in progress: at most one element."""


class JobOperator(Operator):
    """An operator that runs `iterate_steps` asynchronously when invoked, and synchronously when executed."""

    # REGISTER is omitted, because the redo panel would run the job again synchronously and block the window.
    bl_options = {"UNDO"}

    def iterate_steps(self, context: Any) -> JobSteps:
        """Yield a `Task` to receive its result, or yield a `Status` to let the window redraw.

        Modify the scene only after the last yield, and hold objects across a yield as `ObjectReference`.
        """
        raise NotImplementedError

    @classmethod
    def poll(cls, context: Any) -> bool:
        if active_jobs:
            cls.poll_message_set(f"Wait for {active_jobs[0].title}, or press Esc")
        return not active_jobs and super().poll(context)

    def run_operation(self, context: Any) -> None:
        from ....core.jobs.runners import Runner

        result = None
        with closing(self.iterate_steps(context)) as steps:
            while True:
                try:
                    step = steps.send(result)
                except StopIteration:
                    return
                # The runner supplies the `progress` argument, as a worker does.
                result = next(Runner().map(step.function, {}, [step.arguments], 1)) if isinstance(step, Task) else None

    def invoke(self, context: Any, event: Any) -> set[Any]:
        return self.start_job(context)

    def start_job(self, context: Any) -> set[Any]:
        """Run asynchronously if Blender has a window. An operator with a file browser calls this from `execute`."""
        if bpy.app.background:
            return Operator.execute(self, context)
        self._job = Job(self.bl_label, self.iterate_steps(bpy.context))
        self._progress_text = ""
        active_jobs.append(self._job)
        self._timer = context.window_manager.event_timer_add(_POLL_INTERVAL_SECONDS, window=context.window)
        # Run the first step immediately, before the selection can change.
        result = self._advance_job(context)
        if result != {"PASS_THROUGH"}:
            return result
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[Any]:
        if self._job.cancel_requested or (event.type == "ESC" and event.value == "PRESS"):
            self.cancel(context)
            self.report({"INFO"}, f"{self.bl_label} was cancelled; nothing was changed")
            return {"CANCELLED"}
        return self._advance_job(context) if event.type == "TIMER" else {"PASS_THROUGH"}

    def cancel(self, context: Any) -> None:
        """Release the job and its timer. Blender also calls this when it opens another file or closes the window."""
        if self._job in active_jobs:
            active_jobs.remove(self._job)
            self._job.close()
        context.window_manager.event_timer_remove(self._timer)
        _set_status_text(context, None)
        redraw_viewports()

    def _advance_job(self, context: Any) -> set[Any]:
        result = {"CANCELLED"}
        try:
            with self.report_notices():
                result = {"FINISHED"} if self._job.advance_step() else {"PASS_THROUGH"}
        except USER_ERRORS as error:
            self.report({"ERROR"}, format_error(error))
        except ReferenceError:
            self.report({"ERROR"}, f"{self.bl_label}: a required object was deleted")
        finally:
            if result != {"PASS_THROUGH"}:
                self.cancel(context)
        if active_jobs:
            self._show_progress(context)
        return result

    def _show_progress(self, context: Any) -> None:
        progress_text = f"{self._job.status.fraction:.0%}  {self._job.status_text}"
        if progress_text != self._progress_text:
            self._progress_text = progress_text
            _set_status_text(context, f"{progress_text}.   Esc: cancel")
            redraw_viewports("UI")


def _set_status_text(context: Any, text: str | None) -> None:
    """Show `text` in the status bar. None restores the default content."""
    if context.workspace:
        context.workspace.status_text_set(text)


class MORPHWRIGHT_OT_cancel(Operator):
    """Cancel the job in progress, and leave the scene unchanged"""

    bl_idname = "morphwright.cancel"
    bl_label = "Cancel"
    bl_options = {"INTERNAL"}

    def run_operation(self, context: Any) -> None:
        for job in active_jobs:
            job.cancel_requested = True


def draw_progress(layout: Any) -> None:
    """Draw the progress bar and cancel button of the active job, if any."""
    for job in active_jobs:
        row = layout.row(align=True)
        row.progress(factor=job.status.fraction, text=job.status_text)
        row.operator(MORPHWRIGHT_OT_cancel.bl_idname, text="", icon="X")


def _close_active_jobs() -> None:
    while active_jobs:
        active_jobs.pop().close()


REGISTRATION = Registration(classes=(MORPHWRIGHT_OT_cancel,), on_unregister=_close_active_jobs)
