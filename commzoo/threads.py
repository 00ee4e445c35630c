"""Running a compiled loop over parts of a batch at once.

Kernels release the GIL and plain threads run them. Numba's own `prange` would need a second
compilation for small batches, and its OpenMP runtime aborts in a forked worker.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="commzoo")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool without its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parts[T](work: Callable[[int, int], T], size: int, parts: int) -> list[T]:
    """`work(start, stop)` for `parts` consecutive slices of `range(size)`, one thread each."""
    if parts <= 1:
        return [work(0, size)]
    cuts = [size * part // parts for part in range(parts + 1)]
    others = [_pool().submit(work, cuts[part], cuts[part + 1]) for part in range(1, parts)]
    try:
        return [work(0, cuts[1]), *(future.result() for future in others)]
    except BaseException:
        wait(others)  # or they would still be writing to arrays that the caller goes on to use
        raise
