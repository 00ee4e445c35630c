"""Running a compiled loop over parts of a batch at once.

Kernels release the GIL and plain threads run them. Numba's own `prange` would need a second
compilation for small batches, and its OpenMP runtime aborts in a forked worker.
"""

import os
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import Any

_idle: list[SimpleQueue] = []
"""The inbox of each thread that waits for work. A ThreadPoolExecutor takes three times as long to answer."""

if hasattr(os, "register_at_fork"):  # a forked child has none of the threads
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: SimpleQueue) -> None:
    while True:
        work, start, stop, answer = inbox.get()
        try:
            outcome: tuple[Any, BaseException | None] = work(start, stop), None
        except BaseException as error:
            outcome = None, error
        _idle.append(inbox)
        answer.put(outcome)
        del work, outcome, answer  # or their arrays would live as long as the thread waits


def _started(work: Callable[[int, int], Any], start: int, stop: int) -> SimpleQueue:
    """Where the result, and any error, will arrive."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        Thread(target=_serve, args=(inbox,), name="commzoo", daemon=True).start()
    answer: SimpleQueue = SimpleQueue()
    inbox.put((work, start, stop, answer))
    return answer


def in_parts[T](work: Callable[[int, int], T], size: int, parts: int, head_start: int = 0) -> list[T]:
    """`work(start, stop)` for `parts` consecutive slices of `range(size)`, one thread each.

    The caller's own slice is longer by `head_start`, which it can do while the other threads wake.
    """
    if parts <= 1:
        return [work(0, size)]
    cuts = [head_start + (size - head_start) * part // parts for part in range(parts + 1)]
    answers = [_started(work, cuts[part], cuts[part + 1]) for part in range(1, parts)]
    try:
        first = work(0, cuts[1])
    finally:  # or they would still be writing to arrays that the caller goes on to use
        outcomes = [answer.get() for answer in answers]
    for _, error in outcomes:
        if error is not None:
            raise error
    return [first, *(result for result, _ in outcomes)]
