"""A pretrained scheme that is not frozen: fusion runs inside the policy, where reward can shape it."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.agents.models.readers import Inputs, Senses, SetInputs, SetReader
from commzoo.agents.talk import links_in
from commzoo.comms.fusion.knowledge import Knowledge, Messaging
from commzoo.comms.fusion.merge import inboxes
from commzoo.comms.fusion.round import Broadcast, Delivery
from commzoo.comms.scheme import Scheme


class _Sensed(NamedTuple):
    """An observation as it is, beside its `self` in the reader's units."""

    own: Tensor
    raw_own: Tensor
    objects: Tensor
    mask: Tensor
    hears: Tensor


class FineTuned(SetReader):
    """It learns on a copy of `scheme`'s codec. The filter only selects, so no gradient reaches that."""

    talks, compiled = True, False

    def __init__(self, senses: Senses, scheme: Scheme, messaging: Messaging) -> None:
        super().__init__(senses)
        self.knowledge = Knowledge(deepcopy(scheme), messaging, senses.sensor)
        self.codec = self.knowledge.codec.requires_grad_()

    def scheme_weights(self) -> list[nn.Parameter]:
        return list(self.codec.parameters())

    def prepare(self, obs: Mapping[str, np.ndarray]) -> Inputs:
        sensed = (torch.tensor(obs[key]) for key in ("self", "objects", "mask", "hears"))
        return _Sensed(torch.from_numpy(self.senses.own(obs)), *sensed)

    @torch.no_grad()
    def update_normalisers(self, inputs: Any, used: Tensor) -> None:
        super().update_normalisers(self._fused(inputs), used)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.pooled(*self._fused(_Sensed(*inputs)))

    def _fused(self, sensed: _Sensed) -> SetInputs:
        """A `SetReader`'s inputs, after the rounds."""
        hears, knowledge = sensed.hears, self.knowledge
        me, objects, mask = sensed.raw_own.numpy(), sensed.objects.numpy(), sensed.mask.numpy()
        own, _ = knowledge.sensed(objects, mask, np.arange(len(me)) % hears.shape[2])

        def as_played(broadcast: Broadcast) -> list[Delivery]:
            """The channel's losses were drawn when the step was played."""
            senders, receivers = links_in(hears[:, broadcast.turn.round]).numpy()
            return [Delivery(broadcast.messages, inboxes(senders, receivers, len(me)))]

        known = knowledge.round().run(own, as_played, hears.shape[1], self.senses.sensor.centre(me)).known
        observed = {"self": me, "objects": knowledge.objects(known), "mask": known.mask}
        features = torch.from_numpy(self.object_features(observed))
        if known.tracked is not None:
            # Zero in value; it carries the gradient that the frozen change of frame would drop.
            gradient = (known.tracked - known.tracked.detach()) / self.codec.scale
            features = features + nn.functional.pad(gradient, (0, features.shape[2] - gradient.shape[2]))
        return SetInputs(sensed.own, features, torch.from_numpy(known.mask))
