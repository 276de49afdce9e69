"""Adversarial training of the network, with checkpoints."""

import math
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ....errors import Cancelled, InputError
from ....progress import ProgressCallback, Status, ignore_progress
from ..dataset import TrainingSamples
from ..presets import TRAINING_PRESETS, TrainingSettings
from .layers import BRANCH_COUNT, Discriminator, Generator
from .weights import (
    add_key_prefix,
    read_weights,
    select_by_key_prefix,
    select_device,
    serialise_training_settings,
    write_weights,
)

_DEPTH_LOSS_WEIGHT = 4.0
_NORMAL_LOSS_WEIGHT = 0.5
_MASK_LOSS_WEIGHT = 3.0
_ADVERSARIAL_LOSS_WEIGHT = 0.003
_CHECKPOINT_INTERVAL_SECONDS = 60


def get_checkpoint_path(weights_path: Path) -> Path:
    """Return the path of the checkpoint of the run that writes `weights_path`."""
    return weights_path.with_suffix(".checkpoint.safetensors")


def compute_map_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the weighted sum of foreground L1 depth loss, foreground cosine normal loss and mask cross-entropy.

    `predicted` and `target` are (..., 5, S, S).
    """
    foreground_mask = target[..., 4, :, :] > 0.5
    geometry, mask_logits = predicted.split([4, 1], dim=-3)
    predicted_pixels = geometry.movedim(-3, -1)[foreground_mask]
    target_pixels = target.movedim(-3, -1)[foreground_mask]
    depth_loss = functional.l1_loss(predicted_pixels[:, 0], target_pixels[:, 0])
    normal_loss = (1 - functional.cosine_similarity(predicted_pixels[:, 1:], target_pixels[:, 1:4])).mean()
    mask_loss = functional.binary_cross_entropy_with_logits(mask_logits.squeeze(-3), foreground_mask.float())
    return _DEPTH_LOSS_WEIGHT * depth_loss + _NORMAL_LOSS_WEIGHT * normal_loss + _MASK_LOSS_WEIGHT * mask_loss


class _Trainer:
    """The state of a training run: both networks, their optimisers, and the loss of each completed step."""

    def __init__(self, samples: TrainingSamples, settings: TrainingSettings) -> None:
        self.samples = samples
        self.settings = settings
        self.device = select_device()
        self.losses: list[float] = []
        with torch.random.fork_rng([]):
            torch.manual_seed(settings.seed)
            self.generator = Generator(samples.views, samples.maps.shape[-1], settings.width)
            self.discriminator = Discriminator(len(samples.views), settings.width)
        for network in (self.generator, self.discriminator):
            network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.generator_optimiser = _create_optimiser(self.generator, momentum=0.9)
        self.discriminator_optimiser = _create_optimiser(self.discriminator, momentum=0.5)

    def run_step(self) -> None:
        """Update the generator and then the discriminator on one batch."""
        step_index = len(self.losses)
        line_images, target_maps = self._load_batch(step_index)
        # The discriminator sees one output view per sample, in rotation.
        batch_indices = torch.arange(self.settings.batch_size, device=self.device)
        branch_indices = (batch_indices + step_index * self.settings.batch_size) % BRANCH_COUNT
        # Linear warm-up, a plateau, and linear decay.
        completed_fraction = (step_index + 1) / self.settings.step_count
        schedule_factor = min(completed_fraction / 0.03, 1, (1.01 - completed_fraction) / 0.7)
        learning_rate = self.settings.learning_rate * schedule_factor

        predicted_maps = self.generator(line_images)
        map_loss = compute_map_loss(predicted_maps, target_maps)
        depth, normals, mask_logits = predicted_maps[batch_indices, branch_indices].split([1, 3, 1], dim=1)
        fake_maps = torch.cat([depth, functional.normalize(normals), torch.ones_like(depth)], 1) * mask_logits.sigmoid()
        adversarial_loss = functional.softplus(-self.discriminator(line_images, fake_maps, branch_indices)).mean()
        generator_loss = map_loss + _ADVERSARIAL_LOSS_WEIGHT * adversarial_loss
        _step_optimiser(self.generator_optimiser, generator_loss, learning_rate)

        real_logits = self.discriminator(line_images, target_maps[batch_indices, branch_indices], branch_indices)
        fake_logits = self.discriminator(line_images, fake_maps.detach(), branch_indices)
        discriminator_loss = (functional.softplus(-real_logits) + functional.softplus(fake_logits)).mean()
        _step_optimiser(self.discriminator_optimiser, discriminator_loss, learning_rate / 10)
        self.losses.append(map_loss.item())

    def _load_batch(self, step_index: int) -> tuple[Tensor, Tensor]:
        """Return line images and target maps. They depend only on `step_index`, so a resumed run is reproducible."""
        sample_count = len(self.samples.maps)
        epoch, start = divmod(step_index * self.settings.batch_size, sample_count)
        permutation = np.random.default_rng([self.settings.seed, epoch]).permutation(sample_count)
        sample_indices = permutation.take(range(start, start + self.settings.batch_size), mode="wrap")
        line_images = torch.from_numpy(self.samples.line_images[sample_indices]).to(self.device) / 255
        target_maps = torch.from_numpy(self.samples.maps[sample_indices]).to(self.device) / 127
        return line_images, target_maps

    def _get_optimisers(self) -> dict[str, torch.optim.Optimizer]:
        """Return the optimisers by their key prefix in a checkpoint."""
        return {"optimiser0": self.generator_optimiser, "optimiser1": self.discriminator_optimiser}

    def save_checkpoint(self, path: Path) -> None:
        tensors = add_key_prefix("discriminator", self.discriminator.state_dict())
        tensors["losses"] = torch.tensor(self.losses)
        for prefix, optimiser in self._get_optimisers().items():
            for parameter_index, state in optimiser.state_dict()["state"].items():
                tensors |= add_key_prefix(f"{prefix}.{parameter_index}", state)
        write_weights(path, self.generator, self.settings, tensors)

    def load_checkpoint(self, path: Path) -> None:
        stored_generator, tensors, stored_settings = read_weights(path)
        expected = (serialise_training_settings(self.settings), self.generator.views, self.generator.size)
        actual = (stored_settings, stored_generator.views, stored_generator.size)
        if actual != expected:
            raise InputError(f"{path}: expected the settings, views and map size {expected}, got {actual}")
        if "losses" not in tensors:
            raise InputError(f"{path}: is a weights file without training state, not a checkpoint")
        self.generator.load_state_dict(stored_generator.state_dict())
        self.discriminator.load_state_dict(select_by_key_prefix("discriminator", tensors))
        self.losses = tensors["losses"].tolist()
        for prefix, optimiser in self._get_optimisers().items():
            for parameter_index, parameter in enumerate(optimiser.param_groups[0]["params"]):
                # Fused AdamW requires the moment estimates to have the memory format of their parameter.
                optimiser.state[parameter] = {
                    name: torch.empty_like(parameter).copy_(value) if value.ndim else value.to(self.device)
                    for name, value in select_by_key_prefix(f"{prefix}.{parameter_index}", tensors).items()
                }


def _create_optimiser(network: nn.Module, momentum: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(network.parameters(), betas=(momentum, 0.99), weight_decay=0.05, fused=True)


def _step_optimiser(optimiser: torch.optim.Optimizer, loss: Tensor, learning_rate: float) -> None:
    optimiser.param_groups[0]["lr"] = learning_rate
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()


def train_network(
    samples: TrainingSamples,
    weights_path: Path,
    settings: TrainingSettings = TRAINING_PRESETS["small"],
    *,
    resume: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> list[float]:
    """Train a generator, write it to `weights_path`, and return the map loss of each step.

    A checkpoint is written to `get_checkpoint_path(weights_path)` every minute and on cancellation, and is deleted on
    completion. With `resume`, training continues from it.
    """
    trainer = _Trainer(samples, settings)
    checkpoint_path = get_checkpoint_path(weights_path)
    if resume:
        trainer.load_checkpoint(checkpoint_path)
    elif checkpoint_path.exists():
        raise InputError(f"{checkpoint_path}: is the checkpoint of an unfinished run; use --resume, or delete it")
    last_checkpoint_time = -math.inf
    while len(trainer.losses) < settings.step_count:
        trainer.run_step()
        if time.monotonic() - last_checkpoint_time > _CHECKPOINT_INTERVAL_SECONDS:
            trainer.save_checkpoint(checkpoint_path)
            last_checkpoint_time = time.monotonic()
        try:
            progress(Status(len(trainer.losses) / settings.step_count, f"loss {np.mean(trainer.losses[-100:]):.3f}"))
        except Cancelled:
            trainer.save_checkpoint(checkpoint_path)
            raise
    write_weights(weights_path, trainer.generator, settings, {})
    checkpoint_path.unlink(missing_ok=True)
    return trainer.losses
