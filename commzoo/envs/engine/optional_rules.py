"""The compiled loop over the rules that only some tasks have: presence, action masks and figures.

These rules only read a world, so they run after the main loop, and a task without them pays nothing.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from commzoo.envs.engine.compiler import Loop, rule
from commzoo.envs.engine.kernel import borrowed_from, world_in
from commzoo.envs.engine.sizes import Sizes
from commzoo.envs.task import Task

type Array = np.ndarray
_ANY = Sizes(0, 0)


class Answers(NamedTuple):
    """What the optional rules say of all worlds at one moment."""

    present: Array  # bool [worlds, agents]
    new: Array  # bool [worlds, agents]
    action_mask: Array  # bool [worlds, agents, alternatives]
    figures: Array  # float64 [worlds, figures], NaN for an episode that goes on


@cache
def _loop_for(kind: type[Task]) -> Callable[..., None]:
    is_present, is_new = rule(kind, "is_present"), rule(kind, "is_new")
    mask_actions, episode_figures = rule(kind, "mask_actions"), rule(kind, "episode_figures")
    about_agents = kind.overrides("is_present") or kind.overrides("is_new") or kind.overrides("mask_actions")

    def ask(arrays: tuple[Any, ...], terminated: Array, truncated: Array, outputs: tuple[Array, ...]) -> None:
        stored, answers = borrowed_from(arrays, _ANY), Answers(*outputs)
        task, candidates = stored.numbers[0], np.arange(stored.objects.shape[1]).astype(np.uint32)
        for w in range(len(terminated)):
            ended = terminated[w] or truncated[w]
            if not (ended or about_agents):
                continue
            world = world_in(stored, w, candidates, task.arena)
            if ended:
                answers.figures[w] = 0
                episode_figures(task, world, answers.figures[w])
            for agent in range(task.n_agents if about_agents else 0):
                answers.present[w, agent] = is_present(task, world, agent)
                if answers.present[w, agent]:
                    answers.new[w, agent] = is_new(task, world, agent)
                    if not terminated[w]:
                        mask_actions(task, world, agent, answers.action_mask[w, agent])

    return Loop(ask, kind)


def ask_rules(task: Task, stored: tuple, mask_size: int, terminated: Array, truncated: Array) -> Answers:
    """`stored` is a `Stored`, as a plain tuple."""
    shape = (len(terminated), task.n_agents)
    answers = Answers(
        np.ones(shape, bool),
        np.zeros(shape, bool),
        np.ones((*shape, mask_size), bool),
        np.full((shape[0], len(task.figure_names)), np.nan),
    )
    _loop_for(type(task))(stored, terminated, truncated, tuple(answers))
    return answers
