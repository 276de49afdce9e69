from dataclasses import dataclass, replace

import igl
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation
from shapes import create_blob

from morphwright.core.errors import InputError
from morphwright.core.formats.tables.clicks import read_clicks
from morphwright.core.geometry.camera import Camera, compute_view_rotation
from morphwright.core.geometry.colour import to_srgb
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.raster import render_shaded_image
from morphwright.core.geometry.similarity import fit_similarity
from morphwright.core.models.example import Example
from morphwright.core.models.model import MorphableModel
from morphwright.core.models.pca_model import compute_pca_model
from morphwright.core.sketch.photo import extract_outline, fit_photo

VERTEX_COUNT = 1500
HEIGHT = 301
WIDTH = 403
FOCAL_LENGTH_PIXELS = 340.0
CAMERA_ROTATION = Rotation.from_euler("xyz", [0.5, -0.4, 0.9]).as_matrix()
CAMERA_POSITION = np.array([0.5, -0.2, 5.5]) @ CAMERA_ROTATION


@dataclass(frozen=True)
class Scene:
    """A ground-truth mesh, its photo and foreground mask, and visible vertices with their noisy pixel positions."""

    mesh: Mesh
    photo: np.ndarray
    mask: np.ndarray
    landmark_indices: np.ndarray
    clicks: np.ndarray


def create_coloured_blob(seed):
    x, y, z = sphere(VERTEX_COUNT).vertices.T
    red_slope, green_slope = np.random.default_rng(seed).uniform(-1, 1, 2)
    channels = [
        0.55 + 0.2 * np.tanh(3 * np.sin(7 * x)) + 0.1 * red_slope * y,
        0.3 + 0.12 * np.sin(8 * y) + 0.1 * green_slope * x,
        0.1 + 0 * z,
    ]
    return replace(create_blob(seed, VERTEX_COUNT), colours=np.stack(channels, axis=1))


def project_with_pinhole(points):
    x, y, z = ((points - CAMERA_POSITION) @ CAMERA_ROTATION.T).T
    return np.stack([WIDTH / 2 - FOCAL_LENGTH_PIXELS * x / z, HEIGHT / 2 + FOCAL_LENGTH_PIXELS * y / z], axis=1)


@pytest.fixture(scope="module")
def model():
    meshes = [create_coloured_blob(seed) for seed in range(20)]
    return compute_pca_model(meshes[0], [Example(mesh.name, mesh.vertices, mesh.colours) for mesh in meshes])


