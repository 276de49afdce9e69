"""Simulated hand drawings, rendered with Pillow and independently of Morphwright's code."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

# Camera axes (right, up, towards the viewer), by up axis and view.
VIEW_AXES = {
    "Z": {"front": [[1, 0, 0], [0, 0, 1], [0, -1, 0]], "side": [[0, 1, 0], [0, 0, 1], [1, 0, 0]]},
    "Y": {"front": [[1, 0, 0], [0, 1, 0], [0, 0, 1]], "side": [[0, 0, -1], [0, 1, 0], [1, 0, 0]]},
}
STYLES = ("lines", "outline", "filled", "clear")


def render_sketch(mesh, view, up="Z", style="lines", jitter=0.004, seed=0, image_size=700):
    """Render an RGBA image with values from 0 to 1, with the figure at a random position and scale.

    `jitter` is the RMS stroke displacement, as a fraction of the figure size. The style "lines" has the silhouette and
    interior contours, with gaps, on unevenly lit grey paper, and a view error of about one degree. "outline" omits the
    interior contours, "clear" has a transparent background, and "filled" is a filled silhouette.
    """
    rng = np.random.default_rng(seed)
    points = mesh.vertices @ np.transpose(VIEW_AXES[up][view])
    points = points + np.cross(rng.normal(0, 2.5 * jitter, 3), points - points.mean(axis=0))
    figure_size = image_size * rng.uniform(0.6, 0.8)
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    points = (points - centre) * figure_size / np.ptp(points[:, :2], axis=0).max()
    offset = [*(image_size * rng.uniform(0.44, 0.56, 2)), 0]
    depth = _render_depth((points * [1, -1, 1] + offset)[mesh.faces], image_size)

    def generate_noise(cell_count):
        coarse_noise = Image.fromarray(rng.normal(size=(cell_count, cell_count)).astype(np.float32))
        return np.asarray(coarse_noise.resize((image_size, image_size), Image.Resampling.BICUBIC)) / 0.8

    if style == "filled":
        ink_mask = depth > -image_size
    else:
        min_depth_step = image_size if style == "outline" else 0.035 * figure_size
        ink_mask = ndimage.morphological_gradient(depth, 3) > min_depth_step
        ink_mask &= generate_noise(50) < (1.4 if jitter else np.inf)
    displacement_noise = np.array([0.9 * generate_noise(10) + 0.43 * generate_noise(30) for _ in range(2)])
    coordinates = np.indices(ink_mask.shape) + jitter * figure_size * displacement_noise
    coverage = ndimage.map_coordinates(ndimage.gaussian_filter(1.0 * ink_mask, 0.7), coordinates, order=1)
    if style == "clear":
        return np.dstack([np.zeros((*coverage.shape, 3)), coverage])
    background = 0.78 + 0.04 * generate_noise(2) + rng.normal(0, 0.02, coverage.shape)
    opacity = 0.75 + 0.08 * generate_noise(20) * (style != "filled")
    greyscale = np.clip(background * (1 - coverage * opacity), 0, 1)
    return np.dstack([greyscale, greyscale, 0.97 * greyscale, np.ones_like(greyscale)])


def _render_depth(triangles, image_size):
    """Render (F, 3, 3) `triangles` in pixels with the painter's algorithm. Depth increases towards the viewer."""
    triangles = triangles[np.argsort(triangles[..., 2].mean(axis=1))]
    # Supersample by 2, because Pillow dilates polygons to whole pixels.
    index_image = Image.new("I", (2 * image_size, 2 * image_size), -1)
    canvas = ImageDraw.Draw(index_image)
    for face_index, polygon in enumerate((2 * triangles[..., :2]).reshape(-1, 6).tolist()):
        canvas.polygon(polygon, fill=face_index)
    face_indices = np.asarray(index_image)[::2, ::2]
    rows, columns = np.nonzero(face_indices >= 0)
    a, b, c = triangles[face_indices[rows, columns]].transpose(1, 2, 0)
    nx, ny, nz = np.cross(b - a, c - a, axis=0)
    plane_depths = a[2] - (nx * (columns - a[0]) + ny * (rows - a[1])) / (nz + 1e-9)
    corner_depths = np.array([a[2], b[2], c[2]])
    depth = np.full((image_size, image_size), -9.0 * image_size)
    depth[rows, columns] = np.clip(plane_depths, corner_depths.min(axis=0), corner_depths.max(axis=0))
    return depth


def save_image(path, image):
    Image.fromarray(np.rint(255 * image).astype(np.uint8)).save(path)
    return path
