"""Training as a sequence of updates, which can be stopped after any of them and taken up again."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from commzoo import ranks
from commzoo.agents.networks import Actor, Critic
from commzoo.agents.ppo import PPO, update
from commzoo.agents.rollout import Rollouts
from commzoo.agents.team import Team
from commzoo.envs.worlds import Worlds
from commzoo.seeding import seeded
from commzoo.stateful import Stateful


class _Adam(torch.optim.AdamW):
    """Its state is the moments alone, in a list: the rates follow from the steps done."""

    def __init__(self, actor: Actor, critic: Critic, ppo: PPO) -> None:
        slow, decayed = actor.reader.scheme_weights(), actor.reader.decayed()
        apart = {*slow, *decayed}
        rest = [p for p in (*actor.parameters(), *critic.parameters()) if p not in apart]
        groups = [
            {"params": rest, "peak": ppo.learning_rate},
            {
                "params": slow,
                "peak": ppo.learning_rate if ppo.scheme_rate is None else ppo.scheme_rate,
            },
            {"params": decayed, "peak": ppo.learning_rate, "weight_decay": ppo.decay},
        ]
        super().__init__([group for group in groups if group["params"]], eps=1e-5, weight_decay=0, fused=True)

    def state_dict(self) -> dict[str, Any]:
        return {"moments": [moments for _, moments in sorted(super().state_dict()["state"].items())]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(super().state_dict() | {"state": dict(enumerate(state["moments"]))})


class Stage(Stateful):
    """PPO for one `team` in `worlds`, for `steps` agent-steps over all ranks, rounded up to whole updates.

    A `central` critic sees the worlds' state. `prefix` goes before the name of each metric.
    """

    kept = ("done", "team", "critics", "optimisers")

    def __init__(
        self,
        team: Team,
        worlds: Worlds,
        ppo: PPO,
        steps: int,
        seed: int,
        central: bool = False,
        prefix: str = "",
    ) -> None:
        self.team, self.ppo, self.steps, self.seed, self.prefix, self.done = team, ppo, steps, seed, prefix, 0
        self.per_update = ppo.rollout * worlds.n_worlds * worlds.n_agents * ranks.rank_count()
        self.total = -(-steps // self.per_update) * self.per_update
        with seeded(self._seed(purpose=0, rank=0)):
            critics = [Critic(a.size, ppo.hidden, worlds.state_space.shape[0] * central) for a in team.actors]
        self.critics = nn.ModuleList(critics).to(team.actors[0].device)
        self.optimisers = [_Adam(*pair, ppo) for pair in zip(team.actors, critics, strict=True)]
        team.reseed(self._seed(purpose=1, rank=ranks.rank()))
        self.rollouts = Rollouts(worlds, team, critics, self._seed(purpose=2, rank=ranks.rank()))

    @property
    def finished(self) -> bool:
        return self.done >= self.steps

    def update(self) -> dict[str, float]:
        ppo, actors, left = self.ppo, self.team.actors, 1 - self.done / self.steps
        if not self.done:
            self.rollouts.prime()
        groups, states, metrics = self.rollouts.collect(ppo.rollout, ppo.discount, ppo.trace)
        for actor, critic, optimiser, samples in zip(
            actors, self.rollouts.critics, self.optimisers, groups, strict=True
        ):
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * left
            for name, value in update(
                actor, critic, optimiser, samples, states, ppo, self.team.generator
            ).items():
                metrics[name] = metrics.get(name, 0) + value / len(actors)
        self.done += self.per_update
        return {self.prefix + name: value for name, value in metrics.items()}

    def state_dict(self) -> dict[str, Any]:
        playing = self.rollouts.worlds.resumable and not self.finished
        return super().state_dict() | {"rollouts": self.rollouts.state_dict() if playing else None}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        if state["rollouts"] is None:
            self.rollouts.restart(self._seed(purpose=2, rank=ranks.rank()))
        else:
            self.rollouts.load_state_dict(state["rollouts"])

    def _seed(self, purpose: int, rank: int) -> int:
        """Below 2^32, where no evaluation's lies."""
        entropy = (self.seed, purpose, rank, self.done, len(self.prefix))
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])


class Trainer:
    """Stages, one after another. The last one trains the team that is kept."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages, self.team = stages, stages[-1].team
        self.total = sum(stage.total for stage in stages)
        """The agent-steps that will have been played at the end."""
        self.resumable = stages[-1].rollouts.worlds.resumable
        """Whether `restore` carries on the very episodes that were under way. If not, new ones start."""

    @property
    def finished(self) -> bool:
        return self.stages[-1].finished

    def update(self) -> dict[str, float]:
        """One rollout and its epochs. Returns its metrics, with the agent-steps of all stages so far."""
        metrics = next(stage for stage in self.stages if not stage.finished).update()
        return {"steps": sum(stage.done for stage in self.stages), **metrics}

    def state(self) -> dict[str, Any]:
        return {"stages": [stage.state_dict() for stage in self.stages]}

    def restore(self, state: Mapping[str, Any]) -> None:
        for stage, saved in zip(self.stages, state["stages"], strict=True):
            stage.load_state_dict(saved)
