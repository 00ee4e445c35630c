"""Playing a team in a batch, and turning what happened into samples with advantages."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from commzoo.agents.networks import Actor, Critic
from commzoo.agents.readers import Inputs
from commzoo.agents.team import Decision, Observations, Team
from commzoo.envs.tally import Tally
from commzoo.envs.worlds import Step, Worlds
from commzoo.stateful import Stateful

type Array = np.ndarray
_ROWS_AT_ONCE = 8192  # through a critic; more would leave the CPU's cache


class Samples(NamedTuple):
    """One group's experience, with one row for each step, world and member, in that order."""

    inputs: Inputs
    memory: Tensor
    fresh: Tensor
    actions: Tensor
    log_p: Tensor
    advantages: Tensor
    targets: Tensor
    chose: Tensor
    """Whether the action was a choice that reached the world. No other row is learned from."""

    def take(self, rows: Tensor) -> Samples:
        inputs = tuple(each.index_select(0, rows) for each in self.inputs)
        return Samples(inputs, *(each.index_select(0, rows) for each in self[1:]))


class Experience(NamedTuple):
    groups: list[Samples]
    states: Tensor
    """[steps * worlds, size], where a critic is central."""
    metrics: dict[str, float]
    """The means of what finished episodes and the batch's info reported."""


class _Outcome(NamedTuple):
    rewards: Tensor
    stops: Tensor  # the agent's episode ended here
    last_values: Tensor  # where it did: 0 after termination, the final observation's after truncation
    chose: Tensor


def targets(
    rewards: Tensor,
    stops: Tensor,
    last_values: Tensor,
    chose: Tensor,
    values: Tensor,
    discount: float,
    trace: float,
) -> Tensor:
    """Lambda-returns [steps, rows]. `values` has one more step than the others.

    Where an episode `stops`, the value that follows is `last_values`, and no later step counts. A choice
    lasts until the next one. If that is k steps on, it earns their discounted rewards, and then
    discount^k times what follows: the semi-Markov return.
    """
    returns, following = torch.empty_like(rewards), values[-1]
    for t in reversed(range(len(rewards))):
        returns[t] = rewards[t] + discount * torch.where(stops[t], last_values[t], following)
        following = torch.where(chose[t], values[t].lerp(returns[t], trace), returns[t])
    return returns


