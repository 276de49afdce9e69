"""Export of samples of a model object as a crowd in one file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.geometry.provenance import SourceFile
from ...core.limits import MAX_VERTICES, check_limit
from ...core.models.sampling import Sample, list_sample_names
from ..scene.models import object_to_model
from ..scene.source_data import list_model_features, read_model_source_data
from ..session import use_temporary_data
from .mesh_writer import MeshWriter


def export_object_crowd(path: Path, obj: Any, samples: Sequence[Sample], action: str | None) -> None:
    """As `write_crowd`, for `samples` of the model object `obj`, with its materials, rig and actions."""
    model = object_to_model(obj)
    check_limit(path, len(samples) * len(model.mean.vertices), MAX_VERTICES, "vertices")
    model = replace(model, mean=replace(model.mean, source=SourceFile("", list_model_features(obj))))
    meshes = dict(zip(list_sample_names(len(samples)), (sample.create_mesh(model) for sample in samples), strict=True))
    with use_temporary_data(), MeshWriter(action=action, source_data=read_model_source_data(obj)) as writer:
        writer.write_crowd(path, meshes, floor=model.floor)
