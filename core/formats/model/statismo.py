"""Statismo and Scalismo models, as binary `.h5` or `.h5.json`. A Basel Face Model file contains three such models."""

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array, freeze_array
from ...errors import InputError
from ...filesystem import atomic_path
from ...geometry.colour import to_linear
from ...geometry.mesh import Mesh, PolygonData
from ...geometry.precision import compute_local_origin
from ...geometry.triangulate import triangulate_polygons
from ...models.model import MorphableModel
from ...statistics.pca import compute_principal_axes, compute_weighted_gram
from ..errors import ParseError, wrap_read_errors
from ..mesh.records import to_indices
from ..mesh.vtk import parse_legacy_vtk
from ..text import decode_text
from .hdf5_json import ATTRIBUTES_KEY, JsonGroup, encode_hdf5_json

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MAX_DATASET_SIZE = 2**30
# The values of the representer's `datasetType` whose cells of four vertices are tetrahedra.
_VOLUME_DATASET_TYPES = ("VOLUME_MESH", "UNSTRUCTURED_GRID")


def write_statismo(path: Path, model: MorphableModel) -> None:
    """Write the model's shape in Statismo format 0.9: as JSON if the suffix is `.json`, otherwise as HDF5.

    The format requires modes that are orthonormal with uniform vertex weights. The written modes are therefore linear
    combinations of `model.modes` that define the same Gaussian distribution.
    """
    mean = model.mean
    variances, eigenvectors = compute_principal_axes(compute_weighted_gram(model.modes, np.ones(mean.vertices.size)))
    unit_modes = model.compute_offsets((eigenvectors / np.sqrt(variances)).T)[0]
    basis = unit_modes.reshape(len(variances), mean.vertices.size).T
    position_type = np.float64 if compute_local_origin(mean.vertices).any() else np.float32
    dataset_type = "POLYGON_MESH" if len(mean.faces) else "POINT_SET"
    timestamp = datetime.now(UTC).isoformat(timespec="seconds")
    tree = {
        "version": {"majorVersion": np.int32(0), "minorVersion": np.int32(9)},
        "representer": {
            ATTRIBUTES_KEY: {"name": "itkStandardMeshRepresenter", "datasetType": dataset_type},
            "points": mean.vertices.T.astype(position_type),
            **({"cells": mean.faces.T.astype(np.int32)} if len(mean.faces) else {}),
        },
        "model": {
            "mean": mean.vertices.ravel().astype(position_type),
            "pcaBasis": basis.astype(np.float32),
            "pcaVariance": variances.astype(np.float32),
            "noiseVariance": np.zeros(1, np.float32),
        },
        "modelinfo": {
            "build-time": timestamp,
            "modelBuilder-0": {"buildTime": timestamp, "builderName": "Morphwright", "parameters": {}, "dataInfo": {}},
        },
    }
    with atomic_path(path) as staging_path:
        if path.suffix.lower() == ".json":
            staging_path.write_text(encode_hdf5_json(tree), encoding="utf-8")
        else:
            # Written to memory first, because the HDF5 library crashes if the disk is full.
            stream = io.BytesIO()
            with _import_h5py(path).File(stream, "w") as file:
                _write_group(file, tree)
            staging_path.write_bytes(stream.getvalue())


def read_statismo(path: Path) -> MorphableModel:
    """Read a model with its modes as stored. It has no examples.

    The modes of a Basel Face Model are ordered shape, expression, colour.
    """
    try:
        with wrap_read_errors(path):
            with path.open("rb") as stream:
                is_hdf5 = stream.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
            # Scalismo writes JSON regardless of the suffix.
            if not is_hdf5:
                return _read_model(JsonGroup(json.loads(decode_text(path.read_bytes()))), path.name)
            with _import_h5py(path).File(path, "r") as file:
                return _read_model(file, path.name)
    except InputError:
        raise
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is truncated, corrupt or not a Statismo model") from error


def _import_h5py(error_path: Path) -> Any:
    try:
        import h5py
    except ImportError:
        raise InputError(
            f"{error_path}: binary HDF5 needs h5py; install the pip extra [hdf5], or use the suffix .h5.json"
        ) from None
    return h5py


def _write_group(group: Any, tree: Mapping[str, Any]) -> None:
    for name, item in tree.items():
        if name == ATTRIBUTES_KEY:
            # Statismo's C++ reader accepts only fixed-length strings.
            group.attrs.update({key: np.bytes_(text) for key, text in item.items()})
        elif isinstance(item, Mapping):
            _write_group(group.create_group(name), item)
        else:
            group[name] = np.bytes_(item) if isinstance(item, str) else item


