"""Playing a team in a batch of worlds, and recording what happens. Any algorithm learns from that."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from commzoo.agents.algorithms.experience import Experience, Pending
from commzoo.agents.models.networks import Observed
from commzoo.agents.team import Move, Observations, Team
from commzoo.agents.threads import threads_for
from commzoo.comms.kernels.gathering import joined
from commzoo.envs.tally import Tally, figure_name
from commzoo.envs.worlds import Step, Worlds
from commzoo.stateful import Stateful

type Array = np.ndarray


class Rollout(NamedTuple):
    experiences: list[Experience]
    """One for each actor."""
    metrics: dict[str, float]
    """The means of what finished episodes and the batch's info reported."""


class _Moment(NamedTuple):
    """Some worlds at one time, as each actor observes them."""

    observed: list[Observed]
    features: list[Tensor]
    state: Array


class _Outcome(NamedTuple):
    """What came of a step, each [worlds, agents]."""

    rewards: Array
    terminated: Array
    truncated: Array
    chose: Array


class Collector(Stateful):
    """Collects consecutive rollouts: episodes carry on from one to the next. States are kept `with_state`."""

    kept = ("worlds", "tally", "obs", "state", "fresh")

    def __init__(self, worlds: Worlds, team: Team, seed: int, with_state: bool = False) -> None:
        self.worlds, self.team, self.with_state = worlds, team, with_state
        self.restart(seed)

    def restart(self, seed: int) -> None:
        view = self.worlds.reset(seed)
        self.obs, self.state, self.fresh = view.obs, view.state, np.ones(self.worlds.n_worlds, bool)
        self.tally = Tally(self.worlds.n_worlds, self.worlds.n_agents)
        self._waiting = view.waiting
        self._last_actions: dict[int, tuple[Tensor, Tensor]] = {}  # by group, with the steps since

    def collect(self, steps: int) -> Rollout:
        with torch.no_grad(), threads_for(self.worlds):
            return self._collect(steps)

    def _collect(self, steps: int) -> Rollout:
        n_worlds, reported = self.worlds.n_worlds, defaultdict[str, list[Array]](list)
        moves, moments, finals, outcomes = [], [], [], []
        # The team that follows each step and world, counted through `moments` and then `finals`.
        successors = np.arange(n_worlds, (steps + 1) * n_worlds).reshape(steps, n_worlds)
        n_teams, waiting = (steps + 1) * n_worlds, [self._waiting]
        for t in range(steps):
            move = self.team.act(self.obs, self.fresh)
            step = self.worlds.step(move.actions)
            outcome = _outcome(move, step)
            moves.append(move)
            outcomes.append(outcome)
            observed = [decision.observed for decision in move.decisions]
            moments.append(_Moment(observed, [decision.features for decision in move.decisions], self.state))
            if (cut := np.flatnonzero(outcome.truncated.any(1))).size:
                finals.append(self._peek(step.final_obs, step.final_state, np.zeros(n_worlds, bool), cut))
                successors[t, cut] = n_teams + np.arange(len(cut))
                n_teams += len(cut)
            self.obs, self.state, self.fresh = step.obs, step.state, step.ended
            waiting.append(step.view.waiting)
            self._report(step, reported)

        moments += [self._peek(self.obs, self.state, self.fresh, slice(None)), *finals]
        outcome = _Outcome(*map(np.stack, zip(*outcomes, strict=True)))
        groups = range(len(self.team.actors))
        experiences = [self._experience(k, moves, moments, outcome, successors) for k in groups]
        self._waiting = waiting[-1]
        if any(each is not None for each in waiting):
            waits = np.stack([np.zeros_like(outcome.chose[0]) if each is None else each for each in waiting])
            experiences = [
                each._replace(pending=self._pending(k, each, waits)) for k, each in enumerate(experiences)
            ]
        numbers = {name: np.concatenate(values) for name, values in reported.items()}
        return Rollout(experiences, {name: float(each.mean()) for name, each in numbers.items() if len(each)})

    def _peek(self, obs: Observations, state: Array, fresh: Array, worlds: Array | slice) -> _Moment:
        """The chosen `worlds`, if their agents next observed this. The team's memory stays as it is."""
        obs, moment = {key: value[worlds] for key, value in obs.items()}, _Moment([], [], state[worlds])
        for actor, memory in zip(self.team.actors, self.team.memories, strict=True):
            memory = memory.unflatten(0, (len(fresh), -1))[worlds].flatten(0, 1)
            observed = actor.observe(obs, fresh[worlds], memory)
            moment.observed.append(observed)
            moment.features.append(actor.features(observed))
        return moment

    def _report(self, step: Step, reported: dict[str, list[Array]]) -> None:
        returns, lengths = self.tally.add(step)
        reported["return"].append(returns.mean(1))
        reported["episode_length"].append(lengths)
        for name, values in step.final.info.items():
            reported[name].append(values.mean(keepdims=True).ravel())
        for name, values in step.figures.items():
            reported[figure_name(name)].append(values[np.isfinite(values)])

    def _pending(self, k: int, experience: Experience, waiting: Array) -> Pending:
        """`waiting` is [steps + 1, worlds, agents]. A wait may have begun in an earlier rollout."""
        none_yet = torch.zeros_like(experience.actions[0]), torch.zeros_like(experience.rewards[0])
        history = [self._last_actions.get(k, none_yet)]
        for chose, chosen in zip(experience.chose, experience.actions, strict=True):
            actions, waited = history[-1]
            history.append((torch.where(chose[..., None], chosen, actions), waited.masked_fill(chose, 0) + 1))
        self._last_actions[k] = history[-1]
        waits = torch.tensor(waiting[:, :, self.team.actors[k].members], device=experience.chose.device)
        columns = (each.flatten(0, 2) for each in (waits, *map(torch.stack, zip(*history, strict=True))))
        rows = len(experience.features)  # nobody waits in a final observation
        return Pending(
            *(torch.cat([each, each.new_zeros(rows - len(each), *each.shape[1:])]) for each in columns)
        )

    def _experience(
        self, k: int, moves: Sequence[Move], moments: Sequence[_Moment], outcome: _Outcome, successors: Array
    ) -> Experience:
        actor, decisions = self.team.actors[k], [move.decisions[k] for move in moves]

        def of_group(values: Array) -> Tensor:
            return torch.tensor(np.ascontiguousarray(values[:, :, actor.members]), device=actor.device)

        rewards, terminated, truncated, chose = map(of_group, outcome)
        members = rewards.shape[2]
        states = np.concatenate([moment.state[:, : None if self.with_state else 0] for moment in moments])
        return Experience(
            observed=Observed.joined([moment.observed[k] for moment in moments]),
            features=joined([moment.features[k] for moment in moments]),
            states=torch.tensor(states, device=actor.device),
            successors=torch.tensor(
                members * successors[..., None] + np.arange(members), device=actor.device
            ),
            actions=torch.cat([each.actions for each in decisions]).unflatten(0, rewards.shape),
            log_probs=torch.cat([each.distribution.log_prob(each.actions) for each in decisions]).view_as(
                rewards
            ),
            rewards=rewards,
            terminated=terminated,
            truncated=truncated,
            chose=chose,
        )


def _outcome(move: Move, step: Step) -> _Outcome:
    turns = step.turns
    return _Outcome(step.reward, turns.terminated, turns.truncated, turns.acted & move.chose)
