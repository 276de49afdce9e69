"""Procedural cars with loose wheels, a loose spoiler and a welded sign. X is forward and Z is up."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
from boxes import GREY, RED, create_bar, create_polygon_mesh
from scipy.spatial.transform import Rotation

from morphwright.core import BuildSettings, build_model
from morphwright.core.geometry.join import join_meshes
from morphwright.core.models import reference

BLUE = np.array([0.1, 0.1, 0.8])
BLACK = np.array([0.02, 0.02, 0.02])
WHEEL_SIDE_COUNT = 12


def paint_mesh(mesh, colour, material):
    colours = np.tile(colour, (len(mesh.polygons.corner_vertices), 1))
    return replace(mesh, colours=colours, layout=replace(mesh.polygons, materials=(material,)))


def create_wheel(centre, radius, width=0.2):
    """Return a prism about the Y axis."""
    count = WHEEL_SIDE_COUNT
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    vertices = [
        (radius * np.sin(angle), y, radius * np.cos(angle)) for y in (-width / 2, width / 2) for angle in angles
    ]
    sides = [[index, (index + 1) % count, count + (index + 1) % count, count + index] for index in range(count)]
    caps = [list(range(count))[::-1], list(range(count, 2 * count))]
    return paint_mesh(create_polygon_mesh(np.add(vertices, centre), sides + caps), BLACK, "tyre")


def create_box(lower, upper):
    bar = create_bar([0, 1])
    return bar.with_vertices(lower + bar.vertices / [1, 1, 0.6] * np.subtract(upper, lower))


def create_body(length, height, *, has_sign=False):
    """Return a wedge whose flat roof is at `height`. A sign is extruded from the roof."""
    outline = [(0, 0.3), (length, 0.3), (length, 0.6), (0.6 * length, height), (0.2 * length, height), (0, 0.75)]
    vertices = [(x, y, z) for y in (-0.6, 0.6) for x, z in outline]
    polygons = [[index, index + 6, (index + 1) % 6 + 6, (index + 1) % 6] for index in range(6)]
    polygons += [list(range(6)), list(range(11, 5, -1))]
    if has_sign:
        roof = polygons.pop(3)
        centre = np.mean([vertices[index] for index in roof], axis=0)
        footprint = centre + (np.array([vertices[index] for index in roof]) - centre) * [0.2, 0.5, 0]
        vertices += [*footprint, *np.add(footprint, [0, 0, 0.25])]
        for outer, inner in ((roof, range(12, 16)), (range(12, 16), range(16, 20))):
            polygons += [[outer[k], outer[(k + 1) % 4], inner[(k + 1) % 4], inner[k]] for k in range(4)]
        polygons.append(list(range(16, 20)))
    return create_polygon_mesh(vertices, polygons)


def list_wheel_centres(length, radius):
    return np.array([(fraction * length, y, radius) for fraction in (0.2, 0.8) for y in (-0.68, 0.68)])


def create_car(name, length, height, radius, colour, *, has_spoiler=False, has_sign=False):
    pieces = [paint_mesh(create_body(length, height, has_sign=has_sign), colour, "paint")]
    pieces += [create_wheel(centre, radius) for centre in list_wheel_centres(length, radius)]
    if has_spoiler:
        pieces.append(paint_mesh(create_box((0.02, -0.5, 0.76), (0.12, 0.5, 1.25)), BLUE, "spoiler"))
    return join_meshes(pieces, name)


@cache
def create_cars():
    """Return the base, a turned and scaled car with a spoiler, and a car with a sign."""
    racer = create_car("racer", 3.3, 1.0, 0.27, RED, has_spoiler=True)
    racer = racer.with_vertices(2 * Rotation.from_euler("z", 25, degrees=True).apply(racer.vertices))
    return create_car("plain", 3, 1.1, 0.3, GREY), racer, create_car("taxi", 2.9, 1.25, 0.34, GREY, has_sign=True)


def build_coarse_model(meshes, **options):
    """Return the model of `meshes`, whose first is refined less than by default, which is faster."""
    with patch.object(reference, "REFERENCE", replace(reference.REFERENCE, max_refined_vertex_count=1200)):
        return build_model(meshes, 0, BuildSettings(rounds=0, texture_size=128), **options)


@cache
def build_car_model():
    return build_coarse_model(create_cars())
