"""A set decoder as the last layer of another model."""

import torch
from torch import Tensor, nn

from commzoo.comms.codecs import Codec
from commzoo.comms.codecs.base import checked_codec
from commzoo.comms.codecs.matching import aligned, matched
from commzoo.errors import UsageError


class SetHead(nn.Module):
    """Features [..., inputs] -> a set of any size up to the codec's capacity.

    One linear layer predicts the codec's signal, and another the count. Rounding has no gradient, so `loss`
    trains the count as a class and decodes with the true one. The codec may be frozen or train with the rest.
    """

    def __init__(self, inputs: int, codec: Codec) -> None:
        super().__init__()
        self.codec = checked_codec(codec)
        # Not the latent itself: linear PISA reads one of its numbers at a gain of over a thousand.
        self.signal = nn.Linear(inputs, codec.latent)
        self.count_logits = nn.Linear(inputs, codec.capacity + 1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Objects [..., capacity, width], differentiable and zero where absent, and their mask."""
        rows = self._rows(features)
        count = self.count_logits(rows).argmax(1)
        return self.codec.restored(self._slots(rows, count), count, features.shape[:-1])

    def loss(self, features: Tensor, x: Tensor, mask: Tensor | None = None, match: bool = False) -> Tensor:
        """The standardised squared error against the true sets `x`, plus the cross-entropy of their counts.

        Output i is compared with the object of rank i, which needs no matching. `match` uses the best
        matching instead, which suits targets whose ranks are hard to predict.
        """
        codec, rows, x = self.codec, self._rows(features), self.codec.local(x)
        if x.shape[:-2] != features.shape[:-1]:
            raise UsageError(f"give one set for each row of features, not {list(x.shape[:-2])} sets")
        slots, count, _ = codec.arrange(x, mask)
        decoded, slots = codec.standardise(self._slots(rows, count), count), codec.standardise(slots, count)
        decoded = matched(decoded, slots, count) if match else aligned(codec, decoded, slots, count)
        miscount = torch.nn.functional.cross_entropy(self.count_logits(rows), count, reduction="sum")
        return codec.squared_error(decoded, slots, count) + miscount / max(len(rows), 1)

    def _slots(self, rows: Tensor, count: Tensor) -> Tensor:
        return self.codec.unpack(self.codec.from_signal(self.signal(rows), count), count).slots

    def _rows(self, features: Tensor) -> Tensor:
        inputs = self.signal.in_features
        if features.shape[-1:] != (inputs,):
            raise UsageError(f"features must have shape [..., {inputs}], not {list(features.shape)}")
        return features.reshape(-1, inputs)
