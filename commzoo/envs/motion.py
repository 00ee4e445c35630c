"""Agents that glide in an open arena: `self` starts x, y, vx, vy, with velocity as a share of top speed."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from gymnasium import spaces

from commzoo.envs.engine.jit import njit
from commzoo.envs.rng import uniform
from commzoo.envs.task import Task
from commzoo.options import Between

_DIAGONAL = math.sqrt(0.5)
# Discrete actions: stay, then the eight compass points anticlockwise from east.
THRUST = np.array(
    [
        *[(0, 0), (1, 0), (_DIAGONAL, _DIAGONAL), (0, 1), (-_DIAGONAL, _DIAGONAL)],
        *[(-1, 0), (-_DIAGONAL, -_DIAGONAL), (0, -1), (_DIAGONAL, -_DIAGONAL)],
    ],
    np.float32,
)


@dataclass(frozen=True, kw_only=True)
class OpenTask(Task):
    """A task without walls."""

    continuous: bool = False
    """Act with a thrust in [-1, 1]^2, cut to length 1, instead of one of nine discrete moves."""
    speed: Annotated[float, Between(0.001, 1)] = 0.06
    """Top speed, in arena units a step."""

    @property
    def body(self) -> int:
        return 4

    @property
    def stride(self) -> float:
        return self.speed

    def action_space(self) -> spaces.Discrete | spaces.Box:
        return spaces.Box(-1, 1, (2,), np.float32) if self.continuous else spaces.Discrete(len(THRUST))


@njit
def scatter(task: OpenTask, rng: np.ndarray, rows: np.ndarray, row: int) -> None:
    """Put one agent or object anywhere in the arena."""
    for axis in range(2):
        rows[row, axis] = uniform(rng, -task.arena / 2, task.arena / 2)


@njit(inline="always")
def glide(task: OpenTask, agents: np.ndarray, actions: np.ndarray) -> None:
    """Move all agents. Velocity goes half-way to the thrust in each step; the edge stops them."""
    edge, speed, half = np.float32(task.arena / 2), np.float32(task.speed), np.float32(0.5)
    for i in range(len(agents)):
        if task.continuous:
            length = max(np.hypot(actions[i, 0], actions[i, 1]), np.float32(1))
            thrust = actions[i, 0] / length, actions[i, 1] / length
        else:
            thrust = THRUST[int(actions[i, 0]), 0], THRUST[int(actions[i, 0]), 1]
        for axis in range(2):
            velocity = half * (agents[i, 2 + axis] + thrust[axis])
            position = agents[i, axis] + speed * velocity
            agents[i, axis] = min(max(position, -edge), edge)
            agents[i, 2 + axis] = velocity if abs(position) <= edge else 0


@njit
def steer(task: OpenTask, me: np.ndarray, x: float, y: float, action: np.ndarray) -> None:
    """Write the action that heads for (x, y), allowing for the glide that is already under way."""
    dx, dy = x - me[0] - task.speed * me[2], y - me[1] - task.speed * me[3]
    if task.continuous:
        length = max(math.hypot(dx, dy), task.speed)
        action[0], action[1] = dx / length, dy / length
    elif math.hypot(dx, dy) < task.speed / 2:
        action[0] = 0
    else:
        action[0] = 1 + round(math.atan2(dy, dx) / (math.pi / 4)) % 8
