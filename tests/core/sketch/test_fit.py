from dataclasses import replace

import numpy as np
import pytest
import trimesh
from shapes import create_blob, create_blob_model
from synthetic_sketches import STYLES, VIEW_AXES, render_sketch

from morphwright.core.errors import InputError
from morphwright.core.geometry.camera import UP_AXIS_ROTATIONS, Camera
from morphwright.core.geometry.closest import build_kdtree, compute_surface_distance
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.similarity import fit_similarity
from morphwright.core.models.model import MorphableModel
from morphwright.core.sketch import solver
from morphwright.core.sketch.contours import ContourTracer
from morphwright.core.sketch.drawing import Drawing
from morphwright.core.sketch.fit import fit_drawings
from morphwright.core.sketch.ink import find_drawing

ANGLES = np.linspace(0, 2 * np.pi, 200)
UNIT_CIRCLE = np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1)


@pytest.fixture(scope="module")
def model():
    return create_blob_model(20, 1500)


def create_drawings(mesh, **options):
    return {
        view: find_drawing(render_sketch(mesh, view, image_size=400, seed=seed, **options))
        for seed, view in enumerate(VIEW_AXES["Z"])
    }


@pytest.fixture(scope="module")
def drawings():
    return create_drawings(create_blob(50))


def compute_aligned_distance(mesh, expected_mesh):
    alignment = fit_similarity(mesh.vertices, expected_mesh.vertices)
    return compute_surface_distance(mesh.with_vertices(alignment(mesh.vertices)), expected_mesh, 1000)


@pytest.mark.parametrize("style", STYLES)
def test_unseen_shapes_are_recovered_from_jittered_drawings(model, style):
    fit_error = 0
    mean_shape_error = 0
    for seed in (50, 51):
        expected_mesh = create_blob(seed)
        fit = fit_drawings(model, create_drawings(expected_mesh, style=style))
        fit_error += compute_aligned_distance(fit.mesh, expected_mesh)
        mean_shape_error += compute_aligned_distance(model.mean, expected_mesh)
    assert fit_error < 0.5 * mean_shape_error


def test_result_is_a_model_instance_that_projects_onto_the_drawings(model, drawings):
    fit = fit_drawings(model, drawings)
    assert np.array_equal(fit.mesh.vertices, model.instance(fit.coefficients).vertices)
    for view, drawing in drawings.items():
        pixels = fit.cameras[view].project_points(fit.mesh.vertices)[:, :2]
        assert np.allclose([pixels.min(0), pixels.max(0)], [drawing.points.min(0), drawing.points.max(0)], atol=5)
    assert "POOR" not in str(fit)


def test_fit_is_invariant_to_translation_and_scale(model, drawings):
    scaled_drawings = {**drawings, "side": replace(drawings["side"], points=drawings["side"].points * 0.01 - 40)}
    scaled_mean = model.mean.with_vertices(1000 * model.mean.vertices + 7000)
    scaled_model = replace(model, mean=scaled_mean, modes=1000 * model.modes)
    expected = fit_drawings(model, drawings).coefficients
    assert np.allclose(fit_drawings(scaled_model, scaled_drawings).coefficients, expected, atol=0.1)


def test_up_axis_defaults_to_that_of_the_model(model, drawings):
    rotation = UP_AXIS_ROTATIONS["Y"]
    rotated_mean = model.mean.with_vertices(model.mean.vertices @ rotation)
    rotated_model = replace(model, mean=rotated_mean, modes=model.modes @ rotation)
    expected = fit_drawings(model, drawings).coefficients
    assert np.allclose(fit_drawings(replace(rotated_model, up="Y"), drawings).coefficients, expected, atol=0.1)
    assert np.allclose(fit_drawings(rotated_model, drawings, up="Y").coefficients, expected, atol=0.1)
    assert "POOR FIT" in str(fit_drawings(rotated_model, drawings))


def test_mirrored_side_drawing_is_treated_as_the_left_view(model, drawings):
    expected = fit_drawings(model, drawings)
    mirrored = Drawing(drawings["side"].points * [-1, 1], drawings["side"].normals * [-1, 1])
    actual = fit_drawings(model, {**drawings, "side": mirrored})
    assert list(expected.cameras) == ["front", "side"]
    assert list(actual.cameras) == ["front", "left"]
    mean_shape_error = compute_aligned_distance(model.mean, expected.mesh)
    assert compute_aligned_distance(actual.mesh, expected.mesh) < 0.3 * mean_shape_error


