"""Some copies of an env, stepped one after another in this process."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from commzoo import memory
from commzoo.envs import flat_actions
from commzoo.envs.external import global_draws
from commzoo.envs.external.adapted import as_parallel_env
from commzoo.envs.external.follower import Follower, Geometry, layout_of
from commzoo.envs.external.layout import Sensed
from commzoo.errors import UsageError, one_line

type Array = np.ndarray


class Moment(NamedTuple):
    """The copies as they are now."""

    sensed: Sensed
    links: list[Array | None]
    states: Array  # float32 [copies, size]


class Outcome(NamedTuple):
    """What came of a step. Arrays are [copies, agents]."""

    rewards: Array
    acted: Array
    terminated: Array
    truncated: Array
    figures: list[dict[str, float] | None]
    """For each copy whose episode is over."""


@contextmanager
def blaming_the_env(call: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {one_line(error)}"
        raise UsageError(
            f"the env's {call} raised {cause} ({where.filename}, line {where.lineno})"
        ) from error


class Copies:
    """It starts with one env, which tells the layout; `fill` makes the others. `close` closes them all."""

    def __init__(self, make: Callable[[], Any], geometry: Geometry, with_state: bool) -> None:
        self._make, self._geometry = make, geometry
        self._made: list[Any] = []
        self.followers: list[Follower] = []
        try:
            self.first = self._another()
            self.layout = layout_of(self.first, geometry)
        except BaseException:
            self.close()
            raise
        space = getattr(self.first, "state_space", None) if with_state else None
        self._state_space = space if isinstance(space, spaces.Space) else None
        self.state_size = spaces.flatdim(self._state_space) if self._state_space is not None else 0

    def _another(self) -> ParallelEnv:
        with blaming_the_env("constructor"):
            self._made.append(self._make())
        return as_parallel_env(self._made[-1])

    def fill(self, count: int, among: int) -> None:
        """Have `count` copies. They are refused if `among` of their size would not fit in memory."""
        self._among, self._started = among, False
        self._sensed = self.layout.blank(count)
        for index in self._while_they_fit(count):
            env = self._another() if index else self.first
            self.followers.append(Follower(env, self.layout, self._geometry, self._sensed, index))
        self._draws = [global_draws.GlobalDraws() for _ in range(count)]
        self._links: list[Array | None] = [None] * count
        self._states = np.zeros((count, self.state_size), np.float32)

    def _while_they_fit(self, count: int) -> Iterator[int]:
        return islice(memory.while_they_fit(self._among, f"{self._among:,} copies of this env"), count)

    def reset(self, chosen: Sequence[int], seeds: Sequence[int]) -> Moment:
        """The first call must choose all."""
        indices = chosen if self._started else self._while_they_fit(len(chosen))  # many envs grow at a reset
        with blaming_the_env("reset"), global_draws.borrowed():
            for index, seed in zip(indices, seeds, strict=True):
                self._draws[index].begin_episode(seed)
                self.followers[index].reset(seed)
                self._note(index)
        self._started = True
        return Moment(self._sensed, self._links, self._states)

    def step(self, actions: Array) -> tuple[Moment, Outcome]:
        """`actions` are [copies, agents, k]."""
        rows, action_spaces, shape = self.layout.rows, self.layout.action_spaces, actions.shape[:2]
        rewards, (acted, terminated, truncated) = np.zeros(shape), np.zeros((3, *shape), bool)
        figures = []
        with blaming_the_env("step"), global_draws.borrowed():
            for index, (follower, team) in enumerate(zip(self.followers, actions, strict=True)):
                chosen = {a: flat_actions.from_row(action_spaces[a], team[rows[a]]) for a in follower.listed}
                self._draws[index].take_over()
                _, paid, *_ = follower.step(chosen)
                for agent, reward in paid.items():
                    if agent in rows:
                        rewards[index, rows[agent]] = follower.reward_of(agent, reward)
                for agent in follower.acted:
                    acted[index, rows[agent]] = True
                for agent, by_termination in follower.ended.items():
                    (terminated if by_termination else truncated)[index, rows[agent]] = True
                figures.append(None if follower.listed else follower.figures())
                self._note(index)
        return Moment(self._sensed, self._links, self._states), Outcome(
            rewards, acted, terminated, truncated, figures
        )

    def _note(self, index: int) -> None:
        follower = self.followers[index]
        self._links[index] = follower.links()
        if self._state_space is not None:
            state: Any = spaces.flatten(self._state_space, follower.env.state())
            if len(state) != self.state_size:
                raise UsageError(
                    f"the env's state has {len(state)} numbers, but its space has {self.state_size}"
                )
            self._states[index] = state

    def close(self) -> None:
        """One env that fails to close keeps no other open."""
        made, self._made = self._made, []
        with ExitStack() as stack:
            for env in made:
                if hasattr(env, "close"):
                    stack.callback(env.close)
