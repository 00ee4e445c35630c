"""Measuring a policy."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

import numpy as np

from commzoo.envs.policies import Policy
from commzoo.envs.tally import Tally, figure_name
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError

LONGEST_EPISODE = 10_000  # on an env that states no time limit of its own
UNSEEN = 2**32  # training seeds lie below this, so adding it gives worlds that no training has met
_NEXT_PIECE = 2**33  # between the seeds of one evaluation, so that no other evaluation has them


class Episodes(NamedTuple):
    returns: np.ndarray  # [episodes], averaged over agents
    lengths: np.ndarray
    info: dict[str, float]  # the batch's numbers, such as bytes sent, for each agent and step
    figures: dict[str, float]  # what the env reports of an episode, as a mean over those that have it


def play(
    policy: Policy,
    worlds: Worlds,
    seed: int,
    report: Callable[[float], None] = lambda share: None,
    episodes: int | None = None,
) -> Episodes:
    """The first episode of every world, and again from further seeds until there are `episodes`.

    Counting a world's later episodes would favour short ones. `report` hears after each step what share
    of the work is done.
    """
    episodes, pieces = episodes or worlds.n_worlds, list[_Piece]()
    starts = range(0, episodes, worlds.n_worlds)
    for k, start in enumerate(starts):
        pieces.append(
            _first_episodes(
                policy,
                worlds,
                seed + k * _NEXT_PIECE,
                min(worlds.n_worlds, episodes - start),
                lambda share: report((len(pieces) + share) / len(starts)),
            )
        )
    lengths = np.concatenate([piece.lengths for piece in pieces])
    info = {
        key: float(sum(piece.totals[key] for piece in pieces) / lengths.sum()) for key in pieces[0].totals
    }
    names = dict.fromkeys(name for piece in pieces for name, values in piece.figures.items() if values)
    figures = {name: fmean(value for piece in pieces for value in piece.figures[name]) for name in names}
    return Episodes(np.concatenate([piece.returns for piece in pieces]), lengths, info, figures)


class _Piece(NamedTuple):
    returns: np.ndarray
    lengths: np.ndarray
    totals: dict[str, float]
    figures: dict[str, list[float]]


def _first_episodes(
    policy: Policy, worlds: Worlds, seed: int, count: int, report: Callable[[float], None]
) -> _Piece:
    """Those of the first `count` worlds."""
    view, tally = worlds.reset(seed), Tally(worlds.n_worlds, worlds.n_agents)
    returns, lengths = np.zeros(worlds.n_worlds), np.zeros(worlds.n_worlds, np.int64)
    totals, figures = defaultdict[str, float](float), defaultdict[str, list[float]](list)
    fresh, playing = np.ones(worlds.n_worlds, bool), np.arange(worlds.n_worlds) < count
    limit = worlds.time_limit or LONGEST_EPISODE
    for t in range(1, limit + 1):
        step = worlds.step(policy(view.obs, fresh))
        view, fresh = step.view, step.ended
        for key, values in step.final.info.items():
            totals[key] += values[playing].mean(1).sum()
        for name, values in step.figures.items():
            figures[figure_name(name)] += values[playing & np.isfinite(values)].tolist()
        ended_returns, ended_lengths = tally.add(step)
        returns[playing & fresh] = ended_returns[playing[fresh]].mean(1)
        lengths[playing & fresh] = ended_lengths[playing[fresh]]
        playing &= ~fresh
        if not playing.any():
            return _Piece(returns[:count], lengths[:count], totals, figures)
        report(max(t / limit, 1 - playing.sum() / count))
    raise UsageError(f"an episode went on for {limit:,} steps: give the env a time limit")
