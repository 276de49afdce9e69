"""The morphable model: a linear Gaussian model of shape and colour."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import require_range, require_shape, validate_arguments, validate_index
from ..arrays import Array, freeze_array, freeze_fields, iterate_batches
from ..errors import InputError
from ..geometry.mesh import Mesh
from ..geometry.part_frames import PartFrame, collapse_inverted_parts, compute_part_frames
from ..geometry.shaders import TextureBlend
from ..geometry.similarity import fit_similarity
from ..geometry.surface_points import SurfacePoints
from ..progress import ProgressCallback, ignore_progress
from ..statistics.mixture import Mixture, fit_mixture
from ..statistics.pca import compute_principal_axes, compute_weighted_gram
from .example import Example
from .floor import Floor
from .slider import NamedSlider

if TYPE_CHECKING:
    from .fitting.fit_model import MatchResult
    from .fitting.shape_space import ShapeSpace

_MAX_ALIGNMENT_ITERATIONS = 50
_EXAMPLES_PER_BATCH = 32


@dataclass(frozen=True)
class TextureLayout:
    """The UV map of the mean into which a model's examples are baked, and the textures' size in texels a side."""

    uv_name: str
    size: int


@dataclass(frozen=True, eq=False)
class InheritedTextures:
    """The textures of a model without examples, such as a posterior, from the N examples of the model that gave it.

    Attributes:
        sources: the `textures` of each example.
        mean_weights: (N,) their weights in the mean.
        mode_weights: (J, N) the change of the weights by each mode. A truncated model uses the leading rows.
    """

    sources: tuple[dict[str, Array], ...]
    mean_weights: Array
    mode_weights: Array


@dataclass(frozen=True, eq=False)
class MorphableModel:
    """A mean mesh of V vertices and K modes, in the axes, position and units of its base.

    Coefficients are in standard deviations. The arrays are read-only, as in `Mesh`.

    Attributes:
        modes: (K, V, 3) the displacement at one standard deviation.
        variances: (K,) mean squared displacement of each mode, in squared units, including colour.
        total_variance: that of all the examples' variation, including truncated modes.
        colour_modes: (K, C, 3) the change of the mean's colours, if the examples differ in colour.
        examples: the training set. A posterior, or a model from another program, has none.
        base: index of the example whose topology it has.
        up: the axis that points up: "X", "Y" or "Z". The `frame` of `mean` follows it.
        includes_scale: whether the modes hold differences in size.
        settings: the settings that built it, as JSON data.
        sliders: additional sliders, for attributes and regions.
        texture_layout: that of the examples' textures, if they have any. Instances then have a `texture_blend`.
        inherited_textures: those that take the place of the examples' own.
        floor: the plane on which the examples and their blends stand, if they do.
    """

    mean: Mesh
    modes: Array
    variances: Array
    total_variance: float
    colour_modes: Array | None = None
    examples: tuple[Example, ...] = ()
    base: int = 0
    up: str = "Z"
    includes_scale: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    sliders: tuple[NamedSlider, ...] = ()
    texture_layout: TextureLayout | None = None
    inherited_textures: InheritedTextures | None = None
    floor: Floor | None = None

    def __post_init__(self) -> None:
        freeze_fields(self, "modes", "variances", "colour_modes")
        if self.mean.frame.up != self.up:
            object.__setattr__(self, "mean", replace(self.mean, frame=replace(self.mean.frame, up=self.up)))
        if self.texture_layout:
            mean = self.mean.with_textured_colours(self.mean.colours, self._create_mean_blend(self.texture_layout))
            object.__setattr__(self, "mean", mean)

    def _create_mean_blend(self, layout: TextureLayout) -> TextureBlend | None:
        if inherited := self.inherited_textures:
            return TextureBlend(layout.uv_name, inherited.sources, inherited.mean_weights, inherited.mean_weights)
        sources = tuple(example.textures for example in self.examples)
        if not any(sources):
            return None
        # With a fraction above 1, the mean is the base.
        is_base_mean = (self.settings.get("build", {}).get("fraction") or 0) > 1
        weights = self._get_example_weights(self.base) if is_base_mean else self.included / self.included.sum()
        return TextureBlend(layout.uv_name, sources, weights, weights)

    @property
    def texture_blend(self) -> TextureBlend | None:
        """That of the mean, if the sliders blend textures."""
        return self.mean.texture_blend if self.texture_layout else None

    @cached_property
    def part_frames(self) -> tuple[PartFrame, ...]:
        """The pivot and the scale of each of the mean's parts, such as wheels and attachments."""
        return compute_part_frames(self.mean, [example.vertices for example in self.examples])

    @property
    def shares(self) -> Array:
        """(K,) the explained variance ratio of each mode."""
        return self.variances / (self.total_variance or 1)

    @validate_arguments()
    def instance(self, coefficients: ArrayLike = (), named: Mapping[str, float] | None = None) -> Mesh:
        """Return the mesh for up to K `coefficients`; the rest are 0. `named` adds `sliders`, in their own units."""
        values = np.asarray(coefficients, float).ravel()
        named = named or {}
        if len(values) > len(self.modes):
            raise InputError(f"{len(values)} slider values were given, but the model has {len(self.modes)}")
        if not np.isfinite([*values, *named.values()]).all():
            raise InputError("slider values must be finite numbers")
        offsets, colour_offsets = self.compute_offsets(values)
        for name, value in named.items():
            slider = self.get_slider(name)
            offsets = offsets + slider.standardise_value(value) * slider.offsets
            if colour_offsets is not None and slider.colours is not None:
                colour_offsets = colour_offsets + slider.standardise_value(value) * slider.colours
        vertices = self.mean.vertices + offsets
        collapse_inverted_parts(vertices, self.part_frames)
        mesh = self.mean.with_vertices(freeze_array(vertices, copy=False))
        if colour_offsets is not None:
            mesh = replace(mesh, colours=np.clip(mesh.colours + colour_offsets, 0, 1))
        if not (blend := self.texture_blend):
            return mesh
        slider_values = np.r_[values, np.zeros(len(self.modes) - len(values))].tolist()
        slider_values += [slider.standardise_value(named.get(slider.name, slider.mean)) for slider in self.sliders]
        weights = blend.shape_weights + np.array(slider_values) @ self.texture_modes
        return mesh.with_textured_colours(mesh.colours, blend.with_weights(weights))

    @cached_property
    def texture_modes(self) -> Array:
        """(K + S, N) the change of each example's weight per standard deviation of the modes and the S `sliders`.

        A mode is a linear combination of the examples. A slider without colours, as for a region, changes no weight.
        """
        if self.inherited_textures:
            mode_rows = self.inherited_textures.mode_weights[: len(self.modes)]
        else:
            scores = np.column_stack([self.scores, np.ones(len(self.examples))]) * self.included[:, None]
            mode_rows = np.linalg.pinv(scores, 1e-6)[:-1]
        coefficients = np.zeros((len(self.sliders), len(self.modes)))
        for row, slider in zip(coefficients, self.sliders, strict=True):
            if slider.colours is not None:
                mesh = self.mean.with_vertices(self.mean.vertices + slider.offsets)
                row[:] = self._project_meshes([replace(mesh, colours=mesh.colours + slider.colours)])[0]
        return freeze_array(np.vstack([mode_rows, coefficients @ mode_rows]), copy=False)

    def reduce_to_modes(self) -> "MorphableModel":
        """Return the model without its examples and named sliders. Its instances keep their textures."""
        blend = self.texture_blend
        textures = None
        if blend:
            textures = InheritedTextures(blend.sources, blend.shape_weights, self.texture_modes[: len(self.modes)])
        return replace(self, examples=(), sliders=(), inherited_textures=textures)

    def _get_example_weights(self, index: int) -> Array:
        return np.eye(1, len(self.examples), index % len(self.examples))[0]

    @validate_arguments()
    def apply_coat(self, mesh: Mesh, index: int) -> Mesh:
        """Return `mesh`, an instance or an example of the model, with the colours and textures of example `index`."""
        coat = self.example(index)
        if mesh.vertices.shape != coat.vertices.shape:
            raise InputError(f"{mesh.name}: has {len(mesh.vertices)} vertices and the model {len(coat.vertices)}")
        if self.examples[index].colours is None:
            raise InputError(f"{coat.name}: has no colours to use as a coat")
        blend = self.texture_blend and (mesh.texture_blend or self.texture_blend)
        blend = blend and replace(blend, coat_weights=self._get_example_weights(index))
        return mesh.with_textured_colours(coat.colours, blend)

    @validate_arguments(scale=require_range(0))
    def scale_part(self, mesh: Mesh, name: str, scale: float) -> Mesh:
        """Return `mesh`, a shape of the model, with the optional part `name` at `scale`: 1 shows it, and 0 hides it."""
        frames = {frame.part.name: frame for frame in self.part_frames if frame.part.is_optional}
        if name not in frames:
            raise InputError(f"{name}: is not an optional part of the model (it has {', '.join(frames) or 'none'})")
        if mesh.vertices.shape != self.mean.vertices.shape:
            raise InputError(f"{mesh.name}: has {len(mesh.vertices)} vertices and the model {len(self.mean.vertices)}")
        vertices = mesh.vertices.copy()
        frames[name].set_scale(vertices, scale)
        return mesh.with_vertices(vertices)

    def compute_offsets(self, coefficients: Array) -> tuple[Array, Array | None]:
        """Return the vertex offsets and any colour offsets for (..., J) `coefficients` of the first J modes."""
        coefficients = coefficients.astype(self.modes.dtype)
        mode_count = coefficients.shape[-1]
        offsets = np.tensordot(coefficients, self.modes[:mode_count], 1)
        if self.colour_modes is None:
            return offsets, None
        return offsets, np.tensordot(coefficients, self.colour_modes[:mode_count], 1)

    def get_slider(self, name: str) -> NamedSlider:
        for slider in self.sliders:
            if slider.name == name:
                return slider
        names = ", ".join(slider.name for slider in self.sliders) or "none"
        raise InputError(f"{name}: is not a named slider of the model (it has {names})")

    @validate_arguments()
    def with_sliders(self, sliders: Sequence[NamedSlider]) -> "MorphableModel":
        """Return the model with `sliders` added. They replace any that have the same names."""
        return replace(self, sliders=tuple({slider.name: slider for slider in (*self.sliders, *sliders)}.values()))

    @validate_arguments()
    def coefficients(self, mesh: Mesh, *, align: bool = False) -> Array:
        """Return the (K,) least-squares coefficients of a `mesh` that has the model's vertices.

        It is in the model's frame, or with `align` in any pose.
        """
        if mesh.vertices.shape != self.mean.vertices.shape:
            raise InputError(
                f"{mesh.name}: has {len(mesh.vertices)} vertices and the model {len(self.mean.vertices)}; "
                "use match for a mesh of another topology"
            )
        if not align:
            return self._project_meshes([mesh])[0]
        coefficients = np.zeros(len(self.modes))
        for _ in range(_MAX_ALIGNMENT_ITERATIONS):
            previous = coefficients
            shape = self.instance(coefficients).vertices
            pose = fit_similarity(shape, mesh.vertices, self.mean.vertex_areas, allow_scaling=not self.includes_scale)
            coefficients = self._project_meshes([mesh.with_vertices(pose.inverse()(mesh.vertices))])[0]
            if np.allclose(coefficients, previous, atol=1e-5):
                break
        return coefficients

    @cached_property
    def scores(self) -> Array:
        """(N, K) the coefficients of every example, included or not."""
        indices = range(len(self.examples))
        batches = (indices[batch] for batch in iterate_batches(len(indices), _EXAMPLES_PER_BATCH))
        rows = [self._project_meshes([self.example(index) for index in batch]) for batch in batches]
        return freeze_array(np.concatenate([np.zeros((0, len(self.modes))), *rows]), copy=False)

    @property
    def included(self) -> Array:
        """(N,) true for the examples that the modes were computed from."""
        return np.array([example.included for example in self.examples], bool)

    @cached_property
    def shape_gram(self) -> Array:
        """(K, K) the area-weighted Gram matrix of the modes."""
        return freeze_array(compute_weighted_gram(self.modes, compute_shape_weights(self.mean)), copy=False)

    @cached_property
    def gram(self) -> Array:
        """(K, K) the Gram matrix including colour. Its diagonal is `variances`."""
        if self.colour_modes is None:
            return self.shape_gram
        colour_gram = compute_weighted_gram(self.colour_modes, compute_colour_weights(self.mean))
        return freeze_array(self.shape_gram + colour_gram, copy=False)

    @cached_property
    def _inverse_grams(self) -> Array:
        return np.linalg.pinv(np.stack([self.shape_gram, self.gram]), 1e-12, hermitian=True)

    def _project_meshes(self, meshes: Sequence[Mesh]) -> Array:
        def compute_inner_products(modes: Array, rows: list[Any], mean: Any, weights: Array) -> Array:
            deviations = (np.stack(rows) - mean).reshape(len(rows), -1) * weights
            return deviations.astype(modes.dtype) @ modes.reshape(len(modes), weights.size).T

        mean = self.mean
        vertices = [mesh.vertices for mesh in meshes]
        products = compute_inner_products(self.modes, vertices, mean.vertices, compute_shape_weights(mean))
        colours = [mesh.colours for mesh in meshes]
        if self.colour_modes is None or colours[0] is None or colours[0].shape != self.colour_modes.shape[1:]:
            return products @ self._inverse_grams[0]
        # Modes that differ mostly in colour are not identifiable from shape alone.
        products += compute_inner_products(self.colour_modes, colours, mean.colours, compute_colour_weights(mean))
        return products @ self._inverse_grams[1]

    @validate_arguments()
    def example(self, index: int) -> Mesh:
        """Return example `index` on the model's topology, in the model's frame."""
        validate_index("index", index, len(self.examples))
        example = self.examples[index]
        colours = self.mean.colours if example.colours is None else example.colours
        mesh = replace(self.mean.with_vertices(example.vertices.astype(float)), name=example.name)
        blend = self.texture_blend
        return mesh.with_textured_colours(colours, blend and blend.with_weights(self._get_example_weights(index)))

    @cached_property
    def mixture(self) -> Mixture:
        """A Gaussian mixture of the examples' coefficients. Without clusters it is the standard normal."""
        return fit_mixture(self.scores[self.included], self.variances)

    @validate_arguments(count=require_range(0), seed=require_range(0))
    def sample(self, count: int = 1, seed: int | None = None, *, clusters: bool = False) -> Array:
        """Return (count, K) random coefficients for `instance`. With `clusters`, they are drawn from `mixture`."""
        return self._select_distribution(clusters).sample_coefficients(count, len(self.modes), seed)

    @validate_arguments()
    def log_likelihood(self, coefficients: ArrayLike, *, clusters: bool = False) -> Array:
        """Return the (...) log densities of (..., K) `coefficients`. With `clusters`, under `mixture`."""
        values = np.asarray(coefficients, float)
        if not values.ndim or values.shape[-1] > len(self.modes):
            raise InputError(f"coefficients: has shape {values.shape}; expected (..., {len(self.modes)})")
        return self._select_distribution(clusters).compute_log_density(values)

    def _select_distribution(self, use_clusters: bool) -> Mixture:
        return self.mixture if use_clusters else Mixture.create_standard_normal()

    @validate_arguments(pins=require_shape((None, 3)))
    def match(
        self,
        target: Mesh,
        *,
        pins: Array | None = None,
        warp: bool | None = None,
        align: bool = True,
        progress: ProgressCallback = ignore_progress,
    ) -> "MatchResult":
        """Fit the pose and the coefficients to a mesh or a point cloud, which may be partial.

        With `warp`, a non-rigid residual then puts the result on the target. That is the default for a partial target,
        so that the completion joins it. Without `align`, the target is already roughly in the model's frame.
        `pins` (L, 3) lie on the mean, and pair with `target.pins` by row.
        """
        from .fitting.fit_model import fit_model

        return fit_model(self._shape_space.with_pins(pins), target, warp, align, progress)

    @cached_property
    def _shape_space(self) -> "ShapeSpace":
        from .fitting.shape_space import ShapeSpace

        return ShapeSpace.from_model(self)

    @validate_arguments(noise=require_range(0))
    def posterior(
        self, handles: "ArrayLike | SurfacePoints", positions: ArrayLike, noise: float | None = None
    ) -> "MorphableModel":
        """Return the model conditioned on H vertices, or surface points, lying at (H, 3) `positions`.

        `noise` is their standard deviation, in the model's units. By default it is negligible.
        """
        from .posterior import compute_posterior

        return compute_posterior(self, handles, positions, noise)

    def reparameterise(self, centre: Array, factor: Array) -> "MorphableModel":
        """Return the model of the coefficients `centre + factor @ z`, for a (K, J) `factor` and standard normal z.

        Its modes are orthogonal again, in order of decreasing variance.
        """
        variances, axes = compute_principal_axes(factor.T @ self.gram @ factor)
        modes, colour_modes = self.compute_offsets((factor @ axes).T)
        mean = self.instance(centre)
        textures = None
        if self.texture_layout and (blend := mean.texture_blend):
            mode_weights = (factor @ axes).T @ self.texture_modes[: len(factor)]
            textures = InheritedTextures(blend.sources, blend.shape_weights, mode_weights)
        return MorphableModel(
            mean=mean,
            modes=freeze_array(modes, copy=False),
            variances=variances,
            total_variance=float(variances.sum()),
            colour_modes=None if colour_modes is None else freeze_array(colour_modes, copy=False),
            up=self.up,
            includes_scale=self.includes_scale,
            texture_layout=self.texture_layout,
            inherited_textures=textures,
            floor=self.floor,
        )

    @validate_arguments(modes=require_range(0), variance=require_range(0, 1))
    def truncate(self, modes: int | None = None, variance: float | None = None) -> "MorphableModel":
        """Return the model with at most `modes` modes, and no more than explain the fraction `variance`."""
        sufficient_count = None if variance is None else int(np.searchsorted(self.shares.cumsum(), variance - 1e-9)) + 1
        kept = slice(min((limit for limit in (modes, sufficient_count) if limit is not None), default=None))
        colour_modes = None if self.colour_modes is None else self.colour_modes[kept]
        return replace(self, modes=self.modes[kept], variances=self.variances[kept], colour_modes=colour_modes)

    @validate_arguments()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.npz` file atomically, with the materials and rig of the `.npz` that the model came from, if any."""
        from .archived_source import write_model_with_source

        write_model_with_source(Path(path), self, self.mean.source)

    @classmethod
    @validate_arguments()
    def load(cls, path: str | os.PathLike[str]) -> "MorphableModel":
        """Read a `.npz` file."""
        from .archived_source import read_model_with_source

        return read_model_with_source(Path(path))


def compute_shape_weights(mesh: Mesh) -> Array:
    """Return (3 V,) weights that turn a sum of squared coordinates into a mean squared distance over the surface."""
    return np.repeat(mesh.vertex_areas / mesh.vertex_areas.sum(), 3)


def compute_colour_weights(mesh: Mesh) -> Array:
    """Return (3 C,) weights that make colour comparable with position: black to white is 2% of the diagonal."""
    areas = mesh.vertex_areas
    if mesh.has_corner_colours:
        polygons = mesh.polygons
        areas = np.bincount(polygons.triangles.ravel(), np.repeat(mesh.face_areas, 3), len(polygons.corner_vertices))
    return np.repeat(areas / areas.sum(), 3) * (0.02 * mesh.diagonal) ** 2 / 3
