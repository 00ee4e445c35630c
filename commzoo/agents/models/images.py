"""The reader for envs in which each agent observes an image."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from commzoo.agents.models.readers import Inputs, Senses, SetReader
from commzoo.agents.normaliser import Normaliser
from commzoo.errors import UsageError

type Array = np.ndarray
FEATURES = 64  # numbers that are read from an image
SMALL_SIDE = 16  # up to this, a pixel is a cell of a grid, and none may be skipped
_SAMPLED_IMAGES = 256


class ImageInputs(NamedTuple):
    own: Tensor
    objects: Tensor
    mask: Tensor
    images: Tensor  # [rows, height, width, channels], in the env's own uint8 or as float32


def _convolutions(height: int, width: int, channels: int) -> nn.Sequential:
    """A large image gets the two layers of Mnih and others (2013), and a small one a single 3 x 3 layer.

    The layer norm at the end lets these weights learn at the rate of the rest (Yarats and others, 2021).
    """
    plan = [(16, 3, 1)] if max(height, width) <= SMALL_SIDE else [(16, 8, 4), (32, 4, 2)]
    layers: list[nn.Module] = []
    for outputs, side, stride in plan:
        kernel = min(side, height), min(side, width)
        padding = [-(-((k - n) % stride) // 2) for n, k in zip((height, width), kernel, strict=True)]
        layers += [nn.Conv2d(channels, outputs, kernel, stride, (padding[0], padding[1])), nn.ReLU()]
        height = (height + 2 * padding[0] - kernel[0]) // stride + 1
        width = (width + 2 * padding[1] - kernel[1]) // stride + 1
        channels = outputs
    summary = nn.Linear(height * width * channels, FEATURES)
    return nn.Sequential(*layers, nn.Flatten(), summary, nn.LayerNorm(FEATURES), nn.Tanh())


class ImageReader(SetReader):
    """A convolutional network on the agent's own image, beside the `set` reader on all that it knows."""

    def __init__(self, senses: Senses) -> None:
        if (image := senses.sensor.image) is None:
            raise UsageError("the `image` reader needs an env whose observations are images")
        own, start = senses.own_space, senses.own_space.shape[0] - image.low.size
        super().__init__(
            senses._replace(own_space=spaces.Box(own.low[:start], own.high[:start], dtype=np.float64))
        )
        self.image_space, self.image_start = image, start
        self.pixel_normaliser, self.convolutions = Normaliser(image.shape[2]), _convolutions(*image.shape)
        self.size += FEATURES

    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        space, start = self.image_space, self.image_start
        own, objects, mask = super().prepare({**obs, "self": np.ascontiguousarray(obs["self"][:, :start])})
        images = obs["self"][:, start:].astype(space.dtype).reshape(-1, *space.shape)
        return ImageInputs(own, objects, mask, torch.from_numpy(images))

    def update_normalisers(self, inputs: Any, used: Tensor) -> None:
        super().update_normalisers(inputs, used)
        rows = used.nonzero()[:, 0]
        self.pixel_normaliser.observe(inputs.images[rows[:: len(rows) // _SAMPLED_IMAGES | 1]].flatten(0, 2))

    def forward(self, *inputs: Tensor) -> Tensor:
        *sets, images = inputs
        seen = self.convolutions(self.pixel_normaliser(images).permute(0, 3, 1, 2))
        return torch.cat([self.pooled(*sets), seen], dim=1)
