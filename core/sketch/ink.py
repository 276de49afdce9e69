"""Line extraction from an image of a drawing: a scan, a transparent layer or a filled silhouette."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..arguments import validate_arguments, validate_image
from ..arrays import Array
from ..errors import InputError
from ..geometry.raster import downsample_image
from .drawing import Drawing

# Images are downsampled until their longer side is at most this.
_MAX_WORKING_SIZE_PIXELS = 800
# Minimum intensity difference between ink and background.
_MIN_CONTRAST = 0.04
# Minimum contrast of ink, as a multiple of the background's noise level.
_MIN_CONTRAST_TO_NOISE_RATIO = 5.0
# Half the width of the widest stroke, as a fraction of the drawing's size.
_MAX_STROKE_RADIUS_FRACTION = 0.016
# Widest gap within one figure, as a fraction of the drawing's size.
_MAX_GAP_FRACTION = 0.05
# Minimum size of the image and of the figure.
_MIN_SIZE_PIXELS = 12
_MIN_POINT_COUNT = 12
# Padding that lets ridge detection find lines on the image border.
_PADDING_PIXELS = 4


@validate_arguments(image=validate_image)
def find_drawing(image: Array, name: str = "drawing") -> Drawing:
    """Extract the lines of a greyscale (H, W), RGB or RGBA image with values from 0 to 1, in its pixel coordinates."""
    return _extract_lines(_convert_to_greyscale(np.asarray(image, np.float32)), name)


def extract_region_boundary(region_mask: Array) -> tuple[Array, Array]:
    """Return (N, 2) subpixel points on the boundary of an (H, W) `region_mask`, and their (N, 2) normals."""
    padded_mask = np.pad(region_mask.astype(np.float32), _PADDING_PIXELS)
    gradient_magnitude = ndimage.gaussian_gradient_magnitude(padded_mask, 1.0)
    return _find_ridge_points(gradient_magnitude, gradient_magnitude > 0.1)


def _convert_to_greyscale(image: Array) -> Array:
    if image.ndim == 2:
        return image
    greyscale = image[..., :3] @ np.full(3, 1 / 3, np.float32)
    if image.shape[2] == 3:
        return greyscale
    alpha = image[..., 3]
    if alpha.min() == 1:
        return greyscale
    # Composite dark ink over white, and light ink over black.
    background = float(greyscale.min(where=alpha > alpha.max() / 2, initial=1) < 0.7)
    return background + alpha * (greyscale - background)


def _extract_lines_in_box(image: Array, box: Array, name: str) -> Drawing:
    """Extract the lines inside `box`, the (2, 2) top-left and bottom-right corners as x and y."""
    (left, top), (right, bottom) = box.astype(int)
    drawing = _extract_lines(image[top:bottom, left:right], name)
    return replace(drawing, points=drawing.points + np.array([left, top]))


def _extract_lines(image: Array, name: str) -> Drawing:
    """Extract the centre lines of the strokes, or the boundary of a filled silhouette, from an (H, W) `image`."""
    blank_error = InputError(f"{name}: the image is blank: no lines have enough contrast with the background")
    downsampling_factor = -(-max(image.shape) // _MAX_WORKING_SIZE_PIXELS)
    height, width = np.array(image.shape) // downsampling_factor
    if min(height, width) < _MIN_SIZE_PIXELS:
        raise InputError(
            f"{name}: the image is too small: expected at least {_MIN_SIZE_PIXELS * downsampling_factor} pixels "
            f"per side, got {image.shape[1]} x {image.shape[0]}"
        )
    working_image = ndimage.gaussian_filter(downsample_image(image, downsampling_factor), 0.7)
    contrast, noise_level = _subtract_background(working_image)
    threshold = max(_MIN_CONTRAST / downsampling_factor**0.5, _MIN_CONTRAST_TO_NOISE_RATIO * noise_level)

    region_mask = _segment_figure(contrast, threshold, peak_fraction=0.5, peak_quantile=0.99)
    is_filled = _is_filled_silhouette(contrast, region_mask)
    if is_filled:
        paper_box = _find_paper_box(working_image, region_mask)
        if paper_box is not None:
            # If the box is blank, the region is a rectangular silhouette and not a sheet of paper.
            with suppress(InputError):
                return _extract_lines_in_box(image, paper_box * downsampling_factor, name)
        points, normals = extract_region_boundary(region_mask)
    else:
        stroke_contrast = _apply_top_hat_filter(contrast, max(height, width))
        threshold = _raise_threshold_above_ruling(stroke_contrast, threshold)
        stroke_mask = _segment_figure(stroke_contrast, threshold, peak_fraction=0.25, peak_quantile=0.9)
        if _measure_mask_extent(stroke_mask) < _MIN_SIZE_PIXELS:
            raise blank_error
        perimeter = (stroke_mask & ~ndimage.binary_erosion(stroke_mask)).sum()
        stroke_width = 2 * stroke_mask.sum() / perimeter
        smoothed = ndimage.gaussian_filter(np.pad(stroke_contrast, _PADDING_PIXELS), max(0.6, 0.28 * stroke_width))
        points, normals = _find_ridge_points(smoothed, np.pad(stroke_mask, _PADDING_PIXELS))
    if len(points) < _MIN_POINT_COUNT:
        raise blank_error
    drawing = Drawing(points * downsampling_factor, normals, name, is_filled)
    # Crop to a small figure in a large image, and extract it again at a higher resolution.
    crop_radius = 0.6 * drawing.extent.max()
    if 2 * np.ceil(2 * crop_radius / _MAX_WORKING_SIZE_PIXELS) <= downsampling_factor:
        corner_offsets = np.array([[-crop_radius], [crop_radius]])
        crop_box = np.maximum(drawing.centre + corner_offsets, 0)
        return _extract_lines_in_box(image, crop_box, name)
    return drawing


def _subtract_background(image: Array) -> tuple[Array, float]:
    """Return the (H, W) contrast with the background, positive for dark or light ink alike, and the noise level.

    The background is a quadratic polynomial, which models uneven illumination. It is fitted with outlier rejection to
    48 x 48 samples, starting from those near the image border.
    """
    y, x = (np.linspace(-1, 1, size, dtype=np.float32) for size in image.shape)
    rows, columns = (np.linspace(0, size - 1, 48).astype(int) for size in image.shape)
    y_exponents, x_exponents = np.array([(i, j) for i, j in np.ndindex(3, 3) if i + j <= 2]).T
    design_matrix = (y[rows, None, None] ** y_exponents * x[columns, None] ** x_exponents).reshape(-1, 6)
    samples = image[np.ix_(rows, columns)].ravel()
    inlier_mask = np.pad(np.zeros((40, 40), bool), 4, constant_values=True).ravel()
    errors = np.abs(samples - np.median(samples[inlier_mask]))
    for _ in range(5):
        inlier_mask = errors <= 3 * np.median(errors[inlier_mask]) + 0.005
        coefficients = np.linalg.lstsq(design_matrix[inlier_mask], samples[inlier_mask])[0]
        errors = np.abs(samples - design_matrix @ coefficients)
    row_terms = (y[:, None] ** y_exponents * coefficients).astype(np.float32)
    column_terms = (x[:, None] ** x_exponents).T.astype(np.float32)
    contrast = row_terms @ column_terms - image
    if -contrast.min() > 2 * contrast.max():
        contrast = -contrast
    differences = image[2::5, 2::5] - image[:-2:5, :-2:5]
    noise_level = 1.05 * float(np.median(np.abs(differences)))
    return contrast, noise_level


def _apply_top_hat_filter(contrast: Array, image_size: int) -> Array:
    """Remove structures that are wider than a stroke, such as shading and shadows."""
    window_size = 2 * max(4, round(_MAX_STROKE_RADIUS_FRACTION * image_size)) + 1
    top_hat = contrast - ndimage.grey_opening(contrast, window_size)
    return top_hat - np.median(top_hat[::4, ::4])


def _raise_threshold_above_ruling(stroke_contrast: Array, threshold: float) -> float:
    """Return `threshold`, or a higher one if faint lines in the margins indicate ruled or squared paper."""
    stroke_mask = stroke_contrast > threshold
    margin = round(0.05 * min(stroke_contrast.shape))
    margin_mask = np.ones(stroke_contrast.shape, bool)
    margin_mask[margin:-margin, margin:-margin] = False
    if stroke_mask[margin_mask].mean() < 0.02:
        return threshold
    ruling_contrast = 1.1 * float(np.quantile(stroke_contrast[stroke_mask & margin_mask], 0.95))
    return ruling_contrast if ruling_contrast < 0.7 * np.quantile(stroke_contrast[stroke_mask], 0.99) else threshold


def _find_paper_box(image: Array, region_mask: Array) -> Array | None:
    """Return the (2, 2) corners of a box inside `region_mask` if that is bright and rectangular, as paper is."""
    filled_mask = ndimage.binary_fill_holes(region_mask)
    profiles = [filled_mask.sum(axis=axis) for axis in (0, 1)]
    bounding_area = np.prod([np.count_nonzero(profile) for profile in profiles])
    if filled_mask.sum() < 0.85 * bounding_area or image[region_mask].mean() < image.mean():
        return None
    box = np.array([np.flatnonzero(profile > 0.95 * profile.max())[[0, -1]] for profile in profiles]).T
    return box + 0.03 * (box[::-1] - box)


def _is_filled_silhouette(contrast: Array, region_mask: Array) -> bool:
    """Return whether `region_mask` is wider than a stroke and has a sharp boundary."""
    window_size = 2 * max(3, round(0.8 * _MAX_STROKE_RADIUS_FRACTION * _measure_mask_extent(region_mask))) + 1
    eroded_mask = ndimage.minimum_filter(region_mask, window_size)
    if eroded_mask.sum() <= 0.1 * region_mask.sum():
        return False
    # Shadows are wide too, but their boundary is blurred.
    boundary_mask = ndimage.maximum_filter(eroded_mask, window_size) & ~ndimage.minimum_filter(region_mask, 3)
    gradients = ndimage.morphological_gradient(ndimage.grey_opening(contrast, window_size), 9)[boundary_mask]
    return bool(len(gradients) and np.median(gradients) > 0.5 * np.median(contrast[eroded_mask]))


def _measure_mask_extent(mask: Array) -> int:
    """Return the longer side of the bounding box of `mask` in pixels, or 0 if it is empty."""
    if not mask.any():
        return 0
    return max(int(np.ptp(np.flatnonzero(mask.any(axis=axis)))) for axis in (0, 1))


def _segment_figure(contrast: Array, threshold: float, peak_fraction: float, peak_quantile: float) -> Array:
    """Return the mask of the figure, without small components, scanner borders, or isolated captions and smudges.

    Its pixels exceed `threshold`, and reach `peak_fraction` of the `peak_quantile` of the contrasts that do.
    """
    mask = contrast > threshold
    if not mask.any():
        return mask
    mask &= contrast >= peak_fraction * np.quantile(contrast[mask], peak_quantile)
    labels = ndimage.label(mask, np.ones((3, 3)))[0]
    extents = np.array([0] + [max(y.stop - y.start, x.stop - x.start) for y, x in ndimage.find_objects(labels)])
    if extents.max() < max(8, 0.012 * max(contrast.shape)):
        return np.zeros_like(mask)
    is_kept = extents >= max(5, 0.012 * extents.max())
    # Scanners add dark strips along the image border.
    margin = 1 + round(0.025 * max(contrast.shape))
    is_in_margin = np.bincount(labels[margin:-margin, margin:-margin].ravel(), minlength=len(extents)) == 0
    if extents[~is_in_margin].max(initial=0) > 0.2 * max(contrast.shape):
        is_kept &= ~is_in_margin | (extents < 0.5 * min(contrast.shape))
    return _remove_isolated_clusters(is_kept[labels])


def _remove_isolated_clusters(mask: Array) -> Array:
    """Cluster nearby components, and remove the small clusters outside the bounding box of the large ones."""
    max_gap = max(3, round(_MAX_GAP_FRACTION * _measure_mask_extent(mask)))
    cluster_labels = ndimage.label(ndimage.maximum_filter(mask, max_gap))[0] * mask
    boxes = np.array([[[y.start, x.start], [y.stop, x.stop]] for y, x in ndimage.find_objects(cluster_labels)])
    extents = (boxes[:, 1] - boxes[:, 0]).max(axis=1)
    is_large = extents >= 0.35 * extents.max()
    centres = boxes.mean(axis=1)
    is_enclosed = ((centres > boxes[is_large, 0].min(axis=0)) & (centres < boxes[is_large, 1].max(axis=0))).all(axis=1)
    return np.concatenate([[False], is_large | is_enclosed])[cluster_labels]


def _find_ridge_points(padded_image: Array, candidate_mask: Array) -> tuple[Array, Array]:
    """Return (N, 2) subpixel ridge points in unpadded coordinates and their (N, 2) normals, by Steger's method.

    A point is the maximum of the local quadratic along the Hessian's eigenvector of most negative curvature.
    """
    rows, columns = np.nonzero(candidate_mask[1:-1, 1:-1])
    # The 3 x 3 neighbourhood, named by compass direction.
    (nw, n, ne), (w, centre, e), (sw, s, se) = (
        [padded_image[rows + j, columns + i] for i in range(3)] for j in range(3)
    )
    dxx = e + w - 2 * centre
    dyy = s + n - 2 * centre
    dxy = (se + nw - ne - sw) / 4
    angles = np.arctan2(-2 * dxy, dyy - dxx) / 2
    normals = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(float)
    curvatures = np.hypot((dxx - dyy) / 2, dxy) - (dxx + dyy) / 2
    normal_derivatives = (normals[:, 0] * (e - w) + normals[:, 1] * (s - n)) / 2
    offsets = normals * (normal_derivatives / np.maximum(curvatures, 1e-6))[:, None]
    is_ridge = (curvatures > 1e-4) & (np.abs(offsets).max(axis=1) <= 0.62) & (np.hypot(e - w, s - n) < 3 * curvatures)
    points = np.stack([columns, rows], axis=1) + 1.5 - _PADDING_PIXELS + offsets
    return points[is_ridge], normals[is_ridge]
