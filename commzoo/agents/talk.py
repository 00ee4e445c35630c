"""Messages learned end to end: gradients from the reward flow back through them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.agents.models.readers import Inputs, Senses, SetReader

type Array = np.ndarray
_HIDDEN_SCALE = 0.3  # so that what an agent has heard does not drown what it senses itself


def links_in(hears: Tensor) -> Tensor:
    """One round's bool [rows, team], for whole teams, as an `edge_index` over the rows."""
    receiver, sender = hears.nonzero(as_tuple=True)
    return torch.stack([sender + receiver - receiver % hears.shape[1], receiver])


class TalkInputs(NamedTuple):
    own: Tensor
    objects: Tensor
    mask: Tensor
    hears: Tensor  # bool [rows, rounds, team]: whose message arrives


class Talk(SetReader):
    """Reads the agent's own set into a hidden state, which rounds of messages then update.

    A message has `message` floats, and all rounds share their weights. Each object is also given in the
    world's frame, as a frozen scheme sends it, so that a sender need not learn to undo its own. A subclass
    says how an agent gathers what it hears.
    """

    talks, compiled = True, False
    scheme_rate = 1e-3
    shuffled = False
    """Whether agents get the messages of another world, as a control."""

    def __init__(self, senses: Senses, message: int, hidden: int) -> None:
        super().__init__(senses, further_columns=senses.codec.width)
        self.embed, self.speak = nn.Linear(self.size, hidden), nn.Linear(hidden, message)
        self.listen = nn.Linear(hidden + message, hidden)
        self.size += hidden
        for layer in self.embed, self.speak, self.listen:  # torch's default fades a message in each round
            nn.init.orthogonal_(layer.weight, 2**0.5)
            nn.init.zeros_(layer.bias)

    @abstractmethod
    def gather(self, hidden_states: Tensor, messages: Tensor, edge_index: Tensor, /) -> Tensor:
        """[rows, message]: what each agent, with `hidden_states` [rows, hidden], makes of what it hears."""

    def scheme_weights(self) -> list[nn.Parameter]:
        sensing = set(self.object_mlp.parameters())
        return [each for each in self.parameters() if each not in sensing]

    def object_features(self, obs: Mapping[str, Array]) -> Array:
        codec, own, present = self.senses.codec, super().object_features(obs), obs["mask"].nonzero()
        features = np.zeros((*own.shape[:2], self.columns), np.float32)
        placed = (obs["objects"][present] - codec.shift.numpy()) / codec.scale.numpy()
        features[present] = np.concatenate([own[present], placed], axis=1)
        return features

    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        own, objects, mask = super().prepare(obs)
        return TalkInputs(own, objects, mask, torch.tensor(obs["hears"]))

    def forward(self, *inputs: Tensor) -> Tensor:
        (read,) = pass_messages([self], [inputs])
        return read

    def updated(self, hidden_states: Tensor, messages: Tensor, edge_index: Tensor) -> Tensor:
        heard = self.gather(hidden_states, messages, edge_index)
        return _layer_norm(hidden_states + self.listen(torch.cat([hidden_states, heard], dim=1)).relu_())


def joined_features(pooled: Tensor, hidden_states: Tensor) -> Tensor:
    return torch.cat([pooled, _HIDDEN_SCALE * hidden_states], dim=1)


def _layer_norm(hidden_states: Tensor) -> Tensor:
    return nn.functional.layer_norm(hidden_states, hidden_states.shape[1:])


def pass_messages(readers: Sequence[Talk], inputs: Sequence[Inputs]) -> list[Tensor]:
    """Each reader's output for all rows, where agent i sends the messages of reader i mod `len(readers)`."""
    named = [TalkInputs(*each) for each in inputs]
    pooled = [
        reader.pooled(each.own, each.objects, each.mask) for reader, each in zip(readers, named, strict=True)
    ]
    states = [_layer_norm(reader.embed(each).relu_()) for reader, each in zip(readers, pooled, strict=True)]
    for hears in named[0].hears.unbind(1):
        rows, team = hears.shape
        messages, *others = (reader.speak(each) for reader, each in zip(readers, states, strict=True))
        for k, theirs in enumerate(others, start=1):
            speaks = torch.arange(rows, device=hears.device) % team % len(readers) == k
            messages = torch.where(speaks[:, None], theirs, messages)
        if readers[0].shuffled:
            messages = messages.roll(-team, 0)
        links = links_in(hears)
        states = [reader.updated(each, messages, links) for reader, each in zip(readers, states, strict=True)]
    return [joined_features(own, each) for own, each in zip(pooled, states, strict=True)]
