"""A template with the precomputation of each stage, built on first use and shared by all targets."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..geometry.mesh import Mesh
from ..geometry.sampled_surface import SampledSurface
from ..geometry.similarity import Similarity
from ..geometry.visibility import find_occluded_points, find_occluded_vertices
from ..settings import WarpSettings
from .alignment.icp import MultiStartIcp
from .constraints import Controls, LandmarkConstraints
from .features import PyramidLevel, build_feature_pyramid
from .initialisation.global_match import GlobalMatcher
from .initialisation.surface_graph import SurfaceGraph
from .nonrigid.deformation_model import DeformationModel
from .nonrigid.prior import LearnedPrior
from .parameters import PYRAMID, TEMPLATE
from .refinement.operators import RefinementOperators
from .symmetry import TemplateSymmetry
from .template_surface import TemplateSurface


@dataclass(frozen=True, eq=False)
class Template:
    """The source mesh of a registration, with V vertices.

    Attributes:
        inherited_normalisation, inherited_spacings: those of the template that this one is a variant of, so that
            both can use the same prepared target.
        learned_prior: with normal modes at the V vertices. It adds a third, finest pyramid level.
        passive_vertex_mask: (V,) true for vertices that are interpolated and not registered.
        is_textured: whether textures will hold the targets' colours, so that edges need not follow their borders.
        aligns_marks: whether a registration ends by aligning the target's colour marks with this template's.
    """

    mesh: Mesh
    settings: WarpSettings = field(default_factory=WarpSettings)
    controls: Controls = field(default_factory=Controls)
    inherited_normalisation: Similarity | None = None
    inherited_spacings: tuple[float, ...] | None = None
    learned_prior: LearnedPrior | None = None
    passive_vertex_mask: Array | None = None
    is_textured: bool = False
    aligns_marks: bool = True

    def __post_init__(self) -> None:
        if not len(self.mesh.faces):
            raise InputError(f"{self.mesh.name}: has no faces, so it can be a target but not a template")
        self.controls.validate_shapes(self.mesh)

    @cached_property
    def surface(self) -> TemplateSurface:
        return TemplateSurface.from_mesh(self.mesh, self.inherited_normalisation, self.passive_vertex_mask)

    @cached_property
    def landmarks(self) -> LandmarkConstraints | None:
        return LandmarkConstraints.from_pins(self.surface, self.mesh.pins, self.settings.pin_strength)

    @property
    def spacings(self) -> tuple[float, ...]:
        """Point spacings of the coarse and the fine pyramid level."""
        point_counts = PYRAMID.coarse_point_count, self.surface.point_count
        return self.inherited_spacings or tuple(map(self.surface.samples.cloud.estimate_spacing, point_counts))

    @cached_property
    def pyramid(self) -> tuple[PyramidLevel, ...]:
        spacings = self.spacings
        if self.learned_prior:
            spacings += (spacings[-1] / PYRAMID.finest_level_factor,)
        return build_feature_pyramid(self.surface.samples.cloud.voxel_downsample(spacings[-1]), spacings)

    @cached_property
    def icp(self) -> MultiStartIcp:
        return MultiStartIcp(self.pyramid[0].cloud)

    @cached_property
    def global_matcher(self) -> GlobalMatcher:
        surface = self.surface
        graph = SurfaceGraph.from_mesh(surface.active)
        # Stiffness limits the deformation, and not the correspondence, so only the mask counts here.
        mask = Controls(mask=self.controls.mask)
        return GlobalMatcher(
            graph,
            surface.mesh.vertices,
            graph.vertex_nodes,
            search_rotations=self.settings.align,
            colour_weight=self.settings.colour_weight,
            node_weights=mask.compute_data_weights(surface, graph.normalisation.inverse()(graph.points)),
            symmetry=self.symmetry,
        )

    @cached_property
    def symmetry(self) -> TemplateSymmetry | None:
        """None if the template is asymmetric, or has controls and the settings do not ask for symmetry."""
        if self.settings.symmetry == "none" and not self.controls.is_empty:
            return None
        return TemplateSymmetry.from_surface(self.surface, self.settings.symmetry)

    @cached_property
    def deformation_model(self) -> DeformationModel:
        return DeformationModel(self.surface, self.pyramid, self.landmarks, self.settings.symmetry, self.learned_prior)

    @cached_property
    def refinement_operators(self) -> RefinementOperators:
        return RefinementOperators(self.surface, self.settings, self.controls)

    def with_rest_shape(self, mesh: Mesh, learned_prior: LearnedPrior | None = None) -> "Template":
        """Return the variant for a `mesh` with this template's topology, in this template's frame."""
        pins = None
        if self.landmarks and self.mesh.pins is not None:
            pins = self.mesh.pins.copy()
            vertices = self.surface.restrict_to_active(mesh.vertices)
            pins[self.landmarks.pin_indices] = self.landmarks.interpolation_matrix @ vertices
        return replace(self._inherit_frame(), mesh=replace(mesh, pins=pins), learned_prior=learned_prior)

    def select_visible_variant(self, target: SampledSurface) -> "Template":
        """Return this template, or only its visible part if `target` has much less occluded surface."""
        fraction = self._occluded_fraction
        if fraction > TEMPLATE.min_occluded_fraction and find_occluded_points(target.cloud).mean() < fraction / 3:
            return self._visible_variant or self
        return self

    @cached_property
    def _occluded_fraction(self) -> float:
        return float(find_occluded_points(self.surface.samples.cloud).mean())

    @cached_property
    def _visible_variant(self) -> "Template | None":
        active = self.surface.active
        is_occluded = find_occluded_vertices(active, self.surface.samples.cloud)
        if np.average(is_occluded, weights=active.mesh.vertex_areas) > TEMPLATE.max_passive_fraction:
            return None
        return replace(self._inherit_frame(), passive_vertex_mask=is_occluded[active.source_to_welded])

    def _inherit_frame(self) -> "Template":
        return replace(self, inherited_normalisation=self.surface.normalisation, inherited_spacings=self.spacings)
