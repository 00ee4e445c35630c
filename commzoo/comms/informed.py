"""Batches whose agents observe what they know after talking, not only what they sense."""

from abc import abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.comms.codecs import Codec
from commzoo.comms.foreign import Foreign
from commzoo.comms.frame import own_latents
from commzoo.comms.ideal import TeamMap
from commzoo.comms.knowledge import Messaging
from commzoo.comms.links import in_reach
from commzoo.comms.network import INFO_KEYS, Network
from commzoo.comms.scheme import Scheme
from commzoo.comms.sensor import Sensor
from commzoo.comms.sets import AGE, MAX_TAG, Sets
from commzoo.envs.worlds import Step, View, Worlds, WorldsWrapper
from commzoo.errors import UsageError

Array = np.ndarray
LATENT_BOUND = 1e4  # far above any latent of a set in range; trainers want finite spaces


def sensor_of(worlds: Worlds) -> Sensor:
    while isinstance(worlds, WorldsWrapper):
        worlds = worlds.inner
    return worlds.elements.sensor if isinstance(worlds, Foreign) else Sensor.of(worlds.task)


class _Observing(WorldsWrapper):
    """A wrapper that works out new observations world by world, and after a reset only for the new ones."""

    _inner_step: Step

    def __init__(self, inner: Worlds) -> None:
        super().__init__(inner)
        if not isinstance(inner.observation_space, spaces.Dict):
            raise UsageError("this batch is wrapped already")
        self.sensor = sensor_of(inner)
        self.own_space: Any = inner.observation_space["self"]

    @abstractmethod
    def _observe(self, view: View, worlds: Array, fresh: bool) -> tuple[Any, dict[str, Array]]:
        """Observations and info of the chosen `worlds`, which have just been reset if `fresh`."""

    def reset(self, seed: int | None = None) -> View:
        return self.seen(self.inner.reset(seed), fresh=True)

    def advance(self, actions: Any) -> Step:
        self._inner_step = step = self.inner.advance(actions)
        view = self.seen(step.final, fresh=False)
        return step._replace(view=view, final=view)

    def restart(self, step: Step) -> View:
        view, ended = self.inner.restart(self._inner_step), np.flatnonzero(step.ended)
        obs, info = self._observe(view, ended, fresh=True)
        info = {key: _patched(step.final.info[key], ended, value) for key, value in info.items()}
        return view._replace(obs=_patched(step.final_obs, ended, obs), info={**view.info, **info})

    def seen(self, view: View, fresh: bool) -> View:
        """What agents observe after one more step, in which `inner` shows `view`."""
        obs, info = self._observe(view, np.arange(self.n_worlds), fresh)
        return view._replace(obs=obs, info={**view.info, **info})

    def _rows(self, array: Array, worlds: Array) -> Array:
        """`array` [all worlds, agents, ...] as one row for each agent of the chosen `worlds`."""
        chosen = array if len(worlds) == self.n_worlds else array[worlds]
        return chosen.reshape(-1, *array.shape[2:])


def _patched(whole: Any, worlds: Array, part: Any) -> Any:
    if isinstance(whole, dict):
        return {key: _patched(whole[key], worlds, part[key]) for key in whole}
    whole = whole.copy()
    whole[worlds] = part
    return whole


class _Knowing(_Observing):
    """Observations hold up to `capacity` known objects, still in the world's frame, and their `age`."""

    def __init__(self, inner: Worlds, capacity: int) -> None:
        super().__init__(inner)
        self.observation_space = spaces.Dict(
            {
                "self": self.own_space,
                "objects": spaces.Box(-LATENT_BOUND, LATENT_BOUND, (capacity, self.sensor.width), np.float32),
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

    def reset(self, seed: int | None = None) -> View:
        view = self.inner.reset(seed)
        if seed is not None:
            self.network.seed(seed)
        return self.seen(view, fresh=True)

    def links_in_use(self, view: View) -> Array:
        """Those of the env's links that messages are sent on."""
        return self._in_reach(view)[:, : None if self.network.messaging.rounds else 0]

    def _in_reach(self, view: View) -> Array:
        places = view.obs["self"][..., :2].reshape(-1, 2) if self.sensor.placed else None
        return in_reach(self.network.channel, view.links, places, self)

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
        centre = own[:, :2] if self.sensor.placed else None
        known, info = self.network.step(objects, mask, links, centre, rows)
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


def latent_space(own: Any, codec: Codec) -> spaces.Box:
    bound = np.full(codec.latent, LATENT_BOUND)
    low, high = np.r_[own.low, -bound].astype(np.float32), np.r_[own.high, bound].astype(np.float32)
    return spaces.Box(low, high)


def latent_observations(codec: Codec, frame: Any, own: Array, objects: Array, mask: Array) -> Array:
    """float32 [rows, s + latent]: `self`, then what the agent knows, encoded in its own frame."""
    latents = own_latents(codec, frame, own, objects, mask).clip(-LATENT_BOUND, LATENT_BOUND)
    return np.concatenate([own, latents], axis=1)


class Latents(_Observing):
    """Each observation of `inner` as one flat vector, for a stock MLP."""

    def __init__(self, inner: Worlds, codec: Codec) -> None:
        super().__init__(inner)
        self.codec = codec
        self.observation_space = latent_space(self.own_space, codec)

    def _observe(self, view: View, worlds: Array, fresh: bool) -> tuple[Array, dict[str, Array]]:
        own, objects, mask = (self._rows(view.obs[key], worlds) for key in ("self", "objects", "mask"))
        flat = latent_observations(self.codec, self.sensor.frame, own, objects, mask)
        return flat.reshape(len(worlds), self.n_agents, -1), {}
