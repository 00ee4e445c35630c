"""The base of batches whose agents observe the objects that they know, not only those that they sense."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.comms.codecs.units import Units
from commzoo.comms.fusion.sets import AGE, HOPS, MAX_TAG, Sets
from commzoo.comms.network.teams import Network
from commzoo.comms.wrappers.mapping import Mapper
from commzoo.comms.wrappers.observing import BOUND, ObservationWrapper
from commzoo.comms.wrappers.perceived import PerceivedWorlds
from commzoo.envs.engine.jit import njit
from commzoo.envs.maps import HEARD_BLOCKED
from commzoo.envs.worlds import Step, View, Worlds

type Array = np.ndarray


@njit(cache=True, nogil=True)
def _fill_masks_and_ages(sizes: Array, tags: Array, mask: Array, age: Array) -> None:
    for row in range(len(sizes)):
        for i in range(sizes[row]):
            mask[row, i], age[row, i] = True, tags[row, i, AGE]


class KnowledgeWorlds(ObservationWrapper):
    """Observations hold up to `capacity` known objects, still in the world's frame, and their `age`.

    They are float32, but `self` and `objects` are float64 where `units` lie too far from zero for that.
    Where agents make maps, each also observes its `map`, and `self` ends with its surroundings there.
    """

    network: Network | None = None
    """What carries the messages, if there are any."""

    def __init__(self, inner: Worlds, capacity: int, units: Units | None) -> None:
        super().__init__(inner)
        self.units = units = units or Units.plain(self.sensor.width)
        own, reach = self.own_space, np.maximum(BOUND, np.abs(units.origin) + np.abs(units.bounds).max(0))
        self.own_space = (
            spaces.Box(own.low.astype(units.dtype), own.high.astype(units.dtype), dtype=units.dtype)
            if units.far
            else own
        )
        bound = np.tile(reach.astype(units.dtype), (capacity, 1))
        self.observation_space = spaces.Dict(
            {
                "self": self.own_space,
                "objects": spaces.Box(-bound, bound, dtype=units.dtype),
                "mask": spaces.MultiBinary(capacity),
                "age": spaces.Box(0, MAX_TAG, (capacity,), np.float32),
            }
        )
        if "action_mask" in (inner_spaces := getattr(inner.observation_space, "spaces", {})):
            self.observation_space["action_mask"] = inner_spaces["action_mask"]
        if self.comes_and_goes:
            self.observation_space["vacated"] = spaces.Box(0, 1, (), np.bool_)
        self.mapper = self._mapper()
        if self.mapper:
            self.observation_space["self"] = self.own_space = self.mapper.own_space(self.own_space)
            self.observation_space["map"] = spaces.Box(
                0, HEARD_BLOCKED, self.mapper.cells.shape[1:], np.uint8
            )
        self.claim_observations()

    def _mapper(self) -> Mapper | None:
        if not (layout := self.bare.sensor.map_layout):
            return None
        self.claim_memory(self.n_agents * layout.rows * layout.columns)
        perception = self.inner.perceiver.perception if isinstance(self.inner, PerceivedWorlds) else None
        return Mapper(layout, self.n_worlds * self.n_agents, perception)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | (self.mapper.state_dict() if self.mapper else {})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        if self.mapper:
            self.mapper.load_state_dict(state)

    @property
    def bare(self) -> Worlds:
        """The worlds under this layer and under any perception."""
        return self.inner.inner if isinstance(self.inner, PerceivedWorlds) else self.inner

    @abstractmethod
    def links_in_use(self, view: View) -> Array:
        """Those of the env's links that messages are sent on."""

    def seen(self, view: View, fresh: bool) -> View:
        return self._for_policies(super().seen(view, fresh))

    def restart(self, step: Step) -> View:
        known = {key: value for key, value in step.final_obs.items() if key not in ("action_mask", "vacated")}
        view = super().restart(step._replace(final=step.final._replace(obs=known)))
        return self._for_policies(view._replace(vacated=step.final.vacated))

    def _for_policies(self, view: View) -> View:
        """A policy gets `obs` alone, so that must say what is allowed, and whose memory starts afresh."""
        if view.action_mask is not None:
            view = view._replace(obs=view.obs | {"action_mask": view.action_mask})
        if self.comes_and_goes:
            vacated = np.zeros((self.n_worlds, self.n_agents), bool) if view.vacated is None else view.vacated
            view = view._replace(obs=view.obs | {"vacated": vacated})
        return view

    def _shaped(
        self, worlds: Array, fresh: bool, own: Array, known: Sets, info: dict[str, Array]
    ) -> tuple[dict, dict[str, Array]]:
        """Observations and info by world and agent. They may take over the objects of `known`."""
        mask, age = np.zeros(known.tags.shape[:2], bool), np.zeros(known.tags.shape[:2], np.float32)
        _fill_masks_and_ages(known.sizes, known.tags, mask, age)
        own = own.astype(self.units.dtype, copy=False)
        objects = self.units.restored(known.objects, mask) if self.units.far else known.objects
        obs = {"self": own, "objects": objects, "mask": mask, "age": age}
        if self.mapper:
            agents = (worlds[:, None] * self.n_agents + np.arange(self.n_agents)).ravel()
            heard = mask & (known.tags[..., HOPS] > 0) if self.network else mask
            obs["self"] = self.mapper.update(agents, fresh, own, objects, heard, age)
            obs["map"] = self.mapper.cells[agents]
        return (
            {key: value.reshape(-1, self.n_agents, *value.shape[1:]) for key, value in obs.items()},
            {key: value.reshape(-1, self.n_agents) for key, value in info.items()},
        )
