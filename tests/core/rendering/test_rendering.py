"""Timelines, framing, view files, frame storage, vector drawings and brender scripts."""

import json
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import mesh_files as files
import numpy as np
import pytest
import trimesh
from PIL import Image
from shapes import create_blob

from morphwright.core.errors import InputError
from morphwright.core.formats.xdraw.view import XdrawView
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.placement import find_extreme_points
from morphwright.core.geometry.raster import rasterise_mesh
from morphwright.core.rendering.brender import render_legacy_image
from morphwright.core.rendering.sequence import SliderSet, make_timeline, read_slider_table
from morphwright.core.rendering.settings import PictureSettings, SequenceSettings
from morphwright.core.rendering.vector_drawing import write_vector_drawing
from morphwright.core.rendering.view import View, fit_view, sweep_turntable
from morphwright.core.rendering.view_file import read_view, write_view

SLIDERS = SliderSet(("Mode 1", "Mode 2", "robin", "excluded", "duck"), (0.7, 0.3), (2, 4))


def make_test_timeline(sliders=SLIDERS, **overrides):
    return make_timeline(sliders, SequenceSettings(**{"seconds": 1, "hold": 0.5, "fps": 4, **overrides}))


def read_svg_paths(svg_path):
    """Return the attributes of each `path` element."""
    return [element.attrib for element in ElementTree.parse(svg_path).findall(".//{*}path")]


def test_tour_holds_each_included_example_and_loops():
    tour = make_test_timeline()
    assert tour.keyframe_numbers.tolist() == [1, 3, 7, 9, 13]
    assert tour.frame_count == 12
    assert tour.keyframe_values.argmax(axis=1).tolist() == [2, 2, 4, 4, 2]
    assert tour.find_source_frames().tolist() == [1, 1, 1, 4, 5, 6, 7, 7, 7, 10, 11, 12]
    assert make_test_timeline(loop=False).frame_count == 9
    assert make_test_timeline(seconds=0).frame_count == 2


@pytest.mark.parametrize(
    ("example_count", "seconds", "expected_transition_frames"),
    [(6, None, 18), (14, None, 12), (30, None, 10), (14, 1, 24)],
)
def test_long_tour_shortens_transitions_unless_seconds_is_set(example_count, seconds, expected_transition_frames):
    sliders = SliderSet(tuple(map(str, range(example_count))), (), tuple(range(example_count)))
    timeline = make_timeline(sliders, SequenceSettings(hold=0, seconds=seconds))
    assert timeline.frame_count == example_count * expected_transition_frames


def test_sweep_walk_and_sheet_keyframes():
    sweep = make_test_timeline(sequence="modes", deviations=3)
    assert sweep.keyframe_values[:, 0].tolist() == [0, 3, 0, -3, 0, 0, 0, 0, 0]
    tour_without_examples = make_test_timeline(replace(SLIDERS, example_slider_indices=()), deviations=3)
    assert np.array_equal(tour_without_examples.keyframe_values, sweep.keyframe_values)
    walk = make_test_timeline(sequence="walk", count=5)
    assert len(np.unique(walk.keyframe_values, axis=0)) == 5
    assert walk.tangents[0, 0] == walk.tangents[-1, 0] != 0
    reseeded_walk = make_test_timeline(sequence="walk", count=5, seed=1)
    assert not np.array_equal(walk.keyframe_values, reseeded_walk.keyframe_values)
    sheet = make_test_timeline(sequence="sheet")
    assert sheet.keyframe_values[5:, 1].tolist() == [-2, -1, 0, 1, 2]
    assert sheet.labels[6:8] == ("Mode 2 (30%)  -1 sd", "Mean")
    with pytest.raises(InputError, match="limit"):
        make_test_timeline(sequence="walk", count=10_000, seconds=600)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2\n0,0\n", [1, 2, 0, 0, 0]),
        ("name,PC1\nfirst,1.5\n", [1.5, 0, 0, 0, 0]),
        ("Frame;DUCK;mode_2\r\n1;0,5;-1\r\n2;;1\r\n", [0, -1, 0, 0, 0.5]),
        (",Mode 2,name,Remarks\n,-,,\n,1.5,first,looks good\n", [0, 1.5, 0, 0, 0]),
    ],
)
def test_slider_table_maps_columns_to_sliders(tmp_path, text, expected):
    path = tmp_path / "rows.csv"
    path.write_text(text)
    assert read_slider_table(path, SLIDERS)[0].tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("robbin,dukc\n1,0\n", "robbin"), ("duck,goose\n1,1\n", "goose"), ("1,2,3\n", "2 modes"), ("11,0\n", "between")],
)
def test_invalid_slider_table_raises_input_error(tmp_path, text, message):
    path = tmp_path / "rows.csv"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_slider_table(path, SLIDERS)


