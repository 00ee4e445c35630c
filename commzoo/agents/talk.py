"""Messages learned end to end: gradients from the reward flow back through them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.agents.readers import Inputs, Senses, SetReader

type Array = np.ndarray
_VOICE = 0.3  # the thoughts' spread, so that they do not drown what the agent senses itself


def links_in(hears: Tensor) -> Tensor:
    """One round's bool [rows, team], for whole teams, as an `edge_index` over the rows."""
    receiver, sender = hears.nonzero(as_tuple=True)
    return torch.stack([sender + receiver - receiver % hears.shape[1], receiver])


class Talk(SetReader):
    """Reads the agent's own set, then passes messages of `message` floats. All rounds share their weights.

    Each object is also given in the world's frame, as a frozen scheme sends it, so that a sender need not
    learn to undo its own. A subclass says how an agent gathers what it hears.
    """

    talks = True
    shuffled = False
    """As in `Network`."""

    def __init__(self, senses: Senses, message: int, hidden: int) -> None:
        super().__init__(senses, further_columns=senses.codec.width)
        self.think, self.speak = nn.Linear(self.size, hidden), nn.Linear(hidden, message)
        self.listen = nn.Linear(hidden + message, hidden)
        self.size += hidden
        for layer in self.think, self.speak, self.listen:  # torch's default fades a message at each hop
            nn.init.orthogonal_(layer.weight, 2**0.5)
            nn.init.zeros_(layer.bias)

    @abstractmethod
    def gather(self, thoughts: Tensor, messages: Tensor, edge_index: Tensor) -> Tensor:
        """[rows, message]: what each agent, with `thoughts` [rows, hidden], makes of what it hears."""

    def scheme_weights(self) -> list[nn.Parameter]:
        sensing = set(self.element.parameters())
        return [each for each in self.parameters() if each not in sensing]

    def elements(self, obs: Mapping[str, Array]) -> Array:
        codec = self.senses.codec
        placed = (obs["objects"] - codec.shift.numpy()) / codec.scale.numpy()
        return np.concatenate([super().elements(obs), placed], axis=2)

    def prepare(self, obs: Mapping[str, Array]) -> Inputs:
        return *super().prepare(obs), torch.tensor(obs["hears"])

    def forward(self, *inputs: Tensor) -> Tensor:
        return converse([self], [inputs])[0]


def _normed(thoughts: Tensor) -> Tensor:
    return nn.functional.layer_norm(thoughts, thoughts.shape[1:])


def converse(readers: Sequence[Talk], inputs: Sequence[Inputs]) -> list[Tensor]:
    """Each reader's output for all rows, where agent i sends the messages of reader i mod `len(readers)`."""
    pooled = [reader.pooled(*each[:3]) for reader, each in zip(readers, inputs, strict=True)]
    thoughts = [_normed(reader.think(each).relu()) for reader, each in zip(readers, pooled, strict=True)]
    hears = inputs[0][3]
    rows, rounds, team = hears.shape
    for hop in range(rounds):
        messages, *others = (reader.speak(each) for reader, each in zip(readers, thoughts, strict=True))
        for k, theirs in enumerate(others, start=1):
            speaks = torch.arange(rows, device=hears.device) % team % len(readers) == k
            messages = torch.where(speaks[:, None], theirs, messages)
        if readers[0].shuffled:
            messages = messages.roll(-team, 0)
        links = links_in(hears[:, hop])
        thoughts = [
            _normed(each + reader.listen(torch.cat([each, reader.gather(each, messages, links)], 1)).relu())
            for reader, each in zip(readers, thoughts, strict=True)
        ]
    return [torch.cat([own, _VOICE * each], dim=1) for own, each in zip(pooled, thoughts, strict=True)]
