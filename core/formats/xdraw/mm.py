"""`.mm`: a morphable model, stored as an origin, basis vectors and their current coefficients."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...geometry.colour import to_linear
from ...geometry.mesh import Mesh
from ...models.model import MorphableModel, compute_colour_weights, compute_shape_weights
from ..errors import ParseError, wrap_read_errors
from ..mesh.records import NumberStream, parse_count, parse_numbers
from ..mesh.rows_text import format_rows
from ..text import quote_token, write_text
from .parameters import DEFAULT_PARAMETER_VALUES
from .tm import (
    TM_MAGIC,
    build_surface_mesh,
    format_surface_block,
    get_coloured_points,
    parse_surface_block,
    select_point_formats,
)
from .tokens import check_magnitudes, find_referenced_file, read_after_magic

_PARAMETERS_KEY = "parameters_2002"
# Six significant digits round a coordinate by less than this fraction of the bounding-box diagonal.
_MAX_ROUNDING_ERROR = 1e-5


@dataclass(frozen=True, eq=False)
class MmData:
    """The content of a file. Its shape is `origin + coefficients @ vectors`: (V, 6) positions and sRGB colours.

    Attributes:
        parameters: (14,) the warp parameters that the model was built with.
        landmarks: (L, 6) positions and colours.
    """

    path: Path
    faces: Array
    origin: Array
    vectors: Array
    coefficients: Array
    parameters: Array
    landmarks: Array

    @classmethod
    def from_surface(cls, mesh: Mesh, vector_count: int = 1) -> Self:
        """Return `mesh` as the 2002 tools load it: a zero origin, and `vector_count` copies of its points."""
        points = get_coloured_points(mesh)
        return cls(
            path=Path(mesh.name),
            faces=mesh.faces,
            origin=0 * points,
            vectors=np.stack([points] * vector_count),
            coefficients=np.eye(vector_count)[0],
            parameters=np.array(DEFAULT_PARAMETER_VALUES),
            landmarks=np.zeros((0, 6)),
        )

    def compute_points(self, coefficients: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.origin + np.tensordot(coefficients, self.vectors, 1)

    def build_mesh(self, coefficients: Array | None = None) -> Mesh:
        """Return the shape for (K,) `coefficients`, by default the stored ones."""
        points = self.compute_points(self.coefficients if coefficients is None else coefficients)
        return build_surface_mesh(self.path, points, self.faces)


def read_mm_data(path: Path) -> MmData:
    """Read version 1 or 1.1, with an embedded or a referenced mesh."""
    with wrap_read_errors(path):
        text = read_after_magic(path, "MMFF", "a .mm file")
        header, body = _split_leading_tokens(text, 3 + len(DEFAULT_PARAMETER_VALUES))
        version, is_by_reference, has_levels = parse_numbers(" ".join(header[:3]))
        if version not in (1, 1.1):
            raise ParseError(f"expected version 1 or 1.1, got {quote_token(header[0])}")
        if is_by_reference:
            landmarks = np.zeros((0, 6))
            (points, faces), stream = _read_referenced_surface(path, body, bool(has_levels))
        else:
            # The magic token is parsed as infinity, which is not a valid value elsewhere in the file.
            stream = NumberStream(body.replace(TM_MAGIC, "inf"))
            (landmark_count,) = stream.read_counts(1, "the landmark count")
            landmarks = stream.read_array(landmark_count, 6)
            level_count = stream.read_counts(1, "the level count")[0] if has_levels else 1
            points, faces = _parse_embedded_surface(stream, level_count)
        vector_count, vertex_count = stream.read_counts(2, "the vector or vertex count")
        if vertex_count != len(points) or not vertex_count:
            raise ParseError(f"has vectors for {vertex_count:,} vertices, and a mesh of {len(points):,}")
        origin = stream.read_array(vertex_count, 6) if version == 1.1 else np.zeros((vertex_count, 6))
        vectors = stream.read_array(vector_count, vertex_count, 6)
        coefficients = stream.read_array(vector_count)
        if stream.remaining_count:
            raise ParseError(f"has {stream.remaining_count:,} numbers after its last coefficient")
        check_magnitudes([origin, vectors, coefficients], "a coordinate or coefficient")
        faces = build_surface_mesh(path, points, faces).faces
        return MmData(path, faces, origin, vectors, coefficients, parse_numbers(" ".join(header[3:])), landmarks)


def _split_leading_tokens(text: str, token_count: int) -> tuple[list[str], str]:
    """Return the first `token_count` tokens of `text`, and the non-empty remainder."""
    parts = text.split(None, token_count)
    if len(parts) <= token_count:
        raise ParseError("is truncated")
    return parts[:-1], parts[-1]


def _parse_embedded_surface(stream: NumberStream, level_count: int) -> tuple[Array, Array]:
    """Read all detail levels, and return the points and faces of the first."""
    levels = []
    for _ in range(max(level_count, 1)):
        if stream.read_array() != np.inf:
            raise ParseError(f"expected {TM_MAGIC} at the start of an embedded mesh")
        levels.append(parse_surface_block(stream))
    return levels[0]


def _read_referenced_surface(path: Path, text: str, has_levels: bool) -> tuple[tuple[Array, Array], NumberStream]:
    """Return the points and faces of the first `.tm` file that `text` names, and the numbers after the names."""
    leading_tokens, text = _split_leading_tokens(text, 1 + has_levels)
    level_count = max(parse_count(leading_tokens[1], "the level count"), 1) if has_levels else 1
    mesh_names, text = _split_leading_tokens(text, level_count)
    mesh_path = find_referenced_file(mesh_names[0], path)
    if not mesh_path.is_file():
        raise ParseError(
            f"references the mesh file {quote_token(mesh_names[0])}, which does not exist. xdraw writes a model's "
            "file names without a separator: put a space after the first"
        )
    with wrap_read_errors(mesh_path):
        surface = parse_surface_block(NumberStream(read_after_magic(mesh_path, TM_MAGIC, "a .tm file")))
    return surface, NumberStream(text)


def read_mm(path: Path) -> MorphableModel:
    """Read a model whose mean is the stored shape, and whose modes are the vectors without trailing rounding noise.

    Model colours are linear, so they are exact at the mean and with one coefficient at 1, and approximate in between.
    """
    data = read_mm_data(path)
    mean = replace(data.build_mesh(), pins=data.landmarks[:, :3] if len(data.landmarks) else None)
    noise_thresholds = _MAX_ROUNDING_ERROR * np.repeat([mean.diagonal, 1], 3)
    significant_indices = np.flatnonzero((np.abs(data.vectors) > noise_thresholds).any(axis=(1, 2)))
    mode_count = significant_indices.max(initial=-1) + 1
    modes = data.vectors[:mode_count, :, :3]
    srgb_mean = data.compute_points(data.coefficients)[:, 3:]
    colour_modes = to_linear(srgb_mean + data.vectors[:mode_count, :, 3:]) - mean.colours
    if not mean.vertex_areas.sum():
        raise InputError(f"{path}: has zero surface area at its stored coefficients")
    variances = (modes**2).reshape(mode_count, mean.vertices.size) @ compute_shape_weights(mean)
    variances += (colour_modes**2).reshape(mode_count, mean.vertices.size) @ compute_colour_weights(mean)
    has_colour_modes = np.abs(colour_modes).max(initial=0) > _MAX_ROUNDING_ERROR
    return MorphableModel(
        mean=mean,
        modes=modes.astype(np.float32),
        variances=variances,
        total_variance=float(variances.sum()),
        colour_modes=colour_modes.astype(np.float32) if has_colour_modes else None,
        up="Y",
        settings={_PARAMETERS_KEY: data.parameters.tolist()},
    )


def read_mm_shape(path: str | os.PathLike[str]) -> Mesh:
    """Read the shape at the stored coefficients."""
    return read_mm_data(Path(path)).build_mesh()


def write_mm(path: Path, model: MorphableModel) -> None:
    """Write the mean as the origin and the modes as the vectors. The format cannot store examples or named sliders."""
    origin = get_coloured_points(model.mean)
    vectors = [
        np.hstack([mode, (get_coloured_points(model.instance(unit_coefficients)) - origin)[:, 3:]])
        for mode, unit_coefficients in zip(model.modes, np.eye(len(model.modes)), strict=True)
    ]
    pins = model.mean.pins if model.mean.pins is not None and np.isfinite(model.mean.pins).all() else np.zeros((0, 3))
    data = MmData(
        path=path,
        faces=model.mean.faces,
        origin=origin,
        vectors=np.reshape(vectors, (len(vectors), *origin.shape)),
        coefficients=np.zeros(len(vectors)),
        parameters=np.array(model.settings.get(_PARAMETERS_KEY, DEFAULT_PARAMETER_VALUES)),
        landmarks=np.hstack([pins, 0 * pins]),
    )
    write_text(path, _format_mm(model.mean, data))


def write_mm_shape(path: str | os.PathLike[str], mesh: Mesh) -> None:
    """Write `mesh` as a model with one vector, atomically."""
    write_text(Path(path), _format_mm(mesh, MmData.from_surface(mesh)))


def _format_mm(mesh: Mesh, data: MmData) -> str:
    """Return a version 1.1 file that embeds `mesh`."""
    surface_block = format_surface_block(mesh)
    point_formats = select_point_formats(mesh.vertices)
    return "".join(
        [
            "MMFF 1.1\n0 0\n",
            format_rows(data.parameters[None]),
            f"{len(data.landmarks)}\n",
            format_rows(data.landmarks, point_formats),
            surface_block,
            f"{len(data.vectors)} {len(data.origin)}\n",
            *(format_rows(points, point_formats) for points in (data.origin, *data.vectors)),
            format_rows(data.coefficients[:, None]),
        ]
    )