@pytest.mark.parametrize("seed", range(6))
def test_fitted_view_tightly_frames_turntable(seed):
    rng = np.random.default_rng(seed)
    points = create_blob(seed).vertices * rng.uniform(0.2, 3, 3) * 10.0 ** (seed - 3)
    size = tuple(rng.integers(100, 900, 2))
    settings = PictureSettings(azimuth=rng.uniform(0, 360), elevation=rng.uniform(-90, 90))
    camera = fit_view(sweep_turntable(find_extreme_points(points)), settings, size).create_camera(size)
    normalised_pixels = camera.project_points(sweep_turntable(points))[:, :2] / size
    assert 0.04 < normalised_pixels.min() < 0.09
    assert 0.91 < normalised_pixels.max() < 0.96


def test_view_file_round_trips_and_rejects_corruption(tmp_path):
    settings = PictureSettings(background="102030", outlines=True, ground=False)
    points = create_blob(0).vertices + 3
    view = fit_view(points, settings, (2, 2))
    for name in ("a.json", "a.view"):
        write_view(tmp_path / name, view, settings)
        loaded_view, loaded_settings = read_view(tmp_path / name)
        assert loaded_settings == settings
        assert np.allclose(loaded_view.rotation, view.rotation)
        assert np.abs(loaded_view.create_camera((2, 2)).project_points(points)[:, :2] - 1).max() < 1
    text = (tmp_path / "a.json").read_text()
    for corrupt_text in (
        text[:-9],
        text.replace('"version": 1', '"version": 2'),
        text.replace('"radius": ', '"radius": -'),
        "[" * 9999,
    ):
        (tmp_path / "a.json").write_text(corrupt_text)
        with pytest.raises(InputError, match=r"a\.json"):
            read_view(tmp_path / "a.json")


def test_json_view_keys_are_stable(tmp_path):
    write_view(tmp_path / "a.json", View(np.eye(3), np.zeros(3), 1), PictureSettings())
    assert list(json.loads((tmp_path / "a.json").read_text())) == [
        *("format", "version", "rotation", "target", "radius", "distance"),
        *("background", "ground", "colour", "outlines", "outline_colour", "box"),
    ]


@pytest.fixture
def intersecting_bars():
    """The mesh, view and settings of a red and a blue bar, which have no valid depth order of unsplit triangles."""
    bars = trimesh.util.concatenate([trimesh.creation.box(size) for size in ((4, 1, 0.6), (0.6, 4, 1))])
    mesh = Mesh(np.array(bars.vertices), np.array(bars.faces), np.repeat([[1.0, 0, 0], [0, 0, 1]], 8, axis=0))
    settings = PictureSettings(width=200, background="00ff00")
    return mesh, fit_view(mesh.vertices, settings, (200, 150)), settings


