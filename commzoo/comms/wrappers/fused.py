"""Batches whose agents observe what they know after talking, not only what they sense."""

import numpy as np
from gymnasium import spaces

from commzoo.comms.codecs.units import Units
from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.fusion.sets import AGE, MAX_TAG, Sets
from commzoo.comms.network.links import in_reach
from commzoo.comms.network.teams import INFO_KEYS, Network, bytes_needed
from commzoo.comms.scheme import Scheme
from commzoo.comms.wrappers.observing import BOUND, ObservationWrapper
from commzoo.comms.wrappers.oracle import TeamMap
from commzoo.envs.worlds import Step, View, Worlds
from commzoo.errors import UsageError

type Array = np.ndarray


def _with_action_mask(view: View) -> View:
    return (
        view if view.action_mask is None else view._replace(obs=view.obs | {"action_mask": view.action_mask})
    )


class _Knowing(ObservationWrapper):
    """Observations hold up to `capacity` known objects, still in the world's frame, and their `age`.

    They are float32, but `self` and `objects` are float64 where `units` lie too far from zero for that.
    """

    def __init__(self, inner: Worlds, capacity: int, units: Units | None) -> None:
        super().__init__(inner)
        self.units = units = units or Units.plain(self.sensor.width)
        own, reach = self.own_space, np.maximum(BOUND, np.abs(units.origin) + np.abs(units.bounds).max(0))
        self.own_space = spaces.Box(own.low, own.high, dtype=units.dtype) if units.far else own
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
        self.claim_observations()

    def seen(self, view: View, fresh: bool) -> View:
        return _with_action_mask(super().seen(view, fresh))

    def restart(self, step: Step) -> View:
        known = {key: value for key, value in step.final_obs.items() if key != "action_mask"}
        return _with_action_mask(super().restart(step._replace(final=step.final._replace(obs=known))))

    def _shaped(self, own: Array, known: Sets, info: dict[str, Array]) -> tuple[dict, dict[str, Array]]:
        age = known.tags[..., AGE].astype(np.float32)
        own, mask = own.astype(self.units.dtype, copy=False), known.mask
        objects = self.units.restored(known.objects, mask)
        obs = {"self": own, "objects": objects, "mask": mask, "age": age}
        return (
            {key: value.reshape(-1, self.n_agents, *value.shape[1:]) for key, value in obs.items()},
            {key: value.reshape(-1, self.n_agents) for key, value in info.items()},
        )


class FusedWorlds(_Knowing):
    """Agents talk through a frozen `scheme`. With no rounds they only remember what they sensed."""

    kept = ("inner", "network")

    def __init__(self, inner: Worlds, scheme: Scheme, messaging: Messaging) -> None:
        super().__init__(inner, scheme.codec.capacity, scheme.codec.units())
        agent, link = bytes_needed(scheme, messaging)
        self.claim_memory(self.n_agents * agent, link)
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
        radios = self._radios(view, np.arange(self.n_worlds))
        return in_reach(self.network.channel, view.links, radios, self.walls())

    def _radios(self, view: View, worlds: Array) -> Array | None:
        """Where the agents of the chosen `worlds` are, [rows, 2], if that is known."""
        if view.places is None:
            return self.sensor.centre(self._rows(view.obs["self"], worlds))
        return self._rows(view.places, worlds)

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
        known, info = self.network.step(
            objects, mask, links, self.sensor.centre(own), rows, self._radios(view, worlds)
        )
        if view.present is not None:
            info = {key: values * self._rows(view.present, worlds) for key, values in info.items()}
        return self._shaped(own, known, info)


class OracleWorlds(_Knowing):
    """Every agent knows what anyone on its team senses: the ceiling for a scheme of this `capacity`."""

    kept = ("inner", "map")
    network = None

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
        return self._shaped(self._rows(view.obs["self"], worlds), known, info)
