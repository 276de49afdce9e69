"""Applying the result of a sketch fit to a model object."""

from typing import Any

from ...core.arrays import Array
from ...core.geometry.mesh import Mesh
from ...core.models.model import MorphableModel
from .arrays import set_array
from .models import compute_model_to_local, compute_model_to_world
from .parts import read_vertex_indices
from .shape_keys import add_shape_key, read_rest_positions
from .sliders import set_sliders

SKETCH_KEY_NAME = "Bend to sketch"


def find_world_up_axis(obj: Any, model: MorphableModel) -> str:
    """Return the model axis that is most parallel to world Z, so that the sketch views match the viewport's."""
    return "XYZ"[int(abs(compute_model_to_world(obj, model)[2, :3]).argmax())]


def apply_sketch_fit(obj: Any, model: MorphableModel, coefficients: Array, warped_mesh: Mesh | None = None) -> None:
    """Set the sliders to `coefficients`, and store the residual offsets of `warped_mesh` in a separate shape key."""
    set_sliders(obj, coefficients)
    key = obj.data.shape_keys.key_blocks.get(SKETCH_KEY_NAME) if obj.data.shape_keys else None
    if warped_mesh is not None:
        residuals = (warped_mesh.vertices - model.instance(coefficients).vertices)[read_vertex_indices(obj)]
        positions = read_rest_positions(obj) + residuals @ compute_model_to_local(obj, model)[:3, :3].T
        key = key or add_shape_key(obj, SKETCH_KEY_NAME, positions)
        set_array(key.points, "co", positions)
    if key:
        key.value = float(warped_mesh is not None)
    obj.data.update()