def test_interior_lines_constrain_the_fit():
    unit_sphere = sphere(3000)
    x, y, z = unit_sphere.vertices.T
    # The sphere has a circular hole in its front. The only mode widens the hole without changing the silhouette.
    faces = unit_sphere.faces[(y > -0.7)[unit_sphere.faces].all(axis=1)]
    mode = np.stack([x, 0 * y, z], axis=1) * 0.08 * np.clip((-0.3 - y) / 0.35, 0, 1)[:, None]
    model = MorphableModel(Mesh(unit_sphere.vertices, faces), mode[None].astype(np.float32), np.ones(1), 1.0)
    camera = Camera.from_points(unit_sphere.vertices, np.array(VIEW_AXES["Z"]["front"]), (200, 200), 1)
    contours = ContourTracer(model.mean).trace_contours(model.mean, camera)
    hole_radius = np.linalg.norm(contours.drawing.points[~contours.silhouette_mask] - 100, axis=1).mean() / 100
    for expected in (-1, 1):
        drawing = Drawing.of_strokes([UNIT_CIRCLE, UNIT_CIRCLE * hole_radius * (1 + 0.08 * expected)])
        assert fit_drawings(model, {"front": drawing}).coefficients[0] == pytest.approx(expected, abs=0.2)


def test_bend_fits_shapes_outside_the_span_of_the_modes(model):
    blob = create_blob(50)
    heights = blob.vertices[:, 2:]
    expected_mesh = blob.with_vertices(blob.vertices * (1 - 0.12 * np.exp(-((heights / 0.25) ** 2)) * [1, 1, 0]))
    drawings = create_drawings(expected_mesh, jitter=0)
    unwarped = fit_drawings(model, drawings, bend=False)
    warped = fit_drawings(model, drawings, bend=True)
    assert max(warped.distances.values()) < 0.6 * max(unwarped.distances.values())
    assert compute_aligned_distance(warped.mesh, expected_mesh) < compute_aligned_distance(unwarped.mesh, expected_mesh)


def test_decimated_model_gives_a_similar_fit(model, drawings, monkeypatch):
    expected = fit_drawings(model, drawings).mesh
    monkeypatch.setattr(solver, "_MAX_FACE_COUNT", 2900)
    actual = fit_drawings(model, drawings).mesh
    assert compute_aligned_distance(actual, expected) < 0.3 * compute_aligned_distance(model.mean, expected)


def test_sphere_contour_is_a_circle_despite_seams_and_inconsistent_winding():
    unit_sphere = sphere(2000)
    faces = np.where(np.arange(len(unit_sphere.faces))[:, None] % 3, unit_sphere.faces, unit_sphere.faces[:, ::-1])
    soup = Mesh(unit_sphere.vertices[faces].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3))
    contours = ContourTracer(soup).trace_contours(soup, Camera(np.eye(3), np.zeros(3), 100.0, (240, 240)))
    assert np.allclose(np.linalg.norm(contours.drawing.points - 120, axis=1), 100, atol=0.6)
    silhouette_points = contours.drawing.points[contours.silhouette_mask]
    assert build_kdtree(silhouette_points).query(120 + 100 * UNIT_CIRCLE)[0].max() < 3


def test_degenerate_input_gives_a_finite_result(model, drawings):
    line = Drawing.of_strokes([np.array([[0.0, 0], [0, 1]])])
    assert np.isfinite(fit_drawings(model, {"front": line}, bend=True).mesh.vertices).all()
    assert np.array_equal(fit_drawings(model.truncate(0), drawings).mesh.vertices, model.mean.vertices)


def test_invalid_input_is_rejected(model, drawings):
    with pytest.raises(InputError, match="at least one of the views"):
        fit_drawings(model, {})
    with pytest.raises(InputError, match="up: expected X, Y or Z, got 'W'"):
        fit_drawings(model, drawings, up="W")
    with pytest.raises(InputError, match="no faces"):
        fit_drawings(replace(model, mean=Mesh(model.mean.vertices)), drawings)


def add_frame(image):
    framed = image.copy()
    framed[10:-10, [10, 11, -12, -11], :3] = 0.2
    framed[[10, 11, -12, -11], 10:-10, :3] = 0.2
    return framed


def test_frames_and_other_views_on_the_page_are_ignored(model):
    images = {view: render_sketch(create_blob(50), view, style="outline", image_size=300) for view in VIEW_AXES["Z"]}
    expected = fit_drawings(model, {view: find_drawing(image) for view, image in images.items()})
    panels = np.hstack([add_frame(images["side"]), add_frame(images["front"])])
    framed_page = add_frame(np.vstack(list(images.values())))
    for page in (panels, framed_page):
        actual = fit_drawings(model, dict.fromkeys(images, find_drawing(page)))
        assert not actual.poorly_fitted_views
        assert compute_aligned_distance(actual.mesh, expected.mesh) < 0.2 * compute_aligned_distance(
            model.mean, expected.mesh
        )


def test_rectangular_subject_is_not_taken_as_a_frame():
    box = trimesh.creation.box((2, 1, 2))
    model = MorphableModel(Mesh(box.vertices, box.faces), 0.1 * box.vertices[None] * [1, 0, 0], np.ones(1), 1)
    square = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
    fit = fit_drawings(model, {"front": Drawing.of_strokes([square, 0.5 * UNIT_CIRCLE])})
    assert fit.cameras["front"].scale == pytest.approx(1, abs=0.05)
