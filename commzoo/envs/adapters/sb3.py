"""A batch as a Stable-Baselines3 VecEnv. Only this module needs that library, and through it torch."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np

from commzoo.envs.adapters.infos import agent_info, endings, figures_of_world, info_rows
from commzoo.envs.adapters.rows import row_of
from commzoo.envs.adapters.sb3_actions import FlatActions, is_taken_as_it_is
from commzoo.envs.adapters.vector import AgentVectorEnv
from commzoo.envs.engine.actions import rows_of
from commzoo.envs.worlds import Step, Worlds
from commzoo.errors import UsageError

try:
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn
except ModuleNotFoundError as error:
    raise UsageError(f"{error}: run `pip install stable-baselines3`, or install the `sb3` extra") from error

_OF_ONE_ENV = {"observation_space": "single_observation_space", "action_space": "single_action_space"}


class AgentVecEnv(VecEnv):
    """`AgentVectorEnv` in SB3's conventions, with the episode statistics of a `Monitor`.

    An action space that SB3's algorithms do not take is offered in a flat form: see `FlatActions`.

    A new attribute belongs to the envs that it is set on. Those of the `AgentVectorEnv` are shared, so
    they can only be set, and its methods only be called, for all envs at once.
    """

    def __init__(self, worlds: Worlds, render_mode: str | None = None) -> None:
        self.vector = vector = AgentVectorEnv(worlds, render_mode, statistics=True)
        self._own: dict[str, dict[int, Any]] = {}
        self._flat = None if is_taken_as_it_is(worlds.action_space) else FlatActions(worlds.action_space)
        if self._flat:
            vector.single_action_space = self._flat.space
        super().__init__(vector.num_envs, vector.single_observation_space, vector.single_action_space)
        self.metadata = vector.screen.metadata
        self._actions: np.ndarray | None = None

    def reset(self) -> Any:
        # `seed(s)` leaves s, s + 1, ... here. The batch spreads s alone, so that runs s and s + 1 differ.
        obs, _ = self.vector.reset(seed=self._seeds[0], options=self._options[0])
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = info_rows(self.vector.agent_info, self.num_envs)
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        vector = self.vector
        if self._flat:
            step = vector.step_rows(self._flat.rows(self._actions, self.action_masks()))
        else:
            step = vector.step_rows(rows_of(self.action_space, self._actions, (self.num_envs,), "actions"))
        terminated, truncated = endings(step)
        ended, infos = terminated | truncated, info_rows(vector.agent_info, self.num_envs)
        statistics = vector.episodes(step, ended)
        if ended.any():
            for row, last in self._last_infos(step, ended, statistics):
                self.reset_infos[row] = infos[row]
                infos[row] = last | {"TimeLimit.truncated": bool(truncated[row])}
        return vector.observations(step.view), step.reward.ravel(), ended, infos

    def _last_infos(self, step: Step, ended: np.ndarray, statistics: dict) -> Iterator[tuple[int, dict]]:
        infos, obs = (
            info_rows(agent_info(step.final, step), self.num_envs),
            self.vector.observations(step.final),
        )
        returns, lengths, seconds = (statistics["episode"][key].tolist() for key in "rlt")
        figures = {world: figures_of_world(step, world) for world in np.flatnonzero(step.ended).tolist()}
        for row in np.flatnonzero(ended).tolist():
            info = infos[row] | figures.get(row // self.vector.batch.n_agents, {})
            info["terminal_observation"] = row_of(obs, row)
            if "success" in info:  # under this name SB3 logs a success rate
                info["is_success"] = info["success"]
            if lengths[row]:
                info["episode"] = {"r": returns[row], "l": lengths[row], "t": seconds[row]}
            yield row, info

    def action_masks(self) -> np.ndarray:
        """bool [envs, alternatives]. MaskablePPO asks for them through `env_method`."""
        return self.vector.action_masks()

    def get_images(self) -> Sequence[np.ndarray]:
        """One picture for each world, which SB3 tiles."""
        return [self.vector.screen.picture(index) for index in range(self.vector.screen.n_drawn)]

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
            return self.get_attr(args[0], rows)
        if method_name == "action_masks":
            return list(self.action_masks()[rows])
        if method_name == "render":
            worlds, drawn = [row // self.vector.batch.n_agents for row in rows], self.vector.screen.n_drawn
            pictures = {world: self.vector.screen.render(world) for world in set(worlds) if world < drawn}
            return [pictures.get(world) for world in worlds]
        method = getattr(self.vector, method_name)
        self._require_all(rows, f"call {method_name}")
        if method_name == "reset":
            obs, _ = method(*args, **kwargs)
            infos = info_rows(self.vector.agent_info, self.num_envs)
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
