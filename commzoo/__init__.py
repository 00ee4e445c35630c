"""Multi-agent RL environments with pretrained communication."""

from commzoo.envs.adapters import as_aec, as_parallel, as_sb3, as_single, as_vector
from commzoo.envs.mazes import ids as _maze_ids  # noqa: F401 (registers them)
from commzoo.envs.registry import make, make_batch, register

__all__ = ["as_aec", "as_parallel", "as_sb3", "as_single", "as_vector", "make", "make_batch", "register"]
