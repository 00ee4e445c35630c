"""A team's learned policies in play: one actor for each group of agents."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.agents.models.distributions import Distribution
from commzoo.agents.models.networks import Actor, Observed
from commzoo.agents.talk import Talk, pass_messages
from commzoo.stateful import Stateful

type Array = np.ndarray
type Observations = Mapping[str, Array]


class Decision(NamedTuple):
    """What one actor saw and did in a step, with one row for each of its agents."""

    observed: Observed
    features: Tensor
    distribution: Distribution
    actions: Tensor


class Move(NamedTuple):
    """What a team does in a step."""

    actions: Array
    """For the batch's `step`."""
    chose: Array
    """bool [worlds, agents]: who made a new choice, and did not just carry on with an earlier one."""
    decisions: list[Decision]
    """One for each actor."""


class Team(Stateful):
    """A `Policy` on observations of known objects. It samples its actions, as in training."""

    greedy = False
    """Take the likeliest action instead."""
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
        return self.act(obs, fresh).actions

    @torch.no_grad()
    def act(self, obs: Observations, fresh: Array, read: Tensor | None = None) -> Move:
        """`fresh`, bool [worlds], marks new episodes. `read` stands in for a lone reader's output."""
        decisions = []
        for k, actor in enumerate(self.actors):
            observed = actor.observe(obs, fresh, self.memories[k])
            features = actor.features(observed, read=read)
            self.memories[k] = actor.memory_in(features).contiguous()
            distribution = actor(observed, features)
            actions = distribution.mode() if self.greedy else distribution.sample(self.generator)
            decisions.append(Decision(observed, features, distribution, actions))
        shape = obs["self"].shape[:2]
        return Move(self._joint(decisions, shape), np.ones(shape, bool), decisions)

    def _joint(self, decisions: Sequence[Decision], shape: tuple[int, ...]) -> Array:
        """Each group's actions as one array for a batch of `shape`. Unlike groups are padded to [..., k]."""
        actions = [
            actor.head.to_env(each.actions) for actor, each in zip(self.actors, decisions, strict=True)
        ]
        if len(actions) == 1:
            return actions[0].reshape(*shape, *actions[0].shape[1:])
        sizes = [each.actions.shape[1] for each in decisions]
        joint = np.zeros((*shape, max(sizes)), np.result_type(*actions))
        for actor, each, size in zip(self.actors, actions, sizes, strict=True):
            joint[:, actor.members, :size] = each.reshape(shape[0], -1, size)
        return joint[..., 0] if all(each.ndim == 1 for each in actions) else joint


class Mixed:
    """Cross-play: a `Policy` in which agent i plays as it would in team i mod `len(teams)`."""

    def __init__(self, teams: Sequence[Team]) -> None:
        self.teams = teams

    @torch.no_grad()
    def __call__(self, obs: Observations, fresh: Array) -> Array:
        actors = [team.actors[0] for team in self.teams]
        talkers = [actor.reader for actor in actors if isinstance(actor.reader, Talk)]
        reads: Sequence[Tensor | None] = [None] * len(actors)
        if talkers:
            inputs = [actor.observe(obs, fresh, torch.zeros(0)).inputs for actor in actors]
            reads = pass_messages(talkers, inputs)
        moves = (team.act(obs, fresh, read) for team, read in zip(self.teams, reads, strict=True))
        joint, *others = (move.actions for move in moves)
        for k, theirs in enumerate(others, start=1):
            joint[:, k :: len(actors)] = theirs[:, k :: len(actors)]
        return joint
