"""`wrap`: frozen communication for any trainer, as flat observations."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, overload

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from commzoo.comms.frame import OwnLatents
from commzoo.comms.fusion.sets import AGE, HOPS
from commzoo.comms.network.channel import Channel
from commzoo.comms.network.links import in_reach
from commzoo.comms.network.messaging import CoderName, Messaging
from commzoo.comms.network.sender import Sender
from commzoo.comms.network.teams import Network
from commzoo.comms.scheme import Scheme, load
from commzoo.comms.wrappers.fused import FusedWorlds
from commzoo.comms.wrappers.latents import LatentWorlds, latent_observations, latent_space
from commzoo.comms.wrappers.mapping import Mapper
from commzoo.comms.wrappers.perceived import Perceiver
from commzoo.comms.wrappers.sources import source_of
from commzoo.envs.external.adapted import as_parallel_env
from commzoo.envs.external.follower import Geometry, OfEnv, layout_of
from commzoo.envs.external.vmas import VmasWorlds, is_vmas
from commzoo.envs.worlds import Snapshot, Worlds
from commzoo.errors import UsageError


class CommunicatingEnv(BaseParallelWrapper):
    """A ParallelEnv in which each agent observes its `self` and the latent of what it knows."""

    def __init__(self, env: ParallelEnv, scheme: Scheme, messaging: Messaging, geometry: Geometry) -> None:
        super().__init__(env)
        layout = layout_of(env, geometry)
        self._source = source_of(env, layout, geometry)
        self._perceiver, self._sensor, own_spaces = None, layout.sensor, layout.own_spaces
        if scheme.perception:
            self._perceiver = perceiver = Perceiver(scheme.perception, layout.sensor, len(layout.agents))
            self._sensor = perceiver.sensor
            own_spaces = {agent: perceiver.own_space(own) for agent, own in own_spaces.items()}
        self._mapper = None
        if map_layout := layout.sensor.map_layout:
            self._mapper = Mapper(map_layout, len(layout.agents), scheme.perception)
            own_spaces = {agent: Mapper.own_space(own) for agent, own in own_spaces.items()}
        self.network = Network(scheme, messaging, self._sensor, 1, len(layout.agents))
        start = layout.own_start
        latent = start + max(own.shape[0] for own in own_spaces.values()) + np.arange(scheme.codec.latent)
        self._agents, self._units = layout.agents, self.network.knowledge.units
        self._encoder = OwnLatents(self.network.codec, self._sensor.frame)
        self._columns = {
            agent: np.r_[start : start + own.shape[0], latent] for agent, own in own_spaces.items()
        }
        if all(len(each) == latent[-1] + 1 for each in self._columns.values()):
            self._columns = {}  # each agent's observation is its whole row
        self.observation_spaces = {
            agent: latent_space(own, scheme.codec) for agent, own in own_spaces.items()
        }

    def observation_space(self, agent: Any) -> spaces.Box:
        return self.observation_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        observations, infos = self._source.reset(seed, options)
        if seed is not None:
            self.network.seed(seed)
        self.network.clear(np.arange(self.network.size))
        return self._talk(observations, infos, fresh=True)

    def step(self, actions: Mapping[Any, Any]) -> tuple[dict, Mapping, Mapping, Mapping, dict]:
        observations, rewards, terminations, truncations, infos = self._source.step(actions)
        observations, infos = self._talk(observations, infos)
        return observations, rewards, terminations, truncations, infos

    def snapshot(self) -> Snapshot:
        """That of a commzoo task's env, with what the agents know and the messages on their way."""
        if not hasattr(self.env, "snapshot"):
            raise UsageError("only a commzoo task can save a moment of an episode")
        state = self.network.state_dict() | (self._mapper.state_dict() if self._mapper else {})
        return Snapshot.around(self, self.env.snapshot(), deepcopy(state))

    def restore(self, snapshot: Snapshot) -> None:
        inner, state = Snapshot.opened(self, snapshot)
        self.env.restore(inner)
        self.network.load_state_dict(state)
        if self._mapper:
            self._mapper.load_state_dict(state)
        self._source.join()

    def _talk(self, observations: Mapping, infos: Mapping, fresh: bool = False) -> tuple[dict, dict]:
        network, sight = self.network, self._source.sight()
        if self._perceiver:
            coded = self._perceiver({"self": sight.own, "objects": sight.objects, "mask": sight.mask})
            sight = sight._replace(own=coded["self"], objects=coded["objects"])
        own, centre = sight.own.astype(self._units.dtype, copy=False), self._sensor.centre(sight.own)
        links, radios = sight.links, centre if sight.places is None else sight.places
        if network.channel.range is not None or network.channel.walls:
            batch = getattr(self.env.unwrapped, "batch", None)
            links = in_reach(
                network.channel, links, radios, batch.walls() if isinstance(batch, Worlds) else None
            )
        if sight.replaced:
            network.forget(np.array(sight.replaced))
        known, info = network.step(sight.objects, sight.mask, links, centre, radios=radios, own=own)
        if sight.left:
            network.forget(np.array(sight.left))
        mask = known.mask
        objects = self._units.restored(known.objects, mask) if self._units.far else known.objects
        if self._mapper:
            heard, ages = mask & (known.tags[..., HOPS] > 0), known.tags[..., AGE]
            own = self._mapper.update(np.arange(len(own)), fresh, own, objects, heard, ages)
        flat = latent_observations(self._encoder, own, objects, mask)
        counts = [
            (each if sight.present is None else each * sight.present).tolist() for each in info.values()
        ]
        observations, infos = dict(observations), dict(infos)
        for agent, row, sent, dropped, clipped in zip(self._agents, flat, *counts, strict=True):
            if agent in observations:
                observations[agent] = row.take(self._columns[agent]) if self._columns else row
                infos[agent] = {
                    **infos.get(agent, {}),
                    "bytes_sent": sent,
                    "dropped": dropped,
                    "clipped": clipped,
                }
        for agent, allowed in sight.action_masks.items():
            infos[agent]["action_mask"] = allowed
        return observations, infos


