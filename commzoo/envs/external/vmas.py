"""A VMAS env as a batch: all its worlds step in one call. VMAS itself is imported only by its users."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.envs.external.adapted import package_of
from commzoo.envs.external.base import LaidOutWorlds
from commzoo.envs.external.copies import blaming_the_env
from commzoo.envs.external.follower import Geometry
from commzoo.envs.external.layout import Layout
from commzoo.envs.external.links import checked_links, checked_places, links_among
from commzoo.envs.rng import streams
from commzoo.envs.worlds import LINK_BYTES, Step, View
from commzoo.errors import UsageError

type Array = np.ndarray


def is_vmas(env: object) -> bool:
    return package_of(env) == "vmas" and hasattr(env, "scenario")


def _in_order(values: Any) -> list[Any]:
    """VMAS gives a list, or with `dict_spaces` a dict, in the order of its agents."""
    return list(values.values() if isinstance(values, Mapping) else values)


def _flat(observation: Any, space: Any) -> Array:
    if isinstance(space, spaces.Dict):
        return np.concatenate([_flat(observation[key], each) for key, each in space.items()], axis=1)
    return observation.numpy(force=True).reshape(len(observation), -1)


class VmasWorlds(LaidOutWorlds):
    """The worlds of `env`, which `vmas.make_env` made. Agents' places are their positions.

    A user's `geometry` speaks of the whole batch: links number agents as `world * n_agents + agent`, and
    places are [worlds, agents, 2]. VMAS has one random stream for all worlds. So one seed gives one run, but
    a world's later episodes depend on when the others ended.
    """

    def __init__(self, env: Any, with_state: bool = False, geometry: Geometry = Geometry()) -> None:  # noqa: B008
        self.env, self._geometry, names = env, geometry, [agent.name for agent in env.agents]
        if len(set(names)) < len(names):
            names = [f"{name}_{k}" for k, name in enumerate(names)]
        seen, moves = {}, {}
        for name, agent, observation in zip(names, env.agents, self._observations(), strict=True):
            seen[name] = _gymnasium(env.get_agent_observation_space(agent, observation))
            moves[name] = _gymnasium(env.get_agent_action_space(agent))
        layout = Layout(seen, moves, placed=True)
        super().__init__(layout, env.num_envs, with_state)
        self.time_limit = env.max_steps
        self.claim_memory(48 * self.n_agents * layout.own_size, LINK_BYTES)
        self._sensed = layout.blank(self.n_worlds)
        self._sensed.present.fill(True)
        self._everyone = None if geometry.links else links_among(self._sensed.present, [None])

    def _observations(self) -> list[Any]:
        (observations,) = self.env.get_from_scenario(True, False, False, False)
        return _in_order(observations)

    def reset(self, seed: int | None = None) -> View:
        with blaming_the_env("reset"):
            start = None if seed is None else int(streams(seed, 1)[0, 0] >> 33)
            return self._view(_in_order(self.env.reset(seed=start)))

    def restart(self, step: Step) -> View:
        if step.ended.all():
            return self.reset()
        with blaming_the_env("reset"):
            for world in np.flatnonzero(step.ended).tolist():
                self.env.reset_at(world, return_observations=False)
            return self._view(self._observations())

    def advance(self, actions: Any) -> Step:
        env, rows = self.env, np.reshape(actions, (self.n_worlds, self.n_agents, self._row_size))
        by_agent = rows.transpose(1, 0, 2).astype(np.float32 if env.continuous_actions else np.int64)
        sizes = map(env.get_agent_action_size, env.agents)
        with blaming_the_env("step"):
            observations, paid, *flags, infos = env.step(
                [each[:, :n] for each, n in zip(by_agent, sizes, strict=True)]
            )
        rewards = np.stack(
            [each.numpy(force=True).reshape(-1) for each in _in_order(paid)], axis=1, dtype=np.float32
        )
        self.layout.require_finite_rewards(rewards)
        terminated, truncated = self._endings([each.numpy(force=True) for each in flags])
        view, ended = self._view(_in_order(observations)), terminated | truncated
        figures = _figures(_in_order(infos), ended) if ended.any() else {}
        return Step(view, view, rewards, terminated, truncated, figures=figures)

    def _endings(self, flags: list[Array]) -> tuple[Array, Array]:
        if len(flags) == 2:
            terminated, timed_out = flags
        else:  # the env tells only that an episode is over
            (timed_out,) = flags
            terminated = (
                self.env.scenario.done().numpy(force=True) & timed_out if timed_out.any() else timed_out
            )
        return terminated.copy(), timed_out & ~terminated

    def _view(self, observations: list[Any]) -> View:
        layout, sensed, geometry = self.layout, self._sensed, self._geometry
        for row, (observation, space) in enumerate(
            zip(observations, layout.observation_spaces.values(), strict=True)
        ):
            flat = _flat(observation, space)
            sensed.own[:, row, layout.own_start : layout.own_start + flat.shape[1]] = flat
            sensed.places[:, row] = self.env.agents[row].state.pos.numpy(force=True)
        if geometry.places:
            sensed.places[...] = checked_places(geometry.places(self.env), sensed.places.shape)
        if self._everyone is not None:
            return self.view_of(sensed, self._everyone.copy())
        assert geometry.links
        links = checked_links(geometry.links(self.env), sensed.present.size)
        if (links[0] // self.n_agents != links[1] // self.n_agents).any():
            raise UsageError("a link joins agents of two worlds")
        return self.view_of(sensed, links[:, links[0] != links[1]])

    def picture(self) -> Array:
        with blaming_the_env("render"):
            return self.env.render(mode="rgb_array", env_index=0)

    def close(self) -> None:
        if self.env.viewer is not None:
            self.env.viewer.close()
            self.env.viewer = None


def _gymnasium(space: Any) -> spaces.Space:
    """VMAS describes itself in the spaces of Gym, Gymnasium's forerunner."""
    if hasattr(space, "spaces"):
        return spaces.Dict({key: _gymnasium(each) for key, each in space.spaces.items()})
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec)
    if hasattr(space, "n"):
        return spaces.Discrete(space.n)
    return spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32))


def _figures(infos: list[Mapping[str, Any]], ended: Array) -> dict[str, Array]:
    """Each info that has one number for each world, as its mean over the agents."""
    found: dict[str, list[Array]] = {}
    for info in infos:
        for name, values in info.items():
            if getattr(values, "shape", None) in ((len(ended),), (len(ended), 1)):
                found.setdefault(name, []).append(values.numpy(force=True).ravel())
    return {name: np.where(ended, np.mean(values, axis=0), np.nan) for name, values in found.items()}
