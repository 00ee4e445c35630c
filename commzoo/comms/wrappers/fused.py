"""A batch whose agents observe what they know after rounds of messages."""

from typing import Any

import numpy as np

from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.network.links import in_reach
from commzoo.comms.network.teams import Network, bytes_needed
from commzoo.comms.scheme import Scheme
from commzoo.comms.wrappers.knowledge import KnowledgeWorlds
from commzoo.comms.wrappers.perceived import perceived
from commzoo.envs.worlds import Step, View, Worlds

type Array = np.ndarray


class FusedWorlds(KnowledgeWorlds):
    """Agents talk through a frozen `scheme`. With no rounds they only remember what they sensed."""

    kept = ("inner", "network")
    network: Network

    def __init__(self, inner: Worlds, scheme: Scheme, messaging: Messaging) -> None:
        super().__init__(perceived(inner, scheme.perception), scheme.codec.capacity, scheme.codec.units())
        agent, link = bytes_needed(scheme, messaging)
        self.claim_memory(self.n_agents * agent, link)
        self.network = Network(scheme, messaging, self.sensor, self.n_worlds, self.n_agents)
        self.rounds = messaging.n_rounds
        self.speaking: Array | None = None
        """bool [worlds, agents]: who may speak in the next step, if not all. An episode's first lets all."""
        self._agents = np.arange(self.network.size).reshape(self.n_worlds, self.n_agents)

    def reset(self, seed: int | None = None) -> View:
        view = self.inner.reset(seed)
        if seed is not None:
            self.network.seed(seed)
        return self.seen(view, fresh=True)

    def advance(self, actions: Any) -> Step:
        """Whoever takes over a row starts with nothing of what its last agent knew."""
        self._inner_step = step = self.inner.advance(actions)
        if step.replaced is not None and step.replaced.any():
            self.network.forget(np.flatnonzero(step.replaced))
        view = self.seen(step.final, fresh=False)
        if step.own_turns is not None and (left := step.left).any():
            self.network.forget(np.flatnonzero(left))
        return step._replace(view=view, final=view)

    def links_in_use(self, view: View) -> Array:
        return self._in_reach(view)[:, : None if self.rounds else 0]

    def _in_reach(self, view: View) -> Array:
        radios = self._radios(view, self._all_worlds)
        return in_reach(self.network.channel, view.links, radios, self.walls())

    def _radios(self, view: View, worlds: Array) -> Array | None:
        """Where the agents of the chosen `worlds` are, [rows, 2], if that is known."""
        if view.places is None:
            return self.sensor.centre(self._rows(view.obs["self"], worlds))
        return self._rows(view.places, worlds)

    def _among(self, view: View, worlds: Array) -> tuple[Array, Array]:
        """The rows of the chosen `worlds`, and their links as indices into those."""
        links = self._in_reach(view)
        if len(worlds) == self.n_worlds:
            return self._agents.ravel(), links
        rows, index = self._agents[worlds].ravel(), np.full(self.network.size, -1)
        index[rows] = np.arange(len(rows))
        return rows, index[links.compress(index[links[0]] >= 0, axis=1)]

    def _observe(self, view: View, worlds: Array, fresh: bool) -> tuple[dict, dict[str, Array]]:
        own, objects, mask = [self._rows(view.obs[key], worlds) for key in ("self", "objects", "mask")]
        rows, links = self._among(view, worlds)
        if fresh:
            self.network.clear(rows)
        speaking = None if fresh or self.speaking is None else self._rows(self.speaking, worlds)
        known, info = self.network.step(
            objects, mask, links, self.sensor.centre(own), rows, self._radios(view, worlds), own, speaking
        )
        if view.present is not None:
            info = {key: values * self._rows(view.present, worlds) for key, values in info.items()}
        return self._shaped(worlds, fresh, own, known, info)
