"""Keeps an interpolated shape on the floor on which both of its ends stand."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU

from ..arrays import Array
from .edge_graph import EdgeGraph
from .laplacian import factorise_symmetric

# The stiffness that holds a contact at its height, relative to a cotangent weight.
_CONTACT_WEIGHT = 10


@dataclass(frozen=True, eq=False)
class FloorContact:
    """The floor under both shapes of a graph of N nodes.

    Attributes:
        up: (3,) its unit normal.
        heights: (2,) the lowest point of each shape along `up`.
        weights: (N,) positive for the contacts, which touch the floor in both shapes.
        solver: extends displacements of the contacts harmonically, or None without contacts.
    """

    up: Array
    heights: Array
    weights: Array
    solver: SuperLU | None

    @classmethod
    def from_graph(cls, graph: EdgeGraph, up: Array, tolerance: float) -> Self | None:
        """Return the floor normal to `up`, or None if the shapes' lowest points differ by over `tolerance`."""
        node_heights = graph.shapes @ up
        heights = node_heights.min(axis=1)
        if np.ptp(heights) > tolerance:
            return None
        weights = _CONTACT_WEIGHT * (node_heights < heights[:, None] + tolerance).all(axis=0).astype(float)
        solver = factorise_symmetric(graph.laplacian + sparse.diags_array(weights)) if weights.any() else None
        return cls(up, heights, weights, solver)

    def apply_constraint(self, positions: Array, linear_positions: Array, fraction: float) -> Array:
        """Return (N, 3) `positions` with the contacts as high as in `linear_positions`, and resting on the floor."""
        if self.solver:
            offsets = self.solver.solve(self.weights * ((linear_positions - positions) @ self.up))
            positions = positions + offsets[:, None] * self.up
        return positions + (np.interp(fraction, (0, 1), self.heights) - (positions @ self.up).min()) * self.up
