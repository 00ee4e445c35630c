"""A batch as a Stable-Baselines3 VecEnv. Only this module needs that library, and through it torch."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from commzoo.envs.adapters.rows import info_rows
from commzoo.envs.adapters.vector import AgentVectorEnv
from commzoo.envs.worlds import Worlds
from commzoo.errors import UsageError

try:
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn
except ModuleNotFoundError as error:
    raise UsageError(f"{error}: run `pip install stable-baselines3`, or install the `sb3` extra") from error


class AgentVecEnv(VecEnv):
    """`AgentVectorEnv` in SB3's conventions, with the episode statistics of a `Monitor`.

    All envs are one object, so `get_attr`, `set_attr` and `env_method` reach that `AgentVectorEnv`.
    """

    def __init__(self, worlds: Worlds, render_mode: str | None = None) -> None:
        self.vector = vector = AgentVectorEnv(worlds, render_mode, statistics=True)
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
        return self._for_each(getattr(self.vector, attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self.vector, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list:
        return self._for_each(getattr(self.vector, method_name)(*args, **kwargs), indices)

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None) -> list:
        return self._for_each(wrapper_class is Monitor, indices)

    def _for_each(self, value: Any, indices: VecEnvIndices) -> list[Any]:
        return [value for _ in self._get_indices(indices)]
