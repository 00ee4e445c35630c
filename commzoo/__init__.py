"""Multi-agent RL environments with pretrained communication."""

from typing import Any

from commzoo import compile_cache
from commzoo.envs.adapters import as_aec, as_parallel, as_sb3, as_single, as_vector
from commzoo.envs.mazes import ids as _maze_ids  # noqa: F401 (registers them)
from commzoo.envs.registry import make, make_batch, register

__all__ = [
    "as_aec",
    "as_parallel",
    "as_sb3",
    "as_single",
    "as_vector",
    "load_team",
    "make",
    "make_batch",
    "register",
]

compile_cache.ensure_place()  # before any module that needs Numba is imported


def load_team(run: Any, env: Any, **options: Any) -> Any:
    """A shipped team, or that in the folder `run`, as a player with `act` in the ParallelEnv."""
    from commzoo.jobs.setup.player import Player  # only now, because torch is slow to import

    return Player(run, env, **options)
