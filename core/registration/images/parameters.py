"""Tuning constants of the optical flow."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FlowParameters:
    # For each level: the nodes along the longer side, and the Gauss-Newton iterations.
    levels: tuple[tuple[int, int], ...] = ((9, 12), (13, 12), (19, 12), (28, 10), (42, 8), (64, 6), (96, 4))
    samples_per_node: int = 2
    # Weights of the first- and second-order regularisers.
    membrane_weight: float = 0.02
    bending_weight: float = 0.2
    # Scale of the robust colour loss, in standard deviations of the image.
    outlier_scale: float = 0.3
    landmark_weight: float = 30.0
    # Factor on the membrane weight where the rigidity is 1.
    max_rigidity_factor: float = 300
    # Weight that keeps the image's border on the border.
    border_weight: float = 1e6
    # The smallest fraction of its area that a cell may shrink to.
    min_area_ratio: float = 0.15


FLOW = FlowParameters()
