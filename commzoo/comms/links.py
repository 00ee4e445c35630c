"""Who can hear whom: an env's links, less those that the channel's range or a wall cuts."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from pettingzoo import ParallelEnv

from commzoo.comms.channel import Channel
from commzoo.comms.scheme import checked_links
from commzoo.envs.batch import Batch
from commzoo.envs.mazes.sight import blocked
from commzoo.envs.worlds import WorldsWrapper
from commzoo.errors import UsageError

Array = np.ndarray
Links = Callable[[ParallelEnv], Any]


def links_of(env: ParallelEnv, function: Links | None, present: Array) -> Array:
    """[2, edges] among the `present` [possible agents]: by the user's function, the env's own, or all."""
    if function is not None:
        links = checked_links(function(env), len(present))
    elif callable(own := getattr(env.unwrapped, "links", None)):
        links = checked_links(own(), len(present))
    else:
        links = np.indices((len(present), len(present))).reshape(2, -1)
    sender, receiver = links
    return links.compress(present[sender] & present[receiver] & (sender != receiver), axis=1)


def in_reach(channel: Channel, links: Array, places: Array | None, worlds: Any) -> Array:
    """The `links` that `channel` leaves. `places` [rows, 2] are the agents', and `worlds` has the walls."""
    if channel.range is None and not channel.walls:
        return links
    while isinstance(worlds, WorldsWrapper):
        worlds = worlds.inner
    if places is None or (channel.walls and not isinstance(worlds, Batch)):
        raise UsageError("this env tells a channel nothing of range or walls; give its links by a function")
    if channel.range is not None:
        links = links[:, np.square(places[links[0]] - places[links[1]]).sum(1) <= channel.range**2]
    if channel.walls:
        links = links[:, _in_sight(links, np.ascontiguousarray(places), worlds.grids, worlds.task.arena)]
    return links


@njit(cache=True, nogil=True)
def _in_sight(links: Array, places: Array, grids: Array, arena: float) -> Array:
    clear, team = np.empty(links.shape[1], np.bool_), len(places) // len(grids)
    for edge in range(len(clear)):
        a, b = links[0, edge], links[1, edge]
        clear[edge] = not blocked(
            grids[a // team], arena, places[a, 0], places[a, 1], places[b, 0], places[b, 1]
        )
    return clear
