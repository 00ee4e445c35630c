"""Many envs draw from the process's global generators. Each copy of an env gets its own.

Otherwise an episode would depend on the copies that share its process, and forked workers would all
play the same ones.
"""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def _seed_python_and_torch(seed: int) -> None:
    random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def scramble() -> None:
    """For a new worker, whose envs may draw as they are made."""
    np.random.seed()
    _seed_python_and_torch(int(np.random.randint(2**31)))


@contextmanager
def borrowed() -> Iterator[None]:
    """Afterwards, the caller's generators go on as if nothing had been drawn."""
    torch, numpy_generator, python_state = (
        sys.modules.get("torch"),
        np.random.get_bit_generator(),
        random.getstate(),
    )
    torch_state = torch.get_rng_state() if torch else None
    try:
        yield
    finally:
        np.random.set_bit_generator(numpy_generator)
        random.setstate(python_state)
        if torch:
            torch.set_rng_state(torch_state)


class GlobalDraws:
    """The global generators of one copy. Use it only while they are `borrowed`."""

    def __init__(self) -> None:
        self._numpy, self._seed = np.random.MT19937(0), 0

    def begin_episode(self, seed: int) -> None:
        self._seed = seed << 32
        self.take_over()
        np.random.seed(seed)

    def take_over(self) -> None:
        """Python's and torch's cannot be swapped, and are quicker to seed for each step than to save."""
        np.random.set_bit_generator(self._numpy)
        self._seed += 1
        _seed_python_and_torch(self._seed)