class Rollouts(Stateful):
    """Consecutive stretches of play. Episodes carry on from one to the next."""

    kept = ("worlds", "tally", "obs", "state", "fresh")

    def __init__(self, worlds: Worlds, team: Team, critics: Sequence[Critic], seed: int) -> None:
        self.worlds, self.team, self.critics = worlds, team, critics
        self.restart(seed)

    def restart(self, seed: int) -> None:
        view, worlds = self.worlds.reset(seed), self.worlds
        self.obs, self.state, self.fresh = view.obs, view.state, np.ones(worlds.n_worlds, bool)
        self.tally = Tally(worlds.n_worlds, worlds.n_agents)

    def prime(self) -> None:
        """Fit the normalisers to the first observations, so that no network ever meets raw units."""
        for actor, critic in zip(self.team.actors, self.critics, strict=True):
            inputs = actor.prepare(self.obs)
            actor.reader.observe(inputs, inputs[0].new_ones(len(inputs[0]), dtype=torch.bool))
            critic.states.observe(self._central(self.state))

    @torch.no_grad()
    def collect(self, steps: int, discount: float, trace: float) -> Experience:
        groups, seen = range(len(self.critics)), defaultdict(list)
        decisions, outcomes, states = [], [], []
        for _ in range(steps):
            actions, anew, made = self.team.act(self.obs, self.fresh)
            step = self.worlds.step(actions)
            decisions.append(made)
            outcomes.append([self._outcome(k, step, anew) for k in groups])
            states.append(self._central(self.state))
            self.obs, self.state, self.fresh = step.obs, step.state, step.ended
            returns, lengths = self.tally.add(step)
            seen["return"].append(returns.mean(1))
            seen["episode_length"].append(lengths)
            for key, values in step.final.info.items():
                if values.dtype != bool:
                    seen[key].append(values.mean(keepdims=True).ravel())

        samples = [
            self._samples(k, [d[k] for d in decisions], [o[k] for o in outcomes], states, discount, trace)
            for k in groups
        ]
        numbers = {key: np.concatenate(values) for key, values in seen.items()}
        means = {key: float(values.mean()) for key, values in numbers.items() if len(values)}
        return Experience(samples, torch.cat(states), means)

    def _samples(
        self,
        k: int,
        decisions: list[Decision],
        outcomes: list[_Outcome],
        states: list[Tensor],
        discount: float,
        trace: float,
    ) -> Samples:
        actor, (inputs, *columns) = self.team.actors[k], zip(*decisions, strict=True)
        features = columns.pop(2)
        memory, fresh, outputs, actions = map(torch.cat, columns)
        outcome = _Outcome(*(torch.stack(each).to(actor.device) for each in zip(*outcomes, strict=True)))
        size = max(_ROWS_AT_ONCE // len(features[0]), 1)
        parts = [slice(start, start + size) for start in range(0, len(features), size)]
        values = torch.cat([self.critics[k](torch.cat(features[p]), torch.cat(states[p])) for p in parts])
        following = self._values(k, self.obs, self.state, self.fresh, slice(None))
        every = torch.cat([values, following]).view(len(decisions) + 1, -1)
        # No critic is trained on final observations, so beyond its other values it is only guessing.
        bounded = outcome.last_values.clamp(every.min(), every.max())
        outcome = outcome._replace(last_values=torch.where(outcome.last_values != 0, bounded, 0))
        returns = targets(*outcome, every, discount, trace).flatten()
        return Samples(
            tuple(map(torch.cat, zip(*inputs, strict=True))),
            *(memory, fresh, actions, actor.head.judge(outputs, actions)[0]),
            *(returns - values, returns, outcome.chose.flatten()),
        )

    def _outcome(self, k: int, step: Step, anew: Array) -> _Outcome:
        actor, count = self.team.actors[k], self.worlds.n_worlds
        acted, terminated, truncated = map(actor.rows, _agent_flags(step))
        last_values = torch.zeros(len(acted))
        if truncated.any():
            cut = np.flatnonzero(truncated.reshape(count, -1).any(1))
            values = self._values(k, step.final_obs, step.final_state, np.zeros(count, bool), cut)
            last_values.view(count, -1)[cut] = values.cpu().view(len(cut), -1)
            last_values *= torch.tensor(truncated)
        stops, chose = map(torch.from_numpy, (terminated | truncated, acted & actor.rows(anew)))
        return _Outcome(torch.tensor(actor.rows(step.reward)), stops, last_values, chose)

    def _values(self, k: int, obs: Observations, state: Array, fresh: Array, worlds: Array | slice) -> Tensor:
        """Of group k's agents in the chosen `worlds`, if they next observed this."""
        actor: Actor = self.team.actors[k]
        memory = self.team.memories[k].unflatten(0, (len(fresh), -1))[worlds]
        begun = torch.tensor(fresh[worlds], device=actor.device).repeat_interleave(memory.shape[1])
        read = actor.read(actor.prepare({key: value[worlds] for key, value in obs.items()}))
        return self.critics[k](
            actor.features(read, memory.flatten(0, 1), begun), self._central(state[worlds])
        )

    def _central(self, state: Array) -> Tensor:
        return torch.tensor(
            state[:, : None if self.critics[0].central else 0], device=self.team.actors[0].device
        )


def _agent_flags(step: Step) -> tuple[Array, ...]:
    """Who acted, was terminated and was truncated, each [worlds, agents]."""
    info = step.final.info
    if "acted" in info:  # in other people's envs, and in practice, each agent has episodes of its own
        return info["acted"], info["terminated"], info["truncated"]
    flags = (np.ones_like(step.terminated), step.terminated, step.truncated)
    return tuple(np.broadcast_to(each[:, None], step.reward.shape) for each in flags)
