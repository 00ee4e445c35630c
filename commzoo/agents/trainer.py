"""Training as a sequence of updates, which can be stopped after any of them and taken up again."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from enum import IntEnum
from typing import Any

import numpy as np
import torch

from commzoo import memory, ranks
from commzoo.agents.algorithms import Algorithm, AlgorithmOptions
from commzoo.agents.algorithms.collector import Collector
from commzoo.agents.team import Team
from commzoo.comms.kernels.cores import one_torch_thread
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError
from commzoo.seeding import seeded
from commzoo.stateful import Stateful

_BYTES_A_SAMPLE = 4096  # about what an update takes and gives back


class _Draws(IntEnum):
    """What a seed is for."""

    WEIGHTS, ACTIONS, WORLDS, UPDATE = range(4)


class Stage(Stateful):
    """One `algorithm` trains one `team` in `worlds`, for `steps` agent-steps over all ranks.

    That is rounded up to whole updates. `prefix` goes before the name of each metric.
    """

    kept = ("done", "team", "algorithm")

    def __init__(
        self,
        team: Team,
        worlds: Worlds,
        algorithm: type[Algorithm],
        options: AlgorithmOptions,
        steps: int,
        seed: int,
        prefix: str = "",
    ) -> None:
        self.team, self.steps, self.seed, self.prefix, self.done = team, steps, seed, prefix, 0
        self.rollout = options.rollout
        self.per_update = self.rollout * worlds.n_worlds * worlds.n_agents * ranks.rank_count()
        self.total = -(-steps // self.per_update) * self.per_update
        state_size = worlds.state_space.shape[0] if algorithm.central else 0
        if inspect.isabstract(algorithm):
            raise UsageError(f"{algorithm.__name__} must define `update`")
        with seeded(self._seed(_Draws.WEIGHTS)):
            self.algorithm = algorithm(team, options, state_size)
        memory.expect_blocks(self.per_update * _BYTES_A_SAMPLE)
        team.reseed(self._seed(_Draws.ACTIONS))
        self.collector = Collector(worlds, team, self._seed(_Draws.WORLDS), algorithm.central)

    @property
    def finished(self) -> bool:
        return self.done >= self.steps

    def update(self) -> dict[str, float]:
        compiled = self.algorithm.compiled and all(actor.compiled for actor in self.team.actors)
        with one_torch_thread(for_kernels=True) if compiled else nullcontext():
            return self._update()

    def _update(self) -> dict[str, float]:
        if not self.done:
            self._fit_normalisers_to_first_observations()
        experiences, metrics = self.collector.collect(self.rollout)
        with seeded(self._seed(_Draws.UPDATE)):
            learned = self.algorithm.update(experiences, remaining=1 - self.done / self.steps)
        # Only now, so that the algorithm meets the very policy that acted.
        for actor, experience in zip(self.team.actors, experiences, strict=True):
            used = experience.chose.new_zeros(len(experience.features))
            used[: experience.chose.numel()] = experience.chose.flatten()
            actor.reader.update_normalisers(experience.observed.inputs, used)
            if (mask := experience.observed.action_mask) is not None:
                actor.head.met_masks |= ~mask[used].all()
        if not self.done:
            self._require_ranks_to_agree()
        self.done += self.per_update
        return {self.prefix + name: float(value) for name, value in (metrics | learned).items()}

    def _fit_normalisers_to_first_observations(self) -> None:
        """So that no network ever meets raw units."""
        for actor in self.team.actors:
            observed = actor.observe(self.collector.obs, self.collector.fresh, torch.zeros(0))
            actor.reader.update_normalisers(observed.inputs, observed.fresh)

    def _require_ranks_to_agree(self) -> None:
        total = torch.stack([weight.detach().sum() for weight in self.team.weights.parameters()])
        if ranks.rank_count() > 1 and not torch.allclose(
            ranks.maximum(total.clone()), -ranks.maximum(-total)
        ):
            name = type(self.algorithm).__name__
            raise UsageError(f"{name} leaves the ranks with different weights: take its steps with `descend`")

    def state_dict(self) -> dict[str, Any]:
        playing = self.collector.worlds.resumable and not self.finished
        return super().state_dict() | {"rollouts": self.collector.state_dict() if playing else None}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if "algorithm" not in state:  # version 1 has PPO's critics and optimisers among the stage's entries
            stored = {name: state[name] for name in ("critics", "optimisers")}
            state = {**state, "algorithm": self.algorithm.state_dict() | stored}
        super().load_state_dict(state)
        if state["rollouts"] is None:
            self.collector.restart(self._seed(_Draws.WORLDS))
        else:
            self.collector.load_state_dict(state["rollouts"])

    def _seed(self, purpose: _Draws) -> int:
        """Below 2^32, where no evaluation's lies. All ranks start from the same weights."""
        rank = 0 if purpose == _Draws.WEIGHTS else ranks.rank()
        entropy = (self.seed, int(purpose), rank, self.done, len(self.prefix))
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])


class Trainer(Stateful):
    """Stages, one after another. The last one trains the team that is kept."""

    kept = ("stages",)

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages, self.team = list(stages), stages[-1].team
        self.total = sum(stage.total for stage in stages)
        """The agent-steps that will have been played at the end."""
        self.resumable = stages[-1].collector.worlds.resumable
        """Whether a resumed run carries on the very episodes that were under way. If not, new ones start."""

    @property
    def finished(self) -> bool:
        return self.stages[-1].finished

    def update(self) -> dict[str, float]:
        """Collect one rollout and learn from it. `steps` in the metrics counts all stages so far."""
        metrics = next(stage for stage in self.stages if not stage.finished).update()
        return {"steps": sum(stage.done for stage in self.stages), **metrics}

    def close(self) -> None:
        for stage in self.stages:
            stage.collector.worlds.close()
