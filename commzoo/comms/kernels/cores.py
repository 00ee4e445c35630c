"""Who gets the cores: torch's threads, or those that run kernels.

Never both, because torch's threads spin for milliseconds after each of its larger calls.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_LEAST_PART = 2_000_000  # multiplications that are worth waking a thread for
_cores = ContextVar("cores", default=1)


@contextmanager
def one_torch_thread(for_kernels: bool) -> Iterator[None]:
    """The cores that torch had go to kernels, or else stay free for other processes."""
    threads = torch.get_num_threads()
    if threads > 1:
        torch.set_num_threads(1)
    try:
        with _cores.set(max(threads, _cores.get()) if for_kernels else 1):
            yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


def parts_for(rows: int, multiplications: int) -> int:
    """The threads that should share `rows`, each of which takes about so many `multiplications`."""
    return max(min(_cores.get(), rows, rows * multiplications // _LEAST_PART), 1)


def torch_is_quicker(multiplications: int) -> bool:
    """Whether it has several threads, and the work would keep them busy."""
    return multiplications >= 8 * _LEAST_PART and torch.get_num_threads() > 1
