"""What lies between a sender and a receiver: which messages arrive, when, and how damaged."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, NamedTuple

import numpy as np
import torch

from commzoo.comms.network.medium import undisturbed
from commzoo.envs.engine.jit import njit
from commzoo.envs.rng import keyed, random
from commzoo.errors import UsageError, unknown
from commzoo.options import Between, Fraction, NonNegative, Options

type Array = np.ndarray
_LOSS, _NOISE, _OWN, _FADE, _START = range(5)  # each purpose has its own random numbers
RADIOS = {"lorawan-us": 11, "whoi": 32, "lorawan-eu": 51, "crazyflie": 60, "esp-now": 250}
"""The most bytes in a packet. LoRaWAN's are those of its slowest rate."""
_DRAW_BITS = 15  # of each quarter of a random word, for one number of noise


class Traffic(NamedTuple):
    """The messages of one round, as a channel sees them. Agent a of world w is row `w * n_agents + a`."""

    links: Array
    """int [2, edges]: the sender's row, then the receiver's. An agent that stays silent has no link here."""
    lengths: Array
    """int [rows]: bytes in each agent's message."""
    places: Array | None
    """[rows, 2]: where each agent is, if the env says."""
    streams: Array
    """[rows]: each agent's seed."""
    tick: Array
    """int [rows]: the rounds that each agent has had in this episode, with this one."""

    @property
    def distances(self) -> Array:
        """[edges]: how far apart the two ends of each link are."""
        if self.places is None:
            raise UsageError("this env does not say where its agents are, so a channel has no distances")
        senders, receivers = self.places[self.links]
        return np.linalg.norm(senders - receivers, axis=1)

    def uniform(self) -> Array:
        """[edges]: a draw from [0, 1) for each link, which the env's seed fixes. Each call gives the same."""
        return _uniform(self.streams, self.links, self.tick, _OWN)


@dataclass(frozen=True, kw_only=True)
class Channel(Options):
    """The default is perfect: every linked agent gets every message whole, at once.

    A subclass decides which messages arrive in `delivers`, or in `arrives` if it needs no places or lengths,
    and what is added to them in `static`. They are called in every round, whatever the options are.
    """

    range: NonNegative | None = None
    """Cut the env's links that are longer than this."""
    walls: bool = False
    """Cut the env's links that cross a wall."""
    loss: Fraction = 0.0
    """Share of messages lost on each link."""
    burst: Annotated[float, Between(1, 1000)] = 1.0
    """Mean number of messages that a link loses in a row. At 1, losses are independent."""
    fade: Annotated[float, Between(1e-9)] | None = None
    """The distance at which half of the messages are lost. A share of 2^-(distance / fade)^2 arrives."""
    medium: Annotated[int, Between(1, 2**53)] | None = None
    """Bytes that the air can carry in a round, where neighbours share it. Each message starts at a random
    time, and is lost to a receiver that hears another, or sends its own, while it lasts."""
    delay: Annotated[int, Between(0, 100)] = 0
    """Steps that a message takes to arrive."""
    noise: NonNegative = 0.0
    """Standard deviation added to each number of a message, apart for each receiver."""
    budget: Annotated[int, Between(1, 2**53)] | None = None
    """Most bytes in a message, with its header and tags. The most useful objects that fit are sent."""
    precision: list[NonNegative] | None = None
    """The largest error that a message may give a value: one for all columns, or one for each."""
    radio: str | None = None
    """lorawan-us, whoi, lorawan-eu, crazyflie or esp-now: messages are short, and fit in its packets."""
    checksum: bool = True
    """Whether the link drops damaged packets. If not, a short message has a header of 6 bytes, not 2."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.radio is not None and self.radio not in RADIOS:
            raise unknown("radio", self.radio, RADIOS)

    @property
    def packet(self) -> int | None:
        """The most bytes in a message, by the `budget` and the `radio`."""
        return min(filter(None, (self.budget, RADIOS.get(self.radio or ""))), default=None)

    @property
    def perfect(self) -> bool:
        """Whether it is certain to leave every message on a link as it is."""
        return self.lossless and not (self.delay or self.noise)

    @property
    def lossless(self) -> bool:
        """Whether every message is certain to arrive."""
        return type(self) is Channel and not (self.loss or self.fade or self.medium)

    @property
    def distorts(self) -> bool:
        """Whether `static` may add anything."""
        return bool(self.noise) or type(self).static is not Channel.static

    def delivers(self, traffic: Traffic) -> Array:
        """bool [edges]: whether the message on each link arrives."""
        streams, links, tick = traffic.streams, traffic.links, traffic.tick
        arrives = self.arrives(streams, links, tick)
        if self.fade:  # Rayleigh fading, where power falls with the square of the distance
            chance = np.exp2(-np.square(traffic.distances / np.float64(self.fade)))
            arrives = arrives & (_uniform(streams, links, tick, _FADE) < chance)
        if self.medium:
            starts = _uniform(streams, np.tile(np.arange(len(streams)), (2, 1)), tick, _START)
            arrives = arrives & undisturbed(links, starts, traffic.lengths / self.medium)
        return arrives

    def arrives(self, streams: Array, links: Array, tick: Array) -> Array:
        """bool [edges]: whether each message escapes `loss`. The arguments are as in `Traffic`."""
        if not self.loss:
            return np.ones(links.shape[1], bool)
        redraw = 1 / max(self.burst * (1 - self.loss), 1)
        return _arrives(streams, links, tick, self.loss, redraw)

    def static(self, streams: Array, links: Array, tick: Array, size: int) -> Array:
        """float32 [edges, size]: the noise on each link's copy of a message."""
        return _static(streams, links, tick, size, np.full(links.shape[1], size), self.noise, _quantiles())

    def static_on(self, streams: Array, links: Array, tick: Array, size: int, used: Array) -> Array:
        """`static` as a new array, of which only the first `used` [edges] numbers in each row are wanted."""
        if type(self).static is Channel.static:
            return _static(streams, links, tick, size, used, self.noise, _quantiles())
        noise = self.static(streams, links, tick, size)
        return np.array(np.broadcast_to(noise, (len(used), size)), np.float32, order="C")


