"""Playing a team in a batch, and turning what happened into samples with advantages."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from commzoo.agents.readers import Inputs
from commzoo.agents.team import ActorCritic, Team
from commzoo.envs.tally import Tally
from commzoo.envs.worlds import Step, Worlds


class Samples(NamedTuple):
    """One group's experience, with one row for each agent and step."""

    inputs: Inputs
    actions: Tensor
    log_p: Tensor
    advantages: Tensor
    targets: Tensor

    def take(self, rows: Tensor) -> "Samples":
        inputs = tuple(each.index_select(0, rows) for each in self.inputs)
        return Samples(inputs, *(each.index_select(0, rows) for each in self[1:]))


class _Moment(NamedTuple):
    inputs: Inputs
    actions: Tensor
    log_p: Tensor
    values: Tensor
    rewards: Tensor
    stops: Tensor  # the agent's episode ended here
    last_values: Tensor  # where it did: 0 after termination, the final observation's after truncation
    acted: Tensor


def advantages(
    rewards: Tensor, values: Tensor, stops: Tensor, last_values: Tensor, discount: float, trace: float
) -> Tensor:
    """Generalised advantage estimates [steps, rows]. `values` has one more step than the others.

    Where an episode `stops`, the value that follows is `last_values`, and no later step counts.
    """
    errors = rewards + discount * torch.where(stops, last_values, values[1:]) - values[:-1]
    for t in reversed(range(len(errors) - 1)):
        errors[t] += discount * trace * ~stops[t] * errors[t + 1]
    return errors


class Rollouts:
    """Consecutive stretches of play. Episodes carry on from one to the next."""

    def __init__(self, worlds: Worlds, team: Team, seed: int) -> None:
        self.worlds, self.team = worlds, team
        self.view, self.tally = worlds.reset(seed), Tally(worlds.n_worlds, worlds.n_agents)

    @torch.no_grad()
    def collect(self, steps: int, discount: float, trace: float) -> tuple[list[Samples], dict[str, float]]:
        """Samples for each group, and the means of what finished episodes and the batch's info reported."""
        policies, shape = self.team.policies, (self.worlds.n_worlds, self.worlds.n_agents)
        moments: list[list[_Moment]] = [[] for _ in policies]
        seen = defaultdict(list)
        for _ in range(steps):
            inputs = [policy.prepare(self.view.obs) for policy in policies]
            outputs = [policy(each) for policy, each in zip(policies, inputs, strict=True)]
            drawn = [
                p.head.sample(out, self.team.generator) for p, (out, _) in zip(policies, outputs, strict=True)
            ]
            step = self.worlds.step(self.team.joint(drawn, shape))
            for k, policy in enumerate(policies):
                log_p, _ = policy.head.judge(outputs[k][0], drawn[k])
                moments[k].append(_Moment(inputs[k], drawn[k], log_p, outputs[k][1], *_outcome(policy, step)))
            self.view = step.view
            returns, lengths = self.tally.add(step)
            seen["return"].append(returns.mean(1))
            seen["episode_length"].append(lengths)
            for key, values in step.final.info.items():
                if values.dtype != bool:
                    seen[key].append([values.mean()])

        samples = [
            _samples(played, policy(policy.prepare(self.view.obs))[1], discount, trace)
            for policy, played in zip(policies, moments, strict=True)
        ]
        joined = {key: np.concatenate(values) for key, values in seen.items()}
        return samples, {key: float(values.mean()) for key, values in joined.items() if len(values)}


def _samples(played: list[_Moment], following: Tensor, discount: float, trace: float) -> Samples:
    """`following` are the values of the observations after the last moment."""
    inputs, *columns = zip(*played, strict=True)
    actions, log_p, values, rewards, stops, last_values, acted = map(torch.stack, columns)
    gains = advantages(rewards, torch.cat([values, following[None]]), stops, last_values, discount, trace)
    flat = (each.flatten(0, 1) for each in (actions, log_p, gains, gains + values))
    samples = Samples(tuple(map(torch.cat, zip(*inputs, strict=True))), *flat)
    return samples if acted.all() else samples.take(acted.flatten().nonzero()[:, 0])


def _outcome(policy: ActorCritic, step: Step) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The last four fields of a `_Moment`."""
    acted, terminated, truncated = (torch.tensor(policy.rows(flags)) for flags in _agent_flags(step))
    last_values = torch.zeros(len(acted))
    if truncated.any():
        cut = np.flatnonzero(truncated.view(len(step.reward), -1).any(1))
        values = policy(policy.prepare({key: value[cut] for key, value in step.final_obs.items()}))[1]
        last_values.view(len(step.reward), -1)[cut] = values.view(len(cut), -1)
    return torch.tensor(policy.rows(step.reward)), terminated | truncated, last_values * truncated, acted


def _agent_flags(step: Step) -> tuple[np.ndarray, ...]:
    """Who acted, was terminated and was truncated, each [worlds, agents]."""
    info = step.final.info
    if "acted" in info:  # agents of other people's envs may come and go one by one
        return info["acted"], info["terminated"], info["truncated"]
    flags = (np.ones_like(step.terminated), step.terminated, step.truncated)
    return tuple(np.broadcast_to(each[:, None], step.reward.shape) for each in flags)
