"""The generator, which predicts 12 maps from line images, and its conditional discriminator.

Submodule attribute names and positions within containers are the `state_dict` keys of stored weights and checkpoints.
Renaming or reordering a submodule makes existing files unreadable.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

# One decoder branch per output view.
BRANCH_COUNT = 12
# Depth, three normal components and the mask.
MAP_CHANNEL_COUNT = 5
_LATENT_SIZE = 256


def _create_convolution_block(input_channels: int, output_channels: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(input_channels, output_channels, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.LeakyReLU(0.1, inplace=True))


def _append_coordinate_channels(images: Tensor) -> Tensor:
    """Append each pixel's y and x as two channels (CoordConv), because convolutions are translation-equivariant."""
    axis = torch.linspace(-1, 1, images.shape[-1], device=images.device)
    coordinates = torch.stack(torch.meshgrid(axis, axis, indexing="ij")).expand(len(images), -1, -1, -1)
    return torch.cat([images, coordinates], 1).contiguous(memory_format=torch.channels_last)


class Generator(nn.Module):
    """One encoder for the stacked `views`, and a U-Net decoder for each output view.

    `size` is the map size S, and `width` the channel count of a decoder at its finest level. The 12 decoders share no
    weights. They run in parallel, as the groups of grouped convolutions.
    """

    def __init__(self, views: tuple[str, ...], size: int, width: int) -> None:
        super().__init__()
        # Each level halves the resolution, down to 7 pixels or fewer, while the size stays an integer.
        level_count = max(2, (size // 4).bit_length() - 1)
        level_count = min(level_count, (size & -size).bit_length() - 1)
        decoder_channels = [width * min(level + 1, 8) for level in range(level_count)]
        encoder_channels = [2 * channels for channels in decoder_channels]
        self.views = views
        self.size = size
        self.width = width
        self.bottleneck_size = size >> level_count
        self.encoder = nn.ModuleList(
            nn.Sequential(_create_convolution_block(inputs, outputs, 2), _create_convolution_block(outputs, outputs))
            for inputs, outputs in pairwise([4 * len(views) + 2, *encoder_channels])
        )
        # The fully connected bottleneck.
        self.code = nn.Sequential(
            nn.Flatten(),
            nn.Linear(encoder_channels[-1] * self.bottleneck_size**2, _LATENT_SIZE),
            nn.LayerNorm(_LATENT_SIZE),
            nn.SiLU(),
            nn.Linear(_LATENT_SIZE, _LATENT_SIZE),
            nn.SiLU(),
            nn.Linear(_LATENT_SIZE, BRANCH_COUNT * decoder_channels[-1] * self.bottleneck_size**2),
        )
        # Sub-pixel convolutions double the resolution, which is cheaper than upsampling before the convolution.
        self.decoder = nn.ModuleList(
            nn.Conv2d(BRANCH_COUNT * inputs, BRANCH_COUNT * outputs * 4, 3, 1, 1, groups=BRANCH_COUNT, bias=False)
            for inputs, outputs in pairwise(decoder_channels[::-1])
        )
        self.skips = nn.ModuleList(
            nn.Conv2d(inputs, BRANCH_COUNT * outputs, 1)
            for inputs, outputs in zip(encoder_channels[-2::-1], decoder_channels[-2::-1], strict=True)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(BRANCH_COUNT * channels) for channels in decoder_channels[-2::-1])
        self.head = nn.Conv2d(
            BRANCH_COUNT * decoder_channels[0], BRANCH_COUNT * MAP_CHANNEL_COUNT * 4, 3, 1, 1, groups=BRANCH_COUNT
        )

    def forward(self, line_images: Tensor) -> Tensor:
        """Map (N, views, 2 S, 2 S) `line_images` to (N, 12, 5, S, S) depth, unnormalised normal and mask logit."""
        features = [_append_coordinate_channels(functional.pixel_unshuffle(line_images, 2))]
        for layer in self.encoder:
            features.append(layer(features[-1]))
        hidden = self.code(features.pop())
        hidden = hidden.view(len(line_images), self.bottleneck_size, self.bottleneck_size, -1).permute(0, 3, 1, 2)
        for layer, skip, norm in zip(self.decoder, self.skips, self.norms, strict=True):
            upsampled = functional.pixel_shuffle(layer(hidden), 2)
            hidden = functional.relu(norm(upsampled + skip(features.pop())))
        return functional.pixel_shuffle(self.head(hidden), 2).unflatten(1, (BRANCH_COUNT, MAP_CHANNEL_COUNT))


class Discriminator(nn.Module):
    """A PatchGAN discriminator of the map of one output view, conditioned on the line images."""

    def __init__(self, view_count: int, width: int) -> None:
        super().__init__()
        channels = [view_count + MAP_CHANNEL_COUNT + 2, width, 2 * width, 4 * width]
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(channels):
            self.layers.append(nn.Conv2d(inputs, outputs, 4, 2, 1))
            self.layers.append(nn.LeakyReLU(0.2))
        # The output layer, with one channel of logits per branch. Its name is a key in saved checkpoints.
        self.verdicts = nn.Conv2d(channels[-1], BRANCH_COUNT, 3, 1, 1)

    def forward(self, line_images: Tensor, maps: Tensor, branch_indices: Tensor) -> Tensor:
        """Return patch logits for (N, views, 2 S, 2 S) `line_images` and the (N, 5, S, S) maps of `branch_indices`."""
        inputs = torch.cat([functional.avg_pool2d(line_images, 2), maps], 1)
        features = self.layers(_append_coordinate_channels(inputs))
        return self.verdicts(features)[torch.arange(len(branch_indices)), branch_indices]
