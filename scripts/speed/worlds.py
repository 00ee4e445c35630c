"""Tasks, their adapters, and the mazes for one agent."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium

import commzoo
from commzoo.agents.evaluation import play
from commzoo.envs.engine.batch import Batch
from commzoo.envs.mazes.env import MazeEnv
from commzoo.envs.policies import ScriptedPolicy, has_script
from commzoo.envs.registry import make_task, task_ids
from commzoo.envs.tasks.board import BoardTask
from commzoo.pretrain import bases
from scripts import benchmark_envs as plays
from scripts.speed.timing import Case, Work, doing

WORLDS, AGENTS = (3, 1531), (5, 71)
STATES = (43, 507)  # as `hall` can have them


def hall(states: int) -> str:
    """The layout of a square of side n, whose middle wall has one door: n * n - n + 1 states."""
    side = int(states**0.5) + 1
    rows = ["." * side] * side
    rows[side // 2], rows[-1] = ".".ljust(side, "#"), "G".rjust(side, ".")
    return "\n".join(rows)


def by_agent(world_steps: Work, agents: int) -> Work:
    return lambda: world_steps() * agents


def _stepping(name: str, worlds: int) -> Work:
    return plays.batch_play(commzoo.make_batch(name, worlds))


def _resetting(name: str, worlds: int) -> Work:
    return plays.reset_play(commzoo.make_batch(name, worlds))


def _crowded(name: str, agents: int) -> Work:
    return by_agent(plays.batch_play(plays.crowd(name, agents)), agents)


def _scripted(name: str, count: int) -> Work:
    worlds = Batch(make_task(name).told(), count)
    script = ScriptedPolicy(worlds.task, 0)
    return lambda: int(play(script, worlds, 0).lengths.sum())


def tasks() -> Iterator[Case]:
    for name in task_ids():
        yield Case(f"{name}: an episode", WORLDS, "worlds", "world-step", partial(_stepping, name))
        if not isinstance(make_task(name), BoardTask):  # a board does not grow with its team
            yield Case(f"{name}: in one world", (11, 733), "agents", "agent-step", partial(_crowded, name))
        yield Case(f"{name}: `reset`", WORLDS, "worlds", "world", partial(_resetting, name))
        if has_script(make_task(name)):
            yield Case(
                f"{name}: a scripted episode", (3, 211), "worlds", "world-step", partial(_scripted, name)
            )


def _alone(adapt: Callable[[Any], Any], episode: Callable[[Any], Work], agents: int) -> Work:
    return by_agent(episode(adapt(commzoo.make_batch("Forage-v0", 1, n_agents=agents))), agents)


def _together(adapt: Callable[[Any], Any], worlds: int) -> Work:
    return plays.vector_play(adapt, commzoo.make_batch("Forage-v0", worlds))


def adapters() -> Iterator[Case]:
    yield Case("`make`", AGENTS, "agents", "agent", lambda n: doing(n, commzoo.make, "Forage-v0", n_agents=n))
    for adapt, episode in (
        (commzoo.as_parallel, plays.parallel_play),
        (commzoo.as_aec, plays.aec_play),
        (commzoo.as_single, plays.single_play),
    ):
        yield Case(f"`{adapt.__name__}`", AGENTS, "agents", "agent-step", partial(_alone, adapt, episode))
    for adapt in commzoo.as_vector, commzoo.as_sb3:
        yield Case(f"`{adapt.__name__}`", WORLDS, "worlds", "world-step", partial(_together, adapt))


def _walking(name: str, steps: int) -> Work:
    env = gymnasium.make(name, reward_free=True, max_cycles=steps)
    return plays.single_play(env)


def _solving(states: int) -> Work:
    layout = hall(states)
    return doing(states, lambda: MazeEnv(layout).mdp.least_steps(100))


def _sampling(walks: int) -> Work:
    env = MazeEnv(hall(STATES[1]))
    return lambda: len(bases.sample(env, walks))


def mazes() -> Iterator[Case]:
    for name, spec in gymnasium.registry.items():
        if str(spec.entry_point).startswith(MazeEnv.__module__) and spec.name != "Maze":  # it has no layout
            yield Case(f"{name}: an episode", (13, 4703), "steps", "step", partial(_walking, name))
    yield Case("a maze from text, solved exactly", (43, 9313), "states", "state", _solving)
    yield Case("`bases.sample`", (3, 431), "walks", "step", _sampling)
