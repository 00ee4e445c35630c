"""Batches whose agents observe what they know after talking, not only what they sense."""

import numpy as np
from gymnasium import spaces

from commzoo.comms.foreign import Foreign
from commzoo.comms.ideal import TeamMap
from commzoo.comms.knowledge import Messaging
from commzoo.comms.links import in_reach
from commzoo.comms.network import INFO_KEYS, Network
from commzoo.comms.observing import BOUND, Observing
from commzoo.comms.scheme import Scheme
from commzoo.comms.sets import AGE, MAX_TAG, Sets
from commzoo.envs.worlds import View, Worlds
from commzoo.errors import UsageError

type Array = np.ndarray


class _Knowing(Observing):
    """Observations hold up to `capacity` known objects, still in the world's frame, and their `age`."""

    def __init__(self, inner: Worlds, capacity: int) -> None:
        super().__init__(inner)
        self.observation_space = spaces.Dict(
            {
                "self": self.own_space,
                "objects": spaces.Box(-BOUND, BOUND, (capacity, self.sensor.width), np.float32),
                "mask": spaces.MultiBinary(capacity),
                "age": spaces.Box(0, MAX_TAG, (capacity,), np.float32),
            }
        )

    def _shaped(self, own: Array, known: Sets, info: dict[str, Array]) -> tuple[dict, dict[str, Array]]:
        age = known.tags[..., AGE].astype(np.float32)
        obs = {"self": own, "objects": known.objects.numpy().copy(), "mask": known.mask, "age": age}
        return (
            {key: value.reshape(-1, self.n_agents, *value.shape[1:]) for key, value in obs.items()},
            {key: value.reshape(-1, self.n_agents) for key, value in info.items()},
        )


class Informed(_Knowing):
    """Agents talk through a frozen `scheme`. With no rounds they only remember what they sensed."""

    kept = ("inner", "network")

    def __init__(self, inner: Worlds, scheme: Scheme, messaging: Messaging) -> None:
        super().__init__(inner, scheme.codec.capacity)
        self.network = Network(scheme, messaging, self.sensor, self.n_worlds, self.n_agents)
        self.rounds = messaging.rounds

    def reset(self, seed: int | None = None) -> View:
        view = self.inner.reset(seed)
        if seed is not None:
            self.network.seed(seed)
        return self.seen(view, fresh=True)

    def links_in_use(self, view: View) -> Array:
        """Those of the env's links that messages are sent on."""
        return self._in_reach(view)[:, : None if self.rounds else 0]

    def _in_reach(self, view: View) -> Array:
        centre = self.sensor.centre(view.obs["self"].reshape(self.network.size, -1))
        return in_reach(self.network.channel, view.links, centre, self)

    def _among(self, view: View, worlds: Array) -> tuple[Array, Array]:
        """The rows of the chosen `worlds`, and their links as indices into those."""
        rows = (worlds[:, None] * self.n_agents + np.arange(self.n_agents)).ravel()
        links = self._in_reach(view)
        if len(worlds) < self.n_worlds:
            links = np.searchsorted(rows, links[:, np.isin(links[0] // self.n_agents, worlds)])
        return rows, links

    def _observe(self, view: View, worlds: Array, fresh: bool) -> tuple[dict, dict[str, Array]]:
        own, objects, mask = (self._rows(view.obs[key], worlds) for key in ("self", "objects", "mask"))
        rows, links = self._among(view, worlds)
        if fresh:
            self.network.clear(rows)
        known, info = self.network.step(objects, mask, links, self.sensor.centre(own), rows)
        if "present" in view.info:
            info = {key: values * self._rows(view.info["present"], worlds) for key, values in info.items()}
        return self._shaped(own, known, info)


class Ideal(_Knowing):
    """Every agent knows what anyone on its team senses: the ceiling for a scheme of this `capacity`."""

    kept = ("inner", "map")

    def __init__(self, inner: Worlds, capacity: int = 16, memory: int = 0) -> None:
        super().__init__(inner, capacity)
        if isinstance(inner, Foreign) and inner.elements.are_sets:
            raise UsageError("`ideal` needs each object's true identity, which this env does not give")
        count = self.n_agents if isinstance(inner, Foreign) else self.task.object_count
        self.map = TeamMap(self.n_worlds, count, self.sensor.width, capacity, memory)

    def links_in_use(self, view: View) -> Array:
        return view.links[:, :0]

    def _observe(self, view: View, worlds: Array, fresh: bool) -> tuple[dict, dict[str, Array]]:
        if fresh:
            self.map.clear(worlds)
        known, dropped = self.map.update(worlds, view.obs["self"], view.obs["objects"], view.ids)
        info = {key: np.zeros_like(dropped) for key in INFO_KEYS} | {"dropped": dropped}
        return self._shaped(self._rows(view.obs["self"], worlds), known, info)
