"""Storage of weights and checkpoints as safetensors files, which contain only tensors and text.

The keys of the JSON metadata are string literals in this module, and are independent of field names.
"""

import json
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ....errors import InputError
from ....filesystem import atomic_path
from ....geometry.camera import VIEW_DIRECTIONS
from ..presets import TrainingSettings
from .layers import Generator

_METADATA_KEY = "morphwright"
_FORMAT_VERSION = 1


def select_device() -> torch.device:
    """Return a CUDA or MPS device if one is available, or else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def serialise_training_settings(settings: TrainingSettings) -> dict[str, float]:
    """Return `settings` under their stored keys."""
    return {
        "steps": settings.step_count,
        "batch": settings.batch_size,
        "width": settings.width,
        "rate": settings.learning_rate,
        "seed": settings.seed,
    }


def write_weights(
    path: Path, generator: Generator, settings: TrainingSettings, extra_tensors: dict[str, Tensor]
) -> None:
    """Atomically write `generator`, the `settings` of its training run, and `extra_tensors`."""
    tensors = add_key_prefix("generator", generator.state_dict()) | extra_tensors
    cpu_tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {
        "training": serialise_training_settings(settings),
        "version": _FORMAT_VERSION,
        "views": generator.views,
        "size": generator.size,
        "width": generator.width,
    }
    with atomic_path(path) as staging_path:
        staging_path.write_bytes(safetensors.torch.save(cpu_tensors, {_METADATA_KEY: json.dumps(metadata)}))


def read_weights(path: Path) -> tuple[Generator, dict[str, Tensor], dict[str, float] | None]:
    """Return the generator in `path`, all of the file's tensors, and its serialised training settings, if any."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = json.loads((file.metadata() or {})[_METADATA_KEY])
        if metadata["version"] != _FORMAT_VERSION:
            raise InputError(f"{path}: expected weights format version {_FORMAT_VERSION}, got {metadata['version']}")
        if not set(metadata["views"]) <= set(VIEW_DIRECTIONS):
            raise InputError(f"{path}: expected views among {', '.join(VIEW_DIRECTIONS)}, got {metadata['views']}")
        tensors = safetensors.torch.load_file(path)
        # On the meta device, the declared sizes allocate no memory before they are checked against the tensors.
        with torch.device("meta"):
            generator = Generator(tuple(metadata["views"]), metadata["size"], metadata["width"])
        generator.load_state_dict(select_by_key_prefix("generator", tensors), assign=True)
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, RuntimeError, json.JSONDecodeError) as error:
        raise InputError(f"{path}: is not a weights file written by `sketch train`") from error
    return generator, tensors, metadata.get("training")


def add_key_prefix(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def select_by_key_prefix(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors whose key has `prefix`, with it removed: the inverse of `add_key_prefix`."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
