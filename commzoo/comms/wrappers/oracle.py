"""The ceiling for any scheme: a whole team's views, merged by true identity, with no channel."""

import numpy as np

from commzoo.comms.fusion.sets import AGE, Sets
from commzoo.envs.engine.jit import njit
from commzoo.stateful import Stateful

type Array = np.ndarray
_NEVER = 2**30  # the age of an object that nobody has sensed


class TeamMap(Stateful):
    """The team's one picture of each world: the mean of an object's latest readings, and their age."""

    kept = ("objects", "ages")

    def __init__(self, n_worlds: int, n_objects: int, width: int, capacity: int, memory: int) -> None:
        self.capacity, self.memory = capacity, memory
        self.objects = np.zeros((n_worlds, n_objects, width), np.float32)
        self.ages = np.full((n_worlds, n_objects), _NEVER)

    def clear(self, worlds: Array) -> None:
        self.ages[worlds] = _NEVER

    def update(self, worlds: Array, own: Array, sensed: Array, ids: Array) -> tuple[Sets, Array]:
        """Take in one step of the chosen `worlds`. Returns what each of their agents knows, and drops.

        An agent gets the `capacity` objects nearest to it.
        """
        rows = len(worlds) * own.shape[1]
        known, dropped = Sets.empty(rows, self.capacity, sensed.shape[-1]), np.zeros(rows, np.int64)
        _update(worlds, own, sensed, ids, self.objects, self.ages, self.memory)
        _hand_out(worlds, own, self.objects, self.ages, known.objects, known.sizes, known.tags, dropped)
        return known, dropped


@njit(cache=True, nogil=True)
def _update(
    worlds: Array, own: Array, sensed: Array, ids: Array, objects: Array, ages: Array, memory: int
) -> None:
    readings = np.empty(objects.shape[1], np.int64)
    for w in worlds:
        for j in range(len(readings)):
            readings[j], ages[w, j] = 0, ages[w, j] + 1 if ages[w, j] < memory else _NEVER
        for agent in range(own.shape[1]):
            for k in range(ids.shape[2]):
                j = ids[w, agent, k]
                if j >= 0:
                    readings[j] += 1
                    ages[w, j] = 0
                    for c in range(objects.shape[2]):
                        mean = objects[w, j, c] if readings[j] > 1 else 0
                        objects[w, j, c] = mean + (sensed[w, agent, k, c] - mean) / readings[j]


@njit(cache=True, nogil=True)
def _hand_out(
    worlds: Array,
    own: Array,
    objects: Array,
    ages: Array,
    known: Array,
    sizes: Array,
    tags: Array,
    dropped: Array,
) -> None:
    capacity, row = known.shape[1], 0
    for w in worlds:
        present = np.flatnonzero(ages[w] < _NEVER)
        for agent in range(own.shape[1]):
            chosen = present
            if len(present) > capacity:
                gaps = (objects[w, present, 0] - own[w, agent, 0]) ** 2
                gaps += (objects[w, present, 1] - own[w, agent, 1]) ** 2
                chosen = present[np.argpartition(gaps, capacity)[:capacity]]
            sizes[row], dropped[row] = len(chosen), len(present) - len(chosen)
            for slot, j in enumerate(chosen):
                tags[row, slot, AGE] = ages[w, j]
                for c in range(objects.shape[2]):
                    known[row, slot, c] = objects[w, j, c]
            row += 1
