"""Operators, panels and their properties.

A module that adds anything to Blender declares it as `REGISTRATION`, a `common.registration.Registration`, and is
listed in `_import_registrations`. Enabling the add-on imports all these modules, so they import numpy, scipy and the
modules that need those only inside functions.
"""

import gc
from contextlib import ExitStack

from .common.registration import Registration

_cleanup_stack = ExitStack()


def _import_registrations() -> tuple[Registration, ...]:
    """Import the modules, and return their declarations in registration order.

    A property group must precede the groups that point to it, and a panel its sub-panels. The order is also that of
    the menu entries, and of sibling panels with equal `bl_order`.
    """
    from . import import_export, match, render, shot, tools, wrap
    from .build import build, demo, edit_examples, examples, pins, relax, review, settings, state
    from .common import jobs
    from .landmarks import files as landmark_files
    from .landmarks import placement as landmark_placement
    from .landmarks import state as landmark_state
    from .landmarks import tools as landmark_tools
    from .model import blend_pad, blend_pad_gizmo, crowds, drag, exchange, named_sliders, rig, sliders, thumbnails
    from .model import state as model_state
    from .sections import export, make, progress, shape, statistics
    from .sections import shot as shot_section
    from .sections import wrap as wrap_section
    from .sketch import drawings, photo

    return (
        state.REGISTRATION,
        make.REGISTRATION,
        shape.REGISTRATION,
        shot_section.REGISTRATION,
        wrap_section.REGISTRATION,
        export.REGISTRATION,
        progress.REGISTRATION,
        statistics.REGISTRATION,
        demo.REGISTRATION,
        build.REGISTRATION,
        rig.REGISTRATION,
        examples.REGISTRATION,
        edit_examples.REGISTRATION,
        jobs.REGISTRATION,
        landmark_files.REGISTRATION,
        landmark_state.REGISTRATION,
        landmark_placement.REGISTRATION,
        landmark_tools.REGISTRATION,
        import_export.REGISTRATION,
        pins.REGISTRATION,
        relax.REGISTRATION,
        render.REGISTRATION,
        shot.REGISTRATION,
        review.REGISTRATION,
        settings.REGISTRATION,
        drawings.REGISTRATION,
        photo.REGISTRATION,
        sliders.REGISTRATION,
        crowds.REGISTRATION,
        wrap.REGISTRATION,
        tools.REGISTRATION,
        model_state.REGISTRATION,
        drag.REGISTRATION,
        match.REGISTRATION,
        named_sliders.REGISTRATION,
        exchange.REGISTRATION,
        thumbnails.REGISTRATION,
        blend_pad.REGISTRATION,
        blend_pad_gizmo.REGISTRATION,
    )


def register() -> None:
    """Register every module, and roll all of them back if one raises."""
    with ExitStack() as gc_stack, ExitStack() as rollback_stack:
        if gc.isenabled():
            # Creating this many classes triggers a full garbage collection, which adds 50% and frees nothing.
            gc.disable()
            gc_stack.callback(gc.enable)
        for registration in _import_registrations():
            registration.register(rollback_stack)
        _cleanup_stack.push(rollback_stack.pop_all())


def unregister() -> None:
    _cleanup_stack.close()
