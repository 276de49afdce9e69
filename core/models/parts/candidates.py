"""The pieces of an example that may be parts, and the evidence on whether its base has a counterpart for each."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import Array, compute_norms
from ...geometry.clean import CleanedMesh, clean_mesh
from ...geometry.closest import SurfaceIndex
from ...geometry.mesh import Mesh
from ...geometry.parts import find_revolution_axis, select_surface
from ...geometry.point_cloud import OrientedPointCloud
from ...geometry.submesh import select_vertices
from ...geometry.surface_points import sample_surface
from ...geometry.visibility import find_occluded_points
from .loose import is_uniformly_tessellated, label_loose_parts
from .names import find_object_name
from .parameters import DETECTION, MATCHING
from .protrusions import Protrusion, find_protrusions


@dataclass(frozen=True, eq=False)
class PartCandidates:
    """The K loose parts and welded protrusions of `source`, in its own frame. Their indices start at 0.

    Attributes:
        loose_labels: for each vertex of `cleaned.mesh`, 1 + the index of its loose part, or 0.
        protrusions: their indices follow those of the loose parts.
    """

    source: Mesh
    cleaned: CleanedMesh
    loose_labels: Array
    protrusions: tuple[Protrusion, ...]

    @classmethod
    def from_mesh(cls, source: Mesh, cleaned: CleanedMesh | None = None) -> "PartCandidates":
        cleaned = cleaned or clean_mesh(source)
        labels = label_loose_parts(cleaned)
        return cls(source, cleaned, labels, tuple(find_protrusions(cleaned, labels == 0)))

    @cached_property
    def loose_count(self) -> int:
        return int(self.loose_labels.max())

    @property
    def count(self) -> int:
        return self.loose_count + len(self.protrusions)

    @property
    def is_distinct(self) -> Array:
        """(K,) whether each candidate is evidently a piece of its own: it is loose, or stands on a flat panel."""
        return np.array([True] * self.loose_count + [item.is_on_panel for item in self.protrusions], bool)

    @cached_property
    def face_labels(self) -> Array:
        """(F,) for each face of `cleaned.mesh`, 1 + the index of its candidate, or 0."""
        labels = self.loose_labels[self.cleaned.mesh.faces[:, 0]]
        for label, protrusion in enumerate(self.protrusions, self.loose_count + 1):
            labels[protrusion.is_member_face] = label
        return labels

    @cached_property
    def areas(self) -> Array:
        """(K,) in squared units."""
        return np.bincount(self.face_labels, self.cleaned.mesh.face_areas, self.count + 1)[1:]

    @cached_property
    def surfaces(self) -> list[Mesh]:
        """The vertices and triangles of each candidate."""
        return [select_surface(self.cleaned.mesh, self.mask_vertices([index])) for index in range(self.count)]

    @cached_property
    def visible_samples(self) -> tuple[OrientedPointCloud, Array]:
        """The N of `sample_count` uniform samples that are not occluded, and their (N,) `face_labels`."""
        mesh = self.cleaned.mesh
        samples = sample_surface(mesh, MATCHING.sample_count)
        cloud = OrientedPointCloud.from_samples(mesh, samples)
        is_visible = ~find_occluded_points(cloud)
        return cloud.select(is_visible), self.face_labels[samples.face_indices[is_visible]]

    @cached_property
    def exposed_fractions(self) -> Array:
        """(K,) the visible fraction of each candidate."""
        if not self.count:
            return np.zeros(0)
        counts = np.bincount(self.visible_samples[1], minlength=self.count + 1)[1:]
        expected_counts = MATCHING.sample_count * self.areas / self.cleaned.mesh.face_areas.sum()
        return np.minimum((counts + 1) / (expected_counts + 1), 1)

    @cached_property
    def is_exposed(self) -> Array:
        """(K,) whether each candidate is neither internal, as teeth are, nor a scanner's debris."""
        mesh = self.cleaned.mesh
        is_small = self.areas <= DETECTION.max_debris_area * mesh.face_areas.sum()
        is_debris = is_small & is_uniformly_tessellated(mesh)
        return (self.exposed_fractions >= MATCHING.min_exposed_fraction) & ~is_debris

    @cached_property
    def is_assembled(self) -> bool:
        """Whether the body is itself several pieces, as a mannequin or a clothed figure is.

        A piece may then be a limb, whose removal would leave a gap. Wheels and internal parts do not count.
        """
        component_areas = np.bincount(self.cleaned.component_labels, self.cleaned.mesh.vertex_areas)
        excluded_area = sum(
            self.areas[index]
            for index in range(self.loose_count)
            if not self.is_exposed[index] or find_revolution_axis(self.surfaces[index])
        )
        return bool(component_areas.max() < DETECTION.min_body_area * (component_areas.sum() - excluded_area))

    @property
    def is_small(self) -> Array:
        """(K,) whether each candidate has at most `max_accessory_area`."""
        return self.areas <= DETECTION.max_accessory_area * self.cleaned.mesh.face_areas.sum()

    @property
    def is_removable(self) -> Array:
        """(K,) whether each candidate is an accessory, without which the rest is still a whole body."""
        return self.is_exposed & self.is_distinct & self.is_small & (not self.is_assembled)

    @property
    def may_be_absent(self) -> Array:
        """(K,) `is_removable`, except for thin strips such as eyelashes, which a scan does not show."""
        edges = self.cleaned.edges.boundary_edges
        lengths = compute_norms(np.subtract(*self.cleaned.mesh.vertices[edges.T]))
        perimeters = np.bincount(self.loose_labels[edges[:, 0]], lengths, self.count + 1)[1:]
        return self.is_removable & (perimeters**2 <= DETECTION.max_perimeter_ratio * self.areas)

    def find_protrusion_tips(self) -> Array:
        """Return the index in `source` of the vertex of each protrusion that is farthest from its footprint."""
        vertices = self.cleaned.mesh.vertices
        tips = [
            item.interior_indices[compute_norms(vertices[item.interior_indices] - item.flattened_positions).argmax()]
            for item in self.protrusions
        ]
        return self.cleaned.welded_to_source[np.array(tips, int)]

    def label_source_vertices(self) -> Array:
        """Return (V,) `loose_labels` for the vertices of `source`. A polygon that repair removed is in the body."""
        indices = self.cleaned.source_to_welded
        return np.where(indices < 0, 0, self.loose_labels[indices])

    def mask_vertices(self, indices: Collection[int]) -> Array:
        """Return (V,) whether each vertex of `cleaned.mesh` belongs to one of the candidates `indices`."""
        mesh = self.cleaned.mesh
        faces = mesh.faces[np.isin(self.face_labels - 1, list(indices))]
        return np.bincount(faces.ravel(), minlength=len(mesh.vertices)) > 0

    def extract_candidates(self, indices: Collection[int]) -> Mesh:
        """Return the candidates `indices` as one mesh, with the polygons, colours and UVs of `source`."""
        welded_indices = self.cleaned.source_to_welded
        is_selected = self.mask_vertices(indices)[welded_indices] & (welded_indices >= 0)
        # A cut may divide a polygon. That is kept whole, so that it leaves no hole.
        layout = self.source.polygons
        is_cut = is_selected[self.source.faces].all(axis=1)
        polygon_indices = layout.corner_polygon_indices
        is_selected[layout.corner_vertices[np.isin(polygon_indices, polygon_indices[layout.triangles[is_cut, 0]])]] = (
            True
        )
        mesh = select_vertices(self.source, is_selected)
        mesh = select_vertices(mesh, np.bincount(mesh.faces.ravel(), minlength=len(mesh.vertices)) > 0)
        source_objects = ((find_object_name(self.source, is_selected), len(mesh.vertices)),)
        return Mesh(mesh.vertices, mesh.faces, mesh.colours, mesh.name, mesh.polygons, source_objects=source_objects)

    def remove_candidates(self, indices: Collection[int]) -> Mesh:
        """Return the cleaned mesh without the candidates `indices`. A protrusion leaves its footprint."""
        mesh = self.cleaned.mesh
        vertices = mesh.vertices.copy()
        for index, protrusion in enumerate(self.protrusions, self.loose_count):
            if index in indices:
                vertices[protrusion.interior_indices] = protrusion.flattened_positions
        is_kept = ~np.isin(self.loose_labels - 1, list(indices))
        return select_vertices(replace(mesh, vertices=vertices, frame=self.source.frame), is_kept)

    def measure_coverage(self, indices: Collection[int], registered: Mesh, rest_areas: Array) -> tuple[Array, Array]:
        """Return (K,) the area of a base that lies on each candidate, and the surplus in that, over its visible area.

        The surplus is the area that would be left over if the candidates `indices` were removed. It is about 1 for a
        hand that the base has too, and about 0 for a spoiler to which the base was only stretched. `registered` is
        the base on `source`, and `rest_areas` (F,) are those of its faces before the registration.
        """
        centres = registered.vertices[registered.faces].mean(axis=1)
        labels = self.face_labels[SurfaceIndex(self.cleaned.mesh).find_closest_points(centres)[0].face_indices]
        is_covering = np.isin(labels - 1, list(indices))
        if not is_covering.any():
            return np.zeros(self.count), np.zeros(self.count)
        rest_areas = rest_areas * registered.face_areas[~is_covering].sum() / rest_areas[~is_covering].sum()
        remainder = self.remove_candidates(indices)
        corners = registered.vertices[registered.faces[is_covering]].reshape(-1, 3)
        projected = SurfaceIndex(remainder).find_closest_points(corners)[0].interpolate_positions(remainder)
        projected_areas = Mesh(projected, np.arange(len(projected)).reshape(-1, 3)).face_areas
        covering_areas, footprints = (
            np.bincount(labels[is_covering], areas, self.count + 1)[1:]
            for areas in (rest_areas[is_covering], projected_areas)
        )
        visible_areas = self.areas * np.maximum(self.exposed_fractions, MATCHING.min_exposed_fraction)
        return covering_areas / visible_areas, (covering_areas - footprints) / visible_areas
