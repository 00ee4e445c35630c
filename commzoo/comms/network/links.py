"""Who can hear whom: an env's links, less those that the channel's range or a wall cuts."""

import numpy as np

from commzoo.comms.network.channel import Channel
from commzoo.envs.engine.jit import njit
from commzoo.envs.grids.sight import blocked
from commzoo.envs.worlds import Walls
from commzoo.errors import UsageError

type Array = np.ndarray


def in_reach(channel: Channel, links: Array, centre: Array | None, walls: Walls | None) -> Array:
    """The `links` that `channel` leaves. `centre` [rows, 2] places the agents."""
    if channel.range is None and not channel.walls:
        return links
    if centre is None or (channel.walls and walls is None):
        raise UsageError(
            "this env tells a channel nothing of range or walls; give its places or links by a function"
        )
    if channel.range is not None:
        links = links[:, np.square(centre[links[0]] - centre[links[1]]).sum(1) <= channel.range**2]
    if channel.walls and walls:
        centre = np.ascontiguousarray(centre, np.float32)
        links = links[:, _in_sight(links, centre, walls.grids, walls.arena)]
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