# Draws are functions of the link and the tick alone. So the channel needs no state for each link,
# and what happens on one link depends on no other link or world.


@njit(cache=True, nogil=True)
def _arrives(streams: Array, links: Array, tick: Array, loss: float, redraw: float) -> Array:
    """A two-state chain (Gilbert, 1960): each tick draws a link's state anew, with probability `redraw`.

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


@cache
def _quantiles() -> Array:
    """The standard normal's, out to 4.2. Looking one up is many times quicker than a logarithm."""
    count = 2**_DRAW_BITS
    return torch.special.ndtri((torch.arange(count, dtype=torch.float64) + 0.5) / count).float().numpy()


@njit(cache=True, nogil=True)
def _static(
    streams: Array, links: Array, tick: Array, size: int, used: Array, deviation: float, quantiles: Array
) -> Array:
    noise = np.empty(links.shape[1] * size + 3, np.float32)  # a row's last word may spill into the next
    spread, bits, last = np.float32(deviation), np.uint64(16), np.uint64(len(quantiles) - 1)
    for edge in range(links.shape[1]):
        sender, receiver = links[0, edge], links[1, edge]
        message = keyed(keyed(keyed(streams[sender], _NOISE), streams[receiver]), tick[sender])
        for k in range((used[edge] + 3) // 4):
            word = keyed(message, k)
            for quarter in range(4):
                noise[np.uint64(edge * size + 4 * k + quarter)] = spread * quantiles[word & last]
                word >>= bits
    return noise[:-3].reshape(links.shape[1], size)


@njit(cache=True, nogil=True)
def _uniform(streams: Array, links: Array, tick: Array, purpose: int) -> Array:
    draws, rng = np.empty(links.shape[1]), np.empty(1, np.uint64)
    for edge in range(len(draws)):
        sender, receiver = links[0, edge], links[1, edge]
        rng[0] = keyed(keyed(keyed(streams[sender], purpose), streams[receiver]), tick[sender])
        draws[edge] = random(rng)
    return draws
