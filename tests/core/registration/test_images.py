"""Registration of image meshes by optical flow, against known displacements."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from shapes import create_blob

from morphwright.core.geometry.image_mesh import create_image_mesh
from morphwright.core.models.build import build_model
from morphwright.core.registration.constraints import Controls
from morphwright.core.registration.images.registration import are_distinct_images, register_images
from morphwright.core.registration.result import RegistrationMethod
from morphwright.core.registration.template import Template
from morphwright.core.settings import WarpSettings

LIGHT_SKIN = [1, 0.8, 0.5]
DARK_SKIN = [0.9, 0.7, 0.5]


def create_face_image(centre_x, eye_offset, skin_colour, size=(48, 36)):
    """Return an image mesh of a face, and the (2, 3) positions of its eyes.

    `centre_x` and `eye_offset` are fractions of the image's width.
    """
    x, y = np.meshgrid(np.linspace(0, 1, size[0]), np.linspace(0, 0.75, size[1]))
    eyes = np.array([[centre_x - eye_offset, 0.3], [centre_x + eye_offset, 0.3]])
    is_skin = np.hypot((x - centre_x) / (2.4 * eye_offset), (y - 0.38) / 0.28) < 1
    pixels = np.where(is_skin[..., None], skin_colour, [0.7, 0.8, 1])
    for eye_x, eye_y in eyes:
        pixels[np.hypot(x - eye_x, y - eye_y) < 0.045] = 0.1
    mesh = create_image_mesh(ndimage.gaussian_filter(pixels, (0.5, 0.5, 0)), "face")
    return mesh, mesh.vertices[0] + np.c_[eyes * [1, -4 / 3] * np.subtract(size, 1), [0, 0]]


SOURCE, SOURCE_EYES = create_face_image(0.45, 0.09, LIGHT_SKIN)
EYE_VERTEX_INDICES = np.linalg.norm(SOURCE.vertices - SOURCE_EYES[:, None], axis=2).argmin(axis=1)


def test_eyes_and_border_are_matched_across_image_size_and_tint():
    target, target_eyes = create_face_image(0.55, 0.14, DARK_SKIN, (60, 40))
    result = register_images(Template(SOURCE), target)
    vertices = result.mesh.vertices
    assert np.abs(vertices[EYE_VERTEX_INDICES] - target_eyes).max() < 1.5
    assert np.allclose(vertices.min(axis=0), target.vertices.min(axis=0))
    assert np.allclose(vertices.max(axis=0), target.vertices.max(axis=0))
    assert result.mesh.area_vectors[:, 2].min() > 0
    assert result.fit.stretch > 0.1
    assert result.fit.method is RegistrationMethod.IMAGE


def test_pins_act_without_the_colour_term():
    target, target_eyes = create_face_image(0.55, 0.14, LIGHT_SKIN)
    template = Template(replace(SOURCE, pins=SOURCE_EYES), WarpSettings(colour_weight=0))
    result = register_images(template, replace(target, pins=target_eyes))
    assert np.abs(result.mesh.vertices[EYE_VERTEX_INDICES] - target_eyes).max() < 1


def test_mask_disables_the_colour_term():
    target, _ = create_face_image(0.55, 0.14, LIGHT_SKIN)
    template = Template(SOURCE, controls=Controls(mask=np.ones(len(SOURCE.vertices))))
    assert np.allclose(register_images(template, target).mesh.vertices, SOURCE.vertices)


def test_only_planar_grids_with_different_colours_are_distinct_images():
    target, _ = create_face_image(0.5, 0.1, LIGHT_SKIN, (5, 7))
    non_planar = SOURCE.with_vertices(SOURCE.vertices + np.sin(SOURCE.vertices[:, :1]) * [0, 0, 1])
    assert are_distinct_images(SOURCE, target.with_vertices(target.vertices[:, [2, 0, 1]]))
    assert not are_distinct_images(SOURCE, SOURCE.with_vertices(2 * SOURCE.vertices))
    assert not are_distinct_images(SOURCE, replace(non_planar, colours=SOURCE.colours**2))
    assert not are_distinct_images(SOURCE, replace(target, colours=None))
    assert not are_distinct_images(SOURCE, create_blob(0, 40))


def test_mean_of_two_images_of_equal_size_moves_the_eyes_without_cross_fading():
    target, target_eyes = create_face_image(0.55, 0.14, DARK_SKIN)
    mean = build_model([SOURCE, target], base=0).mean
    assert np.abs(mean.vertices[EYE_VERTEX_INDICES] - (SOURCE_EYES + target_eyes) / 2).max() < 1.2
    assert mean.colours[EYE_VERTEX_INDICES].max() < 0.05
    assert np.allclose(np.ptp(mean.vertices, axis=0), np.ptp(SOURCE.vertices, axis=0))
