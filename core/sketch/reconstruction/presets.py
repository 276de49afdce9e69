"""Training presets and dependency checks. Importing this module does not import PyTorch."""

from dataclasses import dataclass
from importlib.util import find_spec

from ...errors import InputError


@dataclass(frozen=True)
class TrainingSettings:
    """The hyperparameters of a training run.

    Attributes:
        step_count: the number of optimiser steps.
        batch_size: the number of samples per step.
        width: the number of channels of each decoder at its finest level.
        learning_rate: the peak learning rate of the generator.
        seed: for weight initialisation and sample order.
    """

    step_count: int
    batch_size: int
    width: int
    learning_rate: float
    seed: int = 0


TRAINING_PRESETS = {
    "tiny": TrainingSettings(step_count=200, batch_size=4, width=8, learning_rate=3e-3),
    "small": TrainingSettings(step_count=5000, batch_size=4, width=16, learning_rate=2e-3),
    "large": TrainingSettings(step_count=60_000, batch_size=16, width=48, learning_rate=1e-3),
}


def has_network_dependencies() -> bool:
    return all(map(find_spec, ("torch", "safetensors")))


def require_network_dependencies() -> None:
    if not has_network_dependencies():
        raise InputError("PyTorch: is not installed; the network needs `pip install 'morphwright[network]'`")
