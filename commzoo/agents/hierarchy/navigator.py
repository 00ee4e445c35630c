"""Going to any cell of a fixed maze by a frozen graph basis, with nothing to train for a new target."""

import numpy as np
import torch
from torch import Tensor, nn

from commzoo.envs.grids.layout import WALL
from commzoo.envs.grids.walking import MOVES, GridTask

type Array = np.ndarray
_SHARPNESS = 16


def nearness_by(vectors: Array, discount: float) -> Array:
    """The successor representation of a walk that steps between cells whose `vectors` are much alike.

    Likeness alone is noise between far cells, and a climb on it gets stuck.
    """
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    steps = (unit @ unit.T).clip(0).astype(float) ** _SHARPNESS
    return np.linalg.inv(np.eye(len(steps)) - discount * steps / steps.sum(1, keepdims=True).clip(1e-9))


class Navigator(nn.Module):
    """Steps to the neighbouring cell that is nearest to the target, by `nearness[cell, target]`.

    Cells are the open ones, in reading order. The successor representation is such a matrix.
    """

    nearness: Tensor
    free: Tensor

    def __init__(self, task: GridTask, nearness: Array) -> None:
        super().__init__()
        self.task, free = task, task.initial_grid() != WALL
        self._numbers = np.where(free, free.cumsum().reshape(free.shape) - 1, -1)
        self.register_buffer("free", torch.tensor(free))
        self.register_buffer("nearness", torch.tensor(nearness, dtype=torch.float32))

    def forward(self, here: Array, places: Array) -> tuple[Array, Array]:
        """Actions for agents at `here` [n, 2], and whether each of `places` [n, 2] is an open cell at all."""
        start, goal = self._cell(here), self._numbers[*self._cell(places).T]
        reached = self._numbers[*np.moveaxis(start[:, None] + MOVES, -1, 0)]
        scores = self.nearness.numpy(force=True)[reached, goal[:, None]]
        scores[(reached < 0) | (np.arange(len(MOVES)) == 0)] = -np.inf
        scores[reached == goal[:, None]] = np.inf
        return scores.argmax(1), goal >= 0

    def _cell(self, places: Array) -> Array:
        shape = np.array(self.task.shape)
        return (shape / 2 + places[:, ::-1] * [-1, 1] / self.task.pitch).astype(int).clip(0, shape - 1)
