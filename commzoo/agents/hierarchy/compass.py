"""Going to any cell of a fixed maze by a frozen graph basis, with nothing to train for a new target."""

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.envs.mazes.layout import WALL
from commzoo.envs.mazes.walking import MOVES, GridTask

Array = np.ndarray


class Compass(nn.Module):
    """Steps to the neighbouring cell whose vector has the largest product with the target's.

    `cells` and `targets` are [open cells in reading order, dim]. For the successor representation they
    are that matrix and the identity; for an embedding, both are its vectors at unit length.
    """

    cells: Tensor
    targets: Tensor
    free: Tensor

    def __init__(self, task: GridTask, cells: Array, targets: Array) -> None:
        super().__init__()
        self.task, free = task, task.initial_grid() != WALL
        self._numbers = np.where(free, free.cumsum().reshape(free.shape) - 1, -1)
        self.register_buffer("free", torch.tensor(free))
        self.register_buffer("cells", torch.tensor(cells, dtype=torch.float32))
        self.register_buffer("targets", torch.tensor(targets, dtype=torch.float32))

    def forward(self, here: Array, places: Array) -> tuple[Array, Array]:
        """Actions for agents at `here` [n, 2], and whether each of `places` [n, 2] is an open cell at all."""
        start, goal = self._cell(here), self._numbers[*self._cell(places).T]
        reached = self._numbers[*np.moveaxis(start[:, None] + MOVES, -1, 0)]
        scores = np.einsum(
            "nad,nd->na", self.cells.numpy(force=True)[reached], self.targets.numpy(force=True)[goal]
        )
        scores[(reached < 0) | (np.arange(len(MOVES)) == 0)] = -np.inf
        scores[reached == goal[:, None]] = np.inf
        return scores.argmax(1), goal >= 0

    def _cell(self, places: Array) -> Array:
        shape = np.array(self.task.shape)
        return (shape / 2 + places[:, ::-1] * [-1, 1] / self.task.pitch).astype(int).clip(0, shape - 1)