@overload
def wrap(env: Worlds, scheme: Scheme | str | Path, **options: Any) -> LatentWorlds: ...
@overload
def wrap(
    env: ParallelEnv | AECEnv | gymnasium.Env, scheme: Scheme | str | Path, **options: Any
) -> CommunicatingEnv: ...
def wrap(
    env: Any,
    scheme: Scheme | str | Path,
    *,
    links: OfEnv | None = None,
    places: OfEnv | None = None,
    rounds: int | None = None,
    memory: int | None = None,
    channel: Channel | Mapping[str, Any] | None = None,
    send: type[Sender] | str = "all",
    send_options: Mapping[str, Any] | None = None,
    coder: CoderName | None = None,
    **unknown: Any,
) -> Any:
    """Let the agents of an env or a batch talk through a frozen scheme.

    Each observation becomes one flat float32 Box: `self`, then the latent of all that the agent
    knows, re-encoded in its own frame, nearest first. Infos gain `bytes_sent`, `dropped` and
    `clipped`. `links` maps the env to [2, edges]; the default is the env's own `links()`, or else
    everyone. `places` maps it to [agents, 2]. `rounds=0` is the control without messages.
    `send` chooses what agents say: `all`, `news` or a `Sender`. It brings the defaults of `rounds`,
    `memory` and `coder`, which `Messaging` describes.

    A batch or a VMAS env gives a batch. Any other env gives a ParallelEnv, with action masks in its infos.
    """
    scheme = scheme if isinstance(scheme, Scheme) else load(scheme)
    options = {"rounds": rounds, "memory": memory, "channel": channel or {}, "send": send}
    messaging = Messaging.of(options | {"send_options": send_options or {}, "coder": coder} | unknown)
    geometry = Geometry(links, places)
    if is_vmas(env):
        env = VmasWorlds(env, geometry=geometry)
    elif not isinstance(env, Worlds):
        return CommunicatingEnv(as_parallel_env(env), scheme, messaging, geometry)
    elif any(geometry):
        raise UsageError("a batch brings its own links and places; `links` is for a ParallelEnv")
    fused = FusedWorlds(env, scheme, messaging)
    return LatentWorlds(fused, fused.network.codec)
