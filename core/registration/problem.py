"""The state that the pipeline passes from stage to stage."""

from dataclasses import dataclass

from ..arrays import Array
from ..geometry.clean import CleanedMesh
from ..geometry.sampled_surface import SampledSurface
from ..geometry.similarity import Similarity
from ..progress import Status
from .initialisation.global_match import GlobalMatch
from .nonrigid.solver import SolverState
from .target import PreparedTarget
from .template import Template


@dataclass(frozen=True, eq=False)
class RegistrationProblem:
    """A template and a target in one working frame.

    Attributes:
        template: the variant that suits the target.
        cleaned_target: the target's mesh, in its own frame.
        aligned_samples: all of its samples, of which `target` may hold only the visible ones.
        target_to_working: from the target's own frame.
        rest_variant: the template as the global stage deformed it, if that stage ran.
        global_match: the result of that stage.
    """

    template: Template
    target: PreparedTarget
    cleaned_target: CleanedMesh
    aligned_samples: SampledSurface
    target_to_working: Similarity
    rest_variant: Template | None = None
    global_match: GlobalMatch | None = None

    @classmethod
    def from_alignment(
        cls, template: Template, cleaned_target: CleanedMesh, samples: SampledSurface, target_to_working: Similarity
    ) -> "RegistrationProblem":
        template = template.select_visible_variant(samples)
        return cls(template, PreparedTarget.from_samples(template, samples), cleaned_target, samples, target_to_working)

    @property
    def target_samples(self) -> SampledSurface:
        """`aligned_samples` in the target's own frame."""
        return self.aligned_samples.transform(self.target_to_working.inverse())

    @property
    def rest_vertices(self) -> Array:
        """The (v, 3) active vertices of `template` before non-rigid ICP."""
        return self.template.surface.restrict_to_active(self.deformed_template.surface.source_vertices)

    @property
    def deformed_template(self) -> Template:
        """The variant that non-rigid ICP deforms."""
        return self.rest_variant or self.template

    def deform_vertices(self, state: SolverState) -> Array:
        """Return the (v, 3) active vertices of `template` for a `state` of `deformed_template`."""
        vertices = self.deformed_template.deformation_model.deform_vertices(state.displacements)
        if not self.rest_variant:
            return vertices
        source_vertices = self.rest_variant.surface.extend_to_source(vertices, approximate=True)
        return self.template.surface.restrict_to_active(source_vertices)

    def make_status(self, fraction: float, action: str, vertices: Array) -> Status:
        """Return a progress report with a preview of (v, 3) active `vertices` in the target's frame."""
        name = self.cleaned_target.mesh.name
        preview = self.target_to_working.inverse()(self.template.surface.extend_to_source(vertices, approximate=True))
        return Status(fraction, f"{action} {name}", name, preview)
