"""Following one ParallelEnv through its episodes: who is in them, and what each agent observes."""

from collections.abc import Callable, Mapping
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo.envs import flat_actions
from commzoo.envs.adapters.parallel import TaskEnv
from commzoo.envs.external.adapted import as_it_was_made, scalar, unpacked
from commzoo.envs.external.layout import Layout, Sensed, require_team_size
from commzoo.envs.external.links import checked_links, checked_places
from commzoo.envs.sensor import Sensor
from commzoo.envs.tally import AGENT_KEYS
from commzoo.envs.task import Task
from commzoo.errors import UsageError, one_line

type Array = np.ndarray
type OfEnv = Callable[[Any], Any]


class Geometry(NamedTuple):
    """A user's functions of the env. Each takes the place of what the env itself tells."""

    links: OfEnv | None = None
    """Gives [2, edges]: senders and receivers, as indices into the possible agents."""
    places: OfEnv | None = None
    """Gives [possible agents, 2]."""

    def bound_to(self, env: ParallelEnv, name: str) -> Callable[[], Any] | None:
        if (given := getattr(self, name)) is not None:
            return partial(given, as_it_was_made(env))
        own = getattr(env.unwrapped, "known_places" if name == "places" else name, None)
        return own if callable(own) else None


def layout_of(env: ParallelEnv, geometry: Geometry) -> Layout:
    """An env whose observations are sets may declare `object_frame`, `object_noise` and `object_drift`."""
    if not hasattr(env, "possible_agents"):
        raise UsageError("the env must list in `possible_agents` every agent that can appear")
    require_team_size(len(env.possible_agents))
    seen, moves = {}, {}
    for agent in env.possible_agents:
        try:
            seen[agent], moves[agent] = env.observation_space(agent), env.action_space(agent)
        except (AttributeError, LookupError, TypeError) as error:
            raise UsageError(f"the env has no spaces for {agent}: {one_line(error)}") from error
        if not (isinstance(seen[agent], spaces.Space) and isinstance(moves[agent], spaces.Space)):
            raise UsageError(
                f"{agent}'s spaces must be Gymnasium's, not {seen[agent]!r} and {moves[agent]!r}"
            )
    bare = env.unwrapped
    frame, noise, drift = (getattr(bare, f"object_{name}", None) for name in ("frame", "noise", "drift"))
    task = getattr(bare, "task", None)
    sensor = Sensor.of(task) if isinstance(task, Task) else Sensor(0, dict(frame or {}), noise, drift)
    return Layout(seen, moves, geometry.bound_to(env, "places") is not None, sensor)


