"""The rules of a maze for one agent, as tables."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from commzoo.envs.grids.layout import GOAL, HARD, PENALTY, WALL, Layout
from commzoo.envs.grids.walking import HARD_CHANCE, MOVES
from commzoo.envs.mazes.mdp import Mdp
from commzoo.errors import UsageError, unknown
from commzoo.options import Fraction, checked

GOAL_REWARD, PENALTY_REWARD = 100.0, -10.0
FREE_CHANCE = 0.9
# name -> the chance of entering a free cell, and the horizon
NAMED: dict[str, tuple[float, int]] = {
    "two_room": (FREE_CHANCE, 100),
    "obstacles": (FREE_CHANCE, 100),
    "three_room": (FREE_CHANCE, 5000),
    **{f"four_room_{task}": (1.0, 200) for task in "abcd"},
}


class Maze:
    """States are the open cells in reading order. Actions are right, up, left and down.

    A move succeeds with the chance of the cell that it enters, 0.2 if that is hard and else `chance`;
    otherwise the agent stays. Entering `G` gives 100 and ends the episode. Entering `X` gives -10.
    Episodes start evenly on the cells that are not goals. With `reward_free`, `G` and `X` are plain floor.
    """

    def __init__(
        self,
        layout: str | os.PathLike[str],
        chance: float | None = None,
        reward_free: bool = False,
        goal: Sequence[int] | None = None,
    ) -> None:
        """`layout` is a name in NAMED, a file, or the text itself. `goal` is a row and a column, from 0."""
        if not isinstance(layout, str | os.PathLike):
            raise UsageError(f"layout must be a name, a file or the rows as text, not {layout!r}")
        usual, self._horizon = NAMED.get(str(layout), (FREE_CHANCE, 0))
        if layout in NAMED:
            layout = Path(__file__).with_name("layouts") / f"{layout}.txt"
        elif isinstance(layout, str) and layout.isidentifier() and not Path(layout).exists():
            raise unknown("maze", layout, [*NAMED, "or a file"])
        self.chance: float = usual if chance is None else checked("chance", chance, Fraction)
        if self.chance < 0.01:
            raise UsageError(f"chance must be at least 0.01, not {self.chance}")
        self.cells = Layout.read(layout, not checked("reward_free", reward_free, bool), goal).cells
        self.places = np.argwhere(self.cells != WALL)
        """[states, 2]: row and column."""
        self.kinds = self.cells[self.cells != WALL]
        self.goals = (self.kinds == GOAL) & (not reward_free)
        if self.goals.all():
            raise UsageError("every open cell is a goal, so there is nowhere to start")
        self.rewards = GOAL_REWARD * self.goals + PENALTY_REWARD * (self.kinds == PENALTY) * (not reward_free)
        """[states]: the reward for entering."""
        self.ease = np.where(self.kinds == HARD, HARD_CHANCE, self.chance)
        """[states]: the chance of entering."""
        states = np.arange(len(self.places))
        rows, columns = np.moveaxis(self.places[:, None] + MOVES[1:] + 1, -1, 0)
        beside = np.pad(self.on_grid(states, -1), 1, constant_values=-1)[rows, columns]
        self.targets = np.where(beside < 0, states[:, None], beside)
        """[states, actions]: where a move leads if it succeeds. One into a wall leads to its own state."""

    def on_grid(self, values: np.ndarray, wall: float = np.nan) -> np.ndarray:
        """`values` [states] as [rows, columns]."""
        grid = np.full(self.cells.shape, wall, np.result_type(values, wall))
        grid[self.cells != WALL] = values
        return grid

    @cached_property
    def horizon(self) -> int:
        """The time limit. For a user's layout: time to enter every cell once, rounded up to a hundred."""
        return self._horizon or 100 * int(np.ceil((1 / self.ease).sum() / 100))

    @cached_property
    def mdp(self) -> Mdp:
        pair = np.flatnonzero(np.repeat(~self.goals, self.targets.shape[1]))
        state, target = pair // self.targets.shape[1], self.targets.ravel()[pair]
        moved, never = self.ease[target] * (target != state), np.zeros(len(pair), bool)
        return Mdp.from_outcomes(
            (len(self.places), self.targets.shape[1]),
            pair=np.r_[pair, pair],
            chance=np.r_[moved, 1 - moved],
            after=np.r_[target, state],
            reward=np.r_[self.rewards[target], never],
            ends=np.r_[self.goals[target], never],
            starts=~self.goals / (~self.goals).sum(),
        )
