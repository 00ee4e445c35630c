"""A pretrained scheme that is not frozen: fusion runs inside the policy, where reward can shape it."""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.agents.readers import Inputs, Senses, SetReader
from commzoo.agents.talk import links_in
from commzoo.comms.knowledge import Knowledge, Messaging
from commzoo.comms.merge import inboxes
from commzoo.comms.message import receive, send
from commzoo.comms.scheme import Scheme


class FineTuned(SetReader):
    """It learns on a copy of `scheme`'s codec. The filter only selects, so no gradient reaches that."""

    talks = True

    def __init__(self, senses: Senses, scheme: Scheme, messaging: Messaging) -> None:
        super().__init__(senses)
        self.knowledge = Knowledge(deepcopy(scheme), messaging, senses.sensor)
        self.codec = self.knowledge.codec.requires_grad_()

    def scheme_weights(self) -> list[nn.Parameter]:
        return list(self.codec.parameters())

    def prepare(self, obs: Mapping[str, np.ndarray]) -> Inputs:
        sensed = (torch.tensor(obs[key]) for key in ("self", "objects", "mask", "hears"))
        return torch.from_numpy(self.senses.own(obs)), *sensed

    @torch.no_grad()
    def observe(self, inputs: Inputs, used: Tensor) -> None:
        super().observe(self._fused(inputs), used)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.pooled(*self._fused(inputs))

    def _fused(self, inputs: Inputs) -> Inputs:
        """A `SetReader`'s inputs, after the rounds."""
        own, hears, knowledge = inputs[0], inputs[4], self.knowledge
        me, objects, mask = (each.numpy() for each in inputs[1:4])
        held, _ = knowledge.sensed(objects, mask, np.arange(len(me)) % hears.shape[2])
        centre = self.senses.sensor.centre(me)
        for hop in range(hears.shape[1]):
            heard = receive(self.codec, knowledge.wire.carried(send(self.codec, held), hop))
            held = knowledge.add(held, heard, inboxes(*links_in(hears[:, hop]).numpy(), len(me)), centre).sets
        known = held.objects.detach()
        restored = knowledge.units.restored(known.numpy(), held.mask)
        elements = torch.from_numpy(self.elements({"self": me, "objects": restored, "mask": held.mask}))
        # Zero in value; it carries the gradient that the frozen change of frame would drop.
        elements = elements + nn.functional.pad((held.objects - known) / self.codec.scale, (0, 2))
        return (own, elements, torch.from_numpy(held.mask))
