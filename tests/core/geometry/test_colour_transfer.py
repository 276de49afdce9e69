from dataclasses import replace

import numpy as np
import pytest
from boxes import GREY, RED, create_bar
from shapes import compute_distances_to_mesh

from morphwright.core.geometry.colour_borders import snap_to_colour_borders
from morphwright.core.geometry.colour_sampling import transfer_vertex_colours
from morphwright.core.geometry.refine import refine_to_edge_length
from morphwright.core.geometry.surface_points import sample_surface

# The border lies in the plane x = 1.13 + 0.7 y.
SLANTED_BAR = create_bar([0, [1.13, 1.83, 1.83, 1.13], 3], [RED, GREY])
FINE_BAR = refine_to_edge_length(create_bar([0, 1.5, 3], [RED, GREY]), 0.1, 10_000)[0]


def sample_red_fractions(mesh):
    """Return each surface sample's x offset from the slanted border, and its colour from 0 (GREY) to 1 (RED)."""
    samples = sample_surface(mesh, 40_000)
    x, y, _ = samples.interpolate_positions(mesh).T
    return x - 1.13 - 0.7 * y, (samples.interpolate_colours(mesh)[:, 0] - GREY[0]) / (RED[0] - GREY[0])


def test_border_along_edges_stays_sharp():
    actual = transfer_vertex_colours(FINE_BAR, create_bar([0, 1.5, 3], [RED, GREY]))
    assert actual == pytest.approx(FINE_BAR.colours, abs=1e-6)


def test_border_across_polygons_is_anti_aliased():
    colours = transfer_vertex_colours(replace(FINE_BAR, colours=FINE_BAR.vertex_colours), SLANTED_BAR)
    offsets, red_fractions = sample_red_fractions(replace(FINE_BAR, colours=colours))
    assert red_fractions[np.abs(offsets) < 0.01].std() < 0.15, "an aliased border would give 0.5"
    assert red_fractions[offsets < -0.2].min() > 0.99
    assert red_fractions[offsets > 0.2].max() < 0.01


def test_edges_snap_to_a_border_without_leaving_the_surface_or_flipping():
    snapped = FINE_BAR.with_vertices(snap_to_colour_borders(FINE_BAR, SLANTED_BAR))
    offsets, red_fractions = sample_red_fractions(
        replace(snapped, colours=transfer_vertex_colours(snapped, SLANTED_BAR))
    )
    assert np.abs(red_fractions - (offsets < 0))[np.abs(offsets) < 0.05].mean() < 0.05
    assert compute_distances_to_mesh(snapped.vertices, SLANTED_BAR).max() < 0.01
    assert snapped.face_areas.sum() == pytest.approx(FINE_BAR.face_areas.sum(), rel=2e-3)


def test_mesh_no_finer_than_the_source_is_not_snapped():
    assert np.array_equal(snap_to_colour_borders(SLANTED_BAR, FINE_BAR), SLANTED_BAR.vertices)
