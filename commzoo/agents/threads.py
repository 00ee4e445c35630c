"""How many threads torch gets while a team plays."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from commzoo.envs.worlds import Worlds


@contextmanager
def threads_for(worlds: Worlds) -> Iterator[None]:
    """One, beside envs in Python: between calls, torch's threads spin on the cores that workers need."""
    threads = torch.get_num_threads()
    if threads == 1 or not worlds.steps_in_python:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
