"""Baking, against analytic surfaces and brute-force closest points."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from morphwright.core.baking.maps import bake_maps
from morphwright.core.baking.projection import project_texels
from morphwright.core.geometry.closest import SurfaceIndex
from morphwright.core.geometry.colour import to_linear
from morphwright.core.geometry.join import join_meshes
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.shaders import ShaderTerm, Texture
from morphwright.core.geometry.texels import rasterise_uv_tile


def create_height_field(side_count, amplitude=0.0):
    """Return the surface z = amplitude * sin(2 pi x) over the unit square, with UVs (x, y)."""
    x, y = (values.ravel() for values in np.meshgrid(*[np.linspace(0, 1, side_count)] * 2))
    a = np.arange(side_count**2).reshape(side_count, side_count)[:-1, :-1].ravel()
    faces = np.r_[np.c_[a, a + 1, a + side_count + 1], np.c_[a, a + side_count + 1, a + side_count]]
    mesh = Mesh(np.c_[x, y, amplitude * np.sin(2 * np.pi * x)], faces)
    return replace(mesh, layout=replace(mesh.polygons, corner_data={"UVMap": np.c_[x, y][faces.ravel()]}))


def encode_texture(levels, **fields):
    stream = io.BytesIO()
    Image.fromarray(np.array(levels, np.uint8)).save(stream, "PNG")
    return Texture((np.frombuffer(stream.getvalue(), np.uint8),), **fields)


@pytest.mark.parametrize("side_count", [9, 150])
def test_projection_equals_closest_points(side_count):
    mesh = create_height_field(12, 0.1)
    scan = create_height_field(side_count, 0.1)
    texels = rasterise_uv_tile(mesh, 100)
    positions = texels.points.interpolate_positions(mesh)
    distances = np.linalg.norm(project_texels(mesh, texels, scan).interpolate_positions(scan) - positions, axis=1)
    assert np.allclose(distances, SurfaceIndex(scan).find_closest_points(positions)[1], atol=1e-3)


@pytest.mark.parametrize("mesh_height", [0.001, 0.008])
def test_rays_bake_a_raised_strap_at_its_own_width(mesh_height):
    mesh, floor, strap = map(create_height_field, (6, 9, 12))
    mesh = mesh.with_vertices(np.add(mesh.vertices, [0, 0, mesh_height]))
    strap = strap.with_vertices(strap.vertices * [0.1, 1, 1] + [0.4, 0, 0.01])
    scan = join_meshes([floor, strap], "scan")
    texels = rasterise_uv_tile(mesh, 200)
    is_on_strap = np.abs(texels.points.interpolate_positions(mesh)[:, 0] - 0.45) < 0.05
    displacements = bake_maps(mesh, texels, scan, ["displacement"], casts_rays=True)["displacement"][:, 0]
    assert np.allclose(displacements + mesh_height, 0.01 * is_on_strap, atol=1e-4)


def test_normal_and_displacement_of_a_wave():
    mesh = create_height_field(2)
    texels = rasterise_uv_tile(mesh, 64)
    maps = bake_maps(mesh, texels, create_height_field(80, 0.01))
    phases = 2 * np.pi * texels.points.interpolate_positions(mesh)[:, 0]
    assert np.allclose(maps["displacement"][:, 0], 0.01 * np.sin(phases), atol=2e-4)
    assert np.allclose(maps["normal"][:, 0], -0.02 * np.pi * np.cos(phases), atol=2e-3)
    assert np.allclose(maps["normal"][:, 1], 0, atol=2e-3)


def test_channels_follow_the_textures_of_the_scan():
    levels = np.random.default_rng(0).integers(0, 256, (16, 16, 4))
    scan = create_height_field(5)
    shader = {
        "colour": (ShaderTerm(np.full(3, 0.5), (encode_texture(levels),)),),
        "alpha": (ShaderTerm(np.ones(3), (encode_texture(levels, components=(3, 3, 3)),)),),
        "metallic": (ShaderTerm(np.full(3, 0.25)),),
        "normal": (ShaderTerm(np.ones(3), (encode_texture([[[128, 204, 230]]], is_srgb=False),)),),
    }
    scan = replace(scan, colours=np.ones((25, 3)), shaders={"": shader})
    mesh = create_height_field(2)
    texels = rasterise_uv_tile(mesh, 16)
    images = {name: values[texels.nearest_point_indices] for name, values in bake_maps(mesh, texels, scan).items()}
    assert np.allclose(images["colour"], 0.5 * to_linear(levels[..., :3] / 255), atol=1e-3)
    assert np.allclose(images["alpha"], levels[..., 3:] / 255, atol=1e-3)
    assert np.allclose(images["metallic"], 0.25)
    assert np.allclose(images["normal"], [0, 0.6, 0.8], atol=0.01)


def test_decal_covers_the_face_beneath_it():
    mesh = create_height_field(2)
    decal = Mesh(mesh.vertices * 0.5 + [0.25, 0.25, 0.001], mesh.faces, np.ones((4, 3)))
    scan = join_meshes([replace(mesh, colours=np.zeros((4, 3))), decal], "scan")
    texels = rasterise_uv_tile(mesh, 64)
    image = bake_maps(mesh, texels, scan, ["colour"])["colour"][texels.nearest_point_indices, 0]
    assert np.allclose(image, np.pad(np.ones((32, 32)), 16), atol=1e-3)


def test_tile_and_face_mask_select_the_texels():
    mesh = create_height_field(2)
    mesh = replace(
        mesh, layout=replace(mesh.layout, corner_data={"UVMap": mesh.layout.get_uv_map() + np.array([1, 0])})
    )
    assert rasterise_uv_tile(mesh, 8) is None
    texels = rasterise_uv_tile(mesh, 8, tile=(1, 0), face_mask=np.array([False, True]))
    x, y, _ = texels.points.interpolate_positions(mesh).T
    assert set(texels.points.face_indices) == {1}
    assert len(x) == 36
    assert (y >= x - 1e-6).all()
