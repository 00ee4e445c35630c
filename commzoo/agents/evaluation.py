"""Measuring a policy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from commzoo.envs.policies import Policy
from commzoo.envs.tally import Tally
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError

LONGEST_EPISODE = 10_000  # on an env that states no time limit of its own
UNSEEN = 2**32  # training seeds lie below this, so adding it gives worlds that no training has met


class Episodes(NamedTuple):
    returns: np.ndarray  # [episodes], averaged over agents
    lengths: np.ndarray
    info: dict[str, float]  # the batch's numbers, such as bytes sent, for each agent and step


def play(
    policy: Policy, worlds: Worlds, seed: int, report: Callable[[float], None] = lambda share: None
) -> Episodes:
    """The first episode of every world. Counting later ones too would favour short episodes.

    `report` hears after each step what share of the work is done.
    """
    view, tally = worlds.reset(seed), Tally(worlds.n_worlds, worlds.n_agents)
    played = Episodes(np.zeros(worlds.n_worlds), np.zeros(worlds.n_worlds, np.int64), {})
    fresh = np.ones(worlds.n_worlds, bool)
    limit = worlds.task.max_cycles if worlds.task else LONGEST_EPISODE
    for t in range(1, limit + 1):
        step = worlds.step(policy(view.obs, fresh))
        view, fresh = step.view, step.ended
        for key, values in step.final.info.items():
            if values.dtype != bool:
                played.info[key] = played.info.get(key, 0) + values[played.lengths == 0].mean(1).sum()
        returns, lengths = tally.add(step)
        first = played.lengths[fresh] == 0
        ended = np.flatnonzero(fresh)[first]
        played.returns[ended], played.lengths[ended] = returns[first].mean(1), lengths[first]
        if played.lengths.all():
            break
        report(max(t / limit, float(np.mean(played.lengths > 0))))
    else:
        raise UsageError(f"an episode went on for {limit:,} steps: give the env a time limit")
    return played._replace(
        info={key: float(total / played.lengths.sum()) for key, total in played.info.items()}
    )