def _read_model(root: Any, name: str) -> MorphableModel:
    submodels = {key: root[key] for key in list(root.keys()) if f"{key}/model/pcaBasis" in root}
    is_basel = "shape" in submodels
    if "model/pcaBasis" in root:
        group = root
    elif is_basel:
        group = submodels["shape"]
    elif len(submodels) == 1:
        (group,) = submodels.values()
    else:
        raise ParseError(f"has several models: {', '.join(submodels)}" if submodels else "has no Statismo model")
    vertices, modes = _read_mean_and_modes(group)
    colours = None
    colour_modes = None
    if is_basel and "expression" in submodels:
        expression_mean, expression_modes = _read_mean_and_modes(submodels["expression"])
        vertices = vertices + expression_mean
        modes = np.concatenate([modes, expression_modes])
    if is_basel and "color" in submodels:
        srgb_mean, srgb_modes = _read_mean_and_modes(submodels["color"])
        # Model colours are linear, so the sRGB modes are scaled by the derivative of the transfer function at the mean.
        colours = to_linear(srgb_mean)
        derivative = (to_linear(srgb_mean + 0.01) - to_linear(srgb_mean - 0.01)) / 0.02
        colour_modes = np.concatenate([np.zeros_like(modes), srgb_modes * derivative.astype(np.float32)])
        colour_modes = freeze_array(colour_modes, copy=False)
        modes = np.concatenate([modes, np.zeros_like(srgb_modes)])
    modes = freeze_array(modes, copy=False)
    layout = _read_polygons(group, vertices)
    mean = Mesh(vertices, layout.faces, colours, name, None if (layout.corner_counts == 3).all() else layout)
    model = MorphableModel(mean, modes, np.zeros(0), 0, colour_modes, up="Y" if is_basel else "Z", includes_scale=True)
    variances = np.diag(model.gram).copy()
    return replace(model, variances=variances, total_variance=float(variances.sum()))


def _read_dataset(group: Any, dataset_path: str) -> Array:
    if dataset_path not in group:
        raise ParseError(f"has no dataset {dataset_path}")
    if group[dataset_path].size > _MAX_DATASET_SIZE:
        raise ParseError(f"has more than {_MAX_DATASET_SIZE:,} values in {dataset_path}")
    values = np.asarray(group[dataset_path])
    if not np.isfinite(values).all():
        raise ParseError(f"has non-finite values in {dataset_path}")
    return values


def _read_mean_and_modes(group: Any) -> tuple[Array, Array]:
    """Return the (V, 3) mean and the (K, V, 3) modes, scaled to one standard deviation. 2D models get z = 0."""
    mean, basis, variances = (_read_dataset(group, f"model/{name}") for name in ("mean", "pcaBasis", "pcaVariance"))
    dimension_count = len(group["representer/points"]) if "representer/points" in group else 3
    if dimension_count not in (2, 3) or not mean.size or mean.size % dimension_count:
        raise ParseError("is not a model of 2D or 3D points")
    if basis.shape != (mean.size, variances.size):
        raise ParseError(f"expected a pcaBasis of shape {(mean.size, variances.size)}, got {basis.shape}")
    if (variances < 0).any():
        raise ParseError("has a negative pcaVariance")
    # Columns have unit norm in format 0.9, and the standard deviation in 0.8. The declared version is unreliable.
    norms = np.sqrt(np.einsum("dk,dk->k", basis, basis, dtype=float))
    standard_deviations = np.sqrt(variances.ravel())
    is_scaled = np.abs(norms - standard_deviations).sum() < np.abs(norms - 1).sum()
    modes = np.multiply(basis.T, 1 if is_scaled else standard_deviations[:, None], dtype=np.float32, order="C")
    mean = mean.reshape(-1, dimension_count).astype(float)
    modes = modes.reshape(-1, *mean.shape)
    if dimension_count == 2:
        return np.pad(mean, ((0, 0), (0, 1))), np.pad(modes, ((0, 0), (0, 0), (0, 1)))
    return mean, modes


def _read_polygons(group: Any, vertices: Array) -> PolygonData:
    """Return the polygons on the (V, 3) `vertices`. There are none if the cells are absent, lines or tetrahedra."""
    cells = np.zeros((0, 3))
    if "representer/cells" in group:
        cells = _read_dataset(group, "representer/cells").T
    elif "representer/reference-mesh/triangle-list" in group:
        cells = _read_dataset(group, "representer/reference-mesh/triangle-list")
        cells = cells if cells.shape[1] == 3 else cells.T
    elif "representer/reference" in group:
        return _read_embedded_reference(group, len(vertices)).polygons
    if cells.shape[1] < 3 or (cells.shape[1] > 3 and _has_volume_cells(group["representer"])):
        cells = np.zeros((0, 3))
    corners = to_indices(cells.ravel(), "a cell's vertex index", len(vertices)).astype(np.int32)
    return triangulate_polygons(vertices, np.full(len(cells), cells.shape[1]), corners)


def _has_volume_cells(representer: Any) -> bool:
    dataset_type = str(representer.attrs.get("datasetType", ""))
    return any(name in dataset_type for name in _VOLUME_DATASET_TYPES)


def _read_embedded_reference(group: Any, vertex_count: int) -> Mesh:
    """Return the reference of a Statismo 0.8 representer, which is a legacy VTK file in a dataset of bytes."""
    data = _read_dataset(group, "representer/reference").astype(np.uint8).tobytes()
    try:
        reference = parse_legacy_vtk(Path("reference"), data)
    except ParseError as error:
        raise ParseError(f"its representer/reference {error}") from error
    if len(reference.vertices) != vertex_count:
        raise ParseError(f"has {len(reference.vertices):,} reference points, but {vertex_count:,} points in its mean")
    return reference
