"""What lies between a sender and a receiver: which messages arrive, when, and how damaged."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.rng import keyed, normal_pair, random
from commzoo.options import Between, Count, Fraction, NonNegative, Options

type Array = np.ndarray
_LOSS, _NOISE = range(2)  # each purpose has its own random numbers


@dataclass(frozen=True, kw_only=True)
class Channel(Options):
    """The default is perfect: every linked agent gets every message whole, at once."""

    range: NonNegative | None = None
    """Cut the env's links that are longer than this."""
    walls: bool = False
    """Cut the env's links that cross a wall."""
    loss: Fraction = 0.0
    """Share of messages lost on each link."""
    burst: Annotated[float, Between(1, 1000)] = 1.0
    """Mean number of messages that a link loses in a row. At 1, losses are independent."""
    delay: Annotated[int, Between(0, 100)] = 0
    """Steps that a message takes to arrive."""
    noise: NonNegative = 0.0
    """Standard deviation added to each number of a message, apart for each receiver."""
    budget: Count | None = None
    """Most bytes in a message, with its header and tags."""

    def arrives(self, streams: Array, links: Array, tick: Array) -> Array:
        """bool [edges]. `streams` [rows] are the agents' seeds, and `tick` [rows] numbers their messages."""
        redraw = 1 / max(self.burst * (1 - self.loss), 1)
        return _arrives(streams, links, tick, self.loss, redraw)

    def static(self, streams: Array, links: Array, tick: Array, size: int) -> Array:
        """float32 [edges, size]: the noise on each link's copy of a message."""
        return _static(streams, links, tick, size, self.noise)


# Draws are functions of the link and the tick alone. So the channel needs no state for each link,
# and what happens on one link depends on no other link or world.


@njit(cache=True, nogil=True)
def _arrives(streams: Array, links: Array, tick: Array, loss: float, redraw: float) -> Array:
    """Gilbert's two-state chain: at each tick, with probability `redraw`, a link's state is drawn anew.

    Its state now is the last one drawn, which a walk back through the ticks finds.
    """
    arrives, rng = np.empty(links.shape[1], np.bool_), np.empty(1, np.uint64)
    for edge in range(len(arrives)):
        sender, receiver = links[0, edge], links[1, edge]
        link, moment = keyed(keyed(streams[sender], _LOSS), streams[receiver]), tick[sender]
        rng[0] = keyed(link, moment)
        while random(rng) >= redraw:
            moment -= 1
            rng[0] = keyed(link, moment)
        arrives[edge] = random(rng) >= loss
    return arrives


@njit(cache=True, nogil=True)
def _static(streams: Array, links: Array, tick: Array, size: int, deviation: float) -> Array:
    noise, rng = np.empty((links.shape[1], size + 1), np.float32), np.empty(1, np.uint64)
    for edge in range(len(noise)):
        sender, receiver = links[0, edge], links[1, edge]
        rng[0] = keyed(keyed(keyed(streams[sender], _NOISE), streams[receiver]), tick[sender])
        for k in range(0, size, 2):
            a, b = normal_pair(rng)
            noise[edge, k], noise[edge, k + 1] = deviation * a, deviation * b
    return noise[:, :size]
