"""What the layers that change a batch's observations share."""

from abc import abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from commzoo.envs.worlds import Step, View, Worlds, WorldsWrapper
from commzoo.errors import UsageError

type Array = np.ndarray
BOUND = 1e4  # far above any object or latent of a set in range; trainers want finite spaces


class ObservationWrapper(WorldsWrapper):
    """A wrapper that works out new observations world by world, and after a reset only for the new ones."""

    _inner_step: Step

    def __init__(self, inner: Worlds) -> None:
        super().__init__(inner)
        if not isinstance(inner.observation_space, spaces.Dict):
            raise UsageError("this batch is wrapped already")
        self.own_space: Any = inner.observation_space["self"]
        self._all_worlds = np.arange(self.n_worlds)

    @abstractmethod
    def _observe(self, view: View, worlds: Array, fresh: bool) -> tuple[Any, dict[str, Array]]:
        """Observations and info of the chosen `worlds`, which have just been reset if `fresh`."""

    def reset(self, seed: int | None = None) -> View:
        return self.seen(self.inner.reset(seed), fresh=True)

    def advance(self, actions: Any) -> Step:
        self._inner_step = step = self.inner.advance(actions)
        view = self.seen(step.final, fresh=False)
        return step._replace(view=view, final=view)

    def restart(self, step: Step) -> View:
        view, ended = self.inner.restart(self._inner_step), np.flatnonzero(step.ended)
        obs, info = self._observe(view, ended, fresh=True)
        info = {key: _patched(step.final.info[key], ended, value) for key, value in info.items()}
        return view._replace(obs=_patched(step.final_obs, ended, obs), info={**view.info, **info})

    def seen(self, view: View, fresh: bool) -> View:
        """What agents observe after one more step, in which `inner` shows `view`."""
        obs, info = self._observe(view, self._all_worlds, fresh)
        return view._replace(obs=obs, info={**view.info, **info})

    def claim_observations(self) -> None:
        """Count the last step's observations, and those before and after a reset with its new ones."""
        self.claim_memory(4 * self.n_agents * 4 * spaces.flatdim(self.observation_space))

    def _rows(self, array: Array, worlds: Array) -> Array:
        """`array` [all worlds, agents, ...] as one row for each agent of the chosen `worlds`."""
        chosen = array if len(worlds) == self.n_worlds else array[worlds]
        return chosen.reshape(-1, *array.shape[2:])


def _patched(whole: Any, worlds: Array, part: Any) -> Any:
    if isinstance(whole, dict):
        return {key: _patched(whole[key], worlds, part[key]) for key in whole}
    whole = whole.copy()
    whole[worlds] = part
    return whole
