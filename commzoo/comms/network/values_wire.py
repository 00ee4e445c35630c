"""What the coders share that send each object's own values, and not the codec's latent."""

import numpy as np
import torch
from torch import Tensor

from commzoo.comms.network.coder import Messages
from commzoo.comms.network.wire import Wire
from commzoo.comms.scheme import Scheme

type Array = np.ndarray


class ValuesWire(Wire):
    """A message's numbers are its objects as they arrive. Errors are measured in `unit` [width]."""

    def __init__(
        self, scheme: Scheme, settings: object, unit: Array, note_bits: int, link_checks: bool = False
    ) -> None:
        super().__init__(scheme, settings, note_bits, link_checks=link_checks)
        self.unit, self.numbers, self.measures = unit, self.codec.capacity * self.codec.width, True

    def objects(self, messages: Messages) -> Tensor:
        return messages.z.view(-1, self.codec.capacity, self.codec.width)

    def of_latents(self, messages: Messages) -> Messages:
        return messages._replace(z=super().objects(messages).flatten(1))

    def noisy_copies(self, messages: Messages, rows: Array, noise: Array) -> Messages:
        z = messages.z[rows] + torch.from_numpy(noise) * self.codec.scale.repeat(self.codec.capacity)
        return Messages(z.float(), messages.sizes[rows], messages.tags[rows])
