"""A batch as a Stable-Baselines3 VecEnv. Only this module needs that library, and through it torch."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from commzoo.envs.adapters.rows import info_rows, row_of
from commzoo.envs.adapters.vector import AgentVectorEnv
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError

try:
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn
except ModuleNotFoundError as error:
    raise UsageError(f"{error}: run `pip install stable-baselines3`, or install the `sb3` extra") from error

_OF_ONE_ENV = {"observation_space": "single_observation_space", "action_space": "single_action_space"}


class AgentVecEnv(VecEnv):
    """`AgentVectorEnv` in SB3's conventions, with the episode statistics of a `Monitor`.

    A new attribute belongs to the envs that it is set on. Those of the `AgentVectorEnv` are shared, so
    they can only be set, and its methods only be called, for all envs at once.
    """

    def __init__(self, worlds: Worlds, render_mode: str | None = None) -> None:
        self.vector = vector = AgentVectorEnv(worlds, render_mode, statistics=True)
        self._own: dict[str, dict[int, Any]] = {}
        super().__init__(vector.num_envs, vector.single_observation_space, vector.single_action_space)
        self.metadata = vector.screen.metadata
        self._actions: np.ndarray | None = None

    def reset(self) -> Any:
        # `seed(s)` leaves s, s + 1, ... here. The batch spreads s alone, so that runs s and s + 1 differ.
        obs, _ = self.vector.reset(seed=self._seeds[0])
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = info_rows(self.vector.screen.view.info, self.num_envs)
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        obs, reward, terminated, truncated, info = self.vector.step(self._actions)
        ended = terminated | truncated
        infos = info_rows(self.vector.screen.view.info, self.num_envs)
        if ended.any():
            last = info_rows({k: info["final_info"][k] for k in self.vector.screen.view.info}, self.num_envs)
            returns, lengths, seconds = (info["episode"][key].tolist() for key in "rlt")
            for row in np.flatnonzero(ended).tolist():
                self.reset_infos[row], infos[row] = infos[row], last[row]
                infos[row]["terminal_observation"] = info["final_obs"][row]
                infos[row]["TimeLimit.truncated"] = bool(truncated[row])
                infos[row]["episode"] = {"r": returns[row], "l": lengths[row], "t": seconds[row]}
        return obs, reward, ended, infos

    def get_images(self) -> Sequence[np.ndarray]:
        """One picture for each world, which SB3 tiles."""
        return [self.vector.screen.picture(index) for index in range(self.vector.batch.n_worlds)]

    def close(self) -> None:
        self.vector.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [self._attribute(attr_name, row) for row in self._rows(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        rows = self._rows(indices)
        if not hasattr(self.vector, attr_name):
            self._own.setdefault(attr_name, {}).update(dict.fromkeys(rows, value))
        elif rows:
            self._require_all(rows, f"set {attr_name}")
            setattr(self.vector, _OF_ONE_ENV.get(attr_name, attr_name), value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list:
        rows = self._rows(indices)
        if method_name in self._own or not rows:
            return [self._attribute(method_name, row)(*args, **kwargs) for row in rows]
        if method_name == "get_wrapper_attr":
            return self.get_attr(*args, indices=rows)
        if method_name == "render":
            worlds = [row // self.vector.batch.n_agents for row in rows]
            pictures = {world: self.vector.screen.render(world) for world in set(worlds)}
            return [pictures[world] for world in worlds]
        method = getattr(self.vector, method_name)
        self._require_all(rows, f"call {method_name}")
        if method_name == "reset":
            obs, _ = method(*args, **kwargs)
            infos = info_rows(self.vector.screen.view.info, self.num_envs)
            return [(row_of(obs, row), infos[row]) for row in rows]
        return [method(*args, **kwargs)] * len(rows)

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None) -> list:
        return [wrapper_class is Monitor for _ in self._rows(indices)]

    def _attribute(self, name: str, row: int) -> Any:
        own = self._own.get(name, {})
        return own[row] if row in own else getattr(self.vector, _OF_ONE_ENV.get(name, name))

    def _rows(self, indices: VecEnvIndices) -> list[int]:
        """As in a list, a negative index counts from the end, and one too large raises IndexError."""
        every = range(self.vector.num_envs)
        chosen = [indices] if isinstance(indices, np.integer) else self._get_indices(indices)
        return [every[index] for index in chosen]

    def _require_all(self, rows: list[int], action: str) -> None:
        if len(set(rows)) < self.num_envs:
            raise UsageError(f"cannot {action} for some envs only: all {self.num_envs} share one batch")
