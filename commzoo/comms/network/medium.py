"""A radio medium that neighbours share, so that packets which overlap in time destroy each other."""

import numpy as np

from commzoo.comms.kernels.counting_sort import grouped
from commzoo.envs.engine.jit import njit

type Array = np.ndarray


@njit(cache=True, inline="always")
def _overlap(starts: Array, airtimes: Array, a: int, b: int) -> bool:
    after = (starts[b] - starts[a]) % 1
    return airtimes[a] > 0 and airtimes[b] > 0 and (after < airtimes[a] or 1 - after < airtimes[b])


@njit(cache=True, nogil=True)
def undisturbed(links: Array, starts: Array, airtimes: Array) -> Array:
    """bool [edges]: whether no other packet is on the air at the receiver, not even its own.

    Each agent's packet begins at its entry of `starts` and lasts its `airtimes`, both shares of a round. One
    that runs past the round's end meets packets as it would the next round's. This is pure ALOHA.
    """
    clear = np.empty(links.shape[1], np.bool_)
    first, edges = grouped(links[1], np.arange(links.shape[1]), len(starts))
    for receiver in range(len(starts)):
        heard = edges[first[receiver] : first[receiver + 1]]
        for edge in heard:
            sender = links[0, edge]
            clear[edge] = not _overlap(starts, airtimes, sender, receiver)
            for other in heard:
                if not clear[edge]:
                    break
                clear[edge] = links[0, other] == sender or not _overlap(
                    starts, airtimes, sender, links[0, other]
                )
    return clear
