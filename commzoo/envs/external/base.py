"""What all batches of other people's envs declare, and how their views are made."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from commzoo.envs import flat_actions
from commzoo.envs.external.layout import Layout, Sensed
from commzoo.envs.worlds import View, Worlds

type Array = np.ndarray


class LaidOutWorlds(Worlds):
    """Observations follow `layout`, and actions are [worlds, agents, k], padded to the longest.

    The state is made only `with_state`. It is the env's own, of `state_size` numbers, or else every `self`.
    """

    resumable = False

    def __init__(self, layout: Layout, n_worlds: int, with_state: bool = False, state_size: int = 0) -> None:
        self.layout, self.sensor, self.n_worlds, self.n_agents = (
            layout,
            layout.sensor,
            n_worlds,
            len(layout.agents),
        )
        self.n_objects = None if layout.are_sets else self.n_agents
        self.action_space = self.action_spaces[0]
        self._row_size = max(map(flat_actions.row_size, self.action_spaces))
        self._joins_observations = with_state and not state_size
        size = self.n_agents * layout.own_size if self._joins_observations else state_size
        self.state_space = spaces.Box(-np.inf, np.inf, (size,))
        self.observation_space = spaces.Dict({"self": layout.own_space()})
        if alternatives := max(layout.mask_sizes.values()):
            self.observation_space["action_mask"] = spaces.MultiBinary(alternatives)

    @property
    def action_spaces(self) -> list[spaces.Space]:
        return list(self.layout.action_spaces.values())

    @property
    def groups(self) -> list[list[int]]:
        return self.layout.groups()

    def view_of(self, sensed: Sensed, links: Array, states: Array | None = None) -> View:
        obs = self.layout.sets(sensed)
        mask, action_mask = obs["mask"], None
        if sensed.action_mask.size:
            obs["action_mask"] = action_mask = sensed.action_mask.copy()
        ids = np.where(mask, np.arange(mask[0].size, dtype=np.int32).reshape(mask.shape[1:]), -1)
        if self._joins_observations:
            states = obs["self"].reshape(self.n_worlds, -1)
        state = np.zeros((self.n_worlds, 0), np.float32) if states is None else states.astype(np.float32)
        places = sensed.places.copy() if self.layout.placed else None
        waiting = sensed.waiting.copy() if sensed.waiting.any() else None
        return View(
            obs,
            links,
            state,
            ids,
            present=sensed.present.copy(),
            action_mask=action_mask,
            places=places,
            waiting=waiting,
        )


def figures_of(reports: Sequence[dict[str, float] | None]) -> dict[str, Array]:
    """`Step.figures`, from what each world reported."""
    names = dict.fromkeys(name for report in reports if report for name in report)
    return {name: np.array([(report or {}).get(name, np.nan) for report in reports]) for name in names}
