"""Timing a call that is quick enough to repeat."""

import timeit
from collections.abc import Callable


def seconds(call: Callable[[], object]) -> float:
    """The best of five runs of about 50 ms, after a call that compiles and warms up."""
    call()
    number = max(int(0.05 / timeit.timeit(call, number=1)), 1)
    return min(timeit.repeat(call, number=number, repeat=5)) / number
