"""Random numbers for compiled rules: SplitMix64, one 64-bit state for each world.

A world's episode so depends on neither the size of its batch nor the number of threads.
"""

import math
from typing import Any

import numpy as np

from commzoo.envs.engine.jit import njit

_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)


def streams(seed: int | None, count: int, purpose: int = 0) -> np.ndarray:
    """States [count, 1]. Row k is the same for any `count`; other seeds and purposes share no row."""
    sequence = np.random.SeedSequence(seed, spawn_key=(purpose,))
    return sequence.generate_state(count, np.uint64).reshape(count, 1)


@njit(cache=True)
def _mixed(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return bits ^ (bits >> np.uint64(31))


@njit(cache=True)
def next_episode(states: Any) -> Any:
    """The states with which streams start an episode, from those with which they started the last.

    So no episode depends on how many numbers an earlier one drew.
    """
    return _mixed(~states)


@njit(cache=True)
def keyed(state: np.uint64, key: int) -> np.uint64:
    """The state of another stream, which `state` and `key` fix."""
    return _mixed(state + np.uint64(key) * _STEP)


@njit(cache=True)
def random(rng: np.ndarray) -> float:
    """A draw from [0, 1)."""
    rng[0] += _STEP
    return np.int64(_mixed(rng[0]) >> np.uint64(11)) * 2.0**-53


@njit(cache=True)
def uniform(rng: np.ndarray, low: float, high: float) -> float:
    return low + (high - low) * random(rng)


@njit(cache=True)
def integer(rng: np.ndarray, count: int) -> int:
    """A draw from 0 to `count` - 1."""
    return int(random(rng) * count)


@njit(cache=True)
def poisson(rng: np.ndarray, mean: float) -> int:
    """A count with this `mean`: the arrivals, at exponential gaps, in that much time."""
    count, time = 0, -math.log(1.0 - random(rng))
    while time < mean:
        count, time = count + 1, time - math.log(1.0 - random(rng))
    return count


@njit(cache=True)
def normal_pair(rng: np.ndarray) -> tuple[float, float]:
    """Two independent draws from N(0, 1), by Marsaglia's polar method."""
    while True:
        a, b = uniform(rng, -1.0, 1.0), uniform(rng, -1.0, 1.0)
        square = a * a + b * b
        if 0.0 < square < 1.0:
            scale = math.sqrt(-2.0 * math.log(square) / square)
            return a * scale, b * scale
