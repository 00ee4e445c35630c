"""What the tasks from the literature share: a square board of cells, in three sizes."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from commzoo.envs.engine.jit import njit
from commzoo.envs.task import FILLED_IN, Cycles, Task, TeamSize
from commzoo.options import NonNegative, checked

type Level = Literal["easy", "medium", "hard"]
LEVELS = get_args(Level.__value__)


def by_level() -> Any:
    """An option that takes the level's value, as `published` gives it, unless the user gives another."""
    return field(default=None, metadata=FILLED_IN)


@dataclass(frozen=True, kw_only=True)
class BoardTask(Task):
    """Agents stand at the centres of cells, which they may share. The board spans the arena."""

    level: Level = "medium"
    """Which of the three published settings."""
    n_agents: TeamSize = by_level()  # noqa: RUF009 (a field)
    max_cycles: Cycles = by_level()  # noqa: RUF009 (a field)
    sense_range: NonNegative = by_level()  # noqa: RUF009 (a field)
    radio_range: NonNegative = by_level()  # noqa: RUF009 (a field)

    figure_names: ClassVar[tuple[str, ...]] = ("success",)
    sides: ClassVar[tuple[int, int, int]]
    """Cells along the board's side, at each level."""

    def __post_init__(self) -> None:
        checked("level", self.level, Level)
        everyone = {"radio_range": 2 * checked("arena", self.arena, float)}
        for name, value in (everyone | dict(self.published())).items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)
        super().__post_init__()

    @abstractmethod
    def published(self) -> Mapping[str, float]:
        """The options that `level` stands for."""

    @property
    def level_index(self) -> int:
        return LEVELS.index(self.level)

    @property
    def side(self) -> int:
        return self.sides[self.level_index]

    @property
    def pitch(self) -> float:
        """The width of a cell."""
        return self.arena / self.side

    @property
    def stride(self) -> float:
        return self.pitch


@njit(forceinline=True)
def centre(task: BoardTask, row: int, column: int) -> tuple[float, float]:
    """x and y of a cell. Row 0 is the top."""
    middle = (task.side - 1) / 2
    return (column - middle) * task.pitch, (middle - row) * task.pitch


@njit(error_model="numpy", forceinline=True)
def nearest_cell(task: BoardTask, x: float, y: float) -> tuple[int, int]:
    """Row and column, on the board."""
    row, column = int(task.side / 2 - y / task.pitch), int(task.side / 2 + x / task.pitch)
    return min(max(row, 0), task.side - 1), min(max(column, 0), task.side - 1)


@njit(forceinline=True)
def same_cell(points: np.ndarray, i: int, j: int) -> bool:
    return (points[i, 0] == points[j, 0]) & (points[i, 1] == points[j, 1])
