"""Measure how much pose remains in a model's modes, and how much shape its examples keep, with and without removal."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.transform import Rotation

from morphwright.core.arrays import Array, compute_norms
from morphwright.core.articulation.rest_shape import RestShape
from morphwright.core.geometry.closest import sample_farthest_points
from morphwright.core.geometry.mesh import Mesh
from morphwright.core.geometry.similarity import fit_similarity
from morphwright.core.models.model import MorphableModel
from morphwright.core.models.update import recompute_model

REGION_COUNT = 40
# A geodesic radius on a surface of unit area: about half of a person's arm.
REGION_RADIUS = 0.2
EXTREMITY_COUNT = 5
MODE_COUNT = 3


class ShapeGauge:
    """Measures shapes of a model in geodesic discs of its base."""

    def __init__(self, base: Mesh) -> None:
        self._rest = RestShape(base)
        seeds = sample_farthest_points(self._rest.mesh.vertices, 1 + REGION_COUNT)[1:]
        self._extremities = seeds[:EXTREMITY_COUNT]
        self._regions = dijkstra(self._rest.length_matrix, False, seeds) < REGION_RADIUS

    def _weld_shape(self, vertices: Array) -> Mesh:
        return self._rest.mesh.with_vertices(vertices[self._rest.graph.node_vertices])

    def measure_largest_angle(self, vertices: Array) -> float:
        """Return the largest rotation of a region from the base, in degrees, after aligning the whole shape."""
        shape = self._weld_shape(vertices)
        weights = np.vstack([np.ones(len(shape.vertices)), self._regions]) * self._rest.graph.areas
        matrices = [fit_similarity(self._rest.mesh.vertices, shape.vertices, row).rotation for row in weights]
        return float(np.degrees(Rotation.from_matrix(matrices[0].T @ np.array(matrices)).magnitude().max()))

    def measure_areas(self, vertices: Array) -> Array:
        return self._regions @ self._weld_shape(vertices).vertex_areas

    def measure_lengths(self, vertices: Array) -> Array:
        """Return the geodesic distances between the extremities."""
        edge_lengths = compute_norms(self._rest.graph.incidence @ self._weld_shape(vertices).vertices)
        distances = dijkstra(self._rest.build_edge_matrix(edge_lengths + 1e-12), False, self._extremities)
        return distances[:, self._extremities][np.triu_indices(EXTREMITY_COUNT, 1)]

    def measure_volume(self, vertices: Array) -> float:
        shape = self._weld_shape(vertices - vertices.mean(axis=0))
        return float(np.vdot(shape.vertices[shape.faces[:, 0]], shape.area_vectors) / 3)


def print_measurements(model: MorphableModel) -> None:
    gauge = ShapeGauge(model.example(model.base))
    axes = np.eye(len(model.modes))[:MODE_COUNT]
    extremes = [model.instance(value * axis).vertices for axis in axes for value in (-2, 2)]
    angles = [gauge.measure_largest_angle(vertices) for vertices in extremes]
    print(f"  largest rotation of a region in the first modes at +-2: {max(angles):.0f} degrees")
    example_areas = np.mean([gauge.measure_areas(example.posed_vertices) for example in model.examples], axis=0)
    ratios = gauge.measure_areas(model.mean.vertices) / example_areas
    print(f"  area of the mean's most shrunken region, over its average in the examples: {ratios.min():.0%}")
    for name, measure in (("lengths between extremities", gauge.measure_lengths), ("volume", gauge.measure_volume)):
        changes = [measure(example.vertices) / measure(example.posed_vertices) - 1 for example in model.examples]
        print(f"  change of the examples' {name}: mean {np.abs(changes).mean():.1%}, max {np.abs(changes).max():.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a .npz model of posed examples")
    model = MorphableModel.load(parser.parse_args().model)
    examples = [example.restore_pose() for example in model.examples]
    for pose in ("keep", "remove"):
        settings = {**model.settings, "build": {**model.settings["build"], "pose": pose}}
        start = time.process_time()
        result = recompute_model(replace(model, settings=settings), examples)
        print(f"--pose {pose}: {time.process_time() - start:.1f} CPU seconds after the registration")
        print_measurements(result)


if __name__ == "__main__":
    main()
