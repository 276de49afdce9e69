"""An intermediate rest shape through which a template is registered in a bootstrap round."""

from dataclasses import dataclass

from .nonrigid.schedule import ResidualStatistics
from .template import Template


@dataclass(frozen=True, eq=False)
class Guide:
    """A variant of the template with another rest shape, such as the family's mean.

    Attributes:
        statistics: the family's, from the first round. Measured against the guide, the residuals would be too small.
    """

    template: Template
    statistics: ResidualStatistics
