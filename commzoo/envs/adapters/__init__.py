"""The interfaces of other libraries, each a thin layer on a batch, bare or wrapped.

Each is imported on first use: they need Numba, and one needs Stable-Baselines3.
"""

from typing import TYPE_CHECKING

from pettingzoo import ParallelEnv

from commzoo.errors import UsageError

if TYPE_CHECKING:
    from commzoo.envs.adapters.aec import TurnEnv
    from commzoo.envs.adapters.parallel import TaskEnv
    from commzoo.envs.adapters.sb3 import AgentVecEnv
    from commzoo.envs.adapters.single import SoloEnv
    from commzoo.envs.adapters.vector import AgentVectorEnv
    from commzoo.envs.policies import Policy
    from commzoo.envs.worlds import Worlds


def as_parallel(worlds: Worlds, *, render_mode: str | None = None) -> TaskEnv:
    """A batch of one world as a PettingZoo ParallelEnv."""
    from commzoo.envs.adapters.parallel import TaskEnv

    return TaskEnv(worlds, render_mode)


def as_aec(env: Worlds | ParallelEnv, *, render_mode: str | None = None) -> TurnEnv:
    """A batch of one world, or an env from `commzoo.make`, as a PettingZoo AECEnv."""
    from commzoo.envs.adapters.aec import TurnEnv

    if not isinstance(env, ParallelEnv):
        return TurnEnv(as_parallel(env, render_mode=render_mode))
    if render_mode not in (None, env.render_mode):
        raise UsageError("this env has its render_mode already; pass it to commzoo.make")
    return TurnEnv(env)


def as_vector(worlds: Worlds, *, render_mode: str | None = None, statistics: bool = False) -> AgentVectorEnv:
    """A batch as a Gymnasium VectorEnv in which every agent is one env."""
    from commzoo.envs.adapters.vector import AgentVectorEnv

    return AgentVectorEnv(worlds, render_mode, statistics)


def as_sb3(worlds: Worlds, *, render_mode: str | None = None) -> AgentVecEnv:
    """A batch as a Stable-Baselines3 VecEnv in which every agent is one env."""
    from commzoo.envs.adapters.sb3 import AgentVecEnv

    return AgentVecEnv(worlds, render_mode)


def as_single(
    worlds: Worlds,
    teammates: Policy | str = "scripted",
    agent: int = 0,
    *,
    render_mode: str | None = None,
) -> SoloEnv:
    """A batch of one world as a Gymnasium Env for one `agent`, beside `teammates`."""
    from commzoo.envs.adapters.single import SoloEnv

    return SoloEnv(worlds, teammates, agent, render_mode)
