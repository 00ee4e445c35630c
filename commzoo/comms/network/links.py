"""Who can hear whom: an env's links, less those that the channel's range or a wall cuts."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from commzoo.comms.arrays import as_array
from commzoo.comms.network.channel import Channel
from commzoo.envs.batch import Batch
from commzoo.envs.jit import njit
from commzoo.envs.mazes.sight import blocked
from commzoo.envs.worlds import WorldsWrapper
from commzoo.errors import UsageError

type Array = np.ndarray
type Links = Callable[[ParallelEnv], Any]


def checked_links(links: Any, rows: int) -> Array:
    """`links` as int64 [2, edges], all of whose ends are among `rows`."""
    links = as_array(links)
    if links.ndim != 2 or len(links) != 2 or (links.size and links.dtype.kind not in "iu"):
        raise UsageError(f"links must be integers of shape [2, edges], not {links.dtype} {list(links.shape)}")
    if links.size and not 0 <= links.min() <= links.max() < rows:
        raise UsageError(f"links name rows {links.min()} to {links.max()}, but there are {rows} agents")
    return np.ascontiguousarray(links, np.int64)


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


def innermost(worlds: Any) -> Any:
    while isinstance(worlds, WorldsWrapper):
        worlds = worlds.inner
    return worlds


def in_reach(channel: Channel, links: Array, centre: Array | None, worlds: Any) -> Array:
    """The `links` that `channel` leaves. `centre` [rows, 2] places the agents; `worlds` has the walls."""
    if channel.range is None and not channel.walls:
        return links
    worlds = innermost(worlds)
    if centre is None or (channel.walls and not isinstance(worlds, Batch)):
        raise UsageError("this env tells a channel nothing of range or walls; give its links by a function")
    if channel.range is not None:
        links = links[:, np.square(centre[links[0]] - centre[links[1]]).sum(1) <= channel.range**2]
    if channel.walls:
        centre = np.ascontiguousarray(centre, np.float32)
        links = links[:, _in_sight(links, centre, worlds.grids, worlds.task.arena)]
    return links


@njit(cache=True, nogil=True)
def _in_sight(links: Array, centre: Array, grids: Array, arena: float) -> Array:
    clear, team = np.empty(links.shape[1], np.bool_), len(centre) // len(grids)
    for edge in range(len(clear)):
        a, b = links[0, edge], links[1, edge]
        clear[edge] = not blocked(
            grids[a // team], arena, centre[a, 0], centre[a, 1], centre[b, 0], centre[b, 1]
        )
    return clear
