"""A batch whose raw readings have passed through a scheme's perception. Nothing above it sees pixels."""

from collections.abc import Mapping

import numpy as np
from gymnasium import spaces

from commzoo.comms.perception import Perception
from commzoo.comms.wrappers.observing import BOUND, ObservationWrapper
from commzoo.envs.engine.jit import njit
from commzoo.envs.sensor import Sensor
from commzoo.envs.worlds import View, Worlds
from commzoo.stateful import Stateful

type Array = np.ndarray


class Perceiver(Stateful):
    """Encodes each reading of `n_agents` agents once. One in `self`, such as a photograph, seldom changes."""

    kept = ("held", "codes")

    def __init__(self, perception: Perception, raw: Sensor, n_agents: int) -> None:
        self.perception, self.sensor = perception, perception.sensor(raw)
        self.in_self = (raw.reading or perception.reading).in_self
        self.held = np.full((n_agents * self.in_self, perception.reading.size), np.nan, np.float32)
        self.codes = np.zeros((len(self.held), perception.size), np.float32)

    def own_space(self, raw: spaces.Box) -> spaces.Box:
        return self.perception.own_space(raw) if self.in_self else raw

    def __call__(self, obs: Mapping[str, Array], agents: Array | None = None) -> dict[str, Array]:
        """`obs` with codes. Its leading axes hold all agents, or those with the indices `agents`."""
        own = self._own(obs["self"], agents) if self.in_self else obs["self"]
        return {**obs, "self": own, "objects": self.perception.objects(obs["objects"], obs["mask"])}

    def _own(self, own: Array, agents: Array | None) -> Array:
        rows, plain = own.reshape(-1, own.shape[-1]), own.shape[-1] - self.held.shape[1]
        agents = np.arange(len(rows)) if agents is None else agents
        if len(changed := agents[_changed(rows, self.held, agents)]):
            self.codes[changed] = self.perception.encode(self.held[changed])
        return np.concatenate([rows[:, :plain], self.codes[agents]], axis=1).reshape(*own.shape[:-1], -1)


@njit(cache=True, nogil=True)
def _changed(rows: Array, held: Array, agents: Array) -> Array:
    """Which of `rows` do not end with what their agents `held`. Now they hold that."""
    changed, plain = np.zeros(len(rows), np.bool_), rows.shape[1] - held.shape[1]
    for row, agent in enumerate(agents):
        new, old, differing = rows[row, plain:], held[agent], 0
        for k in range(len(old)):
            differing += np.float32(new[k]) != old[k]
        if differing:
            changed[row], old[:] = True, new
    return changed


class PerceivedWorlds(ObservationWrapper):
    kept = ("inner", "perceiver")
    raw: Mapping[str, Array]
    """The last observations that were perceived, for pictures."""

    def __init__(self, inner: Worlds, perception: Perception) -> None:
        super().__init__(inner)
        assert isinstance(inner.observation_space, spaces.Dict)
        self.perceiver = Perceiver(perception, inner.sensor, self.n_worlds * self.n_agents)
        self.sensor, self.own_space = self.perceiver.sensor, self.perceiver.own_space(self.own_space)
        coded = {"self": self.own_space}
        if "mask" in inner.observation_space.spaces:  # someone else's env declares only `self`
            slots = spaces.flatdim(inner.observation_space["mask"])
            coded["objects"] = spaces.Box(-BOUND, BOUND, (slots, self.sensor.width))
        self.observation_space = spaces.Dict(inner.observation_space.spaces | coded)
        self.claim_observations()

    def _observe(self, view: View, worlds: Array, fresh: bool) -> tuple[dict, dict[str, Array]]:
        self.raw = view.obs
        if len(worlds) == self.n_worlds:
            return self.perceiver(view.obs), {}
        agents = (worlds[:, None] * self.n_agents + np.arange(self.n_agents)).ravel()
        return self.perceiver({key: values[worlds] for key, values in view.obs.items()}, agents), {}


def perceived(worlds: Worlds, perception: Perception | None) -> Worlds:
    return PerceivedWorlds(worlds, perception) if perception else worlds
