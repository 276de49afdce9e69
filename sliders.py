"""The public API for named sliders, which control an attribute, a measure or a region of a model."""

from typing import TYPE_CHECKING

from .core.lazy_exports import create_lazy_hooks

if TYPE_CHECKING:
    from .core.sliders.attributes import attribute_sliders
    from .core.sliders.measures import volume
    from .core.sliders.regions import region_sliders, region_weights
else:
    __getattr__, __dir__ = create_lazy_hooks(__name__)

__all__ = ["attribute_sliders", "region_sliders", "region_weights", "volume"]
