"""A team's learned policies in play: one actor for each group of agents."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.agents.networks import Actor
from commzoo.agents.readers import Inputs
from commzoo.agents.talk import Talk, converse
from commzoo.stateful import Stateful

type Array = np.ndarray
type Observations = Mapping[str, Array]


class Decision(NamedTuple):
    """What one actor saw and did in a step, with one row for each of its agents."""

    inputs: Inputs
    memory: Tensor
    fresh: Tensor
    features: Tensor
    outputs: Tensor
    actions: Tensor


class Team(Stateful):
    """A `Policy` on observations of known objects. It samples its actions, as in training."""

    kept: ClassVar[tuple[str, ...]] = ("weights", "memories")

    def __init__(self, actors: Sequence[Actor], seed: int = 0) -> None:
        self.actors, self.weights = list(actors), nn.ModuleList(actors)
        self.generator = torch.Generator()
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        """Forget everything, and draw from `seed` from now on."""
        self.generator.manual_seed(int(seed) % 2**64)
        self.memories = [torch.zeros(0, 0) for _ in self.actors]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"generator": self.generator.get_state()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.generator.set_state(state["generator"])

    def __call__(self, obs: Observations, fresh: Array) -> Array:
        return self.act(obs, fresh)[0]

    @torch.no_grad()
    def act(
        self, obs: Observations, fresh: Array, read: Tensor | None = None
    ) -> tuple[Array, Array, list[Decision]]:
        """The batch's actions, which agents chose anew (bool [worlds, agents]), and each actor's decision.

        `read` stands in for the output of a lone actor's reader.
        """
        shape, decisions = obs["self"].shape[:2], []
        for k, actor in enumerate(self.actors):
            inputs = actor.prepare(obs)
            begun = torch.tensor(actor.rows(np.broadcast_to(fresh[:, None], shape)), device=actor.device)
            memory = self.memories[k].to(actor.device)
            if len(memory) != len(begun):
                memory = memory.new_zeros(len(begun), actor.size - actor.reader.size)
            features = actor.features(actor.read(inputs) if read is None else read, memory, begun)
            self.memories[k], outputs = actor.memory_in(features).clone(), actor(features, inputs)
            drawn = actor.head.sample(outputs, self.generator)
            decisions.append(Decision(inputs, memory, begun, features, outputs, drawn))
        return self._joint([each.actions for each in decisions], shape), np.ones(shape, bool), decisions

    def _joint(self, drawn: Sequence[Tensor], shape: tuple[int, ...]) -> Array:
        """Each group's actions as one array for a batch of `shape`. Unlike groups are padded to [..., k]."""
        actions = [actor.head.to_env(each.cpu()) for actor, each in zip(self.actors, drawn, strict=True)]
        if len(actions) == 1:
            return actions[0].reshape(*shape, *actions[0].shape[1:])
        joint = np.zeros((*shape, max(each.shape[1] for each in drawn)), np.result_type(*actions))
        for actor, each, raw in zip(self.actors, actions, drawn, strict=True):
            joint[:, actor.members, : raw.shape[1]] = each.reshape(shape[0], -1, raw.shape[1])
        return joint[..., 0] if all(each.ndim == 1 for each in actions) else joint


class Mixed:
    """Cross-play: a `Policy` in which agent i plays as it would in team i mod `len(teams)`."""

    def __init__(self, teams: Sequence[Team]) -> None:
        self.teams = teams

    @torch.no_grad()
    def __call__(self, obs: Observations, fresh: Array) -> Array:
        actors = [team.actors[0] for team in self.teams]
        talkers = [actor.reader for actor in actors if isinstance(actor.reader, Talk)]
        reads = converse(talkers, [a.prepare(obs) for a in actors]) if talkers else [None] * len(actors)
        joint, *others = (team.act(obs, fresh, read)[0] for team, read in zip(self.teams, reads, strict=True))
        for k, theirs in enumerate(others, start=1):
            joint[:, k :: len(actors)] = theirs[:, k :: len(actors)]
        return joint
