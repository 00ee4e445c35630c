"""`wrap`: frozen communication for any trainer, as flat observations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, overload

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from commzoo.comms.fusion.knowledge import Messaging
from commzoo.comms.network.channel import Channel
from commzoo.comms.network.links import in_reach
from commzoo.comms.network.senders import Sender
from commzoo.comms.network.teams import Network
from commzoo.comms.scheme import Scheme, load
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.comms.wrappers.latents import LatentWorlds, latent_observations, latent_space
from commzoo.envs.external.links import Links, links_of
from commzoo.envs.external.observations import Elements, Roster
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError


class CommunicatingEnv(BaseParallelWrapper):
    """A ParallelEnv in which each agent observes its `self` and the latent of what it knows."""

    def __init__(self, env: ParallelEnv, scheme: Scheme, messaging: Messaging, links: Links | None) -> None:
        self.elements = elements = Elements(env)
        super().__init__(env)
        self.network = Network(scheme, messaging, elements.sensor, 1, len(elements.agents))
        self._links = links
        start, latent = elements.own_start, elements.own_size + np.arange(scheme.codec.latent)
        self._columns = {
            agent: np.r_[start : start + own.shape[0], latent] for agent, own in elements.own_spaces.items()
        }
        self.observation_spaces = {
            agent: latent_space(own, scheme.codec) for agent, own in elements.own_spaces.items()
        }

    def observation_space(self, agent: Any) -> spaces.Box:
        return self.observation_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        observations, infos = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self.network.seed(seed)
        self.network.clear(np.arange(self.network.size))
        self._roster = Roster(self.env)
        return self._talk(observations, infos)

    def step(self, actions: Mapping[Any, Any]) -> tuple[dict, dict, dict, dict, dict]:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self._roster.update(self.env, terminations, truncations)
        observations, infos = self._talk(observations, infos)
        return observations, rewards, terminations, truncations, infos

    def _talk(self, observations: dict, infos: dict) -> tuple[dict, dict]:
        elements, network = self.elements, self.network
        present, sensor = elements.present(self._roster.present), elements.sensor
        own, objects, mask = elements.read(observations, present)
        own = own.astype(network.knowledge.units.dtype, copy=False)
        links, centre = links_of(self.env, self._links, present), sensor.centre(own)
        batch = getattr(self.env.unwrapped, "batch", None)
        links = in_reach(network.channel, links, centre, batch.walls() if isinstance(batch, Worlds) else None)
        known, info = network.step(objects, mask, links, centre)
        flat = latent_observations(
            network.codec, sensor.frame, own, network.knowledge.objects(known), known.mask
        )
        counts = {key: (values * present).tolist() for key, values in info.items()}
        observations, infos = dict(observations), dict(infos)
        for row, agent in enumerate(elements.agents):
            if agent not in observations:
                continue
            observations[agent] = flat[row].take(self._columns[agent])
            infos[agent] = {**infos.get(agent, {}), **{key: values[row] for key, values in counts.items()}}
        return observations, infos


@overload
def wrap(env: Worlds, scheme: Scheme | str | Path, **options: Any) -> LatentWorlds: ...
@overload
def wrap(env: ParallelEnv, scheme: Scheme | str | Path, **options: Any) -> CommunicatingEnv: ...
def wrap(
    env: Any,
    scheme: Scheme | str | Path,
    *,
    links: Links | None = None,
    rounds: int = 3,
    memory: int = 0,
    channel: Channel | Mapping[str, Any] | None = None,
    send: type[Sender] | str = "all",
    **unknown: Any,
) -> Any:
    """Let the agents of a ParallelEnv or a batch talk through a frozen scheme.

    Each observation becomes one flat float32 Box: `self`, then the latent of all that the agent
    knows, re-encoded in its own frame, nearest first. Infos gain `bytes_sent`, `dropped` and
    `clipped`. `links` maps the env to [2, edges]; the default is the env's own `links()`, or else
    everyone. `rounds=0` is the control without messages. `send` chooses what agents say: see `Sender`.
    """
    scheme = scheme if isinstance(scheme, Scheme) else load(scheme)
    options = {"rounds": rounds, "memory": memory, "channel": channel or {}, "send": send}
    messaging = Messaging.of(options | unknown)
    if not isinstance(env, Worlds):
        return CommunicatingEnv(env, scheme, messaging, links)
    if links is not None:
        raise UsageError("a batch brings its own links; `links` is for a ParallelEnv")
    informed = FusedWorlds(env, scheme, messaging)
    return LatentWorlds(informed, informed.network.codec)
