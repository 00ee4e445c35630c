"""A sequence-to-sequence baseline of two gated recurrent units (Cho and others, 2014)."""

from typing import Any

import torch
from torch import Tensor, nn

from commzoo.comms.codecs.neural import Neural

_CUE = 16  # numbers that tell the decoder which step it is at


class Gru(Neural):
    """One GRU reads the set into its state, and a second unrolls that state.

    It reads sorted sets, which makes it permutation-invariant, unlike the GRU in the PISA paper.
    It reads them backwards, so that what the decoder needs first is what went in last
    (Sutskever, Vinyals and Le, 2014).
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.encoder = nn.GRU(self.width + 1, self.latent, batch_first=True)
        self.decoder = nn.GRU(_CUE, self.latent, batch_first=True)
        self.cues = nn.Parameter(torch.randn(self.capacity, _CUE))
        self.output = nn.Linear(self.latent, self.width)

    def summary(self, slots: Tensor, mask: Tensor) -> Tensor:
        _, last_state = self.encoder(torch.cat([slots, mask[..., None]], 2).flip(1))
        return last_state.squeeze(0)

    def objects(self, summary: Tensor, mask: Tensor) -> Tensor:
        states, _ = self.decoder(self.cues.expand(len(mask), -1, -1), summary[None].contiguous())
        return self.output(states[mask])
