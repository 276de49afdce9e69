"""The public API for fitting a model to line drawings."""

from typing import TYPE_CHECKING

from .core.lazy_exports import create_lazy_hooks

if TYPE_CHECKING:
    from .core.sketch.drawing import Drawing
    from .core.sketch.fit import fit_drawings
    from .core.sketch.ink import find_drawing
else:
    __getattr__, __dir__ = create_lazy_hooks(__name__)

__all__ = ["Drawing", "find_drawing", "fit_drawings"]