class Follower:
    """Resets and steps `env`, checks what comes back, and keeps world `index` of `sensed` up to date.

    Whoever is in `env.agents` acts. An agent that is not there, and has not been flagged as terminated or
    truncated, is waiting. One that was flagged may come back. Some envs flag an agent but never take it out
    of `env.agents`: it counts as gone until the env clears its flags.
    """

    def __init__(
        self,
        env: ParallelEnv,
        layout: Layout,
        geometry: Geometry,
        sensed: Sensed | None = None,
        index: int = 0,
    ) -> None:
        self.env, self.layout = env, layout
        self._links, self._places = geometry.bound_to(env, "links"), geometry.bound_to(env, "places")
        self._onlookers = getattr(env.unwrapped, "onlookers", None)
        self.sensed, self._index = sensed or layout.blank(1), index
        self.listed: list[Any] = []
        """The agents that the env expects actions for. None are left when the episode is over."""
        self.acted: list[Any] = []
        """Those whose last action counted."""
        self.ended: dict[Any, bool] = {}
        """Those whose episode ended in the last step, and whether by termination."""
        self.masks: dict[Any, Any] = {}
        """The action masks that came with the last observations, as the env gave them."""
        self._lists_the_absent = isinstance(env.unwrapped, TaskEnv)  # and tells of them in its infos
        self._open: dict[Any, None] = {}
        self._gone: set[Any] = set()
        self._last_infos: dict[Any, Any] = {}

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[Mapping, Mapping]:
        given: dict[str, Any] = {} if options is None else {"options": options}
        observations, infos = unpacked(self.env.reset(seed=seed, **given), "reset", 2)
        self.forget()
        self.watch(observations, infos, self._agents())
        if not self.listed:
            raise UsageError("the env has no agent in `agents` after its reset")
        return observations, infos

    def forget(self) -> None:
        sensed, w = self.sensed, self._index
        sensed.own[w, :, self.layout.own_start :] = 0
        sensed.objects[w], sensed.mask[w], sensed.action_mask[w] = 0, False, True
        self._open, self._gone, self._last_infos, self.acted, self.ended = {}, set(), {}, [], {}

    def join(self) -> None:
        """Go on from the moment that the env has been put back to."""
        self.forget()
        self.listed = self._agents()
        self._open = dict.fromkeys(self.listed)

    def watch(self, observations: Mapping, infos: Mapping, agents: list[Any]) -> None:
        """Take in a moment at which `agents` act next. Somebody else may have stepped the env to it."""
        self.listed = agents
        self._open.update(dict.fromkeys(self.listed))
        self._read(observations, infos, self.listed)

    def step(self, actions: Mapping[Any, Any]) -> tuple[Mapping, Mapping, Mapping, Mapping, Mapping]:
        result = unpacked(self.env.step(actions), "step", 5)
        observations, rewards, terminated, truncated, infos = result
        if not all(isinstance(part, dict | Mapping) for part in (rewards, terminated, truncated)):
            raise UsageError("the env's rewards, terminations and truncations must be dicts by agent")
        before, self.listed, self.acted, self.ended = self.listed, self._agents(), self.listed, {}
        acting = self.listed
        if self._gone or not self.listed or any(terminated.values()) or any(truncated.values()):
            acting = self._note_endings(before, terminated, truncated, infos)
        if acting != before:
            self._open.update(dict.fromkeys(acting))
        if self._lists_the_absent:
            self._note_own_endings(infos)
        self._read(observations, infos, acting)
        return result

    def _note_own_endings(self, infos: Mapping) -> None:
        self.acted = [
            agent for agent in self.acted if self.sensed.present[self._index, self.layout.rows[agent]]
        ]
        self.ended |= {agent: True for agent, info in infos.items() if info.get("agent_terminated")}

    def _agents(self) -> list[Any]:
        try:
            return list(self.env.agents)
        except AttributeError:
            raise UsageError("the env has no `agents`: its reset must set them") from None

    def _note_endings(
        self, before: list[Any], terminated: Mapping, truncated: Mapping, infos: Any
    ) -> list[Any]:
        """Returns the agents that act next."""
        flagged = {agent for flags in (terminated, truncated) for agent, flag in flags.items() if flag}
        cleared = (terminated.keys() | truncated.keys()) - flagged
        back = self._gone & cleared
        self._open.update(dict.fromkeys(back))
        self.acted = [agent for agent in before if agent not in self._gone - back]
        self._gone = (self._gone - back | flagged) & set(self.listed)
        acting = [agent for agent in self.listed if agent not in self._gone]
        if not acting:
            self.listed = []
        for agent in [agent for agent in self._open if agent in flagged or not acting]:
            del self._open[agent]
            self.ended[agent] = bool(terminated.get(agent))
            self._last_infos[agent] = infos.get(agent) if isinstance(infos, Mapping) else None
        return acting

    def _read(self, observations: Any, infos: Any, acting: list[Any]) -> None:
        if not (isinstance(observations, dict | Mapping) and isinstance(infos, dict | Mapping)):
            raise UsageError(
                f"observations and infos must be dicts by agent, not a {type(observations).__name__} "
                f"and a {type(infos).__name__}"
            )
        rows, sensed, w = self.layout.rows, self.sensed, self._index
        present = sensed.present[w]
        present.fill(False)
        for agent in acting:
            if agent not in rows:
                raise UsageError(f"{agent} is among the env's `agents`, but not its `possible_agents`")
            if agent not in observations:
                raise UsageError(f"no observation was given for {agent}")
            present[rows[agent]] = True
        for agent in self.ended:
            present[rows[agent]] = agent in observations
        for agent in infos.keys() & rows.keys() if self._lists_the_absent else ():
            present[rows[agent]] &= infos[agent].get("present", True)
        waiting = sensed.waiting[w]
        waiting.fill(False)
        if len(self._open) > len(acting):
            waiting[[rows[agent] for agent in self._open.keys() - acting]] = True
        if self._onlookers:
            onlookers = self._onlookers(acting)
            present[[rows[agent] for agent in onlookers]] = True
            observations = {**onlookers, **observations}
        if self.masks:
            self.masks = {}
            sensed.action_mask[w] = True
        for agent, observation in observations.items():
            if agent in rows:  # PettingZoo allows further keys, such as "common"
                try:
                    self._read_observation(agent, observation)
                    if (info := infos.get(agent)) or isinstance(observation, dict):
                        self._read_mask(agent, observation, info)
                except UsageError:
                    raise
                except (AssertionError, LookupError, TypeError, ValueError) as error:
                    raise UsageError(f"{agent}'s observation does not fit its space: {error!r}") from error
        if self._places:
            sensed.places[w] = checked_places(self._places(), sensed.places.shape[1:])

    def _read_observation(self, agent: Any, observation: Any) -> None:
        layout, sensed, w = self.layout, self.sensed, self._index
        row, space = layout.rows[agent], layout.observation_spaces[agent]
        if layout.are_sets:
            objects, mask = np.asarray(observation["objects"]), np.asarray(observation["mask"])
            slots, width = space["objects"].shape
            if objects.shape != (len(mask), width) or mask.ndim != 1 or len(mask) > slots:
                shapes = f"{objects.shape} and {mask.shape}"
                raise UsageError(
                    f"{agent}'s objects and mask have shapes {shapes}, not {slots, width} and {(slots,)}"
                )
            sensed.mask[w, row] = False
            sensed.objects[w, row, : len(mask)], sensed.mask[w, row, : len(mask)] = objects, mask
            observation, space = observation["self"], space["self"]
        if layout.images and layout.images.large:
            observation = layout.images.taken(observation)
        flat: Any = (
            np.asarray(observation).ravel()
            if type(space) is spaces.Box
            else spaces.flatten(space, observation)
        )
        if (len(flat),) != (shape := layout.own_spaces[agent].shape):
            raise UsageError(f"{agent}'s observation has {len(flat)} numbers, but its space has {shape[0]}")
        sensed.own[w, row, layout.own_start : layout.own_start + len(flat)] = flat

    def _read_mask(self, agent: Any, observation: Any, info: Any) -> None:
        for source in observation, info:
            if isinstance(source, dict) and source.get("action_mask") is not None:
                self.masks[agent], size = source["action_mask"], self.layout.mask_sizes[agent]
                if size:
                    mask = flat_actions.flat_mask(self.layout.action_spaces[agent], source["action_mask"])
                    if len(mask) != size:
                        raise UsageError(
                            f"{agent}'s action mask has {len(mask)} flags, but it has {size} actions"
                        )
                    self.sensed.action_mask[self._index, self.layout.rows[agent], :size] = mask
                return

    def links(self) -> Array | None:
        """[2, edges], or None where everyone is linked."""
        return checked_links(self._links(), len(self.layout.agents)) if self._links else None

    def reward_of(self, agent: Any, reward: Any) -> float:
        if (number := scalar(reward)) is None:
            raise UsageError(f"{agent}'s reward must be one number, not {reward!r}".replace("\n", ""))
        return number

    def figures(self) -> dict[str, float]:
        """Each number in the agents' last infos, as its mean over them."""
        found: dict[str, list[float]] = {}
        for info in self._last_infos.values():
            for name, value in info.items() if isinstance(info, Mapping) else ():
                if isinstance(name, str) and name not in AGENT_KEYS and (number := scalar(value)) is not None:
                    found.setdefault(name, []).append(number)
        return {name: fmean(values) for name, values in found.items()}
