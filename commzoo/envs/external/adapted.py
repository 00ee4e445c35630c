"""Gymnasium's envs with Tuple spaces, and turn-based envs, as ParallelEnvs."""

import inspect
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import aec_to_parallel

from commzoo.errors import UsageError


def _foragers(env: Any) -> Any:
    return [player.position for player in env.players]


def _robots(env: Any) -> Any:
    return [(agent.x, agent.y) for agent in env.agents]


# Where the agents stand, by the package that an env comes from.
_PLACES: dict[str, Callable[[Any], Any]] = {"lbforaging": _foragers, "rware": _robots}


def _declare_as(adapter: ParallelEnv, env: Any) -> None:
    """Let `adapter` declare of itself what `env` does."""
    for name in "links", "state", "state_space", "object_frame", "object_noise", "object_drift":
        if hasattr(env, name):
            setattr(adapter, name, getattr(env, name))


def package_of(env: object) -> str:
    return type(env).__module__.partition(".")[0]


def as_parallel_env(env: Any) -> ParallelEnv:
    if isinstance(env, ParallelEnv):
        return env
    if isinstance(env, AECEnv):
        return aec_to_parallel(env) if env.metadata.get("is_parallelizable") else TurnBasedEnv(env)
    if isinstance(env, gymnasium.Env):
        return TupleEnv(env)
    raise UsageError(
        f"expected an env of PettingZoo or VMAS, or of Gymnasium with Tuple spaces, not {type(env).__name__}"
    )


def as_it_was_made(env: ParallelEnv) -> Any:
    """The env that a user's function of links or places knows."""
    return getattr(env, "adapted_from", env)


class TupleEnv(ParallelEnv):
    """Agent `agent_i` has part i of the observation, the action and the reward. One reward goes to all."""

    def __init__(self, env: gymnasium.Env) -> None:
        seen, moves = env.observation_space, env.action_space
        if not (
            isinstance(seen, spaces.Tuple) and isinstance(moves, spaces.Tuple) and len(seen) == len(moves)
        ):
            raise UsageError(
                "a Gymnasium env needs Tuple spaces with a part for each agent, "
                f"not {type(seen).__name__} observations and {type(moves).__name__} actions"
            )
        self.adapted_from, self.render_mode = env, env.render_mode
        self.metadata = {"name": env.spec.id if env.spec else type(env).__name__, **env.metadata}
        self.possible_agents = [f"agent_{k}" for k in range(len(seen))]
        self.observation_spaces = dict(zip(self.possible_agents, seen, strict=True))
        self.action_spaces = dict(zip(self.possible_agents, moves, strict=True))
        self.agents: list[str] = []
        _declare_as(self, env.unwrapped)
        if package_of(env.unwrapped) in _PLACES:
            self.known_places = partial(_PLACES[package_of(env.unwrapped)], env.unwrapped)

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        observations, info = unpacked(self.adapted_from.reset(seed=seed, options=options), "reset", 2)
        self.agents = self.possible_agents.copy()
        return self.by_agent("observations", observations), self.infos(info)

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        result = self.adapted_from.step(tuple([actions[agent] for agent in self.possible_agents]))
        observations, rewards, terminated, truncated, info = unpacked(result, "step", 5)
        terminated, truncated = self.by_agent("flags", terminated), self.by_agent("flags", truncated)
        if all(terminated[agent] or truncated[agent] for agent in self.agents):
            self.agents = []
        seen, paid = self.by_agent("observations", observations), self.by_agent("rewards", rewards)
        return seen, paid, terminated, truncated, self.infos(info)

    def by_agent(self, what: str, values: Any) -> dict[str, Any]:
        if not isinstance(values, tuple | list) and not getattr(values, "ndim", 0):
            return dict.fromkeys(self.possible_agents, values)
        if len(values) != len(self.possible_agents):
            raise UsageError(f"the env gave {len(values)} {what} for {len(self.possible_agents)} agents")
        return dict(zip(self.possible_agents, values, strict=True))

    def infos(self, info: Mapping[str, Any]) -> dict[str, dict]:
        """Each agent gets the env's info, with its own part of the action mask."""
        infos = {agent: dict(info) for agent in self.possible_agents}
        if "action_mask" in info:
            for agent, mask in self.by_agent("action masks", info["action_mask"]).items():
                infos[agent]["action_mask"] = mask
        return infos

    def render(self) -> Any:
        bare = self.adapted_from.unwrapped
        if "mode" in inspect.signature(bare.render).parameters:  # as in Gym, which ignores `render_mode`
            return bare.render(mode=self.render_mode or "rgb_array")  # type: ignore[call-arg]
        return self.adapted_from.render()

    def close(self) -> None:
        self.adapted_from.close()


class TurnBasedEnv(ParallelEnv):
    """A step is one move. `agents` holds only the agent whose turn it is, and the others wait."""

    def __init__(self, env: AECEnv) -> None:
        self.adapted_from, self.metadata, self.possible_agents = env, env.metadata, env.possible_agents
        self.render_mode = getattr(env, "render_mode", None)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.render, self.close = env.render, env.close
        self.agents: list[Any] = []
        _declare_as(self, env.unwrapped)

    def onlookers(self, movers: Container[Any]) -> dict[Any, Any]:
        """The observations of the players who wait for their turn. They talk too."""
        env = self.adapted_from
        playing = (agent for agent in env.agents if not (env.terminations[agent] or env.truncations[agent]))
        return {agent: env.observe(agent) for agent in playing if agent not in movers}

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self.adapted_from.reset(seed=seed, options=options)
        observations, _, _, infos = self._next_turn()
        return observations, infos

    def step(self, actions: Mapping[Any, Any]) -> tuple[dict, dict, dict, dict, dict]:
        env = self.adapted_from
        env.step(actions[env.agent_selection])
        rewards = dict(env.rewards)
        observations, terminated, truncated, infos = self._next_turn()
        return observations, rewards, terminated, truncated, infos

    def _next_turn(self) -> tuple[dict, dict, dict, dict]:
        """What the next agent to move finds, and those that end before it."""
        env, observations, terminated, truncated, infos = self.adapted_from, {}, {}, {}, {}
        self.agents = []
        while env.agents and not self.agents:
            agent = env.agent_selection
            observations[agent], _, terminated[agent], truncated[agent], infos[agent] = env.last()
            if terminated[agent] or truncated[agent]:
                env.step(None)
            else:
                self.agents = [agent]
        return observations, terminated, truncated, infos


def unpacked(result: Any, call: str, count: int) -> Any:
    """The `result` of an env's `reset` or `step`, if it has the `count` parts that today's interface has."""
    if not isinstance(result, tuple | list) or len(result) != count:
        parts = "observations, infos" if count == 2 else "observations, rewards, terminated, truncated, infos"
        raise UsageError(f"the env's {call} must return ({parts}); it seems to follow an older interface")
    return result


def scalar(value: Any) -> float | None:
    """`value` as a float, if it is one number or truth value."""
    if isinstance(value, float | int | np.number | np.bool_):
        return float(value)
    if not isinstance(value, str | bytes) and getattr(value, "shape", None) in ((), (1,)):
        return scalar(value.item())
    return None