@pytest.fixture(scope="module")
def scene():
    """An unseen shape, ray-traced by libigl under one directional light."""
    mesh = create_coloured_blob(50)
    faces = mesh.faces.astype(np.int64)
    y, x = np.indices((HEIGHT, WIDTH)).reshape(2, -1) + 0.5
    rays = np.stack([x - WIDTH / 2, HEIGHT / 2 - y, 0 * y - FOCAL_LENGTH_PIXELS], axis=1) @ CAMERA_ROTATION
    tree = igl.AABB()
    tree.init(mesh.vertices, faces)
    face_indices, _, uv = tree.intersect_ray_first(mesh.vertices, faces, 0 * rays + CAMERA_POSITION, rays)
    mask = face_indices >= 0
    weights = np.column_stack([1 - uv.sum(axis=1), uv])[mask]
    corner_indices = faces[face_indices[mask]]
    albedo = np.einsum("nc,ncd->nd", weights, mesh.colours[corner_indices])
    normals = np.einsum("nc,ncd->nd", weights, mesh.vertex_normals[corner_indices])

    rng = np.random.default_rng(0)
    photo = (0.3 + ndimage.gaussian_filter(rng.normal(0, 3, (HEIGHT, WIDTH, 3)), (9, 9, 0))).reshape(-1, 3)
    light_direction = [0.6, 0.5, 0.62] @ CAMERA_ROTATION
    photo[mask] = albedo * (0.35 + 0.8 * np.maximum(normals @ light_direction, 0))[:, None]
    photo = to_srgb(photo).reshape(HEIGHT, WIDTH, 3) + rng.normal(0, 0.01, (HEIGHT, WIDTH, 3))

    view_vectors = CAMERA_POSITION - mesh.vertices
    is_front_facing = (mesh.vertex_normals * view_vectors).sum(axis=1) > 0.6 * np.linalg.norm(view_vectors, axis=1)
    visible_indices = np.flatnonzero(is_front_facing)
    landmark_indices = visible_indices[:: len(visible_indices) // 6]
    clicks = project_with_pinhole(mesh.vertices[landmark_indices]) + rng.normal(0, 1.5, (len(landmark_indices), 2))
    return Scene(mesh, photo, mask.reshape(HEIGHT, WIDTH), landmark_indices, clicks)


@pytest.fixture(scope="module")
def points(model, scene):
    """The landmarks of `scene` on the model's mean."""
    return model.mean.vertices[scene.landmark_indices]


def compute_aligned_error(mesh, expected_mesh):
    aligned_vertices = fit_similarity(mesh.vertices, expected_mesh.vertices)(mesh.vertices)
    return np.linalg.norm(aligned_vertices - expected_mesh.vertices, axis=1).mean()


def compute_reprojection_error(fit, expected_mesh):
    pixels = fit.camera.project_points(fit.mesh.vertices)[:, :2]
    distances = np.linalg.norm(pixels - project_with_pinhole(expected_mesh.vertices), axis=1)
    return distances[fit.mesh.vertex_data["seen"] > 0.9].mean()


@pytest.mark.parametrize("outline_source", ["segmentation", "mask", "alpha"])
def test_shape_camera_and_colours_are_recovered(model, scene, points, outline_source):
    outline = extract_outline(1.0 * scene.mask, scene.photo) if outline_source == "mask" else None
    photo = np.dstack([scene.photo, scene.mask]) if outline_source == "alpha" else scene.photo
    fit = fit_photo(model, photo, points, scene.clicks, outline)
    # Depth is ambiguous in one view, so the 3D tolerance is much looser than the 2D one.
    assert compute_aligned_error(fit.mesh, scene.mesh) < 0.7 * compute_aligned_error(model.mean, scene.mesh)
    assert compute_reprojection_error(fit, scene.mesh) < 1
    assert fit.focal_length_mm == pytest.approx(36 * FOCAL_LENGTH_PIXELS / WIDTH, rel=0.25)
    assert fit.texture.shape == scene.photo.shape
    is_visible = fit.mesh.vertex_data["seen"] > 0.9
    assert 0.2 < is_visible.mean() < 0.5
    assert np.abs(fit.mesh.colours - scene.mesh.colours)[is_visible].mean() < 0.025
    is_occluded = fit.mesh.vertex_data["seen"] == 0
    assert np.array_equal(fit.mesh.colours[is_occluded], model.instance(fit.coefficients).colours[is_occluded])


def test_photometric_term_improves_on_clicks_and_silhouette(model, scene, points):
    uncoloured_model = replace(model, mean=replace(model.mean, colours=None), colour_modes=None)
    coloured_fit = fit_photo(model, scene.photo, points, scene.clicks)
    uncoloured_fit = fit_photo(uncoloured_model, scene.photo, points, scene.clicks)
    uncoloured_error = compute_reprojection_error(uncoloured_fit, scene.mesh)
    assert compute_reprojection_error(coloured_fit, scene.mesh) < 0.7 * uncoloured_error < 2
    actual_chromaticity = uncoloured_fit.mesh.colours.mean(axis=0) / uncoloured_fit.mesh.colours.mean()
    expected_chromaticity = scene.mesh.colours.mean(axis=0) / scene.mesh.colours.mean()
    assert np.allclose(actual_chromaticity, expected_chromaticity, atol=0.2)


def test_occluded_side_of_an_uncoloured_model_mirrors_the_visible_side():
    unit_sphere = sphere(VERTEX_COUNT)
    x, y, z = unit_sphere.vertices.T
    # The mesh is symmetric in X only, dark on top, and has a hole that faces the camera.
    mesh = Mesh(
        unit_sphere.vertices * [0.7, 1, 1] + 0.5 * np.stack([0 * x, z * z, y * y], axis=1),
        unit_sphere.faces[(x[unit_sphere.faces] < 0.95).all(axis=1)],
    )
    colours = np.where(z[:, None] > 0.2, [0.1, 0.1, 0.6], [0.7, 0.3, 0.1])
    camera = Camera(compute_view_rotation((1, 0, 0)), np.zeros(3), 80.0, (300, 300), 9.0)
    model = MorphableModel(mesh, 0.01 * mesh.vertices[None].astype(np.float32), np.ones(1), 1.0)
    points = mesh.vertices[np.flatnonzero((x > 0.5) & (x < 0.9))[::40]]
    photo = render_shaded_image(replace(mesh, colours=colours), camera)
    fit = fit_photo(model, photo, points, camera.project_points(points)[:, :2])
    is_occluded = (x < -0.3) & (np.abs(z - 0.2) > 0.15)
    assert not fit.mesh.vertex_data["seen"][is_occluded].any()
    assert np.array_equal(fit.mesh.colours[is_occluded].argmax(axis=1), colours[is_occluded].argmax(axis=1))


def test_fit_is_robust_to_one_outlier_click(model, scene, points):
    clicks = scene.clicks.copy()
    clicks[0] += 50
    assert compute_reprojection_error(fit_photo(model, scene.photo, points, clicks), scene.mesh) < 1


def test_invalid_clicks_are_rejected(model, scene, points):
    for clicks, expected_message in [
        (scene.clicks[:3], "at least 4"),
        (scene.clicks * np.nan, "non-finite"),
        (scene.clicks + 400, "outside"),
        (scene.clicks / 400, "collinear"),
    ]:
        with pytest.raises(InputError, match=f"a.jpg: .*{expected_message}"):
            fit_photo(model, scene.photo, points[: len(clicks)], clicks, name="a.jpg")


@pytest.mark.parametrize(
    "text",
    [
        "3,10.5,20\n7,30,40\n",
        "Y;X;Vertex\r\n20;10,5;3\r\n\r\n40;30;7\r\n",
        "name,v,px,py\nnose,3,10.5,20\nchin,7,30,40",
    ],
)
def test_clicks_are_read_from_different_csv_dialects(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    points, clicks = read_clicks(tmp_path / "a.csv", sphere(10))
    assert np.array_equal(points, sphere(10).vertices[[3, 7]])
    assert clicks.tolist() == [[10.5, 20], [30, 40]]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("1,2\n3,4", "columns"), ("1,2,3\n10,2,3", "line 2.*0 to 9"), ("1,2,3\n4,,5", "missing")],
)
def test_invalid_click_tables_are_rejected(tmp_path, text, expected_message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_clicks(tmp_path / "a.csv", sphere(10))
