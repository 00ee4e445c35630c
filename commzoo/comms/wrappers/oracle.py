"""The ceiling for any scheme: a whole team's views, merged by true identity, with no channel."""

import numpy as np

from commzoo.comms.codecs.units import Units
from commzoo.comms.fusion.sets import AGE, Sets
from commzoo.comms.network.teams import INFO_KEYS
from commzoo.comms.wrappers.knowledge import KnowledgeWorlds
from commzoo.envs.engine.jit import njit
from commzoo.envs.worlds import View, Worlds
from commzoo.errors import UsageError
from commzoo.stateful import Stateful

type Array = np.ndarray
_NEVER = 2**30  # the age of an object that nobody has sensed


class OracleWorlds(KnowledgeWorlds):
    """Every agent knows what anyone on its team senses: the ceiling for a scheme of this `capacity`."""

    kept = ("inner", "map")

    def __init__(
        self, inner: Worlds, capacity: int = 16, memory: int = 0, units: Units | None = None
    ) -> None:
        super().__init__(inner, capacity, units)
        if self.n_objects is None:
            raise UsageError("`ideal` needs each object's true identity, which this env does not give")
        count = self.n_objects
        self.claim_memory((count + self.n_agents * capacity) * (4 * self.sensor.width + 8))
        self.map = TeamMap(self.n_worlds, count, self.sensor.width, capacity, memory)

    def links_in_use(self, view: View) -> Array:
        return view.links[:, :0]

    def _observe(self, view: View, worlds: Array, fresh: bool) -> tuple[dict, dict[str, Array]]:
        if fresh:
            self.map.clear(worlds)
        places = self.units.local(view.obs["self"][..., :2])
        known, dropped = self.map.update(worlds, places, self.units.local(view.obs["objects"]), view.ids)
        info = {key: np.zeros_like(dropped) for key in INFO_KEYS} | {"dropped": dropped}
        return self._shaped(worlds, fresh, self._rows(view.obs["self"], worlds), known, info)


class TeamMap(Stateful):
    """The team's one picture of each world: the mean of an object's latest sightings, and their age."""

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
    sightings = np.empty(objects.shape[1], np.int64)
    for w in worlds:
        for j in range(len(sightings)):
            sightings[j], ages[w, j] = 0, ages[w, j] + 1 if ages[w, j] < memory else _NEVER
        for agent in range(own.shape[1]):
            for k in range(ids.shape[2]):
                j = ids[w, agent, k]
                if j >= 0:
                    sightings[j] += 1
                    ages[w, j] = 0
                    for c in range(objects.shape[2]):
                        mean = objects[w, j, c] if sightings[j] > 1 else 0
                        objects[w, j, c] = mean + (sensed[w, agent, k, c] - mean) / sightings[j]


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
