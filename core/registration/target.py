"""A target that is aligned to a template, with the search structures of the later stages."""

from dataclasses import dataclass, replace
from functools import cached_property

from scipy.spatial import KDTree

from ..geometry.boundary import BoundarySamples
from ..geometry.closest import build_kdtree
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.sampled_surface import SampledSurface
from ..geometry.visibility import select_visible_points
from .features import PyramidLevel, build_feature_pyramid
from .interior import remove_unmatched_interior
from .refinement.parameters import PROJECTION
from .template import Template


@dataclass(frozen=True, eq=False)
class PreparedTarget:
    """Target samples in a template's working frame.

    Attributes:
        boundary: the boundary of `samples`, downsampled.
        spacings: the template's pyramid spacings.
        normal_scale: the length of the normals in `oriented_tree`.
    """

    samples: SampledSurface
    boundary: BoundarySamples
    spacings: tuple[float, ...]
    normal_scale: float

    @classmethod
    def from_samples(cls, template: Template, samples: SampledSurface) -> "PreparedTarget":
        if template.passive_vertex_mask is not None:
            samples = replace(samples, cloud=select_visible_points(samples.cloud))
        elif samples.cloud.colours.size and template.surface.samples.cloud.colours.size:
            samples = replace(samples, cloud=remove_unmatched_interior(samples.cloud, template.surface.samples.cloud))
        spacings = template.spacings
        normal_scale = PROJECTION.normal_scale * template.settings.normal_weight
        return cls(samples, samples.boundary.voxel_downsample(spacings[-1] / 2), spacings, normal_scale)

    @property
    def spacing(self) -> float:
        """The finest of `spacings`."""
        return self.spacings[-1]

    @cached_property
    def downsampled_cloud(self) -> OrientedPointCloud:
        return self.samples.cloud.voxel_downsample(self.spacing)

    @cached_property
    def pyramid(self) -> tuple[PyramidLevel, ...]:
        return build_feature_pyramid(self.downsampled_cloud, self.spacings)

    @cached_property
    def oriented_tree(self) -> KDTree:
        """A k-d tree of all samples' positions and normals."""
        return build_kdtree(self.samples.cloud.embed_with_normals(self.normal_scale))
