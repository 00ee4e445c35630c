"""A call at two sizes, as a row of a table."""

from collections.abc import Callable, Iterable
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

from scripts.pages import Table

type Work = Callable[[], int]
"""Does some work, and says how many units that was."""

_ENOUGH = 0.1  # seconds of calls at one size


class Case(NamedTuple):
    call: str
    sizes: tuple[int, ...]
    """The small and the large, or one alone for a call that has no size."""
    of: str
    """What the sizes count."""
    unit: str
    build: Callable[[int], Work]
    """From a size. This is not timed."""
    warm: bool = True
    """Whether a first call, which loads code, is left out. A new process has nothing to warm."""


def doing(units: int, call: Callable[..., object], /, *args: Any, **options: Any) -> Work:
    def work() -> int:
        call(*args, **options)
        return units

    return work


def duration(seconds: float) -> str:
    for unit, name in (1, "s"), (1e-3, "ms"), (1e-6, "us"):
        if seconds >= 0.9995 * unit:
            return f"{seconds / unit:.3g} {name}"
    return f"{seconds * 1e9:.3g} ns"


def measured(work: Work) -> tuple[float, float]:
    """The median seconds for a call, and for a unit."""
    calls: list[tuple[float, int]] = []
    first = perf_counter()
    while not calls or perf_counter() - first < _ENOUGH:
        start, units = perf_counter(), work()
        calls.append((perf_counter() - start, units))
    return median(took for took, _ in calls), median(took / units for took, units in calls)


def _row(case: Case) -> list[str]:
    if case.warm:
        case.build(case.sizes[0])()
    calls, units = zip(*(map(duration, measured(case.build(size))) for size in case.sizes), strict=True)
    if len(case.sizes) == 1:
        return [case.call, case.of, *calls, "", "", "", ""]
    return [case.call, "{:,} and {:,} {}".format(*case.sizes, case.of), *calls, case.unit, *units]


def table(cases: Iterable[Case]) -> Table:
    return [["call", "input", "small", "large", "unit", "a unit, small", "a unit, large"], *map(_row, cases)]
