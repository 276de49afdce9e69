"""Decimation of a model together with the weights, shape keys and UV maps of its source."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import InputError
from ...core.geometry.mesh import Mesh
from ...core.geometry.provenance import SourceFeature, SourceFile
from ...core.geometry.similarity import fit_similarity
from ...core.models.budget import decimate_model
from ...core.models.model import MorphableModel
from ...core.ownership import use_producer
from ..installation import is_bpy_installed
from ..session import use_temporary_scene
from .source_files import open_source_data

if TYPE_CHECKING:
    from ..scene.source_data import SourceData


@contextmanager
def use_polygon_budget(model: MorphableModel, max_faces: int | None) -> Iterator[MorphableModel]:
    """Yield `model` with at most `max_faces` triangles. Its source is then a temporary file, valid in the block."""
    source = model.mean.source
    has_attachments = source and SourceFeature.ATTACHMENTS in source.features
    if max_faces is None or (len(model.mean.faces) <= max_faces and not has_attachments):
        yield model
        return
    if not (source and source.features and Path(source.path).is_file() and is_bpy_installed()):
        yield decimate_model(model, max_faces)[0]
        return
    with tempfile.TemporaryDirectory(prefix="morphwright-") as directory:
        path = Path(directory) / "model.blend"
        with open_source_data(source) as source_data, use_producer(""):
            from ..scene.results import create_model_object
            from .blender_export import create_scene_file

            model, source_data = apply_polygon_budget(model, source_data, max_faces)
            with create_scene_file(path, model.mean.frame):
                create_model_object(model, "Model", source_data)
        yield replace(model, mean=model.mean.with_source(SourceFile(str(path), source.features, is_model=True)))


def apply_polygon_budget(
    model: MorphableModel, source: "SourceData", max_faces: int | None
) -> tuple[MorphableModel, "SourceData"]:
    """Return `model` and its `source` with at most `max_faces` triangles, those of the attachments included."""
    if max_faces is None:
        return model, source
    attachments = source.deformation.attachments if source.deformation else ()
    attached_face_count = sum(len(obj.data.loop_triangles) for obj in attachments)
    if attached_face_count >= max_faces:
        raise InputError(f"max faces: the attachments alone have {attached_face_count} triangles, got {max_faces}")
    if len(model.mean.faces) + attached_face_count <= max_faces:
        return model, source
    if source.deformation and not source.layout:
        source = _convert_base_source(model, source)
    model = replace(model, mean=source.update_layout(model.mean))
    deformation = source.deformation
    key_offsets = []
    weights = []
    if deformation:
        world_to_model = fit_similarity(deformation.surface.vertices, model.mean.vertices, allow_reflection=True)
        key_offsets = [key.offsets @ world_to_model.matrix[:3, :3].T for key in deformation.shape_keys.values()]
        weights = list(deformation.surface.vertex_data.values())
    model, subset = decimate_model(model, max_faces - attached_face_count, key_offsets, weights)
    if deformation:
        indices = subset.vertex_indices
        surface = deformation.surface
        vertex_data = subset.select_vertex_data(surface.vertex_data)
        deformation = replace(
            deformation,
            surface=Mesh(surface.vertices[indices], model.mean.faces, vertex_data=vertex_data),
            bind_positions=deformation.bind_positions[indices],
            shape_keys={
                name: replace(key, offsets=key.offsets[indices]) for name, key in deformation.shape_keys.items()
            },
        )
    layout = source.layout and model.mean.polygons
    return model, replace(source, deformation=deformation, layout=layout, attributes={})


def _convert_base_source(model: MorphableModel, source: "SourceData") -> "SourceData":
    """Return the data of a new object for `model`, which has a row for each vertex, unlike `source`, its base's."""
    from ..scene.results import create_model_object
    from ..scene.source_data import read_model_source_data

    kept_data = ["materials", "images", "node_groups", "objects", "meshes", "armatures"]
    with use_temporary_scene(kept_data):
        return read_model_source_data(create_model_object(model, "Base", source))
