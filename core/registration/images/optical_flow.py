"""Coarse-to-fine variational optical flow, solved by Gauss-Newton steps on a grid of nodes.

Arrays are indexed by column, then row. Coordinates and displacements are fractions of the width and height.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

from ...arrays import Array
from ...geometry.laplacian import factorise_symmetric
from .parameters import FLOW


@dataclass(frozen=True, eq=False)
class FlowConstraints:
    """User constraints on the flow.

    Attributes:
        source_landmarks, target_landmarks: (L, 2) coordinates.
        data_weights: (W, H) the weight of each pixel's colour.
        rigidity: (W, H) from 0 to 1, where the image should keep its shape.
    """

    source_landmarks: Array
    target_landmarks: Array
    landmark_strength: float
    stiffness: float
    data_weights: Array
    rigidity: Array


def make_pixel_grid(shape: tuple[int, ...]) -> Array:
    """Return the (W, H, 2) coordinates of the pixels."""
    return np.stack(np.meshgrid(*(np.linspace(0, 1, size) for size in shape[:2]), indexing="ij"), axis=-1)


def sample_image(image: Array, coordinates: Array) -> Array:
    """Return (..., C) bilinear samples of a (W, H, C) `image` at (..., 2) `coordinates`."""
    max_indices = np.subtract(image.shape[:2], 1)
    indices = np.moveaxis(coordinates * max_indices, -1, 0)
    channels = np.moveaxis(image, -1, 0)
    return np.stack([ndimage.map_coordinates(values, indices, order=1, mode="nearest") for values in channels], axis=-1)


def iterate_flow_levels(source: Array, target: Array, constraints: FlowConstraints) -> Iterator[Array]:
    """Yield the (w, h, 2) flow after each level, for (W, H, 3) sRGB images. The border slides along itself."""
    flow = np.zeros((2, 2, 2))
    size = np.array(source.shape[:2])
    # Standardised, so that a change of exposure or tint causes no motion.
    source, target = (image - image.mean(axis=(0, 1)) for image in (source, target))
    source, target = (image / (image.std() + 1e-3) for image in (source, target))
    for node_count, iteration_count in FLOW.levels:
        shape = tuple(np.maximum(np.rint(node_count * size / size.max()), 3).astype(int))
        flow = _solve_level(sample_image(flow, make_pixel_grid(shape)), source, target, constraints, iteration_count)
        yield flow


def _resample_image(image: Array, shape: tuple[int, ...], blur_sigma: float) -> Array:
    """Resample a (W, H, C) `image` to `shape`, and blur it by `blur_sigma` of the new pixels."""
    for axis, size in enumerate(shape):
        # A box prefilter, since a wide Gaussian is slow on a large image.
        image = ndimage.uniform_filter1d(image, int(image.shape[axis] / size) | 1, axis, mode="nearest")
    resampled = sample_image(image, make_pixel_grid(shape))
    return ndimage.gaussian_filter(resampled, (blur_sigma, blur_sigma, 0), mode="nearest")


def _build_bilinear_matrix(coordinates: Array, shape: tuple[int, ...]) -> sparse.csr_array:
    """Return the matrix that interpolates node values at (N, 2) `coordinates`."""
    max_indices = np.subtract(shape, 1)
    indices = np.clip(coordinates, 0, 1) * max_indices
    max_cell = np.subtract(shape, 2)
    cells = np.minimum(indices.astype(int), max_cell)
    corners = cells[:, None] + list(np.ndindex(2, 2))
    weights = (1 - np.abs(indices[:, None] - corners)).prod(axis=2)
    entries = weights.ravel(), (corners @ [shape[1], 1]).ravel(), np.arange(0, weights.size + 1, 4)
    return sparse.csr_array(entries, (len(coordinates), shape[0] * shape[1]))


def _build_regulariser(shape: tuple[int, ...], constraints: FlowConstraints) -> sparse.csr_array:
    """Return the Hessian of the membrane and bending energies of one component of the flow."""
    dx, dy = (sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(size - 1, size)) for size in shape)
    gradient = sparse.vstack([sparse.kron(dx, sparse.eye_array(shape[1])), sparse.kron(sparse.eye_array(shape[0]), dy)])
    edge_rigidity = abs(gradient) @ _resample_image(constraints.rigidity[..., None], shape, 0).ravel() / 2
    laplacian = gradient.T @ gradient
    membrane = gradient.T @ sparse.diags_array(1 + FLOW.max_rigidity_factor * edge_rigidity) @ gradient
    return constraints.stiffness * (FLOW.membrane_weight * membrane + FLOW.bending_weight * laplacian @ laplacian)


def _solve_level(
    flow: Array, source: Array, target: Array, constraints: FlowConstraints, iteration_count: int
) -> Array:
    shape = flow.shape[:2]
    cell_counts = np.subtract(shape, 1)
    sample_shape = tuple(FLOW.samples_per_node * (size - 1) + 1 for size in shape)
    source, target = (_resample_image(image, sample_shape, 0.6 * FLOW.samples_per_node) for image in (source, target))
    coordinates = make_pixel_grid(sample_shape)
    data_weights = _resample_image(constraints.data_weights[..., None], sample_shape, 0)[..., 0]
    data_weights /= FLOW.samples_per_node**2
    interpolation = _build_bilinear_matrix(coordinates.reshape(-1, 2), shape)
    vector_interpolation = sparse.kron(interpolation, sparse.eye_array(2), "csr")

    landmark_matrix = _build_bilinear_matrix(constraints.source_landmarks, shape)
    weighted_landmarks = FLOW.landmark_weight * constraints.landmark_strength * landmark_matrix.T
    landmark_offsets = (constraints.target_landmarks - constraints.source_landmarks) * cell_counts
    landmark_rhs = (weighted_landmarks @ landmark_offsets).ravel()
    border = sparse.diags_array(FLOW.border_weight * np.isin(make_pixel_grid(shape), (0, 1)).ravel())
    scalar_prior = _build_regulariser(shape, constraints) + weighted_landmarks @ landmark_matrix
    prior = sparse.kron(scalar_prior, sparse.eye_array(2)) + border

    for _ in range(iteration_count):
        warped = sample_image(target, coordinates + (interpolation @ flow.reshape(-1, 2)).reshape(coordinates.shape))
        residuals = source - warped
        # The mean of the two images' gradients makes the step exact to second order.
        gradients = np.stack(np.gradient(source + warped, 2 / FLOW.samples_per_node, axis=(0, 1)), axis=-1)
        weights = data_weights / np.sqrt(1 + (residuals**2).sum(axis=2) / FLOW.outlier_scale**2)
        blocks = np.einsum("wh,whca,whcb->whab", weights, gradients, gradients).reshape(-1, 2, 2)
        rows = np.arange(len(blocks) + 1)
        hessian = vector_interpolation.T @ sparse.bsr_array((blocks, rows[:-1], rows)) @ vector_interpolation + prior
        rhs = vector_interpolation.T @ np.einsum("wh,whca,whc->wha", weights, gradients, residuals).ravel()
        rhs += landmark_rhs - prior @ (flow * cell_counts).ravel()
        step = factorise_symmetric(hessian).solve(rhs)
        flow = _remove_foldovers(flow + step.reshape(flow.shape) / cell_counts)
    return flow


def _remove_foldovers(flow: Array) -> Array:
    """Smooth `flow` around each cell that it collapses or inverts."""
    rest = make_pixel_grid(flow.shape)
    cell_counts = np.subtract(flow.shape[:2], 1)
    is_free = ~np.isin(rest, (0, 1))
    for _ in range(200):
        nodes = (rest + flow * is_free) * cell_counts
        horizontal_edges = np.diff(nodes, axis=0)
        vertical_edges = np.diff(nodes, axis=1)
        corner_areas = [
            u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]
            for u in (horizontal_edges[:, :-1], horizontal_edges[:, 1:])
            for v in (vertical_edges[:-1], vertical_edges[1:])
        ]
        is_collapsed = np.pad(np.min(corner_areas, axis=0) < FLOW.min_area_ratio, (0, 1))
        if not is_collapsed.any():
            break
        is_near = ndimage.maximum_filter(is_collapsed, 4)[..., None]
        flow = np.where(is_near, ndimage.uniform_filter(flow * is_free, (3, 3, 1), mode="nearest"), flow)
    return flow * is_free
