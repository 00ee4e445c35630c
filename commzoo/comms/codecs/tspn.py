"""The Transformer Set Prediction Network (Kosiorek, Kim and Rezende, 2020)."""

from typing import Any

import torch
from torch import Tensor, nn

from commzoo.comms.codecs.fspool import SortPooled

_SEED_WIDTH, _HEADS, _LAYERS = 16, 4, 2


class Tspn(SortPooled):
    """X = Transformer({seed_i || z}), with n seeds drawn from a learned normal distribution.

    Training draws new seeds each time. In `eval` mode one saved draw serves, so a frozen codec is a function.
    """

    draw: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        size = _HEADS * max(self.hidden // (2 * _HEADS), 1)
        self.seed_mean = nn.Parameter(torch.zeros(_SEED_WIDTH))
        self.seed_spread = nn.Parameter(torch.ones(_SEED_WIDTH))
        self.register_buffer("draw", torch.randn(self.capacity, _SEED_WIDTH))
        # One linear map of the concatenation, split so that z passes through it once a set.
        self.from_seed, self.from_latent = nn.Linear(_SEED_WIDTH, size), nn.Linear(self.latent, size)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(size, _HEADS, self.hidden, 0.0, batch_first=True, norm_first=True)
            for _ in range(_LAYERS)
        )
        self.output = nn.Linear(size, self.width)

    def objects(self, summary: Tensor, mask: Tensor) -> Tensor:
        if not len(mask):  # torch's attention cannot take an empty batch
            return summary.new_zeros(0, self.width)
        draw = self.draw.expand(len(mask), -1, -1)
        seeds = self.seed_mean + self.seed_spread * (torch.randn_like(draw) if self.training else draw)
        x = self.from_seed(seeds) + self.from_latent(summary)[:, None]
        ignored = ~mask
        ignored[:, 0] = False  # attention over nothing is NaN
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=ignored)
        return self.output(x[mask])
