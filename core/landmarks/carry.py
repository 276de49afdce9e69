"""Transfer of landmarks to all examples of a surface model through its dense correspondence."""

from dataclasses import replace

import numpy as np

from ..arguments import validate_arguments
from ..errors import InputError
from ..geometry.closest import SurfaceIndex
from ..geometry.mesh import Mesh
from ..models.example import get_example_label
from ..models.model import MorphableModel
from .specimens import Landmarks, Specimen


def get_reference_mesh(model: MorphableModel) -> Mesh:
    """Return the base example of `model`, in the frame of its source file."""
    if not model.examples or not len(model.mean.faces):
        raise InputError(f"{model.mean.name}: landmark transfer requires a surface model that includes its examples")
    base = model.examples[model.base]
    return replace(model.mean.with_vertices(base.registered), name=base.name)


@validate_arguments()
def carry_landmarks(model: MorphableModel, specimen: Specimen, surface: Mesh | None = None) -> Landmarks:
    """Transfer the landmarks of `specimen` to every example of `model`, each in the frame and units of its source file.

    `specimen` lies on `surface`, which is any mesh with the model's topology and defaults to the base. A landmark that
    falls on an unobserved region of an example is NaN.
    """
    reference = get_reference_mesh(model)
    observed_mask = np.isfinite(specimen.points).all(axis=1)
    if specimen.points.shape[1] != 3 or not observed_mask.any():
        raise InputError(f"{specimen.name}: has no 3D landmarks to transfer")
    surface_points = SurfaceIndex(surface or reference).find_closest_points(specimen.points[observed_mask])[0]
    interpolation = surface_points.build_interpolation_matrix(reference)
    specimens = []
    for example in model.examples:
        transferred = interpolation @ example.registered
        if example.guessed is not None:
            transferred[interpolation @ example.guessed.astype(float) > 0.5] = np.nan
        points = np.full(specimen.points.shape, np.nan)
        points[observed_mask] = transferred
        specimens.append(
            Specimen(get_example_label(example.name), points, specimen.names, wireframe=specimen.wireframe)
        )
    return Landmarks(tuple(specimens), specimen.name)
