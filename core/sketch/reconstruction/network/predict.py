"""Network inference: from drawings to depth, normal and mask maps."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch.nn import functional

from ....errors import InputError
from ...drawing import Drawing
from ..maps import MultiViewMaps, rasterise_drawings
from .layers import Generator
from .weights import read_weights, select_device


def load_network(path: Path) -> Generator:
    """Load the generator that `train_network` wrote to `path`, in evaluation mode."""
    return read_weights(path)[0].to(select_device()).eval()


def predict_maps(network: Generator, drawings: Mapping[str, Drawing]) -> MultiViewMaps:
    """Predict the 12 maps from `drawings`, whose keys must be exactly `network.views`."""
    if set(drawings) != set(network.views):
        raise InputError(
            f"drawings: expected the views that the network was trained on ({', '.join(network.views)}), "
            f"got {', '.join(drawings) or 'none'}"
        )
    ordered_drawings = {view: drawings[view] for view in network.views}
    line_images = torch.from_numpy(rasterise_drawings(ordered_drawings, 2 * network.size))
    device = next(network.parameters()).device
    with torch.inference_mode():
        maps = network(line_images[None].to(device))[0].cpu()
    normals = functional.normalize(maps[:, 1:4]).movedim(1, 3)
    return MultiViewMaps(maps[:, 0].numpy(), normals.numpy(), maps[:, 4].sigmoid().numpy())
