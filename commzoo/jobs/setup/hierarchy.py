"""The options of a hierarchical agent, and the parts that they ask for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from commzoo.agents.hierarchy.navigator import Navigator, nearness_by
from commzoo.agents.linear.successor import successor_representation
from commzoo.envs.grids.layout import WALL
from commzoo.envs.grids.walking import GridTask
from commzoo.envs.mazes.env import MazeEnv
from commzoo.envs.task import Task
from commzoo.errors import UsageError
from commzoo.options import Between, Options
from commzoo.pretrain import bases

MAX_CELLS = 2000
_HORIZON = 0.99  # the successor representation's discount; a lower one underflows across a large maze


@dataclass(frozen=True, kw_only=True)
class HierarchyOptions(Options):
    span: Annotated[int, Between(1, 1000)] = 6
    """Most steps that an order lasts."""
    practice: Annotated[float, Between(0.01, 0.99)] = 0.4
    """Share of the steps that goes to learning the skills."""
    skills: Path | None = None
    """A hierarchical run, or `rescue`, whose skills are used as they are. The manager gets all steps."""
    basis: str | None = None
    """On a fixed maze layout, go to targets by this frozen basis: `successor`, `state2vec` or another."""
    dim: Annotated[int, Between(1, 1000)] = 32
    """The size of that basis. `successor` has a number for every cell."""

    def navigator(self, task: Task, seed: int | None) -> Navigator | None:
        """Fitted to random walks in the task's layout. Without a seed it is blank, for weights to fill."""
        if self.basis is None:
            return None
        if not isinstance(task, GridTask) or task.fixed_maze is None:
            raise UsageError("hierarchy.basis needs one fixed maze: MazeSearch-v0 with the option `layout`")
        cells = int((task.initial_grid() != WALL).sum())
        if cells > MAX_CELLS:
            raise UsageError(f"hierarchy.basis takes at most {MAX_CELLS:,} open cells, not {cells:,}")
        if seed is None:
            return Navigator(task, np.zeros((cells, cells)))
        env = MazeEnv(task.fixed_maze, chance=1.0, reward_free=True)
        walks = bases.sample(env, max(300, cells), 100, seed)
        if self.basis == "successor":
            return Navigator(task, successor_representation(walks.model, _HORIZON))
        vectors = bases.fit(self.basis, walks, dim=self.dim, seed=seed).vectors
        return Navigator(task, nearness_by(vectors, _HORIZON))