@pytest.mark.skipif(not shutil.which("gs"), reason="Ghostscript is not installed")
def test_ghostscript_output_matches_z_buffer(tmp_path, intersecting_bars):
    mesh, view, settings = intersecting_bars
    write_vector_drawing(tmp_path / "a.eps", mesh, view, settings)
    subprocess.run(
        ["gs", "-q", "-dEPSCrop", "-r72", "-sDEVICE=ppmraw", "-o", "a.ppm", "a.eps"], cwd=tmp_path, check=True
    )
    face_indices = rasterise_mesh(mesh, view.create_camera((200, 150))).face_indices
    expected_channels = np.select([face_indices < 0, face_indices < 12], [1, 0], 2)
    assert (np.array(Image.open(tmp_path / "a.ppm")).argmax(axis=2) == expected_channels).mean() > 0.97


def test_svg_applies_outline_colour_and_box_settings(tmp_path, intersecting_bars):
    mesh, view, settings = intersecting_bars
    svg_path = tmp_path / "a.svg"

    def draw_paths(**overrides):
        write_vector_drawing(svg_path, mesh, view, replace(settings, **overrides))
        return read_svg_paths(svg_path)

    assert not any("stroke" in path for path in draw_paths())
    assert any("stroke" in path for path in draw_paths(outlines=True))
    assert all(path["color"][1:3] == path["color"][5:7] for path in draw_paths(colour=False))
    assert len(draw_paths(box=True)) == 12
    # The mesh is behind this camera.
    write_vector_drawing(svg_path, mesh, View(np.eye(3), np.array([0, 0, -9.0]), 1, 2), settings)
    assert "path" not in svg_path.read_text()


def test_shading_is_invariant_to_face_winding(tmp_path):
    blob = replace(create_blob(0, 300), colours=np.full((300, 3), 0.5))
    flip_mask = np.random.default_rng(0).random((len(blob.faces), 1)) < 0.5
    settings = PictureSettings(width=60)
    intensities = []
    for mesh in (blob, replace(blob, faces=np.where(flip_mask, blob.faces[:, ::-1], blob.faces))):
        write_vector_drawing(tmp_path / "a.svg", mesh, fit_view(blob.vertices, settings, (60, 45)), settings)
        red_levels = [int(path["color"][1:3], 16) for path in read_svg_paths(tmp_path / "a.svg")]
        legacy_image = render_legacy_image(mesh, XdrawView(), (40, 40), 1, 0)
        intensities.append([np.mean(red_levels) / 255, legacy_image[10:30, 10:30, 0].mean()])
    assert intensities[1] == pytest.approx(intensities[0], abs=0.03)


def test_brender_script_reproduces_framing_lighting_and_file_format(run_executable, tmp_path):
    vertex_lines = "".join(f"{x} {y} 0 1 0.5 0\n" for x, y, _ in [*files.SQUARE_VERTICES, (0, 0, 0)])
    (tmp_path / "a.mm").write_text(files.MM.replace(files.MM_ORIGIN, vertex_lines))
    (tmp_path / "a.view").write_text("VIEWFF1 0 0 0 0 0 0 100 255 0 0 -1 60 0 90 1")
    (tmp_path / "a.render").write_text("a.mm 0.8 0.2 2 out/a.ppm 80 40 a.view 0 0 b 8 8 missing.view 0 0")
    assert "missing.view" in run_executable("render", "a.render", cwd=tmp_path).stderr
    assert (tmp_path / "out/a.ppm").read_bytes().startswith(b"P6\n80 40\n255\n")
    # Scaled by 0.5, foreshortened by cos(60 degrees) and rotated clockwise, the square covers [0, 0.5] x [-0.5, 0].
    expected = np.full((40, 80, 3), [0, 0, 100])
    expected[20:30, 40:60] = np.array([255, 127.5, 0]) * (0.2 + 0.8 * 0.5)
    assert np.abs(np.array(Image.open(tmp_path / "out/a.ppm")) - expected).max() <= 1
    assert Image.open(tmp_path / "b").getpixel((0, 7)) == (255, 255, 255)
    (tmp_path / "a.render").write_text("a.mm 1 0 1 a.mm 8 8 a.view 0 0")
    assert "also an input" in run_executable("render", "a.render", cwd=tmp_path, code=2).stderr
