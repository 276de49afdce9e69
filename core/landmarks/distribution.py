"""Point distribution models: morphable models of landmarks."""

import numpy as np

from ..arguments import validate_arguments, validate_up_axis
from ..arrays import Array
from ..errors import InputError
from ..geometry.similarity import Similarity
from ..models.example import Example
from ..models.model import MorphableModel, compute_shape_weights
from ..progress import ProgressCallback, ignore_progress
from ..statistics.pca import compute_principal_components
from .sliding import Sliding
from .specimens import Landmarks, pad_to_3d
from .superimpose import Superimposition, normalise_shapes, project_to_tangent_space, superimpose
from .wireframe import build_wireframe_mesh

# Variation below this fraction of the bounding-box diagonal is rounding error.
_NOISE_FRACTION = 1e-7


def build_landmark_model(
    landmarks: Landmarks,
    *,
    scale: bool = True,
    reflect: bool = False,
    keep_mirrored: bool = False,
    sliding: Sliding | None = None,
    progress: ProgressCallback = ignore_progress,
) -> MorphableModel:
    """Build a point distribution model from unaligned `landmarks`: `superimpose`, then `point_model`."""
    superimposition = superimpose(
        landmarks, scale=scale, reflect=reflect, keep_mirrored=keep_mirrored, sliding=sliding, progress=progress
    )
    return point_model(superimposition)


@validate_arguments(up=validate_up_axis)
def point_model(
    superimposition: Superimposition, wireframe: Array | None = None, up: str | None = None
) -> MorphableModel:
    """Build a point distribution model by PCA in the tangent space, at the mean centroid size of the specimens.

    2D shapes lie at z = 0. The edges are the (E, 2) `wireframe`, which defaults to that of the file, and then to the
    minimum spanning tree of the mean.
    """
    landmarks = superimposition.landmarks
    alignment = superimposition.alignment
    specimen_count, _, dimensions = superimposition.aligned_shapes.shape
    if specimen_count < 2:
        raise InputError(f"{landmarks.source}: a model requires at least two specimens, got {specimen_count}")
    scale_factors = np.ones(specimen_count)
    projected_shapes = superimposition.aligned_shapes
    if superimposition.is_scale_normalised:
        # The PCA is of the orthogonal projections onto the tangent space, as is standard in morphometrics. An example
        # is scaled onto that space instead, so that its coefficients and its pose reproduce the specimen exactly.
        pole = normalise_shapes(alignment.mean)
        mean_size = superimposition.sizes.mean()
        tangent_vectors = project_to_tangent_space(projected_shapes, pole).reshape(projected_shapes.shape)
        projected_shapes = mean_size * (pole + tangent_vectors)
        scale_factors = mean_size / np.maximum(np.tensordot(superimposition.aligned_shapes, pole, 2), 0.1)
    # If y is measured from the top of an image, a rotation by 180 degrees about X makes the model upright.
    axis_signs = np.array([1, -1, -1] if landmarks.specimens[0].space == "top" else [1, 1, 1])
    shapes = pad_to_3d(superimposition.aligned_shapes * scale_factors[:, None, None]) * axis_signs
    projected_shapes = pad_to_3d(projected_shapes) * axis_signs
    rotations = np.tile(np.eye(3), (specimen_count, 1, 1))
    rotations[:, :dimensions, :dimensions] = alignment.rotations.transpose(0, 2, 1)
    pose_scales = (alignment.scales / scale_factors).tolist()
    poses = map(Similarity, rotations * axis_signs, pose_scales, pad_to_3d(alignment.centres))
    examples = tuple(
        Example(name, shape, pose=pose, guessed=imputed if imputed.any() else None)
        for name, shape, pose, imputed in zip(
            landmarks.specimen_names, shapes, poses, superimposition.imputed_mask, strict=True
        )
    )
    wireframe = landmarks.specimens[0].wireframe if wireframe is None else wireframe
    mean = build_wireframe_mesh(projected_shapes.mean(axis=0), wireframe, landmarks.source)
    components = compute_principal_components(
        projected_shapes.reshape(specimen_count, -1), compute_shape_weights(mean), _NOISE_FRACTION * mean.diagonal
    )
    return MorphableModel(
        mean=mean,
        modes=components.modes.reshape(-1, *mean.vertices.shape).astype(np.float32),
        variances=components.variances,
        total_variance=float(components.variances.sum()),
        examples=examples,
        up=up or ("Y" if dimensions == 2 else "Z"),
        includes_scale=not superimposition.is_scale_normalised,
        settings={"landmarks": list(landmarks.landmark_names), "unscaled": landmarks.unscaled_specimen_names},
    )
